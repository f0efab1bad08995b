"""How much worse a design gets when it is not made exactly."""

import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.search.query import Query

PAIRS = 16


def added_error(x: Tensor, query: Query, tolerance: Array) -> Tensor:
    """The mean rise in each output's squared miss when x scatters by `tolerance`, (..., targets, y width).

    `tolerance` is a standard deviation per coordinate, in the user's units.
    """
    space, surrogate, goal = query.setting.region.space, query.setting.surrogate, query.goal
    spread = torch.from_numpy(tolerance / space.slope(x.numpy())).float()

    def miss(design: Tensor) -> Tensor:
        y = surrogate(design)
        return (y - goal.nearest(y)).square()

    offsets = _offsets(x.shape[-1])
    mean = sum((miss(x + offset * spread) for offset in offsets), torch.zeros(())) / len(offsets)
    return (mean - miss(x)).relu()


def _offsets(width: int) -> Tensor:
    """Fixed, nearly normal points whose mean is exactly 0 and whose covariance is exactly 1."""
    points = torch.randn(max(PAIRS, 2 * width), width, generator=torch.Generator().manual_seed(0))
    points = torch.linalg.qr(points).Q * len(points) ** 0.5
    return torch.cat([points, -points])
