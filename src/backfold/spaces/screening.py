"""Finding the cells that no simulation meant: overflows, codes for a failed run, and a lone slip of the hand."""

import re

import numpy as np

from backfold.data.arrays import Array

GAP = 30
FEWEST_ORDINARY = 12
OVERFLOW = 1e20
SPECTRUM_COLUMNS = 12
# What programs give for a failed run, and no calculation does: these need no other run to show them up.
FAILURE_CODES = np.append(
    np.outer([1, -1], [*(10.0 ** np.arange(4, 10) - 1), *(float(f"1e{power}") for power in range(10, 100))]), -999
)


def wild_cells(values: Array) -> list[tuple[int, Array]]:
    """(column, rows) of values that a wide gap cuts off from all the others, and that are a code or stand alone.

    Several far values, or one that repeats, are what the process does: it latches, or it resonates. The rare bright
    cell in a dark part of a spectrum stays too, since the bright columns vouch for it.
    """
    found = [_suspects(column) for column in values.T]
    bright = np.quantile([reach for _, _, reach in found], 0.9, method="lower") if len(found) >= SPECTRUM_COLUMNS else 0
    wild = []
    for index, (suspects, middle, _) in enumerate(found):
        if len(suspects := suspects[abs(suspects - middle) > GAP * bright]):
            wild.append((index, np.flatnonzero(np.isin(values[:, index], suspects))))
    return wild


def _suspects(column: Array) -> tuple[Array, float, float]:
    """The wild values, the middle of the others, and how far from it those reach."""
    distinct, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    if len(distinct) < 3:
        return distinct[:0], 0.0, float(abs(distinct).max(initial=0))
    middle = distinct[len(distinct) // 2]
    order = abs(distinct - middle).argsort()
    distinct, counts, distances = distinct[order], counts[order], abs(distinct[order] - middle)
    # Values that span many decades leave wide gaps of their own.
    lower, upper = np.quantile(abs(distinct[distinct != 0]), [0.25, 0.6], method="lower")
    gap, start = max(GAP, min(upper / lower, 1e6) ** 3 / 10), max(2, len(distinct) // 2)
    cuts = start + np.flatnonzero(distances[start:] / GAP > distances[start - 1 : -1])
    if not len(cuts):
        return distinct[:0], middle, distances[-1]
    is_wild = np.zeros(len(distinct), bool)
    is_wild[cuts[0] :] = [_is_code(value) for value in distinct[cuts[0] :]]
    if len(rest := np.flatnonzero(~is_wild)) > 2 and counts[rest[-1]] == 1 and counts[rest].sum() > FEWEST_ORDINARY:
        is_wild[rest[-1]] = distances[rest[-1]] / gap > distances[rest[-2]]
    return distinct[is_wild], middle, distances[~is_wild][-1]


def _is_code(value: float) -> bool:
    """Whether it looks like -9999, 1e10 or an overflow."""
    digits = f"{abs(value):.12e}".split("e")[0].replace(".", "").rstrip("0")
    return abs(value) >= OVERFLOW or bool(re.fullmatch("99+", digits)) or (digits == "1" and not -1e3 < value < 1e6)
