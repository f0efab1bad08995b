"""Sweeps, in which a run's outputs are a curve: between one row for each point, and one row for each run."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.data.columns import match_name
from backfold.data.numbers import to_number
from backfold.data.tables.limits import check_shape
from backfold.data.tables.roles import is_bookkeeping
from backfold.data.tables.settings import settings_in, varying, without_settings
from backfold.data.tables.spelling import to_name
from backfold.errors import InputError, listing
from backfold.notes import note, warn

AXIS_NAME = re.compile(r"wave|lambda|λ|freq|^(wl|lda0?|omega|energy|time|angle|theta)(?![a-z])", re.I)
MOST_INTERPOLATED = 1000


def stacked(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Columns named like "R @ w=400" as blocks of rows, and the settings that then lead each row; or no settings."""
    found = {name: own for name in frame.columns if (own := settings_in(name))}
    if len(found) < 2 or len({frozenset(settings) for settings in found.values()}) > 1:
        return frame, []
    settings, shared = varying(list(found.values())), frame.drop(columns=list(found))
    quantities = pd.Series([without_settings(name) or "y" for name in found], list(found))
    if settings.empty or settings.assign(**{"": quantities.to_numpy()}).duplicated().any():
        return frame, []
    runs = run_numbers(settings)
    check_shape((runs.max() + 1) * len(frame), settings.shape[1] + shared.shape[1] + quantities.nunique())
    blocks = [
        pd.concat([shared, frame[group.index].set_axis(group.to_numpy(), axis=1)], axis=1)
        for _, group in quantities.groupby(runs)
    ]
    leading = settings.drop_duplicates().iloc[np.arange(len(blocks)).repeat(len(frame))].reset_index(drop=True)
    long = pd.concat([leading, pd.concat(blocks, ignore_index=True)], axis=1)
    return (long, list(settings.columns)) if long.columns.is_unique else (frame, [])


def find_axis(frame: pd.DataFrame, x: list[str], y_given: list[str] | None, first: str | None = None) -> str | None:
    """The column that every x steps along, if there is one. In a sweep of blocks, the `first` column is likeliest."""
    # One parameter that rarely repeats rules a sweep out, much sooner than grouping the rows would.
    if any(2 * len(np.unique(column)) > len(frame) for _, column in frame[x].select_dtypes(float).items()):
        return None
    runs = run_numbers(frame[x])
    count = runs.max() + 1
    if count < 2 or 2 * count > len(frame):
        return None
    free = [name for name in frame.select_dtypes(float).columns if name not in x + (y_given or [])]
    if first in free and not is_bookkeeping(frame[first]) and is_swept(frame[first], runs):
        return first
    axes = [
        name
        for name in free
        if (size := frame[name].nunique()) > 1
        and 0.8 * count * size <= len(frame)
        and 0.8 * count * size <= len(set(zip(runs, frame[name], strict=True)))
    ]
    named = [name for name in axes if AXIS_NAME.search(name)]
    if not axes and 4 * count <= len(frame):
        named = [name for name in free if AXIS_NAME.search(name) and is_swept(frame[name], runs)][:1]
    # A wavelength and its frequency are one axis.
    if named and run_numbers(frame[named]).max() + 1 == frame[named[0]].nunique(dropna=False):
        return named[0]
    if not axes or (y_given and not named):
        return None
    axis = (named or axes)[0]
    raise InputError(
        f"Each x appears with every value of {axis!r}; say --axis {axis!r} if the outputs are a curve "
        "along it, add it to -x if it is a parameter, or name the outputs with -y."
    )


def is_swept(column: pd.Series, runs: Array) -> bool:
    """Whether a column keeps one direction within the runs, over a span that they share."""
    groups = column.groupby(runs)
    steps = groups.diff()
    rising, falling = (steps > 0).sum(), (steps < 0).sum()
    return bool(4 * min(rising, falling) < max(rising, falling) and groups.min().max() < groups.max().median())


