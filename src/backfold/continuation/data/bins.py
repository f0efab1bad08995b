"""The noise of a mean, from the raw bins of a Monte Carlo run."""

import numpy as np
from scipy.fft import dct, irfft, rfft
from scipy.optimize import isotonic_regression

from backfold.continuation.data.axis import Axis
from backfold.continuation.data.correlation import CorrelationModels
from backfold.continuation.data.covariance import Correlation
from backfold.continuation.data.wording import span
from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.notes import note, warn

LEAST_BINS = 8
_FOLDS = 8


def noise_of_bins(bins: Array, axis: Axis) -> tuple[Array, list[Correlation]]:
    """The error bars (cases, rows) and the correlations of the means of (cases, bins, rows)."""
    count = bins.shape[1]
    if count < LEAST_BINS:
        raise InputError(f"{count} bins cannot show their noise; give at least {LEAST_BINS}, or their mean alone.")
    spread = bins.std(axis=1, ddof=1)
    spread[spread < 1e-14 * np.abs(bins).max(axis=1)] = 0
    if not spread.any(axis=1).all():
        raise InputError("The bins are all the same; give one of them as the values.")
    standard = (bins - bins.mean(axis=1, keepdims=True)) / np.where(spread > 0, spread, np.inf)[:, None]
    # A slow drift of the whole curve can hide under the fast noise of its points, and it is what moves the spectrum.
    memory = np.array([max(_memory(case), _memory(dct(case, norm="ortho")[:, :4])) for case in standard])
    note(f"Averaged {count:,} bins, which are worth {span(np.round(count / memory))} independent ones.")
    if (count / memory < LEAST_BINS).any():
        warn("The bins drift too slowly to show their noise; leave out the warm-up, or run for longer.")
    models = CorrelationModels(axis)
    correlations = [_shrunk(case, models.likeliest(case)) for case in standard]
    return spread * np.sqrt(memory / np.maximum(count - memory + 1, 1))[:, None], correlations


def _memory(series: Array) -> float:
    """How many of the centred (bins, columns) make one independent bin: twice the integrated autocorrelation time.

    The sum over lags ends by Geyer's rule, where a pair of them first adds up to less than zero.
    """
    count = len(series)
    covariance = irfft((np.abs(rfft(series, 2 * count, axis=0)) ** 2).sum(axis=1))[: count - count % 2]
    pairs = covariance.reshape(-1, 2).sum(axis=1) / max(covariance[0], 1e-300)
    kept = np.minimum.accumulate(pairs).clip(min=0)
    # Taking out the mean has lowered every lag that is summed.
    lags = min(4.0 * int(np.count_nonzero(kept)) - 1, count / 2)
    return max(float(2 * kept.sum() - 1) / (1 - lags / count), 1.0)


def _shrunk(standard: Array, target: Correlation) -> Correlation:
    """The correlation of the bins, shrunk towards a smooth model: they correct it only as far as they agree."""
    correction = _cross_validated(target.power(standard, -0.5))
    basis = np.linalg.qr(np.hstack([target.directions, correction.directions]))[0]
    root = correction.power(target.power(basis.T, 0.5), 0.5)
    variances, directions = np.linalg.eigh(root @ root.T)
    variances[variances < 1e-12 * variances[-1]] = 0
    return Correlation(basis @ directions, variances, target.rest * correction.rest)


def _cross_validated(standard: Array) -> Correlation:
    """The principal directions of the bins, each with the variance that held-out bins show along its like.

    The sample's own variances are too spread out: the smallest are small by chance, and a fit would trust them.
    """
    count, rows = standard.shape
    size = min(rows, count - -(-count // _FOLDS) - 1)
    along, across = np.zeros(size), 0.0
    for fold in np.array_split(np.arange(count), _FOLDS):
        others = np.delete(standard, fold, axis=0)
        centre = others.mean(axis=0)
        directions, held_out = _principal(others - centre, size), standard[fold] - centre
        seen = held_out @ directions
        along += (seen**2).sum(axis=0)
        across += ((held_out - seen @ directions.T) ** 2).sum()
    variances = np.append(isotonic_regression(along, increasing=False).x, across / max(rows - size, 1))
    variances *= (standard**2).sum() / (count - 1) / (along.sum() + across)
    variances[variances < 1e-10 * variances[0]] = 0
    # Fewer bins than rows leave directions unexplored, and the noise may gather in any of them.
    variances = np.maximum(variances, 1 - count / rows)
    return Correlation(_principal(standard, size), variances[:-1], variances[-1])


def _principal(centred: Array, count: int) -> Array:
    return np.linalg.svd(centred, full_matrices=False)[2][:count].T
