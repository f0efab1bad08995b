"""The invertible neural network of Ardizzone et al. (2019): one bijection x <-> (y, z), trained both ways."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from backfold.errors import InputError, require_count, require_positive
from backfold.learning.coupling import Couplings
from backfold.learning.networks import Size, require_layers
from backfold.learning.schedule import Schedule
from backfold.learning.training import train
from backfold.methods.discrepancy import discrepancy
from backfold.methods.examples import Examples, is_noise_free
from backfold.methods.method import Inverse, Method
from backfold.methods.posterior import Posterior
from backfold.methods.task import Task
from backfold.spaces.space import Space

STEPS = 2200
BATCH = 256
MOST_OUTPUTS = 24
SPARE = 4  # padding beside y and z
NOISE = 0.02  # on the padding and on y, so that the inverse holds near them too
Y_WEIGHT, Z_WEIGHT, X_WEIGHT, RETURN_WEIGHT, MISS_WEIGHT = 3.0, 20.0, 100.0, 0.3, 10.0


@dataclass(frozen=True)
class INN(Method):
    """Forwards it predicts y and a normal z that holds what y loses; backwards, y and a random z give a draw.

    `loss_y` weighs the fit to y, `loss_z` that z is normal and independent of y, and `loss_x` that draws
    resemble the runs' x. `resimulation`, which the paper lacks, adds to `loss_y` that draws reproduce y on the
    forward model; by default it is 1 on noise-free runs and 0 on others. 0 switches a loss off.

    >>> fit(x, y, method=INN(loss_x=0))
    """

    name: ClassVar[str] = "inn"
    blocks: int = 3
    width: int = 48
    depth: int = 2
    loss_y: float = 1.0
    loss_z: float = 1.0
    loss_x: float = 1.0
    resimulation: float | None = None
    learning_rate: float = 5e-3

    def __post_init__(self) -> None:
        require_count("blocks", self.blocks)
        require_layers("blocks", self.blocks)
        require_positive("learning_rate", self.learning_rate)
        Size(self.width, self.depth)
        losses = {"loss_y": self.loss_y, "loss_z": self.loss_z, "loss_x": self.loss_x}
        if not any(losses.values()):
            raise InputError("inn needs at least one of loss_y, loss_z and loss_x above 0.")
        for name, weight in (losses | {"resimulation": self.resimulation}).items():
            if weight not in (0, None):
                require_positive(name, weight)

    def sized(self, task: Task) -> Self:
        return self if self.resimulation is not None else replace(self, resimulation=float(is_noise_free(task)))

    def build(self, x_space: Space, y_space: Space) -> Inverse:
        return Bijection(self, x_space, y_space)


class Bijection(Posterior):
    """[x, padding] <-> [y, z, padding]. A long y is replaced by its leading principal components."""

    components: Tensor

    def __init__(self, settings: INN, x_space: Space, y_space: Space) -> None:
        super().__init__(x_space, y_space)
        self.settings, self.noise_width = settings, len(self.cube)
        kept = min(y_space.width, MOST_OUTPUTS)
        self.features = kept + self.noise_width + SPARE
        self.register_buffer("components", torch.eye(y_space.width, kept))
        self.network = Couplings(self.features, settings.width, settings.depth, settings.blocks)

    def _generate(self, y: Tensor, noise: Tensor) -> Tensor:
        y = (y @ self.components).repeat_interleave(noise.shape[1], 0)
        x = self.network.inverse(pad(torch.cat([y, noise.flatten(0, 1)], 1), (0, SPARE)))
        return x[:, : self.noise_width].unflatten(0, noise.shape[:2])

    def _learn(self, examples: Examples) -> None:
        if len(self.components) > MOST_OUTPUTS:
            y = examples.batch(2000).y
            directions = torch.linalg.svd(y, full_matrices=False).Vh[:MOST_OUTPUTS].T
            self.components = (directions * 2 / (y @ directions[:, 0]).std().clamp(min=1e-3)).contiguous()
        schedule = Schedule(examples.steps(STEPS), self.settings.learning_rate)
        train(self, lambda _: self._loss(examples), schedule, "Learning the posterior")

    def _loss(self, examples: Examples) -> Tensor:
        rows, settings, axes = examples.batch(BATCH), self.settings, self.noise_width
        y = rows.y @ self.components
        x, y, z = self._padded(rows.x), y + NOISE * torch.randn_like(y), torch.randn(BATCH, axes)
        y_out, z_out, rest = self.network(x).split([y.shape[1], axes, SPARE], 1)
        # Backwards go a fresh z, which gives a draw, and the run's own z, which should return its x.
        both = self._padded(torch.cat([y.repeat(2, 1), torch.cat([z, z_out.detach()])], 1))
        drawn, returned = self.network.inverse(both).chunk(2)
        drawn, left_over = drawn[:, :axes], drawn[:, axes:]

        total = torch.zeros(())
        if settings.loss_y:
            fit = Y_WEIGHT * _length(torch.cat([y_out - y, rest], 1)) + RETURN_WEIGHT * _length(returned - x)
            total = total + settings.loss_y * (fit + _length(left_over))
        if settings.loss_y and settings.resimulation:
            total = total + settings.resimulation * MISS_WEIGHT * examples.excess_miss(drawn, rows)
        if settings.loss_z:
            made, true = torch.cat([y_out.detach(), z_out], 1), torch.cat([y, z], 1)
            total = total + settings.loss_z * Z_WEIGHT * discrepancy(made, true)
        if settings.loss_x:
            # Draws are compared with runs of a similar y, once `loss_y` gives the network's y a meaning.
            given = y if settings.loss_y else y[:, :0]
            made, true = torch.cat([given, drawn], 1), torch.cat([given, rows.x], 1)
            total = total + settings.loss_x * X_WEIGHT * discrepancy(made, true)
        return total

    def _padded(self, values: Tensor) -> Tensor:
        return torch.cat([values, NOISE * torch.randn(len(values), self.features - values.shape[1])], 1)


def _length(differences: Tensor) -> Tensor:
    """The mean length of the rows, smoothed near zero."""
    return (differences.square().sum(1) + 0.01).sqrt().mean()
