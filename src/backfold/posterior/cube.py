"""The allowed parameters as a unit cube, and that cube opened out to all of space.

A density on all of space, mapped back, cannot leave the bounds. A grid or a category is an axis cut into equal
cells, one for each value, and a parameter that is constant, or that a relation determines, has no axis.
"""

import math

import numpy as np
import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.spaces.space import Space

EDGE = 1e-4  # a run exactly on a bound is taken to lie this far inside, in widths of the cube


class Cube:
    """Maps coordinates (..., x width) to points (..., axes) and back."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.determined = np.array([np.flatnonzero(row)[-1] for row in space.relation_matrix], int)
        columns = zip(space.columns, space.spans, strict=True)
        self.axes = [(c, span) for c, span in columns if _cells(c) != 1 and span.start not in self.determined]
        self.cells = np.array([_cells(column) for column, _ in self.axes])  # 0 where any value is allowed
        self.starts = np.array([span.start for _, span in self.axes], int)
        self.lower, self.width = space.box[0, self.starts], np.ptp(space.box, axis=0)[self.starts]

    def __len__(self) -> int:
        return len(self.axes)

    def points(self, x: Array) -> Array:
        """Where coordinates lie: at the centre of a cell, and beyond [0, 1] if they are out of bounds."""
        points = (x[..., self.starts] - self.lower) / self.width
        numbers = self.space.unscaled(x) if self.cells.any() else x
        for axis in np.flatnonzero(self.cells):
            column, span = self.axes[axis]
            if column.step:
                cell: Array = np.round((numbers[..., span.start] - column.low) / column.step)
            else:
                cell = x[..., span].argmax(-1)
            points[..., axis] = (cell + 0.5) / self.cells[axis]
        return points

    def jittered(self, x: Array, rng: np.random.Generator) -> Array:
        """Like `points`, but anywhere in a cell."""
        points = self.points(x)
        return points + np.where(self.cells, (rng.random(points.shape) - 0.5) / self.cells.clip(1), 0)

    def along(self, axis: int, values: Array) -> Array:
        """Where values of one number lie on its axis, without rounding or wrapping them."""
        column, start = self.axes[axis][0], self.starts[axis]
        if column.step:
            return ((values - column.low) / column.step + 0.5) / self.cells[axis]
        numbers = np.zeros((len(values), self.space.width))
        numbers[:, start] = values
        return (self.space.scaled(numbers)[:, start] - self.lower[axis]) / self.width[axis]

    def holds(self, points: Array) -> Array:
        """Which points lie in the cube, to float32's precision."""
        return abs(points - 0.5).max(-1) <= 0.5 + 1e-6

    def coordinates(self, points: Array) -> Array:
        """The coordinates that points stand for. They are allowed, but for any `overshoot`."""
        along = self.lower + points * self.width
        if len(self) == self.space.width and not self.cells.any():
            return along
        x = np.tile(np.where(self.space.categorical, 1, self.space.box[0]), (*points.shape[:-1], 1))
        x[..., self.starts] = along
        numbers = self.space.unscaled(x)
        for axis in np.flatnonzero(self.cells):
            (column, span), cells = self.axes[axis], self.cells[axis]
            cell = np.floor(points[..., axis, None] * cells).clip(0, cells - 1)
            numbers[..., span] = column.low + cell * column.step if column.step else cell == np.arange(cells)
        for relation, row, place in zip(self.space.relations, self.space.relation_matrix, self.determined, strict=True):
            numbers[..., place] += (relation.total - numbers @ row) / row[place]
        return self.space.scaled(numbers)

    def overshoot(self, x: Array) -> Array:
        """How far the coordinates that relations determine lie beyond their bounds, (..., relations)."""
        return (x - x.clip(*self.space.box))[..., self.determined]

    def log_size(self, x: Array) -> Array:
        """The log of the cube's volume that one cell and one of each of the user's units take up at x."""
        lengths = np.broadcast_to(self.space.slope(x), x.shape)[..., self.starts] * self.width
        return -np.log(np.where(self.cells, self.cells, lengths)).sum(-1)


def _cells(column: Parameter) -> int:
    if column.choices:
        return len(column.choices)
    if column.step:
        return round((column.top - column.low) / column.step) + 1
    return int(column.low == column.high)


def opened(points: Tensor) -> Tensor:
    """Points of the cube as points of all space, where a uniform distribution is a standard normal one."""
    p = EDGE + (1 - 2 * EDGE) * points.clamp(0, 1)
    return torch.special.ndtri(p)


def closed(u: Tensor) -> Tensor:
    """The inverse of `opened`."""
    p = torch.special.ndtr(u)
    return ((p - EDGE) / (1 - 2 * EDGE)).clamp(0, 1)


def log_stretch(u: Tensor) -> Tensor:
    """The log of how much `opened` enlarges a volume (...) where it gives u (..., axes)."""
    return ((u.square() + math.log(2 * math.pi)) / 2 + math.log(1 - 2 * EDGE)).sum(-1)
