"""A user's table of runs, however short, and the bounds that go with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.data.columns import select_columns
from backfold.data.declarations import declared_parameters
from backfold.data.inputs import as_interval, as_table, by_column
from backfold.data.numbers import as_number, to_number
from backfold.data.parameter import Parameter
from backfold.errors import InputError, listing
from backfold.notes import note
from backfold.optimization.draft import space_within
from backfold.simulation.description import to_parameters
from backfold.spaces.dataset import MOST_OUTPUTS, MOST_PARAMETERS, Declared, adopt, as_numbers, column_names, selected
from backfold.spaces.parameter_survey import first_on_grid
from backfold.spaces.periods import declared_periods
from backfold.spaces.relations import find_relations
from backfold.spaces.space import Space, as_choice

FEWEST_WHOLE = 4  # runs that show a parameter to be a whole number


@dataclass(frozen=True)
class RunTable:
    """x (runs, D) and y (runs, M) in the user's units. `allowed` has the choices that the bounds leave."""

    x_space: Space
    outputs: tuple[Parameter, ...]
    x: Array
    y: Array
    periods: Mapping[str, float]
    allowed: Mapping[str, Any]


def table_of(x: Any, y: Any, declared: Declared, keep_relations: bool) -> RunTable:
    """Unlike a fit's, these bounds may reach far beyond the runs, and may add choices that no run has tried."""
    has_rows = x is not None and len(x) > 0
    if has_rows != (y is not None and len(y) > 0):
        raise InputError("Give both x and y, with one row for each run, or neither.")
    if has_rows:
        x_table, y_table = as_table(x, "x"), as_table(y, "y")
        if len(x_table.values) != len(y_table.values):
            raise InputError(f"x has {len(x_table.values)} rows and y {len(y_table.values)}; give one row per run.")
        if x_table.names is None and isinstance(declared.bounds, Mapping):
            x_table = replace(x_table, names=_names_of_bounds(declared.bounds, x_table.values.shape[1]))
        x_names, y_names = column_names(x_table, "x", MOST_PARAMETERS), column_names(y_table, "y", MOST_OUTPUTS)
    else:
        x_names, y_names = (tuple(map(str, getattr(given, "columns", ()))) for given in (x, y))
        x_names = x_names or _names_without_runs(declared.bounds)
    if shared := set(x_names) & set(y_names):
        raise InputError(f"{listing(sorted(shared))} cannot be in both x and y; remove or rename one.")

    bounds, steps = by_column(declared.bounds, x_names, "bounds"), by_column(declared.steps, x_names, "steps")
    log, categorical = selected(declared.log, x_names), selected(declared.categorical, x_names)
    adopt(declared_parameters(x), bounds, steps, log, categorical)
    categorical |= {name for name, given in bounds.items() if _choices(given)}
    columns, codes, values = tuple(map(Parameter, x_names)), np.empty((0, len(x_names))), np.empty((0, len(y_names)))
    if has_rows:
        columns, codes = as_numbers(x_table, x_names, categorical, keep_wild=True)
        values = _outputs(y_table, y_names, declared.keep_wild)
        if (is_blank := np.isnan(codes).any(1)).any():
            note(f"Left out {is_blank.sum()} of {len(codes)} runs, which lack a parameter.")
        codes, values = codes[~is_blank].real, values[~is_blank]
    cells = [
        np.array(c.choices, object)[cells.astype(int)] if c.choices else cells
        for c, cells in zip(columns, codes.T, strict=True)
    ]
    columns = tuple(
        _category(c.name, own, bounds.get(c.name))
        if c.choices or c.name in categorical
        else _number(c.name, own, bounds.get(c.name), steps.get(c.name), c.name in log)
        for c, own in zip(columns, cells, strict=True)
    )
    outputs = tuple(map(Parameter, y_names))
    periods = declared_periods(by_column(declared.periodic, [*x_names, *y_names], "periodic"), columns + outputs)
    x_space = space_within(columns, {name: periods[name] for name in x_names if periods.get(name)})
    plain = [index for index, c in enumerate(columns) if not (c.choices or c.log or c.name in periods)]
    if (
        keep_relations
        and plain
        and len(codes)
        and (relations := find_relations([x_names[i] for i in plain], codes[:, plain]))
    ):
        note(f"Every run has {' and '.join(map(str, relations))}, so the next ones keep to that.")
        x_space = replace(x_space, relations=relations)
    allowed = {c.name: _choices(bounds[c.name], True) for c in columns if c.choices and c.name in bounds}
    y_periods = {name: periods[name] for name in y_names if periods.get(name)}
    return RunTable(
        x_space, outputs, parameter_values(columns, np.array(cells, object).T, "x"), values, y_periods, allowed
    )


