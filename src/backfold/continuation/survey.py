"""Reading off the data what the user left unsaid: noise, beta, a Hartree term, the window and the norm.

Each question is settled by non-negative least squares. Its spectrum is a useless sawtooth, but its chi2
says whether any spectrum at all can explain the data under an assumption.
"""

from bisect import bisect_left
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import brentq

from backfold.continuation.axis import Axis
from backfold.continuation.measurement import Measurement
from backfold.continuation.misfit import Misfit, scatter
from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.notes import note

FREQUENCIES = 301
MOST_FREQUENCIES = 2001
# An assumption that raises chi2 by five standard deviations, squared, is wrong.
_SIGNIFICANT = 25


def settle_noise(measurement: Measurement, known: bool) -> Measurement:
    """The points that were really measured, with error bars."""
    if known:
        return _drop_analytic_tail(measurement)
    estimated = _estimate_noise(measurement)
    if (shorter := _drop_analytic_tail(estimated)) is not estimated:
        estimated = _estimate_noise(shorter)
    note(f"No error bars were given; assumed {_span(estimated.errors)}, from the scatter of the data.")
    return estimated


def _drop_analytic_tail(measurement: Measurement) -> Measurement:
    """Leave out the high frequencies where a solver has swapped its noisy data for a formula.

    Thousands of such points repeat one error, and would outvote the measured ones.
    """
    axis, steps = measurement.axis, np.diff(measurement.axis.grid)
    if axis.kind == "tau" or measurement.decorrelation is not None or not np.allclose(steps, steps[0]):
        return measurement
    count, stretch = len(axis.grid), 20
    # Fourth differences of noise are about 8 error bars and keep changing sign; those of a formula vanish.
    jitter = np.diff(measurement.values[:, -count:], 4) / measurement.errors[:, 4 - count :]
    rough = np.flatnonzero(np.abs(jitter).max(axis=0, initial=0) > 1)
    end = rough[-1] + 1 if len(rough) else 0
    before = jitter[:, max(end - stretch, 0) : end]
    if not stretch <= end < count - 2 * stretch or np.mean(np.diff(np.sign(before)) != 0) < 0.4:
        return measurement
    if np.median(np.abs(jitter[:, end : end + stretch])) > 0.01 * np.median(np.abs(before)):
        return measurement
    note(f"Left out the {count - end:,} frequencies above {axis.grid[end - 1]:.4g}: an analytic tail, without noise.")
    rows = np.tile(np.arange(count) < end, len(axis.parts))
    shorter = replace(axis, grid=axis.grid[:end])
    return Measurement(shorter, measurement.values[:, rows], measurement.errors[:, rows], measurement.sign)


def _estimate_noise(measurement: Measurement) -> Measurement:
    """One error bar for each case: its scatter about the best fit."""
    rough = measurement.with_errors(np.zeros_like(measurement.errors))
    misfit = _wide_misfit(rough, with_constant=_may_hold_constant(rough.axis))
    weights = misfit.best_fit(unit_sum=False)
    freedom = rough.points - np.count_nonzero(weights, axis=1)
    if freedom.min() < 5 and misfit.chi2(weights).max() > rough.points:
        raise InputError("There are too few points to estimate their noise; give error bars.")
    errors = rough.errors * np.sqrt(misfit.chi2(weights) / np.maximum(freedom, 1))[:, None]
    return rough.with_errors(errors)


def settle_beta(measurement: Measurement, norm: Array | None) -> Measurement:
    """Decide whether an even grid from tau = 0 ends at beta or one step short of it."""
    axis = measurement.axis
    steps = np.diff(axis.grid)
    options = [(axis.beta, "the range of tau")]
    if axis.grid[0] == 0 and np.allclose(steps, steps[0]):
        options.append((axis.beta + steps[0], "one step past the last tau"))
    # People choose round temperatures, or round inverse ones; the sum rule can overrule that.
    options.sort(key=lambda option: min(_digits(option[0]), _digits(1 / option[0])))
    candidates = [replace(measurement, axis=replace(axis, beta=float(beta))) for beta, _ in options]
    choice = 0
    if len(options) == 2 and axis.statistics == "fermion":
        expected = _expected(measurement, norm)
        fits = (_norm_fits(_wide_misfit(each), expected, each.points)[0].all() for each in candidates)
        choice = next((index for index, fit in enumerate(fits) if fit), 0)
    note(f"Assumed {axis.statistics}s at beta = {options[choice][0]:.6g}, {options[choice][1]}.")
    return candidates[choice]


def remove_constant(measurement: Measurement, norm: Array | None) -> Measurement:
    """Subtract the Hartree term of a self-energy from the cases that cannot be fitted with it."""
    axis = measurement.axis
    if not _may_hold_constant(axis):
        return measurement
    misfit = _wide_misfit(measurement, with_constant=True)
    # Weight far beyond the last frequency looks like a constant, but only so much of it is to be had.
    flexible = misfit.on(np.append(np.abs(_wide_mesh(axis)) <= _resolved(axis), [True, True]))
    weights, allowed = _best_and_limit(flexible, measurement.points)
    plain, distant = flexible.on(slice(-2)), misfit.on(slice(-2)).scaled(_expected(measurement, norm))
    needed = np.minimum(plain.least_chi2(unit_sum=False), distant.least_chi2(unit_sum=True)) > allowed
    if not needed.any():
        return measurement
    constant = np.where(needed, weights[:, -2] - weights[:, -1], 0)
    note(f"Subtracted a Hartree term of {_span((constant * measurement.sign)[needed])} from the real part.")
    return replace(measurement, values=measurement.values - constant[:, None] * _real_rows(axis))


