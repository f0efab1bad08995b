"""One question to a model: the goal, the allowed designs and the forward model that judges them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from backfold.learning.patches import SPECTRUM_WIDTH
from backfold.search.assessment import Assessment, assess
from backfold.search.goal import Goal
from backfold.search.region import Region
from backfold.surrogates.surrogate import Prediction, Surrogate

CELLS_AT_ONCE = 1 << 21
BIN, MOST_BINS = 4, 128


@dataclass(frozen=True)
class Setting:
    """What all targets of a query share. `restricted` says that the region is smaller than the one trained on."""

    surrogate: Surrogate
    region: Region
    carry_over: float
    restricted: bool = False
    seed: int = 0

    @cached_property
    def anchor_outputs(self) -> Tensor:
        return self.surrogate(self.region.anchors, rough=True)


@dataclass(frozen=True)
class Query:
    """Candidates for it come as (candidates, targets, x width)."""

    goal: Goal
    setting: Setting

    def __getitem__(self, rows: slice | Tensor) -> "Query":
        return replace(self, goal=self.goal[rows])

    @property
    def is_plain(self) -> bool:
        """Whether this is the kind of question that the networks were trained on."""
        return self.goal.is_exact and not self.setting.restricted

    @cached_property
    def targets(self) -> Tensor:
        """A full y for each target, for methods that need one: the nearest anchor supplies what is left open."""
        if self.goal.is_exact:
            return self.goal.low
        return self.goal.nearest(self.setting.anchor_outputs[self._nearest_anchors(1)[0]])

    def neighbours(self, count: int) -> Tensor:
        """The allowed anchors whose predictions are closest to each target."""
        return self.setting.region.anchors[self._nearest_anchors(count)]

    def screen(self, x: Tensor) -> tuple[Prediction | None, Tensor]:
        """A quick expected error (candidates, targets), good for sorting, with the prediction where it is final."""
        surrogate, goal, carry_over = self.setting.surrogate, self.goal, self.setting.carry_over
        if surrogate.is_sketch_precise:
            y, variance, extrapolation = prediction = surrogate.predict(x)
            return prediction, goal.mean(
                (y - goal.nearest(y)).square_().add_(variance, alpha=carry_over)
            ) + extrapolation
        if goal.is_exact and goal.weights.shape[1] >= SPECTRUM_WIDTH:
            # The rough model draws no narrow features, so the means of a few neighbouring outputs rank as well.
            width = goal.weights.shape[1]
            size = max(BIN, math.ceil(width / MOST_BINS))
            bins = one_hot(torch.arange(width) // size, math.ceil(width / size))
            mix = bins * (goal.weights[0, :, None] / bins.sum(0)).sqrt()
            misfit = surrogate.outline(x, mix).sub_(goal.low @ mix).square_().sum(-1)
        else:
            misfit = goal.misfit(surrogate(x, rough=True))
        variance, extrapolation = surrogate.uncertainty(x, overall=True)
        return None, misfit + carry_over * variance[..., 0] + extrapolation

    def assess(self, x: Tensor, prediction: Prediction | None = None) -> tuple[Tensor, Assessment]:
        """The predicted y for x, and the careful verdict on it."""
        prediction = prediction or self.setting.surrogate.predict(x)
        return prediction.y, assess(prediction, self.goal, self.setting.carry_over)

    def _nearest_anchors(self, count: int) -> Tensor:
        outputs = self.setting.anchor_outputs
        count = min(count, len(outputs))
        parts = torch.arange(len(self.goal)).split(max(1, CELLS_AT_ONCE // len(outputs)))
        return torch.cat([_distances(self.goal[rows], outputs).topk(count, largest=False).indices for rows in parts]).T


def _distances(goal: Goal, y: Tensor) -> Tensor:
    """The misfit (targets, anchors), up to a constant for each target. Exact values need just two products."""
    exact = goal.low == goal.high
    weights = goal.weights * exact
    total = weights @ y.square().T - 2 * (weights * torch.where(exact, goal.low, 0)) @ y.T
    ranged = goal.weights * ~exact
    for column in ranged.any(0).nonzero()[:, 0].tolist():
        values = y[:, column].contiguous()
        outside = values - values.clamp(goal.low[:, column, None], goal.high[:, column, None])
        total.addcmul_(outside.square_(), ranged[:, column, None])
    return total
