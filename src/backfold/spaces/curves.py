"""Outputs that sample a curve, and where each lies on its axis."""

import re
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from backfold.data.arrays import Array
from backfold.data.numbers import to_number
from backfold.spaces.space import Space

FEWEST_POINTS = 6
UNNAMED = "y"  # the curve whose outputs are named by numbers alone


@dataclass(frozen=True)
class Curve:
    """Neighbouring columns of one quantity. For T_400nm, T_402nm, ... the name is T, and the unit is nm."""

    name: str
    columns: slice
    axis: Array
    unit: str = ""


def named_curves(space: Space) -> list[Curve]:
    """Every run of two or more columns whose names differ only in a number that rises or falls."""
    parts = [(None, 0.0, "") if column.choices else _split(column.name) for column in space.columns]
    curves = []
    for (name, unit), members in groupby(range(len(parts)), key=lambda index: parts[index][::2]):
        columns = list(members)
        axis = np.array([parts[index][1] for index in columns])
        if name is not None and len(columns) > 1 and abs(np.sign(np.diff(axis)).sum()) == len(axis) - 1:
            curves.append(Curve(name, slice(columns[0], columns[-1] + 1), axis, unit))
    return curves


def quantities(space: Space) -> Array:
    """For each column, a number that it shares with the other points of its curve, and with no other column.

    A curve's columns were given one scale, or are named by numbers alone.
    """

    def kind(index: int) -> object:
        if space.columns[index].choices:
            return index, "category"
        return "numbers" if to_number(space.names[index]) is not None else float(space.scale[space.starts[index]])

    firsts = np.arange(len(space.columns))
    for _, members in groupby(range(len(firsts)), key=kind):
        if len(group := list(members)) >= FEWEST_POINTS:
            firsts[group] = group[0]
    return np.unique(firsts, return_inverse=True)[1]


def _split(name: str) -> tuple[str | None, float, str]:
    if (number := to_number(name)) is not None:
        return UNNAMED, number, ""
    found = re.fullmatch(r"(.*?)([ _@=(\[]*)((?<=[ _@=(\[])-)?(\d+(?:\.\d+)?(?:[eE][+-]?\d+)?)(\D*)", name)
    if found is None:
        return None, 0.0, ""
    return found[1] or UNNAMED, float((found[3] or "") + found[4]), found[5].strip(" _()[]")
