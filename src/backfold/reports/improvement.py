"""True error against simulator calls."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from backfold.data.arrays import Array
from backfold.data.files import PathLike
from backfold.reports.saving import save_figure
from backfold.reports.style import COLOURS, panels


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
