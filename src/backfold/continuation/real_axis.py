"""The complex function on the real axis, from its spectrum."""

import numpy as np
from scipy.special import xlogy

from backfold.continuation.data.axis import Axis
from backfold.data.arrays import Array


def retarded(axis: Axis, omega: Array, spectrum: Array) -> Array:
    """The continuation to omega + i0 of the Matsubara function of spectra (..., frequencies).

    It is the integral of A(x) / (omega + i0 - x) for fermions, and of x B(x) / (x - omega - i0) for bosons.
    """
    count = len(omega)
    if axis.folds(omega):
        mirrored = np.flatnonzero(omega > 0)[::-1]
        omega, spectrum = np.append(-omega[mirrored], omega), np.concatenate([spectrum[..., mirrored], spectrum], -1)
    odd = spectrum if axis.statistics == "fermion" else -omega * spectrum
    return (odd @ _principal_value(omega).T - 1j * np.pi * odd)[..., -count:]


def _principal_value(omega: Array) -> Array:
    """The Kramers-Kronig matrix, exact for a spectrum that is linear between the frequencies.

    The spectrum falls to zero just outside the window, since a step there would make the result infinite.
    """
    nodes = np.concatenate(
        [[omega[0] - 0.01 * (omega[1] - omega[0])], omega, [omega[-1] + 0.01 * (omega[-1] - omega[-2])]]
    )
    distance = omega[:, None] - nodes
    return np.diff(np.diff(xlogy(distance, np.abs(distance))) / np.diff(nodes))
