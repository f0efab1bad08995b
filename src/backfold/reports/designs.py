"""Figures about designs: what they achieve, and how they differ."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.errors import InputError
from backfold.model.designs import Designs
from backfold.model.model import Model
from backfold.reports.outputs import arrange, as_numbers, parity, scale_like, worst_columns
from backfold.reports.style import COLOURS, FAINT, INK, SHADE, choice_ticks, legend, literal, panels, rounded

MOST_TARGETS = 4
MOST_CURVES = 2
MOST_SINGLES = 6
MOST_SIDE_BY_SIDE = 12
MOST_POINTS = 5000
MOST_PARAMETERS = 12
RANGE = "#bfe3d0"


def examples(designs: Designs) -> Array:
    """The targets that get a panel of their own: evenly spaced from the smallest error to the largest."""
    order = designs.error[:, 0].argsort(kind="stable")
    return np.sort(order[np.linspace(0, len(order) - 1, min(len(order), MOST_TARGETS)).round().astype(int)])


def target_against_achieved(model: Model, designs: Designs) -> Figure:
    """What was asked, ranges and blanks included, and what the designs give."""
    space = model.y_space
    if designs.x_space.names != model.x_names or designs.y.shape[-1] != len(model.y_names):
        raise InputError("These designs have other columns than the model; give the model that made them.")

    def coordinates(rows: Array) -> list[Array]:
        parts = designs.targets.low[rows], designs.targets.high[rows], designs.y[rows, : len(COLOURS)]
        return [space.encode(part) for part in parts]

    low, high, y = coordinates(np.arange(0, len(designs), -(-len(designs) // MOST_POINTS)))
    curves, singles = arrange(space)
    singles = worst_columns(space, singles, y[:, 0] - _nearest(y[:, 0], low, high), MOST_SINGLES)
    cases = [(curve, target) for curve in curves[:MOST_CURVES] for target in examples(designs)]
    figure, axes = panels(len(cases) + len(singles), *((2, (5, 2.9)) if cases else ()))
    for curve, target in cases:
        panel = axes.pop(0)
        _draw_curves(
            panel, curve.axis, *(as_numbers(space, part[0])[..., curve.columns] for part in coordinates(target[None]))
        )
        curve.frame(panel, space)
        panel.set_title(_title(designs, target), fontsize="medium")
    low, high, y = (as_numbers(space, part) for part in (low, high, y))
    for panel, index in zip(axes, singles, strict=True):
        ends, best = (low[:, index], high[:, index]), y[:, 0, index]
        if len(designs) <= MOST_SIDE_BY_SIDE:
            scale_like(panel.set_yscale, space, index)
            _draw_side_by_side(panel, space.columns[index], *ends, y[..., index])
        elif np.isnan(ends).all():
            panel.hist(best[np.isfinite(best)], bins=20, color=COLOURS[0])
            panel.set(xlabel="achieved, with any value allowed", ylabel="targets")
        else:
            parity(panel, space, index, _nearest(best, *ends), best)
            exact = np.array_equal(*ends, equal_nan=True)
            panel.set(xlabel="target" if exact else "nearest value in the target's range", ylabel="best design")
        panel.set_title(literal(space.names[index]), fontsize="medium")
    legend(figure)
    return figure


def _nearest(y: Array, low: Array, high: Array) -> Array:
    return np.where(np.isnan(low) & np.isnan(high), np.nan, np.fmin(np.fmax(y, low), high))


def _title(designs: Designs, target: int) -> str:
    verdict = "" if designs.reachable[target] else ", not reachable"
    return f"Target {target + 1}: MSE {designs.error[target, 0]:.2g}{verdict}"


def _draw_curves(axes: Axes, axis: Array, low: Array, high: Array, y: Array) -> None:
    if (exact := low == high).any():
        marker = "." if (exact & ~np.roll(exact, 1) & ~np.roll(exact, -1)).any() else ""
        axes.plot(axis, np.where(exact, low, np.nan), color=INK, linewidth=2.6, marker=marker, label="target")
    for rank, values in enumerate(y):
        axes.plot(axis, values, color=_colour(rank), linewidth=1, zorder=3 - rank / 10, label=f"design {rank + 1}")
    _shade(axes, axis, low, high, share=1)


def _draw_side_by_side(axes: Axes, column: Parameter, low: Array, high: Array, y: Array) -> None:
    places, count = np.arange(1, len(y) + 1), y.shape[1]
    if (exact := low == high).any():
        axes.hlines(low[exact], places[exact] - 0.4, places[exact] + 0.4, color=INK, label="target")
    for rank, values in enumerate(y.T):
        shift = 0.6 * ((rank + 0.5) / count - 0.5)
        axes.plot(places + shift, values, "o", color=_colour(rank), markersize=4, label=f"design {rank + 1}")
    axes.set(xticks=places, xlabel="target", xlim=(0.4, len(y) + 0.6))
    if column.choices:
        axes.set_yticks(*choice_ticks(column))
        axes.set_ylim(-0.5, len(column.choices) - 0.5)
    _shade(axes, places, low, high, share=0.8)


def _shade(axes: Axes, places: Array, low: Array, high: Array, share: float) -> None:
    """Ranges and blanks, behind what is drawn already. An open end runs to the edge of the plot."""
    ends = np.concatenate([low, high])
    axes.update_datalim([(places[0], end) for end in ends[np.isfinite(ends)]])
    axes.margins(y=0.1)
    bottom, top = axes.get_ylim()
    halves = share * (np.gradient(places) if len(places) > 1 else 1) / 2
    edges = np.column_stack([places - halves, places + halves, places + halves]).ravel()
    lower, upper = np.nan_to_num(low, nan=bottom).repeat(3), np.nan_to_num(high, nan=top).repeat(3)
    blank = np.isnan(low) & np.isnan(high)
    for chosen, colour, label in ((~blank & (low != high), RANGE, "target range"), (blank, SHADE, "any value")):
        if chosen.any():
            # Each point's third edge joins it to the next, where there is to be no gap.
            where = np.column_stack([chosen, chosen, chosen & (share == 1)]).ravel()
            axes.fill_between(edges, lower, upper, where, color=colour, linewidth=0, zorder=0, label=label)
    axes.set_ylim(bottom, top)


def _colour(rank: int) -> str:
    return COLOURS[(1, 0, 2, 3, 4, 5)[rank]] if rank < len(COLOURS) else FAINT


def distinct_solutions(model: Model, designs: Designs) -> Figure:
    """Each design as a line through its parameters, every one drawn between its bounds."""
    space, targets = model.x_space, examples(designs)
    coordinates = space.encode(designs.x[targets])
    starts = [span.start for span in space.spans]
    lower, upper = space.box[:, starts]
    heights = np.where(
        upper > lower, (coordinates[..., starts] - lower) / np.where(upper > lower, upper - lower, 1), 0.5
    )
    for index, (column, span) in enumerate(zip(space.columns, space.spans, strict=True)):
        if column.choices:
            heights[..., index] = (coordinates[..., span].argmax(-1) + 0.5) / len(column.choices)
    shown = np.sort(np.argsort(-np.ptp(heights, axis=1).mean(axis=0), kind="stable")[:MOST_PARAMETERS])
    figure, axes = panels(len(targets), 2 if len(shown) <= 8 else 1, (5 if len(shown) <= 8 else 10, 2.9))
    for panel, target, lines in zip(axes, targets, heights[..., shown], strict=True):
        for rank, line in enumerate(lines):
            label = f"design {rank + 1}" if rank < len(COLOURS) else "others"
            panel.plot(line, "o-", color=_colour(rank), markersize=4, zorder=2 + 1 / (1 + rank), label=label)
        _draw_bounds(panel, [space.columns[index] for index in shown])
        panel.set_title(_title(designs, target), fontsize="medium")
    legend(figure)
    return figure


def _draw_bounds(axes: Axes, columns: list[Parameter]) -> None:
    axes.vlines(range(len(columns)), 0, 1, color=FAINT, linewidth=0.8)
    for place, column in enumerate(columns):
        for position, label in zip(*choice_ticks(column), strict=True):
            axes.text(place + 0.05, (position + 0.5) / len(column.choices), label, fontsize="x-small", va="bottom")
        bounds = [] if column.choices else rounded([column.low, column.top], 3)
        for height, bound in zip((-0.08, 1.08), bounds, strict=False):
            axes.text(place, height, bound, fontsize="x-small", color="0.4", ha="center", va="center")
    names = [literal(column.name) for column in columns]
    crowded = max(map(len, names)) * len(names) > 50
    axes.set_xticks(range(len(names)), names, rotation=25 * crowded, ha="right" if crowded else "center")
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(-0.15, 1.15), yticks=[])
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
