"""From the evidence to the next runs. `suggest` and the loop both ask here."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.learning.rows import Rows
from backfold.learning.runtime import seeded
from backfold.optimization.acquisition import Outcomes
from backfold.optimization.choice import Choice
from backfold.optimization.draft import outputs_of
from backfold.optimization.evidence import Evidence
from backfold.optimization.exploration import filling, informative, star
from backfold.optimization.forecast import SHOW_NOISE
from backfold.optimization.visits import Visits, nearest
from backfold.search.assessment import SURE
from backfold.search.goal import Goal
from backfold.search.query import Query


class Planner:
    """Designs come and go in the user's units. `pending` are those that have been started, and have no outputs yet.

    A simulator's blank is a failure. Unless `blanks_fail`, one may be an output that nobody measured, and is taken
    for a failure only in a patch of them. `spacing` is as for `Visits`.
    """

    def __init__(self, evidence: Evidence, blanks_fail: bool = True, spacing: float = 0.0) -> None:
        self.evidence, self._blanks_fail, self._spacing = evidence, blanks_fail, spacing
        self._chosen: dict[int, list[Tensor]] = defaultdict(list)

    def next(self, target: int, pending: Sequence[Array], from_the_middle: bool = False) -> Array | None:
        """A design (D,) for this target, or None if all have been run. The first ones fill the bounds, or a `star`."""
        evidence = self.evidence
        region = evidence.setting(target)[0].region if evidence.has_question else evidence.region
        with self._seeded(pending):
            visits, x = self._visits(pending), None
            if evidence.is_informed and evidence.has_question:
                x = self._choice(target, visits).best(turn=len(evidence.x) + len(pending))
            elif from_the_middle and len(visits.worked) + len(pending) < evidence.first_runs:
                x = (designs := star(region))[visits.are_open(designs)][:1]
            x = x if x is not None and len(x) else filling(region, replace(visits, may_repeat=False))
        if x is None:
            return None
        self._chosen[target].append(x.double())
        return region.values(x)[0]

    def most_informative(self, count: int, pending: Sequence[Array]) -> Array:
        """Up to `count` designs for the sake of the model alone."""
        evidence, (x, y) = self.evidence, self.evidence.successes
        y = outputs_of(evidence.outputs, x, y, evidence.periods, to_hit=False).encode(y)
        with self._seeded(pending):
            runs = Rows(torch.from_numpy(x).float(), torch.from_numpy(y).float())[torch.randperm(len(x))]
            forecast = evidence.learner.forecast(runs, len(runs), bool(evidence.is_noisy))
            return evidence.region.values(informative(forecast, runs.x, evidence.region, self._visits(pending), count))

    def _choice(self, target: int, visits: Visits) -> Choice:
        evidence = self.evidence
        question, standing, setting = evidence.question, evidence.standing(target), evidence.setting(target)[0]
        goal, every = question.specification.goal(question.targets[target : target + 1]), evidence.coordinates
        best = every[standing.best, None] if len(every) else visits.pending[:1].double()
        forecast = evidence.forecast(torch.cat([best, *self._chosen[target]]))
        x, y = every[standing.usable].float(), standing.y[standing.usable].float()
        if evidence.is_noisy and len(x) >= SHOW_NOISE:  # only a run that is well inside its ranges will count
            goal = _narrowed(goal, SURE * standing.deviation[standing.best].float())
        elif evidence.is_noisy is None and goal.aims is not None and len(x):  # the best run may be a lucky one
            y = Outcomes(forecast, setting.response, goal).expected(x)
        if len(visits.pending):
            forecast = forecast.imagining(visits.pending)
            if goal.aims is not None and len(coming := visits.pending[setting.region.holds(visits.pending)]):
                x, y = (
                    torch.cat([x, coming]),
                    torch.cat([y, Outcomes(forecast, setting.response, goal).expected(coming)]),
                )
        is_blank = (standing.y.isnan() & goal.asked).any(1)
        if not self._blanks_fail:
            is_blank &= nearest(every.float(), torch.cat([visits.failed, question.model.support.failures.x])) == 0
        visits = replace(visits, worked=every[~is_blank].float(), failed=every[is_blank].float())
        return Choice(Query(goal, setting), forecast, x, y, replace(visits, spacing=self._spacing))

    def _visits(self, pending: Sequence[Array]) -> Visits:
        evidence = self.evidence
        x, failed = evidence.coordinates.float(), torch.from_numpy(np.isnan(evidence.y).all(1))
        coming = torch.from_numpy(evidence.x_space.encode(np.array(pending))).float() if len(pending) else x[:0]
        return Visits(x[~failed], x[failed], coming, may_repeat=bool(evidence.is_noisy))

    def _seeded(self, pending: Sequence[Array]) -> AbstractContextManager[None]:
        return seeded(hash((self.evidence.brief.seed, len(self.evidence.x), len(pending))) % 2**63)


def _narrowed(goal: Goal, margin: Tensor) -> Goal:
    if goal.is_exact:
        return goal
    margin = margin.minimum((goal.high - goal.low) / 3)
    return replace(goal, low=goal.low + margin, high=goal.high - margin)
