"""Spectra from analytic continuation: beside the residuals of their fit, as a map over cases, or as a matrix."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from pandas.api.types import is_numeric_dtype

from backfold.continuation import LeastSquares, MatrixSpectrum, Poles, Spectrum
from backfold.continuation.data.axis import Axis
from backfold.continuation.data.inversion import cell_edges
from backfold.data.arrays import Array
from backfold.data.files import PathLike
from backfold.reports.saving import save_figure
from backfold.reports.style import COLOURS, FAINT, SHADE, Picture, literal

_MOST_ROWS = 8


def plot_spectra(spectra: Spectrum | MatrixSpectrum | Sequence[Spectrum], path: PathLike | None = None) -> Figure:
    """The solvers' answers to the same data: a row for each case, or a map if there are many. Saved to `path`."""
    if isinstance(spectra, MatrixSpectrum):
        figure = _matrix(spectra)
    else:
        answers = [spectra] if isinstance(spectra, Spectrum) else list(spectra)
        figure = _rows(answers) if len(answers[0].problem) <= _MOST_ROWS else _maps(answers)
    if path is not None:
        save_figure(figure, path)
    return figure


def _rows(answers: list[Spectrum]) -> Figure:
    cases = len(answers[0].problem)
    figure = Picture(figsize=(10, 0.6 + 3 * cases), layout="constrained")
    for case, (left, right) in enumerate(figure.subplots(cases, 2, squeeze=False, width_ratios=(3, 2))):
        _draw_spectra(left, answers, case)
        _draw_residuals(right, answers, case)
        if (labels := answers[0].labels) is not None:
            names = (f"{literal(str(name))} = {literal(column.iloc[case])}" for name, column in labels.items())
            left.set_title(", ".join(names), loc="left")
        elif cases > 1:
            left.set_title(f"Case {case + 1}", loc="left")
    return figure


def _maps(answers: list[Spectrum]) -> Figure:
    """The spectrum as a colour, over the cases and omega."""
    figure = Picture(figsize=(8, 0.5 + 4 * len(answers)), layout="constrained")
    for axes, answer in zip(figure.subplots(len(answers), squeeze=False)[:, 0], answers, strict=True):
        places = _draw_case_axis(axes, answer)
        order, top = np.argsort(places), np.quantile(np.abs(answer.spectrum).max(axis=1), 0.9)
        colours, bottom = ("RdBu_r", -top) if answer.problem.signed else ("magma", 0)
        edges = cell_edges(places[order]), answer.problem.edges
        image = axes.pcolormesh(*edges, answer.spectrum[order].T, cmap=colours, vmin=bottom, vmax=top, rasterized=True)
        figure.colorbar(image, label=_quantity(answer.problem.measurement.axis, answer.hartree), extend="max")
        axes.set(ylabel=r"$\omega$", ylim=_occupied(answer.omega, answer.spectrum))
        fit = rf"$\chi^2$ = {answer.chi2.min():.0f} to {answer.chi2.max():.0f} for {answer.points} points"
        axes.set_title(f"{answer.method.name}, {fit}", loc="left")
    return figure


def _draw_case_axis(axes: Axes, answer: Spectrum) -> Array:
    """Where each case stands: at its label if that is a number of its own, and otherwise in order."""
    labels, order = answer.labels, np.arange(1, len(answer.problem) + 1)
    if labels is None:
        axes.set_xlabel("case")
        return order
    axes.set_xlabel(", ".join(literal(str(name)) for name in labels))
    if labels.shape[1] == 1 and is_numeric_dtype(first := labels.iloc[:, 0]) and first.is_unique:
        return first.to_numpy(dtype=float)
    ticks = [int(tick) for tick in MaxNLocator(7, integer=True).tick_values(0, len(order)) if 0 <= tick < len(order)]
    texts = [
        [literal(f"{cell:.3g}" if isinstance(cell, float) else cell) for cell in labels.iloc[row]] for row in ticks
    ]
    axes.set_xticks(order[ticks], [", ".join(cells) for cells in texts])
    return order


