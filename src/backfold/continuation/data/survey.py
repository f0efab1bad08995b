"""Reading off the data what the user left unsaid: the symmetry, a Hartree term, the window and the norm.

Each question is settled by non-negative least squares. Its spectrum is a useless sawtooth, but its chi2
says whether any spectrum at all can explain the data under an assumption.
"""

from bisect import bisect_left
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from backfold.continuation.data.inversion import Inversion
from backfold.continuation.data.judgement import refuse_unfit
from backfold.continuation.data.measurement import Conventions, Measurement, numbers, positive
from backfold.continuation.data.misfit import SIGNIFICANT, Misfit
from backfold.continuation.data.times import settle_times
from backfold.continuation.data.wording import span
from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.notes import note, warn

FREQUENCIES = 301
MOST_FREQUENCIES = 2001


def survey(
    measurement: Measurement, said: Conventions, omega: ArrayLike | None, norm: ArrayLike | None, signed: bool = False
) -> Inversion:
    """The problem to solve, for data whose sign and noise are settled."""
    if signed and norm is not None:
        raise InputError("An off-diagonal element takes its integral from the data; leave out the norm.")
    norms = None if norm is None else positive("norm", norm, len(measurement))
    frequencies = None if omega is None else _frequencies(omega)
    expected = np.ones(len(measurement)) if norms is None else norms

    measurement = _settle_axis(measurement, said, None if signed else expected)
    axis = measurement.axis
    if frequencies is not None and not signed and axis.statistics == "fermion" and not axis.folds(frequencies):
        # Most data are a plain Green's function, and then there is nothing more to settle.
        plain = Inversion.of(
            measurement, frequencies, expected, Misfit.of(measurement, axis.kernel(frequencies)), False
        )
        if (plain.least_chi2 < plain.misfit.rest + SIGNIFICANT).all():
            return plain
    if axis.may_hold_constant:
        needed = np.ones(len(measurement), bool) if signed else _needs_constant(measurement, expected)
        measurement = replace(measurement, free_constant=needed)
    if frequencies is None:
        known = not signed and (norms is not None or axis.statistics == "fermion")
        frequencies = _choose_window(measurement, expected if known else None, signed)
    if folded := axis.folds(frequencies):
        note("omega has no negative values, so it is taken as half of an even spectrum.")
    misfit = Misfit.of(measurement, axis.kernel(frequencies))
    if signed:
        # The two parts overlap, so they hold more weight than their difference needs.
        norms = 1.5 * _frugal(misfit)[1]
    elif norms is None:
        norms = _settle_norm(measurement, misfit, folded)
    problem = Inversion.of(measurement, frequencies, norms, misfit, signed)
    refuse_unfit(problem)
    return problem


def _frequencies(omega: ArrayLike) -> Array:
    array = numbers("omega", omega)
    if array.ndim != 1 or not 10 <= len(array) <= MOST_FREQUENCIES or (np.diff(array) <= 0).any():
        raise InputError(f"omega must be 10 to {MOST_FREQUENCIES:,} real frequencies in rising order.")
    return array


def _settle_axis(measurement: Measurement, said: Conventions, norm: Array | None) -> Measurement:
    axis = settle_times(measurement, said, norm) if said.kind == "tau" else measurement.axis
    if axis.parts == ("im",) and not said.symmetric:
        warn(
            "Im G alone shows only the even part of the spectrum, (A(omega) + A(-omega)) / 2. "
            "Give Re G too, or say that the spectrum is even with symmetric=True (--symmetric)."
        )
    elif axis.kind == "matsubara" and axis.parts == ("re",):
        note("The real part alone shows only the even part of the spectrum.")
    if said.symmetric and not axis.sees_only_even_part:
        axis = replace(axis, symmetric=True)
    return replace(measurement, axis=axis)


