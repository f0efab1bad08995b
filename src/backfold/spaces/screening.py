"""Finding the cells that no simulation meant: overflows and codes for a failed run."""

import numpy as np

from backfold.data.arrays import Array

GAP = 30
FEWEST_ORDINARY = 8
MOST_CODES = 3
SPECTRUM_COLUMNS = 12


def wild_cells(values: Array) -> list[tuple[int, Array]]:
    """(column, rows) of values cut off from all the others by a wide gap, such as 1e30 or -9999.

    A long tail has no such gap and stays. So does the rare bright cell in a dark part of a spectrum, which
    the bright columns vouch for.
    """
    found = [_ordinary_range(column) for column in values.T]
    bright = np.quantile([reach for _, reach in found], 0.9, method="lower") if len(found) >= SPECTRUM_COLUMNS else 0
    wild = []
    for index, (middle, reach) in enumerate(found):
        rows = np.flatnonzero(np.abs(values[:, index] - middle) > GAP * max(reach, bright))
        if len(rows):
            wild.append((index, rows))
    return wild


def _ordinary_range(column: Array) -> tuple[float, float]:
    """The middle of a column and how far from it the ordinary values lie."""
    distinct, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    if len(distinct) <= FEWEST_ORDINARY:
        return 0.0, float(np.abs(distinct).max(initial=0))
    middle = distinct[len(distinct) // 2]
    order = np.abs(distinct - middle).argsort()
    distances = np.abs(distinct[order] - middle)
    start = max(FEWEST_ORDINARY, len(distinct) // 2)
    for last in start - 1 + np.flatnonzero(distances[start:] / GAP > distances[start - 1 : -1]):
        beyond = counts[order[last + 1 :]]
        if beyond.sum() <= 0.01 * len(column) or (len(beyond) <= MOST_CODES and beyond.sum() < len(column) / 2):
            return middle, distances[last]
    return middle, distances[-1]
