"""The long form that sweep tools write, with one row per run and wavelength."""

import re

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.data.tables.limits import check_shape
from backfold.data.tables.spelling import to_name
from backfold.errors import InputError

_AXIS_NAME = re.compile(r"wave|lambda|λ|freq|^(wl|lda0?|omega|energy|time|angle|theta)(?![a-z])", re.I)


def find_axis(frame: pd.DataFrame, x: list[str], y_given: list[str] | None) -> str | None:
    """The column that steps through the same values for every x, if there is one."""
    runs = _runs(frame[x])
    count = runs.max() + 1
    if count < 2 or 2 * count > len(frame):
        return None
    steps = {name: frame[name].nunique() for name in frame.columns if name not in x + (y_given or [])}
    axes = [
        name
        for name, size in steps.items()
        if size > 1
        and 0.8 * count * size <= len(frame)
        and frame[name].dtype == float
        and 0.8 * count * size <= len(set(zip(runs, frame[name], strict=True)))
    ]
    if named := [name for name in axes if _AXIS_NAME.search(name)]:
        axes = named
    if len(named) == 1 or not axes or (y_given and not named):
        return named[0] if named else None
    raise InputError(
        f"Each x appears with every value of {axes[0]!r}; say --axis {axes[0]!r} if the outputs are a curve "
        "along it, add it to -x if it is a parameter, or name the outputs with -y."
    )


def widen(x: pd.DataFrame, y: pd.DataFrame, axis: pd.Series) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row per run, and one column per output and point of the axis."""
    if axis.isna().any():
        raise InputError(f"The axis {axis.name!r} is blank in data row {axis.isna().argmax() + 1}; fill it in.")
    steps, points = pd.factorize(axis, sort=True)
    runs = _runs(x)
    # The same x at the same point again is a repeated run.
    repeats = pd.Series(runs).groupby([runs, steps]).cumcount()
    runs = _runs(pd.DataFrame({"x": runs, "repeat": repeats}))
    first = np.unique(runs, return_index=True)[1]
    if len(first) * len(points) > 2 * len(x):
        raise InputError(
            f"The runs do not share their values of {axis.name!r}; put them on one grid, and check that "
            "-x names the parameters alone."
        )
    check_shape(len(first), len(points) * y.shape[1])
    # An output that never changes along the axis is one number per run.
    curves = [n for n in y.columns if not np.array_equal(v := y[n].to_numpy(), v[first][runs], equal_nan=True)]
    parts = []
    for name in y.columns:
        if curves and name not in curves:
            parts.append(y[[name]].iloc[first].reset_index(drop=True))
            continue
        values = np.full((len(first), len(points)), np.nan)
        values[runs, steps] = y[name]
        prefix = f"{name}_" if len(curves or y.columns) > 1 else ""
        parts.append(pd.DataFrame(values, columns=[prefix + to_name(point) for point in points], copy=False))
    return x.iloc[first].reset_index(drop=True), pd.concat(parts, axis=1)


def _runs(x: pd.DataFrame) -> Array:
    """The same number for equal rows, in order of first appearance."""
    return x.groupby(list(x.columns), sort=False, dropna=False).ngroup().to_numpy()
