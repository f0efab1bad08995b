"""A genetic algorithm on the forward model."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from backfold.errors import require_count
from backfold.methods.iterative import IterativeSearch, first_guesses, require_room, require_rounds
from backfold.methods.method import Inverse, Method
from backfold.search.query import Query
from backfold.spaces.space import Space

DIFFERENCE = 0.75
FIRST_NOISE, FINISHING_NOISE, LAST_NOISE = 0.1, 0.04, 0.002  # in standard deviations of the runs' x
FINISHING_GENERATIONS = 0.2  # as a share of the search's


@dataclass(frozen=True)
class GA(Method):
    """Selection, crossover, mutation and elitism, scored by the forward model.

    Each of the `islands` evolves a `population` of its own, so that they can end on different solutions. Where a
    spectrum has a rough and a precise forward model, the best island goes on from the first to the second.

    >>> fit(x, y, method=GA(islands=8))
    """

    name: ClassVar[str] = "ga"
    population: int = 16
    islands: int = 2
    generations: int = 70

    def __post_init__(self) -> None:
        require_count("population", self.population, least=4)
        require_count("islands", self.islands)
        require_room("population times islands", self.population * self.islands)
        require_rounds("generations", self.generations)

    def build(self, x_space: Space, y_space: Space) -> Inverse:
        return Evolution(self)


class Evolution(IterativeSearch):
    def __init__(self, settings: GA) -> None:
        super().__init__(settings.population * settings.islands)
        self.settings = settings

    def search(self, query: Query, count: int, generator: torch.Generator) -> Tensor:
        size, generations = self.settings.population, self.settings.generations
        islands = max(self.settings.islands, math.ceil(count / size))
        x = first_guesses(query, size * islands).unflatten(0, (size, islands))
        x = _evolve(x, query, generations, generator, rough=True)
        if not query.setting.forward.is_sketch_precise:
            winners, targets = query.assess(x[0])[1].score.argmin(0), torch.arange(len(query.goal))
            island, generations = x[:, None, winners, targets], math.ceil(FINISHING_GENERATIONS * generations)
            finished = _evolve(island, query, generations, generator, rough=False)
            # The whole island gives way to its champion, lest the rough model rank another member above it.
            x[:, winners, targets] = finished[0, 0]
        return x.flatten(0, 1)


def _evolve(x: Tensor, query: Query, generations: int, generator: torch.Generator, rough: bool) -> Tensor:
    """Populations (members, islands, targets, x width), each with its best member first."""
    size, noise = len(x), FIRST_NOISE if rough else FINISHING_NOISE

    def misfit(x: Tensor) -> Tensor:
        return query.goal.misfit(query.setting.forward(x, rough))

    def fittest(x: Tensor, misfits: Tensor) -> tuple[Tensor, Tensor]:
        misfits, order = misfits.sort(dim=0, stable=True)
        return x.take_along_dim(order[:size, ..., None], 0), misfits[:size]

    x, misfits = fittest(x, misfit(x))
    for generation in range(generations):
        children = _breed(x, noise * (LAST_NOISE / noise) ** (generation / generations), generator)
        children = query.setting.region.settle(children)
        # Elitism: parents stay until children beat them.
        x, misfits = fittest(torch.cat([x, children]), torch.cat([misfits, misfit(children)]))
    return x


def _breed(x: Tensor, noise: float, generator: torch.Generator) -> Tensor:
    """As many children as there are members, who come sorted."""
    size, islands, _, width = x.shape
    # Selection: each parent is the better of two.
    mothers, fathers = x[torch.randint(size, (2, 2, size), generator=generator).amin(0)]
    # Crossover: a point on the line through the parents.
    children = mothers.lerp(fathers, 2 * torch.rand(size, islands, 1, 1, generator=generator) - 0.5)
    # Mutation: the difference of two members follows the valley that the population lies in, and noise leaves it.
    first, second = x[torch.randint(size, (2, size), generator=generator)]
    return children + DIFFERENCE * (first - second) + noise * torch.randn(size, islands, 1, width, generator=generator)
