"""The linear problem that every solver is given, and what a solver returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from backfold.continuation.measurement import Measurement
from backfold.continuation.misfit import Misfit, scatter
from backfold.data.arrays import Array


@dataclass(frozen=True)
class Problem:
    """Find weights on `omega` that are non-negative, sum to 1 and have a low `misfit`.

    `best` holds the weights with the least chi2. The spectrum is weights * norm / widths.
    """

    measurement: Measurement
    omega: Array
    norm: Array
    misfit: Misfit
    best: Array

    def __getitem__(self, cases: slice | Array) -> "Problem":
        return Problem(self.measurement[cases], self.omega, self.norm[cases], self.misfit[cases], self.best[cases])

    def __len__(self) -> int:
        return len(self.norm)

    def batches(self, size: int) -> Iterator["Problem"]:
        """A few cases at a time, which keeps a solver's arrays in the cache."""
        return (self[start : start + size] for start in range(0, len(self), size))

    @property
    def widths(self) -> Array:
        """The trapezoid rule's share of the axis for each frequency."""
        return np.diff(self.edges)

    @property
    def edges(self) -> Array:
        return np.concatenate([self.omega[:1], (self.omega[1:] + self.omega[:-1]) / 2, self.omega[-1:]])

    @property
    def least_chi2(self) -> Array:
        return self.misfit.chi2(self.best)

    @property
    def variance(self) -> Array:
        """The variance of the noise in units of the error bars; 1 when they are right.

        Too little scatter may mean generous error bars, but also correlated noise, so it counts half.
        """
        seen = scatter(self.least_chi2, self.best, self.measurement.points)
        return np.maximum(seen, np.sqrt(seen))

    def symmetrised(self, weights: Array) -> Array:
        """The even part of (..., frequencies), when that is all that the data can see."""
        mirrored = np.allclose(self.omega, -self.omega[::-1], atol=1e-9 * self.omega[-1])
        if self.measurement.axis.sees_only_even_part and mirrored:
            return (weights + weights[..., ::-1]) / 2
        return weights


class Estimate(NamedTuple):
    """A solver's answer as weights (cases, frequencies), with a band if it has one."""

    weights: Array
    low: Array | None = None
    high: Array | None = None


@runtime_checkable
class Solver(Protocol):
    """A frozen dataclass of settings that can solve a problem."""

    @property
    def name(self) -> str: ...

    def solve(self, problem: Problem, seed: int) -> Estimate: ...
