"""The map between the user's columns and the coordinates that models work in."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, wraps
from numbers import Real
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.data.numbers import as_number, to_complex, to_number
from backfold.data.parameter import Parameter
from backfold.errors import InputError, listing
from backfold.spaces.constants import constant
from backfold.spaces.layout import Layout

FARTHEST = 1e12  # in coordinates; squares of this still fit float32


def _also_on_arrays[Numbers: (Array, Tensor)](
    function: Callable[[Space, Tensor], Tensor],
) -> Callable[[Space, Numbers], Numbers]:
    """A map of tensors that takes and gives NumPy arrays as well. It works in float64."""

    @wraps(function)
    def mapped(space: Space, given: Any) -> Any:
        if isinstance(given, Tensor):
            return function(space, given.double())
        return function(space, torch.from_numpy(np.array(given, float, order="C"))).numpy()

    return cast(Any, mapped)


@dataclass(frozen=True, eq=False)
class Space(Layout):
    """Parameters or outputs. Values (..., columns) are spread into numbers (..., width), and scaled to coordinates.

    A coordinate is (number - centre) / scale, where the number is first replaced by asinh(number / knee) if its
    knee is above 0. That acts as a logarithm above the knee and still admits zero and negative values.
    """

    @cached_property
    def box(self) -> Array:
        """`limits` as coordinates."""
        return self.scaled(self.limits)

    @cached_property
    def free(self) -> Array:
        """The coordinates that can move along a line: neither a category's nor a constant's."""
        return ~self.categorical & (self.box[1] > self.box[0])

    # The maps. Training, search and export all use these.

    @_also_on_arrays
    def spread(self, cells: Tensor) -> Tensor:
        """Numbers from cells (..., width): each column's value repeated, a choice by position, complex in parts."""
        if self.categorical.any():
            chosen = (cells == constant(cells, self._place)).double() + (cells - cells)  # a blank stays blank
            cells = torch.where(constant(cells, self.categorical), chosen, cells)
        if (angular := self.paired & (self.period > 0)).any():
            radius = constant(cells, np.where(angular, self.period, 1) / math.tau)
            on_circle = radius * (cells / radius + constant(cells, (1 - self._place) * math.pi / 2)).sin()
            cells = torch.where(constant(cells, angular), on_circle, cells)
        return self._wrapped(cells)

    @_also_on_arrays
    def scaled(self, numbers: Tensor) -> Tensor:
        """Coordinates of numbers."""
        numbers = self._where_warped(numbers, lambda numbers, knee: (numbers / knee).asinh())
        return (numbers - constant(numbers, self.centre)).div_(constant(numbers, self.scale))

    @_also_on_arrays
    def unscaled(self, coordinates: Tensor) -> Tensor:
        """The inverse of `scaled`."""
        numbers = (coordinates * constant(coordinates, self.scale)).add_(constant(coordinates, self.centre))
        return self._where_warped(numbers, lambda numbers, knee: numbers.clamp(-300, 300).sinh() * knee)

    @_also_on_arrays
    def rounded(self, numbers: Tensor) -> Tensor:
        """The nearest allowed numbers: inside the bounds, on the grids and relations, and one of the choices."""
        given, numbers = numbers, self._wrapped(numbers)
        if self.stepped.any():
            numbers = self._related(numbers, ~self.categorical)
            step, decimals = (
                constant(numbers, part) for part in (np.where(self.stepped, self._step, 1), self._decimals)
            )
            low = constant(numbers, np.where(self.stepped, self.limits[0], 0))
            on_grid = ((low + step * ((numbers - low) / step).round()) * decimals).round() / decimals
            numbers = torch.where(constant(numbers, self.stepped), on_grid, numbers)
        if np.isfinite(self.limits).any():  # outputs have no bounds, and clipping costs as much as all the rest
            numbers = numbers.clamp(*(constant(numbers, ends) for ends in self.limits))
        numbers = self._related(numbers, ~self.stepped)
        for column, span in zip(self.columns, self.spans, strict=True) if self.categorical.any() else ():
            if column.choices:
                chosen = given[..., span].argmax(-1, keepdim=True).double() == constant(numbers, self._place[span])
                numbers = torch.cat([numbers[..., : span.start], chosen.double(), numbers[..., span.stop :]], -1)
        return numbers

    def project(self, coordinates: Tensor) -> Tensor:
        """The nearest allowed coordinates."""
        return self.scaled(self.rounded(self.unscaled(coordinates))).to(coordinates.dtype)

    def clamp(self, coordinates: Tensor) -> Tensor:
        """The nearest coordinates inside the bounds and on the relations, grids and choices aside."""
        if self.periods or self.relations:
            numbers = self._related(self._wrapped(self.unscaled(coordinates)), ~self.categorical)
            coordinates = self.scaled(numbers).to(coordinates.dtype)
        return coordinates.clamp(*(constant(coordinates, ends).to(coordinates.dtype) for ends in self.box))

    def overshoot(self, coordinates: Tensor) -> Tensor:
        """How far each coordinate lies beyond its bounds."""
        lower, upper = (constant(coordinates, ends).to(coordinates.dtype) for ends in self.box)
        return (coordinates - coordinates.clamp(lower, upper)).abs() * constant(coordinates, ~self.endless)

    def slope(self, coordinates: Array) -> Array:
        """The user's units per unit of each coordinate there; broadcasts against `coordinates`."""
        if not self.knee.any():
            return self.scale
        return self.scale * np.where(self.knee > 0, np.hypot(self.knee, self.unscaled(coordinates)), 1)

    def _where_warped(self, numbers: Tensor, warp: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        if not self.knee.any():
            return numbers
        knee = constant(numbers, np.where(self.knee > 0, self.knee, 1))
        return torch.where(constant(numbers, self.knee > 0), warp(numbers, knee), numbers)

    def _related(self, numbers: Tensor, movable: Array) -> Tensor:
        """Moved onto each relation in turn by the least step, sliding along the bounds."""
        if not self.relations:
            return numbers
        low, high = (constant(numbers, ends) for ends in self.limits)
        rounds = min(max(len(relation.coefficients) for relation in self.relations) - 1, 8) * min(
            len(self.relations), 4
        )
        numbers = numbers.clamp(low, high)
        for relation, row in [*zip(self.relations, self.relation_matrix, strict=True)] * rounds:
            normal, way = constant(numbers, row), constant(numbers, row * movable * self.scale**2)
            excess = (numbers * normal).sum(-1, keepdim=True) - relation.total
            way = way * (torch.where(excess * way > 0, numbers - low, high - numbers) > 0).double()
            length = (way * normal).sum(-1, keepdim=True)
            numbers = (numbers - way * excess / (length + (length == 0).double())).clamp(low, high)
        return numbers

    def _wrapped(self, numbers: Tensor) -> Tensor:
        """Periodic numbers moved by whole periods to where the bounds are."""
        if not (wraps := (self.period > 0) & ~self.paired).any():
            return numbers
        middle, period = np.where(wraps, self.limits, 0).mean(0), np.where(wraps, self.period, 1)
        turns = ((numbers - constant(numbers, middle)) * constant(numbers, wraps * (1 - 1e-7) / period)).round()
        return numbers - turns.nan_to_num() * constant(numbers, period)

    # From and to the user's values.

    def cells(self, values: Array) -> Array:
        """What `spread` takes, from numeric values (..., columns) with each choice given by its position."""
        if self.width > len(self.columns):
            values = self.per_coordinate(values)
        is_imaginary = self.per_coordinate(self.complex_columns) & (self._place == 1)
        if not is_imaginary.any():
            return values.real
        return np.where(np.isnan(values), np.nan, np.where(is_imaginary, values.imag, values.real))

    def encode(self, values: Array) -> Array:
        """Coordinates (..., width) of values (..., columns). A blank stays NaN."""
        if values.dtype.kind in "Oc" or self.categorical.any():
            flat = values.reshape(-1, len(self.columns))
            parts = map(_as_numbers, self.columns, flat.T, self.complex_columns, strict=True)
            values = np.column_stack(list(parts)).reshape(values.shape)
        cells = self.cells(values)
        is_plain = self.width == len(self.columns) and not (self.periods or self.categorical.any())
        coordinates = self.scaled(cells if is_plain else self.spread(cells))
        return coordinates.clip(-FARTHEST, FARTHEST, out=coordinates)

    def decode(self, coordinates: Array) -> Array:
        """The nearest allowed values (..., columns). They are complex, or objects, if any column needs that."""
        numbers = self.rounded(self.unscaled(coordinates))
        if not (self.planar or self.categorical.any()):
            return numbers
        has_text = any(isinstance(choice, str) for column in self.columns for choice in column.choices)
        values = numbers[..., self.starts].astype(
            object if has_text else complex if self.complex_columns.any() else float
        )
        for index, (column, span) in enumerate(zip(self.columns, self.spans, strict=True)):
            if column.choices:
                values[..., index] = np.array(column.choices, dtype=object)[numbers[..., span].argmax(-1)]
            elif column.name in self.planar:
                point: Array = numbers[..., span.start] + 1j * numbers[..., span.start + 1]
                if period := self.periods.get(column.name):
                    point = (np.angle(point) * period / math.tau - column.low) % period + column.low
                values[..., index] = point
        return values

    def deviation(self, coordinates: Array, variance: Array) -> Array:
        """Each column's standard deviation in the user's units; NaN for a category."""
        squares = np.add.reduceat(variance * self.slope(coordinates) ** 2, self.starts, axis=-1)
        if (angular := (self.paired & (self.period > 0))[self.starts]).any():
            # Only the part of an error along the circle moves an angle, and it does so more near the centre.
            radii = np.add.reduceat(self.unscaled(coordinates) ** 2, self.starts, axis=-1)[..., angular]
            period = self.period[self.starts][angular]
            turns = squares[..., angular] / 2 / (radii + 1e-300) / math.tau**2
            squares[..., angular] = period**2 * turns.clip(max=1 / 12)
        return np.where(self.categorical[self.starts], np.nan, np.sqrt(squares))

    def to_frame(self, values: Array) -> pd.DataFrame:
        """Values (rows, columns) under their names, with numbers as numbers."""
        if values.dtype.kind == "c":
            kinds = zip(self.names, values.T, self.complex_columns, strict=True)
            return pd.DataFrame({name: cells if is_complex else cells.real for name, cells, is_complex in kinds})
        frame = pd.DataFrame(values, columns=list(self.names))
        return frame.infer_objects() if values.dtype == object else frame


def as_choice(cell: Any, choices: Collection[str | float] = ()) -> str | float:
    """A category's label. Text is kept as it is spelled, so "1.10" is not "1.1", but may name a number in `choices`."""
    if isinstance(cell, complex) and not cell.imag:  # as it comes from a row with complex columns
        return cell.real
    if isinstance(cell, Real | np.bool_):
        return float(cell)
    text = str(cell).strip()
    number = None if text in choices else to_number(text)
    return number if number is not None and number in choices else text


def _as_numbers(column: Parameter, cells: Array, is_complex: bool) -> Array:
    """A column's cells as numbers, with each choice given by its position."""
    if column.choices:
        codes, labels = pd.factorize(cells)
        if unknown := [label for label in labels if as_choice(label, column.choices) not in column.choices]:
            raise InputError(f"{column.name} cannot be {unknown[0]!r}; choose from {listing(column.choices)}.")
        # A blank has the code -1, which picks the last entry.
        return np.array([*(column.choices.index(as_choice(label, column.choices)) for label in labels), np.nan])[codes]
    if cells.dtype == object:
        cells = np.array([_parsed(cell, column.name) if isinstance(cell, str) else cell for cell in cells])
    if not is_complex and np.nan_to_num(cells.imag).any():
        raise InputError(f"{column.name} must be a real number, not {cells[np.nan_to_num(cells.imag) != 0][0]}.")
    return cells if is_complex else cells.real


def _parsed(text: str, name: str) -> float | complex:
    number = to_complex(text)
    return as_number(text, f"value of {name}") if number is None else number
