"""A model's outputs as they are drawn: curves over an axis, and single columns."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from backfold.data.arrays import Array
from backfold.data.tables.axis import is_axis
from backfold.reports.style import COLOURS, FAINT, choice_ticks, literal
from backfold.spaces.space import Space

FEWEST_POINTS = 6
MOST_COUNTED_CHOICES = 8


@dataclass(frozen=True)
class Curve:
    """Neighbouring columns that sample one quantity, and where each lies on the axis."""

    columns: slice
    axis: Array
    label: str

    def frame(self, axes: Axes, space: Space) -> None:
        axes.set_xlabel(self.label)
        axes.margins(x=0)
        scale_like(axes.set_yscale, space, self.columns.start)


def scale_like(set_scale: Callable[..., None], space: Space, index: int) -> None:
    """A logarithmic axis for a column that the model treats so."""
    if knee := space.knee[space.spans[index].start]:
        set_scale("symlog", linthresh=knee)


def arrange(space: Space) -> tuple[list[Curve], list[int]]:
    """The curves, and the other columns. A curve's columns are named by numbers, or were given one scale."""

    def kind(index: int) -> object:
        if space.columns[index].choices:
            return index
        return "numbers" if _is_number(space.names[index]) else float(space.scale[space.spans[index].start])

    curves, singles = [], []
    for _, members in groupby(range(len(space.columns)), key=kind):
        if len(group := list(members)) < FEWEST_POINTS:
            singles += group
        else:
            curves.append(_curve(slice(group[0], group[-1] + 1), space))
    return curves, singles


def _is_number(name: str) -> bool:
    return bool(re.fullmatch(r"[+-]?\d*\.?\d+([eE][+-]?\d+)?", name))


def _curve(columns: slice, space: Space) -> Curve:
    """The axis is the last number in each name, as in 400 or T_400nm, where those are in order."""
    names = space.names[columns]
    found = [[name] if _is_number(name) else re.findall(r"\d+(?:\.\d+)?", name) for name in names]
    axis = np.array([float(numbers[-1]) if numbers else np.nan for numbers in found])
    label = f"outputs {literal(names[0])} to {literal(names[-1])}"
    return Curve(columns, axis if is_axis(axis) else np.arange(1.0, len(names) + 1), label)


def as_numbers(space: Space, coordinates: Array) -> Array:
    """One number (..., columns) for each column: its value, or the position of its choice. A blank stays NaN."""
    numbers = space.unscaled(coordinates)[..., [span.start for span in space.spans]]
    for index, (column, span) in enumerate(zip(space.columns, space.spans, strict=True)):
        if column.choices:
            numbers[..., index] = np.where(np.isnan(numbers[..., index]), np.nan, coordinates[..., span].argmax(-1))
    return numbers


def mean_square(differences: Array, axis: int) -> Array:
    """Over the cells that are not blank; 0 where all are."""
    return np.nansum(differences**2, axis) / np.isfinite(differences).sum(axis).clip(min=1)


def worst_columns(space: Space, columns: list[int], misses: Array, most: int) -> list[int]:
    """Up to `most` of the columns, in their own order: those with the largest misses (rows, width)."""
    errors = mean_square(misses, 0)
    return sorted(sorted(columns, key=lambda index: -errors[space.spans[index]].mean())[:most])


def parity(axes: Axes, space: Space, index: int, across: Array, up: Array) -> None:
    """One column's two sets of values against each other; for a category, a count of each pair."""
    column, both = space.columns[index], np.isfinite(across) & np.isfinite(up)
    across, up = across[both], up[both]
    if column.choices:
        counts = np.zeros((len(column.choices),) * 2, int)
        np.add.at(counts, (up.astype(int), across.astype(int)), 1)
        axes.imshow(counts, cmap="Blues", origin="lower", aspect="auto", vmax=1.6 * max(counts.max(), 1))
        axes.set_xticks(*choice_ticks(column), rotation=30, ha="right")
        axes.set_yticks(*choice_ticks(column))
        for row, place in np.argwhere(counts) if len(counts) <= MOST_COUNTED_CHOICES else ():
            axes.text(place, row, counts[row, place], ha="center", va="center", fontsize="small")
        return
    ends = [across.min(), across.max()] if len(across) else []
    axes.plot(ends, ends, color=FAINT, linewidth=0.8)
    axes.scatter(across, up, s=9, color=COLOURS[0], alpha=0.6, linewidths=0, rasterized=True, zorder=3)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    for set_scale in (axes.set_xscale, axes.set_yscale):
        scale_like(set_scale, space, index)
