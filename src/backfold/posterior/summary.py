"""What the draws of one observation say, as numbers and in plain words."""

import math
from dataclasses import dataclass, replace
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.errors import InputError, listing
from backfold.posterior.circular import unwrapped
from backfold.posterior.goodness import Fit
from backfold.posterior.modes import find_modes, peak
from backfold.spaces.parameter_survey import row_ranks
from backfold.spaces.space import Space

FEWEST_DRAWS = 100
MOST_DRAWS = 20_000
STRONG = 0.6
LIKE_THE_PRIOR = 0.1  # the most by which the probability of lying below any value may have changed
MOST_LISTED = 6
WIDER = 1.2


@dataclass(frozen=True)
class Mode:
    """One explanation: its share of the draws, its most probable parameters, and the intervals of its numbers."""

    weight: float
    x: dict[str, Any]
    intervals: dict[str, tuple[float, float]]


@dataclass(frozen=True, repr=False)
class Summary:
    """One observation's posterior. Everything is keyed by the parameters' names.

    Attributes
    ----------
    map
        The most probable parameters: the draw nearest to the highest peak.
    intervals, prior_intervals
        Each number's central interval, with `level` of the probability, after and before the measurement.
    choices
        The probability of each choice of each category.
    modes
        The separate explanations, heaviest first.
    correlations
        (name, name, rank correlation) of strongly correlated numbers, strongest first.
    unrecovered
        The parameters whose posterior is still the prior, although the draws fit the measurement.
    unusual
        Whether no parameters explain the observation.
    remarks
        How good the fit is, and what keeps the draws wider than they could be.
    """

    title: str
    level: float
    map: dict[str, Any]
    intervals: dict[str, tuple[float, float]]
    prior_intervals: dict[str, tuple[float, float]]
    choices: dict[str, dict[str, float]]
    modes: list[Mode]
    correlations: list[tuple[str, str, float]]
    unrecovered: list[str]
    unusual: bool
    remarks: list[str]

    def __repr__(self) -> str:
        count = "one explanation" if len(self.modes) == 1 else f"{len(self.modes)} separate explanations"
        lines = [f"{self.title} has {count}."]
        if self.unusual:
            lines = [f"{self.title} fits no parameters, so do not trust what follows."]
        lines += self._table()
        if len(self.modes) > 1:
            lines += [f"Explanation {i}, {mode.weight:.0%}: {self._tell(mode)}" for i, mode in enumerate(self.modes, 1)]
        for first, second, correlation in self.correlations[:MOST_LISTED]:
            way = "rise together" if correlation > 0 else "trade off"
            lines.append(f"{first} and {second} {way} (correlation {correlation:+.2f}).")
        if self.unrecovered:
            lines.append(f"Not recovered, still as in the prior: {listing(self.unrecovered, most=20)}.")
        return "\n".join([*lines, *self.remarks])

    def _table(self) -> list[str]:
        rows = [("parameter", "most probable", f"{100 * self.level:g}% interval", "before measuring")]
        for name, value in self.map.items():
            if name in self.choices:
                shares = ", ".join(f"{label} {share:.0%}" for label, share in self.choices[name].items() if share)
                rows.append((name, _label(value), shares, ""))
            else:
                interval, before = self.intervals[name], self.prior_intervals[name]
                rows.append(
                    (
                        name,
                        "any" if name in self.unrecovered else _rounded(value, interval),
                        _span(interval),
                        _span(before),
                    )
                )
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        return ["  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]

    def _tell(self, mode: Mode) -> str:
        """The parameters that set a mode apart from another one."""
        parts = []
        for name, value in mode.x.items():
            others = [other.x[name] for other in self.modes]
            if name in self.choices:
                parts += [f"{name} {_label(value)}"] * (len(set(others)) > 1)
            else:
                low, high = mode.intervals[name]
                parts += [f"{name} {_span((low, high))}"] * any(not low <= other <= high for other in others)
        return ", ".join(parts) or "it differs only in a combination of parameters"


def central_levels(level: float) -> list[float]:
    """The quantiles at the low end, the middle and the high end of a central interval."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")
    return [(1 - level) / 2, 0.5, (1 + level) / 2]


def choice_shares(column: Parameter, values: Array) -> dict[str, Array]:
    """How often each choice occurs along the last axis."""
    return {_label(choice): (values == choice).mean(axis=-1) for choice in column.choices}


def summarise(
    x: Array, prior: Array, space: Space, level: float, title: str, unusual: bool, fit: Fit | None
) -> Summary:
    """The summary of draws (draws, D), beside draws from the prior."""
    if len(x) < FEWEST_DRAWS:
        raise InputError(f"A summary needs at least {FEWEST_DRAWS} draws, and there are {len(x)}; draw more.")
    x = x[:MOST_DRAWS]
    frame, before = space.to_frame(unwrapped(x, space)), space.to_frame(prior)
    numbers = [column.name for column in space.columns if not column.choices]
    varying = [column for column in space.columns if len(column.choices) != 1 and column.low < column.top]
    limit = LIKE_THE_PRIOR + 0.5 / math.sqrt(len(x))
    free = [index for index, column in enumerate(space.columns) if column in varying and len(set(prior[:, index])) > 1]
    unchanged = [space.names[i] for i in free if change(space.columns[i], x[:, i], prior[:, i]) < limit]
    is_close = not unusual and (fit is None or bool(fit.is_close))
    peaked = np.array([column.name not in unchanged for column in varying if not column.choices], bool)

    def intervals(rows: pd.DataFrame) -> dict[str, tuple[float, float]]:
        ends = np.quantile(rows[numbers].to_numpy(float), central_levels(level)[::2], axis=0, method="nearest")
        return {name: (float(low), float(high)) for name, low, high in zip(numbers, *ends, strict=True)}

    # A mode's peak is sought among the draws with its most frequent choices.
    labels = row_ranks(space.encode(x)[:, space.categorical])
    smooth, modes, heights = _smooth(frame, space), [], []
    for rows in find_modes(smooth):
        alike = rows[labels[rows] == np.bincount(labels[rows]).argmax()]
        row, height = peak(smooth[alike], peaked | ~peaked.any())
        best = dict(zip(space.names, x[alike[row]].tolist(), strict=True))
        modes.append(Mode(len(rows) / len(x), best, intervals(frame.iloc[rows])))
        heights.append(height)

    ranks = frame[numbers].astype(float).corr("spearman").to_numpy()
    pairs = [(numbers[i], numbers[j], float(ranks[i, j])) for i, j in combinations(range(len(numbers)), 2)]
    return Summary(
        title,
        level,
        modes[int(np.argmax(heights))].x,
        intervals(frame),
        intervals(before),
        {
            column.name: {label: float(share) for label, share in choice_shares(column, values).items()}
            for column, values in zip(space.columns, x.T, strict=True)
            if column.choices
        },
        modes,
        sorted((pair for pair in pairs if abs(pair[2]) >= STRONG), key=lambda pair: -abs(pair[2])),
        unchanged if is_close else [],
        unusual,
        [] if fit is None else _remarks(fit, unusual, unchanged),
    )


def _remarks(fit: Fit, unusual: bool, unchanged: list[str]) -> list[str]:
    remarks = []
    if fit.dof >= 0.5 or unusual:
        remarks.append(
            f"The best fit has a chi-squared of {fit.chi2:.4g} for {max(fit.dof, 0):.0f} degrees of freedom."
        )
    if unusual:
        return remarks
    if fit.widening >= WIDER:
        remarks.append(f"The forward model's own error makes intervals up to {fit.widening:.1f} times wider.")
    elif not fit.is_close:
        remarks.append("The draws miss the measurement by more than its noise, so they are wider than they need be.")
    if unchanged and not fit.is_close:
        remarks.append(f"They leave {listing(unchanged, most=20)} as in the prior, though the measurement may not.")
    return remarks


def _smooth(frame: pd.DataFrame, space: Space) -> Array:
    """Coordinates of the numbers that vary, with grids blurred so that their steps do not pass for modes."""
    values = frame.copy()
    rng = np.random.default_rng(len(frame))
    for column in space.columns:
        if column.step:
            values[column.name] = values[column.name] + column.step * (rng.random(len(values)) - 0.5)
    return replace(space, periods={}).encode(values.to_numpy())[:, space.free]


def change(column: Parameter, after: Array, before: Array) -> float:
    """The largest change in the probability of a set of choices, or of lying below a value."""
    if column.choices:
        return sum(abs((after == choice).mean() - (before == choice).mean()) for choice in column.choices) / 2
    first, second = np.sort(after.astype(float)), np.sort(before.astype(float))
    places = np.concatenate([first, second])
    return float(
        abs(first.searchsorted(places, "right") / len(first) - second.searchsorted(places, "right") / len(second)).max()
    )


def _label(choice: str | float) -> str:
    return choice if isinstance(choice, str) else f"{choice:.12g}"


def _span(interval: tuple[float, float]) -> str:
    return " to ".join(dict.fromkeys(_rounded(end, interval) for end in interval))


def _rounded(value: float, interval: tuple[float, float]) -> str:
    """A number with the digits that the interval's width warrants."""
    width = interval[1] - interval[0]
    if not width or not value:
        return f"{value:.12g}"
    digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(width)) + 2
    return f"{float(f'{value:.{max(digits, 2)}g}'):.12g}"
