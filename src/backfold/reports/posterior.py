"""A posterior as a corner plot: each parameter's, and each pair's."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullFormatter, ScalarFormatter

from backfold.data.arrays import Array
from backfold.data.columns import select_columns
from backfold.data.inputs import aligned, as_table
from backfold.data.parameter import Parameter
from backfold.errors import InputError
from backfold.posterior.circular import unwrapped
from backfold.posterior.draws import Draws
from backfold.posterior.mixture import GaussianMixture
from backfold.posterior.summary import FEWEST_DRAWS, change
from backfold.reports.style import COLOURS, Picture, choice_ticks, literal
from backfold.spaces.space import Space

MOST_SHOWN = 8
MOST_DOTS = 2000
BINS, GRID = 30, 140
CONTOURS = {0.95: 0.3, 0.68: 0.7}  # the share of the draws inside, and the shade
PRIOR, POSTERIOR, TRUTH = "0.8", COLOURS[0], COLOURS[1]


class _Axis(NamedTuple):
    """One parameter as plotted: a category's choices are 0, 1, 2 and so on. `truth` may be NaN."""

    column: Parameter
    prior: Array
    posterior: Array
    truth: float
    edges: Array

    @property
    def step(self) -> float:
        return 1 if self.column.choices else self.column.step or 0

    @property
    def is_log(self) -> bool:
        return self.column.log and self.edges[-1] > 10 * self.edges[0] > 0


def corner(draws: Draws, observation: int = 0, parameters: Sequence[str] | None = None, truth: Any = None) -> Figure:
    """Each parameter's posterior under its median and 68% interval, and each pair's 68% and 95% regions.

    `parameters` picks by names or globs. Without it, the 8 that the measurement changed most are shown.
    `truth` marks known values: a row of x, or {parameter: value}.
    """
    space, x = draws.x_space, draws.of(observation)
    true, laid_out = _truth(truth, space), unwrapped(x, space)
    varying = {column.name: index for index, column in enumerate(space.columns) if column.low < column.high}
    title = "No parameters explain this observation: do not trust this" if draws.unusual[observation] else ""
    if parameters is None:
        changes = {name: change(space.columns[i], x[:, i], draws.prior[:, i]) for name, i in varying.items()}
        changed = sorted(varying, key=lambda name: -changes[name])[:MOST_SHOWN]
        names = [name for name in varying if name in changed]
        if len(varying) > len(names):
            title = title or f"The {len(names)} best recovered of {len(varying)} parameters"
    else:
        specs = [parameters] if isinstance(parameters, str) else parameters
        names = [name for spec in specs for name in select_columns(list(varying), spec)]
    if not 0 < len(names) <= 2 * MOST_SHOWN:
        raise InputError(f"A corner plot shows 1 to {2 * MOST_SHOWN} parameters, not {len(names)}; choose some.")
    axes = [_axis(space, i, draws.prior[:, i], laid_out[:, i], true[i]) for i in map(varying.__getitem__, names)]

    count, side = len(names), 2.0 + 1.35 * len(names)
    figure = Picture(figsize=(side, side))
    margin = 1 / side
    grid = figure.add_gridspec(count, count, left=margin, bottom=margin, right=1 - margin / 4, top=1 - 0.7 * margin)
    grid.update(wspace=0.08, hspace=0.08)
    for row, down in enumerate(axes):
        for place, across in enumerate(axes[: row + 1]):
            panel = figure.add_subplot(grid[row, place])
            if place == row:
                _histograms(panel, across)
            else:
                _regions(panel, across, down)
                _label(panel, "y", down, shown=place == 0)
            _label(panel, "x", across, shown=row == count - 1)
    handles: list[Artist] = [Patch(color=PRIOR, label="prior"), Patch(color=POSTERIOR, alpha=0.7, label="posterior")]
    handles += [Line2D([], [], color=TRUTH, linewidth=1, label="true value")] * (truth is not None)
    figure.legend(handles=handles, loc="upper right", frameon=False, ncols=3 if count == 1 else 1, fontsize="small")
    figure.suptitle(title, fontsize="small", y=1 - margin / 10 if count > 1 else margin / 5)
    return figure


def _truth(given: Any, space: Space) -> Array:
    """One number for each parameter, as plotted."""
    if given is None:
        return np.full(len(space.names), np.nan)
    rows = aligned(as_table(given, "truth", len(space.names)), space.names, "truth", partial=True)
    if len(rows) != 1:
        raise InputError(f"truth must be one row of parameters, not {len(rows)}.")
    numbers = space.unscaled(space.encode(rows))[0]
    return np.array(
        [
            numbers[s] @ np.arange(len(c.choices)) if c.choices else numbers[s.start]
            for c, s in zip(space.columns, space.spans, strict=True)
        ]
    )


