"""Figures that check posteriors: a measurement beside its fit, and the calibration curve."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.model.model import Model
from backfold.posterior.draws import Draws
from backfold.posterior.goodness import Fit
from backfold.reports.outputs import arrange
from backfold.reports.style import COLOURS, FAINT, INK, SHADE, Picture, legend, literal
from backfold.studies.diagnostics import Diagnostics

MOST_CURVES, MOST_NAMED, MOST_PREDICTED = 4, 30, 500


def measurement_fit(model: Model, draws: Draws, observation: int = 0) -> Figure:
    """The measurement with the best fit and the band of 90% of the draws, over the residuals in units of the noise.

    Outputs that are no curve have units of their own, so only their residuals are shown.
    """
    x, space = draws.of(observation), model.y_space
    if (
        draws.fit is None
        or not draws.y_space
        or draws.x_space.names + draws.y_space.names != model.x_names + space.names
    ):
        raise InputError("These draws have no fit by this model; give the model that made them.")
    fit = Fit(*(part[observation] for part in draws.fit))
    predicted = space.unscaled(space.encode(model.predict(x[:MOST_PREDICTED])))
    # About the best fit, which may come from a simulator.
    band = np.quantile(predicted, [0.05, 0.95], axis=0) - np.median(predicted, axis=0)
    noise = np.where(
        fit.noise > 0, fit.noise, np.sqrt(model.validation.variance.mean(0).numpy()) * space.scale + 1e-300
    )
    # A complex output has two traces, but its noise lies on its real and imaginary parts, so those are drawn.
    curves, singles = ([*{trace.columns: trace for trace in traces}.values()] for traces in arrange(model.language))
    shown = [
        (curve, space.starts[curve.columns] + second, name)
        for curve in curves
        for second, name in enumerate(
            [", real", ", imaginary"] if space.paired[space.starts[curve.columns]].all() else [""]
        )
    ][:MOST_CURVES]
    alone = [i for one in singles for i in range(space.width)[space.spans[one.columns[0]]] if not space.categorical[i]]
    heights = [2.6, 1.2] * len(shown) + [2.6] * bool(alone or not shown)
    figure = Picture(figsize=(7, sum(heights) + 0.8), layout="constrained")
    panels = list(figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0])

    def residuals(panel: Axes, places: Array, at: Array | list[int], size: float) -> None:
        panel.axhspan(-2, 2, color=SHADE, linewidth=0, label="twice the noise")
        panel.axhline(0, color=COLOURS[0], linewidth=0.8)
        panel.plot(places, ((fit.observed - fit.best) / noise)[at], ".", color=INK, markersize=size)
        panel.set_ylabel("residual / noise", fontsize="small")

    for (curve, at, part), above, below in zip(shown, panels[::2], panels[1::2], strict=False):
        style = {"markersize": 3, "color": INK, "ecolor": FAINT, "elinewidth": 0.6}
        above.errorbar(curve.axis, fit.observed[at], noise[at], fmt=".", label="measured", **style)
        above.plot(curve.axis, fit.best[at], color=COLOURS[0], linewidth=1, zorder=3, label="best fit")
        above.fill_between(
            curve.axis, *(fit.best + band)[:, at], color=COLOURS[0], alpha=0.3, linewidth=0, label="90% of the draws"
        )
        if not part:
            curve.scale(above.set_yscale)
        above.tick_params(labelbottom=False)
        residuals(below, curve.axis, at, 3)
        below.fill_between(curve.axis, *(band / noise)[:, at], color=COLOURS[0], alpha=0.3, linewidth=0)
        below.sharex(above)
        below.set_xlabel(curve.axis_label + part)
    if alone:
        places = np.arange(len(alone))
        residuals(panels[-1], places, alone, 8)
        panels[-1].vlines(
            places, *(band / noise)[:, alone], color=COLOURS[0], alpha=0.3, linewidth=6, label="90% of the draws"
        )
        if len(alone) <= MOST_NAMED:
            panels[-1].set_xticks(
                places, map(literal, space.per_coordinate(space.names)[alone]), rotation=30, ha="right"
            )
        panels[-1].set_xlim(-0.5, len(alone) - 0.5)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    verdict = ": no parameters explain this" if draws.unusual[observation] else ""
    figure.suptitle(
        f"Chi-squared {fit.chi2:.4g} for {max(fit.dof, 0):.0f} degrees of freedom{verdict}", fontsize="medium"
    )
    legend(figure)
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
