"""What a study measured, as plain data."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from backfold.data.files import atomic
from backfold.errors import InputError

FORMAT = 1


@dataclass(frozen=True)
class Seconds:
    """On a busy machine only `cpu` says what the work costs."""

    cpu: float
    wall: float


def timed[Value](work: Callable[[], Value]) -> tuple[Value, Seconds]:
    cpu, wall = time.process_time(), time.perf_counter()
    value = work()
    return value, Seconds(time.process_time() - cpu, time.perf_counter() - wall)


@dataclass(frozen=True)
class Score:
    """The true simulator's MSE for the best of `proposals` designs, over the targets, and the time for them all."""

    proposals: int
    refined: bool
    mean: float
    median: float
    seconds: Seconds


@dataclass(frozen=True)
class Result:
    """One cell. `manifolds` is what `scoring.trace_manifolds` gives, where they can be drawn."""

    problem: str
    method: str
    sweep: str | None
    value: float | None
    seed: int
    rows: int
    targets: int
    effort: float
    settings: dict[str, Any]
    forward_mse: float
    forward_training: Seconds
    training: Seconds
    scores: list[Score]
    manifolds: dict[str, Any] | None

    def save(self, path: Path) -> None:
        _write(path, asdict(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            stored = json.loads(path.read_bytes())
            if stored.pop("format") != FORMAT:
                raise ValueError("format")
            times = {name: Seconds(**stored[name]) for name in ("forward_training", "training")}
            scores = [Score(**score | {"seconds": Seconds(**score["seconds"])}) for score in stored["scores"]]
            return cls(**stored | times | {"scores": scores})
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged or from a newer backfold; delete it to run its cell again.") from error


@dataclass(frozen=True)
class Results:
    """All cells of a study, in the order planned."""

    cells: list[Result]

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys(cell.problem for cell in self.cells))

    def entries(self) -> dict[str, tuple[str, bool]]:
        """The rows of the tables by their labels: a method, and whether its designs were refined."""
        return {
            _label(cell, score.refined): (cell.method, score.refined)
            for cell in self.cells
            if not cell.sweep
            for score in cell.scores
        }

    def select(self, problem: str, method: str) -> list[Result]:
        """One cell for each seed."""
        return [cell for cell in self.cells if (cell.problem, cell.method, cell.sweep) == (problem, method, None)]

    def errors(self, problem: str, method: str, refined: bool = False) -> dict[float, float]:
        """The mean error by the number of proposals."""
        scores = (score for cell in self.select(problem, method) for score in cell.scores)
        return _means((score.proposals, score.mean) for score in scores if score.refined == refined)

    def sweep(self, problem: str, sweep: str) -> dict[float, float]:
        """The mean error of one proposal at each point of a sweep."""
        cells = (cell for cell in self.cells if (cell.problem, cell.sweep) == (problem, sweep))
        return _means((cell.value or 0, cell.scores[0].mean) for cell in cells)

    def save(self, path: Path) -> None:
        _write(path, asdict(self))


def _label(cell: Result, refined: bool) -> str:
    if cell.settings.get("preset"):
        return f"{cell.method}, {cell.settings['epochs']} epochs"
    return f"{cell.method}, refined" if refined else cell.method


def _means(pairs: Iterable[tuple[float, float]]) -> dict[float, float]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return {key: fmean(values) for key, values in groups.items()}


def _write(path: Path, content: dict[str, Any]) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps({"format": FORMAT, **content}, indent=1))
