"""New x that resemble the runs' x, whatever their distribution."""

import math

import torch
from torch import Tensor

from backfold.spaces.space import Space

MOST_ROWS = 4096
NEIGHBOURS = 8


class Sampler:
    """Moves a run by a random mix of the steps to its neighbours, so draws follow correlations and curved shapes.

    Runs in sparse places are picked more often, because the worst designs come from the edges of the data.
    """

    def __init__(self, x: Tensor, space: Space) -> None:
        self.space = space
        self.lower, self.upper = torch.as_tensor(space.box, dtype=x.dtype, device=x.device)
        # The outermost runs mark the edge of the data, so they must be among those kept.
        outermost = x.square().sum(1).topk(min(len(x), MOST_ROWS // 16)).indices
        self.rows = torch.cat([x[:MOST_ROWS], x[outermost]]).unique(dim=0)
        distances, self.neighbours = self._nearest(self.rows, min(NEIGHBOURS + 1, len(self.rows)))
        self.spacing = distances[:, -1]
        self.chances = (self.spacing / self.spacing.median()).nan_to_num(1).clamp(1, 4)

    def draw(self, count: int) -> Tensor:
        """Allowed coordinates (count, width)."""
        return torch.cat([self._draw(len(part)) for part in torch.arange(count).split(1 << 14)])

    def _draw(self, count: int) -> Tensor:
        picks = torch.multinomial(self.chances, count, replacement=True)
        start = self.rows[picks]
        steps = self.rows[self.neighbours[picks]] - start[:, None]
        mix = torch.randn(*steps.shape[:2], 1) * (0.7 / math.sqrt(steps.shape[1]))
        x = start + (mix * steps).sum(1)
        # Reflection keeps the density even up to a bound.
        return self.space.project(2 * self.space.clamp(x) - x)

    def probes(self, count: int) -> tuple[Tensor, Tensor]:
        """Points from the runs out to the corners of the bounds, and how far each lies beyond the runs' own spacing."""
        anywhere = torch.lerp(self.lower, self.upper, torch.rand(count, len(self.lower)))
        x = self.space.project(torch.lerp(self.draw(count), anywhere, (3 * torch.rand(count, 1) - 1).clamp(0, 1)))
        distances, nearest = self._nearest(x, 1)
        return x, distances[:, 0] - 1.1 * self.spacing[nearest[:, 0]]

    def _nearest(self, x: Tensor, count: int) -> tuple[Tensor, Tensor]:
        parts = [torch.cdist(part, self.rows).topk(count, largest=False) for part in x.split(256)]
        return torch.cat([part.values for part in parts]), torch.cat([part.indices for part in parts])
