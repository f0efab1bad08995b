"""How the noise of one point goes with that of the others."""

from dataclasses import dataclass

import numpy as np

from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.notes import note


@dataclass(frozen=True, eq=False)
class Correlation:
    """Noise in units of the error bars: it has `variances` along the orthonormal `directions`, and `rest` across them.

    Directions without variance are left out of the fit. A `cautious` correlation was inferred from the residuals,
    and credits no direction with very little noise, so chi2 can be low.
    """

    directions: Array
    variances: Array
    rest: float = 0.0
    cautious: bool = False

    @classmethod
    def of(cls, matrix: Array) -> Correlation:
        """From a correlation matrix."""
        variances, directions = np.linalg.eigh(matrix)
        if variances[0] < -1e-4 * variances[-1]:
            raise InputError("The covariance has negative eigenvalues; check it, or give error bars instead.")
        # Negative eigenvalues show how far rounding has moved the ones that should be zero.
        kept = variances > max(1e-10 * variances[-1], -10 * variances[0])
        if not kept.all():
            note(f"The covariance has rank {kept.sum()} of {len(kept)}.")
        return cls(directions, np.where(kept, variances, 0))

    @property
    def rank(self) -> int:
        rows, count = self.directions.shape
        return int(np.count_nonzero(self.variances)) + (rows - count) * (self.rest > 0)

    def power(self, rows: Array, exponent: float) -> Array:
        """(..., rows) times a power of the matrix: -1/2 whitens noise, and 1/2 colours it."""
        variances = np.append(self.variances, self.rest)
        factors = np.power(variances, exponent, out=np.zeros_like(variances), where=variances > 0)
        return factors[-1] * rows + (rows @ self.directions * (factors[:-1] - factors[-1])) @ self.directions.T


def split_covariance(matrix: Array, points: int, parts: int) -> tuple[Array, Array]:
    """The error bars (parts * points,) and the correlation matrix."""
    if matrix.ndim == 2 and matrix.shape[1] == 3 < len(matrix):
        matrix = _from_triplets(matrix, parts * points)
    if matrix.shape == (points, points):
        matrix = np.kron(np.eye(parts), matrix)
    if matrix.shape != (parts * points, parts * points):
        raise InputError(f"The covariance must be {parts * points} x {parts * points}, not {matrix.shape}.")
    bars = np.sqrt(np.abs(np.diag(matrix)))
    divisor = np.where(bars > 0, bars, 1)
    correlation = matrix / np.outer(divisor, divisor)
    if not bars.any() or not np.allclose(correlation, correlation.T, atol=1e-4):
        raise InputError("The covariance must be a symmetric matrix, and not all zero.")
    return bars, correlation


def _from_triplets(rows: Array, most: int) -> Array:
    """Rows of i, j and an entry, counted from 0 or 1. One triangle is enough, and entries left out are zero."""
    places = rows[:, :2] - rows[:, :2].min()
    if (places % 1).any() or places.max() >= most:
        raise InputError(f"A covariance in three columns needs the rows i, j, value, with at most {most} indices.")
    (row, column), size = places.astype(int).T, int(places.max()) + 1
    matrix = np.zeros((size, size))
    matrix[column, row] = matrix[row, column] = rows[:, 2]
    return matrix
