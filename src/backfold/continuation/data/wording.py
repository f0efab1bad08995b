"""Phrases for notes and warnings about one case or many."""

import numpy as np

from backfold.data.arrays import Array
from backfold.errors import listing


def span(values: Array, digits: int = 4) -> str:
    low, high = f"{values.min():.{digits}g}", f"{values.max():.{digits}g}"
    return low if low == high else f"{low} to {high}"


def which(chosen: Array) -> str:
    """The cases where `chosen` is true."""
    return "these data" if chosen.all() else f"case {listing(np.flatnonzero(chosen) + 1)}"
