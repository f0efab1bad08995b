"""Telling a header of numbers (400, 402, ...) from a first row of data."""

from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from backfold.data.arrays import Array
from backfold.data.numbers import NUMBER

Verdict = Literal["yes", "no", "unclear"]


def is_axis(numbers: ArrayLike) -> bool:
    """Whether numbers only rise or only fall, as wavelengths do."""
    values = np.asarray(numbers)
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())


def is_even(numbers: ArrayLike) -> bool:
    """Whether three or more numbers are evenly spaced."""
    with np.errstate(all="ignore"):
        steps = np.diff(numbers)
        return bool(len(steps) > 1 and steps[0] != 0 and np.allclose(steps, steps[0], rtol=0.02, atol=0))


def numbers_header(frame: pd.DataFrame) -> Verdict:
    """Whether the first row names the columns: it must be an axis, and unlike the rows below it."""
    if len(frame) < 2:
        return "no"
    top = frame.iloc[:1000]
    if (complex_columns := top.select_dtypes(complex).to_numpy()).size:
        real_on_top = not complex_columns[0].imag.any() and complex_columns[1:].imag.any(axis=0).all()
        return "yes" if real_on_top and top.shape[1] == complex_columns.shape[1] > 1 else "no"
    labels: pd.DataFrame = top.select_dtypes("str")
    first = pd.to_numeric(top.iloc[0].drop(labels.columns), errors="coerce").to_numpy(complex).real
    if not len(first) or not np.isfinite(first).all() or not is_axis(first):
        return "no"
    rest = top.iloc[1:].drop(columns=labels.columns)
    for name in rest.columns[rest.dtypes == np.dtype(object)]:  # a range counts as its first number
        rest[name] = rest[name].astype(str).str.extract(f"({NUMBER['point']})", expand=False).astype(float)
    with np.errstate(all="ignore"):
        verdict = _compare(first, np.nan_to_num(rest.to_numpy(float), posinf=0, neginf=0))
    # "metal" above a column of Ag and Au
    heading = any(5 * c.nunique() <= len(c) and (c == c.iloc[0]).sum() == 1 for _, c in labels.items())
    return "unclear" if verdict == "no" and heading else verdict


def _compare(first: Array, rest: Array) -> Verdict:
    count, recurring = len(first), (rest == first).any(axis=0).mean()
    if count < 2:
        return "no"
    if (first == np.arange(count)).all():  # as pandas labels columns without names
        on_grid = len(rest) > 2 and is_axis([first[0], *rest[:, 0]])
        if count > 2 + on_grid and recurring < 0.5 < (rest % 1 != 0).any(axis=0).mean():
            return "yes"
        return "no" if on_grid else "unclear"
    low, high = rest.min(axis=0), rest.max(axis=0)
    outside = ((first > 2 * high - low) | (first < 2 * low - high)).all()
    even = is_even(first) and not is_even(rest[0])
    larger = abs(first).min() > 10 * abs(rest).max()
    smaller = count > 2 and abs(first).max() * 1e3 < np.median(abs(rest))
    if even and outside and (larger or (count >= 8 and len(rest) >= 10)):
        return "yes"
    if larger or smaller:
        return "yes" if count >= 8 and len(rest) >= 10 else "unclear"
    if (outside and len(rest) >= 10) or (even and count > 4 and recurring < 0.5):
        return "unclear"
    # Spectra that overlap their own axis still wander, and an axis does not.
    return "unclear" if count >= 8 and len(rest) >= 10 and _alone_in_order(first, rest) else "no"


def _alone_in_order(first: Array, rest: Array) -> bool:
    far = abs(first - np.median(rest, axis=0)) > rest.max(axis=0) - rest.min(axis=0)
    return bool(far.mean() > 0.5) and not any(map(is_axis, rest))
