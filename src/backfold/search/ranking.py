"""Choosing the best candidates that differ from each other."""

import torch
from torch import Tensor

from backfold.data.arrays import Array

DISTINCT = 0.25  # in standard deviations of the runs' x
COMPARABLE = 10  # a ratio of squared errors
CLOSE_ENOUGH = 0.02**2  # a miss of 2% of y's spread always counts as a hit
NEW_CHOICE, DIFFERENT, COPY, TAKEN = range(4)


def best_distinct(x: Tensor, score: Tensor, count: int, categorical: Array | bool = False) -> tuple[Tensor, Tensor]:
    """Indices (count, targets) of the best candidates, and whether each is distinct from those before it.

    Other choices of the `categorical` coordinates come first if they hit the target or rival the best design.
    Near-copies of a chosen design come only when nothing else is left.
    """
    if count == 1:
        best = score.min(0, keepdim=True).indices  # argmin is several times slower along this axis
        return best, torch.ones_like(best, dtype=torch.bool)
    rank = score.argsort(dim=0, stable=True).argsort(0)
    tier = torch.where(score <= COMPARABLE * score.amin(0).relu() + CLOSE_ENOUGH, NEW_CHOICE, DIFFERENT)
    is_choice = torch.tensor(categorical)
    chosen, distinct = [], []
    for _ in range(count):
        best = (rank + len(x) * tier).argmin(0, keepdim=True)
        chosen.append(best)
        distinct.append(tier.gather(0, best) < COPY)
        apart = (x - take(x, best)).square()
        relation = torch.where((apart * is_choice).sum(-1) > 0.5, NEW_CHOICE, DIFFERENT)
        tier = tier.maximum(torch.where(apart.sum(-1) < DISTINCT**2, COPY, relation)).scatter(0, best, TAKEN)
    return torch.cat(chosen), torch.cat(distinct)


def take(values: Tensor, index: Tensor) -> Tensor:
    """Of values (candidates, targets, ...), those that `index` (count, targets) names."""
    return values[index, torch.arange(index.shape[1])]
