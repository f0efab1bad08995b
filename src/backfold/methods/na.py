"""The Neural Adjoint (Ren, Padilla and Malof, 2020)."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from backfold.data.space import Space
from backfold.errors import require_count, require_positive
from backfold.methods.method import Inverse, Method
from backfold.search.query import Query


@dataclass(frozen=True)
class NA(Method):
    """Adam on x through the forward model, from many random starts, with the boundary loss."""

    name: ClassVar[str] = "na"
    starts: int = 32
    steps: int = 300
    learning_rate: float = 0.1

    def __post_init__(self) -> None:
        require_count("starts", self.starts)
        require_count("steps", self.steps)
        require_positive("learning_rate", self.learning_rate)

    def build(self, x_space: Space, y_space: Space) -> Inverse:
        return Adjoint(self)


class Adjoint(Inverse):
    def __init__(self, settings: NA) -> None:
        super().__init__()
        self.settings = settings

    @torch.enable_grad()
    def propose(self, query: Query, count: int) -> Tensor:
        region, forward, settings = query.setting.region, query.setting.forward, self.settings
        x = region.anchors[: settings.starts, None].repeat(1, len(query.goal), 1).requires_grad_()
        optimiser = torch.optim.Adam([x])
        for step in range(settings.steps):
            optimiser.param_groups[0]["lr"] = settings.learning_rate * (1 - step / settings.steps)
            outside = (x - x.clamp(region.lower, region.upper)).abs().mean(-1)
            optimiser.zero_grad()
            (query.goal.misfit(forward(x, rough=True)) + 0.1 * outside).sum().backward()
            optimiser.step()
        return x.detach()
