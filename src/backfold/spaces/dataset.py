"""From the user's x and y to clean, scaled training and held-out rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.data.columns import select_columns
from backfold.data.declarations import declared_parameters
from backfold.data.inputs import NamedValues, as_table, by_column, numbers_by_column
from backfold.data.numbers import to_number
from backfold.data.parameter import Parameter
from backfold.data.tables.roles import refuse_conditional
from backfold.errors import InputError, listing
from backfold.notes import note, warn
from backfold.spaces.output_scaling import output_space
from backfold.spaces.parameter_survey import parameter_space, row_ranks, survey_parameters
from backfold.spaces.periods import ROWS_SURVEYED, declared_periods, wrapping_outputs
from backfold.spaces.relations import find_relations
from backfold.spaces.screening import wild_cells
from backfold.spaces.space import Space, as_choice

FEWEST_RUNS = 4
ALWAYS_ENOUGH = 20
MOST_PARAMETERS = 200
MOST_OUTPUTS = 10_000
MOST_CHOICES = 50
MOST_HELD_OUT = 4_000
BLOCK_CELLS = 1 << 21


@dataclass(frozen=True)
class Declared:
    """What the user says about columns, beyond what the runs show. See `backfold.fit`."""

    bounds: Any = None
    steps: Any = None
    log: Sequence[str] = ()
    categorical: Sequence[str] = ()
    noise: Any = None
    relative_noise: Any = None
    periodic: Any = None
    keep_wild: bool = False


@dataclass(frozen=True)
class Dataset:
    """Coordinates as float32, NaN where an output is missing. The first `held_out` rows are for checks.

    `failed` holds the x of the runs that have no output at all.
    """

    x: Array
    y: Array
    held_out: int
    x_space: Space
    y_space: Space
    failed: Array


def prepare_dataset(x: Any, y: Any, declared: Declared, seed: int) -> Dataset:
    """Check, clean, split and scale. Scaling is learned from the training rows alone."""
    x_table, y_table = as_table(x, "x"), as_table(y, "y")
    x_names, y_names = column_names(x_table, "x", MOST_PARAMETERS), column_names(y_table, "y", MOST_OUTPUTS)
    if len(x_table.values) != len(y_table.values):
        raise InputError(f"x has {len(x_table.values)} rows and y {len(y_table.values)}; give one row per run in both.")
    if shared := set(x_names) & set(y_names):
        raise InputError(f"{listing(sorted(shared))} cannot be in both x and y; remove or rename one.")
    refuse_conditional(pd.DataFrame(x_table.values, columns=x_names))
    categorical = selected(declared.categorical, [*x_names, *y_names])
    bounds, steps = by_column(declared.bounds, x_names, "bounds"), by_column(declared.steps, x_names, "steps")
    log = selected(declared.log, x_names)
    adopt(declared_parameters(x), bounds, steps, log, categorical)
    x_columns, x_values = as_numbers(x_table, x_names, categorical, declared.keep_wild)
    if x_values.dtype.kind == "c" and np.nan_to_num(x_values.imag).any():
        raise InputError("Only outputs can be complex; give a parameter's real and imaginary parts a column each.")
    x_values = x_values.real
    y_columns, y_values = as_numbers(y_table, y_names, categorical, declared.keep_wild)
    del x_table, y_table  # they may be copies as large as the data

    rows = _usable_rows(x_values, y_values, y_names)
    stated = declared_periods(by_column(declared.periodic, [*x_names, *y_names], "periodic"), x_columns + y_columns)
    x_periods, y_periods = ({name: stated[name] for name in names if stated.get(name)} for names in (x_names, y_names))
    plain = [index for index, c in enumerate(x_columns) if not (c.choices or c.name in log or c.name in x_periods)]
    relations = find_relations([x_names[index] for index in plain], x_values[rows][:, plain]) if plain else ()
    if relations:
        note(f"Every run has {' and '.join(map(str, relations))}, so designs and draws keep to that.")
    related = {name for relation in relations for name in relation.coefficients}
    x_columns = survey_parameters(x_columns, x_values[rows], bounds, steps, log, x_periods, related)
    rows, held_out = _split(rows, x_values[rows], seed)
    training = rows[held_out:]
    x_space = replace(parameter_space(x_columns, x_values[training], x_periods), relations=relations)
    coordinates = _encoded(x_space, x_values, rows)
    open_columns = [index for index, name in enumerate(y_names) if name not in stated]
    sample = y_values[rows[:ROWS_SURVEYED]][:, open_columns]
    y_periods |= wrapping_outputs([y_columns[index] for index in open_columns], coordinates[:ROWS_SURVEYED], sample)
    failed = np.flatnonzero(~np.isnan(x_values).any(axis=1) & np.isnan(y_values).all(axis=1))
    failed = _encoded(x_space, x_values, np.random.default_rng(seed).permutation(failed))
    stated_noise = {"noise": declared.noise, "relative noise": declared.relative_noise}
    noise = np.array([numbers_by_column(given, y_names, what, default=0) for what, given in stated_noise.items()])
    noise *= [not column.choices for column in y_columns]
    y_space = output_space(y_columns, y_values, training, y_periods, noise)
    dataset = Dataset(coordinates, _encoded(y_space, y_values, rows), held_out, x_space, y_space, failed)
    _name_constants(dataset.x, x_space, "parameter")
    _name_constants(dataset.y, y_space, "output")
    return dataset


def fewest_runs(parameters: int) -> int:
    """A few runs will do where they outnumber the parameters."""
    return min(max(parameters + 1, FEWEST_RUNS), ALWAYS_ENOUGH)


def adopt(
    parameters: Sequence[Parameter], bounds: dict[str, Any], steps: dict[str, Any], log: set[str], categorical: set[str]
) -> None:
    """Add what the simulator of the runs declared, wherever the user does not say otherwise."""
    for p in parameters:
        if p.choices and p.name not in {*bounds, *steps, *log}:
            categorical.add(p.name)
        elif not p.choices and p.name not in categorical:
            if p.log and p.name not in bounds:
                log.add(p.name)
            bounds.setdefault(p.name, (p.low, p.high))
            steps.setdefault(p.name, p.step or 0)
    if parameters:
        note(f"Using what the simulator declared about {listing(p.name for p in parameters)}.")


def column_names(table: NamedValues, letter: str, most: int) -> tuple[str, ...]:
    count = table.values.shape[1]
    if count > most:
        raise InputError(f"{letter} has {count} columns and the limit is {most}; is each run a row?")
    return table.names or tuple(f"{letter}{index + 1}" for index in range(count))


def selected(specs: Sequence[str], names: Sequence[str]) -> set[str]:
    return {name for spec in ([specs] if isinstance(specs, str) else specs) for name in select_columns(names, spec)}


def as_numbers(
    table: NamedValues, names: Sequence[str], categorical: Collection[str], keep_wild: bool
) -> tuple[tuple[Parameter, ...], Array]:
    """The columns, and their values with categories as codes and unusable cells as NaN."""
    # A large table of plain numbers is copied only if a cell must change.
    columns, values = [Parameter(name) for name in names], table.values
    if values.dtype == object or any(name in categorical for name in names):
        found = [_column(name, cells, name in categorical) for name, cells in zip(names, values.T, strict=True)]
        columns, values = [column for column, _ in found], np.array([cells for _, cells in found]).T
    unusable = np.isinf(values)
    if wild := [] if keep_wild else wild_cells(values.real + values.imag if values.dtype.kind == "c" else values):
        column_index, rows = wild[0]
        warn(
            f"Set aside {sum(len(rows) for _, rows in wild)} wild values in {listing(names[i] for i, _ in wild)}, "
            f"such as {values[rows[0], column_index]:g} in run {rows[0] + 1}. "
            "If they are real, give keep_wild=True or --keep-wild."
        )
    for index, rows in wild:
        unusable[rows, index] = True
    if unusable.any():
        values = np.where(unusable, np.nan, values)
    if empty := [name for name, cells in zip(names, values.T, strict=True) if np.isnan(cells).all()]:
        raise InputError(f"There is no number in {listing(empty)}; leave out or fill in what is empty.")
    return tuple(columns), values


def _column(name: str, cells: Array, is_category: bool) -> tuple[Parameter, Array]:
    if not is_category and (cells.dtype != object or pd.api.types.infer_dtype(cells) == "complex"):
        return Parameter(name), cells.astype(complex) if cells.dtype == object else cells
    codes, distinct = pd.factorize(cells)
    labels = [as_choice(cell) for cell in distinct]
    numbers = [to_number(label) if isinstance(label, str) else label for label in labels]
    words = [label for label, number in zip(labels, numbers, strict=True) if number is None]
    # Text that spells one number in two ways, as 1.1 and 1.10 do, is no measurement.
    is_category |= len(set(numbers) - {None}) < len(labels) - len(words) <= MOST_CHOICES
    if not words and not is_category:
        return Parameter(name), np.array([*numbers, np.nan])[codes]
    if not is_category and len(words) < len(labels) and (2 * len(words) < len(labels) or float in map(type, labels)):
        raise InputError(f"{name} mixes numbers with text such as {words[0]!r}; blank that, or declare it categorical.")
    choices = tuple(sorted(set(labels), key=lambda label: (isinstance(label, str), label)))
    if len(choices) > MOST_CHOICES:
        raise InputError(f"{name} has {len(choices)} different labels and the limit is {MOST_CHOICES}; leave it out.")
    return Parameter(name, choices=choices), np.array([*map(choices.index, labels), np.nan])[codes]


def _usable_rows(x: Array, y: Array, y_names: Sequence[str]) -> Array:
    blank = np.isnan(y)
    rows = np.flatnonzero(~np.isnan(x).any(axis=1) & ~blank.all(axis=1))
    if len(rows) < (needed := fewest_runs(x.shape[1])):
        raise InputError(f"Fitting needs at least {needed} complete runs, and there are {len(rows)}; add more.")
    if len(rows) < len(x):
        note(f"Left out {len(x) - len(rows)} of {len(x)} runs, which lack a parameter or every output.")
    filled = len(rows) - blank[rows].sum(axis=0)
    if filled.min() < min(needed, ALWAYS_ENOUGH // 2):
        raise InputError(f"{y_names[int(filled.argmin())]} has only {filled.min()} values; add runs or leave it out.")
    if missing := len(rows) * len(y_names) - filled.sum():
        note(f"{missing} output cells are blank; the rest of their runs is used.")
    return rows


def _split(rows: Array, x: Array, seed: int) -> tuple[Array, int]:
    """The rows shuffled, and how many of the first are held out. Repeats of one x stay on one side."""
    groups = row_ranks(x)
    rng = np.random.default_rng(seed)
    if groups.max() + 1 < 2 * FEWEST_RUNS:
        groups = np.arange(len(rows))
    places = rng.permutation(groups.max() + 1)[groups]
    order = places.argsort(kind="stable")
    wanted = min(max(len(rows) // 10, min(len(rows) // 5, 100), 1), MOST_HELD_OUT)
    held_out = int(np.searchsorted(places[order], places[order[wanted]])) or wanted
    return rows[order], held_out


def _encoded(space: Space, values: Array, rows: Array) -> Array:
    """The rows' coordinates, a block at a time to keep memory near the size of the data."""
    blocks = np.array_split(np.arange(len(rows)), 1 + len(rows) * space.width // BLOCK_CELLS)
    coordinates = np.empty((len(rows), space.width), np.float32)
    for block in blocks:
        coordinates[block] = space.scaled(space.spread(space.cells(values[rows[block]])))
    return coordinates


def _name_constants(coordinates: Array, space: Space, kind: str) -> None:
    varies = np.nanmax(coordinates, axis=0) > np.nanmin(coordinates, axis=0)
    constant = [name for name, span in zip(space.names, space.spans, strict=True) if not varies[span].any()]
    if len(constant) == len(space.names):
        raise InputError(f"Every {kind} is the same in all runs, so there is nothing to learn.")
    if constant:
        note(f"Constant in every run: {listing(constant)}.")
