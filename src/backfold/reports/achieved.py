"""The figure of what was asked against what the designs give."""

from dataclasses import replace

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from backfold.data.arrays import Array
from backfold.learning.defaults import default_torch
from backfold.model.designs import Designs
from backfold.model.model import Model
from backfold.reports.cases import MOST_EXAMPLES, WORDS, Case, cases_of, evenly, examples, target_name
from backfold.reports.limits import Limits, Mark, limits_of
from backfold.reports.outputs import Trace, mean_square, numbers, parity
from backfold.reports.style import COLOURS, INK, Picture, choice_ticks, legend, literal, panels, rank_colour
from backfold.search.response import Response
from backfold.surrogates.validation import HEAVY_QUANTILE

MOST_CURVES = 4
MOST_SINGLES = 6
MOST_SIDE_BY_SIDE = 12
MOST_POINTS = 5000
MOST_DESIGNS = 4
RANGE, LIMIT = "#d5eddf", "#1b7a4b"
INTERVAL = "90% interval"


@default_torch()
def target_against_achieved(model: Model, designs: Designs) -> Figure:
    """What was asked, and what the designs give, with the recommended one's 90% interval."""
    cases = cases_of(model, designs)
    case_of = {row: case for case in cases for row in case.rows}
    shown = [row for case in examples(cases) for row in evenly(case.rows, MOST_EXAMPLES // min(len(cases), 4))]
    rows = np.union1d(evenly(np.arange(len(designs)), MOST_POINTS), shown)
    best = rows, [case_of[row].best for row in rows]
    x, y = numbers(model.x_space, designs.x[best]), numbers(model.y_space, designs.y[best])
    curves, singles = _chosen(limits_of(designs.question, rows), x, y)

    figure, curve_axes, single_axes = _layout(len(curves) * len(shown), len(singles))
    for panel, (limits, row) in zip(curve_axes, [(each, row) for each in curves for row in shown], strict=True):
        case = case_of[row]
        _draw_curve(panel, limits, int(rows.searchsorted(row)), case, row)
        if case.needs_title or designs.question.conditions:
            verdict = "" if designs.question.conditions else f": {WORDS[case.verdict]}"
            panel.set_title(literal(target_name(designs, row), 44) + verdict, fontsize="medium")
    for panel, limits in zip(single_axes, singles, strict=True):
        if len(designs) <= MOST_SIDE_BY_SIDE:
            _draw_side_by_side(panel, limits, [case_of[row] for row in rows])
        else:
            _draw_many(panel, limits, limits.trace(x, y)[:, 0])
        panel.set_title(limits.trace.label, fontsize="medium")
    legend(figure)
    return figure


def _chosen(found: list[Limits], x: Array, y: Array) -> tuple[list[Limits], list[Limits]]:
    """The curves that matter, with both parts of a complex one, and the single values that are missed by most."""

    def miss(limits: Limits) -> float:
        values = limits.trace(x, y)[:, 0]
        nearest = _nearest(limits, values)
        misses = limits.trace.near(values, nearest) - nearest
        return float(mean_square(misses, 0) / (mean_square(values, 0) or 1))

    curves = [each for each in found if each.trace.formula.axis is not None]
    singles = [each for each in found if each not in curves]
    wanted = {each.trace.columns for each in found if each.matters}
    if wanted:
        singles = [each for each in singles if each.trace.columns in wanted]
        used = frozenset().union(*(each.trace.formula.names for each in found if each.matters))
        curves = [each for each in curves if each.trace.formula.names & used]
    worst = sorted(singles, key=lambda each: (not each.matters, -miss(each)))[:MOST_SINGLES]
    first = sorted(curves, key=lambda each: not each.matters)[:MOST_CURVES]
    return first, [each for each in singles if each in worst]


def _layout(curves: int, singles: int) -> tuple[Figure, list[Axes], list[Axes]]:
    """Wide panels for curves, over narrow ones for single values."""
    if not curves:
        figure, axes = panels(singles)
        return figure, [], axes
    across = min(curves, 2)
    above, below = -(-curves // across), -(-singles // 3)
    heights = [3.6 if curves == 1 else 2.9] * above + [2.4] * below
    figure = Picture(figsize=(10, sum(heights) + 0.5), layout="constrained")
    grid = figure.add_gridspec(len(heights), 1, height_ratios=heights)
    wide, narrow = (
        [figure.add_subplot(lines[index // width][index % width]) for index in range(count)]
        for count, width, lines in (
            (curves, across, [grid[line].subgridspec(1, across) for line in range(above)]),
            (singles, 3, [grid[above + line].subgridspec(1, 3) for line in range(below)]),
        )
    )
    for panel in wide + narrow:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize="small")
    return figure, wide, narrow


def _values(trace: Trace, case: Case, row: int) -> tuple[Array, Array]:
    """The values (designs, points), the recommended design's first, and its reach (2, points) down and up."""
    designs, model, ranks = (
        case.designs,
        case.designs.question.model,
        case.order[: 1 if case.is_front else MOST_DESIGNS],
    )
    values = trace(numbers(model.x_space, designs.x[row, ranks]), numbers(model.y_space, designs.y[row, ranks]))
    if designs.simulated or trace.category:
        return values, np.zeros((2, values.shape[1]))
    if not trace.derived:
        outputs = case.judgement.outputs[:, case.rows == row, case.best][:, 0, trace.columns].astype(complex).real
        return values, abs(outputs[1:] - outputs[0])
    response = Response(model.surrogate, model.y_space, model.validation, [trace.formula])
    x = torch.from_numpy(model.x_space.encode(designs.x[row, ranks[:1]])).float()[None]
    variance = replace(designs.question.setting(row), response=response).wary(x)[0].variance
    reach = HEAVY_QUANTILE * variance[0, :, model.y_space.width :].sqrt() * response.scale
    return values, reach.numpy().repeat(2, 0)


def _middle(ends: Array) -> Array:
    return (np.fmin(*ends) + np.fmax(*ends)) / 2


def _nearest(limits: Limits, values: Array) -> Array:
    """The allowed values that are nearest to those (targets,) of a single trace."""
    ends = limits.ends[..., 0]
    values = limits.trace.near(values, _middle(ends))
    return np.where(np.isnan(ends).all(0), np.nan, np.fmin(np.fmax(values, ends[0]), ends[1]))


def _draw_curve(axes: Axes, limits: Limits, place: int, case: Case, row: int) -> None:
    trace, axis, ends = limits.trace, limits.trace.axis, limits.ends[:, place]
    values, reach = _values(trace, case, row)
    middle, best = _middle(ends), trace.unwrapped(values[0])
    first = np.isfinite(middle).argmax()  # a periodic curve is drawn in the turn of its first limit
    best = best + np.nan_to_num(trace.near(best, middle) - best)[first]
    values, (low, high) = trace.near(values, best), ends + np.nan_to_num(trace.near(middle, best) - middle)
    if (exact := low == high).any():
        marker = "." if (exact & ~np.roll(exact, 1) & ~np.roll(exact, -1)).any() else ""
        axes.plot(axis, np.where(exact, low, np.nan), color=INK, linewidth=3, marker=marker, label="target")
    for order, line in enumerate(values):
        width, label = 0.8 if order else 1.7, _label(case, order)
        axes.plot(axis, line, color=rank_colour(order), linewidth=width, zorder=3 - order / 10, label=label)
    if reach.any():
        band = values[0] - reach[0], values[0] + reach[1]
        axes.fill_between(axis, *band, color=rank_colour(0), alpha=0.25, linewidth=0, zorder=1, label=INTERVAL)
    for mark in limits.marks:
        _draw_mark(axes, mark, mark.ends[:, place], axis[mark.points], values[0, mark.points])
    trace.frame(axes)
    _shade(axes, axis, low, high, is_curve=True)


def _label(case: Case, order: int) -> str:
    """A legend serves all targets, so it has verdicts only if there is one design to find."""
    if case.is_front:
        return "recommended"
    is_flagged = len(case.rows) == len(case.designs) and order > 0 and case.verdicts[order] != "yes"
    return f"design {order + 1}" + f" ({WORDS[case.verdicts[order]]})" * bool(is_flagged)


def _draw_mark(axes: Axes, mark: Mark, ends: Array, axis: Array, values: Array) -> None:
    """A place is a line up, a level a line along the band, and a width a bar at half the peak's height."""
    for end in np.unique(ends[np.isfinite(ends)]):
        label = f"{mark.function} asked for"
        if mark.function in ("argmax", "argmin"):
            axes.axvline(end, color=LIMIT, linestyle=":", label=label)
        elif mark.function == "fwhm":
            top = axis[values.argmax()]
            axes.plot([top - end / 2, top + end / 2], [values.max() / 2] * 2, "|-", color=LIMIT, label=label)
        elif mark.function != "sum":
            axes.plot(axis[[0, -1]], [end, end], "--", color=LIMIT, label=label)


def _draw_side_by_side(axes: Axes, limits: Limits, cases: list[Case]) -> None:
    trace, (low, high), places = limits.trace, limits.ends[..., 0], np.arange(len(cases))
    found = [_values(trace, case, row) for row, case in enumerate(cases)]
    values, reach = (np.concatenate(part, 1) for part in zip(*found, strict=True))
    values = trace.near(values, np.where(np.isnan(middle := _middle(limits.ends[..., 0])), values[0], middle))
    trace.scale(axes.set_yscale)
    if (exact := low == high).any():
        axes.hlines(low[exact], places[exact] - 0.4, places[exact] + 0.4, color=INK, label="target")
    shifts = 0.6 * ((np.arange(len(values)) + 0.5) / len(values) - 0.5)
    for order, line in enumerate(values):
        axes.plot(places + shifts[order], line, "o", color=rank_colour(order), ms=4, label=_label(cases[0], order))
    if reach.any():
        ends = values[0] - reach[0], values[0] + reach[1]
        axes.vlines(places + shifts[0], *ends, color=rank_colour(0), alpha=0.25, linewidth=7, label=INTERVAL)
    names = [literal(target_name(cases[0].designs, row).removeprefix("Target ")) for row in range(len(cases))]
    crowded = max(map(len, names)) * len(names) > 30
    axes.set_xticks(places, names, rotation=30 * crowded, ha="right" if crowded else "center")
    axes.set(xlim=(-0.6, len(cases) - 0.4), xlabel="target" * names[-1].isdigit())
    axes.xaxis.set_visible(len(cases) > 1)
    if trace.category:
        axes.set_yticks(*choice_ticks(trace.category))
        axes.set_ylim(-0.5, len(trace.category.choices) - 0.5)
    _shade(axes, places, low, high, is_curve=False)


def _draw_many(axes: Axes, limits: Limits, values: Array) -> None:
    if np.isnan(limits.ends).all():
        axes.hist(values[np.isfinite(values)], bins=20, color=COLOURS[0])
        axes.set(xlabel="achieved", ylabel="targets")
    else:
        parity(axes, limits.trace, _nearest(limits, values), values)
        exact = np.array_equal(limits.ends[0], limits.ends[1], equal_nan=True)
        axes.set(xlabel="target" if exact else "nearest value in the target's range", ylabel="best design")


def _shade(axes: Axes, places: Array, low: Array, high: Array, is_curve: bool) -> None:
    """Ranges, behind what is drawn already. An open end runs to the edge of the plot."""
    ranged = ~(np.isnan(low) & np.isnan(high)) & (low != high)
    if not ranged.any():
        return
    # A range on a curve ends at its last point, but a lone point needs some width to be seen.
    halves = np.gradient(places) / 2 if is_curve and len(places) > 1 else np.full(len(places), 0.4)
    before, after = (np.pad(ranged, 1)[start : start + len(ranged)] & is_curve for start in (0, 2))
    lone = ~(before | after)
    edges = np.column_stack([places - halves * (before | lone), *[places + halves * (after | lone)] * 2]).ravel()
    where = np.column_stack([ranged, ranged, ranged & after]).ravel()  # the third edge joins a point to the next
    for end in low, high:
        axes.plot(edges, np.where(where, end.repeat(3), np.nan), color=LIMIT, linewidth=1.4, zorder=2)
    axes.margins(y=0.1)
    bottom, top = axes.get_ylim()
    lower, upper = np.nan_to_num(low, nan=bottom).repeat(3), np.nan_to_num(high, nan=top).repeat(3)
    axes.fill_between(edges, lower, upper, where, color=RANGE, linewidth=0, zorder=0, label="allowed")
    axes.set_ylim(bottom, top)
