"""The user's measurements and their noise, in a model's own columns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from backfold.data.arrays import Array
from backfold.data.inputs import aligned, as_table, by_column
from backfold.data.numbers import as_number
from backfold.errors import InputError, listing
from backfold.model.parts import Parts
from backfold.notes import note
from backfold.posterior.measurement import Measurement
from backfold.spaces.space import Space

UNKNOWN = "unknown"
FEWEST_SPARE = 3  # numbers beyond the parameters' count, from which to tell the noise's level
FIRST_GUESS = 0.01  # of an unknown noise, as a share of y's spread


@dataclass(frozen=True)
class Observations:
    """Coordinates y (rows, y width), NaN where nothing was measured, with standard deviations like them.

    `is_new` says that the noise is other than at `fit`. With `repeats`, all rows are one observation.
    """

    space: Space
    y: Array
    absolute: Array
    relative: Array
    covariance: Array | None = None
    is_level_known: bool = True
    is_new: bool = False
    repeats: bool = False

    @classmethod
    def read(cls, model: Parts, y: Any, noise: Any, relative_noise: Any, covariance: Any, repeats: bool) -> Self:
        """See `Model.sample`."""
        space, stated = model.y_space, model.noise
        y = coordinates_of(y, space, "y", model.x_names, may_lack=True)
        is_unknown, is_given = (
            isinstance(noise, str) and noise == UNKNOWN,
            noise is not None or relative_noise is not None,
        )
        if (covariance is not None and is_given) or (is_unknown and relative_noise is not None):
            raise InputError("A covariance, or an unknown level, stands for all of the noise; give no other with it.")
        repeats = repeats and len(y) > 1
        is_unknown |= repeats and not (is_given or covariance is not None or stated)
        absolute, relative = (np.broadcast_to(part, y.shape) for part in (stated.absolute, stated.relative))
        if covariance is not None:
            covariance = _covariance(covariance, space)
        elif is_unknown and not stated:
            # One level in the model's scaled outputs: the same along a curve, and relative on a logarithmic scale.
            shapes = np.where(space.knee > 0, space.knee, 1), space.knee > 0
            absolute, relative = (np.broadcast_to(FIRST_GUESS * space.scale * part, y.shape) for part in shapes)
        elif is_given and not is_unknown:
            given = (
                _deviations(noise, "noise", model, len(y)),
                _deviations(relative_noise, "relative noise", model, len(y)),
            )
            lacking = np.isnan(given[0]) & np.isnan(given[1])
            if not stated and (bare := (lacking & ~np.isnan(y) & ~space.categorical).any(0)).any():
                raise InputError(f"No noise is given for {_names(space, bare)}; give it, or 0.")
            absolute, relative = np.where(lacking, [absolute, relative], np.nan_to_num(given))
        is_new = is_given or covariance is not None
        return cls(space, y, absolute, relative, covariance, not is_unknown, is_new, repeats)

    def __len__(self) -> int:
        return 1 if self.repeats else len(self.y)

    @property
    def groups(self) -> list[slice]:
        """The rows of each observation."""
        return [slice(None)] if self.repeats else [slice(row, row + 1) for row in range(len(self.y))]

    @property
    def has_noise(self) -> bool:
        return self.covariance is not None or bool(self.absolute.any() or self.relative.any())

    def measurements(self, parameters: int) -> Iterator[Measurement]:
        for rows in self.groups:
            numbers = self.space.unscaled(self.y[rows])
            found = Measurement.of(self.space, numbers, self.absolute[rows], self.relative[rows], self.covariance)
            if not self.is_level_known and found.repeated + max(found.count - parameters, 0) < FEWEST_SPARE:
                raise InputError(
                    f"{found.count + found.repeated:g} numbers are too few to tell both the noise and {parameters} "
                    "parameters; give the noise, or more repeats."
                )
            yield replace(found, is_level_known=self.is_level_known)


def coordinates_of(given: Any, space: Space, what: str, others: tuple[str, ...], may_lack: bool = False) -> Array:
    """Coordinates of rows with a value in every column, or in some if they `may_lack`. `others` are passed over."""
    table = as_table(given, what, len(space.names))
    values = aligned(table, space.names, what, others, partial=may_lack)
    coordinates = space.encode(values)
    blank = np.isnan(coordinates)
    unusable = space.per_coordinate((values == np.inf) | (values == -np.inf))
    unusable |= blank.all(1, keepdims=True) if may_lack else blank
    if unusable.any():
        row, coordinate = np.argwhere(unusable)[0]
        name = space.per_coordinate(space.names)[coordinate]
        raise InputError(f"Row {row + 1} of {what} has no finite {name}; fill it in, or leave it out.")
    if blank.any():
        note(f"Not measured: {_names(space, blank.sum(0) > 0)}.")
    return coordinates


def _names(space: Space, coordinates: Array) -> str:
    return listing(dict.fromkeys(space.per_coordinate(space.names)[coordinates]))


def _deviations(given: Any, what: str, model: Parts, rows: int) -> Array:
    """Standard deviations (rows, y width), with NaN where none is given."""
    names = model.y_names
    is_by_name = isinstance(given, Mapping) and not any(map(np.ndim, given.values()))
    if is_by_name or not (isinstance(given, Mapping) or np.ndim(given)):
        chosen = by_column(given.item() if hasattr(given, "item") else given, names, what)
        values = np.array([[as_number(chosen[n], f"{what} of {n}") if n in chosen else np.nan for n in names]])
    else:
        values = aligned(as_table(given, what, len(names)), names, what, model.x_names, partial=True)
    if len(values) not in (1, rows):
        cure = "; a covariance has an option of its own" if len(values) == len(names) else ""
        raise InputError(f"The {what} has {len(values)} rows and y {rows}; give one, or one for each{cure}.")
    if values.dtype != float or (values < 0).any() or np.isinf(values).any():
        raise InputError(f"The {what} must be standard deviations: real numbers of at least 0.")
    space = model.y_space
    return np.broadcast_to(np.where(space.categorical, 0, space.per_coordinate(values)), (rows, space.width))


def _covariance(given: Any, space: Space) -> Array:
    """In the order of the outputs. Its rows are in the order of its columns."""
    if space.width != len(space.names):
        raise InputError("A covariance needs outputs that are plain real numbers; give error bars as the noise.")
    table = as_table(given, "The covariance", space.width)
    if table.values.shape != (space.width,) * 2 or table.values.dtype != float or not np.isfinite(table.values).all():
        raise InputError(f"The covariance must be {space.width} by {space.width} numbers, not {table.values.shape}.")
    order = aligned(replace(table, values=np.arange(space.width, dtype=float)[None]), space.names, "The covariance")
    matrix = table.values[np.ix_(*[order[0].astype(int)] * 2)]
    if (variances := matrix.diagonal()).min() > 0:
        correlation = matrix / np.sqrt(variances) / np.sqrt(variances)[:, None]
        if np.allclose(correlation, correlation.T, atol=1e-4) and np.linalg.eigvalsh(correlation)[0] > 1e-10:
            return (matrix + matrix.T) / 2
    raise InputError(
        "The covariance must be symmetric and positive definite; one estimated from repeats needs more of them than "
        "there are points."
    )
