"""What to expect when a design is really simulated.

A residual r = prediction - target is part true miss and part the forward model's own error, of known variance v.
With the miss's variance m estimated from all outputs, the share m / (m + v) of each residual is put down to the
design. So a resonance that the model cannot draw does not count against a design that matches everywhere else.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from backfold.search.goal import Goal
from backfold.search.ranking import take
from backfold.surrogates.surrogate import Prediction

# m is measured on the outputs that are easy to predict. The hard ones react more strongly to a wrong x.
SENSITIVITY = 10
ON_TARGET = 0.003  # a miss by this share of y's spread always counts as a hit; it is what three digits leave
RESOLUTION = 0.01  # of y's spread: the least miss that must show before a curve counts as met
NEAR = 1e-3  # the extrapolation that does no harm
SURE = 2.3  # standard deviations inside its limits at which a whole band can be relied on
SAFETY = 2.8  # the same for limits that an objective pushes against, so that several that bind all hold together
CAUTION = 1.0  # standard deviations by which an objective is marked down, lest a search feed on the model's errors


@dataclass(frozen=True)
class Assessment:
    """Expected squared errors of designs (..., targets), in coordinates, and how well they do beyond that.

    Attributes
    ----------
    miss
        For each output, the design's shortfall.
    variance
        For each output, the forward model's error as far as it carries over to the design.
    extrapolation
        For lying where the runs do not vouch for the model.
    room
        The least room inside any range, once the model's error is allowed for; infinite without ranges.
    height
        The objective, marked down by the model's error; without one, the room.
    """

    goal: Goal
    miss: Tensor
    variance: Tensor
    extrapolation: Tensor
    room: Tensor
    height: Tensor

    @classmethod
    def certain(cls, goal: Goal, y: Tensor) -> Self:
        """Of designs that the true simulator has run."""
        miss, room = (y - goal.nearest(y)).square(), goal.room(y).amin(-1)
        height = room if goal.aims is None else goal.aims.heights(y).amin(-1)
        return cls(goal, miss, torch.zeros_like(miss), torch.zeros_like(room), room, height)

    def take(self, index: Tensor) -> Assessment:
        return Assessment(self.goal, *(take(part, index) for name, part in vars(self).items() if name != "goal"))

    @property
    def shortfall(self) -> Tensor:
        """What speaks against the target being met."""
        return self.goal.mean(self.miss) + self.extrapolation

    @property
    def is_met(self) -> Tensor:
        """Whether every range holds, and the values are hit as nearly as the model can tell."""
        shortfall, variance = self.shortfall, self.goal.mean(self.variance)
        if self.goal.is_exact:
            return shortfall <= variance
        valued = (self.goal.weights * self.goal.valued).sum(-1)
        hit = self.goal.mean(self.miss) <= self.goal.mean(self.variance * self.goal.valued) + ON_TARGET**2 / 4 * valued
        return torch.where(
            self.goal.climbs, hit & (self.room >= 0) & (self.extrapolation < NEAR), shortfall <= variance
        )

    @property
    def score(self) -> Tensor:
        """Free of units, and lower is better: the expected error, or below 0 once there is only height to gain."""
        error = self.goal.mean(self.miss + self.variance) + self.extrapolation
        if self.goal.is_exact or not self.goal.climbs.any():
            return error
        on_values = self.goal.mean((self.miss + self.variance) * self.goal.valued).double()
        short = on_values + self.goal.mean(self.miss * self.goal.ranged) + self.room.clamp(max=0).square()
        height = self.height.double() - 3 * on_values.sqrt()
        climbing = torch.where(self.is_met, -2 - height.atan(), short + self.extrapolation)
        return torch.where(self.goal.climbs, climbing, error)


def assess(prediction: Prediction, goal: Goal, carry_over: float, is_refined: bool) -> Assessment:
    """Judge predictions (..., targets, y width). `carry_over` is measured in `calibration`."""
    y, variance, extrapolation = prediction
    squares = (y - goal.nearest(y)).square()
    # Model errors average out over outputs, so fewer outputs let more through.
    through = carry_over if goal.is_exact else (carry_over / (goal.weights > 0).float().mean(-1, True)).clamp(max=1)
    carried = variance * through
    miss = (SENSITIVITY * miss_variance(squares, variance, goal)).maximum(goal.mean(carried)[..., None])
    miss = squares * (miss / (miss + variance)).square()
    if is_refined:  # where the design has absorbed the model's errors, what is left of a residual is none of them
        miss = miss.lerp(squares, through**2)
    if goal.is_exact:
        return Assessment(goal, miss, carried, extrapolation, *[torch.full_like(extrapolation, torch.inf)] * 2)
    deviation = variance.sqrt()
    room = (goal.room(y) - (0.9 * SAFETY if goal.aims else SURE) * deviation).amin(-1)
    height = room if goal.aims is None else goal.aims.heights(y, CAUTION * deviation).amin(-1)
    return Assessment(goal, miss.where(goal.valued, squares), carried, extrapolation, room, height)


def miss_variance(squares: Tensor, variance: Tensor, goal: Goal) -> Tensor:
    """The maximum-likelihood m, (..., targets, 1), by fixed-point steps down from the plain mean."""
    floor = 1e-3 * variance.amin(-1, keepdim=True)
    miss = goal.mean(squares)[..., None] + floor
    surplus = squares - variance
    for _ in range(2):
        trust = (miss / (miss + variance)).square() * goal.weights
        miss = ((trust * surplus).sum(-1, keepdim=True) / (trust.sum(-1, keepdim=True) + 1e-30)).maximum(floor)
    return miss