def _axis(space: Space, index: int, prior: Array, posterior: Array, truth: float) -> _Axis:
    column = space.columns[index]
    if column.choices:
        codes = [np.array([column.choices.index(value) for value in values]) for values in (prior, posterior)]
        return _Axis(column, codes[0], codes[1], truth, np.arange(len(column.choices) + 1) - 0.5)
    prior, posterior, limits = prior.astype(float), posterior.astype(float), (column.low, column.top)
    if space.endless[space.starts[index]]:
        period = space.periods[column.name]
        start = (posterior.min() + posterior.max() - period) / 2
        prior, truth, limits = (
            (prior - start) % period + start,
            (truth - start) % period + start,
            (start, start + period),
        )
    low, high = np.quantile(posterior, [0.002, 0.998], method="nearest").tolist()
    low, high = float(np.fmin(low, truth)), float(np.fmax(high, truth))
    if column.step:
        low, high = column.snap(np.array([low - column.step, high + column.step]))
        steps = round((high - low) / column.step) + 1
        edges = low + column.step * (np.arange(0, steps + steps // BINS + 1, steps // BINS + 1) - 0.5)
        return _Axis(column, prior, posterior, truth, edges)
    room = 0.15 * (high - low) or 0.01 * (limits[1] - limits[0])
    low, high = min(max(low - room, limits[0]), low), max(min(high + room, limits[1]), high)
    axis = _Axis(column, prior, posterior, truth, np.linspace(low, high, BINS + 1))
    return axis._replace(edges=np.geomspace(low, high, BINS + 1)) if axis.is_log else axis


def _histograms(panel: Axes, axis: _Axis) -> None:
    before, after = (np.histogram(values, axis.edges)[0] / len(values) for values in axis[1:3])
    panel.stairs(before, axis.edges, fill=True, color=PRIOR)
    panel.stairs(after, axis.edges, fill=True, color=POSTERIOR, alpha=0.7)
    panel.axvline(axis.truth, color=TRUTH, linewidth=1)
    panel.set_yticks([])
    panel.spines[["left", "top", "right"]].set_visible(False)
    if not axis.column.choices:
        panel.set_title(_interval(axis.posterior), fontsize="small", pad=4)


def _interval(values: Array) -> str:
    """The median with its distances to the 68% interval's ends, to two digits of the shorter one."""
    low, median, high = np.quantile(values, [0.16, 0.5, 0.84], method="nearest")
    if not (shortest := min(filter(None, (median - low, high - median)), default=0)):
        return f"{median:.12g}"
    power = math.floor(math.log10(max(abs(median), high - low)))
    power = power if power < -3 or power > 5 else 0
    decimals = max(1 + power - math.floor(math.log10(shortest)), 0)
    middle, up, down = (f"{value / 10.0**power:.{decimals}f}" for value in (median, high - median, median - low))
    return rf"${middle}^{{+{up}}}_{{-{down}}}" + (rf"\times 10^{{{power}}}$" if power else "$")


def _regions(panel: Axes, across: _Axis, down: _Axis) -> None:
    """Contours of a mixture fitted to the draws, which keeps a thin ridge thin, and dots for the draws outside."""
    rng, pair = np.random.default_rng(0), (across, down)
    # Dots on a grid would hide one another.
    dots = np.column_stack([a.posterior + 0.7 * a.step * (rng.random(len(a.posterior)) - 0.5) for a in pair])
    outside = dots[:MOST_DOTS]
    if len(dots) >= FEWEST_DRAWS and not (across.step or down.step) and np.ptp(dots, axis=0).all():

        def placed(values: Array) -> Array:
            return np.column_stack([_place(axis, along) for axis, along in zip(pair, values.T, strict=True)])

        mixture = GaussianMixture.simplest(placed(dots[:MOST_DOTS]), rng)
        heights = mixture.log_density(placed(dots))
        grid = np.meshgrid(*(np.interp(np.linspace(0, BINS, GRID), np.arange(BINS + 1), a.edges) for a in pair))
        density = mixture.log_density(placed(np.reshape(grid, (2, -1)).T)).reshape(GRID, GRID)
        levels = np.quantile(heights, [1 - share for share in CONTOURS]) + np.array([0, 1e-9])
        shades = [to_rgba(POSTERIOR, shade) for shade in CONTOURS.values()]
        panel.contourf(*grid, density, [*levels, max(density.max(), levels[-1]) + 1], colors=shades)
        # A region finer than the grid has no outline, so there the dots stay.
        if (density > levels[-1]).sum() > GRID / 2:
            outside = dots[heights < levels[0]][: MOST_DOTS // 10]
    panel.plot(*outside.T, ".", color=POSTERIOR, alpha=0.4, markersize=2.5, markeredgewidth=0, rasterized=True)
    panel.axvline(across.truth, color=TRUTH, linewidth=0.8)
    panel.axhline(down.truth, color=TRUTH, linewidth=0.8)


def _place(axis: _Axis, values: Array) -> Array:
    """0 at the panel's start and 1 at its end."""
    values, (low, high) = (np.log(part) if axis.is_log else part for part in (values, axis.edges[[0, -1]]))
    return (values - low) / (high - low)


def _label(panel: Axes, side: str, axis: _Axis, shown: bool) -> None:
    ruler, column = panel.xaxis if side == "x" else panel.yaxis, axis.column
    panel.set(**({f"{side}scale": "log"} if axis.is_log else {}), **{f"{side}lim": axis.edges[[0, -1]]})
    if column.choices:
        ruler.set_ticks(*choice_ticks(column))
    elif axis.is_log:
        ruler.set_minor_formatter(NullFormatter())
    else:
        ruler.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=column.step == 1))
        ruler.set_major_formatter(ScalarFormatter(useOffset=bool(abs(axis.edges[0]) > 1e5 * np.ptp(axis.edges))))
    ruler.set_tick_params(which="both", labelsize="x-small", label1On=shown, rotation=45 if side == "x" else 0)
    ruler.get_offset_text().set(visible=shown, fontsize="x-small")
    if shown:
        ruler.set_label_text(literal(column.name), fontsize="small")
