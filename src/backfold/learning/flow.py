"""A conditional invertible network: coupling blocks between x and a standard normal z, steered by a context."""

import math

import torch
from torch import Tensor, nn
from torch.distributions import Transform
from zuko.transforms import ComposedTransform, MonotonicAffineTransform, MonotonicRQSTransform

from backfold.learning.networks import Network, Size


class Flow(nn.Module):
    """q(x | context) for x of about unit size. Each block moves half of x, given the rest and the context.

    A move is affine, followed by a rational-quadratic spline on [-5, 5] where `bins` > 0.
    """

    def __init__(self, features: int, context: int, size: Size, blocks: int = 4, bins: int = 8) -> None:
        super().__init__()
        self.bins = bins
        self.moved = math.ceil(features / 2)
        self.shapes = [1, 1, *([bins, bins, bins - 1] if bins else [])]
        inputs, outputs = features - self.moved + context, self.moved * sum(self.shapes)
        self.blocks = nn.ModuleList(Network(inputs, outputs, size, last_gain=0.01) for _ in range(blocks))

    def log_density(self, x: Tensor, context: Tensor) -> Tensor:
        """log q(x | context), (rows,)."""
        total = x.new_zeros(len(x))
        for block in self.blocks:
            head, rest = x[:, : self.moved], x[:, self.moved :]
            head, log_slope = self._move(block, rest, context).call_and_ladj(head)
            x, total = torch.cat([rest, head], 1), total + log_slope.sum(1)
        return total - (x.square() + math.log(2 * math.pi)).sum(1) / 2

    def draw(self, z: Tensor, context: Tensor) -> Tensor:
        """The x (rows, features) that standard normal `z` stands for."""
        for block in reversed(self.blocks):
            rest, head = z[:, : -self.moved], z[:, -self.moved :]
            z = torch.cat([self._move(block, rest, context).inv(head), rest], 1)
        return z

    def _move(self, block: nn.Module, rest: Tensor, context: Tensor) -> Transform:
        values = block(torch.cat([rest, context], 1))[0].unflatten(1, (self.moved, -1))
        shift, scale, *knots = values.split(self.shapes, dim=-1)
        affine = MonotonicAffineTransform(shift[..., 0], scale[..., 0])
        return ComposedTransform(affine, MonotonicRQSTransform(*knots)) if self.bins else affine
