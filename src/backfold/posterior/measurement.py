"""A measurement as the user brings it: with its noise, its gaps and its repeats."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from backfold.data.arrays import Array
from backfold.spaces.space import Space


@dataclass(frozen=True, eq=False)
class Measurement:
    """The `seen` numbers of y, in the user's units, with noise of standard deviation hypot(absolute, relative y).

    Repeats enter as their mean. Their `scatter` about it is a chi-squared of `repeated` degrees of freedom.
    Unless `is_level_known`, the noise is known only up to one factor.
    """

    space: Space
    seen: Array
    values: Array
    absolute: Array
    relative: Array
    correlation: Array | None = None
    scatter: float = 0.0
    repeated: int = 0
    is_level_known: bool = True

    @classmethod
    def of(cls, space: Space, rows: Array, absolute: Array, relative: Array, covariance: Array | None = None) -> Self:
        """From repeats (rows, y width) with NaN where nothing was measured, and standard deviations like them."""
        seen = np.isfinite(rows).sum(0) > 0
        taken, rows, relative = ~np.isnan(rows[:, seen]), np.nan_to_num(rows[:, seen]), relative[:, seen]
        repeated = int(taken.sum() - seen.sum())
        if covariance is not None:
            mean, covariance, scatter = _correlated_mean(rows, taken, covariance[np.ix_(seen, seen)])
            spread = np.sqrt(covariance.diagonal())
            return cls(space, seen, mean, spread, 0 * spread, covariance / spread / spread[:, None], scatter, repeated)
        absolute = absolute[:, seen]
        variance = absolute**2 + (relative * rows.sum(0) / taken.sum(0)) ** 2
        precision = taken / (variance + (1e-9 * space.scale[seen]) ** 2 * (variance == 0))
        shares = precision / precision.sum(0)
        mean = (shares * rows).sum(0)
        absolute, relative = (np.linalg.norm(shares * part, axis=0) for part in (absolute, relative))
        return cls(space, seen, mean, absolute, relative, None, float((precision * (rows - mean) ** 2).sum()), repeated)

    @property
    def count(self) -> float:
        """How many numbers were measured, repeats aside. An angle is one, though it takes two coordinates."""
        return float(np.where(self.space.paired & (self.space.period > 0), 0.5, 1)[self.seen].sum())

    @property
    def coordinates(self) -> Array:
        """(y width,), with NaN where nothing was measured."""
        return self.space.scaled(self.spread_out(self.values))

    def spread_out(self, values: Array) -> Array:
        """Values of the seen numbers among NaN for the others."""
        whole = np.full(self.space.width, np.nan)
        whole[self.seen] = values
        return whole

    def numbers(self, coordinates: Array) -> Array:
        """The seen numbers of y (..., y width)."""
        return self.space.unscaled(coordinates)[..., slice(None) if self.seen.all() else self.seen]

    def slope(self, coordinates: Array) -> Array:
        """The user's units per unit of the seen coordinates, at this y (y width,)."""
        return self.space.slope(coordinates)[self.seen]

    def deviation(self, numbers: Array) -> Array:
        """The noise's standard deviation, were these the true values."""
        return np.sqrt(self.absolute**2 + (self.relative * numbers) ** 2) if self.relative.any() else self.absolute

    def scaled(self, factor: float) -> Self:
        """With this many times the noise."""
        absolute, relative = factor * self.absolute, factor * self.relative
        return replace(self, absolute=absolute, relative=relative, scatter=self.scatter / factor**2)


def _correlated_mean(rows: Array, taken: Array, covariance: Array) -> tuple[Array, Array, float]:
    """By generalised least squares: the mean, its covariance, and the chi-squared about it."""
    if len(rows) == 1:
        return rows[0], covariance, 0.0
    patterns, kinds = np.unique(taken, axis=0, return_inverse=True)
    precisions = np.zeros((len(patterns), *covariance.shape))
    for precision, pattern in zip(precisions, patterns, strict=True):
        precision[np.ix_(pattern, pattern)] = np.linalg.inv(covariance[np.ix_(pattern, pattern)])
    pooled = np.linalg.inv(np.tensordot(np.bincount(kinds), precisions, 1))
    mean = pooled @ np.sum([precisions[kind] @ row for kind, row in zip(kinds, rows, strict=True)], axis=0)
    scatter = sum(row @ precisions[kind] @ row for kind, row in zip(kinds, rows - mean, strict=True))
    return mean, pooled, float(scatter)
