"""Maximum entropy for a spectrum that is a Hermitian matrix at each frequency.

With the quantum relative entropy, weights = exp(log model + sum over components of (matrix.T @ u) basis), so they are
positive semidefinite by construction. The numbers u minimise the convex function
trace(weights) - data @ u + alpha |u|^2 / 2, as in `entropy`.
"""

import numpy as np

from backfold.continuation.data.misfit import Misfit
from backfold.continuation.solvers.entropy import TOLERANCE, AlphaPath
from backfold.data.arrays import Array

# Steps are dear here, and a tenth of the residual changes no spectrum visibly.
_TOLERANCE = 0.1


class MatrixEntropyPath(AlphaPath):
    """The solution at one alpha. Each case of `misfit` measures one component, trace(basis @ weights).

    `model` (frequencies, n) is the diagonal of the default model.
    """

    def __init__(self, misfit: Misfit, basis: Array, model: Array) -> None:
        self.misfit, self.basis = misfit, basis
        self.log_model = np.log(model)[:, :, None] * np.eye(model.shape[1])
        self._place(np.zeros_like(misfit.data))
        self.alpha = np.array([self._curvature().trace()])

    @property
    def weights(self) -> Array:
        """(components, frequencies)"""
        return self._weights

    @property
    def matrices(self) -> Array:
        """The weights as (frequencies, n, n)."""
        return (self.vectors * np.exp(self.levels)[:, None]) @ self.vectors.conj().mT

    @property
    def chi2(self) -> Array:
        return self.misfit.chi2(self.weights).sum(keepdims=True)

    @property
    def slope(self) -> Array:
        dual = self.dual.ravel()
        return 2 * self.alpha**2 * (dual @ (dual - self.alpha * self._solve(dual)))

    def move(self, alpha: Array, tolerance: float | Array = TOLERANCE) -> None:
        self.alpha = alpha
        for _ in range(100):
            dual, before = self.dual, self._objective()
            gradient = (self.misfit.residual(self.weights) + alpha * dual).ravel()
            if gradient @ gradient <= np.maximum(tolerance, _TOLERANCE) ** 2 * (1 + ((alpha * dual) ** 2).sum()):
                return
            step = -self._solve(gradient)
            for length in 0.5 ** np.arange(40):
                self._place(dual + length * step.reshape(dual.shape))
                if self._objective() <= before + 0.1 * length * (gradient @ step) + 1e-13 * abs(before):
                    break

    def _place(self, dual: Array) -> None:
        field = (dual[:, None] @ self.misfit.matrix)[:, 0]
        levels, self.vectors = np.linalg.eigh(self.log_model + np.tensordot(field, self.basis, (0, 0)))
        self.dual, self.levels, self._known_curvature = dual, np.minimum(levels, 200), None
        flat = self.matrices.reshape(len(levels), -1)
        self._weights = (self.basis.reshape(len(self.basis), -1).conj() @ flat.T).real

    def _objective(self) -> float:
        return float(np.exp(self.levels).sum() + (self.dual * (self.alpha * self.dual / 2 - self.misfit.data)).sum())

    def _curvature(self) -> Array:
        """The second derivative of trace(weights), from divided differences of exp (Daleckii and Krein)."""
        if self._known_curvature is None:
            count, size = self.levels.shape
            first, second = self.levels[:, :, None], self.levels[:, None]
            gaps = np.maximum(np.abs(first - second), 1e-12)
            slopes = (np.exp(np.maximum(first, second)) * -np.expm1(-gaps) / gaps).reshape(count, 1, -1)
            rotation = self.vectors.conj()[:, :, None, :, None] * self.vectors[:, None, :, None, :]
            turned = self.basis.reshape(-1, size**2) @ rotation.reshape(count, size**2, size**2)
            response = ((turned * slopes) @ turned.conj().mT).real.transpose(1, 2, 0)
            matrix = self.misfit.matrix
            blocks = matrix @ (response[:, :, None] * matrix).reshape(len(matrix), -1, count).mT
            self._known_curvature = blocks.reshape(self.dual.size, -1)
        return self._known_curvature

    def _solve(self, vector: Array) -> Array:
        curvature = self._curvature()
        return np.linalg.solve(curvature + np.diag(self.alpha + 1e-14 * curvature.diagonal()), vector)
