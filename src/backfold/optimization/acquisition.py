"""What a run at each of some designs would be worth to one target. Higher is better."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from backfold.optimization.forecast import ERRORS, Forecast
from backfold.search.goal import Goal
from backfold.search.response import Response
from backfold.surrogates.surrogate import ROUNDING

PRICE = 3  # spreads of an objective that missing a value by one spread costs
FARTHEST = 100.0  # a miss, in spreads, that stands for having no run
INDEPENDENT = 0.1  # the share of each output's variance that is taken to be its own
CELLS_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Outcomes:
    """What runs may give, in the coordinates of a goal with one target."""

    forecast: Forecast
    response: Response | None
    goal: Goal

    def extended(self, x: Tensor, y: Tensor) -> Tensor:
        """y with the formulas appended."""
        return y if self.response is None else torch.cat([y, self.response.scaled(x, y).float()], -1)

    def expected(self, x: Tensor) -> Tensor:
        return self.extended(x, self.forecast(x))

    def draws(self, x: Tensor) -> Tensor:
        """(draws, rows, width). All designs share their random numbers, which makes them fair to compare."""
        y, variance = self.forecast.moments(x)
        return self.extended(x, torch.addcmul(y, variance.sqrt(), self._errors[:, None]))

    def blocks(self, x: Tensor) -> tuple[Tensor, ...]:
        return x.split(max(CELLS_AT_ONCE // self._errors.numel(), 1))

    @cached_property
    def _errors(self) -> Tensor:
        return torch.cat([errors := self.forecast.errors(ERRORS), -errors])


def misses(goal: Goal, y: Tensor) -> Tensor:
    """The root mean square miss (...) of y (..., width)."""
    return goal.misfit(y[..., None, :])[..., 0].sqrt().nan_to_num(FARTHEST, FARTHEST)


def merits(goal: Goal, y: Tensor) -> Tensor:
    """(..., objectives): each one, less the price of missing values; minus infinity where a range is broken."""
    assert goal.aims is not None
    heights = goal.aims.per_objective(goal.aims.heights(y)) - PRICE * misses(goal, y)[..., None]
    return heights.where((goal.room(y).amin(-1, keepdim=True) >= 0) & heights.isfinite(), -torch.inf)


@dataclass(frozen=True)
class ExpectedImprovement:
    """Over the runs `known` (rows, width), of the objectives once a run is feasible, and until then of the miss.

    The miss's is a share of the least miss. With several objectives, a gain is the least lead over any known run.
    """

    outcomes: Outcomes
    known: Tensor

    @cached_property
    def front(self) -> Tensor:
        """The `merits` of the feasible runs that no other dominates."""
        if self.outcomes.goal.aims is None:
            return self.known[:0]
        found = merits(self.outcomes.goal, self.known)
        return found[non_dominated(found)]

    def __call__(self, x: Tensor) -> Tensor:
        return torch.cat([self._gains(self.outcomes.draws(block)).mean(0) for block in self.outcomes.blocks(x)])

    def _gains(self, y: Tensor) -> Tensor:
        goal = self.outcomes.goal
        if len(self.front):
            return (merits(goal, y)[..., None, :] - self.front).amax(-1).amin(-1).relu()
        least = misses(goal, self.known).min() if len(self.known) else FARTHEST
        return (1 - misses(goal, y) / (least + 1e-30)).relu()


def non_dominated(heights: Tensor) -> Tensor:
    """The rows of (rows, objectives) that are finite, and that no other equals or betters throughout."""
    rest, front = heights.sum(1).argsort(descending=True, stable=True), []
    rest = rest[heights[rest].isfinite().all(1)]
    while len(rest):
        front.append(int(rest[0]))
        rest = rest[(heights[rest] > heights[rest[0]]).any(1)]
    return torch.tensor(front, dtype=torch.long)


@dataclass(frozen=True)
class TargetLikelihood:
    """The log likelihood that a design gives the target itself (goal seeking: Jones, 2001).

    A local minimum that misses the target loses all appeal once runs have shown its floor. So does a design whose
    miss has a shape that the errors of the forecast never take, since the outputs' correlation counts.
    """

    outcomes: Outcomes

    def __call__(self, x: Tensor) -> Tensor:
        return torch.cat([self.parts(block)[0] for block in self.outcomes.blocks(x)])

    def is_plausible(self, x: Tensor) -> bool:
        """Whether the target is within about three standard deviations of what one design (1, x width) will give."""
        return bool(self.parts(x)[1] < 9 * (self._correlation[2] + 1))

    def parts(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The log likelihood, and the chi-squared in it."""
        goal, (y, variance) = self.outcomes.goal, self.outcomes.forecast.moments(x)
        if self.outcomes.response is not None:
            y, variance = self.outcomes.response.extend(x, y, variance, 8)
        deviation, valued = (variance + ROUNDING).sqrt(), goal.valued[0]
        scores, (axes, gains, freedom) = ((y - goal.nearest(y)) / deviation)[:, valued], self._correlation
        chi2 = (scores.square().sum(1) / INDEPENDENT - (scores @ axes).square() @ gains).clamp(min=0)
        outside = -2 * torch.special.log_ndtr(goal.room(y) / deviation).sum(1)
        breadth = deviation[:, valued].log().sum(1) / max(int(valued.sum()), 1)
        return -(chi2 + outside) / 2 - freedom * breadth, chi2 + outside

    @cached_property
    def _correlation(self) -> tuple[Tensor, Tensor, float]:
        """The axes of the values' correlation, the weight that a miss sheds along each, and the degrees of freedom."""
        root, valued = self.outcomes.forecast.surprises, self.outcomes.goal.valued[0]
        outputs, formulas = valued[: root.shape[1]], int(valued[root.shape[1] :].sum())
        root = torch.block_diag(root[:, outputs], torch.eye(formulas))
        _, sizes, axes = torch.linalg.svd(root, full_matrices=False)
        variances = (1 - INDEPENDENT) * sizes.square() + INDEPENDENT
        return axes.T, 1 / INDEPENDENT - 1 / variances, float((1 - INDEPENDENT / variances).sum())
