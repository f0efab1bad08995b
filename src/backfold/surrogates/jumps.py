"""Jumps, which a smooth surrogate draws as steep ramps through values that the truth never takes."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from backfold.spaces.curves import quantities
from backfold.spaces.space import Space
from backfold.surrogates.surrogate import Surrogate
from backfold.surrogates.validation import Validation

STEEP, LEAST_STEEP = 3, 1.5  # times the usual slope; and in spreads of y for one of x, which no plane exceeds
CHANGE = 0.12  # of y's spread; a ramp lower than this is no jump
CONFIRMED = 3  # runs on a steep stretch that show it to be real, if they were predicted to within...
WELL = 0.04  # ...this share of y's spread
PIECES = 6  # of the way from a design to a run
SUSPECTS = 2  # runs to which that way is walked
SURVEYED = 400
BESIDE = 6  # values of the runs on each side of a gap, which together must span less than it


def is_skipped(y: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Which ranges (targets,) lie in a gap that one output's values y (runs,) leap over."""
    y = y[~y.isnan()].sort().values
    above = torch.searchsorted(y, low.to(y).contiguous())
    first, below, above, last = (y[(above + step).clamp(0, len(y) - 1)] for step in (-1 - BESIDE, -1, 0, BESIDE))
    return (below < low) & (high < above) & (above - below > (below - first + last - above).clamp(min=CHANGE))


def has_gap(y: Tensor, width: float = 0.0) -> bool:
    """Whether one output's values y (runs,) leap over more than this width, with several runs on either side of it."""
    inner = y[~y.isnan()].sort().values[BESIDE:-BESIDE]
    middles = (inner[1:] + inner[:-1]) / 2
    return bool(len(middles) and is_skipped(y, middles - width / 2, middles + width / 2).any())


@dataclass(frozen=True, eq=False)
class Slopes:
    """How steep a surrogate is. The points of a curve count together, since a peak that merely moves is no jump."""

    surrogate: Surrogate
    y_space: Space

    def limits(self, validation: Validation, y: Tensor, x: Tensor, neighbours: Tensor) -> Tensor:
        """For each output, the slope beyond which it is not to be believed; 0 where it is at any slope.

        A steep stretch is real if the runs on it were predicted well without their help, and the runs' outputs `y`
        leave no gap. `x` are designs to look for such stretches from, with the runs beside each.
        """
        own = self._steepness(self.surrogate.linearise(validation.x)[1])
        limits = (STEEP * own.median(0).values).clamp(min=LEAST_STEEP)
        squares = self._pooled(validation.residuals.nan_to_num().square())
        steep = own > limits
        on_steep, elsewhere = ((squares * rows).sum(0) / rows.sum(0).clamp(min=1) for rows in (steep, ~steep))
        is_real = (steep.sum(0) >= CONFIRMED) & (on_steep < (4 * elsewhere).clamp(WELL**2, CHANGE**2))
        # Runs at the two ends of a ramp can be predicted well though nothing lies between them.
        gaps = torch.tensor([bool(real) and has_gap(values) for real, values in zip(is_real, y.T, strict=True)])
        is_real &= self._pooled(gaps.float()) < 0.5
        limits = limits * ~is_real * torch.from_numpy(~self.y_space.categorical)
        return limits * self.exceeded(limits, x, neighbours).any(0) if limits.any() else limits

    def exceeded(self, limits: Tensor, x: Tensor, neighbours: Tensor) -> Tensor:
        """(rows, y width): whether there is a jump at designs x, or on the way to the runs beside each."""
        shares, found = torch.linspace(0, 1, PIECES + 1)[:, None, None, None], []
        size = max(1, 20_000 // self.y_space.width)
        for start, ends in zip(x.split(size), neighbours.split(size), strict=True):
            ends, (y, slopes) = torch.where(self._continuous, ends, start[:, None]), self.surrogate.linearise(start)
            # A jump lies on the way to the runs that the slope here accounts for least.
            unexplained = self.surrogate(ends, rough=True) - y[:, None] - (ends - start[:, None]) @ slopes
            suspects = (unexplained.square() * (limits > 0)).sum(-1).topk(min(SUSPECTS, ends.shape[1])).indices
            ends = ends.take_along_dim(suspects[..., None], 1)
            changes = self._pooled(self.surrogate(torch.lerp(start[:, None], ends, shares)).diff(dim=0).square()).sqrt()
            piece = (ends - start[:, None]).norm(dim=-1, keepdim=True) / PIECES
            on_the_way = ((changes * (changes > limits * piece)).sum(0) > CHANGE).any(1)
            found.append(on_the_way | (self._steepness(slopes) > limits))
        return torch.cat(found) & (limits > 0)

    def _steepness(self, slopes: Tensor) -> Tensor:
        return self._pooled(slopes[:, self._continuous].square().sum(1)).sqrt()

    def _pooled(self, values: Tensor) -> Tensor:
        return (values @ self._members / self._members.sum(0)) @ self._members.T

    @cached_property
    def _members(self) -> Tensor:
        return one_hot(torch.from_numpy(self.y_space.per_coordinate(quantities(self.y_space)))).float()

    @cached_property
    def _continuous(self) -> Tensor:
        space = self.surrogate.x_space
        return torch.from_numpy(~(space.categorical | space.stepped))
