"""The forward model, corrected by true runs: a Gaussian process on its residuals.

All outputs share one kernel, and each has its own amplitude. So an output that the network cannot follow, such as
a sharp resonance, shows as a large variance.
"""

import numpy as np
import torch
from scipy.spatial.distance import cdist

from backfold.data.arrays import Array
from backfold.surrogates.surrogate import Surrogate

LENGTHS = np.array([1.0, 0.3, 3.0])  # in coordinates
NUGGETS = np.array([1e-10, 1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 1e-1, 1.0])  # noise, as a share of the residuals' variance


class Correction:
    """Fitted to residuals (runs, y width) at x (runs, x width). `prior` is the network's own expected variance."""

    def __init__(self, surrogate: Surrogate, x: Array, residuals: Array, prior: Array) -> None:
        self._surrogate, self._x = surrogate, x
        # One eigendecomposition for each length gives the likelihood of every nugget.
        spectra, bases = np.linalg.eigh(_kernel(cdist(x, x) / LENGTHS[:, None, None]))
        spectra = spectra.clip(min=0)[:, None] + NUGGETS[:, None]
        amplitudes = ((1 / spectra) @ (bases.mT @ residuals) ** 2 + prior) / (len(x) + 1)
        negative_log_likelihood = (len(x) + 1) * np.log(amplitudes).mean(-1) + np.log(spectra).sum(-1)
        # Two runs cannot tell noise from slope.
        length, nugget = divmod(int(negative_log_likelihood.argmin()), len(NUGGETS)) if len(x) > 2 else (0, 0)
        self._length, self._nugget, self._amplitude = LENGTHS[length], NUGGETS[nugget], amplitudes[length, nugget]
        self._whiten = bases[length] / np.sqrt(spectra[length, nugget])
        self._weights = self._whiten @ (self._whiten.T @ residuals)

    def __call__(self, x: Array) -> Array:
        """y (rows, y width) for x (rows, x width)."""
        return self._surrogate(torch.from_numpy(x).float()).numpy() + self._covariance(x) @ self._weights

    def linearise(self, x: Array) -> tuple[Array, Array]:
        """y at one design, and its slopes (x width, y width)."""
        y, slopes = (part[0].numpy() for part in self._surrogate.linearise(torch.from_numpy(x[None]).float()))
        offsets = (x - self._x) / self._length
        distance = np.linalg.norm(offsets, axis=1)
        rise = -offsets.T * np.exp(-distance) / self._length
        return y + _kernel(distance) @ self._weights, slopes + rise @ self._weights

    def variance(self, x: Array) -> Array:
        """The expected squared error of each output at one design."""
        explained = np.square(self._covariance(x[None]) @ self._whiten).sum()
        return self._amplitude * (max(1 - explained, 0) + self._nugget)

    def _covariance(self, x: Array) -> Array:
        return _kernel(cdist(x, self._x) / self._length)


def _kernel(distance: Array) -> Array:
    """Matérn 3/2, which stays well conditioned as runs crowd towards a solution."""
    return (1 + distance) * np.exp(-distance)
