"""The invertible neural network of Ardizzone et al. (2019): one bijection x <-> (y, z), trained both ways."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from backfold.data.space import Space
from backfold.errors import InputError, require_count, require_positive
from backfold.learning.coupling import Couplings
from backfold.learning.networks import Size
from backfold.learning.training import Schedule, train
from backfold.methods.discrepancy import discrepancy
from backfold.methods.examples import Examples
from backfold.methods.method import Inverse, Method
from backfold.methods.posterior import Posterior

STEPS = 2500
BATCH = 256
MOST_OUTPUTS = 24
SPARE = 4
PER = False
PADDING_NOISE = 0.02
Y_NOISE = 0.02
W = dict(y=3.0, z=20.0, x=20.0, r=1.0, p=1.0, l1=0.1)


@dataclass(frozen=True)
class INN(Method):
    """Forwards it predicts y and a normal z that holds what y loses; backwards, y and a random z give a draw.

    `loss_y` weighs the fit to y, `loss_z` that z is normal and independent of y, and `loss_x` that draws
    resemble the runs' x. 0 switches a loss off.

    >>> fit(x, y, method=INN(loss_x=0))
    """

    name: ClassVar[str] = "inn"
    blocks: int = 3
    width: int = 64
    depth: int = 2
    loss_y: float = 1.0
    loss_z: float = 1.0
    loss_x: float = 1.0
    learning_rate: float = 1e-2

    def __post_init__(self) -> None:
        require_count("blocks", self.blocks)
        require_positive("learning_rate", self.learning_rate)
        Size(self.width, self.depth)
        losses = {"loss_y": self.loss_y, "loss_z": self.loss_z, "loss_x": self.loss_x}
        if not any(losses.values()):
            raise InputError("inn needs at least one of loss_y, loss_z and loss_x above 0.")
        for name, weight in losses.items():
            if weight != 0:
                require_positive(name, weight)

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
        self.register_buffer("components", torch.ones(y_space.width, kept).tril().triu())
        self.network = Couplings(self.features, Size(settings.width, settings.depth, PER), settings.blocks)

    def _generate(self, y: Tensor, noise: Tensor) -> Tensor:
        y = (y @ self.components).repeat_interleave(noise.shape[1], 0)
        x = self.network.inverse(pad(torch.cat([y, noise.flatten(0, 1)], 1), (0, SPARE)))
        return x[:, : self.noise_width].unflatten(0, noise.shape[:2])

    def _learn(self, examples: Examples) -> None:
        if len(self.components) > MOST_OUTPUTS:
            _, sizes, directions = torch.linalg.svd(examples.batch(2000).y, full_matrices=False)
            self.components = directions[:MOST_OUTPUTS].T.contiguous() * (2 * 2000**0.5 / sizes[0])
        schedule = Schedule(examples.steps(STEPS), self.settings.learning_rate)
        train(self, lambda done: self._loss(examples, done), schedule, "Learning the posterior")

    def _loss(self, examples: Examples, done: float) -> Tensor:
        rows, settings, axes = examples.batch(BATCH), self.settings, self.noise_width
        y = rows.y @ self.components
        y = y + Y_NOISE * torch.randn_like(y)
        z = torch.randn(BATCH, axes)
        x = self._padded(rows.x)
        y_out, z_out, rest = self.network(x).split([y.shape[1], axes, SPARE], 1)
        total = torch.zeros(())
        both = self._padded(torch.cat([y.repeat(2, 1), torch.cat([z, z_out.detach()])], 1))
        drawn, returned = self.network.inverse(both).chunk(2)
        if settings.loss_y:
            fit = W["y"] * _distance(torch.cat([y_out - y, rest], 1)) + W["r"] * _distance(returned - x)
            total = total + settings.loss_y * (fit + W["p"] * _distance(drawn[:, axes:]))
        if settings.loss_z:
            total = total + settings.loss_z * W["z"] * discrepancy(
                torch.cat([y_out.detach(), z_out], 1), torch.cat([y, z], 1)
            )
        if settings.loss_x:
            given = y if settings.loss_y else y[:, :0]
            total = total + settings.loss_x * W["x"] * discrepancy(
                torch.cat([given, drawn[:, :axes]], 1), torch.cat([given, rows.x], 1)
            )
        return total

    def _padded(self, values: Tensor) -> Tensor:
        return torch.cat([values, PADDING_NOISE * torch.randn(len(values), self.features - values.shape[1])], 1)


def _distance(differences: Tensor) -> Tensor:
    return (differences.square().sum(1) + W["l1"] ** 2).sqrt().mean()
