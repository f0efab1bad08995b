"""Arrays, tensors, frames and dicts, as users pass them, turned into named columns."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.data.columns import match_name, select_columns
from backfold.data.numbers import as_number
from backfold.errors import InputError, listing
from backfold.notes import note


@dataclass(frozen=True)
class NamedValues:
    """Rows of values, as float64 unless some are complex or text, with their column names if they came with any."""

    values: Array
    names: tuple[str, ...] | None


def as_table(given: Any, what: str, width: int = 1) -> NamedValues:
    """`given` as a table. A flat list is one row where `width` > 1 columns are expected, else one column."""
    if isinstance(given, pd.Series):
        labelled = not isinstance(given.index, pd.RangeIndex) and (width > 1 or given.index.dtype.kind == "O")
        is_row = labelled and (width > 1 or len(given) == 1)
        given = (
            given.to_frame().T
            if is_row
            else given.to_frame()
            if width == 1 and isinstance(given.name, str)
            else given.to_numpy()
        )
    try:
        if isinstance(given, Mapping):
            given = pd.DataFrame(dict(given), index=None if any(map(np.ndim, given.values())) else [0])
        elif isinstance(given, list) and given and isinstance(given[0], Mapping):
            given = pd.DataFrame(given)
        values = _values(given)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a table of numbers with rows of one length ({error}).") from None

    if values.ndim > 2:
        raise InputError(f"{what} must be a table of rows and columns, not of shape {values.shape}.")
    # A flat list saved to a file comes back as one nameless column.
    if values.ndim < 2 or (values.shape == (width, 1) and np.asarray(getattr(given, "columns", [0]))[0] == 0):
        values = values.reshape((1, -1) if width > 1 else (-1, 1))
    if not values.size:
        raise InputError(f"{what} is empty; give at least one row and one column.")
    labels = given.columns.tolist() if isinstance(given, pd.DataFrame) else []
    if all(isinstance(label, Real) and label == place for place, label in enumerate(labels)):
        return NamedValues(values, None)
    names = tuple(map(str, labels))
    if len(set(names)) < len(names):
        raise InputError(f"{what} has more than one column named {Counter(names).most_common(1)[0][0]}; rename one.")
    return NamedValues(values, names)


def _values(given: Any) -> Array:
    if isinstance(given, pd.DataFrame):
        given = given.to_numpy()
    if np.ma.isMaskedArray(given):
        return np.where(np.ma.getmaskarray(given), np.nan, _values(given.data))
    values = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
    if values.dtype.kind in "mMV":
        raise TypeError(f"it holds {values.dtype}")
    if values.dtype.kind in "OSU":
        values = np.where(pd.isna(values), np.nan, values.astype(object))
    return _numbers_unless_text(values)


def _numbers_unless_text(values: Array) -> Array:
    """Text is left as it is, since only its column knows whether "1.10" is a number or a label."""
    kinds = set(map(type, values.flat)) if values.dtype == object else {values.dtype.type}
    if any(issubclass(kind, str) for kind in kinds):
        return values
    is_complex = any(issubclass(kind, complex | np.complexfloating) for kind in kinds)
    return values.astype(complex if is_complex else float, copy=False)


def aligned(
    table: NamedValues, names: Sequence[str], what: str, others: Collection[str] = (), partial: bool = False
) -> Array:
    """The table's values with one column for each of `names`; where `partial`, missing columns are NaN.

    Columns among `others` are left out. So are unknown ones, but only when none is missing: they may be typos.
    """
    if table.names is None:
        if table.values.shape[1] != len(names):
            raise InputError(f"{what} needs {len(names)} columns ({listing(names)}), not {table.values.shape[1]}.")
        return table.values
    if table.names == tuple(names):
        return table.values

    known = dict.fromkeys([*names, *others])
    sources: dict[str | None, int] = {}
    unknown = []
    for index, given in enumerate(table.names):
        name = given if given in known else match_name(given, known)
        if name is None:
            unknown.append(given)
        elif sources.setdefault(name, index) != index:
            raise InputError(f"{what} has two columns for {name}; remove one.")
    missing = [name for name in names if name not in sources]
    if missing and (unknown or not partial or len(missing) == len(names)):
        extra = f" and has the unknown {listing(unknown)}" if unknown else ""
        raise InputError(f"{what} lacks {listing(missing)}{extra}; the model's columns are {listing(names)}.")
    if unknown:
        note(f"Ignored {listing(unknown)}: the model has no such column.")
    values = table.values[:, [sources.get(name, 0) for name in names]]
    values[:, [name not in sources for name in names]] = np.nan
    return _numbers_unless_text(values)


def by_column(given: Any, names: Sequence[str], what: str) -> dict[str, Any]:
    """A setting per column, from a dict keyed by names, globs or ranges, a list in order, or one value for all."""
    if given is None:
        return {}
    if isinstance(given, Mapping | pd.Series):
        return {name: value for key, value in given.items() for name in select_columns(names, str(key))}
    values = [given] * len(names) if np.isscalar(given) else list(given)
    if len(values) != len(names):
        raise InputError(f"{what} needs one entry for each of {listing(names)}, or a dict by name.")
    return dict(zip(names, values, strict=True))


def numbers_by_column(given: Any, names: Sequence[str], what: str, default: float) -> Array:
    """A number of at least 0 for every column, as `by_column` reads it."""
    chosen = by_column(given, names, what)
    numbers = np.array([as_number(chosen.get(name, default), f"{what} of {name}") for name in names])
    if (numbers < 0).any():
        raise InputError(f"{what} cannot be negative, as it is for {names[int(numbers.argmin())]}.")
    return numbers


def as_interval(given: Any, what: str) -> tuple[float, float]:
    """A (low, high) pair, where None leaves a side open."""
    if isinstance(given, str) or np.ndim(given) != 1 or len(given) != 2:
        raise InputError(f"The {what} must be a pair (low, high), not {given!r}.")
    low, high = (
        open_end if end is None or end == open_end else as_number(end, what)
        for end, open_end in zip(given, (-np.inf, np.inf), strict=True)
    )
    if low > high:
        raise InputError(f"The {what} must be (low, high), but {low:g} is above {high:g}.")
    return low, high
