"""What the network sees of the data: the few combinations in which its prior stands out from the noise."""

from dataclasses import dataclass

import numpy as np

from backfold.continuation.data.inversion import Inversion
from backfold.continuation.data.misfit import Misfit
from backfold.data.arrays import Array
from backfold.errors import InputError

# A network serves data this many times more or less noisy than those it was trained for.
_LEEWAY = 1.5


@dataclass(frozen=True)
class Encoding:
    """signal = projection @ data / norm = response @ weights + noise of one size, its level, in each entry.

    `mean` and `spread` describe the noiseless signal over the prior; `levels` is the range trained for.
    """

    projection: Array
    response: Array
    mean: Array
    spread: Array
    levels: Array

    @classmethod
    def of(cls, problem: Inversion, prior_weights: Array) -> Encoding:
        """The principal components of the prior's data, in units of the first case's noise."""
        data, kernel = problem.measurement, problem.measurement.axis.kernel(problem.omega)
        variances, shapes = np.linalg.eigh(np.cov(prior_weights.T))
        whitened = data.whiten((kernel @ (shapes * np.sqrt(np.abs(variances)))).T, 0)
        _, spread, directions = np.linalg.svd(whitened, full_matrices=False)
        projection = data.correlate(directions, 0, -0.5) / data.errors[0]
        levels = _noise_levels(problem, projection[: max(2, (spread > 0.1 / problem.norm[0]).sum())])
        count = max(2, (spread > 0.1 * levels.min()).sum())
        levels = _noise_levels(problem, projection[:count])
        response = projection[:count] @ kernel
        trained = np.array([levels.min() / _LEEWAY, levels.max() * _LEEWAY])
        return cls(projection[:count], response, response @ prior_weights.mean(axis=0), spread[:count], trained)

    def measured(self, problem: Inversion) -> tuple[Array, Array, Array]:
        """The signals (cases, entries) and noise levels (cases,) of real data, and which levels are unfamiliar."""
        levels = _noise_levels(problem, self.projection)
        unfamiliar = (levels < self.levels[0]) | (levels > self.levels[1])
        if unfamiliar.mean() >= 0.5:
            raise InputError(
                f"These data have {np.median(levels[unfamiliar]) / np.sqrt(self.levels.prod()):.2g} times the noise "
                "that the network was trained for; train one for them."
            )
        return problem.without_constant() @ self.projection.T / problem.norm[:, None], levels, unfamiliar

    def simulated(self, weights: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The same for spectra of the prior, with fresh noise."""
        levels = np.exp(rng.uniform(np.log(self.levels[0]), np.log(self.levels[1]), len(weights)))
        noise = levels[:, None] * rng.standard_normal((len(weights), len(self.mean)))
        return weights @ self.response.T + noise, levels

    def features(self, signals: Array, levels: Array) -> Array:
        """Network inputs of about unit size."""
        standard = (signals - self.mean) / np.hypot(self.spread, levels[:, None])
        low, high = np.log(self.levels)
        return np.column_stack([standard, (2 * np.log(levels) - low - high) / (high - low)])

    def misfit(self, signals: Array, levels: Array) -> Misfit:
        """The chi2 of simulated signals."""
        return Misfit(self.response / levels[:, None, None], signals / levels[:, None], np.zeros(len(levels)))


def _noise_levels(problem: Inversion, projection: Array) -> Array:
    """Error bars are believed unless the scatter of the data clearly contradicts them."""
    variance = np.where(np.abs(np.log(problem.variance)) > np.log(2.5), problem.variance, 1)
    return problem.measurement.noise_in(projection) * np.sqrt(variance) / problem.norm
