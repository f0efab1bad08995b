"""The forward model's error near some parameters, as its validation runs show it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.surrogates.surrogate import Surrogate
from backfold.surrogates.validation import Validation

NEAREST = 300
POOL, RIVALS = 2048, 8
OUTPUTS_PER_PARAMETER = 4  # with fewer, nearly every error mimics the parameters, wherever it is put
EVERY = 4  # one in this many runs is kept apart, to check what the others suggest


class ModelError(NamedTuple):
    """Errors (runs, y width) that the forward model might make here, in coordinates.

    The `checks` are more of them, each with the `slopes` (checks, parameters, y width) that go with it, and its
    `misses` (checks, 1 + rivals, y width): its y less the prediction at its own x, and at the other x that come
    closest. `noise` is the part of the `variance` that the measurement's stated noise counts already.
    """

    samples: Array
    checks: Array
    slopes: Array
    misses: Array
    variance: Array
    noise: Array


@dataclass(frozen=True, eq=False)
class KnownErrors:
    """The forward model's errors on its validation runs. `shares_noise` says that stated noise includes the runs'."""

    surrogate: Surrogate
    validation: Validation
    shares_noise: bool = False

    def near(self, x: Array, without: Tensor | None = None) -> ModelError:
        """Those of the runs nearest to the rows of x, as they would be there. `without` is a run's x to leave out."""
        surrogate, validation, here = self.surrogate, self.validation, torch.from_numpy(x).float()
        variance, rows = surrogate.variance(here).mean(0), torch.arange(len(validation))
        rows = rows if without is None else rows[(validation.x != without).any(1)]
        distances = torch.cdist(surrogate.embedding(validation.x[rows]), surrogate.embedding(here)).amin(1)
        # In their own order, so that a slightly different x keeps the same runs apart.
        nearest = rows[distances.argsort()[:NEAREST].sort().values]
        runs, slopes = validation[nearest], self._own_slopes[nearest]
        scores = (runs.residuals / (runs.variance + 1e-30).sqrt()).numpy()
        scores = np.where(np.isnan(scores), np.random.default_rng(0).standard_normal(scores.shape), scores)
        if len(variance) >= OUTPUTS_PER_PARAMETER * slopes.shape[1]:
            # Each explanation gets its share of the samples, and of the checks.
            there, slopes = _frames(slopes, runs.variance), self._slopes(here)
            shares = [run // EVERY % len(here) for run in range(len(runs))]
            scores, slopes = _carried(scores, there, _frames(slopes, variance)[shares]), slopes[shares]
        errors, is_check = scores * variance.double().sqrt().numpy(), np.arange(len(runs)) % EVERY == 0
        return ModelError(
            errors[~is_check],
            errors[is_check],
            slopes[::EVERY].double().numpy(),
            _misses(runs[::EVERY], surrogate, validation[rows]),
            variance.double().numpy(),
            surrogate.noise.minimum(variance).double().numpy() * self.shares_noise,
        )

    @cached_property
    def _own_slopes(self) -> Tensor:
        return self._slopes(self.validation.x)

    def _slopes(self, x: Tensor) -> Tensor:
        return self.surrogate.linearise(x)[1][:, self.surrogate.x_space.free]


def _frames(slopes: Tensor, variance: Tensor) -> Array:
    """Orthonormal rows (runs, parameters, y width), as near as can be to how the parameters move the scores."""
    left, _, right = torch.linalg.svd(slopes / (variance[..., None, :] + 1e-30).sqrt(), full_matrices=False)
    return (left @ right).numpy()


def _carried(scores: Array, there: Array, here: Array) -> Array:
    """What mimics a change of the parameters at its own run, such as a shifted peak, mimics the same change here."""
    mimicry = there @ scores[..., None]
    rest = scores[..., None] - there.mT @ mimicry
    return (rest + here.mT @ (mimicry - here @ rest))[..., 0]


def _misses(checks: Validation, surrogate: Surrogate, validation: Validation) -> Array:
    pool, y = surrogate.anchors[:POOL], torch.where(checks.y.isnan(), checks.predicted, checks.y)
    predicted, places = surrogate(pool, rough=True), surrogate.embedding(checks.x)
    # The forward model may have learned from a check since, which would favour the places around it.
    spacing = torch.cdist(places, surrogate.embedding(validation.x)).topk(min(2, len(validation)), largest=False).values
    is_near = torch.cdist(places, surrogate.embedding(pool)) < spacing[:, -1:]
    rivals = torch.cdist(y, predicted).masked_fill(is_near, torch.inf).topk(RIVALS, largest=False).indices
    return (y[:, None] - torch.cat([checks.predicted[:, None], predicted[rivals]], 1)).double().numpy()
