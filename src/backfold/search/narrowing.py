"""Parameters fixed or narrowed for one query."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from backfold.data.arrays import Array
from backfold.data.inputs import as_interval, by_column
from backfold.data.numbers import as_number
from backfold.data.parameter import Parameter
from backfold.errors import InputError, listing
from backfold.spaces.space import Space, as_choice


def narrowed(space: Space, fixed: Any, bounds: Any) -> tuple[Space, Array]:
    """The same coordinates with tighter columns, and which of them belong to choices that are ruled out."""
    values, ranges = by_column(fixed, space.names, "fixed"), by_column(bounds, space.names, "bounds")
    banned = np.zeros(space.width, bool)
    if not values and not ranges:
        return space, banned
    columns = []
    for column, span in zip(space.columns, space.spans, strict=True):
        name = column.name
        if column.choices:
            for given in (source[name] for source in (values, ranges) if name in source):
                banned[span] |= ~_chosen(column, given)
            if banned[span].all():
                raise InputError(f"No choice is left for {name}; allow one of {listing(column.choices)}.")
        else:
            if name in ranges:
                column = _within(column, *as_interval(ranges[name], f"bounds of {name}"))
            if name in values:
                value = as_number(values[name], f"fixed value of {name}")
                if (period := space.periods.get(name)) and not column.low <= value <= column.high:
                    value = (value - column.low) % period + column.low
                column = _within(column, value, value)
        columns.append(column)
    return replace(space, columns=tuple(columns)), banned


def _chosen(column: Parameter, given: Any) -> Array:
    labels = [as_choice(label, column.choices) for label in (given if np.ndim(given) else [given])]
    if unknown := [label for label in labels if label not in column.choices]:
        raise InputError(f"{column.name} cannot be {unknown[0]!r}; choose from {listing(column.choices)}.")
    return np.array([choice in labels for choice in column.choices])


def _within(column: Parameter, low: float, high: float) -> Parameter:
    # The runs' range stops just short of the round numbers that they were drawn between.
    slack = 0.0 if column.step else 0.01 * (column.high - column.low)
    first, last = max(low, column.low), min(high, column.top)
    if first > last and first - last <= slack and not (column.log and high <= 0):
        first = last = high if high < column.low else low
    elif column.step and first <= last:
        on_grid = column.low + column.step * math.ceil((first - column.low) / column.step - 1e-9)
        first = float(column.snap(np.array(on_grid)))
        last = max(first, last) if first - last < 1e-9 * column.step else last
    if first > last:
        asked = f"{low:g}" if low == high else f"between {low:g} and {high:g}"
        steps = f" in steps of {column.step:g}" if column.step else ""
        raise InputError(f"{column.name} cannot be {asked}; it runs from {column.low:g} to {column.top:g}{steps}.")
    return replace(column, low=first, high=last, step=column.step if first < last else None)
