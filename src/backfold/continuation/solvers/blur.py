"""Preblur: the spectrum is a blurred copy of a hidden one, whose entropy is what counts.

Plain maximum entropy rings near omega = 0, where the data are most telling, and the rings pass for peaks.
"""

from bisect import bisect_left
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from backfold.continuation.data.inversion import Inversion, cell_edges
from backfold.continuation.data.misfit import Misfit
from backfold.data.arrays import Array

# A blur that raises the least chi2 by three standard deviations, squared, is too wide.
_TOO_WIDE = 9


class Blur(NamedTuple):
    """`matrix` takes hidden weights to those of the spectrum and keeps their sum; their cells have these `widths`."""

    matrix: Array
    widths: Array

    @classmethod
    def of(cls, problem: Inversion, width: float, sparse: bool = False) -> Blur:
        """A Gaussian blur. If `sparse`, the hidden mesh is only as fine as the blur needs."""
        omega = centres = problem.omega
        if width == 0:
            return cls(np.eye(len(omega)), problem.widths)
        if sparse:
            even = np.linspace(omega[0], omega[-1], min(int(1.5 * np.ptp(omega) / width) + 2, 100 * len(omega)))
            cells = np.searchsorted(problem.edges[1:-1], even)
            # Uneven centres would leave ripples, so they move onto the mesh only where it is coarser than they are.
            centres = np.unique(np.where(np.gradient(omega)[cells] > even[1] - even[0], omega[cells], even))
        images = (centres, -centres) if problem.measurement.axis.folds(omega) else (centres,)
        shapes = sum(np.exp(-np.minimum(((omega[:, None] - each) / width) ** 2, 200) / 2) for each in images)
        matrix = shapes * problem.widths[:, None]
        return cls(matrix / matrix.sum(axis=0), np.diff(cell_edges(centres)))

    def spread(self, hidden: Array) -> Array:
        """The weights of the spectrum, for each case and, if it is signed, each of its two parts."""
        return (hidden.reshape(-1, len(self.widths)) @ self.matrix.T).reshape(len(hidden), -1)

    def misfit(self, misfit: Misfit) -> Misfit:
        """The misfit of hidden weights."""
        blurred = misfit.matrix.reshape(-1, len(self.matrix)) @ self.matrix
        return replace(misfit, matrix=blurred.reshape(*misfit.matrix.shape[:2], -1))


def blur_widths(problem: Inversion) -> Array:
    """For each case, half of the widest blur that still fits. The widest itself would leave no room for a shape."""
    ladder = np.ptp(problem.omega) / 12 * 2 ** (-np.arange(40) / 2)
    ladder = ladder[ladder > 0.7 * np.diff(problem.omega).min()]
    blur, allowed = cache(partial(Blur.of, problem, sparse=True)), problem.least_chi2 + _TOO_WIDE * problem.variance

    def fits(case: int, width: float) -> bool:
        return blur(width).misfit(problem.misfit[case : case + 1]).least_chi2(unit_sum=True)[0] <= allowed[case]

    rungs = np.array([bisect_left(ladder, True, key=partial(fits, case)) for case in range(len(problem))])
    return np.append(ladder, [0, 0, 0])[rungs + 2]
