"""Whether a likelihood improves on a network's posterior, as held-out runs show."""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from backfold.data.arrays import Array
from backfold.posterior.learned import LearnedLikelihood
from backfold.posterior.likelihood import NormalLikelihood
from backfold.posterior.measurement import Measurement
from backfold.posterior.mixture import log_sum_exp
from backfold.posterior.model_error import KnownErrors
from backfold.spaces.space import Space
from backfold.surrogates.surrogate import Surrogate
from backfold.surrogates.validation import Validation

WORST = -3.0  # a run's score counts for no less, or one stray run would decide
NEAR = 8


@dataclass(frozen=True)
class Contest:
    """For the y of each run, coordinates x (runs, 1 + draws, x width): its true x, and then the network's draws.

    A likelihood's gain is by how much it raises the log posterior at the truth, on average. Counting the truth
    among the draws makes that a lower bound (van den Oord, Li and Vinyals, 2018).
    """

    x: Tensor
    y: Tensor
    log_prior_over_network: Array

    def gain_of_learned(self, learned: LearnedLikelihood) -> float:
        return self._gain([learned(x, y[None]).numpy() for x, y in zip(self.x, self.y, strict=True)])

    def gain_of_normal(self, surrogate: Surrogate, validation: Validation, space: Space) -> float:
        """Of normal noise about the forward model, as large and as correlated as its residuals on the other runs."""
        logs, none, errors = [], np.zeros((1, space.width)), KnownErrors(surrogate, validation)
        for x, y in zip(self.x, self.y.numpy(), strict=True):
            error = errors.near(x[1:NEAR].numpy(), without=x[0])
            predicted, measured = (
                surrogate(x).double().numpy(),
                Measurement.of(space, space.unscaled(y[None]), none, none),
            )
            likelihood = NormalLikelihood(measured, predicted[1], error)
            logs.append(likelihood.tempering(heights := likelihood(predicted), heights.max()))
        return self._gain(logs)

    def _gain(self, log_likelihoods: list[Array]) -> float:
        logs = np.nan_to_num(log_likelihoods + self.log_prior_over_network, nan=-1e30, neginf=-1e30)
        return float((logs[:, 0] - log_sum_exp(logs) + math.log(logs.shape[1])).clip(WORST).mean())
