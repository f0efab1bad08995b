"""A genetic algorithm on the forward model."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from backfold.data.space import Space
from backfold.errors import require_count
from backfold.methods.method import Inverse, Method
from backfold.search.query import Query
from backfold.search.ranking import take


@dataclass(frozen=True)
class GA(Method):
    """Selection, crossover, mutation and elitism, scored by the forward model."""

    name: ClassVar[str] = "ga"
    population: int = 48
    generations: int = 100

    def __post_init__(self) -> None:
        require_count("population", self.population, least=4)
        require_count("generations", self.generations)

    def build(self, x_space: Space, y_space: Space) -> Inverse:
        return Evolution(self)


class Evolution(Inverse):
    def __init__(self, settings: GA) -> None:
        super().__init__()
        self.settings = settings

    def propose(self, query: Query, count: int) -> Tensor:
        region, generations = query.setting.region, self.settings.generations
        generator = torch.Generator().manual_seed(query.setting.seed)
        x = region.anchors[: self.settings.population, None].expand(-1, len(query.goal), -1)
        size, _, width = x.shape
        for generation in range(generations):
            x = take(x, query.screen(x).argsort(dim=0, stable=True))
            mothers, fathers = x[torch.randint(size, (2, 2, size), generator=generator).amin(0)]
            children = mothers.lerp(fathers, 1.5 * torch.rand(size, 1, 1, generator=generator) - 0.25)
            children += 0.3 * 0.003 ** (generation / generations) * torch.randn(size, 1, width, generator=generator)
            x = torch.cat([x[: size // 8], children[size // 8 :].clamp(region.lower, region.upper)])
        return x
