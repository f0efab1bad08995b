"""What `improve` found, and what it cost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch

from backfold.data.arrays import Array
from backfold.learning.rows import Rows
from backfold.model.designs import Designs
from backfold.model.model import Model
from backfold.optimization.search import Search
from backfold.optimization.update import updated


@dataclass(frozen=True, eq=False, repr=False)
class Improvement:
    """The result of `improve`.

    Attributes
    ----------
    designs
        Each target's best simulated design, with its true y and error.
    met
        (targets,), whether the target was met, and so stopped.
    history
        One row per call: target, call, the parameters, error, best_error so far, and the reason for a failure.
    runs
        Every run, as a table for `fit`.
    """

    designs: Designs
    met: Array
    history: pd.DataFrame
    runs: pd.DataFrame
    _original: Model
    _lessons: Rows

    @classmethod
    def of(cls, model: Model, proposed: Designs, searches: Sequence[Search], runs: pd.DataFrame) -> Self:
        best = [search.runs[search.best] for search in searches]
        met = np.array([search.is_met for search in searches])
        designs = replace(
            proposed,
            x=np.array([[run.x] for run in best], dtype=proposed.x.dtype),
            y=np.array([[run.y] for run in best]),
            error=np.array([[search.errors[search.best]] for search in searches]),
            settled=np.where(met, "yes", "")[:, None],
            simulated=True,
        )
        points = [point for search in dict.fromkeys(searches) for point in search.points if point.misfit < np.inf]
        x = np.reshape([point.x for point in points], (-1, model.x_space.width))
        y = np.reshape([point.y for point in points], (-1, model.y_space.width))
        lessons = Rows(torch.from_numpy(x).float(), torch.from_numpy(y).float())
        return cls(designs, met, _history(searches, proposed), runs, model, lessons)

    @cached_property
    def model(self) -> Model:
        """The model after learning from the new runs. It is no worse on its held-out rows."""
        return updated(self._original, self._lessons)

    @cached_property
    def errors(self) -> Array:
        """(targets, calls): the true error of each target's best design after 1, 2, ... calls."""
        return self.history.pivot(index="target", columns="call", values="best_error").ffill(axis=1).to_numpy()

    @cached_property
    def calls(self) -> Array:
        """(targets,), how much of its budget each target used."""
        return self.history.groupby("target").size().to_numpy()

    def to_frame(self) -> pd.DataFrame:
        """The table of `designs`, and for each target whether it was met and its calls."""
        frame = self.designs.to_frame().rename(columns={name: f"{name} (parameter)" for name in ("met", "calls")})
        return frame.assign(met=self.met, calls=self.calls)

    def summary(self) -> str:
        first, last = np.median(self.errors[:, [0, -1]], axis=0)
        text = (
            f"Met {self.met.sum():,} of {len(self.met):,} targets in {self.calls.sum():,} calls; "
            f"the median true error went from {first:.3g} to {last:.3g}."
        )
        if lost := np.isinf(self.designs.error).sum():
            text += f" For {lost:,} targets every run failed."
        return text

    def __repr__(self) -> str:
        return f"{self.summary()}\n{self.to_frame().to_string(index=False, max_rows=20)}"


def _history(searches: Sequence[Search], proposed: Designs) -> pd.DataFrame:
    rows = [
        (target + 1, call + 1, search.errors[call], search.errors[best], search.runs[call].reason)
        for target, search in enumerate(searches)
        for call, best in enumerate(search.leaders)
    ]
    frame = pd.DataFrame(rows, columns=["target", "call", "error", "best_error", "failure"])
    x = proposed.x_space.to_frame(np.array([run.x for search in searches for run in search.runs], proposed.x.dtype))
    x = x.rename(columns=lambda name: f"{name} (parameter)" if name in frame else name)
    return pd.concat([frame.iloc[:, :2], x, frame.iloc[:, 2:]], axis=1)
