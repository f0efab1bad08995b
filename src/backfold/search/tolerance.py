"""What becomes of a design that is not made exactly."""

from dataclasses import replace

import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.search.assessment import SAFETY, Assessment
from backfold.search.query import Query

PAIRS = 128


def made(
    x: Tensor, query: Query, assessment: Assessment, variance: Tensor, tolerance: Array
) -> tuple[Assessment, Tensor]:
    """The assessment when x scatters by `tolerance`, and the share (..., targets) of parts that meet all ranges.

    `tolerance` is a standard deviation per coordinate, in the user's units.
    """
    forward, goal = query.setting.forward, query.goal
    spread = torch.from_numpy(tolerance / query.setting.region.space.slope(x.numpy())).float()
    nominal, offsets = forward(x), _offsets(x.shape[-1], PAIRS if goal.climbs.any() else 16)
    miss, scatter, share = torch.zeros_like(nominal), torch.zeros_like(nominal), torch.zeros(x.shape[:-1])
    for block in offsets.split(max(1, (1 << 18) // nominal.numel())):
        y = forward(x + block[:, None, None] * spread)
        miss += (y - goal.nearest(y)).square().sum(0) / len(offsets)
        scatter += (goal.unwrapped(y) - goal.unwrapped(nominal)).square().sum(0) / len(offsets)
        share += torch.special.ndtr((goal.room(y) / variance.sqrt()).amin(-1)).sum(0) / len(offsets)
    added = (miss - (nominal - goal.nearest(nominal)).square()).relu()
    sureness = (goal.room(nominal) / (variance + scatter).sqrt()).amin(-1)
    assessment = replace(assessment, variance=assessment.variance + added)
    if goal.aims is not None:
        return replace(assessment, room=assessment.room.minimum(0.01 * (sureness - 0.9 * SAFETY))), share
    # Among designs whose parts all pass, the one with the most scatters to spare is best.
    return replace(assessment, height=100 * share - 100 + 0.01 * sureness.atan()), share


def _offsets(width: int, pairs: int) -> Tensor:
    """Fixed, nearly normal points whose mean is exactly 0 and whose covariance is exactly 1."""
    unit = torch.quasirandom.SobolEngine(width, scramble=True, seed=0).draw(max(pairs, 2 * width))
    points = torch.linalg.qr(torch.special.ndtri(unit.clamp(1e-4, 1 - 1e-4))).Q * len(unit) ** 0.5
    return torch.cat([points, -points])
