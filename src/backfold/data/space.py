"""The map between the user's columns and the coordinates that networks work in."""

from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.errors import InputError, listing

FARTHEST = 1e12  # in coordinates; squares of this still fit float32


@dataclass(frozen=True, eq=False)
class Space:
    """Parameters or outputs. A category takes one 0/1 coordinate per choice, and a number one coordinate:

    (value - centre) / scale, where the value is first replaced by asinh(value / knee) if its knee is above 0.
    That acts as a logarithm above the knee and still admits zero and negative values.
    """

    columns: tuple[Parameter, ...]
    centre: Array
    scale: Array
    knee: Array

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        """Each column's coordinates."""
        edges = accumulate((len(column.choices) or 1 for column in self.columns), initial=0)
        return tuple(slice(start, stop) for start, stop in pairwise(edges))

    @property
    def width(self) -> int:
        return len(self.centre)

    def per_coordinate(self, per_column: Any) -> Array:
        """Repeat a value per column over each column's coordinates."""
        return np.repeat(per_column, [span.stop - span.start for span in self.spans], axis=-1)

    @cached_property
    def categorical(self) -> Array:
        """Which coordinates belong to a category."""
        return self.per_coordinate([bool(column.choices) for column in self.columns])

    @cached_property
    def stepped(self) -> Array:
        """Which coordinates lie on a grid."""
        return self.per_coordinate([column.step is not None for column in self.columns])

    @cached_property
    def limits(self) -> Array:
        """The lowest and highest value of each coordinate, (2, width), in the user's units."""
        return self.per_coordinate(np.array([(0, 1) if c.choices else (c.low, c.top) for c in self.columns], float).T)

    @cached_property
    def box(self) -> Array:
        """`limits` as coordinates."""
        return self.scaled(self.limits)

    def encode(self, values: Array) -> Array:
        """Coordinates (..., width) of values (..., columns). A blank stays NaN."""
        if values.dtype == object or self.categorical.any():
            flat = values.reshape(-1, len(self.columns))
            parts = [_as_numbers(column, cells) for column, cells in zip(self.columns, flat.T, strict=True)]
            values = np.column_stack(parts).reshape(*values.shape[:-1], self.width)
        return self.scaled(values).clip(-FARTHEST, FARTHEST)

    def decode(self, coordinates: Array) -> Array:
        """The nearest allowed values (..., columns): inside the bounds, on the grid, one of the choices."""
        numbers = self.unscaled(coordinates)
        if np.isfinite(self.limits).any():  # outputs have no bounds, and clipping costs as much as all the rest
            numbers = numbers.clip(*self.limits)
        if not (self.categorical.any() or self.stepped.any()):
            return numbers
        has_text = any(isinstance(choice, str) for column in self.columns for choice in column.choices)
        values = np.empty((*numbers.shape[:-1], len(self.columns)), dtype=object if has_text else float)
        for index, (column, span) in enumerate(zip(self.columns, self.spans, strict=True)):
            if column.choices:
                values[..., index] = np.array(column.choices, dtype=object)[coordinates[..., span].argmax(-1)]
            else:
                values[..., index] = column.snap(numbers[..., span.start])
        return values

    def scaled(self, numbers: Array) -> Array:
        """Coordinates of numbers (..., width) whose categories are already spread over their choices."""
        if (warped := self.knee > 0).any():
            numbers = numbers.astype(float)
            numbers[..., warped] = np.arcsinh(numbers[..., warped] / self.knee[warped])
        return (numbers - self.centre) / self.scale

    def unscaled(self, coordinates: Array) -> Array:
        """The inverse of `scaled`."""
        numbers = coordinates * self.scale + self.centre
        if (warped := self.knee > 0).any():
            numbers[..., warped] = np.sinh(numbers[..., warped].clip(-300, 300)) * self.knee[warped]
        return numbers

    def slope(self, coordinates: Array) -> Array:
        """The user's units per unit of each coordinate there; broadcasts against `coordinates`."""
        if not self.knee.any():
            return self.scale
        return self.scale * np.where(self.knee > 0, np.hypot(self.knee, self.unscaled(coordinates)), 1)

    def to_frame(self, values: Array) -> pd.DataFrame:
        """Values (rows, columns) under their names, with numbers as numbers."""
        frame = pd.DataFrame(values, columns=list(self.names))
        return frame.infer_objects() if values.dtype == object else frame

    def describe(self) -> list[dict[str, Any]]:
        """The columns and their scaling as plain data, with defaults such as infinite bounds left out."""
        blank = asdict(Parameter(""))
        return [
            {key: value for key, value in asdict(column).items() if key == "name" or value != blank[key]}
            | {key: float(getattr(self, key)[span.start]) for key in ("centre", "scale", "knee")}
            for column, span in zip(self.columns, self.spans, strict=True)
        ]

    @classmethod
    def restore(cls, described: list[dict[str, Any]]) -> Self:
        """The inverse of `describe`."""
        entries: list[dict[str, Any]] = [entry | {"choices": tuple(entry.get("choices", ()))} for entry in described]
        scaling = np.array([[entry.pop(key) for key in ("centre", "scale", "knee")] for entry in entries], float)
        if not np.isfinite(scaling).all() or (scaling[:, 1] <= 0).any():
            raise InputError("A column's scaling must be finite, and its scale above 0.")
        return cls.of(tuple(Parameter(**entry) for entry in entries), *scaling.T)

    @classmethod
    def of(cls, columns: tuple[Parameter, ...], centre: Array, scale: Array, knee: Array) -> Self:
        """A space from a centre, scale and knee per column; those of categories are ignored."""
        counts = [len(column.choices) or 1 for column in columns]
        is_category = [bool(column.choices) for column in columns]
        centre, scale, knee = np.where(is_category, [[0], [1], [0]], [centre, scale, knee]).repeat(counts, axis=1)
        return cls(columns, centre, scale, knee)


def as_choice(cell: Any) -> str | float:
    """A category's label: 2, 2.0 and "2" are one label, and spaces around a word do not count."""
    try:
        return float(cell)
    except (TypeError, ValueError):
        return str(cell).strip()


def _as_numbers(column: Parameter, cells: Array) -> Array:
    if not column.choices:
        try:
            return cells.astype(float)
        except (TypeError, ValueError):
            text = next(cell for cell in cells if isinstance(as_choice(cell), str))
            raise InputError(f"{column.name} must be a number, not {text!r}.") from None
    codes, labels = pd.factorize(cells)
    if unknown := [label for label in labels if as_choice(label) not in column.choices]:
        raise InputError(f"{column.name} cannot be {unknown[0]!r}; choose from {listing(column.choices)}.")
    one_hot = [[as_choice(label) == choice for choice in column.choices] for label in labels]
    # A blank has the code -1, which picks the last row.
    return np.array([*one_hot, [np.nan] * len(column.choices)])[codes]
