"""The best fits near many starts, and the normal distributions about them."""

from collections.abc import Callable

import numpy as np

from backfold.data.arrays import Array
from backfold.posterior.mixture import GaussianMixture, effective_count, normalised

Residuals = Callable[[Array], Array]
SETTLED = 0.05  # a fall in chi-squared that no longer matters
WIDER = 1.2
NEGLIGIBLE = 1e-4
TILES, SHORTER = 64, 5
HOTTER, MOST_TRIED, TRIAL, MATCHED = 10.0, 8, 200, 0.3


def least_squares(
    residuals: Residuals, starts: Array, spacing: Array, steps: int, stiffness: float = 1
) -> tuple[Array, Array]:
    """Where |residuals|^2 + stiffness |z - start|^2 is least, by Levenberg-Marquardt, and the curvature there.

    The second term stands for the prior, and keeps fits apart along whatever the measurement leaves open.
    Slopes are differences over `spacing`, so each start takes at most (steps + 1) (axes + 1) evaluations.
    """
    eye = np.eye(starts.shape[1])

    def linearised(z: Array, start: Array) -> tuple[Array, Array, Array]:
        shifts = np.where(z > 0, -spacing, spacing)  # inwards, since nothing changes beyond the prior
        probes = np.concatenate([z[:, None], z[:, None] + shifts[:, None] * eye], 1)
        values = residuals(probes.reshape(-1, len(eye))).reshape(*probes.shape[:2], -1)
        here, slopes = values[:, 0], np.nan_to_num((values[:, 1:] - values[:, :1]) / shifts[..., None])
        cost = np.nan_to_num((here**2).sum(1) + stiffness * ((z - start) ** 2).sum(1), nan=np.inf)
        curvature = slopes @ slopes.mT
        gradient = (slopes @ np.nan_to_num(here)[..., None])[..., 0] + stiffness * (z - start)
        return cost, gradient, curvature * (1 + 1e-10 * eye) + stiffness * eye

    z, damping, active = starts.copy(), np.full(len(starts), 1e-5), np.arange(len(starts))
    cost, gradient, curvature = linearised(z, starts)
    for _ in range(steps):
        damped = curvature[active] * (1 + damping[active, None, None] * eye)
        move = -np.linalg.solve(damped, gradient[active, :, None])[..., 0]
        # Fits far behind the best need not be exact.
        worthwhile = -(move * gradient[active]).sum(1) > SETTLED + 0.01 * (cost[active] - cost.min(initial=1e300))
        if not len(active := active[worthwhile]):
            break
        trial = z[active] + move[worthwhile] / abs(move[worthwhile]).max(1, keepdims=True).clip(1)
        found = linearised(trial, starts[active])
        better = found[0] < cost[active]
        for old, new in zip((z, cost, gradient, curvature), (trial, *found), strict=True):
            old[active[better]] = new[better]
        damping[active] *= np.where(better, 0.1, 30)
    return z, curvature


def distinct(fits: Array, curvature: Array, misfits: Array) -> list[int]:
    """The rows, best first, that are more than a standard deviation from every better one."""
    kept: list[int] = []
    for row in misfits.argsort():
        offsets = fits[row] - fits[kept]
        if (np.einsum("ki,kij,kj->k", offsets, curvature[kept], offsets) > 1).all():
            kept.append(row)
    return kept


def laplace(fits: Array, curvature: Array, log_target: Array, temperature: float = 1) -> GaussianMixture:
    """A normal distribution about each fit that matters, for the likelihood to the power 1 / `temperature`."""
    values, axes = np.linalg.eigh(curvature)
    values = (1 + (values - 1) / temperature).clip(1, 1e14)
    covariances = (axes / values[:, None]) @ axes.mT
    equal = GaussianMixture(np.full(len(fits), 1 / len(fits)), fits, covariances)
    # Fits that coincide share their weight. A root leaves the lighter ones enough draws to be weighed properly.
    own = normalised(equal.log_parts(fits)).diagonal()
    weights = normalised(log_target / 2 - np.log(values).sum(1) / 4 + np.log(own))
    kept = weights > NEGLIGIBLE
    return GaussianMixture(weights[kept] / weights[kept].sum(), fits[kept], covariances[kept]).widened(WIDER)


def proposal_about(
    fits: Array,
    curvature: Array,
    refit: Callable[[Array, float], tuple[Array, Array]],
    log_likelihood: Residuals,
    log_prior: Residuals,
    rng: np.random.Generator,
) -> GaussianMixture:
    """The first mixture that matches the posterior, or else the best. `refit` takes starts and a stiffness.

    A thin curved ridge is no single Gaussian, so next it is tiled with short ones. Annealing would keep to the places
    of tiles that leave gaps, so then they are widened, to match the posterior at ever higher temperatures.
    """
    tried = []
    for temperature in 1, *HOTTER ** np.arange(MOST_TRIED):
        mixture = laplace(fits, curvature, log_likelihood(fits) / temperature + log_prior(fits), temperature)
        z = mixture.draw(TRIAL, rng)
        weights = normalised(log_likelihood(z) / temperature + log_prior(z) - mixture.log_density(z))
        tried.append((effective_count(weights), mixture))
        if tried[-1][0] > MATCHED * TRIAL or temperature * HOTTER > curvature.max():
            break
        if len(tried) == 1 and len(fits) <= TILES // 4:  # many fits mean a sheet, which so few tiles cannot cover
            longest = mixture.weights @ np.linalg.eigvalsh(mixture.covariances)[:, -1]
            fits, curvature = refit(mixture.widened(1.4).draw(TILES, rng), float(SHORTER**2 / longest))
    return max(tried, key=lambda trial: trial[0])[1]
