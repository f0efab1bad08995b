"""Draws from any density, by sequential Monte Carlo (Del Moral, Doucet and Jasra, 2006)."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from backfold.data.arrays import Array
from backfold.notes import warn
from backfold.posterior.mixture import GaussianMixture, effective_count, normalised

MOST_STAGES = 40
KEPT, LAST_KEPT = 0.5, 0.4  # the effective share of the particles that a stage leaves
MEMORY, LAST_MEMORY = 0.6, 0.25  # the correlation with their starting places at which the particles stop moving
HOT_MEMORY = 0.05  # the same after a hot start, where the bulk mixes long before the far branches fill
HOT_MOVES = 20  # that aim for it, or a fifth of all if that is more; the rest are for particles that are stuck
SIZES = np.array([1, 0.7, 0.3, 0.1, 0.03])
PROPOSAL, POSTERIOR = np.array([1.0, 0, 0]), np.array([0.0, 1, 1])  # powers of the proposal, prior and likelihood
HOT = 4  # a proposal at a higher temperature than this is far wider than the posterior

LogDensity = Callable[[Array], Array]


def anneal(
    log_likelihood: LogDensity,
    log_prior: LogDensity,
    proposal: GaussianMixture,
    count: int,
    moves: int,
    rng: np.random.Generator,
) -> tuple[Array, float]:
    """`count` draws from the posterior, and how many independent ones they are worth.

    Particles pass through products of powers of the proposal, the prior and the likelihood. Each stage weighs them,
    resamples them and makes up to `moves` Metropolis steps, guided by a mixture that is fitted to them.
    """

    def evaluated(points: Array) -> Array:
        return np.column_stack([proposal.log_density(points), log_prior(points), log_likelihood(points)])

    points, ancestors = proposal.draw(count, rng), np.arange(count)
    logs = evaluated(points)
    powers, goals = PROPOSAL, _route(logs[:, 2], points.shape[1])
    is_hot = len(goals) > 1
    hot_moves = max(HOT_MOVES, moves // 5) if is_hot else 0
    tried, gained = np.ones(len(SIZES)), np.array([1.0, *[0.01] * (len(SIZES) - 1)])
    for stage in range(MOST_STAGES):
        is_forced = stage == MOST_STAGES - 1
        way = (POSTERIOR if is_forced else goals[0]) - powers
        excess, rise = _product(logs, way), 1.0
        if effective_count(normalised(excess)) < LAST_KEPT * count and not is_forced:
            rise = largest_power(excess, rise, KEPT * np.isfinite(excess).sum())
        powers, goals = powers + rise * way, goals[int(rise == 1) :]
        is_last, weights = is_forced or not goals, normalised(rise * excess)
        rows = resample(weights, count, rng)
        guide = _Guide.of(points, weights, ancestors % 2, rows, proposal, rng)
        points, logs, ancestors = points[rows], logs[rows], ancestors[rows]
        guidance, starts, memory = guide.log_density(points), _standard(points), 1.0
        moved = np.zeros(count, bool)
        for move in range(1, moves + 1):
            # Sizes of step are chosen by how far they have carried particles of late.
            kinds = rng.choice(len(SIZES), count, p=0.9 * normalised(2 * np.log(gained / tried)) + 0.1 / len(SIZES))
            new = guide.step(points, SIZES[kinds], rng)
            new_logs, new_guidance = evaluated(new), guide.log_density(new)
            with np.errstate(invalid="ignore"):
                odds = _product(new_logs - logs, powers) + guidance - new_guidance
            taken = odds > -rng.exponential(size=count)
            for old, fresh in (points, new), (logs, new_logs), (guidance, new_guidance):
                old[taken] = fresh[taken]
            moved |= taken
            strides = taken * SIZES[kinds] ** 2
            tried = tried / 2 + np.bincount(kinds, minlength=len(SIZES))
            gained = gained / 2 + np.bincount(kinds, strides, len(SIZES)) + 1e-6
            memory = max((starts * _standard(points)).mean(0).max(), (~moved).mean())
            if memory <= (HOT_MEMORY if move < hot_moves else LAST_MEMORY if is_last else MEMORY):
                break
        renewed = rng.random(count) > memory
        ancestors = np.where(renewed, (stage + 1) * count + np.arange(count), ancestors)
        if is_last:
            break
    if is_hot and memory > MEMORY:
        warn(f"The posterior is a thin curved sheet, which {moves} steps did not fill; raise refine.")
    return points, effective_count(np.unique(ancestors, return_counts=True)[1])


def _route(log_likelihoods: Array, width: int) -> list[Array]:
    """The powers to pass through, given the likelihoods of the proposal's draws.

    A proposal far wider than the posterior is given up first, at its own temperature. Later the particles lie on a
    thin sheet, along which they move too slowly to fill the parts that the proposal slighted.
    """
    finite = log_likelihoods[np.isfinite(log_likelihoods)]
    temperature = (finite.max() - np.median(finite)) / width if len(finite) else 1
    return [POSTERIOR / [1, 1, temperature], POSTERIOR] if temperature > HOT else [POSTERIOR]


def _product(logs: Array, powers: Array) -> Array:
    return (logs[:, powers != 0] * powers[powers != 0]).sum(1)


class _Guide(NamedTuple):
    """Two halves of the particles, each with a mixture that is fitted to the other half.

    One fitted to the particles that it moves would favour their own places, and drain the sparse regions.
    """

    halves: list[tuple[Array, GaussianMixture]]

    @classmethod
    def of(
        cls,
        points: Array,
        weights: Array,
        sides: Array,
        rows: Array,
        proposal: GaussianMixture,
        rng: np.random.Generator,
    ) -> Self:
        halves = []
        for side in 0, 1:
            others = weights * (sides != side)
            fitted = GaussianMixture.fit(points, rng, others if others.sum() > 0.05 else weights).widened(1.1)
            halves.append((sides[rows] == side, GaussianMixture.join((0.9, fitted), (0.1, proposal))))
        return cls(halves)

    def log_density(self, points: Array) -> Array:
        logs = np.empty(len(points))
        for rows, mixture in self.halves:
            logs[rows] = mixture.log_density(points[rows])
        return logs

    def step(self, points: Array, sizes: Array, rng: np.random.Generator) -> Array:
        new = np.empty_like(points)
        for rows, mixture in self.halves:
            new[rows] = mixture.step(points[rows], sizes[rows], rng)
        return new


def _standard(points: Array) -> Array:
    return (points - points.mean(0)) / (points.std(0) + 1e-300)


def largest_power(log_weights: Array, most: float, effective: float) -> float:
    """The largest power of the weights, up to `most`, at which they are still worth `effective` draws."""
    if effective_count(normalised(most * log_weights)) >= effective:
        return most
    low, high = -60.0, 0.0
    for _ in range(12):
        middle = (low + high) / 2
        is_enough = effective_count(normalised(most * np.exp(middle) * log_weights)) >= effective
        low, high = (middle, high) if is_enough else (low, middle)
    return most * float(np.exp(low))


def resample(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Rows in random order, each as nearly in proportion to its weight as whole numbers allow."""
    return rng.permutation(weights.cumsum()[:-1].searchsorted((np.arange(count) + rng.random()) / count))
