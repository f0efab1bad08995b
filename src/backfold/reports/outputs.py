"""A model's outputs as they are drawn: real curves over an axis, and single numbers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.reports.style import COLOURS, FAINT, choice_ticks, literal
from backfold.search.formulas import Formula, Language
from backfold.search.functions import ELEMENTWISE, PERIODS
from backfold.spaces.curves import Curve, named_curves, quantities
from backfold.spaces.space import Space

MOST_COUNTED_CHOICES = 8


@dataclass(frozen=True, eq=False)
class Trace:
    """What one panel shows: outputs, the magnitude or the phase of complex ones, or a user's formula.

    `columns` are the outputs that it stands for, point by point; a user's formula has none. Unless it is `derived`,
    its values are theirs. A `category` is drawn by the position of its choice.
    """

    formula: Formula
    columns: range = range(0)
    derived: bool = True
    axis_label: str = ""
    knee: float = 0.0
    category: Parameter | None = None

    @property
    def label(self) -> str:
        return literal(self.formula.text.replace("[:]", ""), 44)

    @property
    def axis(self) -> Array:
        assert self.formula.axis is not None
        return self.formula.axis

    def __call__(self, x: Array, y: Array) -> Array:
        """Values (..., points) from the numbers of x and y, as `Space.unscaled` gives them. A blank stays NaN."""
        return self.formula(torch.from_numpy(x), torch.from_numpy(y)).numpy().copy()

    def near(self, values: Array, reference: Array) -> Array:
        """Periodic values moved by whole periods to where the reference is."""
        period = self.formula.period
        return values - period * np.nan_to_num(np.round((values - reference) / period)) if period else values

    def unwrapped(self, values: Array) -> Array:
        """A periodic curve without its jumps."""
        return np.unwrap(values, period=self.formula.period) if self.formula.period else values

    def frame(self, axes: Axes) -> None:
        """Label and scale the axes of a curve."""
        axes.set(xlabel=self.axis_label, ylabel=self.label)
        axes.margins(x=0)
        self.scale(axes.set_yscale)

    def scale(self, set_scale: Callable[..., None]) -> None:
        """A logarithmic axis for outputs that the model treats so."""
        if self.knee:
            set_scale("symlog", linthresh=self.knee)


def numbers(space: Space, values: Array) -> Array:
    """What a trace takes, from the user's values."""
    return space.unscaled(space.encode(values))


def arrange(language: Language) -> tuple[list[Trace], list[Trace]]:
    """The curves, and the other outputs."""
    space = language.y_space
    curves, singles = [], dict.fromkeys(range(len(space.names)))
    for curve in _curves(space):
        columns = range(len(space.names))[curve.columns]
        label = curve.unit or f"{space.names[columns[0]]} to {space.names[columns[-1]]}"
        curves += _traces(language, columns, curve.name, curve.axis, literal(label, 44))
        for index in columns:
            del singles[index]
    return curves, [each for i in singles for each in _traces(language, range(i, i + 1), space.names[i])]


def _curves(space: Space) -> Iterator[Curve]:
    """Each quantity of several columns, as its names divide it, or else over its columns' positions."""
    quantity, named = quantities(space), named_curves(space)
    for number in np.flatnonzero(np.bincount(quantity) > 1):
        first, last = np.flatnonzero(quantity == number)[[0, -1]]
        inside = [curve for curve in named if first <= curve.columns.start and curve.columns.stop <= last + 1]
        yield from inside or [Curve("value", slice(first, last + 1), np.arange(1.0, last - first + 2))]


def _traces(language: Language, columns: range, name: str, axis: Array | None = None, label: str = "") -> list[Trace]:
    space, names = language.y_space, [language.y_space.names[index] for index in columns]
    if (first := space.columns[columns[0]]).choices:

        def position(x: Tensor, y: Tensor, fine: bool) -> Tensor:
            shares = y[..., space.spans[columns[0]]]
            return shares.argmax(-1, keepdim=True) + 0 * shares[..., :1]

        return [Trace(Formula(position, frozenset(names), text=name), columns, derived=False, category=first)]

    points = [language.column(each) for each in names]

    def through(function: Callable[[Tensor], Tensor], text: str, period: float) -> Formula:
        def evaluate(x: Tensor, y: Tensor, fine: bool) -> Tensor:
            return function(torch.cat([point.evaluate(x, y, fine) for point in points], -1))

        return Formula(evaluate, frozenset(names), axis, period, text=text)

    trace = Trace(through(torch.real, name, points[0].period), columns, False, label)
    if not space.complex_columns[columns].any():
        return [replace(trace, knee=float(space.knee[space.starts[columns[0]]]))]
    return [
        replace(trace, formula=through(ELEMENTWISE[part], text, PERIODS.get(part, 0.0)), derived=True)
        for part, text in (("abs", f"|{name}|"), ("phase", f"phase of {name} (°)"))
    ]


def mean_square(differences: Array, axis: int) -> Array:
    """Over the cells that are not blank; 0 where all are."""
    return np.nansum(differences**2, axis) / np.isfinite(differences).sum(axis).clip(min=1)


def parity(axes: Axes, trace: Trace, across: Array, up: Array) -> None:
    """Two sets of a single trace's values against each other; for a category, a count of each pair."""
    both = np.isfinite(across) & np.isfinite(up)
    across, up = across[both], trace.near(up, across)[both]
    if column := trace.category:
        counts = np.zeros((len(column.choices),) * 2, int)
        np.add.at(counts, (up.astype(int), across.astype(int)), 1)
        axes.imshow(counts, cmap="Blues", origin="lower", aspect="auto", vmax=1.6 * max(counts.max(), 1))
        axes.set_xticks(*choice_ticks(column), rotation=30, ha="right")
        axes.set_yticks(*choice_ticks(column))
        for row, place in np.argwhere(counts).tolist() if len(counts) <= MOST_COUNTED_CHOICES else ():
            axes.text(place, row, counts[row, place], ha="center", va="center", fontsize="small")
        return
    ends = [across.min(), across.max()] if len(across) else []
    axes.plot(ends, ends, color=FAINT, linewidth=0.8)
    axes.scatter(across, up, s=9, color=COLOURS[0], alpha=0.6, linewidths=0, rasterized=True, zorder=3)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    for set_scale in (axes.set_xscale, axes.set_yscale):
        trace.scale(set_scale)
