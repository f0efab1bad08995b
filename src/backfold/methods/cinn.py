"""The conditional invertible network (Ardizzone et al., 2019), with spline couplings (Durkan et al., 2019)."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from backfold.errors import require_count, require_positive
from backfold.learning.digest import Digest
from backfold.learning.flow import Flow
from backfold.learning.networks import Size, require_layers
from backfold.methods.density import Density
from backfold.methods.examples import holds_noise, is_noise_free
from backfold.methods.method import Inverse, Method
from backfold.methods.task import Task
from backfold.posterior.cube import Cube
from backfold.spaces.space import Space

STEPS = 2000
FEATURES = 24


@dataclass(frozen=True)
class CINN(Method):
    """A spline flow from noise to x, steered by a learned summary of y. The recommended posterior method.

    Each of `blocks` couplings is a spline of `bins` pieces, set by a network of `coupling_width` units. `width` and
    `depth` size the summary network. Draws come in turn from `members` independent flows. By default noisy runs
    get three small flows, whose overfitting averages out, and noise-free runs one that is finer. Where the runs
    hold the noise, p(y | x) is learned too, to correct the draws with, unless `likelihood` is false.

    >>> fit(x, y, method=CINN(members=5))
    """

    name: ClassVar[str] = "cinn"
    blocks: int | None = None
    bins: int | None = None
    coupling_width: int | None = None
    members: int | None = None
    width: int = 64
    depth: int = 3
    learning_rate: float = 6e-3
    likelihood: bool | None = None

    def __post_init__(self) -> None:
        for name, least in (("blocks", 2), ("bins", 2), ("coupling_width", 1), ("members", 1)):
            if (count := getattr(self, name)) is not None:
                require_count(name, count, least)
        require_layers("blocks", self.blocks or 1)
        require_positive("learning_rate", self.learning_rate)
        Size(self.width, self.depth)

    def sized(self, task: Task) -> Self:
        axes, fine = len(Cube(task.x_space)), is_noise_free(task)
        return replace(
            self,
            blocks=self.blocks or (3 if axes <= 2 else 4 if axes <= 6 else 6),
            bins=self.bins or (24 if fine and axes <= 2 else 8),
            coupling_width=self.coupling_width or (64 if fine else 32),
            members=self.members or (1 if fine else 3),
            likelihood=self.likelihood is not False and holds_noise(task),
        )

    def build(self, x_space: Space, y_space: Space) -> Inverse:
        return SplineFlows(self, x_space, y_space)


class SplineFlows(Density):
    """The summary also gives a first guess of x's place and spread, which the flow then reshapes."""

    def __init__(self, settings: CINN, x_space: Space, y_space: Space) -> None:
        super().__init__(x_space, y_space, settings.likelihood)
        axes = self.noise_width = len(self.cube)
        self.members, self.steps, self.rate = settings.members or 0, STEPS, settings.learning_rate
        self.shapes = [axes, axes, FEATURES]
        self.summary = Digest(y_space.width, sum(self.shapes), Size(settings.width, settings.depth), self.members)
        coupling = Size(settings.coupling_width or 0, 2)
        self.flow = Flow(axes, FEATURES, coupling, settings.blocks or 0, settings.bins or 0, self.members, riffle=True)

    def _log_densities(self, x: Tensor, y: Tensor) -> Tensor:
        place, log_spread, context = self._summarise(y)
        return self.flow.log_density((x - place) / log_spread.exp(), context) - log_spread.sum(-1)

    def _generate(self, y: Tensor, noise: Tensor) -> Tensor:
        count = noise.shape[1]
        each = math.ceil(count / self.members)
        z = pad(noise, (0, 0, 0, each * self.members - count)).unflatten(1, (each, -1)).movedim(2, 0)
        place, log_spread, context = self._summarise(y)
        x = self.flow.draw(z.flatten(1, 2), context.repeat_interleave(each, 1)).unflatten(1, (-1, each))
        x = torch.addcmul(place[:, :, None], x, log_spread.exp()[:, :, None])
        return x.movedim(0, 2).flatten(1, 2)[:, :count]

    def _summarise(self, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        place, log_spread, context = self.summary(y).split(self.shapes, -1)
        return place, log_spread.clamp(-9, 3), context
