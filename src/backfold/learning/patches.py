"""A network for spectra."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from backfold.learning.networks import Network, Size

PATCH = 8
POSITION_RANGE = 5.0
SPECTRUM_WIDTH = 4 * PATCH  # from this many outputs on, they are worth treating as a curve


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
