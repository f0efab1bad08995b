"""What one target asks for, in float64: true errors fall far below what the networks resolve."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from backfold.data.arrays import Array
from backfold.search.targets import Targets
from backfold.spaces.space import Space

CLOSE = 1e-4  # of y's spread: by default, a smaller root mean square miss meets the target


@dataclass(frozen=True)
class Aim:
    """Acceptable coordinates and their weights, each (y width,), and the error that the user calls good enough."""

    low: Array
    high: Array
    weights: Array
    space: Space
    good_enough: float | None

    @classmethod
    def of(cls, target: Targets, weights: Array, space: Space, good_enough: float | None) -> Self:
        """From a single target and the weights of its `Goal`."""
        low, high = space.encode(target.low)[0], space.encode(target.high)[0]
        low = np.where(np.isnan(low) | (weights == 0), -np.inf, low)
        high = np.where(np.isnan(high) | (weights == 0), np.inf, high)
        return cls(low, high, weights / weights.sum(), space, good_enough)

    def miss(self, y: Array, margin: Array | float = 0) -> Array:
        """How far y lies from the acceptable outputs, which keep `margin` inside a range where there is room."""
        margin = np.minimum(margin, (self.high - self.low) / 2)
        return y - y.clip(self.low + margin, self.high - margin)

    def misfit(self, y: Array) -> float:
        """The weighted mean squared miss, free of units. It is infinite for a failed run."""
        return self._mean_square(self.miss(y))

    def error(self, y: Array) -> float:
        """The same in the user's units."""
        return self._mean_square(self.space.unscaled(y) - self.space.unscaled(y.clip(self.low, self.high)))

    def is_met(self, y: Array) -> bool:
        if self.good_enough is not None:
            return self.error(y) <= self.good_enough
        return self.misfit(y) <= CLOSE**2 and not self.miss(y)[self.low < self.high].any()

    def _mean_square(self, miss: Array) -> float:
        return np.inf if np.isnan(miss).any() else float(self.weights @ miss**2)