def widen(x: pd.DataFrame, y: pd.DataFrame, axis: pd.Series) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row per run, and one column per output and point of the axis."""
    if axis.dtype != float or not np.isfinite(axis).all():
        raise InputError(f"The axis {axis.name!r} must be a real number in every row; fill it in, or check --axis.")
    steps, points = pd.factorize(axis.to_numpy(), sort=True)
    runs = run_numbers(x)
    # Runs share a grid, though some may lack points, if one has nearly all of it or most have much of it.
    sizes = pd.Series(steps).groupby(runs).nunique()
    shared = sizes.max() >= 0.9 * len(points) or sizes.mean() >= 0.6 * len(points)
    if shared:
        # The same x at the same point again is a repeated run.
        runs = run_numbers(pd.DataFrame({"x": runs, "repeat": pd.Series(runs).groupby([runs, steps]).cumcount()}))
    else:
        points = _common_points(axis, runs)
    first = np.unique(runs, return_index=True)[1]
    check_shape(len(first), len(points) * y.shape[1])
    if len(first) * len(points) > 20 * len(x):
        raise InputError(f"Most runs have few values of {axis.name!r}; check that -x names the parameters alone.")
    # An output that never changes along the axis is one number per run, and the axis in another unit is no output.
    others = [n for n in y.columns if AXIS_NAME.search(n) and (y[n].groupby(steps).nunique() == 1).all() and shared]
    if others and len(others) < y.shape[1]:
        note(f"Left out, as the same in every run: {listing(others)}.")
        y = y.drop(columns=others)
    curves = [n for n in y.columns if not np.array_equal(v := y[n].to_numpy(), v[first][runs], equal_nan=True)]
    parts = []
    for name, column in y.items():
        if curves and name not in curves:
            parts.append(column.iloc[first].reset_index(drop=True).to_frame())
            continue
        values = np.full((len(first), len(points)), np.nan, column.to_numpy().dtype)
        if shared:
            values[runs, steps] = column
        else:
            for run, (_, curve) in enumerate(column.set_axis(axis).groupby(runs)):
                if len(known := curve.dropna().sort_index(kind="stable")):
                    values[run] = np.interp(points, known.index, known, left=np.nan, right=np.nan)
        prefix = f"{name}_" if len(curves or y.columns) > 1 else ""
        parts.append(pd.DataFrame(values, columns=[prefix + to_name(point) for point in points], copy=False))
    return x.iloc[first].reset_index(drop=True), pd.concat(parts, axis=1)


def _common_points(axis: pd.Series, runs: Array) -> Array:
    """One grid for runs that chose their own steps, as a circuit simulator's do. It is dense where they are."""
    groups = axis.groupby(runs)
    low, high, count = groups.min().median(), groups.max().median(), min(groups.size().median(), MOST_INTERPOLATED)
    if count < 3:
        raise InputError(f"Most runs have few values of {axis.name!r}; check that -x names the parameters alone.")
    inner = np.quantile(axis[axis.between(low, high)], np.linspace(0, 1, int(count))[1:-1], method="nearest")
    # Short names, yet distinct ones
    digits = 3 - int(np.floor(np.log10((high - low) / count / max(abs(low), abs(high)) or 1)))
    points = np.unique(np.clip([low, *(float(f"{point:.{digits}g}") for point in inner), high], low, high))
    warn(
        f"The runs do not share their values of {axis.name}, so they were interpolated linearly to {len(points):,} "
        f"points from {low:g} to {high:g}."
    )
    return points


def as_rows(frame: pd.DataFrame, settings: Sequence[str], outputs: Sequence[str]) -> pd.DataFrame | None:
    """Curves that run down a table, as one row each, if the `outputs` are points of curves and its columns are not."""
    curves = {name.rpartition("_")[0] for name in outputs if to_number(name.rpartition("_")[2]) is not None}
    own = frame.iloc[:, len(settings) :]
    if not curves or own.shape[1] < 2 or len(own) < 2 or own.dtypes.iloc[0] != np.dtype(float):
        return None
    if isinstance(own.columns, pd.RangeIndex):
        if own.shape[1] == len(outputs):
            return None
    elif any(to_number(name) is not None or match_name(name, outputs) for name in own.columns):
        return None
    axis, values = own.iloc[:, 0], own.iloc[:, 1:]
    prefixes = {name: f"{curve}_" for name in values.columns if (curve := match_name(str(name), curves))}
    if not prefixes and "" in curves:
        numbers = [name for name in values.columns if values[name].dtype != "str" and values[name].notna().any()]
        if len(numbers) > 1:
            raise InputError(
                f"It has {len(numbers)} columns beside its first; keep the one curve that is meant, "
                "or say --runs-in columns if each column is one."
            )
        prefixes = dict.fromkeys(numbers, "")
    runs = run_numbers(frame.iloc[:, : len(settings)]) if settings else np.zeros(len(frame), int)
    if not prefixes or axis.isna().any() or axis.groupby(runs).value_counts().max() > 1:
        return None
    return pd.DataFrame(
        {
            prefix + to_name(point): value
            for name, prefix in prefixes.items()
            for point, value in zip(axis[runs == run], values[name][runs == run], strict=True)
        }
        for run in range(runs.max() + 1)
    )


def run_numbers(x: pd.DataFrame) -> Array:
    """The same number for equal rows, in order of first appearance."""
    return x.groupby(list(x.columns), sort=False, dropna=False).ngroup().to_numpy()
