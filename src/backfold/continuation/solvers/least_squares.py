"""Least squares without regularisation, to show why the other solvers exist."""

from dataclasses import dataclass
from typing import ClassVar

from backfold.continuation.data.inversion import Inversion
from backfold.continuation.solvers.solver import Estimate


@dataclass(frozen=True)
class LeastSquares:
    """The non-negative spectrum with the least chi2: a sawtooth that fits the noise."""

    name: ClassVar[str] = "least-squares"

    def solve(self, problem: Inversion, seed: int = 0) -> Estimate:
        return Estimate(problem.best)
