"""The rule that chooses one target's next run."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from backfold.optimization.acquisition import ExpectedImprovement, Outcomes, TargetLikelihood, merits, misses
from backfold.optimization.forecast import Forecast
from backfold.optimization.visits import Visits, distances
from backfold.search.ascent import Ascent
from backfold.search.descent import Descent
from backfold.search.goal import Goal
from backfold.search.query import Query, Setting
from backfold.search.refinement import refine

STARTS, POOL = 6, 300
APART = 0.5  # in coordinates: runs that are nearer to each other give one start
DESCENT_STEPS, ASCENT_STEPS = 6, 10
SHORT_OF = torch.tensor([1, 0.5, 0.2])[:, None, None]  # shares of the way from a start to its end
SPREADS, LEADERS, FOLLOWERS = (0.4, 0.2), 5, 12  # of the random moves that polish a choice
SURE, WORTHWHILE = 0.7, 0.25  # shares of the miss that a run is expected to remove
PROMISING = 0.9  # of the cost: a descent on a fitted model that leaves less is worth a run
NEGLIGIBLE = 1e-5  # an expected improvement
DARING = 0.2  # of the usual margin to a limit, since a run that breaks it still shows where it is
BOLDNESS = 3, 10  # factors on the standard deviation
OTHER_TURN = 4  # one run in so many goes to the strategy that seems worse

Worth = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Choice:
    """`query` has one target. `x` and `y` are the allowed runs, with y in the goal's coordinates, pending ones too."""

    query: Query
    forecast: Forecast
    x: Tensor
    y: Tensor
    visits: Visits

    def best(self, turn: int) -> Tensor | None:
        """A design (1, x width), or None if no new one was found."""
        improvement = ExpectedImprovement(self._outcomes(), self.y)
        if self._goal.aims is None and len(self.x) and (x := self._obvious(improvement)) is not None:
            return x
        pool = self._pool()
        nearest = pool[self._order(self._outcomes().expected(pool))[:STARTS]]
        candidates = torch.cat([self._towards(torch.cat([self._good_runs, nearest])), pool])
        if not len(candidates := candidates[self.visits.are_open(candidates)]):
            return None
        x, gain = self._polished(candidates, improvement)
        if not len(improvement.front):
            return x if gain > WORTHWHILE else self._seeking(candidates, x if gain > NEGLIGIBLE else None, turn)
        # With nothing left to gain, the runs that remain test whether the forecast is too sure of itself.
        for boldness in BOLDNESS:
            if gain <= NEGLIGIBLE:
                x, gain = self._polished(candidates, ExpectedImprovement(self._outcomes(boldness), self.y))
        return x if gain > 0 else None

    def _obvious(self, improvement: ExpectedImprovement) -> Tensor | None:
        """The end of one descent from the best run, if it promises so much that nothing else need be looked at."""
        start = self._good_runs[:1]
        if not self.visits.are_open(x := self._towards(start)[:1]):
            return None
        if self.forecast.base is None:
            return x if improvement(x) > SURE else None
        # A fitted model's designs are in a good basin, and the outputs that it cannot draw must not hide a gain.
        after, before = self._descent.costs(torch.stack([x, start]), self._goal)
        return x if after < PROMISING * before else None

    @cached_property
    def _descent(self) -> Descent:
        return Descent(self._setting(self.forecast).forward, self.query.setting.region, DESCENT_STEPS)

    def _seeking(self, candidates: Tensor, improving: Tensor | None, turn: int) -> Tensor:
        """Look for the target while it is plausible, else lessen the miss. Either may be wrong, so each gets turns."""
        likelihood = TargetLikelihood(self._outcomes())
        x = self._polished(candidates, likelihood)[0]
        return x if improving is None or likelihood.is_plausible(x) != (turn % OTHER_TURN == 0) else improving

    @property
    def _goal(self) -> Goal:
        return self.query.goal

    def _outcomes(self, boldness: float = 1) -> Outcomes:
        forecast = self.forecast if boldness == 1 else self.forecast.with_caution(boldness)
        return Outcomes(forecast, self.query.setting.response, self._goal)

    def _order(self, y: Tensor) -> Tensor:
        """The rows of y from the best. Of several objectives, a random mix decides."""
        order = misses(self._goal, y).argsort(stable=True)
        if self._goal.aims is None:
            return order
        heights = merits(self._goal, y[order])
        return order[(heights @ (torch.rand(heights.shape[1]) + 1e-3)).argsort(descending=True, stable=True)]

    @cached_property
    def _good_runs(self) -> Tensor:
        """The best runs that lie apart."""
        rest, kept = self.x[self._order(self.y)], [self.x[:0]]
        while len(rest) and len(kept) <= STARTS:
            kept.append(rest[:1])
            rest = rest[(rest - rest[0]).norm(dim=1) > APART]
        return torch.cat(kept)

    def _pool(self) -> Tensor:
        """Designs from all over, the best run with other choices, and what a fitted model has to offer."""
        region = self.query.setting.region
        pool = [region.anchors[torch.randperm(len(region.anchors))[:POOL]]]
        if region.space.categorical.any() and len(self.x):
            mixed = pool[0].where(torch.from_numpy(region.space.categorical), self._good_runs[0])
            pool.append(region.settle(mixed.unique(dim=0)))
        if self.forecast.base is not None:
            pool.append(self.query.neighbours(4 * STARTS)[:, 0])
        return torch.cat(pool)

    def _towards(self, starts: Tensor) -> Tensor:
        """Where the forecast does best near each start, and designs on the way there."""
        goal, region = self._goal, self.query.setting.region
        if (aims := goal.aims) is None:
            ends = refine(starts[:, None], goal, self._descent)
        else:
            # Each start raises all objectives evenly from a point of its own, which spreads them along a front.
            heights = aims.per_objective(aims.heights(self._outcomes().expected(starts)))
            below = (heights + torch.randn_like(heights) / 3)[:, aims.objective] * (aims.count > 1)
            goal = replace(
                goal[torch.zeros(len(starts), dtype=torch.long)], aims=replace(aims, reference=aims.reference + below)
            )
            ascent = Ascent(self._setting(self.forecast.with_caution(DARING)), ASCENT_STEPS, False, 1e-5, 1e-2)
            ends = refine(starts[None], goal, ascent)
        return region.settle(starts.lerp(ends.view_as(starts), SHORT_OF).flatten(0, 1))

    def _setting(self, forecast: Forecast) -> Setting:
        """The query's, with the forecast in the place of its surrogate."""
        if (response := copy.copy(self.query.setting.response)) is not None:
            response.surrogate = forecast
        return Setting(forecast, self.query.setting.region, 1.0, response=response)

    def _leaders(self, x: Tensor, worth: Worth) -> tuple[Tensor, Tensor]:
        """The best few of the designs that are open, and their worth."""
        if not len(x := x[self.visits.are_open(x)]):
            return x, x.new_zeros(0)
        values, rows = worth(x).nan_to_num(-torch.inf).topk(min(LEADERS, len(x)))
        return x[rows], values

    def _polished(self, x: Tensor, worth: Worth) -> tuple[Tensor, float]:
        """The best design after random moves, whose size follows the distance to the nearest run."""
        region, (x, values) = self.query.setting.region, self._leaders(x, worth)
        for spread in SPREADS:
            reach = distances(x, self.visits.x).amin(1, keepdim=True).clamp(max=2) * spread / x.shape[1] ** 0.5
            moved = x + reach * torch.randn(FOLLOWERS, *x.shape)
            x, values = self._leaders(torch.cat([x, region.settle(moved.flatten(0, 1))]), worth)
        return x[:1], float(values[0])
