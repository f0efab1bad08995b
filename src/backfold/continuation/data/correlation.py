"""Smooth models of the correlation of the noise, fitted to bins or to one set of residuals.

Residuals weigh the models by their restricted likelihood, which allows for the noise that the fit has absorbed.
"""

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import logsumexp, softmax

from backfold.continuation.data.axis import Axis
from backfold.continuation.data.covariance import Correlation
from backfold.data.arrays import Array

_KNOTS = 128
# The share of the variance that is independent from point to point.
_NUGGETS = np.array([1e-4, 1e-3, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95])
_LOG_SCALES = np.linspace(-14, 14, 281)
# No direction is credited with less of the variance than this, since the model is only roughly right.
_LEAST_VARIANCE = 0.03


class CorrelationModels:
    """Noise whose correlation decays as an exponential or a Gaussian, over any length, plus independent noise.

    On a long grid the correlated part is interpolated between knots, so the cost grows only as the grid does.
    """

    def __init__(self, axis: Axis) -> None:
        position, self.parts = axis.position, len(axis.parts)
        picked = np.unique(np.searchsorted(position, np.linspace(0, 1, _KNOTS)))
        knots = position if len(position) <= _KNOTS else position[picked]
        self.basis, mixing = np.linalg.qr(hats(position, knots))
        distances = np.abs(knots[:, None] - knots) / np.geomspace(0.5 / len(knots), 0.3, 10)[:, None, None]
        self.matrices = mixing @ np.exp(-np.minimum([*distances, *distances**2 / 2], 50)) @ mixing.T
        variances, self.directions = np.linalg.eigh(self.matrices)
        self.variances = (1 - _NUGGETS[:, None]) * variances[:, None].clip(min=0) + _NUGGETS[:, None]
        others = len(position) - len(knots)
        self.log_determinants = self.parts * (np.log(self.variances).sum(axis=-1) + others * np.log(_NUGGETS))

    def _split(self, columns: Array) -> tuple[Array, Array]:
        """The coordinates (parts, knots, columns) in the basis, and what lies outside it."""
        by_part = columns.reshape(self.parts, len(self.basis), -1)
        inside = self.basis.T @ by_part
        return inside, (by_part - self.basis @ inside).reshape(columns.shape)

    def likeliest(self, samples: Array) -> Correlation:
        """The model that best explains (samples, rows) of noise."""
        inside, outside = self._split(samples.T)
        energies = ((inside @ inside.mT).sum(axis=0) @ self.directions * self.directions).sum(axis=1)
        chi2 = (energies[:, None] / self.variances).sum(axis=-1) + (outside**2).sum() / _NUGGETS
        shape, nugget = np.unravel_index((samples.shape[1] * np.log(chi2) + self.log_determinants).argmin(), chi2.shape)
        directions = np.kron(np.eye(self.parts), self.basis @ self.directions[shape])
        return Correlation(directions, np.tile(self.variances[shape, nugget], self.parts), float(_NUGGETS[nugget]))

    def infer(self, signal: Array, residuals: Array, believed: bool) -> tuple[Correlation, float]:
        """The posterior mean of the correlation, and the variance in units of the error bars.

        Error bars that are `believed` make a variance far from 1 unlikely.
        """
        columns = np.column_stack([signal, residuals])
        inside, outside = self._split(columns)
        rotated = (self.directions.mT[:, None] @ inside).reshape(len(self.directions), 1, -1, columns.shape[1])
        gram = (rotated / np.tile(self.variances, self.parts)[..., None]).mT @ rotated
        gram += outside.T @ outside / _NUGGETS[:, None, None]
        log_prior = -(4 if believed else 1) * np.abs(_LOG_SCALES)
        posterior = softmax(_log_likelihood(gram, self.log_determinants, len(residuals)) + log_prior)

        weights = posterior.sum(axis=-1)
        variances, directions = np.linalg.eigh(np.tensordot(weights @ (1 - _NUGGETS), self.matrices, 1))
        nugget = weights.sum(axis=0) @ _NUGGETS
        variances = np.maximum(np.append(np.tile(variances, self.parts), 0) + nugget, _LEAST_VARIANCE)
        directions = np.kron(np.eye(self.parts), self.basis @ directions)
        scale = np.exp(posterior.sum(axis=(0, 1)) @ _LOG_SCALES)
        return Correlation(directions, variances[:-1], variances[-1], cautious=True), float(scale)


def shrunk(given: Correlation, signal: Array, residuals: Array) -> Correlation:
    """The given correlation, mixed with independent noise if the residuals clearly call for that."""
    nuggets = np.append(1e-8, np.geomspace(1e-4, 0.9, 20))
    variances = (1 - nuggets[:, None]) * given.variances + nuggets[:, None]
    rotated = given.directions.T @ np.column_stack([signal, residuals])
    gram = (rotated / variances[..., None]).mT @ rotated
    evidence = logsumexp(_log_likelihood(gram, np.log(variances).sum(axis=1), len(residuals)), axis=-1)
    if evidence.max() < evidence[0] + 3:
        return given
    return Correlation(given.directions, softmax(evidence) @ variances, cautious=True)


def _log_likelihood(gram: Array, log_determinant: Array, rows: int) -> Array:
    """The restricted log likelihood (..., scales), from the Gram matrix of the whitened signal and residuals."""
    pivots = np.linalg.cholesky(gram + 1e-12 * np.eye(gram.shape[-1])).diagonal(axis1=-2, axis2=-1) ** 2
    volume, chi2 = log_determinant + np.log(pivots[..., :-1]).sum(axis=-1), pivots[..., -1:]
    freedom = rows - (gram.shape[-1] - 1)
    # Residuals at the level of a file's rounding say no more than that the noise is smooth.
    chi2 = np.maximum(chi2, 0.5 * freedom * (chi2.max() < 0.5 * freedom))
    return -(volume[..., None] + freedom * _LOG_SCALES + chi2 * np.exp(-_LOG_SCALES)) / 2


def hats(position: Array, knots: Array) -> Array:
    """The matrix (positions, knots) of linear interpolation."""
    return make_interp_spline(knots, np.eye(len(knots)), k=1)(position)
