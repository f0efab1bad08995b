"""A single band with edges, as a default model.

From a flat model, maximum entropy builds a band's edges out of waves, which ripple through the whole band. The shape
(omega - low)^p (high - omega)^q spans boxes, semicircles and bells.
"""

import numpy as np
from scipy.optimize import least_squares
from scipy.special import betainc

from backfold.continuation.data.inversion import Inversion
from backfold.data.arrays import Array


def single_band(case: Inversion, rough: Array) -> Array | None:
    """The weights of the band that best fits one case, if there is one near its `rough` weights."""
    start = _matching_moments(case.omega, rough)
    if start is None or np.abs(_weights(start, case.edges) - rough).sum() > 0.12:
        return None

    def residuals(shape: Array) -> Array:
        return case.misfit.residual(_weights(shape, case.edges)[None])[0]

    return _weights(least_squares(residuals, start, x_scale="jac", ftol=1e-2, max_nfev=15).x, case.edges)


def _weights(shape: Array, edges: Array) -> Array:
    """A beta distribution, from its mean and the logarithms of its standard deviation and two exponents."""
    mean, (deviation, left, right) = shape[0], np.exp(shape[1:].clip(-50, 50))
    width = deviation * (left + right) * np.sqrt((left + right + 1) / (left * right))
    return np.diff(betainc(left, right, np.clip((edges - mean) / width + left / (left + right), 0, 1))).clip(min=0)


def _matching_moments(omega: Array, weights: Array) -> Array | None:
    """The shape with the same first four moments (Pearson), unless the weights have tails and so no edges."""
    mean = weights @ omega
    variance, third, fourth = weights @ np.power.outer(omega - mean, [2, 3, 4])
    skew, kurtosis = third / max(variance**1.5, 1e-300), fourth / max(variance**2, 1e-300)
    if not skew**2 + 1.001 < kurtosis < 1.5 * skew**2 + 2.6:
        return None
    total = 3 * (kurtosis - skew**2 - 1) / (1.5 * skew**2 + 3 - kurtosis)
    lean = skew * (total + 2) / np.hypot(skew * (total + 2), 4 * np.sqrt(total + 1))
    return np.array([mean, *np.log([np.sqrt(variance), total * (1 - lean) / 2, total * (1 + lean) / 2])])
