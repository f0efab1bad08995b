"""A search's progress against simulator calls."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from backfold.data.arrays import Array
from backfold.data.files import PathLike
from backfold.reports.saving import save_figure
from backfold.reports.style import COLOURS, literal, panels

if TYPE_CHECKING:
    from backfold.optimization import Improvement


def plot_search(result: Improvement, path: PathLike) -> Figure:
    """The errors of the targets; with one objective its value in every call, and with several their front."""
    names = [literal(objective.formula.text) for objective in result.designs.question.specification.objectives]
    if not names:
        return plot_improvement({"errors": result.errors}, path)
    figure, (axes,) = panels(1, size=(7.5, 4))
    axes.set_prop_cycle(color=COLOURS)
    if len(names) > 1:
        for front in result.designs.objectives:
            axes.plot(front[:, 0], front[:, 1], "o")
        axes.set(xlabel=names[0], ylabel=names[1])
    else:
        for _, calls in result.history.groupby("target"):
            (line,) = axes.step(calls["call"], calls["best_objective"], where="post")
            axes.plot(calls["call"], calls["objective"], ".", color=line.get_color(), alpha=0.4)
        axes.set(xlabel="Simulator calls", ylabel=names[0])
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    title = "The best trade-offs among the runs" if len(names) > 1 else "Every run, and the best that keeps all limits"
    axes.set_title(title, loc="left", fontsize="medium")
    axes.grid(alpha=0.25)
    save_figure(figure, path)
    return figure


def plot_improvement(curves: Mapping[str, Array], path: PathLike | None = None) -> Figure:
    """The median and quartiles over targets of each named table of errors (targets, calls). Saved if `path` is given.

    A logarithmic axis has no 0, so an exact hit is drawn on the lower edge.
    """
    quartiles = {name: np.quantile(e, [0.25, 0.5, 0.75], axis=0, method="nearest") for name, e in curves.items()}
    shown = np.concatenate([levels.ravel() for levels in quartiles.values()])
    shown = shown[np.isfinite(shown) & (shown > 0)]
    bottom, top = (shown.min() / 5, shown.max() * 5) if len(shown) else (0.1, 1)

    figure, (axes,) = panels(1, size=(7.5, 4))
    axes.set_prop_cycle(color=COLOURS)
    for name, levels in quartiles.items():
        low, median, high = levels.clip(bottom, top)
        calls = np.arange(1, len(median) + 1)
        (line,) = axes.plot(calls, median, ".-", label=name, clip_on=False)
        axes.fill_between(calls, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
    axes.set(xlabel="Simulator calls per target", ylabel="True mean squared error", yscale="log", ylim=(bottom, top))
    axes.set_title("The best design so far: median and quartiles over targets", loc="left", fontsize="medium")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(alpha=0.25)
    if len(curves) > 1:
        figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")
    if path is not None:
        save_figure(figure, path)
    return figure
