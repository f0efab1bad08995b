"""Figures about a fitted model: how well it predicts, whether it knows its own errors, and what matters."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from backfold.data.arrays import Array
from backfold.model.model import Model
from backfold.reports.outputs import arrange, mean_square, parity
from backfold.reports.style import COLOURS, FAINT, INK, legend, literal, panels
from backfold.surrogates.sensitivity import sensitivities as sensitivities_of

MOST_SINGLES = 6
MOST_CURVES = 3
MOST_PARAMETERS = 20
MOST_TICKS = 12
RUNS_PER_BIN = 25


def forward_accuracy(model: Model) -> Figure:
    """Predictions against held-out runs: a typical and the worst run of each curve, and the worst single outputs."""
    space, validation = model.y_space, model.validation
    true, predicted = (space.unscaled(part.numpy()) for part in (validation.y, validation.predicted))
    x, errors = np.zeros(model.x_space.width), mean_square(validation.residuals.numpy(), 0)
    curves, singles = arrange(model.language)
    worst = sorted(singles, key=lambda trace: -errors[space.spans[trace.columns[0]]].mean())[:MOST_SINGLES]
    curves, singles = curves[:MOST_CURVES], [trace for trace in singles if trace in worst]
    figure, axes = panels(3 * len(curves) + len(singles))
    for curve in curves:
        wanted, got = curve(x, true), curve.unwrapped(curve(x, predicted))
        wanted = curve.near(wanted, got)
        order = mean_square(got - wanted, 1).argsort()
        for title, run in (("A typical run", order[len(order) // 2]), ("The worst run", order[-1])):
            panel = axes.pop(0)
            panel.plot(curve.axis, wanted[run], color=INK, linewidth=1.8, label="true")
            panel.plot(curve.axis, got[run], color=COLOURS[1], linewidth=1, label="predicted")
            panel.set_title(title, fontsize="medium")
            curve.frame(panel)
        panel = axes.pop(0)
        panel.plot(curve.axis, mean_square(got - wanted, 0) ** 0.5, color=COLOURS[0], linewidth=1)
        panel.set_title("RMS error over the runs", fontsize="medium")
        curve.frame(panel)
        panel.set_ylim(bottom=0)
    for panel, trace in zip(axes, singles, strict=True):
        wanted, got = (trace(x, part)[:, 0] for part in (true, predicted))
        parity(panel, trace, wanted, got)
        panel.set(xlabel="true", ylabel="predicted")
        misses = trace.near(got, wanted) - wanted
        wrong = mean_square(np.sign(misses), 0)
        score = f"{1 - wrong:.1%} right" if trace.category else f"RMS {mean_square(misses, 0) ** 0.5:.2g}"
        panel.set_title(f"{trace.label}\n{score}", fontsize="medium")
    legend(figure)
    return figure


def error_calibration(model: Model) -> Figure:
    """The error that the forward model expects of each held-out run, against the error that it makes."""
    misses = model.validation.residuals.numpy()
    spread = np.where(np.isnan(misses), np.nan, model.validation.variance.sqrt().numpy())
    figure, (axes,) = panels(1, size=(5.2, 3.6))
    _stated_against_true(axes, 100 * mean_square(spread, 1) ** 0.5, 100 * mean_square(misses, 1) ** 0.5)
    axes.set(xlabel="expected error (% of y's spread)", ylabel="actual error (% of y's spread)")
    legend(figure)
    return figure


def _stated_against_true(axes: Axes, stated: Array, true: Array) -> None:
    """RMS errors on logarithmic axes. Single errors scatter; those of a group should lie on the diagonal."""
    groups = np.array_split(stated.argsort(), np.clip(len(stated) // RUNS_PER_BIN, 1, 8))
    means = np.array([[mean_square(errors[group], 0) ** 0.5 for errors in (stated, true)] for group in groups])
    ends = [0.7 * stated.min(), 1.4 * stated.max()]
    axes.loglog(ends, ends, color=FAINT, linewidth=1, label="as stated")
    axes.scatter(stated, true, s=9, color=COLOURS[5], alpha=0.6, linewidths=0, rasterized=True, label="one run")
    axes.plot(*means.T, "o-", color=COLOURS[0], markersize=5, label="RMS of a group")
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())


def sensitivities(model: Model) -> Array:
    """(parameters, outputs): the RMS change in each output when one parameter is redrawn, as a share of its spread."""
    return sensitivities_of(model.surrogate, model.y_space)


def sensitivity(model: Model) -> Figure:
    """How much each parameter moves the outputs, overall and one by one."""
    shares = sensitivities(model)
    overall = mean_square(shares, 1) ** 0.5
    shown = np.sort(np.argsort(-overall)[:MOST_PARAMETERS])
    names, count = model.y_names, len(model.y_names)
    figure, (bars, *detail) = panels(min(count, 2), size=(5, 1.2 + 0.27 * len(shown)))
    bars.barh(range(len(shown)), overall[shown], color=COLOURS[0], height=0.65)
    bars.set_yticks(range(len(shown)), [literal(model.x_names[index]) for index in shown])
    bars.set(xlabel="change in y, as a share of its spread", ylim=(len(shown) - 0.5, -0.5))
    bars.xaxis.set_major_formatter(PercentFormatter(1))
    for axes in detail:
        image = axes.imshow(shares[shown], cmap="Blues", aspect="auto", vmin=0, interpolation="nearest")
        ticks = range(0, count, -(-count // MOST_TICKS) if count <= 2 * MOST_TICKS else count // 8)
        axes.set_xticks(ticks, [literal(names[index]) for index in ticks], rotation=30, ha="right")
        axes.set(yticks=[], xlabel="output")
        figure.colorbar(image, format=PercentFormatter(1)).ax.tick_params(labelsize="small")
    return figure
