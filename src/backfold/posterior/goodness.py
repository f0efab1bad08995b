"""Whether the best fit explains a measurement."""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import fft, special

from backfold.data.arrays import Array
from backfold.spaces.space import Space
from backfold.surrogates.surrogate import Surrogate

LIMIT = 2.88  # standard deviations; one sound measurement in 500 fails each test
SLOW = 8  # the slowest one in this many waves make up a smooth misfit
CHECKED_DRAWS, CELLS_AT_ONCE = 9, 1 << 20


class Fit(NamedTuple):
    """One observation's best fit; stacked, each field has a leading axis of observations.

    Attributes
    ----------
    observed, noise, best
        (y width,), in the user's units: the measurement, its standard deviation, and the best fit's y.
    widening
        How many times wider the forward model's error makes the intervals, at the most.
    is_close
        Whether the draws reproduce the measurement about as well as its noise allows.
    effective
        How many independent draws they are worth.
    """

    observed: Array
    noise: Array
    best: Array
    chi2: Any
    dof: Any
    widening: Any
    is_close: Any
    effective: Any


def fit_of_draws(x: Array, observed: Array, noise: Array, surrogate: Surrogate, space: Space) -> Fit:
    """Of the first few draws (observations, draws, x width) as they are, with the outputs taken as independent."""
    some, parts = torch.from_numpy(x[:, :CHECKED_DRAWS]).float(), []
    for rows in torch.arange(len(x)).split(max(CELLS_AT_ONCE // (some.shape[1] * space.width), 1)):
        y, variance = (part.numpy() for part in surrogate.predict(some[rows])[:2])
        measured, deviation = space.scaled(observed[rows.numpy(), None]), noise[rows.numpy(), None]
        squares = ((y - measured) ** 2 / (variance + (deviation / space.slope(measured)) ** 2)).sum(-1)
        parts.append((y[np.arange(len(y)), squares.argmin(1)], squares.min(1), np.median(squares, 1)))
    best, chi2, typical = map(np.concatenate, zip(*parts, strict=True))
    is_close, ones = excess(typical, space.width) < LIMIT, np.ones(len(x))
    return Fit(observed, noise, space.unscaled(best), chi2, space.width * ones, ones, is_close, x.shape[1] * ones)


def misfit(residuals: Array, dof: float) -> Array:
    """By how many standard deviations standardised residuals (..., points) are too large.

    It is the worst of three tests: of all together, of the largest, and of their slowest waves.
    """
    points, squares = residuals.shape[-1], residuals**2
    largest = -special.ndtri_exp((special.log_ndtr(-np.sqrt(squares.max(-1))) + np.log(2 * points)).clip(max=-1))
    slow = (fft.dct(residuals, norm="ortho")[..., : points // SLOW] ** 2).sum(-1)
    return np.max([excess(squares.sum(-1), dof), largest, excess(slow, points // SLOW)], axis=0)


def excess(chi2: Any, dof: float) -> Any:
    """A chi-squared as a standard normal number that is as rare (Wilson and Hilferty, 1931)."""
    variance = 2 / (9 * max(dof, 1))
    return (np.cbrt(chi2 / max(dof, 1)) - 1 + variance) / np.sqrt(variance)
