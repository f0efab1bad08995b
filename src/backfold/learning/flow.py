"""A conditional invertible network: coupling blocks between x and a standard normal z, steered by a context."""

import math

import torch
from torch import Tensor, nn

from backfold.learning.networks import Network, Size
from backfold.learning.spline import Spline
from backfold.spaces.constants import constant

MOST_LOG_SCALE = math.log(1e3)


class Flow(nn.Module):
    """q(x | context) for x of about unit size. Each block moves half of x, given the rest and the context.

    A move is affine, followed by a rational-quadratic spline where `bins` > 0. With `riffle`, x is dealt into new
    halves after every second block, so that neighbouring features get to steer each other too.
    Several `copies` are independent flows; their contexts and results have a leading axis of copies.
    """

    def __init__(
        self,
        features: int,
        context: int,
        size: Size,
        blocks: int = 4,
        bins: int = 8,
        copies: int = 1,
        riffle: bool = False,
    ) -> None:
        super().__init__()
        self.bins = bins
        self.moved = math.ceil(features / 2)
        self.order = [*range(0, features, 2), *range(1, features, 2)] if riffle and features > 2 else []
        inputs, outputs = features - self.moved + context, self.moved * (2 + 3 * bins)
        self.blocks = nn.ModuleList(Network(inputs, outputs, size, copies, last_gain=0.01) for _ in range(blocks))

    def log_density(self, x: Tensor, context: Tensor) -> Tensor:
        """log q(x | context), (..., rows)."""
        x, total = x.expand(*context.shape[:-1], -1), x.new_zeros(())
        for index, block in enumerate(self.blocks):
            head, rest = x.split([self.moved, x.shape[-1] - self.moved], -1)
            shift, log_slope, spline = self._move(block, rest, context)
            head = torch.addcmul(shift, head.mT, log_slope.exp())
            if spline:
                head, more = spline.forward(head)
                log_slope = log_slope + more
            x, total = torch.cat([rest, head.mT], -1), total + log_slope.sum(-2)
            if self.order and index % 2:
                x = x.index_select(-1, constant(x, self.order))
        return total - (x.square() + math.log(2 * math.pi)).sum(-1) / 2

    def draw(self, z: Tensor, context: Tensor) -> Tensor:
        """The x (..., rows, features) that standard normal `z` stands for."""
        for index, block in reversed(list(enumerate(self.blocks))):
            if self.order and index % 2:
                z = z[..., torch.tensor(self.order).argsort()]
            rest, head = z[..., : -self.moved], z[..., -self.moved :].mT
            shift, log_slope, spline = self._move(block, rest, context)
            head = ((spline.inverse(head) if spline else head) - shift) / log_slope.exp()
            z = torch.cat([head.mT, rest], -1)
        return z

    def _move(self, block: nn.Module, rest: Tensor, context: Tensor) -> tuple[Tensor, Tensor, Spline | None]:
        """The shifts and log scales (..., moved, rows), and the splines."""
        values = block(torch.cat([rest, context], -1)).view(*context.shape[:-1], -1)
        shift, scale, knots = values.mT.contiguous().unflatten(-2, (self.moved, -1)).split([1, 1, 3 * self.bins], -2)
        log_scale = scale / (1 + scale.abs() / MOST_LOG_SCALE)
        return shift.squeeze(-2), log_scale.squeeze(-2), Spline(knots) if self.bins else None
