"""The conditional variational autoencoder (Sohn, Lee and Yan, 2015)."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import torch
from torch import Tensor

from backfold.errors import require_positive
from backfold.learning.digest import Digest
from backfold.learning.networks import Network, Size
from backfold.learning.rows import Rows
from backfold.learning.schedule import Schedule
from backfold.learning.training import train
from backfold.learning.waves import Waves
from backfold.methods.examples import Examples, is_noise_free
from backfold.methods.method import Inverse, Method
from backfold.methods.posterior import Posterior
from backfold.methods.task import Task
from backfold.spaces.space import Space

STEPS = 4000
BATCH = 256
DECAY = 0.02
FEATURES = 24
MISS_WEIGHT = 10.0
# The latent is cheap at first, or the decoder would settle for one blob and ignore it.
FIRST_PRICE, WARM_UP = 0.1, 0.3


@dataclass(frozen=True)
class CVAE(Method):
    """An encoder packs what y leaves open about x into a normal z, and a decoder turns z and y back into x.

    `resimulation` weighs a loss that the paper lacks: that draws reproduce y on the forward model. By default it
    is 1 on noise-free runs and 0 on others.
    """

    name: ClassVar[str] = "cvae"
    width: int = 64
    depth: int = 3
    resimulation: float | None = None
    learning_rate: float = 5e-3

    def __post_init__(self) -> None:
        require_positive("learning_rate", self.learning_rate)
        Size(self.width, self.depth)
        if self.resimulation not in (0, None):
            require_positive("resimulation", self.resimulation)

    def sized(self, task: Task) -> Self:
        return self if self.resimulation is not None else replace(self, resimulation=float(is_noise_free(task)))

    def build(self, x_space: Space, y_space: Space) -> Inverse:
        return Autoencoder(self, x_space, y_space)


class Autoencoder(Posterior):
    """Both networks give the means and log spreads of independent normals, and share one summary of y."""

    def __init__(self, settings: CVAE, x_space: Space, y_space: Space) -> None:
        super().__init__(x_space, y_space)
        axes = len(self.cube)
        self.settings, self.noise_width = settings, 2 * axes
        self.summary = Digest(y_space.width, FEATURES, Size(settings.width, 2))
        self.encoder = Waves(axes + FEATURES, 2 * axes, settings.width, settings.depth)
        self.decoder = Waves(axes + FEATURES, 2 * axes, settings.width, settings.depth)

    def _generate(self, y: Tensor, noise: Tensor) -> Tensor:
        z, scatter = noise.flatten(0, 1).chunk(2, -1)
        mean, log_spread = _normal(self.decoder, z, self.summary(y)[0].repeat_interleave(noise.shape[1], 0))
        return (mean + log_spread.exp() * scatter).unflatten(0, noise.shape[:2])

    def _learn(self, examples: Examples) -> None:
        def loss(done: Tensor) -> Tensor:
            return self._loss(examples, examples.batch(BATCH), (FIRST_PRICE + done / WARM_UP).clamp(max=1))

        schedule = Schedule(examples.steps(STEPS), self.settings.learning_rate, DECAY, patience=12)
        train(self, loss, schedule, "Learning the posterior", lambda: self._loss(examples, examples.checks, 1))

    def _loss(self, examples: Examples, rows: Rows, price: Tensor | float) -> Tensor:
        """The negative evidence lower bound, when the latent's `price` is 1, and the draws' excess miss."""
        context = self.summary(rows.y)[0]
        code, log_deviation = _normal(self.encoder, rows.x, context)
        z = torch.cat([code + log_deviation.exp() * torch.randn_like(code), torch.randn_like(code)])
        (mean, free_mean), (log_spread, free_log_spread) = (
            part.chunk(2) for part in _normal(self.decoder, z, context.repeat(2, 1))
        )
        misfit = ((rows.x - mean) / log_spread.exp()).square() / 2 + log_spread
        divergence = (code.square() + (2 * log_deviation).exp() - 1) / 2 - log_deviation
        drawn = free_mean + free_log_spread.exp() * torch.randn_like(mean)
        weight = self.settings.resimulation
        excess = weight * MISS_WEIGHT * examples.excess_miss(drawn, rows) if weight else 0
        return (misfit + price * divergence).sum(1).mean() + excess


def _normal(network: Network, given: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
    mean, log_spread = network(torch.cat([given, context], 1))[0].chunk(2, -1)
    return mean, log_spread.clamp(-7, 3)
