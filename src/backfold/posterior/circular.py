"""Draws of periodic parameters, laid out so that no seam runs through them."""

import numpy as np

from backfold.data.arrays import Array
from backfold.spaces.space import Space

NO_GAP = 0.04  # of a turn; draws without such an arc go all the way round, and keep their seam


def unwrapped(x: Array, space: Space) -> Array:
    """Values (..., draws, D) with each circle cut where it has the fewest draws, and the median within the bounds.

    So draws about 0 degrees run from -5 to 5, and not from 0 to 360.
    """
    x = x.copy()
    for index in np.flatnonzero(space.endless[space.starts]):
        low, period = space.columns[index].low, space.periods[space.names[index]]
        values = x[..., index].astype(float)
        ordered = np.sort(values, axis=-1)
        # The longest arc that holds only one in a hundred of the draws.
        skip = max(ordered.shape[-1] // 100, 1)
        around = np.concatenate([ordered, ordered[..., :skip] + period], -1)
        arcs = around[..., skip:] - ordered
        widest = arcs.argmax(-1)[..., None]
        cut = np.take_along_axis(ordered + arcs / 2, widest, -1)
        cut = np.where(np.take_along_axis(arcs, widest, -1) > NO_GAP * period, cut, low)
        values = values - period * np.floor((values - cut) / period)
        x[..., index] = values - period * np.floor((np.median(values, -1, keepdims=True) - low) / period)
    return x
