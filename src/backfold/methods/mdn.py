"""The mixture density network (Bishop, 1994), with full covariances."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import torch
from torch import Tensor

from backfold.errors import require_count, require_positive
from backfold.learning.digest import Digest
from backfold.learning.networks import Size
from backfold.methods.density import Density
from backfold.methods.examples import holds_noise, is_noise_free
from backfold.methods.method import Inverse, Method
from backfold.methods.task import Task
from backfold.posterior.cube import Cube
from backfold.spaces.space import Space

STEPS = 3000
MOST_OUTPUTS = 512  # beyond this the optimiser no longer preconditions the last layer


@dataclass(frozen=True)
class MDN(Method):
    """One network from y to a mixture of Gaussians over x. The quickest to draw from.

    By default there are 24 `components`, 72 for noise-free runs, or fewer where x has many parameters.
    `likelihood` is as for `CINN`.

    >>> fit(x, y, method=MDN(components=8))
    """

    name: ClassVar[str] = "mdn"
    components: int | None = None
    width: int = 64
    depth: int = 3
    learning_rate: float = 5e-3
    likelihood: bool | None = None

    def __post_init__(self) -> None:
        require_count("components", 1 if self.components is None else self.components)
        require_positive("learning_rate", self.learning_rate)
        Size(self.width, self.depth)

    def sized(self, task: Task) -> Self:
        fitting = MOST_OUTPUTS // sum(_shapes(len(Cube(task.x_space))))
        return replace(
            self,
            components=self.components or min(max(fitting, 2), 72 if is_noise_free(task) else 24),
            likelihood=self.likelihood is not False and holds_noise(task),
        )

    def build(self, x_space: Space, y_space: Space) -> Inverse:
        return Mixture(self, x_space, y_space)


def _shapes(axes: int) -> list[int]:
    """Numbers per component: its weight, its mean, and the diagonal and the rest of a triangular matrix."""
    return [1, axes, axes, axes * (axes - 1) // 2]


class Mixture(Density):
    """In each component, z = diag(sharpness) (I + tilt) (x - mean) is standard normal; tilt is strictly triangular."""

    def __init__(self, settings: MDN, x_space: Space, y_space: Space) -> None:
        super().__init__(x_space, y_space, settings.likelihood)
        self.members, self.steps, self.rate = 1, STEPS, settings.learning_rate
        self.shapes, self.noise_width = _shapes(len(self.cube)), len(self.cube) + 1
        outputs = sum(self.shapes) * (settings.components or 1)
        self.network = Digest(y_space.width, outputs, Size(settings.width, settings.depth))
        # Components that start alike stay alike for long, so their means start apart.
        biases = self.network.weights[-1].data[0, -1].view(sum(self.shapes), -1)
        biases[1 : 1 + len(self.cube)].uniform_(-1.5, 1.5)

    def _components(self, y: Tensor) -> list[Tensor]:
        """Each of `shapes`, as (numbers, rows, components)."""
        values = self.network(y)[0].unflatten(1, (sum(self.shapes), -1)).transpose(0, 1).contiguous()
        weight, mean, log_sharpness, tilt = values.split(self.shapes)
        return [weight.log_softmax(-1), mean, (log_sharpness + 1.5).clamp(-3, 9), tilt]

    def _log_densities(self, x: Tensor, y: Tensor) -> Tensor:
        log_weight, mean, log_sharpness, tilt = self._components(y)
        offset = x[0].T[..., None] - mean
        row, column = torch.tril_indices(len(mean), len(mean), -1)
        z = offset.index_add(0, row, tilt * offset.index_select(0, column)) * log_sharpness.exp()
        log_normal = (log_sharpness - z.square() / 2).sum(0) - len(mean) * math.log(2 * math.pi) / 2
        return (log_weight + log_normal).logsumexp(-1)

    def _generate(self, y: Tensor, noise: Tensor) -> Tensor:
        log_weight, mean, log_sharpness, tilt = self._components(y)
        edges = log_weight[0, :, :-1].exp().cumsum(-1)
        chosen = torch.searchsorted(edges, torch.special.ndtr(noise[..., -1]).contiguous())

        def picked(numbers: Tensor) -> Tensor:
            return numbers.gather(-1, chosen.expand(len(numbers), -1, -1))

        offset = noise[..., :-1].movedim(-1, 0).contiguous() * picked((-log_sharpness).exp())
        for axis, slopes in enumerate(tilt.split(list(range(len(mean))))):
            offset[axis] -= (picked(slopes) * offset[:axis]).sum(0)
        return (picked(mean) + offset).movedim(0, -1)
