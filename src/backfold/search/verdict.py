"""Yes, unsure or no for each requirement of a design, with the reason. docs/designs.md says what they mean."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.search.assessment import RESOLUTION, SAFETY, SURE
from backfold.search.descent import Descent
from backfold.search.goal import Goal
from backfold.search.query import Query
from backfold.search.ranking import CLOSE_ENOUGH
from backfold.search.reasons import Reason
from backfold.search.refinement import refine
from backfold.search.solver import GOOD
from backfold.surrogates.support import Hazard
from backfold.surrogates.validation import NORMAL_QUANTILE

SCATTER = 1.5  # how far the points of a curve that is met may lie off it, in their own standard deviations
ABSORBED = 0.12  # the share of the model's variance that a search can use to hide a curve's miss
RECORD_ROOM = 2.5, 4  # inside a limit that hardly any design meets: standard deviations there, and overall errors
MOST_SHIFTED = 8  # values of one target that are each tried on both sides
HAZARDS = torch.tensor([Reason.MET, *(Reason[hazard.name] for hazard in Hazard if hazard)])


@dataclass(frozen=True)
class Judge:
    """What a model's verdicts go by.

    Attributes
    ----------
    quantity
        (width,), a number that the points of one curve share.
    ends
        (2, targets, width), the goal's low and high ends in the user's units.
    exact
        (width,), the miss of a value that always counts as a hit.
    one_pass_limit
        The squared miss that reachable targets stay under without refinement, or 0 for refined designs.
    unlearned
        (width,), where the fit failed.
    noise
        (width,), the part of the variance that is no fault of the model's.
    overall_variance
        (width,), the mean squared error on all validated runs, the rare large errors included.
    """

    query: Query
    quantity: Tensor
    ends: Array
    exact: Tensor
    one_pass_limit: float
    noise: Tensor
    overall_variance: Tensor
    unlearned: Tensor

    @cached_property
    def requirements(self) -> Tensor:
        """(targets, width): the requirement that each coordinate is part of, which is numbered by its first one.

        It is a stretch of one curve with values, or with one range; or a single output.
        """
        goal = self.query.goal
        same_range = torch.from_numpy((self.ends[..., 1:] == self.ends[..., :-1]).all(0))
        goes_on = (
            (self.quantity.diff() == 0) & goal.valued[:, 1:].eq(goal.valued[:, :-1]) & (goal.valued[:, 1:] | same_range)
        )
        places = torch.arange(len(self.quantity))
        return torch.where(torch.nn.functional.pad(goes_on, (1, 0)), 0, places).cummax(1).values

    def of_predicted(self, x: Tensor, y: Tensor, variance: Tensor, hazards: Tensor) -> Tensor:
        """The `Reason` (..., targets, width) of the requirement that each coordinate is part of; MET where none is."""
        goal, is_run = self.query.goal, self.query.setting.is_run(x)[..., None]
        # What is asked beyond the usual is found in corners, where a model makes its worst errors.
        is_record = self._is_record & ~is_run
        at_worst, excuse = variance.maximum(self.overall_variance * is_record), self._excuse(y, variance)
        needed = (RECORD_ROOM[0] * variance.sqrt()).maximum(RECORD_ROOM[1] * self.overall_variance.sqrt())
        is_thin = is_record & (goal.room(y) < needed - self.exact)
        in_range = self._of_ranges(y, variance, excuse).maximum(is_thin * Reason.EDGE)
        found = torch.where(goal.valued, self._of_values(y, variance, excuse), in_range)
        # A search on a failed fit shows nothing to be out of reach.
        found = found.masked_fill(self.unlearned & (found == Reason.MISSED), Reason.FAILED_FIT)
        found = torch.where(is_run, found.clamp(min=Reason.RUN), found.maximum(self._doubts(variance, hazards)))
        found = self._pooled(found.masked_fill(y.isnan(), Reason.UNDEFINED) * goal.asked, "amax")
        error = self._own_error(at_worst).where(~is_run, variance.sqrt())
        could_hide = (found <= Reason.RUN) & goal.valued & (error > self.exact / 2)
        return found.masked_fill(self._pooled(self._at_edge(x, error * could_hide), "amax"), Reason.EDGE)

    def _excuse(self, y: Tensor, variance: Tensor) -> Tensor:
        """How far a design may miss what could be met all the same.

        A search prefers a sure miss to a doubtful hit, so that is the model's error here or elsewhere. It is also the
        error in any other requirement that leaves the design no choice, and so may have pulled it off this one.
        """
        goal, deviation = self.query.goal, variance.sqrt()
        is_tight = goal.valued & (goal.valued.sum(1, keepdim=True) >= self._freedom)
        binds = is_tight | (goal.room(y).abs() < SAFETY * deviation)
        pull = (self._pooled(variance) * binds).amax(-1, keepdim=True)
        return NORMAL_QUANTILE * variance.maximum(self.query.setting.variance_elsewhere).maximum(pull).sqrt()

    def _doubts(self, variance: Tensor, hazards: Tensor) -> Tensor:
        """What speaks against a prediction, whatever it says."""
        goal, setting = self.query.goal, self.query.setting
        assert setting.support is not None
        # Along a curve, most of the model's errors cancel in the design.
        carried = (setting.carry_over * variance.shape[-1] / self._points).clamp(max=1)
        is_rough = ~goal.ranged & (self._own_error(variance) * carried.sqrt() > GOOD)
        is_skipped = setting.support.skips(goal.low - self.exact, goal.high + self.exact)
        doubts = HAZARDS[hazards.long()].maximum(is_rough * Reason.ROUGH).maximum(is_skipped * Reason.JUMP)
        return doubts.masked_fill(self.unlearned, Reason.FAILED_FIT)

    def _of_values(self, y: Tensor, variance: Tensor, excuse: Tensor) -> Tensor:
        residual = y - self.query.goal.nearest(y)
        squares, is_curve = residual.square(), self._points > 1
        # A narrow feature that the model cannot draw is no miss of the design's.
        miss = self._weighted(squares, 1 / (variance + self._pooled(squares))).sqrt()
        allowed = (self.query.setting.explained * self._pooled(variance).sqrt()).maximum(self.exact)
        # Each point of a curve goes by its own error, lest the doubtful ones excuse a miss at the sure ones.
        is_on_curve = self._pooled(squares / (variance + self.exact**2)) <= SCATTER**2
        is_hit = torch.where(is_curve, is_on_curve, miss <= allowed)
        found = _graded(is_hit, miss > allowed + self._pooled(excuse.square()).sqrt())
        found[is_hit & is_curve & self._could_hide_a_miss(residual, variance)] = Reason.UNRESOLVED
        return found.masked_fill((found > Reason.MET) & (miss.square() <= self.one_pass_limit), Reason.UNREFINED)

    def _could_hide_a_miss(self, residual: Tensor, variance: Tensor) -> Tensor:
        """Whether a curve is off by more than the resolution even where the model is surest.

        Where the runs are noisy, so may the target be, and its scatter from point to point is no miss.
        """
        trust = (variance + RESOLUTION**2) ** -2
        is_first = self.requirements == torch.arange(residual.shape[-1])
        scatter = (residual - residual.roll(1, -1)).masked_fill(is_first, 0).square() / 2
        noise = self._weighted(scatter, trust).minimum(SCATTER**2 * self._weighted(self.noise, trust))
        hidden = ABSORBED * (variance - self.noise).relu()
        return self._weighted(residual.square() + hidden, trust) - noise > RESOLUTION**2

    def _of_ranges(self, y: Tensor, variance: Tensor, excuse: Tensor) -> Tensor:
        room, needed = self.query.goal.room(y), torch.where(self._points > 1, SURE, NORMAL_QUANTILE)
        return _graded(room >= needed * variance.sqrt(), room < -excuse)

    def _own_error(self, variance: Tensor) -> Tensor:
        """Noise hides some of the model's own error, so not all of it is taken off."""
        return self._pooled((variance - self.noise).maximum(variance / 4)).sqrt()

    @cached_property
    def _points(self) -> Tensor:
        """(targets, width): how many coordinates the requirement has."""
        return self._pooled(torch.ones(self.requirements.shape), "sum")

    @property
    def _freedom(self) -> int:
        region = self.query.setting.region
        return int(region.free.sum()) - len(region.space.relations)

    @property
    def _is_record(self) -> Tensor:
        """(targets, width): where hardly any design gives what is asked, as far as the model can tell."""
        (least, most), error = self.query.setting.usual_range, self.overall_variance.sqrt()
        return (self.query.goal.low > most - error) | (self.query.goal.high < least + error)

    def of_simulated(self, y: Tensor, variance: Tensor, is_estimate: bool = False) -> Tensor:
        """The same for true y. A value may be missed by the model's error, which found the design, up to 2%."""
        goal = self.query.goal
        miss, reach = self._pooled((y - goal.nearest(y)).square()).sqrt(), 2 * self._pooled(variance).sqrt()
        on_value = _graded(
            miss <= reach.maximum(self.exact).clamp(max=CLOSE_ENOUGH**0.5),
            miss > reach.maximum(self.exact).clamp(max=2 * GOOD),
        )
        margin = SURE * variance.sqrt() * is_estimate
        found = torch.where(goal.valued, on_value, _graded(goal.room(y) >= margin, goal.room(y) < -margin))
        found = found.clamp(min=Reason.SIMULATED).masked_fill(found == Reason.MISSED, Reason.SIMULATED_MISS)
        found = found.masked_fill(y.isnan(), Reason.SIMULATOR_FAILED)
        return self._pooled(found * goal.asked, "amax")

    def _pooled(self, values: Tensor, how: str = "mean") -> Tensor:
        """Each coordinate's value replaced by that of its whole requirement."""
        index = self.requirements.expand_as(values)
        return torch.zeros_like(values).scatter_reduce(-1, index, values, how, include_self=False).gather(-1, index)

    def _weighted(self, values: Tensor, weights: Tensor) -> Tensor:
        return self._pooled(weights * values) / self._pooled(weights)

    def _at_edge(self, x: Tensor, error: Tensor) -> Tensor:
        """Which values could not be met as well if the model were off by twice its error, either way.

        The model reaches those only just, so the truth may not. It is a test only for a few values, which leave the
        design freedom to make up for an error. Steps are ignored, as a value between two of them is no extreme.
        """
        goal, setting = self.query.goal, self.query.setting
        is_few = goal.valued.sum(1, keepdim=True) <= min(self._freedom, MOST_SHIFTED)
        at_edge = torch.zeros_like(error, dtype=torch.bool)
        design, target, column = ((error > 0) & is_few).nonzero().repeat(2, 1).T
        if not len(design):
            return at_edge
        shift = 2 * error[design, target, column] * torch.tensor([1, -1]).repeat_interleave(len(design) // 2)
        values = goal[target]
        moved = values.low.index_put((torch.arange(len(shift)), column), shift, accumulate=True).where(
            values.valued, torch.nan
        )
        shifted = replace(Goal.between(moved, moved.clone(), torch.ones(moved.shape[1])), period=goal.period)
        descent = Descent(setting.forward, setting.region.without_steps, 8, least_variance=RESOLUTION**2)
        y = setting.forward(refine(x[design, target][None], shifted, descent))[0]
        short = (y - shifted.nearest(y)).norm(dim=1) > 0.2 * shift.abs()
        at_edge[design[short], target[short], column[short]] = True
        return at_edge


def _graded(yes: Tensor, no: Tensor) -> Tensor:
    return torch.where(yes, Reason.MET, torch.where(no, Reason.MISSED, Reason.NEAR_LIMIT))
