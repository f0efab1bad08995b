"""From a method's candidates to ranked designs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.errors import InputError, require_count
from backfold.search.assessment import Assessment
from backfold.search.query import Query
from backfold.search.ranking import best_distinct, take
from backfold.search.refinement import refine
from backfold.search.tolerance import added_error
from backfold.surrogates.surrogate import Prediction

DEFAULT_STEPS = 10
MOST_PROPOSALS = 1000
SPARE_STARTS = 8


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

    def solve(self, query: Query) -> tuple[Tensor, Tensor, Assessment]:
        """Designs (proposals, targets, x width), best first, with their predictions and assessment."""
        wanted = self.proposals + (SPARE_STARTS if self.steps else 0)
        x = query.setting.region.settle(self.propose(query, wanted))
        if not query.is_plain:
            x = torch.cat([x, query.neighbours(wanted)])
        prediction = None
        if self.steps:
            x = self._improve(x, query)
        elif self.tolerance is not None:
            x = self._best(x, query)[0]
        elif len(x) != self.proposals:
            x, prediction = _shortlist(x, query, self.proposals)

        y, assessment = self._assess(x, query, prediction)
        if self.proposals == 1:
            return x, y, assessment
        order = assessment.score.argsort(dim=0, stable=True)
        parts = (take(part, order) for part in (assessment.miss, assessment.variance, assessment.extrapolation))
        return take(x, order), take(y, order), Assessment(query.goal, *parts)

    def _improve(self, starts: Tensor, query: Query) -> Tensor:
        """Refine the best few starts; search wider only for targets that still lack good, distinct designs."""
        first = _shortlist(starts, query, min(len(starts), self.proposals + 1))[0]
        first = self._refine(first, query)
        x, settled = self._best(first, query)
        # A design that meets the target may still be a fragile one, or have an equal in another material.
        has_alternatives = self.proposals > 1 and bool(query.setting.region.space.categorical.any())
        rows = (~settled | (self.tolerance is not None or has_alternatives)).nonzero()[:, 0]
        if not len(rows):
            return x

        query = query[rows]
        neighbours = query.neighbours(3 * self.proposals + SPARE_STARTS)
        more = torch.cat([starts[:, rows], neighbours, *_other_choices(x[0, rows], query)])
        if not query.setting.surrogate.is_sketch_precise:
            more = _shortlist(self._refine(more, query, rough=True), query, self.proposals + 2)[0]
        x[:, rows] = self._best(torch.cat([first[:, rows], self._refine(more, query)]), query)[0]
        return x

    def _refine(self, x: Tensor, query: Query, rough: bool = False) -> Tensor:
        return refine(x, query.goal, query.setting.surrogate, query.setting.region, self.steps, rough)

    def _best(self, x: Tensor, query: Query) -> tuple[Tensor, Tensor]:
        """The proposals among x, and for which targets they are distinct and as good as the model can tell."""
        assessment = self._assess(x, query)[1]
        index, distinct = best_distinct(x, assessment.score, self.proposals, query.setting.region.space.categorical)
        good = assessment.shortfall <= query.goal.mean(assessment.variance)
        return take(x, index), (distinct & take(good, index)).all(0)

    def _assess(self, x: Tensor, query: Query, prediction: Prediction | None = None) -> tuple[Tensor, Assessment]:
        y, assessment = query.assess(x, prediction or query.setting.surrogate.predict(x, quick=not self.steps))
        if self.tolerance is None:
            return y, assessment
        return y, replace(assessment, variance=assessment.variance + added_error(x, query, self.tolerance))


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
