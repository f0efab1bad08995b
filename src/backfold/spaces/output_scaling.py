"""How outputs are scaled: one common scale along a spectrum, and one each for columns in their own units."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.spaces.periods import circle_start
from backfold.spaces.screening import SPECTRUM_COLUMNS
from backfold.spaces.space import Space

ROWS_SURVEYED = 20_000
JUMP = np.log(5)


def output_space(
    columns: tuple[Parameter, ...], values: Array, rows: Array, periods: Mapping[str, float], noise: Array
) -> Space:
    """The space of outputs, from these shuffled rows of `values` and the absolute and relative noise (2, columns)."""
    is_complex = np.nan_to_num(values.imag).any(axis=0) if values.dtype.kind == "c" else np.zeros(len(columns), bool)
    is_planar = is_complex | [column.name in periods for column in columns]
    sample, surveyed = values[rows[:ROWS_SURVEYED]].astype(complex if is_planar.any() else float), list(columns)
    for index, column in enumerate(columns):
        if period := periods.get(column.name):
            low = circle_start(sample[:, index].real, period)
            surveyed[index] = replace(column, low=low, high=low + period)
            sample[:, index] = period / math.tau * np.exp(1j * math.tau * sample[:, index].real / period)

    groups = bands(pd.DataFrame(sample.real + sample.imag))
    knee, scale = np.zeros((2, len(columns)))
    for band in (band for band in groups if not is_planar[band].any()):
        cells = pd.DataFrame(sample[:, band].real)
        is_one_signed = band.stop - band.start == 1 and cells.min().item() * cells.max().item() > 0
        knee[band] = _knee(cells.abs().max(axis=1).dropna().to_numpy(), is_one_signed)
        if noise[1, band].all() and (lowest := np.nanquantile(sample[:, band].real, 0.01)) > 0:
            # Under relative noise a small value says as much as a large one, down to where absolute noise takes over.
            knee[band] = max(lowest, np.median(noise[0, band] / noise[1, band]))
        if knee[band.start]:
            sample[:, band] = np.arcsinh(sample[:, band].real / knee[band.start])
    centre, variance = _moments(sample.real)
    if is_planar.any():
        imaginary_centre, imaginary_variance = _moments(np.where(np.isnan(sample), np.nan, sample.imag))
        centre, variance = centre + 1j * imaginary_centre, (variance + imaginary_variance) / (1 + is_planar)
    for band in groups:
        scale[band] = np.sqrt(variance[band].mean()) or np.abs(centre[band]).max() or 1
    planar = [column.name for column, chosen in zip(columns, is_planar, strict=True) if chosen]
    return Space.of(tuple(surveyed), centre, scale, knee, periods, planar)


def _moments(sample: Array) -> tuple[Array, Array]:
    """Each column's mean and variance, which are exact for a constant."""
    frame = pd.DataFrame(sample)
    constant = frame.max() == frame.min()
    mean, variance = frame.mean().mask(constant, frame.max()), frame.var(ddof=0).mask(constant, 0)
    return mean.fillna(0).to_numpy(), variance.fillna(0).to_numpy()


def bands(frame: pd.DataFrame) -> list[slice]:
    """Runs of columns that sample one curve. Any other column is a band of its own."""
    count = frame.shape[1]
    singles = [slice(index, index + 1) for index in range(count)]
    varying = np.flatnonzero(frame.max() > frame.min())
    if len(varying) < SPECTRUM_COLUMNS:
        return singles
    frame = frame.iloc[:, varying]
    spread = frame.std(ddof=0).to_numpy().clip(min=np.finfo(float).tiny)
    standard = (frame - frame.mean()).div(spread).fillna(0).to_numpy()
    correlation = (standard[:, 1:] * standard[:, :-1]).mean(axis=0) / frame.notna().to_numpy().mean()
    # A curve's spread may fade steeply, but smoothly; a change of quantity or unit is a lone jump.
    jumps = np.pad(np.diff(np.log(spread)), 1)
    bends = abs(np.diff(jumps))
    if (correlation > 0.5).sum() < SPECTRUM_COLUMNS * 2 / 3 or np.median(bends) > np.log(1.5):
        return singles

    jumped = np.min([abs(jumps[1:-1]), bends[:-1], bends[1:]], axis=0) > JUMP
    around = np.pad(correlation, 1)
    unrelated = (correlation < 0.5) & (np.maximum(around[:-2], around[2:]) > 0.98)
    # In a curve's dark tails, rounding noise does both of those.
    bright = np.maximum(spread[1:], spread[:-1]) > 0.1 * np.quantile(spread, 0.75)
    edges = [0, *varying[1:][(jumped | unrelated) & bright], count]
    found = [slice(int(start), int(stop)) for start, stop in pairwise(edges)]
    return [part for band in found for part in ([band] if band.stop - band.start >= 6 else singles[band])]


def _knee(sizes: Array, is_one_signed: bool) -> float:
    """Where a logarithmic scale should start if the sizes spread over many decades, else 0."""
    if not len(sizes):
        return 0.0
    low, middle, high = np.quantile(sizes, [0.01, 0.5, 0.99])
    if not 0 < 50 * middle < high:
        return 0.0
    if is_one_signed:
        return max(low, 1e-30 * high)
    # As many decades below the middle as there are above it; further down lie zero crossings and noise.
    return max(low, middle * (middle / high), 1e-30 * high)