def _needs_constant(measurement: Measurement, norm: Array) -> Array:
    """The cases that cannot be fitted without a Hartree term."""
    axis, omega = measurement.axis, measurement.axis.wide_mesh()
    misfit = Misfit.of(measurement, np.column_stack([axis.kernel(omega), axis.constant, -axis.constant]))
    # Weight far beyond the last frequency looks like a constant, but only so much of it is to be had.
    flexible = misfit.on(np.append(np.abs(omega) <= axis.resolved, [True, True]))
    plain, distant = flexible.on(slice(-2)), misfit.on(slice(-2)).scaled(norm)
    least = np.minimum(plain.least_chi2(unit_sum=False), distant.least_chi2(unit_sum=True))
    return least > flexible.best_and_limit(measurement.points)[1]


def _choose_window(measurement: Measurement, norm: Array | None, signed: bool) -> Array:
    """Frequencies out to 2.5 times the least reach that explains every case."""
    axis, misfit = measurement.axis, Misfit.wide(measurement)
    omega = axis.wide_mesh()
    sizes = np.tile(np.abs(omega), 1 + signed)
    if signed:
        misfit = _frugal(misfit)[0]
    allowed = misfit.best_and_limit(measurement.points)[1]
    reaches = np.unique(sizes[sizes >= 2 / axis.beta])
    reach = _least_reach(misfit, sizes, reaches, allowed, unit_sum=False)
    if norm is not None:
        # Data that stop short of the tail miss weight that the norm still has to hold.
        further, seen = reaches[(reaches >= reach) & (reaches <= 10 * reach)], axis.sees(omega)
        reach = _least_reach(misfit.on(seen).scaled(norm), sizes[seen], further, allowed, unit_sum=True)
    edge = float(f"{2.5 * reach:.2g}")
    note(f"Assumed that the spectrum lies between omega = {-edge:g} and {edge:g}.")
    if reach > axis.resolved:
        note(f"The grid resolves little beyond |omega| = {axis.resolved:.2g}, and there is weight further out.")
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


def _frugal(misfit: Misfit) -> tuple[Misfit, Array]:
    """The misfit of spectra of either sign that hold little more weight than they need, and that weight.

    Without a price on weight, wild oscillations in any window would fit.
    """
    total = 10 * np.linalg.norm(misfit.data, axis=1) / np.linalg.norm(misfit.matrix, axis=1).max(axis=1)
    for _ in range(3):
        priced = misfit.signed().with_total(np.zeros(len(misfit)), total / np.sqrt(SIGNIFICANT))
        total = np.maximum(priced.best_fit(unit_sum=False).sum(axis=1), 0.01 * total)
    return priced, total


def mesh(reach: float, beta: float) -> Array:
    """A sinh mesh on [-reach, reach] whose central step is at most half the temperature."""
    even = np.linspace(-1, 1, FREQUENCIES)
    even = (even - even[::-1]) / 2
    squeeze = reach * (even[1] - even[0]) * 2 * beta
    if squeeze <= 1.01:
        return reach * even
    bend = brentq(lambda bend: np.sinh(bend) / bend - squeeze, 1e-3, 100)
    return reach * (np.sinh(bend * even) / np.sinh(bend))


def _settle_norm(measurement: Measurement, misfit: Misfit, folded: bool) -> Array:
    """1 for fermions whose data allow it (1/2 on half the axis); otherwise the weight that the data hold."""
    usual = np.full(len(misfit), 0.5 if folded else 1.0)
    free, allowed = misfit.best_and_limit(measurement.points)
    fermions = measurement.axis.statistics == "fermion"
    # Data that no positive weight resembles keep the usual norm, and are refused next.
    fits = (fermions & (misfit.scaled(usual).least_chi2(unit_sum=True) <= allowed)) | ~free.any(axis=1)
    norm = np.where(fits, usual, free.sum(axis=1))
    if not fits.all():
        doubt = " That suits a self-energy; for a Green's function, check beta." if fermions else ""
        note(f"Assumed a norm of {span(norm[~fits])}, from the data.{doubt}")
    return norm
