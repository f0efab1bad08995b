"""The figures that compare designs: how their parameters differ, and what each objective costs in the others."""

from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from backfold.data.parameter import Parameter
from backfold.errors import InputError
from backfold.model.designs import Designs
from backfold.model.model import Model
from backfold.reports.cases import WORDS, Case, cases_of, examples
from backfold.reports.style import COLOURS, FAINT, INK, choice_ticks, legend, literal, panels, rank_colour, rounded

MOST_PARAMETERS = 12
MOST_COLOURED = 5
MOST_NUMBERED = 30
MARKERS = {"yes": "o", "unsure": "^", "no": "X"}


def distinct_solutions(model: Model, designs: Designs) -> Figure:
    """Each design as a line through its parameters, every one drawn between its bounds."""
    space, cases = model.x_space, examples(cases_of(model, designs))
    coordinates = space.encode(designs.x[[case.rows[0] for case in cases]])
    lower, upper = space.box[:, space.starts]
    heights = np.where(
        upper > lower, (coordinates[..., space.starts] - lower) / np.where(upper > lower, upper - lower, 1), 0.5
    )
    for index, (column, span) in enumerate(zip(space.columns, space.spans, strict=True)):
        if column.choices:
            heights[..., index] = (coordinates[..., span].argmax(-1) + 0.5) / len(column.choices)
    by_spread = np.argsort(-np.ptp(heights, axis=1).mean(axis=0), kind="stable")
    shown = sorted([i for i in by_spread if space.names[i] not in designs.question.conditions][:MOST_PARAMETERS])
    figure, axes = panels(len(cases), 2 if len(shown) <= 8 else 1, (5 if len(shown) <= 8 < 8 * len(cases) else 10, 2.9))
    coloured = 1 if cases[0].is_front else MOST_COLOURED
    for panel, case, lines in zip(axes, cases, heights[..., shown], strict=True):
        for order, line in enumerate(lines[case.order]):
            colour = rank_colour(order) if order < coloured else FAINT
            label = "other designs" if order >= coloured else "recommended" if coloured == 1 else f"design {order + 1}"
            width = 1 if order else 2
            panel.plot(line, "o-", color=colour, linewidth=width, ms=4, zorder=2 + 1 / (1 + order), label=label)
        _draw_bounds(panel, [space.columns[index] for index in shown])
        panel.set_title(literal(case.name, 44) * case.needs_title, fontsize="medium")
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


def pareto_front(model: Model, designs: Designs) -> Figure:
    """Each pair of objectives against each other, with 90% intervals and verdicts. Of three, the third is a colour."""
    objectives = designs.question.specification.objectives
    if len(objectives) < 2:
        raise InputError("A Pareto front needs designs for two or more objectives; give maximize or minimize to solve.")
    cases, pairs = examples(cases_of(model, designs)), list(combinations(range(len(objectives)), 2))
    count = len(cases) * len(pairs)
    figure, axes = panels(count, *((3, (3.7, 3.5)) if len(pairs) > 1 else (2, (5, 3.6) if count > 1 else (7.5, 4.4))))
    labels = [
        f"{literal(each.formula.text)} ({'higher' if each.sign > 0 else 'lower'} is better)" for each in objectives
    ]
    for panel, (case, pair) in zip(axes, [(case, pair) for case in cases for pair in pairs], strict=True):
        third = 3 - sum(pair) if len(objectives) == 3 else None
        _draw_front(panel, case, list(pair), third)
        panel.set(xlabel=labels[pair[0]], ylabel=labels[pair[1]])
        panel.set_title(literal(case.name, 44) * case.needs_title, fontsize="medium")
    legend(figure)
    return figure


def _draw_front(axes: Axes, case: Case, pair: list[int], third: int | None) -> None:
    values, low, high = case.objectives[..., pair].transpose(0, 2, 1)
    if not case.designs.simulated:
        axes.hlines(values[1], low[0], high[0], color=FAINT, linewidth=0.8, label="90% interval")
        axes.vlines(values[0], low[1], high[1], color=FAINT, linewidth=0.8)
    shades = Normalize()
    for verdict, marker in MARKERS.items():
        if not (chosen := case.verdicts == verdict).any():
            continue
        across, up = values[:, chosen]
        if third is None:
            axes.scatter(across, up, 30, COLOURS[verdict != "yes"], marker=marker, zorder=3, label=WORDS[verdict])
        else:
            shades.autoscale_None(np.ma.masked_invalid(colours := case.objectives[0, :, third]))
            points = axes.scatter(across, up, 30, colours[chosen], marker=marker, norm=shades, zorder=3)
            axes.scatter([], [], 30, FAINT, marker=marker, label=WORDS[verdict])
    if third is not None:
        name = literal(case.designs.question.specification.objectives[third].formula.text)
        axes.figure.colorbar(points, location="top", label=name).ax.tick_params(labelsize="small")
    axes.plot(*values[:, case.best], "o", color=INK, fillstyle="none", markersize=13, label="recommended")
    for rank, point in enumerate(values.T if values.shape[1] <= MOST_NUMBERED else ()):
        axes.annotate(str(rank + 1), point, xytext=(5, 5), textcoords="offset points", fontsize="x-small", color="0.3")
    axes.margins(0.08)
