"""A network that reads a measurement, whose scatter may say as much as its values do."""

import math

import torch
from torch import Tensor, nn

from backfold.learning.networks import Network, Size

ENERGIES = 32
FEWEST_INPUTS = 4  # fewer show no scatter, and energies would only make the fit rougher
FLOOR = 0.01


class Digest(Network):
    """A `Network` of y and of log energies: log(a^2 + b^2) for learned pairs of projections a and b of y.

    From y alone a small network learns variances and correlations slowly, and from few runs hardly at all.
    """

    def __init__(self, inputs: int, outputs: int, size: Size, copies: int = 1) -> None:
        energies, reach = ENERGIES if inputs >= FEWEST_INPUTS else 0, math.sqrt(3 / inputs)
        super().__init__(inputs + energies, outputs, size, copies)
        projections = torch.empty(copies, inputs, 2 * energies).uniform_(-reach, reach)
        self.projections = nn.Parameter(projections) if energies else None

    def forward(self, x: Tensor, mix: Tensor | None = None) -> Tensor:
        if self.projections is not None:
            x = x.expand(len(self.projections), -1, -1)
            a, b = x.bmm(self.projections).square().chunk(2, -1)
            x = torch.cat([x, (a + b + FLOOR).log() / 2], -1)
        return super().forward(x, mix)
