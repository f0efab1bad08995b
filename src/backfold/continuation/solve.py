"""From the user's arrays to a spectrum: check them, fill in what is unsaid, and call a solver."""

import numpy as np
from numpy.typing import ArrayLike

from backfold.continuation import survey
from backfold.continuation.inn import TrainedINN
from backfold.continuation.measurement import measure, numbers
from backfold.continuation.methods import Method, method_of
from backfold.continuation.misfit import Misfit
from backfold.continuation.problem import Problem
from backfold.continuation.spectrum import Spectrum
from backfold.data.arrays import Array
from backfold.errors import InputError, listing
from backfold.notes import note


def continue_spectrum(
    grid: ArrayLike,
    values: ArrayLike,
    errors: ArrayLike | None = None,
    *,
    kind: str = "tau",
    statistics: str | None = None,
    beta: float | None = None,
    omega: ArrayLike | None = None,
    norm: ArrayLike | None = None,
    covariance: ArrayLike | None = None,
    method: str | Method = "maxent",
    seed: int = 0,
) -> Spectrum:
    """The real-frequency spectrum behind G(tau) or G(i omega_n). What is left out is read off the data.

    Parameters
    ----------
    grid
        Imaginary times, or Matsubara frequencies, in any order and spacing.
    values
        (points,) or (cases, points), with either overall sign. Matsubara values are complex; real ones are
        taken as Im G of fermions or Re G of bosons, and give an even spectrum.
    errors
        Standard errors that broadcast to `values`. Complex ones hold those of Re G and Im G.
    kind
        "tau" or "matsubara".
    statistics
        "fermion" or "boson". Matsubara frequencies tell; imaginary times are fermionic unless told.
    omega
        Rising real frequencies. For bosons or Im G alone, a grid from 0 up is half of an even spectrum.
    norm
        The integral of the spectrum, for all cases or for each.
    covariance
        Of the mean, in place of `errors`. For complex values, of the real parts followed by the imaginary.
    method
        "maxent", "tikhonov", "som", "inn" or "least-squares"; or settings, such as `MaxEnt(alpha="bryan")`.
    """
    method = method_of(method)
    if beta is not None:
        beta = float(_positive("beta", beta, 1)[0])
    if isinstance(method, TrainedINN) and omega is None:
        omega = method.omega
    measurement, noise_known = measure(grid, values, errors, covariance, kind, statistics, beta)
    norms = None if norm is None else _positive("norm", norm, len(measurement.values))
    frequencies = None if omega is None else _frequencies(omega)

    measurement = survey.settle_noise(measurement, noise_known)
    if beta is None and kind == "tau":
        measurement = survey.settle_beta(measurement, norms)
    measurement = survey.remove_constant(measurement, norms)
    if frequencies is None:
        frequencies = survey.choose_window(measurement, norms)
    if folded := measurement.axis.folds(frequencies):
        note("omega has no negative values, so it is taken as half of an even spectrum.")
    misfit = Misfit.of(measurement, measurement.axis.kernel(frequencies))
    if norms is None:
        norms = survey.settle_norm(measurement, misfit, folded)
    misfit = misfit.scaled(norms)
    problem = Problem(measurement, frequencies, norms, misfit, misfit.best_fit(unit_sum=True))
    _check_fit(problem)
    return Spectrum.of(problem, method, seed, single=np.ndim(values) == 1)


def _positive(name: str, given: ArrayLike, count: int) -> Array:
    array = numbers(name, given)
    if array.size not in (1, count) or (array <= 0).any():
        each = ", or one for each case" if count > 1 else ""
        raise InputError(f"{name} must be a positive number{each}; got {listing(array.ravel())}.")
    return np.broadcast_to(array.ravel(), count).copy()


def _frequencies(omega: ArrayLike) -> Array:
    array = numbers("omega", omega)
    if array.ndim != 1 or not 10 <= len(array) <= survey.MOST_FREQUENCIES or (np.diff(array) <= 0).any():
        raise InputError(f"omega must be 10 to {survey.MOST_FREQUENCIES:,} real frequencies in rising order.")
    return array


def _check_fit(problem: Problem) -> None:
    """Error bars that are too small are common and harmless; data that nothing resembles are a mistake."""
    measurement, least = problem.measurement, problem.least_chi2
    poor = least > measurement.points + 5 * np.sqrt(2 * measurement.points)
    if not poor.any():
        return
    size = (problem.misfit.data**2).sum(axis=1) + problem.misfit.rest
    which = "these data" if len(problem) == 1 else f"case {listing(np.flatnonzero(poor) + 1)}"
    if (poor & (least > 0.05**2 * size) & (least > 10 * measurement.points)).any():
        raise InputError(
            f"No positive spectrum comes within 5% of {which}; "
            "check the kind, statistics, columns, beta, norm and frequency window."
        )
    note(
        f"No spectrum fits {which} within the errors (chi2 is at least {least[poor].min():.4g} for "
        f"{measurement.points} points), so they count as up to {np.sqrt(problem.variance.max()):.2g} times "
        "larger. If they are right, widen or refine the frequency grid, or check beta and the norm."
    )
