"""What each target asks for, in coordinates."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.spaces.space import Space
from backfold.spaces.targets import Targets


@dataclass(frozen=True)
class Goal:
    """Acceptable ranges and weights, each (targets, y width). Weights sum to 1 and are 0 where anything goes.

    Where every target gives every output exactly, `high` is `low`. Predictions come as (..., targets, y width).
    """

    low: Tensor
    high: Tensor
    weights: Tensor

    @classmethod
    def exactly(cls, y: Tensor) -> Self:
        return cls(y, y, torch.full_like(y[0], 1 / y.shape[1]).expand_as(y))

    @classmethod
    def of(cls, targets: Targets, weights: Array, space: Space, dtype: torch.dtype = torch.float32) -> Self:
        """The goal of targets in the user's units, given a weight per column."""
        low = torch.from_numpy(space.encode(targets.low)).to(dtype)
        shares = torch.from_numpy(space.per_coordinate(weights / (weights.max() or 1))).to(dtype)
        if targets.high is targets.low and shares.all() and not low.sum().isnan():
            return cls(low, low, (shares / shares.sum()).expand_as(low))
        high = torch.from_numpy(space.encode(targets.high)).to(dtype)
        shares = shares * ~(low.isnan() & high.isnan())
        if not shares.any(1).all():
            raise InputError("A target has values only in outputs of weight 0; give one of them a weight.")
        low = low.masked_fill(low.isnan() | (shares == 0), -torch.inf)
        high = high.masked_fill(high.isnan() | (shares == 0), torch.inf)
        return cls(low, high, shares / shares.sum(1, keepdim=True))

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, rows: slice | Tensor) -> "Goal":
        low = self.low[rows]
        return Goal(low, low if self.is_exact else self.high[rows], self.weights[rows])

    @property
    def is_exact(self) -> bool:
        return self.high is self.low

    def nearest(self, y: Tensor, margin: Tensor | None = None) -> Tensor:
        """The acceptable outputs closest to y, keeping `margin` inside a range where there is room."""
        if self.is_exact:
            return self.low
        if margin is None:
            return y.clamp(self.low, self.high)
        margin = margin.minimum((self.high - self.low) / 2)
        return y.clamp(self.low + margin, self.high - margin)

    def misfit(self, y: Tensor) -> Tensor:
        """The weighted mean squared distance of y from the goal, (..., targets)."""
        return self.mean((y - self.nearest(y)).square())

    def mean(self, per_output: Tensor) -> Tensor:
        """The weighted mean over outputs."""
        if self.is_exact:  # every target has the same weights
            return per_output @ self.weights[0].to(per_output.dtype)
        return (per_output * self.weights).sum(-1)