def parameters_within(bounds: Any) -> Any:
    """A function's parameters from its bounds. Pairs without names are x1, x2, ..., and numbers may come as text."""
    if isinstance(bounds, list | tuple | np.ndarray) and not any(isinstance(each, Parameter) for each in bounds):
        bounds = dict(zip(_names_without_runs(bounds), bounds, strict=True))
    if not isinstance(bounds, Mapping):
        return bounds

    def described(name: str, given: Any) -> Any:
        if isinstance(given, Mapping):
            return given
        if not (choices := _choices(given)):
            return as_interval(given, f"bounds of {name}")
        numbers = [to_number(cell) if isinstance(cell, str) else cell for cell in choices]
        return {"choices": choices if None in numbers else numbers}

    return {name: described(name, given) for name, given in bounds.items()}


def parameter_values(columns: Sequence[Parameter], cells: Array, what: str) -> Array:
    """Rows as a simulator gets them: numbers, and each choice as it was listed."""
    if (blank := pd.isna(cells).any(axis=1)).any():
        raise InputError(f"Row {blank.argmax() + 1} of {what} has a blank; every parameter needs a value.")

    def value(column: Parameter, cell: Any) -> Any:
        if not column.choices:
            return as_number(cell, f"value of {column.name} in {what}")
        if (label := as_choice(cell, column.choices)) not in column.choices:
            raise InputError(f"{column.name} cannot be {cell!r} in {what}; choose from {listing(column.choices)}.")
        return label

    rows = [[*map(value, columns, row, strict=True)] for row in cells]
    return np.array(rows, object if any(c.choices for c in columns) else float).reshape(-1, len(columns))


def _outputs(table: Any, names: Sequence[str], keep_wild: bool) -> Array:
    if pd.isna(table.values).all():
        return np.full(table.values.shape, np.nan)
    columns, values = as_numbers(table, names, (), keep_wild)
    if labelled := [column.name for column in columns if column.choices]:
        raise InputError(f"Outputs must be numbers, but there is text in {listing(labelled)}; leave that out.")
    return values


def _names_of_bounds(bounds: Mapping[Any, Any], count: int) -> tuple[str, ...] | None:
    """Nameless columns take the names of bounds that list them all, unless those are x1, x2, ... already."""
    try:
        for key in bounds:
            select_columns([f"x{index + 1}" for index in range(count)], str(key))
    except InputError:
        return tuple(map(str, bounds)) if len(bounds) == count else None
    return None


def _names_without_runs(bounds: Any) -> tuple[str, ...]:
    if bounds is None or not len(bounds):
        raise InputError('With no runs, give the bounds of every parameter, as in {"gap": (160, 320)}.')
    return tuple(map(str, bounds)) if isinstance(bounds, Mapping) else tuple(f"x{i + 1}" for i in range(len(bounds)))


def _choices(given: Any, is_category: bool = False) -> list[Any]:
    """The choices that these bounds list; none if they are the ends of a range."""
    if isinstance(given, Mapping):
        return list(given.get("choices", ()))
    listed = [] if given is None else list(given) if np.ndim(given) else [given]
    has_words = any(isinstance(cell, str) and to_number(cell) is None for cell in listed)
    return listed if is_category or has_words or len(listed) > 2 else []


def _category(name: str, cells: Array, given: Any) -> Parameter:
    known, listed = tuple(dict.fromkeys(map(as_choice, cells))), _choices(given, True)
    if not (known or listed):
        raise InputError(f"List the choices of {name} in its bounds.")
    return Parameter(name, choices=tuple(dict.fromkeys([*(as_choice(cell, known) for cell in listed), *known])))


def _number(name: str, cells: Array, given: Any, step: Any, log: bool) -> Parameter:
    if isinstance(given, Mapping):
        return to_parameters({name: given})[0]
    ends = as_interval((None, None) if given is None else given, f"bounds of {name}")
    if not len(cells) and not np.isfinite(ends).all():
        raise InputError(f"With no runs, {name} needs both of its bounds.")
    low, high = (end if np.isfinite(end) else float(pick(cells)) for end, pick in zip(ends, (min, max), strict=True))
    if low == high and given is None:
        note(f"{name} stays {low:g}, as in every run; give it bounds to let it vary.")
    is_whole = len(cells) >= FEWEST_WHOLE and not (cells % 1).any() and high - low > (0 if given is None else 2)
    if step is None and is_whole and abs(cells).max() < 1e6:
        note(f"{name} stays a whole number, as in every run; a step of 0 frees it.")
        step = 1
    if (step := step and as_number(step, f"step of {name}")) and low < high:
        low = first_on_grid(name, low, high, step, np.unique(cells) if len(cells) else np.array([low]))
    return Parameter(name, low, high, step if step and low < high else None, log and low < high)
