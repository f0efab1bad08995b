"""Draws from a density that is costly to evaluate, by adaptive importance sampling (Cornuet et al., 2012)."""

from collections.abc import Callable

import numpy as np

from backfold.data.arrays import Array
from backfold.posterior.annealing import largest_power
from backfold.posterior.mixture import GaussianMixture, normalised

MOST_ROUNDS = 8


def importance_sample(
    log_target: Callable[[Array], Array], proposal: GaussianMixture, calls: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """`calls` points and their weights. Each round's proposal is fitted to all the points before it."""
    axes = proposal.means.shape[1]
    fewest = 10 * (axes + 2)
    points, targets, used = np.empty((0, axes)), np.empty(0), []
    for rows in np.array_split(np.arange(calls), np.clip(calls // (3 * fewest), 1, MOST_ROUNDS)):
        new = proposal.draw(len(rows), rng)
        points, targets = np.concatenate([points, new]), np.concatenate([targets, log_target(new)])
        used.append((float(len(rows)), proposal))
        if not np.isfinite(targets).any():
            return points, np.zeros(len(points))
        excess = targets - GaussianMixture.join(*used).log_density(points)
        # Where few points carry the weight, the next proposal goes only part of the way.
        fitted = GaussianMixture.fit(points, rng, normalised(largest_power(excess, 1, fewest) * excess))
        proposal = GaussianMixture.join((0.85, fitted.widened(1.1)), (0.1, fitted.widened(2)), (0.05, used[0][1]))
    return points, normalised(excess)
