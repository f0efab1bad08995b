"""What held-out runs say about errors and verdicts. Their y are known to be reachable."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from backfold.learning.rows import Rows
from backfold.search.descent import Descent
from backfold.search.goal import Goal
from backfold.search.query import Query, Setting
from backfold.search.ranking import CLOSE_ENOUGH
from backfold.search.refinement import refine
from backfold.search.solver import DEFAULT_STEPS, Solver
from backfold.surrogates.validation import LEVEL, NORMAL_QUANTILE, Validation

TOO_FAR = 0.5**2


@dataclass(frozen=True)
class Calibration:
    """How near reachable targets are met.

    Attributes
    ----------
    carry_over
        The share of the forward model's variance that reaches designs.
    one_pass_limit
        The squared miss that they stay under without refinement.
    explained
        The miss that they stay under with it, in standard deviations of the model's error.
    inflation
        How many times larger the variance is for designs than for random runs.
    """

    carry_over: float
    one_pass_limit: float
    explained: float = 1.0
    inflation: float = 1.0


def calibrate(
    propose: Callable[[Query, int], Tensor], setting: Setting, rows: Rows, validation: Validation
) -> Calibration:
    """Solve for the held-out rows' y, in one pass and refined, and see how close that comes."""
    goal, surrogate = Goal.exactly(rows.y), setting.surrogate
    refined = refine(setting.region.settle(rows.x[None]), goal, Descent(surrogate, setting.region, DEFAULT_STEPS))[0]
    carry_over = _carry_over(setting, rows, refined)
    one_pass = Solver(propose, steps=0).solve(Query(goal, replace(setting, carry_over=carry_over))).assessment
    limit = 3 * torch.quantile(one_pass.shortfall, 0.98) + 4 * goal.mean(one_pass.variance).median()
    y, variance, _ = surrogate.predict(refined, quick=False)
    squares = (y - rows.y).square()
    trust = 1 / (variance + squares.mean(1, keepdim=True))
    explained = ((trust * squares).sum(1) / trust.sum(1) / variance.mean(1)).sqrt().quantile(0.97)
    return Calibration(
        carry_over, float(limit.clamp(CLOSE_ENOUGH, TOO_FAR)), float(explained.clamp(0.05, 3)), _inflation(validation)
    )


def _inflation(validation: Validation) -> float:
    """A search picks designs for their extreme predictions, so go by the runs that it would have picked.

    Those are the validated runs that were predicted highest and lowest in each output. Designs go further out
    still, so the intervals must hold half of the runs that they would leave out.
    """
    order, count = validation.predicted.argsort(0), max(len(validation) // 10, 2)
    scores = (validation.residuals.abs() / validation.variance.sqrt()).gather(
        0, torch.cat([order[:count], order[-count:]])
    )
    scores = scores[scores > 0]
    return float((scores.quantile((1 + LEVEL) / 2) / NORMAL_QUANTILE).square().clamp(1, 9)) if len(scores) else 1.0


def _carry_over(setting: Setting, rows: Rows, refined: Tensor) -> float:
    """How much of the forward model's variance shows in a refined design's true error.

    With few outputs, all of it: the design absorbs the model's error. With many outputs and few parameters the
    errors mostly cancel, and what is left shows in how far refinement pulls a run away from its own x.
    """
    y = setting.surrogate(rows.x)
    pulled = (setting.surrogate(refined) - y).square().mean(1).median()
    # Noise does not cancel: it is in every cell, whereas what the model misses is in a few.
    noise = (y - rows.y).square().median()
    variance = setting.surrogate.uncertainty(rows.x).variance.mean(1).median()
    least = max(int(setting.region.free.sum()), 1) / y.shape[1]  # even errors that are independent leave so much
    return min(max(float((2 * pulled + 4 * noise) / variance), least), 1)
