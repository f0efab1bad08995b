"""Spectra from analytic continuation, each beside the residuals of its fit."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from backfold.continuation import LeastSquares, Spectrum
from backfold.data.files import PathLike
from backfold.notes import note
from backfold.reports.saving import save_figure
from backfold.reports.style import COLOURS, SHADE, Picture

_MOST_CASES = 8


def plot_spectra(spectra: Spectrum | Sequence[Spectrum], path: PathLike | None = None) -> Figure:
    """One row for each case, overlaying the solvers' answers to the same data. Saved if `path` is given."""
    answers = [spectra] if isinstance(spectra, Spectrum) else list(spectra)
    cases = len(answers[0].problem)
    if cases > _MOST_CASES:
        note(f"The plot shows the first {_MOST_CASES} of {cases} cases.")
    rows = min(cases, _MOST_CASES)
    figure = Picture(figsize=(10, 0.6 + 3 * rows), layout="constrained")
    for case, (left, right) in enumerate(figure.subplots(rows, 2, squeeze=False, width_ratios=(3, 2))):
        _draw_spectra(left, answers, case)
        _draw_residuals(right, answers, case)
        if cases > 1:
            left.set_title(f"Case {case + 1}", loc="left")
    if path is not None:
        save_figure(figure, path)
    return figure


def _style(answer: Spectrum, position: int) -> tuple[str, int]:
    """Colour and layer: the sawtooth stays in the background."""
    return ("0.75", 1) if isinstance(answer.method, LeastSquares) else (COLOURS[position % len(COLOURS)], 2)


def _draw_spectra(axes: Axes, answers: list[Spectrum], case: int) -> None:
    peaks = []
    for position, answer in enumerate(answers):
        line, low, high = (np.atleast_2d(array)[case] for array in (answer.spectrum, answer.low, answer.high))
        colour, layer = _style(answer, position)
        label = rf"{answer.method.name}, $\chi^2$ = {np.atleast_1d(answer.chi2)[case]:.0f}"
        axes.plot(answer.omega, line, color=colour, zorder=layer, linewidth=0.8 * layer, label=label)
        axes.fill_between(answer.omega, low, high, color=colour, alpha=0.15, linewidth=0)
        if len(answers) == 1:
            peaks.append(np.fmax(line, high).max())
        elif layer > 1:
            peaks.append(line.max())
    bosons = answers[0].problem.measurement.axis.statistics == "boson"
    axes.set(xlabel=r"$\omega$", ylabel=r"$A(\omega) / \omega$" if bosons else r"$A(\omega)$")
    axes.set(xlim=answers[0].omega[[0, -1]], ylim=(0, 1.2 * max(peaks, default=1)))
    axes.legend(title=f"{answers[0].points} points", frameon=False, fontsize="small", title_fontsize="small")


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
