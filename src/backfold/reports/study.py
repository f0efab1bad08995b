"""The figures of a benchmark study: the MMN paper's Figures 3, 4 and 5, and the manifolds over a surface."""

from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from backfold import problems
from backfold.data.files import PathLike
from backfold.reports.saving import save_figure
from backfold.reports.style import COLOURS, FAINT, INK, legend, panels
from backfold.studies.bench import Results

_COLOURS = (*COLOURS, FAINT)
_MARKERS = "osD^v<>PX*"


def save_figures(results: Results, folder: PathLike) -> None:
    """Write each figure that the results have data for, and remove those of an earlier study that they lack."""
    figures = {
        "study-proposals.png": plot_proposals(results),
        "study-manifolds.png": plot_sweep(results, "manifolds"),
        "study-generated.png": plot_sweep(results, "generated"),
        "study-surface.png": plot_surface(results),
    }
    for name, figure in figures.items():
        if figure is None:
            Path(folder, name).unlink(missing_ok=True)
        else:
            save_figure(figure, Path(folder, name), dpi=90)


def plot_proposals(results: Results) -> Figure:
    """Each method's error against the number of proposals, a panel for each problem."""
    figure, grid = panels(len(results.problems), across=2, size=(4.6, 3.6))
    for problem, axes in zip(results.problems, grid, strict=True):
        ticks: set[float] = set()
        for index, (label, (method, refined)) in enumerate(results.entries().items()):
            errors = results.errors(problem, method, refined)
            axes.loglog(
                list(errors),
                list(errors.values()),
                color=INK if method == "mmn" else _COLOURS[index % len(_COLOURS)],
                linestyle=":" if refined else "-" if method == "mmn" else "--",
                marker=_MARKERS[index % len(_MARKERS)],
                markersize=4,
                label=label,
            )
            ticks.update(errors)
        axes.set(title=problem, xlabel="Proposals, T", ylabel="Re-simulation MSE")
        _tick_at(axes, sorted(ticks))
    legend(figure)
    return figure


def plot_sweep(results: Results, sweep: str) -> Figure | None:
    """The error along a sweep, relative to its first point: one manifold, or training on the runs."""
    if not any(cell.sweep == sweep for cell in results.cells):
        return None
    figure, (axes,) = panels(1, size=(6.4, 3.8))
    axes.set_prop_cycle(color=COLOURS)
    axes.axhline(1, color=FAINT, linewidth=1)
    for problem, marker in zip(results.problems, _MARKERS, strict=False):
        errors = results.sweep(problem, sweep)
        values = [value for value in errors if value]
        axes.loglog(values, [errors[value] / errors[min(errors)] for value in values], marker=marker, label=problem)
    if sweep == "manifolds":
        axes.set(xlabel="Manifolds, K", ylabel="MSE relative to one manifold")
    else:
        axes.set(xlabel="Generated points, as a multiple of the runs", ylabel="MSE relative to training on the runs")
    _tick_at(axes, values)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
    legend(figure)
    return figure


def plot_surface(results: Results) -> Figure | None:
    """Where each manifold puts its designs as the target sweeps its range, over the true y of two parameters."""
    cell = next((cell for cell in results.cells if cell.manifolds), None)
    if cell is None or cell.manifolds is None:
        return None
    problem = problems.get(cell.problem)
    first, second = (np.linspace(parameter.low, parameter.high, 150) for parameter in problem.parameters)
    surface = problem.simulate(np.stack(np.meshgrid(first, second), -1))[..., 0]

    figure, (axes,) = panels(1, size=(6.4, 5.4))
    shades = axes.contourf(first, second, surface, levels=8, cmap="Greys_r", alpha=0.45)
    figure.colorbar(shades, label=problem.y_names[0])
    chosen = np.array(cell.manifolds["chosen"])
    for index, (x, colour) in enumerate(zip(np.array(cell.manifolds["x"]), cycle(COLOURS))):
        axes.plot(*x.T, color=colour, linewidth=1.5, label=f"Manifold {index + 1}")
        axes.plot(*x[chosen == index].T, "o", color=colour, markersize=3.5)
    axes.set(xlabel=problem.x_names[0], ylabel=problem.x_names[1], aspect="equal")
    axes.set_title(f"{cell.problem}: dots are the designs that the forward model chose", fontsize="medium")
    legend(figure)
    return figure


def _tick_at(axes: Axes, values: list[float]) -> None:
    axes.set_xticks(values, [f"{value:g}" for value in values])
    axes.set_xticks([], minor=True)