def _matrix(answer: MatrixSpectrum) -> Figure:
    """A panel for each element on or above the diagonal."""
    size = len(answer.spectrum)
    figure = Picture(figsize=(max(3 * size, 5), 0.6 + 2.3 * size), layout="constrained")
    for row, column in combinations_with_replacement(range(size), 2):
        axes, element = figure.add_subplot(size, size, row * size + column + 1), answer.spectrum[row, column]
        axes.axhline(0, color=FAINT, linewidth=0.5)
        axes.plot(answer.omega, element.real, color=COLOURS[0], label="Re")
        if row != column and element.imag.any():
            axes.plot(answer.omega, element.imag, color=COLOURS[1], label="Im")
            axes.legend(frameon=False, fontsize="small")
        axes.set(xlabel=r"$\omega$", xlim=_occupied(answer.omega, answer.spectrum.diagonal().T))
        axes.set_title(f"Element {row + 1}, {column + 1}", loc="left", fontsize="medium")
    quantity = _quantity(answer.axis, answer.hartree)
    figure.suptitle(rf"{quantity}, $\chi^2$ = {answer.chi2:.0f} for {answer.points} points")
    return figure


def _quantity(axis: Axis, hartree: Array) -> str:
    if axis.statistics == "boson":
        return r"$A(\omega) / \omega$"
    return r"$-\mathrm{Im}\,\Sigma(\omega) / \pi$" if np.any(hartree) else r"$A(\omega)$"


def _occupied(omega: Array, spectra: Array) -> tuple[float, float]:
    """The frequencies that hold 99% of each spectrum's weight, with a margin."""
    running = np.cumsum(np.abs(np.atleast_2d(spectra)) * np.diff(cell_edges(omega)), axis=1)
    shares = running / np.maximum(running[:, -1:], 1e-300)
    low, high = omega[(shares > 0.005).argmax(axis=1).min()], omega[(shares > 0.995).argmax(axis=1).max()]
    margin = max(0.15 * (high - low), 5 * np.diff(omega).min())
    return max(low - margin, omega[0]), min(high + margin, omega[-1])


def _style(answer: Spectrum, position: int) -> tuple[str, int]:
    """Colour and layer: the sawtooth stays in the background."""
    return ("0.75", 1) if isinstance(answer.method, LeastSquares) else (COLOURS[position % len(COLOURS)], 2)


def _draw_spectra(axes: Axes, answers: list[Spectrum], case: int) -> None:
    curves = []
    for position, answer in enumerate(answers):
        line, low, high = (np.atleast_2d(array)[case] for array in (answer.spectrum, answer.low, answer.high))
        colour, layer = _style(answer, position)
        label = rf"{answer.method.name}, $\chi^2$ = {np.atleast_1d(answer.chi2)[case]:.0f}"
        axes.plot(answer.omega, line, color=colour, zorder=layer, linewidth=0.8 * layer, label=label)
        axes.fill_between(answer.omega, low, high, color=colour, alpha=0.15, linewidth=0)
        if len(answers) == 1:
            curves += [line, np.fmin(line, low), np.fmax(line, high)]
        elif not isinstance(answer.method, LeastSquares | Poles):
            curves.append(line)
    first, shown = answers[0], np.array(curves or [line])
    quantity = _quantity(first.problem.measurement.axis, np.atleast_1d(first.hartree)[case])
    axes.set(xlabel=r"$\omega$", xlim=_occupied(first.omega, shown[0]))
    axes.set(ylabel=quantity, ylim=(1.2 * min(shown.min(), 0), 1.2 * max(shown.max(), 0)))
    axes.legend(title=f"{first.points} points", frameon=False, fontsize="small", title_fontsize="small")


def _draw_residuals(axes: Axes, answers: list[Spectrum], case: int) -> None:
    axis = answers[0].problem.measurement.axis
    axes.axhspan(-2, 2, color=SHADE, zorder=0)
    for position, answer in enumerate(answers):
        colour, layer = _style(answer, position)
        parts = np.atleast_2d(answer.residuals)[case].reshape(len(axis.parts), -1)
        for part, residuals in zip(axis.parts, parts, strict=True):
            name = part.title() if axis.kind == "matsubara" and position == 0 else None
            marker = "." if part == "re" else "x"
            axes.plot(axis.grid, residuals, marker, color=colour, zorder=layer, markersize=3, label=name)
    axes.set(xlabel=r"$\tau$" if axis.kind == "tau" else r"$\omega_n$", ylabel="(data - fit) / error")
    if axis.kind == "matsubara":
        axes.set_xscale("symlog", linthresh=2 * np.pi / axis.beta)
        axes.legend(fontsize="small")
