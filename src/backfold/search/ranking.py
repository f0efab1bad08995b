"""Choosing the best candidates that differ from each other."""

import torch
from torch import Tensor

DISTINCT = 0.25  # in standard deviations of the runs' x


def best_distinct(x: Tensor, score: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Indices (count, targets) of the best candidates, and whether each is distinct from those before it.

    Near-copies of a chosen design come only when nothing else is left.
    """
    if count == 1:
        best = score.argmin(0, keepdim=True)
        return best, torch.ones_like(best, dtype=torch.bool)
    rank = score.argsort(dim=0, stable=True).argsort(0)
    demotion = torch.zeros_like(rank)
    chosen, distinct = [], []
    for _ in range(count):
        best = (rank + len(x) * demotion).argmin(0, keepdim=True)
        chosen.append(best)
        distinct.append(demotion.gather(0, best) == 0)
        near = (x - take(x, best)).square().sum(-1) < DISTINCT**2
        demotion = demotion.maximum(near.long()).scatter(0, best, 2)
    return torch.cat(chosen), torch.cat(distinct)


def take(values: Tensor, index: Tensor) -> Tensor:
    """Of values (candidates, targets, ...), those that `index` (count, targets) names."""
    return values[index, torch.arange(index.shape[1])]
