"""Maximum entropy: the spectrum nearest to a default model that still fits the data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from backfold.continuation.entropy import EntropyPath
from backfold.continuation.measurement import numbers
from backfold.continuation.misfit import normalised
from backfold.continuation.problem import Estimate, Problem
from backfold.data.arrays import Array
from backfold.errors import InputError, choose


def chi2_kink(path: EntropyPath, least_chi2: Array, variance: Array) -> Array:
    """Stop where chi2 levels off: an e-fold cut in alpha gains less than two standard deviations, squared."""
    # Far above the kink, a gap between singular values can make a false plateau.
    path.descend(lambda: np.maximum(path.slope, (path.chi2 - least_chi2) / 6) / (4 * variance))
    return path.weights


def classic(path: EntropyPath, least_chi2: Array, variance: Array) -> Array:
    """The most probable alpha, where -2 alpha S equals the number of directions that the data decide."""

    def surplus() -> Array:
        curvatures = path.curvatures
        decided = (curvatures / (curvatures + path.alpha[:, None])).sum(axis=1)
        return -2 * path.alpha * path.entropy / np.maximum(decided, 1e-9)

    path.descend(surplus)
    return path.weights


def bryan(path: EntropyPath, least_chi2: Array, variance: Array) -> Array:
    """The average over the posterior of alpha, whose prior is 1 / alpha."""
    classic(path, least_chi2, variance)
    spectra, log_posterior = [], []
    for alpha in np.geomspace(30 * path.alpha, path.alpha / 30, 25):
        path.move(alpha)
        occam = np.log1p(path.curvatures / alpha[:, None]).sum(axis=1) / 2
        spectra.append(path.weights)
        log_posterior.append(alpha * path.entropy - path.chi2 / 2 - occam)
    posterior = np.exp(log_posterior - np.max(log_posterior, axis=0))
    return normalised(np.einsum("ac,acw->cw", posterior, spectra))


RULES = {"chi2-kink": chi2_kink, "classic": classic, "bryan": bryan}


@dataclass(frozen=True)
class MaxEnt:
    """Minimise chi2 / 2 - alpha S, where S is the entropy relative to `default_model`.

    `alpha` is "chi2-kink", "classic" or "bryan"; the last two need accurate error bars.
    `default_model` is a function of omega, or its values on omega, at any scale. It is flat if left out.
    """

    alpha: str = "chi2-kink"
    default_model: Callable[[Array], ArrayLike] | ArrayLike | None = None
    name: ClassVar[str] = "maxent"

    def __post_init__(self) -> None:
        choose(RULES, self.alpha, "rule for alpha")

    def solve(self, problem: Problem, seed: int = 0) -> Estimate:
        model, rule = self._model(problem), RULES[self.alpha]
        weights = [
            rule(EntropyPath(part.misfit, model), part.least_chi2, part.variance) for part in problem.batches(64)
        ]
        return Estimate(np.vstack(weights))

    def _model(self, problem: Problem) -> Array:
        given = self.default_model(problem.omega) if callable(self.default_model) else self.default_model
        density = np.ones_like(problem.omega) if given is None else numbers("the default model", given)
        if density.shape != problem.omega.shape or density.min() < 0 or not density.any():
            raise InputError(
                f"The default model needs a value for each of the {len(problem.omega)} frequencies, "
                "none negative and not all zero."
            )
        # A model of exactly zero would forbid weight there whatever the data say.
        return normalised(np.maximum(density, 1e-12 * density.max()) * problem.widths)
