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
from backfold.surrogates.surrogate import Prediction

# m is measured on the outputs that are easy to predict. The hard ones react more strongly to a wrong x.
SENSITIVITY = 10


@dataclass(frozen=True)
class Assessment:
    """Expected squared errors of designs (..., targets), in coordinates.

    `miss` (per output) is the design's shortfall, `variance` (per output) is the forward model's error as far as it
    carries over to the design, and `extrapolation` is for lying outside the runs.
    """

    goal: Goal
    miss: Tensor
    variance: Tensor
    extrapolation: Tensor

    @classmethod
    def certain(cls, goal: Goal, miss: Tensor) -> Self:
        """Of designs that the true simulator has run."""
        return cls(goal, miss, torch.zeros_like(miss), torch.zeros(miss.shape[:-1]))

    @property
    def shortfall(self) -> Tensor:
        """What speaks against the target being met."""
        return self.goal.mean(self.miss) + self.extrapolation

    @property
    def score(self) -> Tensor:
        """The whole expected error, free of units."""
        return self.goal.mean(self.miss + self.variance) + self.extrapolation


def assess(prediction: Prediction, goal: Goal, carry_over: float) -> Assessment:
    """Judge predictions (..., targets, y width). `carry_over` is measured in `calibration`."""
    y, variance, extrapolation = prediction
    squares = (y - goal.nearest(y)).square()
    # Model errors average out over outputs, so fewer outputs let more through.
    through = carry_over if goal.is_exact else (carry_over / (goal.weights > 0).float().mean(-1, True)).clamp(max=1)
    carried = variance * through
    miss = (SENSITIVITY * miss_variance(squares, variance, goal)).maximum(goal.mean(carried)[..., None])
    return Assessment(goal, squares * (miss / (miss + variance)).square(), carried, extrapolation)


def miss_variance(squares: Tensor, variance: Tensor, goal: Goal) -> Tensor:
    """The maximum-likelihood m, (..., targets, 1), by fixed-point steps down from the plain mean."""
    floor = 1e-3 * variance.amin(-1, keepdim=True)
    miss = goal.mean(squares)[..., None] + floor
    surplus = squares - variance
    for _ in range(2):
        trust = (miss / (miss + variance)).square() * goal.weights
        miss = ((trust * surplus).sum(-1, keepdim=True) / (trust.sum(-1, keepdim=True) + 1e-30)).maximum(floor)
    return miss
