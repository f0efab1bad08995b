"""Mixtures of Gaussians, which serve as priors and as proposals."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from backfold.data.arrays import Array

MOST_COMPONENTS = 16
MOST_FITTED = 2000
ITERATIONS = 8


@dataclass(frozen=True, eq=False)
class GaussianMixture:
    """Weights (components,), means (components, axes) and covariances (components, axes, axes)."""

    weights: Array
    means: Array
    covariances: Array

    @classmethod
    def standard(cls, axes: int) -> Self:
        return cls(np.ones(1), np.zeros((1, axes)), np.eye(axes)[None])

    @classmethod
    def join(cls, *parts: tuple[float, Self]) -> Self:
        """One mixture of several, each with its share."""
        weights = np.concatenate([share * part.weights for share, part in parts])
        means, covariances = zip(*((part.means, part.covariances) for _, part in parts), strict=True)
        return cls(weights / weights.sum(), np.concatenate(means), np.concatenate(covariances))

    @classmethod
    def fit(
        cls,
        points: Array,
        rng: np.random.Generator,
        weights: Array | None = None,
        components: int | None = None,
        iterations: int = ITERATIONS,
    ) -> Self:
        """By expectation-maximisation; by default with as many components as the points can pay for."""
        weights = np.ones(len(points)) if weights is None else weights
        rows = rng.permutation(np.flatnonzero(weights > 1e-4 * weights.mean()))[:MOST_FITTED]
        points, weights, axes = points[rows], weights[rows] / weights[rows].sum(), points.shape[1]
        effective = effective_count(weights)
        components = components or int(np.clip(effective / (10 + axes * (axes + 3)), 1, MOST_COMPONENTS))
        shares = _clusters(points, weights, components, rng)
        for _ in range(iterations if components > 1 else 1):
            mass = shares.T * weights
            counts = mass.sum(1) * effective
            mass = mass[counts >= min(axes + 2, counts.max())]
            totals = mass.sum(1)
            means = mass @ points / totals[:, None]
            offsets = points - means[:, None]
            covariances = (offsets.mT * mass[:, None]) @ offsets / totals[:, None, None]
            # Copies of one point have no spread.
            ridge = 1e-8 * np.einsum("kii->ki", covariances) + 1e-16
            mixture = cls(totals / totals.sum(), means, covariances + ridge[..., None] * np.eye(axes))
            shares = normalised(mixture.log_parts(points))
        return mixture

    @classmethod
    def simplest(cls, points: Array, rng: np.random.Generator) -> Self:
        """The standard normal, or as many components as the Bayesian information criterion asks for."""
        count, axes = points.shape
        best = cls.standard(axes)
        score = best.log_density(points).sum()
        for components in 1, 2, 4, 8, MOST_COMPONENTS:
            if 3 * (numbers := components * (axes + 1) * (axes + 2) / 2) > count:
                break
            mixture = cls.fit(points, rng, components=components, iterations=30)
            if (own := mixture.log_density(points).sum() - numbers * math.log(count) / 2) > score:
                best, score = mixture, own
        return best

    def widened(self, factor: float) -> Self:
        return type(self)(self.weights, self.means, self.covariances * factor**2)

    def marginal(self, kept: Array) -> Self:
        """The same along the `kept` axes, and independently standard normal along the others."""
        return type(self)(
            self.weights, self.means * kept, np.where(kept[:, None] & kept, self.covariances, np.eye(len(kept)))
        )

    def log_parts(self, points: Array) -> Array:
        """The log of each component's weight times its density, (rows, components)."""
        whitening, shift, log_heights = self._whitening
        white = (points @ whitening - shift).reshape(len(points), *self.means.shape)
        return log_heights - np.einsum("nki,nki->nk", white, white) / 2

    def log_density(self, points: Array) -> Array:
        return log_sum_exp(self.log_parts(points))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self.step(np.zeros((count, self.means.shape[1])), np.ones(count), rng)

    def step(self, points: Array, sizes: Array, rng: np.random.Generator) -> Array:
        """A random move that is reversible under this mixture (Cotter et al., 2013). A size of 1 is a fresh draw."""
        chances = np.tile(self.weights, (len(points), 1))
        chances[sizes < 1] = normalised(self.log_parts(points[sizes < 1]))
        chosen = (chances.cumsum(1)[:, :-1] < rng.random((len(points), 1))).sum(1)
        scatter = rng.standard_normal(points.shape)
        for component in np.unique(chosen):
            scatter[chosen == component] @= self._factors[component].T
        means, sizes = self.means[chosen], sizes[:, None]
        return means + np.sqrt(1 - sizes**2) * (points - means) + sizes * scatter

    @cached_property
    def _factors(self) -> Array:
        return np.linalg.cholesky(self.covariances)

    @cached_property
    def _whitening(self) -> tuple[Array, Array, Array]:
        inverses, axes = np.linalg.inv(self._factors), self.means.shape[1]
        log_volumes = np.log(np.einsum("kii->ki", self._factors)).sum(1) + axes * math.log(math.tau) / 2
        shift = (inverses @ self.means[..., None]).ravel()
        return inverses.reshape(-1, axes).T, shift, np.log(self.weights) - log_volumes


def log_sum_exp(logs: Array) -> Array:
    """Along the last axis; SciPy's takes five times as long on arrays this small."""
    top = logs.max(-1)
    return top + np.log(np.exp((logs - top[..., None]).clip(-100)).sum(-1))


def normalised(logs: Array) -> Array:
    """Shares that sum to 1 along the last axis, from their logarithms."""
    shares = np.exp((logs - logs.max(-1, keepdims=True)).clip(-300))
    return shares / shares.sum(-1, keepdims=True)


def mixing_weights(log_likelihoods: Array, first: Array, iterations: int) -> Array:
    """The likeliest shares of fixed components, from each row's log likelihood (rows, components) under each."""
    likelihoods, weights = normalised(log_likelihoods), first / first.sum()
    for _ in range(iterations):
        weights = weights * (likelihoods.T @ (1 / (likelihoods @ weights))) / len(likelihoods) + 1e-30
    return weights / weights.sum()


def effective_count(weights: Array) -> float:
    """How many equally weighted draws these are worth (Kish, 1965)."""
    return float(weights.sum() ** 2 / (weights @ weights))


def _clusters(points: Array, weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Which of `count` seeds is nearest to each point, as 0 or 1. Seeds lie apart (Arthur and Vassilvitskii, 2007)."""
    scaled, chances = points / (np.sqrt(weights @ (points - weights @ points) ** 2) + 1e-12), weights
    squares = np.full((count, len(points)), np.inf)
    for index in range(count):
        squares[index] = ((scaled - scaled[rng.choice(len(points), p=chances / chances.sum())]) ** 2).sum(1)
        chances = weights * (squares.min(0) + 1e-30)
    return np.eye(count)[squares.argmin(0)]
