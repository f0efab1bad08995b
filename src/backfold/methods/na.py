"""The Neural Adjoint (Ren, Padilla and Malof, 2020)."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from backfold.errors import require_count, require_positive
from backfold.methods.iterative import IterativeSearch, best, first_guesses, require_room, require_rounds
from backfold.methods.method import Inverse, Method
from backfold.search.query import Query
from backfold.spaces.space import Space

BOUNDARY_WEIGHT = 0.1
MOMENTUM, MEMORY = 0.87, 0.9  # a short memory keeps the steps long while the gradient fades along a valley
JITTER = 0.02
FINISHING_STEPS, FINISHING_RATE = 0.3, 0.2  # as shares of the search's


@dataclass(frozen=True)
class NA(Method):
    """Adam on x through the forward model, minimising the misfit plus a penalty for leaving the bounds.

    The `starts` are the closest of thousands of random designs. Where a spectrum has a rough and a precise
    forward model, all starts descend on the first, and the best of them goes on with the second.

    >>> fit(x, y, method=NA(starts=64))
    """

    name: ClassVar[str] = "na"
    starts: int = 10
    steps: int = 160
    learning_rate: float = 0.15

    def __post_init__(self) -> None:
        require_count("starts", self.starts)
        require_room("starts", self.starts)
        require_rounds("steps", self.steps)
        require_positive("learning_rate", self.learning_rate)

    def build(self, x_space: Space, y_space: Space) -> Inverse:
        return Adjoint(self)


class Adjoint(IterativeSearch):
    def __init__(self, settings: NA) -> None:
        super().__init__(settings.starts)
        self.settings = settings

    def search(self, query: Query, count: int, generator: torch.Generator) -> Tensor:
        steps, rate = self.settings.steps, self.settings.learning_rate
        x = first_guesses(query, max(self.settings.starts, count))
        free = torch.from_numpy(query.setting.region.free)
        x = x + JITTER * free * torch.randn(len(x), 1, len(free), generator=generator)
        x = _descend(x, query, steps, rate, rough=True)
        if query.setting.forward.is_sketch_precise:
            return x
        x = best(x, query, count)
        finished = _descend(x[:1], query, math.ceil(FINISHING_STEPS * steps), FINISHING_RATE * rate, rough=False)
        return torch.cat([finished, x])


def _descend(x: Tensor, query: Query, steps: int, rate: float, rough: bool) -> Tensor:
    """Adam with a falling rate. Categories and fixed parameters keep their starting values.

    It is written out because the first use of `torch.optim` takes longer than most searches.
    """
    region = query.setting.region
    free = torch.from_numpy(region.free)
    mean, square = torch.zeros_like(x), torch.zeros_like(x)
    for step in range(1, steps + 1):
        gradient = _gradient(x, query, rough) * free
        mean.lerp_(gradient, 1 - MOMENTUM)
        square.lerp_(gradient.square(), 1 - MEMORY)
        size = rate * (1 - (step - 1) / steps) * math.sqrt(1 - MEMORY**step) / (1 - MOMENTUM**step)
        x = x - size * mean / (square.sqrt() + 1e-12)
        if region.constraints:
            x = region.relax(x.flatten(0, 1), region.free).view_as(x)
    return x


@torch.enable_grad()
def _gradient(x: Tensor, query: Query, rough: bool) -> Tensor:
    region, x = query.setting.region, x.detach().requires_grad_()
    outside = region.space.overshoot(x).mean(-1)
    loss = query.goal.misfit(query.setting.forward(x, rough)) + BOUNDARY_WEIGHT * outside
    return torch.autograd.grad(loss.sum(), x)[0].nan_to_num()
