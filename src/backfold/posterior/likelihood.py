"""How probable a measurement is for each predicted y, given normal noise and the forward model's own error."""

import math
from dataclasses import replace

import numpy as np

from backfold.data.arrays import Array
from backfold.posterior.goodness import LIMIT, misfit
from backfold.posterior.measurement import Measurement
from backfold.posterior.mixture import log_sum_exp, mixing_weights, normalised
from backfold.posterior.model_error import ModelError
from backfold.posterior.tempering import UNTEMPERED, Tempering

MOST_POINTS = 4096  # the covariance is a dense matrix
LEAST_SHRINKAGE = 0.1
AMPLITUDES, LEVELS = 12, 13
NOISES = 3000  # draws of noise that are added to the checks
FARTHEST = 1e30


class NormalLikelihood:
    """In units of the noise, residuals have the covariance s^2 I + a C, averaged over a and s.

    C is the covariance of the forward model's errors nearby. Their size varies a hundredfold from run to run, so
    the amplitude a is one of several, as frequent as the runs show. The level s is 1 if it is known.

    Runs that C was not estimated from set the `tempering`, and the `limit` beyond which a `misfit` is unusual.
    """

    def __init__(self, measurement: Measurement, best: Array, error: ModelError | None = None) -> None:
        """`best` is the y (y width,) of a good fit, in coordinates."""
        seen, slope, numbers = measurement.seen, measurement.slope(best), measurement.numbers(best)
        floor = slope * (1e-6 + (0 if error is None else 0.01 * np.sqrt(error.variance[seen])))
        absolute = np.where(measurement.deviation(numbers) < floor, floor, measurement.absolute)
        self.measurement = measurement = replace(measurement, absolute=absolute)
        self._whitening = None if measurement.correlation is None else _inverse_root(measurement.correlation)
        self._basis: Array | None = None
        self.tempering, self.limit = UNTEMPERED, LIMIT
        levels, variances, log_chances = np.ones(1), np.zeros((1, seen.sum())), np.zeros(1)
        if not measurement.is_level_known:
            free = measurement.count + measurement.repeated
            squares = (self._in_noise(numbers) ** 2).sum() + measurement.scatter
            self.measurement = measurement = measurement.scaled(max(math.sqrt(squares / free), 1e-6))
            levels = np.exp(np.linspace(-3, 3 + 30 / free, LEVELS) / math.sqrt(2 * free))
        if error is not None:
            variances, log_chances = self._calibrate(error, best)
        variances = (levels[:, None, None] ** 2 + variances).reshape(-1, seen.sum())
        # The second number of an angle has no noise of its own.
        free = measurement.repeated + measurement.count - seen.sum()
        by_level = -measurement.scatter / levels**2 / 2 - free * np.log(levels)
        self._precisions = 1 / variances
        self._log_heights = (by_level[:, None] + log_chances).ravel() - np.log(variances).sum(1) / 2

    def __call__(self, y: Array) -> Array:
        """The log likelihood, untempered and up to a constant, of each row of coordinates (rows, y width)."""
        numbers = self.measurement.numbers(y)
        logs = log_sum_exp(self._log_parts(self._rotated(np.nan_to_num(numbers))))
        if self.measurement.relative.any():
            logs -= np.log(self.measurement.deviation(numbers) + 1e-300).sum(1)
        return np.where(np.isfinite(numbers).all(1), logs, -np.inf)

    def scales(self, y: Array) -> Array:
        """What makes residuals standard normal, under the amplitude and level that best explain these rows."""
        parts = np.nan_to_num(self._log_parts(self._rotated(self.measurement.numbers(y))), nan=-np.inf)
        return np.sqrt(self._precisions[parts.max(0).argmax()])

    def residuals(self, y: Array, scales: Array) -> Array:
        """Those whose least squares is about the greatest likelihood."""
        return self._rotated(self.measurement.numbers(y)) * (scales / math.sqrt(self.tempering.typical))

    def standardised(self, y: Array) -> Array:
        """One y's residuals, each in its own place: independent and standard normal if the model is right."""
        residuals = self._rotated(self.measurement.numbers(y)) * self.scales(y[None])
        return residuals if self._basis is None else self._basis @ residuals

    def _log_parts(self, residuals: Array) -> Array:
        return self._log_heights - residuals**2 @ self._precisions.T / 2

    def _rotated(self, numbers: Array) -> Array:
        residuals = self._in_noise(numbers)
        return residuals if self._basis is None else residuals @ self._basis

    def _in_noise(self, numbers: Array, measured: Array | None = None) -> Array:
        misses = (self.measurement.values if measured is None else measured) - numbers
        return self._whitened((misses / (self.measurement.deviation(numbers) + 1e-300)).clip(-FARTHEST, FARTHEST))

    def _whitened(self, values: Array) -> Array:
        return values if self._whitening is None else values @ self._whitening

    def _calibrate(self, error: ModelError, best: Array) -> tuple[Array, Array]:
        """Set the basis, tempering and limit; return each amplitude's variances in that basis, and its log chance."""
        measurement, numbers, rng = self.measurement, self.measurement.numbers(best), np.random.default_rng(0)
        samples, checks = (self._in_noise(numbers, measurement.numbers(best + errors)) for errors in error[:2])
        sizes = (samples**2).mean(1) + 1e-30
        spectrum, basis = np.linalg.eigh(_shrunk_covariance(samples / np.sqrt(sizes)[:, None]))
        to_noise, self._basis = measurement.slope(best) / measurement.deviation(numbers), basis
        slopes, misses = (self._whitened(part[..., measurement.seen] * to_noise) @ basis for part in error[2:4])
        # The noise that a measurement would add to a check, beyond any that the run holds.
        added = 1 - (error.noise[measurement.seen] * to_noise**2).clip(max=1) @ basis**2
        amplitudes = np.geomspace(np.quantile(sizes, 0.1) / 5, 4 * np.quantile(sizes, 0.98), AMPLITUDES)
        variances, checks = (amplitudes[:, None] * spectrum + added - 1).clip(0), checks @ basis

        def log_fits(squares: Array) -> Array:
            return -(squares @ (1 / (1 + variances)).T + np.log1p(variances).sum(1)) / 2

        first = normalised(-(np.log(sizes[:, None] / amplitudes) ** 2)).mean(0) + 1e-3
        chances = mixing_weights(log_fits(checks**2 + added), first, 20) + 1e-4
        own = 1 + variances[(log_fits(checks**2 + added) + np.log(chances)).argmax(1)]
        standard = (checks + np.sqrt(added.clip(0)) * rng.standard_normal(checks.shape)) / np.sqrt(own) @ basis.T
        self.limit = max(float(misfit(standard, len(added)).max()), LIMIT)

        weighted, eye = slopes / own[:, None], np.eye(slopes.shape[1])
        information, (scatter, axes) = weighted @ slopes.mT, np.linalg.eigh(weighted * added @ weighted.mT)
        noise = rng.standard_normal((len(checks), len(eye), max(NOISES // len(checks), 16)))
        noise *= np.sqrt(scatter.clip(0)[..., None] / (noise**2).mean(-1, keepdims=True))
        pulls = weighted @ checks[..., None] + axes @ noise
        spread = np.linalg.inv(information * (1 + 1e-10 * eye) + eye)  # coordinates have a prior variance of 1
        logs = log_sum_exp(log_fits(misses**2) + np.log(chances))
        # Twice the log likelihood by which a best fit beats the truth, nearby or in another place altogether.
        leads = np.maximum((pulls * (spread @ pulls)).sum(1), 2 * (logs[:, 1:].max(1) - logs[:, 0])[:, None])
        self.tempering = Tempering.of(leads.ravel(), (spread * information).sum((1, 2)).mean())
        return variances, np.log(chances)


def _shrunk_covariance(rows: Array) -> Array:
    """Drawn towards its diagonal by the share of its correlations that is chance (Schaefer and Strimmer, 2005)."""
    covariance = rows.T @ rows / len(rows)
    variances = covariance.diagonal() + 1e-30
    varying = (variances > 1e-30).sum()
    found = (covariance**2 / variances / variances[:, None]).sum() - varying
    share = np.clip(varying * (varying - 1) / len(rows) / max(found, 1e-9), LEAST_SHRINKAGE, 1)
    return (1 - share) * covariance + share * np.diag(variances)


def _inverse_root(matrix: Array) -> Array:
    """The symmetric one, which leaves each residual nearest to its own place."""
    values, axes = np.linalg.eigh(matrix)
    return (axes / np.sqrt(values)) @ axes.T
