"""What a fit says about the data and the assumptions."""

import numpy as np

from backfold.continuation.data.inversion import Inversion
from backfold.continuation.data.measurement import Measurement
from backfold.continuation.data.misfit import Misfit
from backfold.continuation.data.wording import span, which
from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.notes import note, warn


def refuse_unfit(problem: Inversion) -> None:
    """Error bars that are too small are common and harmless; data that nothing resembles are a mistake."""
    measurement, least = problem.measurement, problem.least_chi2
    # Noise that was estimated cannot be too small, so then any misfit beyond that of the mesh is a mistake.
    share = 0.005 if measurement.source == "scatter" else 0.05
    size = (problem.misfit.data**2).sum(axis=1) + problem.misfit.rest
    unfit = (least > share**2 * size) & (least > 10 * measurement.points)
    if unfit.any():
        checks = "check the kind, statistics, columns, beta, norm and frequency window."
        checks += " Noise that is smooth needs error bars." if measurement.source == "scatter" else ""
        if problem.signed:
            raise InputError(f"No spectrum comes within {100 * share:g}% of {which(unfit)}; {checks}")
        raise InputError(
            f"No positive spectrum comes within {100 * share:g}% of {which(unfit)}. If the spectrum changes sign, as "
            f"an off-diagonal element's does, say off_diagonal=True (--off-diagonal). Otherwise {checks}"
        )


def judge_fit(measurement: Measurement, chi2: Array, residuals: Array, points: int) -> None:
    """Warn of a fit that misses its data, and say whether one point, the error bars or the model is to blame."""
    poor = chi2 > points + 6 * np.sqrt(2 * points) + 10
    if not poor.any():
        return
    worst = residuals[np.argmax(chi2)]
    row, total = np.argmax(np.abs(worst)), worst @ worst
    if worst[row] ** 2 > 0.4 * total:
        grid = measurement.axis.grid
        cause = f"The point at {grid[row % len(grid)]:.6g} is {abs(worst[row]):.0f} error bars off; check or remove it."
    elif worst[1:] @ worst[:-1] > 0.4 * total:
        cause = (
            "The misfit is smooth, so it is not noise: widen or refine the frequency grid, or check beta, the norm "
            "and whether the spectrum changes sign."
        )
    else:
        cause = (
            f"The misfit looks like noise, so the errors count as {span(np.sqrt(chi2[poor] / points), 2)} times larger."
        )
    misfit = f"chi2 is {span(chi2[poor])} for {points} points"
    warn(f"The spectrum does not fit {which(poor)} within the errors ({misfit}). {cause}")


def has_sharp_lines(problem: Inversion, sharpness: float = 0.12, share: float = 0.0) -> Array:
    """The cases that need more than this share of their weight in sharp lines, as a blurred spectrum cannot fit.

    A sharp line is narrower than `sharpness` times its frequency, or times pi / beta near zero.
    """
    omega, misfit = problem.omega, problem.misfit
    widths = sharpness * (np.abs(omega) + np.pi / problem.measurement.axis.beta)
    blur = np.maximum(1 - ((omega[:, None] - omega) / widths) ** 2 / 7, 0) ** 2 * problem.widths[:, None]
    matrix = misfit.matrix @ (blur / blur.sum(axis=0))
    blurred = Misfit(matrix, misfit.data, misfit.rest)
    if share:
        both = Misfit(np.concatenate([matrix, misfit.matrix], axis=2), misfit.data, misfit.rest)
        unblurred = np.repeat([0, 1], len(omega))
        blurred = both.with_total(np.full(len(both), share), np.full(len(both), 1e-4), among=unblurred)
    return blurred.least_chi2(unit_sum=True) > problem.least_chi2 + 6 * problem.variance


def is_mainly_lines(problem: Inversion) -> Array:
    """The cases whose lines are too sharp and heavy to be narrow bands, band edges or a quasiparticle peak."""
    found = has_sharp_lines(problem, 0.08)
    if found.any():
        found[found] = has_sharp_lines(problem[found], 0.08, share=0.3)
    return found


def suggest_poles(problem: Inversion, blur: Array) -> None:
    """Say where a solver on a mesh is not the best choice. A case that has been fitted with a wide `blur` is smooth."""
    data = problem.measurement
    lines = blur < 0.05 * (np.sqrt(problem.best @ problem.omega**2) + np.pi / data.axis.beta)
    if lines.any():
        lines[lines] = is_mainly_lines(problem[lines])
    if lines.any():
        warn(f"Sharp lines show in {which(lines)}; the method poles would place them better.")
    elif len(data.axis.parts) == 2 and data.is_exact.any():
        note(f"With no noise in {which(data.is_exact)}, the method poles may resolve more.")