def choose_window(measurement: Measurement, norm: Array | None) -> Array:
    """Frequencies out to 2.5 times the least reach that explains every case."""
    axis, misfit = measurement.axis, _wide_misfit(measurement)
    sizes = np.abs(_wide_mesh(axis))
    _, allowed = _best_and_limit(misfit, measurement.points)
    reaches = np.unique(sizes[sizes >= 2 / axis.beta])
    reach = _least_reach(misfit, sizes, reaches, allowed, unit_sum=False)
    if norm is not None or axis.statistics == "fermion":
        # Data that stop short of the tail miss weight that the norm still has to hold.
        further = reaches[(reaches >= reach) & (reaches <= 10 * reach)]
        reach = _least_reach(misfit.scaled(_expected(measurement, norm)), sizes, further, allowed, unit_sum=True)
    edge = float(f"{2.5 * reach:.2g}")
    note(f"Assumed that the spectrum lies between omega = {-edge:g} and {edge:g}.")
    if reach > _resolved(axis):
        note(f"The grid resolves little beyond |omega| = {_resolved(axis):.2g}, and there is weight further out.")
    return mesh(edge, axis.beta)


def _least_reach(misfit: Misfit, sizes: Array, reaches: Array, allowed: Array, unit_sum: bool) -> float:
    """The first of the rising `reaches` within which every case fits, among cases that fit within any."""

    def fits(case: int, reach: float) -> bool:
        return misfit[case : case + 1].on(sizes <= reach).least_chi2(unit_sum)[0] <= allowed[case]

    index = 0
    for case in range(len(misfit)):
        if not fits(case, reaches[index]) and fits(case, reaches[-1]):
            index = bisect_left(reaches, True, lo=index, key=partial(fits, case))
    return float(reaches[index])


def mesh(reach: float, beta: float) -> Array:
    """A sinh mesh on [-reach, reach] whose central step is at most half the temperature."""
    even = np.linspace(-1, 1, FREQUENCIES)
    even = (even - even[::-1]) / 2
    squeeze = reach * (even[1] - even[0]) * 2 * beta
    if squeeze <= 1.01:
        return reach * even
    bend = brentq(lambda bend: np.sinh(bend) / bend - squeeze, 1e-3, 100)
    return reach * (np.sinh(bend * even) / np.sinh(bend))


def settle_norm(measurement: Measurement, misfit: Misfit, folded: bool) -> Array:
    """1 for fermions whose data allow it (1/2 on half the axis); otherwise the weight that the data hold."""
    usual = np.full(len(misfit), 0.5 if folded else 1.0)
    fits, found = _norm_fits(misfit, usual, measurement.points)
    if not found.all():
        raise InputError("No positive spectrum resembles these data; check the kind, columns and window.")
    fermions = measurement.axis.statistics == "fermion"
    norm = np.where(fits & fermions, usual, found)
    if not (fits & fermions).all():
        doubt = " That suits a self-energy; for a Green's function, check beta." if fermions else ""
        note(f"Assumed a norm of {_span(norm[~(fits & fermions)])}, from the data.{doubt}")
    return norm


def _norm_fits(misfit: Misfit, norm: Array, points: int) -> tuple[Array, Array]:
    """Whether each case can have this norm, and the norm of its best fit."""
    free, allowed = _best_and_limit(misfit, points)
    return misfit.scaled(norm).least_chi2(unit_sum=True) <= allowed, free.sum(axis=1)


def _best_and_limit(misfit: Misfit, points: int) -> tuple[Array, Array]:
    """The best weights of any norm, and the chi2 above which an assumption is refuted.

    On many points small systematic errors add up.
    """
    weights = misfit.best_fit(unit_sum=False)
    least = misfit.chi2(weights)
    variance = np.maximum(scatter(least, weights, points), 1)
    return weights, least + variance * max(_SIGNIFICANT, np.sqrt(2 * points))


def _expected(measurement: Measurement, norm: Array | None) -> Array:
    return np.ones(len(measurement.values)) if norm is None else norm


def _resolved(axis: Axis) -> float:
    """The real frequency beyond which the grid sees weight but hardly its shape."""
    return 2 / np.diff(axis.grid).min() if axis.kind == "tau" else np.abs(axis.grid).max()


def _wide_mesh(axis: Axis) -> Array:
    """Every frequency that the grid could tell from infinity, in steps of about 5%."""
    top = (5 if axis.kind == "tau" else 100) * _resolved(axis)
    span = np.arcsinh(np.clip(top * axis.beta, 200, 1e7) / 4)
    half = 4 / axis.beta * np.sinh(np.linspace(0, span, int(span / 0.05)))
    return np.concatenate([-half[:0:-1], half])


def _wide_misfit(measurement: Measurement, with_constant: bool = False) -> Misfit:
    kernel = measurement.axis.kernel(_wide_mesh(measurement.axis))
    if with_constant:
        real = _real_rows(measurement.axis)
        kernel = np.column_stack([kernel, real, -real])
    return Misfit.of(measurement, kernel)


def _may_hold_constant(axis: Axis) -> bool:
    return axis.statistics == "fermion" and len(axis.parts) == 2


def _real_rows(axis: Axis) -> Array:
    return axis.stack(np.ones(len(axis.grid), dtype=complex))


def _digits(number: float) -> int:
    return next((digits for digits in range(1, 6) if abs(float(f"{number:.{digits}g}") / number - 1) < 1e-6), 6)


def _span(values: Array) -> str:
    low, high = f"{values.min():.4g}", f"{values.max():.4g}"
    return low if low == high else f"{low} to {high}"
