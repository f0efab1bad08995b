"""Figures of posteriors: the corner plot and the calibration curve."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from backfold.data.arrays import Array
from backfold.data.columns import select_columns
from backfold.data.parameter import Parameter
from backfold.errors import InputError
from backfold.posterior.draws import Draws
from backfold.reports.style import COLOURS, FAINT, Picture, choice_ticks, literal
from backfold.studies.diagnostics import Diagnostics

MOST_SHOWN = 8
MOST_DOTS = 2000
BINS = 40
PRIOR, POSTERIOR = "0.8", COLOURS[0]


class _Axis(NamedTuple):
    """One parameter as plotted: a category's choices are 0, 1, 2 and so on."""

    column: Parameter
    prior: Array
    posterior: Array
    edges: Array


def corner(draws: Draws, observation: int = 0, parameters: Sequence[str] | None = None) -> Figure:
    """Each parameter's posterior and each pair's draws, with the prior in grey behind them.

    `parameters` picks by names or globs. Without it, the 8 that the measurement changed most are shown.
    """
    space, x = draws.x_space, draws.of(observation)
    axes = {c.name: _axis(c, draws.prior[:, i], x[:, i]) for i, c in enumerate(space.columns) if c.low < c.high}
    title = "Unlike the training runs: do not trust this" if draws.unusual[observation] else ""
    if parameters is None:
        changed = sorted(axes, key=lambda name: -_change(axes[name]))[:MOST_SHOWN]
        names = [name for name in axes if name in changed]
        title = title or (
            f"The {len(names)} best recovered of {len(axes)} parameters" if len(axes) > len(names) else ""
        )
    else:
        specs = [parameters] if isinstance(parameters, str) else parameters
        names = [name for spec in specs for name in select_columns(list(axes), spec)]
    if not 0 < len(names) <= 2 * MOST_SHOWN:
        raise InputError(f"A corner plot shows 1 to {2 * MOST_SHOWN} parameters, not {len(names)}; choose some.")

    count, side = len(names), 2.0 + 1.35 * len(names)
    figure = Picture(figsize=(side, side))
    margin = 1 / side
    grid = figure.add_gridspec(count, count, left=margin, bottom=margin, right=1 - margin / 5, top=1 - margin / 2)
    grid.update(wspace=0.08, hspace=0.08)
    for row, down in enumerate(axes[name] for name in names):
        for place, across in enumerate(axes[name] for name in names[: row + 1]):
            panel = figure.add_subplot(grid[row, place])
            if place == row:
                _histograms(panel, across)
            else:
                _dots(panel, across, down)
                _label(panel, "y", down, shown=place == 0)
            _label(panel, "x", across, shown=row == count - 1)
    handles = [Patch(color=PRIOR, label="prior"), Patch(color=POSTERIOR, label="posterior")]
    figure.legend(handles=handles, loc="upper right", frameon=False, ncols=2 if count == 1 else 1)
    figure.suptitle(title, fontsize="medium", y=1 - margin / 4 if count > 1 else margin / 5)
    return figure


def calibration(diagnostics: Diagnostics) -> Figure:
    """How often intervals hold the truth, against how often they claim to. Below zero they are too narrow."""
    figure = Picture(figsize=(7.5, 4), layout="constrained")
    panel, levels = figure.subplots(), diagnostics.levels
    chance = 200 * np.sqrt(levels * (1 - levels) / diagnostics.rows)
    handles: list[Artist] = [panel.fill_between(100 * levels, -chance, chance, color="0.9", linewidth=0)]
    labels = ["chance (95%)"]
    panel.axhline(0, color="0.4", linewidth=0.8)
    for rank, index in enumerate((-diagnostics.calibration_errors).argsort()):
        style = {"color": COLOURS[rank]} if rank < len(COLOURS) else {"color": FAINT, "zorder": 1.5}
        (line,) = panel.plot(100 * levels, 100 * (diagnostics.coverage[index] - levels), linewidth=1, **style)
        if rank < len(COLOURS):
            handles.append(line)
            labels.append(diagnostics.names[index])
    panel.set(xlim=(0, 100), xlabel="claimed probability of the interval, %", ylabel="coverage - claim, points")
    panel.set_title(f"Calibration error {diagnostics.calibration_error:.1%} on {diagnostics.rows:,} runs")
    legend = figure.legend(handles, [" "] * len(labels), loc="outside right upper", frameon=False, fontsize="small")
    # Set afterwards, because a legend drops labels that begin with an underscore.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(literal(label))
    return figure


def _axis(column: Parameter, prior: Array, posterior: Array) -> _Axis:
    if column.choices:
        codes = [np.array([column.choices.index(value) for value in values]) for values in (prior, posterior)]
        return _Axis(column, codes[0], codes[1], np.arange(len(column.choices) + 1) - 0.5)
    prior, posterior = prior.astype(float), posterior.astype(float)
    low, high = min(prior.min(), posterior.min()), max(prior.max(), posterior.max())
    if column.step and not column.log:
        steps = round((high - low) / column.step) + 1
        edges = low + column.step * (np.arange(0, steps + steps // BINS + 1, steps // BINS + 1) - 0.5)
    else:
        edges = (np.geomspace if column.log else np.linspace)(low, high, BINS + 1)
    return _Axis(column, prior, posterior, edges)


def _change(axis: _Axis) -> float:
    before, after = (np.histogram(values, axis.edges)[0].cumsum() / len(values) for values in axis[1:3])
    return float(abs(before - after).max())


def _histograms(panel: Axes, axis: _Axis) -> None:
    before, after = (np.histogram(values, axis.edges)[0] / len(values) for values in axis[1:3])
    panel.stairs(before, axis.edges, fill=True, color=PRIOR)
    panel.stairs(after, axis.edges, fill=True, color=POSTERIOR, alpha=0.7)
    panel.set_yticks([])
    panel.spines[["left", "top", "right"]].set_visible(False)


def _dots(panel: Axes, across: _Axis, down: _Axis) -> None:
    rng = np.random.default_rng(0)

    def spread(values: Array, column: Parameter) -> Array:
        """Dots on a grid would hide one another."""
        step = 1 if column.choices else column.step or 0
        return values[:MOST_DOTS] + 0.7 * step * (rng.random(len(values[:MOST_DOTS])) - 0.5)

    for part, colour, alpha in (("prior", PRIOR, 1), ("posterior", POSTERIOR, 0.35)):
        dots = (spread(getattr(axis, part), axis.column) for axis in (across, down))
        panel.plot(*dots, ".", color=colour, alpha=alpha, markersize=3, markeredgewidth=0, rasterized=True)


def _label(panel: Axes, side: str, axis: _Axis, shown: bool) -> None:
    ruler, column = panel.xaxis if side == "x" else panel.yaxis, axis.column
    panel.set(**({f"{side}scale": "log"} if column.log else {}), **{f"{side}lim": axis.edges[[0, -1]]})
    if column.choices:
        ruler.set_ticks(*choice_ticks(column))
    elif not column.log:
        ruler.set_major_locator(MaxNLocator(3, integer=column.step == 1))
    ruler.set_tick_params(which="both", labelsize="small", label1On=shown)
    ruler.get_offset_text().set_visible(shown)
    if shown:
        ruler.set_label_text(literal(column.name), fontsize="small")
