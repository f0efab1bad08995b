"""How outputs are scaled: one common scale along a spectrum, and one each for columns in their own units."""

from itertools import pairwise

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.data.screening import SPECTRUM_COLUMNS
from backfold.data.space import Space

ROWS_SURVEYED = 20_000
JUMP = np.log(5)


def output_space(columns: tuple[Parameter, ...], values: Array, rows: Array) -> Space:
    """The space of outputs, from these shuffled rows of `values`."""
    frame = pd.DataFrame(values[rows[:ROWS_SURVEYED]])
    groups = bands(frame)
    knee, scale = np.zeros((2, len(columns)))
    for band in groups:
        knee[band] = _knee(frame.iloc[:, band].abs().max(axis=1).dropna().to_numpy())
        if knee[band.start]:
            frame.iloc[:, band] = np.arcsinh(frame.iloc[:, band] / knee[band.start])
    constant = frame.max() == frame.min()
    centre = frame.mean().mask(constant, frame.max()).fillna(0).to_numpy()
    variance = frame.var(ddof=0).mask(constant, 0).fillna(0).to_numpy()
    for band in groups:
        scale[band] = np.sqrt(variance[band].mean()) or np.abs(centre[band]).max() or 1
    return Space.of(columns, centre, scale, knee)


def bands(frame: pd.DataFrame) -> list[slice]:
    """Runs of columns that sample one curve. Any other column is a band of its own."""
    count = frame.shape[1]
    singles = [slice(index, index + 1) for index in range(count)]
    varying = np.flatnonzero(frame.max() > frame.min())
    if len(varying) < SPECTRUM_COLUMNS:
        return singles
    frame = frame.iloc[:, varying]
    spread = frame.std(ddof=0).to_numpy().clip(min=np.finfo(float).tiny)
    standard = ((frame - frame.mean()) / spread).fillna(0).to_numpy()
    likeness = (standard[:, 1:] * standard[:, :-1]).mean(axis=0) / frame.notna().to_numpy().mean()
    # A curve's spread may fade steeply, but smoothly; a change of quantity or unit is a lone jump.
    jumps = np.pad(np.diff(np.log(spread)), 1)
    bends = abs(np.diff(jumps))
    if (likeness > 0.5).sum() < SPECTRUM_COLUMNS * 2 / 3 or np.median(bends) > np.log(1.5):
        return singles

    jumped = np.min([abs(jumps[1:-1]), bends[:-1], bends[1:]], axis=0) > JUMP
    around = np.pad(likeness, 1)
    unrelated = (likeness < 0.5) & (np.maximum(around[:-2], around[2:]) > 0.98)
    # In a curve's dark tails, rounding noise does both of those.
    bright = np.maximum(spread[1:], spread[:-1]) > 0.1 * np.quantile(spread, 0.75)
    edges = [0, *varying[1:][(jumped | unrelated) & bright], count]
    found = [slice(int(start), int(stop)) for start, stop in pairwise(edges)]
    return [part for band in found for part in ([band] if band.stop - band.start >= 6 else singles[band])]


def _knee(sizes: Array) -> float:
    """Where a logarithmic scale should start if the sizes spread over many decades, else 0."""
    if not len(sizes):
        return 0.0
    low, middle, high = np.quantile(sizes, [0.01, 0.5, 0.99])
    if not 0 < 50 * middle < high:
        return 0.0
    # As many decades below the middle as there are above it; further down lie zero crossings and noise.
    return max(low, middle * (middle / high), 1e-30 * high)
