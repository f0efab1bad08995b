"""Maximum entropy: the spectrum nearest to a default model that still fits the data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from backfold.continuation.data.inversion import Inversion
from backfold.continuation.data.measurement import numbers
from backfold.continuation.data.misfit import normalised
from backfold.continuation.solvers.band import single_band
from backfold.continuation.solvers.blur import Blur, blur_widths
from backfold.continuation.solvers.entropy import AlphaPath, EntropyPath
from backfold.continuation.solvers.solver import Estimate
from backfold.data.arrays import Array
from backfold.errors import InputError, choose, require_positive

# A band is the default model only if the data move it by less than this, in L1.
_NEAR_BAND = 0.02


def chi2_kink(path: AlphaPath, least_chi2: Array, variance: Array) -> Array:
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
    `blur` is the width of the preblur, or 0 for none.

    With all three left out, the blur is chosen from the data, and the model is a single band if that all but fits.
    """

    alpha: str = "chi2-kink"
    default_model: Callable[[Array], ArrayLike] | ArrayLike | None = None
    blur: float | None = None
    name: ClassVar[str] = "maxent"

    def __post_init__(self) -> None:
        choose(RULES, self.alpha, "rule for alpha")
        if self.blur not in (None, 0):
            require_positive("blur", self.blur)

    def solve(self, problem: Inversion, seed: int = 0) -> Estimate:
        density, rule, weights = self._density(problem), RULES[self.alpha], np.empty_like(problem.best)
        automatic = self.blur is None and self.alpha == "chi2-kink" and self.default_model is None
        widths = blur_widths(problem) if automatic else np.full(len(problem), self.blur or 0.0)
        for width in np.unique(widths):
            blur, cases, hidden = Blur.of(problem, width, sparse=automatic), widths == width, []
            model = normalised(np.tile(density * blur.widths, 1 + problem.signed))
            for part in problem[cases].batches(64):
                misfit = blur.misfit(part.misfit)
                # A blur from the data is known to fit, so the least chi2 hardly changes.
                least = misfit.least_chi2(unit_sum=True) if self.blur else part.least_chi2
                hidden.append(rule(EntropyPath(misfit, model), least, part.variance))
            weights[cases] = blur.spread(np.vstack(hidden))
        for case in range(len(problem)) if automatic and not problem.signed else ():
            alone = problem[case : case + 1]
            if (band := single_band(alone, weights[case])) is not None:
                refined = MaxEnt(default_model=band / problem.widths).solve(alone).weights[0]
                if np.abs(refined - band).sum() < _NEAR_BAND:
                    weights[case] = refined
        return Estimate(weights, blur=widths)

    def _density(self, problem: Inversion) -> Array | float:
        if self.default_model is None:
            return 1.0
        given = self.default_model(problem.omega) if callable(self.default_model) else self.default_model
        density = numbers("the default model", given)
        if density.shape != problem.omega.shape or density.min() < 0 or not density.any():
            raise InputError(
                f"The default model needs a value for each of the {len(problem.omega)} frequencies, "
                "none negative and not all zero."
            )
        # A model of exactly zero would forbid weight there whatever the data say.
        return np.maximum(density, 1e-12 * density.max())
