"""Columns that go round: the periods that users declare, and angles that the runs show to wrap."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from backfold.data.arrays import Array
from backfold.data.numbers import as_number
from backfold.data.parameter import Parameter
from backfold.errors import InputError, listing
from backfold.notes import note

TURNS = 360.0, math.tau
ROWS_SURVEYED = 2000


def declared_periods(given: Mapping[str, Any], columns: Sequence[Parameter]) -> dict[str, float]:
    """The periods of these columns. One of 0 says that a column does not wrap."""
    periods = {c.name: as_number(given[c.name], f"period of {c.name}") for c in columns if c.name in given}
    for column in columns:
        if periods.get(column.name, 0) < 0 or (column.choices and periods.get(column.name)):
            raise InputError(f"{column.name} cannot have that period; only a number can, and it must be above 0.")
    return periods


def wrapping_outputs(columns: Sequence[Parameter], x: Array, y: Array) -> dict[str, float]:
    """The outputs that span a turn, in degrees or radians, and leap from end to end between neighbouring runs."""
    points, found = torch.from_numpy(x), {}
    neighbours = torch.cdist(points, points).topk(min(4, len(x)), largest=False).indices[:, 1:].numpy()
    for column, values in zip(columns, y.T, strict=True):
        if column.choices or np.nan_to_num(values.imag).any() or np.isnan(values).all():
            continue
        low, high = np.nanmin(values.real), np.nanmax(values.real)
        for turn in (turn for turn in TURNS if 0.85 < (high - low) / turn < 1.001):
            start, leaps = circle_start(values.real, turn), abs(values[neighbours] - values[:, None]) / turn
            across = leaps[leaps > 0.5]
            if start in (0, -turn / 2) and len(across) >= 4 and np.median(across) > 0.78:
                found[column.name] = turn
    if found:
        note(f"Learning {listing(found)} as periodic, since the values wrap round; a period of 0 says otherwise.")
    return found


def circle_start(values: Array, period: float) -> float:
    """Where the user's turn begins: at 0, at minus half a period, or else at the smallest value."""
    low, high, slack = np.nanmin(values), np.nanmax(values), 1e-4 * period
    return next(
        (start for start in (0.0, -period / 2) if start - slack <= low and high <= start + period + slack), float(low)
    )
