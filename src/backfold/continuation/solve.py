"""From the user's arrays to a spectrum: check them, fill in what is unsaid, and call a solver."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from backfold.continuation.data.measurement import Conventions, Measurement, measure, sign_of, with_sign
from backfold.continuation.data.noise import settle_noise
from backfold.continuation.data.survey import survey
from backfold.continuation.solvers import SolverSettings, method_of
from backfold.continuation.solvers.inn import TrainedINN
from backfold.continuation.spectrum import Spectrum
from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.notes import warn

_TABLE_COLUMNS = {"method", "omega", "spectrum", "low", "high", "green_re", "green_im", "hartree"}


def continue_spectrum(
    grid: ArrayLike,
    values: ArrayLike | None = None,
    errors: ArrayLike | None = None,
    *,
    kind: str = "tau",
    statistics: str | None = None,
    beta: float | None = None,
    omega: ArrayLike | None = None,
    norm: ArrayLike | None = None,
    covariance: ArrayLike | None = None,
    bins: ArrayLike | None = None,
    max_frequency: float | None = None,
    first_index: int | None = None,
    symmetric: bool | None = None,
    off_diagonal: bool = False,
    labels: ArrayLike | pd.DataFrame | None = None,
    method: str | SolverSettings = "maxent",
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
        Rising real frequencies. For bosons or an even spectrum, a grid from 0 up is half of the spectrum.
    norm
        The integral of the spectrum, for all cases or for each.
    covariance
        Of the mean, in place of `errors`. For complex values, of the real parts followed by the imaginary.
    bins
        The raw Monte Carlo bins in their order, (bins, points) or (cases, bins, points), in place of `values`.
        They give the mean, its noise, and a band.
    max_frequency
        The highest Matsubara frequency to fit.
    first_index
        Where the grid holds indices: the index, 0 or 1, of the lowest Matsubara frequency or of tau = 0.
    symmetric
        Whether the spectrum is even. Times up to beta / 2 are then enough.
    off_diagonal
        Whether the spectrum may change sign. G(tau) of fermions is then taken as -(integral of K A).
    labels
        A label for each case, such as its k; a frame or a named series keeps its names. They go into the table.
    method
        "maxent", "poles", "tikhonov", "som", "inn" or "least-squares"; or settings, such as `MaxEnt(alpha="bryan")`.
    """
    method = method_of(method)
    if isinstance(method, TrainedINN) and omega is None:
        omega = method.omega
    said = Conventions(kind, statistics, beta, first_index, max_frequency, symmetric)
    measurement = measure(grid, values, errors, said, covariance, bins)
    names = None if labels is None else _labels(labels, len(measurement))
    measurement = with_sign(measurement, _textbook_sign(measurement) if off_diagonal else sign_of(measurement))
    problem = survey(settle_noise(measurement), said, omega, norm, signed=off_diagonal)
    single = np.asarray(values).ndim == 1 or np.asarray(bins).ndim == 2
    return Spectrum.of(problem, method, seed, single, names)


def _textbook_sign(measurement: Measurement) -> Array:
    """A spectrum of either sign cannot show the convention."""
    if (measurement.axis.kind, measurement.axis.statistics) != ("tau", "fermion"):
        return np.ones(len(measurement))
    warn("Assumed G(tau) = -(integral of K A). If your diagonal elements are positive, change the spectrum's sign.")
    return -np.ones(len(measurement))


def _labels(labels: ArrayLike | pd.DataFrame, cases: int) -> pd.DataFrame | None:
    frame = labels.to_frame(labels.name or "label") if isinstance(labels, pd.Series) else labels
    if not isinstance(frame, pd.DataFrame):
        frame = pd.DataFrame({"label": np.ravel(frame)})
    if frame.shape[1] and len(frame) != cases:
        raise InputError(f"There are {len(frame)} labels for {cases} cases.")
    if taken := _TABLE_COLUMNS & set(frame):
        raise InputError(f"The label {min(taken)!r} has the name of a column of the result; rename it.")
    return frame.reset_index(drop=True) if frame.shape[1] else None
