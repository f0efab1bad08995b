"""Polishing allowed designs: an optimiser moves them freely, and then they are brought back onto the grids."""

from typing import Protocol

import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.search.goal import Goal
from backfold.search.region import Region

GRID_ROUNDS = 4
CELLS_AT_ONCE = 1 << 22


class Optimiser(Protocol):
    """Improves designs (rows, x width), each towards its own row of a goal."""

    @property
    def region(self) -> Region: ...

    def run(self, x: Tensor, goal: Goal, movable: Array) -> Tensor:
        """Better designs, which differ only in the `movable` coordinates and need not lie on the grids."""

    def costs(self, options: Tensor, goal: Goal) -> Tensor:
        """To choose among options (options, rows, x width), of which the first is the present design."""


def refine(x: Tensor, goal: Goal, optimiser: Optimiser) -> Tensor:
    """Improve allowed designs (candidates, targets, x width); they come back allowed."""
    region, flat, targets = optimiser.region, x.flatten(0, 1), torch.arange(len(goal)).repeat(len(x))
    size, parts = max(CELLS_AT_ONCE // (x.shape[-1] * (int(region.free.sum()) + goal.low.shape[1])), 1), []
    for start, rows in zip(flat.split(size), targets.split(size), strict=True):
        part = region.settle(optimiser.run(start, goal[rows], region.free))
        if region.space.stepped.any():
            # Continuous parameters make up for the rounding, and then single steps are tried.
            part = region.settle(optimiser.run(part, goal[rows], region.free & ~region.space.stepped))
            part = _walk_grid(part, goal[rows], optimiser)
        parts.append(part)
    return torch.cat(parts).view(x.shape)


def _walk_grid(x: Tensor, goal: Goal, optimiser: Optimiser) -> Tensor:
    rows, region = torch.arange(len(x)), optimiser.region
    for _ in range(GRID_ROUNDS):
        moved = region.settle(torch.from_numpy(region.grid_neighbours(x[rows].double().numpy())).float())
        options = torch.cat([x[rows][None], moved])
        best = optimiser.costs(options, goal[rows]).argmin(0)
        x[rows] = options[best, torch.arange(len(rows))]
        if not len(rows := rows[best > 0]):
            break
    return x
