"""Least squares without regularisation, to show why the other solvers exist."""

from dataclasses import dataclass
from typing import ClassVar

from backfold.continuation.problem import Estimate, Problem


@dataclass(frozen=True)
class LeastSquares:
    """The non-negative spectrum with the least chi2: a sawtooth that fits the noise."""

    name: ClassVar[str] = "least-squares"

    def solve(self, problem: Problem, seed: int = 0) -> Estimate:
        return Estimate(problem.best)
