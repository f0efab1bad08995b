"""New x that resemble the runs' x, whatever their distribution."""

import math

import torch
from torch import Tensor

from backfold.learning.coverage import NEIGHBOURS, Coverage
from backfold.spaces.space import Space

MOST_ROWS = 4096


class Sampler:
    """Moves a run by a random mix of the steps to its neighbours, so draws follow correlations and curved shapes.

    Runs in sparse places are picked more often, because the worst designs come from the edges of the data.
    """

    def __init__(self, x: Tensor, space: Space) -> None:
        self.x, self.space = x, space
        self.lower, self.upper = torch.as_tensor(space.box, dtype=x.dtype, device=x.device)
        # The outermost runs mark the edge of the data, so they must be among those kept.
        outermost = x.square().sum(1).topk(min(len(x), MOST_ROWS // 16)).indices
        self.rows = torch.cat([x[:MOST_ROWS], x[outermost]]).unique(dim=0)
        self.coverage = Coverage(self.rows, space)
        distances, self.neighbours = self.coverage.nearest(self.rows, NEIGHBOURS + 1)
        spacing = distances[:, -1]
        self.chances = (spacing / spacing.median()).nan_to_num(1).clamp(1, 4)

    def to(self, device: torch.device) -> Sampler:
        return Sampler(self.x.to(device), self.space)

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

    def probes(self, count: int) -> Tensor:
        """Points from the runs out to the corners of the bounds."""
        anywhere = torch.lerp(self.lower, self.upper, torch.rand(count, len(self.lower)))
        return self.space.project(torch.lerp(self.draw(count), anywhere, (3 * torch.rand(count, 1) - 1).clamp(0, 1)))
