"""A network for spectra."""

import math
from dataclasses import asdict, replace
from typing import Any

import torch
from torch import Tensor, nn

from backfold.learning.networks import Network, Size

PATCH = 8
POSITION_RANGE = 5.0
SPECTRUM_WIDTH = 4 * PATCH  # from this many outputs on, they are worth treating as a curve
HIGHEST_FREQUENCY = 3.0  # that a sine of one parameter starts with, in radians per standard deviation
CHIRP = 2.0
DARKEST = 1e-4


class PatchNetwork(nn.Module):
    """A curve, computed a few points at a time from x and their position.

    A resonance that moves with x is one surface over (x, position), which is far easier to learn than the
    same resonance passing through each output in turn.

    With `chirps` the sines also see x times the position, since a fringe's phase is a length times a wavenumber.
    `dips` suit a curve on a logarithmic scale, which plunges wherever a smooth amplitude passes near zero.
    """

    def __init__(self, x_width: int, y_width: int, size: Size, chirps: bool = False, dips: bool = False) -> None:
        super().__init__()
        self.y_width, self.patches, self.chirps = y_width, math.ceil(y_width / PATCH), chirps
        inputs, outputs = (2 if chirps else 1) * x_width + 1, (3 if dips else 1) * PATCH
        self.network = Network(inputs, outputs, replace(size, periodic=True), first_gain=1.5)
        self.dips = _Dips() if dips else None
        if chirps:
            _align(self.network.layer(0).data[0, :, size.width // 2 :], x_width)

    def describe(self) -> dict[str, Any]:
        return {"detail": asdict(self.network.size), "chirps": self.chirps, "dips": self.dips is not None}

    def patch(self, x: Tensor, index: Tensor) -> Tensor:
        """The outputs (rows, PATCH) of one patch for each row of x."""
        values = self.network(self._inputs(x, self._position(index)))[0]
        return self.dips(values) if self.dips else values

    def forward(self, x: Tensor) -> Tensor:
        return self.patch(*self._every_patch(x)).reshape(1, x.shape[0], -1)[..., : self.y_width]

    def linearise(self, x: Tensor) -> tuple[Tensor, Tensor]:
        rows, index = self._every_patch(x)
        position, first = self._position(index), self.network.layer(0)[0]
        slopes = first[: x.shape[1]]
        if self.chirps:
            slopes = torch.addcmul(slopes, CHIRP * position[:, None], first[x.shape[1] + 1 : -1])
        y, slopes = self.network.linearise(self._inputs(rows, position), slopes)
        if self.dips:
            y, slopes = self.dips.linearise(y, slopes)
        slopes = slopes.unflatten(0, (len(x), -1)).transpose(1, 2).flatten(2)
        return y.reshape(len(x), -1)[:, : self.y_width], slopes[..., : self.y_width]

    def _every_patch(self, x: Tensor) -> tuple[Tensor, Tensor]:
        index = torch.arange(self.patches, device=x.device).expand(x.shape[0], -1)
        return x[:, None].expand(-1, self.patches, -1).flatten(0, 1), index.flatten()

    def _position(self, index: Tensor) -> Tensor:
        return (2 * index[:, None] + 1) / self.patches - 1

    def _inputs(self, x: Tensor, position: Tensor) -> Tensor:
        return torch.cat([x, POSITION_RANGE * position, *([x * (CHIRP * position)] if self.chirps else [])], 1)


def _align(weights: Tensor, x_width: int) -> None:
    """Start each of these sines on one parameter: from few runs, random directions never find a phase of its own."""
    units = weights.shape[1]
    frequencies = (torch.arange(x_width)[:, None] == torch.arange(units) % x_width) * torch.rand(units)
    weights *= 0.1
    weights[:x_width] += HIGHEST_FREQUENCY * frequencies
    weights[x_width + 1 : -1] += HIGHEST_FREQUENCY * frequencies * (0.3 / CHIRP) * torch.randn(units)
    weights[-1].uniform_(-math.pi, math.pi)


class _Dips(nn.Module):
    """y = s + c log(a^2 + b^2), from smooth s, a and b."""

    def __init__(self) -> None:
        super().__init__()
        self.depth = nn.Parameter(torch.ones(1))

    def forward(self, values: Tensor) -> Tensor:
        smooth, _, _, intensity = self._parts(values)
        return torch.addcmul(smooth, self.depth, intensity.log())

    def linearise(self, values: Tensor, slopes: Tensor) -> tuple[Tensor, Tensor]:
        _, real, imaginary, intensity = self._parts(values[:, None])
        of_smooth, of_real, of_imaginary = slopes.chunk(3, -1)
        return self(values), of_smooth + 2 * self.depth / intensity * (real * of_real + imaginary * of_imaginary)

    def _parts(self, values: Tensor) -> tuple[Tensor, ...]:
        smooth, real, imaginary = values.unflatten(-1, (3, PATCH)).movedim(-2, 0).contiguous().unbind()
        real = real + 1
        return smooth, real, imaginary, real * real + imaginary * imaginary + DARKEST
