"""What `optimize` or `improve` found, and what it cost."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.model.designs import Designs
from backfold.model.model import FRONT, Model
from backfold.optimization.evidence import Evidence
from backfold.optimization.loop import Loop
from backfold.optimization.standing import Standing


@dataclass(frozen=True, eq=False, repr=False)
class Improvement:
    """The result of `optimize` and of `improve`.

    Attributes
    ----------
    designs
        Each target's best simulated design, with its true y, its error and its verdict. With several objectives, the
        proposals are the Pareto front of the runs. Under noise, y is estimated from all the runs.
    met
        (targets,), whether the target was met, and so stopped. One with an objective is met if its verdict is yes.
    history
        One row per call: target, call, the parameters, error, best_error so far, any objectives, and why it failed.
    runs
        Every run, as a table for `fit`.
    """

    designs: Designs
    met: Array
    history: pd.DataFrame
    runs: pd.DataFrame
    _learn: Callable[[], Model]

    @classmethod
    def of(cls, loop: Loop, runs: pd.DataFrame, learn: Callable[[], Model]) -> Self:
        evidence, owners = loop.evidence, np.array([*map(loop.owner, loop.numbers)])
        fronts, calls, met = [], [], []
        for target, account in enumerate(loop.accounts):
            standing, own = evidence.standing(target), np.flatnonzero(owners == account)
            rows = standing.front() if standing.usable.any() else own[:1] if len(own) else [0]
            rows = np.array(rows)[np.linspace(0, len(rows) - 1, min(len(rows), FRONT)).round().astype(int)]
            fronts.append((rows, standing.errors[rows], standing.y.numpy()[rows], standing.deviation.numpy()[rows]))
            calls.append(_calls(loop, standing, target, own))
            met.append((standing.is_met, standing.is_settled))
        is_met, is_settled = np.transpose(met)
        designs, history = (
            _designs(evidence, fronts, is_settled),
            _with_designs(pd.concat(calls, ignore_index=True), evidence),
        )
        return cls(designs, designs.reachable if evidence.brief.has_objective else is_met, history, runs, learn)

    @cached_property
    def model(self) -> Model:
        """A model that has learned from the runs. It is made when first asked for, which takes some seconds."""
        return self._learn()

    @cached_property
    def errors(self) -> Array:
        """(targets, calls): the true error of each target's best design after 1, 2, ... of its calls."""
        errors = self.designs.error[:, :1].repeat(max(self.calls.max(), 1), 1)
        target, call = (self.history[name].to_numpy() - 1 for name in ("target", "call"))
        is_early = call < self.calls[target] - 1  # after its last call, other targets' runs may yet do better
        errors[target[is_early], call[is_early]] = self.history["best_error"][is_early]
        return errors

    @cached_property
    def calls(self) -> Array:
        """(targets,), how much of its budget each target used."""
        return np.bincount(self.history["target"].to_numpy(int) - 1, minlength=len(self.met))

    def to_frame(self) -> pd.DataFrame:
        """The table of `designs`, and for each target whether it was met and its calls."""
        frame = self.designs.to_frame().rename(columns={name: f"{name} (parameter)" for name in ("met", "calls")})
        target = frame["target"].to_numpy() - 1
        return frame.assign(met=self.met[target], calls=self.calls[target])

    def summary(self) -> str:
        first, last = np.median(self.errors[:, [0, -1]], axis=0)
        if self.designs.objectives.size:
            text = f"{self.calls.sum():,} calls. {self.designs.summary()}"
        else:
            text = (
                f"Met {self.met.sum():,} of {len(self.met):,} targets in {self.calls.sum():,} calls; "
                f"the median true error went from {first:.3g} to {last:.3g}."
            )
        if not (self.designs.objectives.size or self.met.all()) and len(self.met) == 1:
            text += f" {self.designs.summary()}"
        if lost := np.isinf(self.designs.error[:, 0]).sum():
            text += f" For {lost:,} targets every run failed."
        return text

    def __repr__(self) -> str:
        outputs = self.designs.question.model.y_names
        shown = self.to_frame().drop(columns=list(outputs) if len(outputs) > 8 else [], errors="ignore")
        return f"{self.summary()}\n{shown.to_string(index=False, max_rows=20)}"


def _designs(evidence: Evidence, fronts: list[tuple[Array, Array, Array, Array]], is_settled: Array) -> Designs:
    """Fronts that are shorter than the longest repeat their last design."""
    places = np.arange(max(len(front[0]) for front in fronts))
    rows, error, estimates, deviation = (
        np.array([part[places.clip(max=len(part) - 1)] for part in parts]) for parts in zip(*fronts, strict=True)
    )
    y_space = evidence.question.model.y_space
    y = y_space.decode(estimates[..., : y_space.width]) if evidence.is_noisy else evidence.y[rows]
    return Designs(
        evidence.x[rows],
        np.where(np.isinf(error)[..., None], np.nan, y),
        error,
        evidence.question,
        simulated=True,
        # A fitted model's own error excuses a small miss, as it does in `solve`. A draft has none to plead.
        deviation=deviation if evidence.is_noisy or evidence.model is None else None,
        settled=np.where(is_settled, "yes", "")[:, None],
    )


def _calls(loop: Loop, standing: Standing, target: int, own: Array) -> pd.DataFrame:
    """The history of one target, whose best design may come from any run that had finished."""
    leaders = standing.ranks.argsort()[np.minimum.accumulate(standing.ranks)]
    columns = {"target": target + 1, "call": np.arange(1, len(own) + 1), "run": own}
    columns |= {"error": standing.errors[own], "best_error": standing.errors[leaders[own]]}
    if standing.objectives.shape[1] == 1:
        values = standing.objectives[:, 0]
        columns |= {
            "objective": values[own],
            "best_objective": np.where(standing.feasible, values, np.nan)[leaders[own]],
        }
    return pd.DataFrame(columns | {"failure": np.array(loop.reasons, object)[own]})


def _with_designs(history: pd.DataFrame, evidence: Evidence) -> pd.DataFrame:
    x = evidence.x_space.to_frame(evidence.x[history.pop("run").to_numpy(int)])
    x = x.rename(columns=lambda name: f"{name} (parameter)" if name in history else name)
    return pd.concat([history.iloc[:, :2], x, history.iloc[:, 2:]], axis=1)
