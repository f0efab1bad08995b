"""The forward model's error near some parameters, as its validation runs show it."""

from typing import NamedTuple, Self

import numpy as np
import torch

from backfold.data.arrays import Array
from backfold.surrogates.surrogate import Surrogate
from backfold.surrogates.validation import Validation

NEAREST = 300
POOL, RIVALS = 2048, 8
EVERY = 4  # one in this many runs is kept apart, to check what the others suggest


class ModelError(NamedTuple):
    """Errors (runs, y width) that the forward model might make here, in coordinates.

    The `checks` are more of them, each with the `slopes` (checks, parameters, y width) at its own run, and its
    `misses` (checks, 1 + rivals, y width): its y less the prediction at its own x, and at the other x that come
    closest. `noise` is the part of the `variance` that the measurement's stated noise counts already.
    """

    samples: Array
    checks: Array
    slopes: Array
    misses: Array
    variance: Array
    noise: Array

    @classmethod
    def near(cls, x: Array, surrogate: Surrogate, validation: Validation, shares_noise: bool = False) -> Self:
        """The residuals of the runs nearest to the rows of x, rescaled to the variance that is expected at x."""
        here, space = torch.from_numpy(x).float(), surrogate.x_space
        variance = surrogate.variance(here).mean(0)
        distances = torch.cdist(surrogate.embedding(validation.x), surrogate.embedding(here)).amin(1)
        # In their own order, so that a slightly different x keeps the same runs apart.
        runs = validation[distances.argsort()[:NEAREST].sort().values]
        scores = (runs.residuals / (runs.variance + 1e-30).sqrt()).numpy()
        scores = np.where(np.isnan(scores), np.random.default_rng(0).standard_normal(scores.shape), scores)
        errors, is_check = scores * variance.double().sqrt().numpy(), np.arange(len(runs)) % EVERY == 0
        slopes = surrogate.linearise(runs.x[::EVERY])[1].numpy()[:, ~space.categorical & (space.box[1] > space.box[0])]
        misses = _misses(runs[::EVERY], surrogate, validation)
        noise = surrogate.noise.minimum(variance).double().numpy() * shares_noise
        return cls(errors[~is_check], errors[is_check], slopes.astype(float), misses, variance.double().numpy(), noise)


def _misses(checks: Validation, surrogate: Surrogate, validation: Validation) -> Array:
    pool, y = surrogate.anchors[:POOL], torch.where(checks.y.isnan(), checks.predicted, checks.y)
    predicted, places = surrogate(pool, rough=True), surrogate.embedding(checks.x)
    # The forward model may have learned from a check since, which would favour the places around it.
    spacing = torch.cdist(places, surrogate.embedding(validation.x)).topk(min(2, len(validation)), largest=False).values
    is_near = torch.cdist(places, surrogate.embedding(pool)) < spacing[:, -1:]
    rivals = torch.cdist(y, predicted).masked_fill(is_near, torch.inf).topk(RIVALS, largest=False).indices
    return (y[:, None] - torch.cat([checks.predicted[:, None], predicted[rivals]], 1)).double().numpy()
