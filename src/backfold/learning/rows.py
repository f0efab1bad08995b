"""Runs as tensors."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Rows:
    """Coordinates x (rows, x width) and y (rows, y width), in random order. A missing output is NaN."""

    x: Tensor
    y: Tensor

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: slice | Tensor) -> Rows:
        return Rows(self.x[index], self.y[index])

    def __add__(self, other: Rows) -> Rows:
        return Rows(torch.cat([self.x, other.x]), torch.cat([self.y, other.y]))

    def to(self, device: torch.device | str) -> Rows:
        return Rows(self.x.to(device), self.y.to(device))

    @property
    def training_share(self) -> float:
        """The share of full training that these rows repay: few are soon learned by heart."""
        return min(1, max(0.3, (len(self) / 8000) ** 0.5))

    def batch(self, size: int) -> Rows:
        """Random rows, or all of them where there are no more than `size`."""
        return self if len(self) <= size else self.draw(size)

    def draw(self, size: int) -> Rows:
        """Random rows, which may repeat."""
        index = torch.randint(len(self), (size,))
        return Rows(self.x.index_select(0, index), self.y.index_select(0, index))
