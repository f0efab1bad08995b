"""Where imaginary times lie between 0 and beta. Files leave out either end, number their slices, or stop halfway."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from backfold.continuation.data.axis import ROUNDING, Axis
from backfold.continuation.data.measurement import Conventions, Measurement
from backfold.continuation.data.misfit import Misfit
from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.notes import note, warn

# All cases share their grid, so a few are enough to place it.
_WITNESSES = slice(8)


def settle_times(measurement: Measurement, said: Conventions, norm: Array | None) -> Axis:
    """The axis of positive spectra whose `norm` is expected, or of others if it is None."""
    axis, witnesses = measurement.axis, measurement[_WITNESSES]

    def confirmed(option: Axis) -> bool:
        if norm is None:
            return False
        if option.statistics == "boson":
            return _fits(witnesses, replace(option, symmetric=True), None)
        return _fits(witnesses, option, norm[_WITNESSES])

    if said.beta is not None:
        chosen = _with_beta(axis, said.beta, said.first_index, confirmed)
    else:
        options = sorted(_placements(axis, said.first_index), key=_digits)
        found = next(filter(confirmed, options), None)
        chosen = found or options[0]
        if found is None:
            halfway = replace(axis, beta=2 * axis.grid[-1], symmetric=True)
            if norm is not None and _fits(witnesses, halfway, None):
                raise InputError(
                    f"Is beta {chosen.beta:.6g}, or {halfway.beta:.6g} with data up to beta / 2? Give beta."
                )
            if len(options) > 1 and _digits(options[0]) == _digits(options[1]):
                raise InputError(
                    f"The data do not tell whether beta is {chosen.beta:.6g} or {options[1].beta:.6g}; give it."
                )
        reason = "the range of tau" if found is None else "which the sum rule or the symmetry confirms"
        note(f"Assumed {chosen.statistics}s at beta = {chosen.beta:.6g}, {reason}.")
    mirrored = norm is not None and said.statistics is None and np.ptp(chosen.grid) > 0.75 * chosen.beta
    if mirrored and _mirror_symmetric(witnesses, chosen) and not confirmed(chosen):
        warn(
            "The data are symmetric about beta / 2 and lack a Green's function's norm, like a susceptibility. They "
            "were taken as fermions; give the statistics (boson or fermion)."
        )
    return _mirror_half(chosen, said.symmetric)


def _placements(axis: Axis, first_index: int | None) -> list[Axis]:
    """The usual ways in which this grid may lie between 0 and a beta in its own units."""
    tau, steps = axis.grid, np.diff(axis.grid)
    even = np.allclose(steps, steps[0], rtol=1e-6, atol=0)
    if not (even and min(tau[0], abs(tau[0] - steps[0])) < 0.01 * steps[0]):
        centred = tau[0] == 0 or np.allclose(tau + tau[::-1], axis.beta, rtol=ROUNDING, atol=0)
        return [axis] if centred else [axis, replace(axis, beta=float(tau[-1]))]
    origins = (0,) if not (_counts(tau) and tau[0] == 1) else (0, 1) if first_index is None else (first_index,)
    ends = [(origin, tau[-1] - origin + extra) for origin in origins for extra in (0, steps[0])]
    return [replace(axis, grid=tau - origin, beta=float(beta)) for origin, beta in ends]


def _with_beta(axis: Axis, beta: float, first_index: int | None, confirmed: Callable[[Axis], bool]) -> Axis:
    """Times as they stand, or the numbers of slices."""
    tau = axis.grid
    too_long = tau[-1] > beta * (1 + ROUNDING)
    if _counts(tau) and (tau[0] == 1 or beta not in (tau[-1], tau[-1] + 1)):
        options = [
            replace(each, grid=each.grid * beta / each.beta, beta=beta) for each in _placements(axis, first_index)
        ]
        if found := next(filter(confirmed, options), None):
            note(f"Took the grid as slices, from tau = {found.grid[0]:.6g} to {found.grid[-1]:.6g}.")
            return found
        if too_long or beta not in (tau[-1], tau[-1] + 1, 2 * tau[-1]):
            raise InputError(
                f"The grid looks like the numbers of slices, as it ends at {tau[-1]:g} and beta is {beta:g}. "
                "Which slices are tau = 0 and beta? Give the times themselves."
            )
    if too_long:
        raise InputError(f"The grid runs to tau = {tau[-1]:g}, past beta = {beta:g}; check beta and the kind.")
    # A last time that was rounded up is beta.
    return replace(axis, beta=beta, grid=tau * min(beta / tau[-1], 1))


def _mirror_half(axis: Axis, symmetric: bool | None) -> Axis:
    """Each half of the times shows one sign of omega, so the other has to come from symmetry."""
    if symmetric is not None or np.ptp(axis.grid) > 0.6 * axis.beta:
        return axis
    covered = f"The data cover only tau = {axis.grid[0]:.4g} to {axis.grid[-1]:.4g} at beta = {axis.beta:.4g}"
    if axis.statistics == "fermion":
        raise InputError(
            f"{covered}, which hides half of the spectrum. Is it even? Say so with symmetric=True (--symmetric), "
            "or else give the other half."
        )
    note(f"{covered}; assumed that they are symmetric about beta / 2.")
    return replace(axis, symmetric=True)


def _fits(measurement: Measurement, axis: Axis, norm: Array | None) -> bool:
    """Whether every case fits on this axis, with this norm in weight that the grid sees, as well as it can at all."""
    free = Misfit.wide(replace(measurement, axis=replace(axis, symmetric=False)))
    misfit = Misfit.wide(replace(measurement, axis=axis)) if axis.symmetric else free
    if norm is not None:
        misfit = misfit.on(axis.sees(axis.wide_mesh())).scaled(norm)
    # Data that nothing fits confirm nothing.
    size = (free.data**2).sum(axis=1) + free.rest
    allowed = np.minimum(
        free.best_and_limit(measurement.points)[1], np.maximum(0.05**2 * size, 10 * measurement.points)
    )
    return bool((misfit.least_chi2(unit_sum=norm is not None) <= allowed).all())


def _mirror_symmetric(measurement: Measurement, axis: Axis) -> bool:
    """Whether G(beta - tau) is G(tau) to a few error bars, on average."""
    inside = (axis.grid >= axis.beta - axis.grid[-1]) & (axis.grid <= axis.beta - axis.grid[0])
    mirrored = np.array([np.interp(axis.beta - axis.grid, axis.grid, values) for values in measurement.values])
    return bool(np.median(np.abs((mirrored - measurement.values) / measurement.errors)[:, inside]) < 3)


def _counts(tau: Array) -> bool:
    return bool(tau[0] in (0, 1) and np.array_equal(tau, tau[0] + np.arange(len(tau))))


def _digits(axis: Axis) -> int:
    """People choose round temperatures, or round inverse ones."""
    numbers = axis.beta, 1 / axis.beta
    return next((n for n in range(1, 5) if any(abs(float(f"{x:.{n}g}") / x - 1) < 1e-6 for x in numbers)), 5)
