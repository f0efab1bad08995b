"""From a method's candidates to ranked designs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.errors import InputError, require_count
from backfold.search.ascent import Ascent
from backfold.search.assessment import NEAR, ON_TARGET, RESOLUTION, Assessment
from backfold.search.descent import Descent
from backfold.search.pareto import pareto_front
from backfold.search.query import Query, Setting
from backfold.search.ranking import best_distinct, take
from backfold.search.refinement import refine
from backfold.search.tolerance import made
from backfold.surrogates.support import Hazard
from backfold.surrogates.surrogate import Prediction
from backfold.surrogates.training_set import SMALL

DEFAULT_STEPS = 10
MOST_PROPOSALS = 1000
SPARE_STARTS = 8
GOOD = 0.1  # the model's error, as a share of y's spread, beyond which a hit on the model means little
COMFORTABLE = 0.05  # room inside a range, as a share of y's spread, that no other search need better
FULL_YIELD = 0.999
TIE = 0.003
HAZARD = 0.01  # the cost of lying beside a jump or failed runs, as a squared miss
THOROUGH = (48, 0.6), (12, 1.5), (4, 3.0)  # how many designs go on for how many times the usual steps


class Found(NamedTuple):
    """Designs (proposals, targets, x width), their predictions and assessment, and their yields under a tolerance."""

    x: Tensor
    y: Tensor
    assessment: Assessment
    yields: Tensor | None = None

    def take(self, index: Tensor) -> Found:
        yields = None if self.yields is None else take(self.yields, index)
        return Found(take(self.x, index), take(self.y, index), self.assessment.take(index), yields)


@dataclass(frozen=True)
class Solver:
    """`propose(query, count)` is the method: at least one candidate, and `count` if it can choose how many."""

    propose: Callable[[Query, int], Tensor]
    proposals: int = 1
    steps: int = DEFAULT_STEPS
    tolerance: Array | None = None

    def __post_init__(self) -> None:
        require_count("proposals", self.proposals)
        require_count("refine", self.steps, least=0)
        if self.proposals > MOST_PROPOSALS:
            raise InputError(f"A target can have at most {MOST_PROPOSALS} proposals; ask for fewer.")

    def solve(self, query: Query) -> Found:
        """Best first. A refined first design is the same however many are asked for."""
        aims = query.goal.aims
        if aims is not None and aims.count > 1:
            fronts = (
                pareto_front(query[row : row + 1], self.proposals, self.steps, self.tolerance)
                for row in range(len(query.goal))
            )
            return self.assess(torch.cat(list(fronts), 1), query)
        if not self.steps:
            return self._one_pass(query)
        best = self._search(query, 1)
        if self.proposals == 1:
            return self.assess(best, query)
        found = self.assess(torch.cat([best, self._search(query, self.proposals)]), query)
        score = found.assessment.score.index_fill(0, torch.tensor(0), -torch.inf)
        index = best_distinct(found.x, score, self.proposals, query.setting.region.space.categorical)[0]
        return found.take(take(index, take(score, index).argsort(dim=0, stable=True)))

    def assess(self, x: Tensor, query: Query, prediction: Prediction | None = None) -> Found:
        setting, goal = query.setting, query.goal
        if self.steps and setting.is_hazardous:
            wary, hazards = setting.wary(x)
            worst, prediction = (hazards * goal.asked).amax(-1), prediction or wary
            # A void only breaks a tie, since a miss beside the runs would pass for proof that a target is out of reach.
            cost = torch.where(worst == Hazard.VOID, torch.where(goal.climbs, NEAR, ON_TARGET**2 / 2), HAZARD)
            prediction = prediction._replace(extrapolation=prediction.extrapolation + cost * (worst > 0))
        prediction = prediction or setting.predict(x, quick=not self.steps)
        y, assessment = query.assess(x, prediction, is_refined=self.steps > 0)
        if self.tolerance is None:
            return Found(x, y, assessment)
        return Found(x, y, *made(x, query, assessment, prediction.variance, self.tolerance))

    def _one_pass(self, query: Query) -> Found:
        x, prediction = self._starts(query, self.proposals), None
        if self.tolerance is not None:
            x = self._best(x, query, self.proposals)[0].x
        elif len(x) != self.proposals:
            x, prediction = _shortlist(x, query, self.proposals)
        found = self.assess(x, query, prediction)
        return found if self.proposals == 1 else found.take(found.assessment.score.argsort(dim=0, stable=True))

    def _starts(self, query: Query, count: int) -> Tensor:
        if not query.goal.is_exact and not query.goal.weights.any():  # only an objective, which no method knows
            return query.neighbours(count)
        x = query.setting.region.settle(self.propose(query, count))
        return x if query.is_plain else torch.cat([x, query.neighbours(count)])

    def _search(self, query: Query, count: int) -> Tensor:
        """Refine the best few starts; search wider, and then thoroughly, only for the targets that need it."""
        starts = self._starts(query, count + SPARE_STARTS)
        first, support = _shortlist(starts, query, min(len(starts), count + 1))[0], query.setting.support
        if support is not None and len(support.runs) <= SMALL:  # between few runs, a model is surest beside them
            first = torch.cat([first, query.best_runs(3)])
        first = self._refine(first, query)
        found, settled = self._best(first, query, count)
        # A design that meets the target may still be a fragile one, or have an equal in another material.
        has_alternatives = count > 1 and bool(query.setting.region.space.categorical.any())
        x, rows = found.x, (~settled | (self.tolerance is not None or has_alternatives)).nonzero()[:, 0]
        if not len(rows):
            return x

        query, runs = query[rows], query[rows].best_runs(2)
        more = torch.cat(
            [starts[:, rows], query.neighbours(3 * count + SPARE_STARTS), runs, *_other_choices(x[0, rows], query)]
        )
        spare = [runs]
        if query.goal.climbs.any() and (count > 1 or query.setting.is_hazardous):
            # Climbs end at one place, which may be one that the runs do not vouch for.
            spare += [query.neighbours(20 * count), query.best_runs(20)]
        if not query.setting.forward.is_sketch_precise:
            more = _shortlist(self._refine(more, query, rough=True), query, count + 2)[0]
        found = self._best(torch.cat([first[:, rows], self._refine(more, query), *spare]), query, count)[0]
        x[:, rows] = found.x
        is_hard = ~_is_within_reach(found.assessment, query.setting)[0]
        if found.yields is not None:  # a climb does not seek the flattest place, so the best yield takes many starts
            is_hard |= query.goal.ranged.any(1) & (found.yields[0] < FULL_YIELD)
        if count == 1 and len(hard := is_hard.nonzero()[:, 0]):
            x[:, rows[hard]] = self._thorough(found.x[:, hard], query[hard])
        return x

    def _thorough(self, best: Tensor, query: Query) -> Tensor:
        """Many starts on the precise model, of which ever fewer go on for ever longer."""
        count = THOROUGH[0][0]
        x = torch.cat([query.best_runs(count // 2), query.neighbours(count)])[:count]
        for count, length in THOROUGH:
            x = x if len(x) <= count else self._best(x, query, count)[0].x
            x = replace(self, steps=round(length * self.steps))._refine(x, query, climb=length > 1)
        return self._best(torch.cat([best, x]), query, 1)[0].x

    def _refine(self, x: Tensor, query: Query, rough: bool = False, climb: bool = True) -> Tensor:
        """Meet the goal, and then climb. Designs from before a climb stay in, as climbs tend to end at one place."""
        setting, goal = query.setting, query.goal
        if goal.aims is not None:
            return refine(x, goal, Ascent(setting, 2 * self.steps, rough, 1e-4, scatter=self.tolerance))
        descent = Descent(setting.forward, setting.region, self.steps, rough)
        x = refine(x, goal, descent)
        if not climb or not len(rows := goal.climbs.nonzero()[:, 0]):
            return x
        climbed = refine(x[:, rows], goal[rows], Ascent(setting, self.steps, rough, 3e-3, scatter=self.tolerance))
        if goal.valued.any():
            climbed = refine(climbed, goal[rows], descent)
        return torch.cat([x.index_copy(1, rows, climbed), x])

    def _best(self, x: Tensor, query: Query, count: int) -> tuple[Found, Tensor]:
        """The best of x, and for which targets they are distinct and as good as need be."""
        # A value is where it is, so doubting it for lying beyond the runs would only favour designs that miss it.
        goal = query.goal
        found = self.assess(x, query, query.setting.predict(x, quick=not self.steps, records=goal.climbs))
        # Among equals the earlier wins, so that rounding, which differs with the batch, does not decide.
        score = (score := found.assessment.score) + score.relu() * TIE * torch.arange(len(x))[:, None]
        index, distinct = best_distinct(x, score, count, query.setting.region.space.categorical)
        best = (found := found.take(index)).assessment
        good = best.is_met & (goal.mean(best.variance) < GOOD**2) & _is_within_reach(best, query.setting)
        return found, (distinct & good).all(0)


def _is_within_reach(best: Assessment, setting: Setting) -> Tensor:
    """Whether designs do as well as those of reachable targets, so that no other basin need be looked for."""
    goal = best.goal
    explained = min(setting.explained**2 / setting.carry_over, 9) * goal.mean(best.variance)
    # Where the model is rougher than elsewhere, a miss that its errors could explain may well be the search's.
    most = setting.usual_miss(goal).clamp(RESOLUTION**2, GOOD**2)
    return (best.shortfall <= explained.clamp(min=ON_TARGET**2).minimum(most)) & _is_roomy(best) & (goal.aims is None)


def _is_roomy(best: Assessment) -> Tensor:
    """Whether there is so much room, or so nearly all that a narrow range has, that no other search need better it."""
    goal = best.goal
    if goal.is_exact:
        return best.room > 0
    return best.room > ((goal.high - goal.low).masked_fill(~goal.ranged, torch.inf).amin(-1) / 4).clamp(max=COMFORTABLE)


def _shortlist(x: Tensor, query: Query, count: int) -> tuple[Tensor, Prediction | None]:
    """The best candidates by the quick screen, with their predictions if it made them."""
    prediction, score = query.screen(x)
    index = best_distinct(x, score, count, query.setting.region.space.categorical)[0]
    return take(x, index), prediction and Prediction(*(take(part, index) for part in prediction))


def _other_choices(x: Tensor, query: Query) -> list[Tensor]:
    """Designs (targets, x width) with each category switched to each of its choices in turn."""
    region = query.setting.region
    variants = []
    for column, span in zip(region.space.columns, region.space.spans, strict=True):
        for one_hot in torch.eye(len(column.choices)):
            variants.append(region.settle(x.slice_scatter(one_hot.expand(len(x), -1), 1, span.start, span.stop))[None])
    return variants
