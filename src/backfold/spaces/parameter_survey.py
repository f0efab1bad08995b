"""What the runs say about each parameter: its bounds, its grid and its scale."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from backfold.data.arrays import Array
from backfold.data.inputs import as_interval
from backfold.data.numbers import as_number
from backfold.data.parameter import Parameter
from backfold.errors import InputError
from backfold.notes import note
from backfold.spaces.periods import circle_start
from backfold.spaces.space import Space

MOST_LEVELS = 50


def survey_parameters(
    columns: Sequence[Parameter],
    values: Array,
    bounds: Mapping[str, Any],
    steps: Mapping[str, Any],
    log: Collection[str],
    periods: Mapping[str, float],
    related: Collection[str],
) -> tuple[Parameter, ...]:
    """Fill in each number's bounds, step and scale from the values (categories as codes) and the user's word."""
    levels = [np.unique(cells) for cells in values.T]
    combinations = int(row_ranks(values).max()) + 1
    # A sweep visits each point of a grid once, and what lies between its points is allowed too.
    is_sweep = combinations >= 0.9 * len(values) and 4 * combinations >= math.prod(map(len, levels))
    surveyed = []
    for column, cells, distinct in zip(columns, values.T, levels, strict=True):
        name = column.name
        if column.choices:
            if name in bounds or name in steps or name in log:
                raise InputError(f"{name} is a category, so it takes no bounds, step or log scale.")
            surveyed.append(column)
            continue
        if name in periods and name in log:
            raise InputError(f"{name} is periodic, so it cannot be on a log scale.")
        turn = _whole_turn(distinct, periods[name]) if name in periods else None
        low, high = _bounds(name, distinct, bounds.get(name, turn))
        step = as_number(steps[name], f"step of {name}") if name in steps else _step(distinct, len(cells), is_sweep)
        if step and low < high:
            if name not in steps:
                note(f"Designs keep {name} in steps of {step:g}, as the runs do; a step of 0 frees it.")
            low = first_on_grid(name, low, high, step, distinct)
        lower, upper = np.quantile(cells, [0.25, 0.75])
        may_be_log = min(low, distinct[0]) > 0 and name not in periods and name not in related
        is_log = name in log or (may_be_log and upper > 6 * lower)
        surveyed.append(Parameter(name, low, high, step if step and low < high else None, bool(is_log and low < high)))
    return tuple(surveyed)


def row_ranks(values: Array) -> Array:
    """Each row's place among the sorted distinct rows, as `np.unique(axis=0)` gives it, but much sooner."""
    ranks = np.zeros(len(values), np.int64)
    for cells in values.T:
        levels, places = np.unique(cells, return_inverse=True)
        distinct, ranks = np.unique(ranks * len(levels) + places, return_inverse=True)
        if len(distinct) == len(values):
            break
    return ranks


def parameter_space(columns: tuple[Parameter, ...], values: Array, periods: Mapping[str, float]) -> Space:
    """The space in which these training rows have mean 0 and spread 1."""
    knee = np.array([1e-3 * column.low if column.log else 0 for column in columns])
    values = np.where(knee > 0, np.arcsinh(values / np.where(knee > 0, knee, 1)), values)
    constant = np.ptp(values, axis=0) == 0
    centre = np.where(constant, values[0], values.mean(axis=0))
    fallback = [column.high - column.low or abs(column.low) or 1 for column in columns]
    return Space.of(columns, centre, np.where(constant, fallback, values.std(axis=0)), knee, periods)


def _whole_turn(distinct: Array, period: float) -> tuple[float, float] | None:
    """Bounds that go all the way round, unless the runs leave an arc between their two ends clearly empty."""
    if len(distinct) < 2 or period - np.ptp(distinct) > 2 * np.diff(distinct).max():
        return None
    start = circle_start(distinct, period)
    return start, start + period


def _bounds(name: str, distinct: Array, given: Any) -> tuple[float, float]:
    smallest, largest = float(distinct[0]), float(distinct[-1])
    if given is None:
        return smallest, largest
    low, high = as_interval(given, f"bounds of {name}")
    if high < smallest or low > largest:
        raise InputError(
            f"The bounds of {name}, {low:g} to {high:g}, miss its runs, {smallest:g} to {largest:g}; check the unit."
        )
    if smallest == largest:
        return smallest, largest
    return smallest if math.isinf(low) else low, largest if math.isinf(high) else high


def _step(distinct: Array, rows: int, is_sweep: bool) -> float:
    """The spacing of a parameter that was drawn from a few evenly spaced values, 1 for a few whole ones, else 0."""
    is_whole = (distinct == distinct.round()).all() and abs(distinct).max() < 1e6
    if not 1 < len(distinct) <= min(MOST_LEVELS, rows / 3):
        # A small table cannot show a spacing, but a count still repeats and keeps to a few whole numbers.
        return float(is_whole and 1 < len(distinct) < rows and np.ptp(distinct) < MOST_LEVELS and not is_sweep)
    gaps = np.diff(distinct)
    step = float(f"{(distinct[-1] - distinct[0]) / len(gaps):.12g}")
    is_count = step == 1 and distinct[0] in (0, 1, 2) and len(distinct) <= 12
    if not np.allclose(gaps / step, 1, atol=1e-6):
        return float(is_whole)
    return 0.0 if is_sweep and not is_count and len(distinct) > 2 else step


def first_on_grid(name: str, low: float, high: float, step: float, distinct: Array) -> float:
    """The grid runs through the runs' values where they share one, and through zero otherwise."""
    offsets = (distinct - distinct[0]) / step
    origin = float(distinct[0]) if np.allclose(offsets, offsets.round(), rtol=0, atol=1e-6) else 0.0
    first = float(f"{origin + step * math.ceil((low - origin) / step - 1e-9):.14g}")
    if first > high:
        raise InputError(f"No step of {step:g} lies within the bounds of {name}, {low:g} to {high:g}.")
    return first
