"""What each target asks for, in coordinates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Aims:
    """Coordinates to raise together: as high as can be goes the least of `gain` * coordinate - `reference`.

    All are (aims,), but for the `reference`, which may also be (targets, aims). `objective` counts which of the user's
    objectives each belongs to; one has several where it is the worst of a band, or of some conditions.
    """

    coordinates: Tensor
    objective: Tensor
    gain: Tensor
    reference: Tensor

    @property
    def count(self) -> int:
        return int(self.objective.max()) + 1

    def heights(self, y: Tensor, margin: Tensor | None = None) -> Tensor:
        """(..., aims), each lowered by its `margin`."""
        heights = y[..., self.coordinates] * self.gain - self.reference
        return heights if margin is None else heights - margin[..., self.coordinates] * self.gain.abs()

    def per_objective(self, heights: Tensor) -> Tensor:
        return torch.stack([heights[..., self.objective == index].amin(-1) for index in range(self.count)], -1)


@dataclass(frozen=True)
class Goal:
    """Acceptable ranges and weights, each (targets, width). Weights sum to 1 and are 0 where anything goes.

    Where every target gives every output exactly, `high` is `low`. Predictions come as (..., targets, width).
    A coordinate with a `period` (width,) is in its range if it is so after whole turns.
    """

    low: Tensor
    high: Tensor
    weights: Tensor
    period: Tensor | None = None
    aims: Aims | None = None

    @classmethod
    def exactly(cls, y: Tensor) -> Self:
        return cls(y, y, torch.full_like(y[0], 1 / y.shape[1]).expand_as(y))

    @classmethod
    def between(cls, low: Tensor, high: Tensor, shares: Tensor) -> Self:
        """From ends that are NaN where open, and a share (width,) of the weight for each coordinate."""
        if high is low and shares.all() and not low.sum().isnan():
            return cls(low, low, (shares / shares.sum()).expand_as(low))
        shares = shares * ~(low.isnan() & high.isnan())
        low = low.masked_fill(low.isnan() | (shares == 0), -torch.inf)
        high = high.masked_fill(high.isnan() | (shares == 0), torch.inf)
        return cls(low, high, shares / shares.sum(1, keepdim=True).clamp(min=1e-30))

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, rows: slice | Tensor) -> Goal:
        low, aims = self.low[rows], self.aims
        if aims is not None and aims.reference.ndim > 1:
            aims = replace(aims, reference=aims.reference[rows])
        return Goal(low, low if self.is_exact else self.high[rows], self.weights[rows], self.period, aims)

    @property
    def is_exact(self) -> bool:
        return self.high is self.low

    @cached_property
    def valued(self) -> Tensor:
        """Where one value is asked for."""
        return self.low == self.high

    @cached_property
    def ranged(self) -> Tensor:
        """Where a range is asked for."""
        return (self.weights > 0) & ~self.valued

    @cached_property
    def asked(self) -> Tensor:
        """Where anything is asked for, objectives included."""
        return self.weights > 0 if self.aims is None else (self.weights > 0).index_fill(1, self.aims.coordinates, True)

    @cached_property
    def climbs(self) -> Tensor:
        """For which targets meeting them is not all: they have margins to widen, or objectives."""
        if self.is_exact or self.aims is not None:
            return torch.full((len(self),), self.aims is not None)
        return self.ranged.any(1)

    def unwrapped(self, y: Tensor) -> Tensor:
        """y after the whole turns that bring it nearest to its range."""
        if self.period is None:
            return y
        turns = (y - (self.low + self.high) / 2) / self.period
        return y - self.period * turns.round().nan_to_num(0, 0, 0)

    def nearest(self, y: Tensor, margin: Tensor | None = None) -> Tensor:
        """The acceptable outputs closest to y, keeping `margin` inside a range where there is room."""
        if self.is_exact:
            return self.low
        low, high = self.low, self.high
        if margin is not None:
            margin = margin.minimum((high - low) / 2)
            low, high = low + margin, high - margin
        if self.period is None:
            return y.clamp(low, high)
        unwrapped = self.unwrapped(y)
        return y + (unwrapped.clamp(low, high) - unwrapped)

    def room(self, y: Tensor) -> Tensor:
        """How far y lies inside each range; below 0 outside it, and infinite where there is none."""
        y = self.unwrapped(y)
        return (y - self.low).minimum(self.high - y).masked_fill(~self.ranged, torch.inf)

    def misfit(self, y: Tensor) -> Tensor:
        """The weighted mean squared distance of y from the goal, (..., targets)."""
        return self.mean((y - self.nearest(y)).square())

    def mean(self, per_output: Tensor) -> Tensor:
        """The weighted mean over outputs."""
        if self.is_exact:  # every target has the same weights
            return per_output @ self.weights[0].to(per_output.dtype)
        return (per_output * self.weights).sum(-1)
