"""How badly spectra fit the data, cut down to the few directions that the data constrain; and the best fit."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from backfold.continuation.data.measurement import Measurement
from backfold.data.arrays import Array

# A direction that moves the data by less than this many error bars says nothing about the spectrum.
_INVISIBLE = 1e-2
# An assumption that raises chi2 by five standard deviations, squared, is wrong.
SIGNIFICANT = 25


@dataclass(frozen=True)
class Misfit:
    """chi2 = |matrix @ weights - data|^2 + rest, for each case.

    `matrix` is (cases, directions, frequencies); `rest` is the part that no spectrum can change.
    """

    matrix: Array
    data: Array
    rest: Array

    @classmethod
    def of(cls, measurement: Measurement, kernel: Array) -> Misfit:
        """One singular value decomposition for each distinct noise."""
        groups, cases, size = measurement.groups(), len(measurement), min(kernel.shape)
        data, rest = np.zeros((cases, size)), np.zeros(cases)
        matrices, owner = [], np.zeros(cases, dtype=int)
        # The kernel has a low rank, which is worth finding once if it is to be whitened in many ways.
        narrow, shapes = _low_rank(kernel) if len(groups) > 2 else (kernel, None)
        for group, members in enumerate(groups):
            whitened = measurement.whiten(narrow.T, members[0]).T
            left, singular, right = np.linalg.svd(whitened, full_matrices=False)
            rows = singular[:, None] * (right if shapes is None else right @ shapes)
            values = measurement.whiten(measurement.values[members], members[0])
            # The singular values apply to unit weight; the data's size bounds the weight that they hold.
            weight = np.linalg.norm(values, axis=1).max() / np.median(np.linalg.norm(rows, axis=0))
            rank = max(1, int((singular > max(_INVISIBLE / weight, 1e-15 * singular[0])).sum()))
            data[members, :rank] = values @ left[:, :rank]
            rest[members] = ((values - data[members, :rank] @ left[:, :rank].T) ** 2).sum(axis=1)
            matrices.append(rows[:rank])
            owner[members] = group
        rank = max(len(matrix) for matrix in matrices)
        padded = np.stack([np.pad(matrix, ((0, rank - len(matrix)), (0, 0))) for matrix in matrices])
        shared = np.broadcast_to(padded[0], (cases, *padded.shape[1:]))
        return cls(shared if len(groups) == 1 else padded[owner], data[:, :rank], rest)

    @classmethod
    def wide(cls, measurement: Measurement) -> Misfit:
        """On every frequency that the grid could tell from infinity."""
        return cls.of(measurement, measurement.axis.kernel(measurement.axis.wide_mesh()))

    def __getitem__(self, cases: slice | Array) -> Misfit:
        return Misfit(self.matrix[cases], self.data[cases], self.rest[cases])

    def __len__(self) -> int:
        return len(self.data)

    def scaled(self, norm: Array) -> Misfit:
        """The misfit of weights that sum to 1, for spectra with these norms."""
        if (norm == 1).all():
            return self
        return replace(self, matrix=self.matrix * norm[:, None, None])

    def on(self, frequencies: slice | Array) -> Misfit:
        """The misfit of spectra confined to these frequencies."""
        return replace(self, matrix=self.matrix[:, :, frequencies])

    def signed(self) -> Misfit:
        """The misfit of a spectrum's positive part followed by its negative part."""
        return replace(self, matrix=np.concatenate([self.matrix, -self.matrix], axis=2))

    def with_total(self, total: Array, error: Array, among: Array | float = 1) -> Misfit:
        """With one more datum: the sum of the weights, or of those marked in `among`."""
        row = np.broadcast_to(among / error[:, None, None], (len(self), 1, self.matrix.shape[2]))
        return Misfit(
            np.concatenate([self.matrix, row], axis=1), np.column_stack([self.data, total / error]), self.rest
        )

    def residual(self, weights: Array) -> Array:
        return (self.matrix @ weights[:, :, None])[:, :, 0] - self.data

    def chi2(self, weights: Array) -> Array:
        return (self.residual(weights) ** 2).sum(axis=1) + self.rest

    def best_fit(self, unit_sum: bool) -> Array:
        """The non-negative weights with the least chi2, summing to 1 if `unit_sum`."""
        solve = simplex_least_squares if unit_sum else non_negative_least_squares
        return np.array([solve(matrix, data) for matrix, data in zip(self.matrix, self.data, strict=True)])

    def least_chi2(self, unit_sum: bool) -> Array:
        return self.chi2(self.best_fit(unit_sum))

    def best_and_limit(self, points: int) -> tuple[Array, Array]:
        """The best weights of any norm, and the chi2 above which an assumption is refuted.

        On many points small systematic errors add up.
        """
        weights = self.best_fit(unit_sum=False)
        least = self.chi2(weights)
        variance = np.maximum(scatter(least, weights, points), 1)
        return weights, least + variance * max(SIGNIFICANT, np.sqrt(2 * points))


def _low_rank(matrix: Array) -> tuple[Array, Array]:
    """Two factors of a matrix, to double precision; the second has orthonormal rows."""
    left, singular, right = np.linalg.svd(matrix, full_matrices=False)
    kept = singular > 1e-14 * singular[0]
    return left[:, kept] * singular[kept], right[kept]


def normalised(weights: Array) -> Array:
    """(..., frequencies) scaled to sum to 1."""
    return weights / weights.sum(axis=-1, keepdims=True)


def non_negative_least_squares(matrix: Array, data: Array) -> Array:
    """The x >= 0 with the least |matrix @ x - data|."""
    return nnls(matrix, data, maxiter=100 * matrix.shape[1])[0]


def simplex_least_squares(matrix: Array, data: Array) -> Array:
    """The same with sum(x) = 1, where the residual is (matrix - data) @ x and so has no scale of its own."""
    rows = np.vstack([matrix - data[:, None], np.ones(matrix.shape[1])])
    solution = non_negative_least_squares(rows, np.eye(1, len(rows), len(matrix))[0])
    return normalised(solution)


def scatter(least_chi2: Array, weights: Array, points: int) -> Array:
    """The variance of the noise in units of the error bars, from a best fit; it tends to 1 on few points."""
    freedom = np.maximum(points - np.count_nonzero(weights, axis=-1), 0)
    return (least_chi2 + 3) / (freedom + 3)
