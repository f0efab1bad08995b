"""Which coordinates each of the user's columns has, and what is known of them."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.errors import InputError
from backfold.spaces.relations import Relation


@dataclass(frozen=True, eq=False)
class Layout:
    """Columns with their scaling, one entry for each coordinate. `Space` adds the maps.

    A category spreads into one 0 or 1 for each choice. A `planar` column spreads into the two parts of a complex
    number; if it has a period it is an angle, and that number lies on a circle whose circumference is the period.
    Any other column with a period keeps one number, which wraps.
    """

    columns: tuple[Parameter, ...]
    centre: Array
    scale: Array
    knee: Array
    periods: Mapping[str, float] = field(default_factory=dict)
    planar: frozenset[str] = frozenset()
    relations: tuple[Relation, ...] = ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        """Each column's coordinates."""
        edges = accumulate(_counts(self.columns, self.planar), initial=0)
        return tuple(slice(start, stop) for start, stop in pairwise(edges))

    @cached_property
    def starts(self) -> Array:
        """Each column's first coordinate."""
        return np.array([span.start for span in self.spans])

    @property
    def width(self) -> int:
        return len(self.centre)

    def per_coordinate(self, per_column: Any) -> Array:
        """Repeat a value per column over each column's coordinates."""
        return np.repeat(per_column, np.diff(self.starts, append=self.width), axis=-1)

    @cached_property
    def categorical(self) -> Array:
        """Which coordinates belong to a category."""
        return self.per_coordinate([bool(column.choices) for column in self.columns])

    @cached_property
    def stepped(self) -> Array:
        """Which coordinates lie on a grid."""
        return self.per_coordinate([column.step is not None for column in self.columns])

    @cached_property
    def paired(self) -> Array:
        """Which coordinates belong to a planar column."""
        return self.per_coordinate([name in self.planar for name in self.names])

    @cached_property
    def period(self) -> Array:
        """Each coordinate's period in the user's units, or 0."""
        return self.per_coordinate([float(self.periods.get(name, 0)) for name in self.names])

    @cached_property
    def endless(self) -> Array:
        """Which coordinates may go all the way round, so that their bounds are no walls."""
        return (self.period > 0) & (np.ptp(self.limits, axis=0) + self._step >= self.period * (1 - 1e-9)) & ~self.paired

    @cached_property
    def complex_columns(self) -> Array:
        return np.array([name in self.planar and name not in self.periods for name in self.names])

    @cached_property
    def limits(self) -> Array:
        """The lowest and highest number of each coordinate, (2, width), in the user's units."""
        ends = [(0, 1) if column.choices else (column.low, column.top) for column in self.columns]
        return np.where(self.paired, [[-np.inf], [np.inf]], self.per_coordinate(np.array(ends, float).T))

    @cached_property
    def relation_matrix(self) -> Array:
        """The coefficients (relations, width) of the numbers in each relation."""
        rows = [[relation.coefficients.get(name, 0.0) for name in self.names] for relation in self.relations]
        return self.per_coordinate(np.reshape(rows, (-1, len(self.names))))

    @cached_property
    def _place(self) -> Array:
        """Each coordinate's position within its column."""
        return np.arange(self.width, dtype=float) - self.per_coordinate(self.starts)

    @cached_property
    def _step(self) -> Array:
        return self.per_coordinate([float(column.step or 0) for column in self.columns])

    @cached_property
    def _decimals(self) -> Array:
        return self.per_coordinate([10.0**column.digits if column.step else 1.0 for column in self.columns])

    def describe(self) -> list[dict[str, Any]]:
        """The columns and their scaling as plain data, with defaults such as infinite bounds left out."""
        blank = asdict(Parameter(""))
        return [
            {key: value for key, value in asdict(column).items() if key == "name" or value != blank[key]}
            | {key: float(getattr(self, key)[start]) for key in ("centre", "scale", "knee")}
            | ({"period": self.periods[column.name]} if column.name in self.periods else {})
            | ({"imaginary_centre": float(self.centre[start + 1])} if column.name in self.planar else {})
            for column, start in zip(self.columns, self.starts, strict=True)
        ]

    @classmethod
    def restore(cls, described: list[dict[str, Any]]) -> Self:
        """The inverse of `describe`."""
        entries: list[dict[str, Any]] = [entry | {"choices": tuple(entry.get("choices", ()))} for entry in described]
        planar = [entry["name"] for entry in entries if "imaginary_centre" in entry]
        periods = {entry["name"]: float(entry.pop("period")) for entry in entries if "period" in entry}
        imaginary = np.array([entry.pop("imaginary_centre", 0) for entry in entries], float)
        centre, scale, knee = (
            np.array([entry.pop(key) for entry in entries], float) for key in ("centre", "scale", "knee")
        )
        if not np.isfinite(np.r_[centre, imaginary, scale, knee]).all() or min([*scale, *periods.values()]) <= 0:
            raise InputError("A column's scaling must be finite, and its scale above 0.")
        return cls.of(
            tuple(Parameter(**entry) for entry in entries), centre + 1j * imaginary, scale, knee, periods, planar
        )

    @classmethod
    def of(
        cls,
        columns: tuple[Parameter, ...],
        centre: Array,
        scale: Array,
        knee: Array,
        periods: Mapping[str, float] | None = None,
        planar: Collection[str] = (),
    ) -> Self:
        """From a centre, scale and knee per column. A planar column's centre is complex; a category's are ignored."""
        counts, is_category = _counts(columns, planar), [bool(column.choices) for column in columns]
        scaling = np.where(is_category, [[0], [1], [0]], [centre.real, scale, knee]).repeat(counts, axis=1)
        is_planar = [column.name in planar for column in columns]
        scaling[0, (np.cumsum(counts) - 1)[is_planar]] = centre.imag[is_planar]
        return cls(columns, scaling[0], scaling[1], scaling[2], dict(periods or {}), frozenset(planar))


def _counts(columns: tuple[Parameter, ...], planar: Collection[str]) -> list[int]:
    return [len(column.choices) or 1 + (column.name in planar) for column in columns]
