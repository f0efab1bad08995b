"""One question to a model: the goal, the allowed designs and the forward model that judges them."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from backfold.learning.forward import ForwardModel
from backfold.search.assessment import Assessment, assess
from backfold.search.goal import Goal
from backfold.search.region import Region

CELLS_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Setting:
    """What all targets of a query share. `restricted` says that the region is smaller than the one trained on."""

    forward: ForwardModel
    region: Region
    carry_over: float
    restricted: bool = False
    seed: int = 0

    @cached_property
    def anchor_outputs(self) -> Tensor:
        return self.forward(self.region.anchors, rough=True)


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

    def screen(self, x: Tensor, y: Tensor | None = None) -> Tensor:
        """A quick expected error (candidates, targets), good for sorting. `y` is the rough prediction, if known."""
        forward = self.setting.forward
        doubt = forward.uncertainty.overall(x)
        misfit = self.goal.misfit(forward(x, rough=True) if y is None else y)
        return misfit + self.setting.carry_over * doubt.variance + doubt.stray

    def assess(self, x: Tensor, y: Tensor | None = None) -> tuple[Tensor, Assessment]:
        """The prediction for x, computed unless given, and the careful verdict on it."""
        y = self.setting.forward(x) if y is None else y
        return y, assess(y, self.setting.forward.uncertainty(x), self.goal, self.setting.carry_over)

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
