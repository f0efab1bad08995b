"""Tikhonov-Phillips regularisation of a non-negative spectrum."""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np
from scipy.optimize import brentq

from backfold.continuation.data.inversion import Inversion
from backfold.continuation.data.misfit import simplex_least_squares
from backfold.continuation.solvers.solver import Estimate
from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.notes import progress

# How far chi2 may rise above the sawtooth's, which has fitted some of the noise.
_EXCESS = 5.0


@dataclass(frozen=True)
class Tikhonov:
    """Minimise chi2 + strength * integral of (the `order`-th derivative of the spectrum)^2.

    The strength follows the discrepancy rule, counted from the least chi2 so that it always has a root.
    """

    order: int = 2
    name: ClassVar[str] = "tikhonov"

    def __post_init__(self) -> None:
        if self.order not in (0, 1, 2):
            raise InputError(f"The order of Tikhonov's penalty must be 0, 1 or 2, not {self.order!r}.")

    def solve(self, problem: Inversion, seed: int = 0) -> Estimate:
        penalty, misfit = self._penalty(problem), problem.misfit
        allowed = problem.least_chi2 - misfit.rest + _EXCESS * problem.variance
        weights = []
        with progress("Tikhonov", len(problem)) as advance:
            for matrix, data, limit in zip(misfit.matrix, misfit.data, allowed, strict=True):
                weights.append(_smoothest(matrix, data, penalty, limit))
                advance(1)
        return Estimate(np.array(weights))

    def _penalty(self, problem: Inversion) -> Array:
        """Rows whose sum of squares is the integral, on any mesh, with the window scaled to 1."""
        window = np.ptp(problem.omega)
        points, lengths = problem.omega / window, problem.widths / window
        rows = np.diag(1 / lengths)
        for _ in range(self.order):
            lengths, points = np.diff(points), (points[1:] + points[:-1]) / 2
            rows = np.diff(rows, axis=0) / lengths[:, None]
        return np.sqrt(lengths)[:, None] * rows


def _smoothest(matrix: Array, data: Array, penalty: Array, limit: float) -> Array:
    """The weights with the least penalty whose squared residual is `limit`."""
    target = np.concatenate([data, np.zeros(len(penalty))])

    @cache
    def solution(decades: float) -> Array:
        return simplex_least_squares(np.vstack([matrix, 10**decades * penalty]), target)

    def surplus(decades: float) -> float:
        return np.log(((matrix @ solution(decades) - data) ** 2).sum() / limit + 1e-12)

    weakest, strongest = -9.0, 3.0
    if surplus(strongest) <= 0:
        return solution(strongest)
    return solution(brentq(surplus, weakest, strongest, xtol=0.02) if surplus(weakest) < 0 else weakest)
