"""The learned stand-in for the simulator."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from backfold.learning.networks import Network, Size
from backfold.learning.uncertainty import Uncertainty

PATCH = 8
POSITION_RANGE = 5.0
ROWS_PER_THREAD = 3072


class PatchNetwork(nn.Module):
    """A curve, computed a few points at a time from x and their position.

    A resonance that moves with x is one surface over (x, position), which is far easier to learn than the
    same resonance passing through each output in turn.
    """

    def __init__(self, x_width: int, y_width: int, size: Size) -> None:
        super().__init__()
        self.y_width, self.patches = y_width, math.ceil(y_width / PATCH)
        self.network = Network(x_width + 1, PATCH, replace(size, periodic=True), first_gain=1.5)

    def patch(self, x: Tensor, index: Tensor) -> Tensor:
        """The outputs (rows, PATCH) of one patch for each row of x."""
        return self.network(torch.cat([x, self._position(index)], 1))[0]

    def forward(self, x: Tensor) -> Tensor:
        # The first layer is sin(a + b), with a from x and b from the position: far fewer sines than one a patch.
        by_x, by_position, bias = self.network.layer(0)[0].split([x.shape[1], 1, 1])
        a, b = (x @ by_x)[:, None], self._position(torch.arange(self.patches, device=x.device)) * by_position + bias
        first = (a.sin() * b.cos()).addcmul_(a.cos(), b.sin())
        return self.network.finish(first.flatten(0, 1)[None]).view(1, x.shape[0], -1)[..., : self.y_width]

    def linearise(self, x: Tensor, count: int) -> tuple[Tensor, Tensor]:
        positions = self._position(torch.arange(self.patches, device=x.device)).repeat(len(x), 1)
        y, slopes = self.network.linearise(torch.cat([x.repeat_interleave(self.patches, 0), positions], 1), count)
        slopes = slopes.unflatten(0, (len(x), -1)).transpose(1, 2).flatten(2)
        return y.view(len(x), -1)[:, : self.y_width], slopes[..., : self.y_width]

    def _position(self, index: Tensor) -> Tensor:
        return POSITION_RANGE * ((2 * index[:, None] + 1) / self.patches - 1)


class Prediction(NamedTuple):
    """y (..., y width), with the variance and the stray of its `Doubt`."""

    y: Tensor
    variance: Tensor
    stray: Tensor


class ForwardModel(nn.Module):
    """y from x, in coordinates, for any leading axes.

    The `whole` network gives all outputs at once. Where a `detail` network predicts a spectrum better, that
    one is the model, and `rough=True` asks for the cheaper answer of the first, which trains and sorts candidates.
    """

    varies: Tensor
    anchors: Tensor

    def __init__(self, x_width: int, y_width: int, anchors: int, whole: Size, detail: Size | None) -> None:
        super().__init__()
        self.whole = Network(x_width, y_width, whole)
        self.detail = PatchNetwork(x_width, y_width, detail) if detail else None
        self.uncertainty = Uncertainty(x_width, y_width)
        self.register_buffer("varies", torch.ones(y_width))  # 0 keeps a constant output exact
        self.register_buffer("anchors", torch.zeros(anchors, x_width))  # x like the runs', to start searches from

    def forward(self, x: Tensor, rough: bool = False) -> Tensor:
        network, rows = self._pick(rough)
        (y,) = _in_blocks(lambda block: (network(block)[0],), x, rows)
        return y * self.varies if y.requires_grad else y.mul_(self.varies)

    def predict(self, x: Tensor) -> Prediction:
        """y and how far to trust it."""
        return Prediction(self(x), *self.uncertainty(x))

    def outline(self, x: Tensor, mix: Tensor) -> Tensor:
        """The rough y times `mix` (y width, fewer), without the cost of y itself."""
        mix = self.varies[:, None] * mix
        return _in_blocks(lambda block: (self.whole(block, mix)[0],), x, self._pick(rough=True)[1])[0]

    def linearise(self, x: Tensor, rough: bool = False) -> tuple[Tensor, Tensor]:
        """y (..., y width) and its slopes (..., x width, y width)."""
        network, rows = self._pick(rough)
        width = x.shape[-1]
        y, slopes = _in_blocks(lambda block: network.linearise(block, width), x, max(2 * rows // width, 1))
        return y * self.varies, slopes * self.varies

    def _pick(self, rough: bool) -> tuple[Network | PatchNetwork, int]:
        rows = ROWS_PER_THREAD * torch.get_num_threads()
        if rough or self.detail is None:
            return self.whole, rows
        return self.detail, math.ceil(rows / self.detail.patches)


def _in_blocks(function: Callable[[Tensor], tuple[Tensor, ...]], x: Tensor, rows: int) -> list[Tensor]:
    flat = x.reshape(-1, x.shape[-1])
    if torch.compiler.is_exporting() or len(flat) <= rows:
        results = function(flat)
    else:
        results = tuple(map(torch.cat, zip(*map(function, flat.split(rows)), strict=True)))
    return [result.reshape(*x.shape[:-1], *result.shape[1:]) for result in results]
