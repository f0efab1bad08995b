"""The worker's side of an evaluation: run some rows, and turn whatever goes wrong into a reason."""

import sys
import time
import traceback
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.problems.problem import Problem
from backfold.simulation.runs import BLANK, Runs, count_outputs, miscount
from backfold.simulation.seeding import Seeder

# No row starts later than this after its chunk did, so finished runs never wait long to reach the disk.
CHUNK_SECONDS = 0.2
LONGEST_REASON = 300


@dataclass(frozen=True)
class Chunk:
    """Rows for one worker: `together` in one call of the simulator, or else one after another."""

    numbers: Array
    x: Array
    together: bool


@dataclass(frozen=True)
class Runner:
    """Runs chunks of one problem."""

    problem: Problem
    seed: int
    time_limit: float | None

    def __call__(self, chunk: Chunk) -> tuple[Runs, float]:
        """The first rows of the chunk, or none if it failed as a whole, and the seconds that they took."""
        started = time.perf_counter()
        seeder = Seeder(self.problem, self.seed)
        with seeder.restoring(), redirect_stdout(sys.stderr):
            run = self._together if chunk.together else self._in_turn
            y, reasons = run(chunk, seeder)
        names = getattr(self.problem, "returned_names", ()) if (reasons == "").any() else ()
        return Runs(chunk.numbers[: len(y)], chunk.x[: len(y)], y, reasons, names), time.perf_counter() - started

    def _together(self, chunk: Chunk, seeder: Seeder) -> tuple[Array, Array]:
        y, reason = self._call(chunk.x, seeder.start(int(chunk.numbers[0]), batched=True))
        y = y[:0] if reason else y
        return _blanked(y, count_outputs(y) < y.shape[1], np.full(len(y), "", dtype=object))

    def _in_turn(self, chunk: Chunk, seeder: Seeder) -> tuple[Array, Array]:
        deadline = time.perf_counter() + CHUNK_SECONDS
        outcomes = []
        for row, number in enumerate(chunk.numbers.tolist()):
            outcomes.append(self._call(chunk.x[row : row + 1], seeder.start(number, batched=False)))
            if time.perf_counter() > deadline:
                break
        counts = np.array([output.size for output, _ in outcomes])
        y = np.full((len(outcomes), counts.max()), np.nan)
        y[np.arange(counts.max()) < counts[:, None]] = np.hstack([output for output, _ in outcomes])[0]
        reasons = np.array([reason for _, reason in outcomes], dtype=object)
        return _blanked(y, count_outputs(y) < counts, reasons)

    def _call(self, x: Array, rng: np.random.Generator) -> tuple[Array, str]:
        """Outputs (rows, M) and "", or no outputs and the reason."""
        started = time.perf_counter()
        try:
            y = as_outputs(self.problem.forward(x.copy(), rng), len(x))
        except (Exception, SystemExit) as error:
            return np.empty((len(x), 0)), _reason(error)
        expected = len(self.problem.y_names)
        if self.time_limit is not None and time.perf_counter() - started > self.time_limit * len(x):
            return y[:, :0], too_slow(self.time_limit)
        if expected and y.shape[1] != expected:
            return y[:, :0], miscount(y.shape[1], expected)
        return y, ""


def as_outputs(result: object, rows: int) -> Array:
    """What a simulator returned, as real numbers (rows, M)."""
    y = np.asarray(_unmasked(result))
    if result is None or y.size == 0:
        raise InputError("returned nothing")
    if y.dtype.kind == "c":
        raise InputError("returned complex numbers; return their real and imaginary parts instead")
    if rows > 1 and y.shape[:1] != (rows,):
        raise InputError(f"returned shape {y.shape} for {rows} rows")
    return y.astype(float, copy=False).reshape(rows, -1)


def _unmasked(result: Any) -> Any:
    if np.ma.isMaskedArray(result):
        return np.where(np.ma.getmaskarray(result), BLANK, result.data)
    if isinstance(result, list | tuple) and not set(map(type, result)) <= {float, np.float64}:
        return [_unmasked(part) for part in result]
    return result


def too_slow(time_limit: float) -> str:
    return f"exceeded the time limit of {time_limit:g} s"


def _blanked(y: Array, broken: Array, reasons: Array) -> tuple[Array, Array]:
    reasons[(reasons == "") & ~np.isfinite(y).any(axis=1)] = "gave only masked values"
    reasons[broken] = "gave NaN or infinity"
    return np.where((reasons != "")[:, None], np.nan, y), reasons


def _reason(error: BaseException) -> str:
    text = " ".join(str(error).split())[:LONGEST_REASON]
    if isinstance(error, InputError) and text:
        return text
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {text} ({Path(place.filename).name}, line {place.lineno})"
