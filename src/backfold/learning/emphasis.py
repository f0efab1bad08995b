"""Training most on the examples that a network misses."""

import math

import torch
from torch import Tensor

FLOOR = 0.3  # of the mean miss, added to each so that no example is forgotten


class Emphasis:
    """Draws each of `count` examples about as often as its last miss was large. A step may `draw` and `record`."""

    def __init__(self, count: int) -> None:
        self._pool, self._misses = torch.arange(count), torch.full((count,), math.nan)

    def draw(self, size: int) -> Tensor:
        return self._pool.index_select(0, torch.randint(len(self._pool), (size,)))

    def record(self, index: Tensor, misses: Tensor) -> None:
        self._misses.index_copy_(0, index, misses.detach())

    def reshuffle(self) -> None:
        """Bring the chances up to date, by systematic resampling."""
        usual = float(self._misses.nanmean().nan_to_num(1, 1))
        edges = (self._misses.nan_to_num(usual, usual) + FLOOR * usual + 1e-12).double().cumsum(0)
        marks = (torch.arange(len(edges), dtype=edges.dtype) + torch.rand(())) * (edges[-1] / len(edges))
        self._pool.copy_(torch.searchsorted(edges[:-1], marks))
