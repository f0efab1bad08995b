"""The maximum-entropy solutions of a batch of cases, followed from large alpha to small.

Minimising chi2 / 2 - alpha S gives weights = softmax(log model + matrix.T @ u). The dozen or so numbers u
minimise the convex function logsumexp(log model + matrix.T @ u) - data @ u + alpha |u|^2 / 2, so Newton's
method with a line search cannot go astray. All cases take their steps together.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from backfold.continuation.data.misfit import Misfit
from backfold.data.arrays import Array

_LEAST_ALPHA = 1e-4
TOLERANCE = 1e-3


class AlphaPath(ABC):
    """Solutions that can be followed from one alpha to the next."""

    alpha: Array

    @property
    @abstractmethod
    def weights(self) -> Array: ...

    @property
    @abstractmethod
    def chi2(self) -> Array: ...

    @property
    @abstractmethod
    def slope(self) -> Array:
        """d chi2 / d log alpha, exactly: the residual is -alpha u."""

    @abstractmethod
    def move(self, alpha: Array, tolerance: float | Array = TOLERANCE) -> None:
        """Solve at these alphas, starting from the present solutions."""

    def descend(self, ratio: Callable[[], Array]) -> None:
        """Lower each alpha until `ratio()`, which is large at large alpha, falls to 1."""

        def surplus() -> Array:
            return np.log(np.maximum(ratio(), 1e-9))

        self.move(self.alpha, tolerance=0.1)
        here = surplus()
        above, before = self.alpha, here
        for _ in range(100):
            going = (here > 0) & (self.alpha > _LEAST_ALPHA)
            if not going.any():
                break
            above, before = np.where(going, self.alpha, above), np.where(going, here, before)
            # Far from the goal a rough solution is start enough for the next.
            cut, tolerance = np.where(here > 5, 15, 5), np.where(here > 5, 0.3, TOLERANCE)
            self.move(np.where(going, self.alpha / cut, self.alpha), tolerance)
            here = surplus()
        crossed = (before > 0) & (here <= 0)
        share = np.where(crossed, here / np.where(crossed, here - before, 1), 0)
        self.move(self.alpha * (above / self.alpha) ** share)


class EntropyPath(AlphaPath):
    """The solutions of a batch of cases, each at its own alpha."""

    def __init__(self, misfit: Misfit, model: Array) -> None:
        self.misfit = misfit
        self.log_model = np.log(np.broadcast_to(model, (len(misfit), misfit.matrix.shape[2])))
        self.log_weights = self.log_model.copy()
        self.dual = np.zeros_like(misfit.data)
        # Here the data barely pull the spectrum away from the model.
        self.alpha = np.einsum("cii->c", _hessian(misfit.matrix, self.weights, np.ones(len(misfit)))[0])

    @property
    def weights(self) -> Array:
        return np.exp(self.log_weights)

    @property
    def chi2(self) -> Array:
        return self.misfit.chi2(self.weights)

    @property
    def entropy(self) -> Array:
        return (self.weights * (self.log_model - self.log_weights)).sum(axis=1)

    @property
    def curvatures(self) -> Array:
        """The eigenvalues of chi2 / 2 in the metric of the entropy; the data decide those above alpha."""
        hessian = _hessian(self.misfit.matrix, self.weights, self.alpha)[0]
        return np.maximum(np.linalg.eigvalsh(hessian) - self.alpha[:, None], 0)

    @property
    def slope(self) -> Array:
        hessian = _hessian(self.misfit.matrix, self.weights, self.alpha)[0]
        response = np.linalg.solve(hessian, self.dual[:, :, None])[:, :, 0]
        return 2 * self.alpha**2 * (self.dual * (self.dual - self.alpha[:, None] * response)).sum(axis=1)

    def move(self, alpha: Array, tolerance: float | Array = TOLERANCE) -> None:
        self.alpha = alpha
        cases, limit = np.arange(len(alpha)), np.broadcast_to(tolerance, alpha.shape) ** 2
        matrix, data = self.misfit.matrix, self.misfit.data
        for _ in range(200):
            weights, pull = np.exp(self.log_weights[cases]), alpha[cases, None] * self.dual[cases]
            gradient = (matrix @ weights[:, :, None])[:, :, 0] - data + pull
            unsolved = (gradient**2).sum(axis=1) > limit[cases] * (1 + (pull**2).sum(axis=1))
            if not unsolved.any():
                return
            if not unsolved.all():
                cases, matrix, data = cases[unsolved], matrix[unsolved], data[unsolved]
                weights, gradient = weights[unsolved], gradient[unsolved]
            self._newton_step(cases, matrix, weights, gradient)

    def _newton_step(self, cases: Array, matrix: Array, weights: Array, gradient: Array) -> None:
        alpha, log_weights = self.alpha[cases], self.log_weights[cases]
        hessian, centred = _hessian(matrix, weights, alpha)
        step = -np.linalg.solve(hessian, gradient[:, :, None])[:, :, 0]
        change = (step[:, None, :] @ centred)[:, 0]
        slope, bend = (gradient * step).sum(axis=1), alpha * (step**2).sum(axis=1) / 2
        length = np.ones(len(cases))
        for _ in range(50):
            trial = log_weights + length[:, None] * change
            top = trial.max(axis=1)
            growth = top + np.log(np.exp(trial - top[:, None]).sum(axis=1))
            too_long = growth + length**2 * bend > 1e-13 - 0.9 * length * slope
            if not too_long.any():
                break
            length[too_long] /= 2
        self.log_weights[cases] = trial - growth[:, None]
        self.dual[cases] += length[:, None] * step


def _hessian(matrix: Array, weights: Array, alpha: Array) -> tuple[Array, Array]:
    """The covariance of the matrix's columns under the weights, plus alpha; and the centred columns."""
    centred = matrix - matrix @ weights[:, :, None]
    hessian = (centred * weights[:, None, :]) @ centred.swapaxes(1, 2)
    diagonal = np.einsum("cii->ci", hessian)
    diagonal += alpha[:, None] + 1e-14 * diagonal
    return hessian, centred
