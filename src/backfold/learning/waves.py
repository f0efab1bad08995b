"""A network that learns oscillations and steep steps quickly."""

import torch

from backfold.learning.networks import Network, Size

HIGHEST = 12.0


class Waves(Network):
    """The first layer's sines start at frequencies from low to high; an ordinary one takes long to reach the high."""

    def __init__(self, inputs: int, outputs: int, width: int, depth: int, last_gain: float = 0.3) -> None:
        super().__init__(inputs, outputs, Size(width, depth, periodic=True), last_gain=last_gain)
        self.weights[0].data *= HIGHEST ** torch.linspace(-0.3, 1, width)
