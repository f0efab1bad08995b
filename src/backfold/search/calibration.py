"""What held-out runs say about errors and verdicts. Their y are known to be reachable."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from backfold.learning.rows import Rows
from backfold.search.assessment import Assessment
from backfold.search.goal import Goal
from backfold.search.query import Query, Setting
from backfold.search.ranking import CLOSE_ENOUGH
from backfold.search.refinement import refine
from backfold.search.region import Region
from backfold.search.solver import DEFAULT_STEPS, Solver
from backfold.spaces.space import Space
from backfold.surrogates.surrogate import Surrogate

TOO_FAR = 0.5**2


@dataclass(frozen=True)
class Calibration:
    """The share of the forward model's error that reaches designs, and the shortfalls that still count as a hit."""

    carry_over: float
    one_pass_limit: float
    refined_limit: float

    def reachable(self, best: Assessment, refined: bool) -> Tensor:
        """For each target, whether any of its designs comes as close as held-out targets' designs do."""
        limit = self.refined_limit if refined else self.one_pass_limit
        return (best.shortfall <= limit).any(0)


def calibrate(propose: Callable[[Query, int], Tensor], surrogate: Surrogate, space: Space, rows: Rows) -> Calibration:
    """Solve for the held-out rows' y, in one pass and refined, and see how close that comes."""
    region = Region(space, np.zeros(space.width, bool), (), surrogate.anchors)
    setting = Setting(surrogate, region, _carry_over(surrogate, region, rows))
    query = Query(Goal.exactly(rows.y), setting)
    one_pass, refined = (_shortfall_limit(Solver(propose, steps=steps), query) for steps in (0, DEFAULT_STEPS))
    return Calibration(setting.carry_over, max(one_pass, refined), refined)


def _carry_over(surrogate: Surrogate, region: Region, rows: Rows) -> float:
    """How much of the forward model's variance shows in a refined design's true error.

    With few outputs, all of it: the design absorbs the model's error. With many outputs and few parameters the
    errors mostly cancel, and what is left shows in how far refinement pulls a run away from its own x.
    """
    x = refine(region.settle(rows.x[None]), Goal.exactly(rows.y), surrogate, region, DEFAULT_STEPS)[0]
    y = surrogate(rows.x)
    pulled = (surrogate(x) - y).square().mean(1).median()
    # Noise does not cancel: it is in every cell, whereas what the model misses is in a few.
    noise = (y - rows.y).square().median()
    variance = surrogate.uncertainty(rows.x).variance.mean(1).median()
    return float(((2 * pulled + 4 * noise) / variance).clamp(1e-3, 1))


def _shortfall_limit(solver: Solver, query: Query) -> float:
    """A shortfall that reachable targets stay under."""
    assessment = solver.solve(query)[2]
    usual = 3 * torch.quantile(assessment.shortfall, 0.98) + 4 * query.goal.mean(assessment.variance).median()
    return float(usual.clamp(CLOSE_ENOUGH, TOO_FAR))
