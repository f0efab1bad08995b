"""Polishing designs on the forward model: batched Levenberg-Marquardt steps, then moves along the grid."""

from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.search.assessment import miss_variance
from backfold.search.goal import Goal
from backfold.search.region import Region
from backfold.surrogates.surrogate import Surrogate

TAIL = 4.0  # the degrees of freedom of the forward model's errors, as a Student distribution
NEGLIGIBLE = 2e-4  # a gain in cost, whose unit is the forward model's own variance
LONGEST_STEP = 1.0
GRID_ROUNDS = 4


def refine(x: Tensor, goal: Goal, surrogate: Surrogate, region: Region, steps: int, rough: bool = False) -> Tensor:
    """Improve allowed designs (candidates, targets, x width); they come back allowed."""
    shape = x.shape
    goal = goal[torch.arange(len(goal)).repeat(len(x))]
    descent = _Descent(surrogate, region, steps, rough)
    x = region.settle(descent.run(x.flatten(0, 1), goal, region.free))
    if region.space.stepped.any():
        # Continuous parameters make up for the rounding, and then single steps are tried.
        x = descent.walk_grid(region.settle(descent.run(x, goal, region.free & ~region.space.stepped)), goal)
    return x.view(shape)


@dataclass
class _Point:
    """Designs (rows, x width) with what the forward model says about them."""

    x: Tensor
    y: Tensor
    slopes: Tensor
    variance: Tensor
    extrapolation: Tensor

    def __getitem__(self, rows: Tensor) -> "_Point":
        return _Point(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __setitem__(self, rows: Tensor, other: "_Point") -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)


class _Cost:
    """Weighted least squares about the current designs, in which outputs that the model predicts badly count less.

    Far from the goal the miss outweighs the model's errors, and this becomes the plain misfit.
    """

    def __init__(self, y: Tensor, variance: Tensor, goal: Goal) -> None:
        self.goal, self.margin = goal, 2 * variance.sqrt()
        self.residual = y - goal.nearest(y, self.margin)
        squares = self.residual.square()
        miss = miss_variance(squares, variance, goal)
        self.weights = goal.weights / (miss + variance * (1 + squares / (TAIL * (variance + miss))))

    def __call__(self, y: Tensor, extrapolation: Tensor) -> Tensor:
        return (self.weights * ((y - self.goal.nearest(y, self.margin)).square() + extrapolation[..., None])).sum(-1)


@dataclass(frozen=True)
class _Descent:
    surrogate: Surrogate
    region: Region
    steps: int
    rough: bool

    def run(self, x: Tensor, goal: Goal, movable: Array) -> Tensor:
        """Each row takes a step only where it helps, and stops when no step promises a gain."""
        if not movable.any():
            return x
        x, rows, damping = x.clone(), torch.arange(len(x)), torch.full((len(x),), 1e-3)
        point = self._at(x.clone())
        for _ in range(self.steps):
            cost = _Cost(point.y, point.variance, goal)
            step, promise = self._step(point, cost, damping, movable)
            going = (promise > NEGLIGIBLE).nonzero()[:, 0]
            if not len(going):
                break
            trial = self._at(self.region.relax((point.x + step)[going], movable))
            after = cost(
                point.y.index_copy(0, going, trial.y), point.extrapolation.index_copy(0, going, trial.extrapolation)
            )
            better = (after < cost(point.y, point.extrapolation))[going]
            point, goal, rows = point[going], goal[going], rows[going]
            point[better] = trial[better]
            damping = torch.where(better, damping[going] / 8, (damping[going] * 8).clamp(min=1e-3)).clamp(min=1e-7)
            x[rows] = point.x
        return x

    def walk_grid(self, x: Tensor, goal: Goal) -> Tensor:
        rows = torch.arange(len(x))
        for _ in range(GRID_ROUNDS):
            moved = self.region.settle(torch.from_numpy(self.region.grid_neighbours(x[rows].double().numpy())).float())
            options = torch.cat([x[rows][None], moved])
            y, uncertainty = self.surrogate(options, self.rough), self.surrogate.uncertainty(options)
            best = _Cost(y[0], uncertainty.variance[0], goal[rows])(y, uncertainty.extrapolation).argmin(0)
            x[rows] = options[best, torch.arange(len(rows))]
            if not len(rows := rows[best > 0]):
                break
        return x

    def _at(self, x: Tensor) -> _Point:
        return _Point(x, *self.surrogate.linearise(x, self.rough), *self.surrogate.uncertainty(x))

    def _step(self, point: _Point, cost: _Cost, damping: Tensor, movable: Array) -> tuple[Tensor, Tensor]:
        """The damped Gauss-Newton step along the bounds and constraints that it would cross, and its promised gain."""
        goal = cost.goal
        weights = cost.weights if goal.is_exact else cost.weights * ((cost.residual != 0) | (goal.low == goal.high))
        weighted = point.slopes * weights[:, None]
        gradient = (weighted * cost.residual[:, None]).sum(-1).double()
        pinned = ((point.x <= self.region.lower) & (gradient > 0)) | ((point.x >= self.region.upper) & (gradient < 0))
        pinned &= torch.from_numpy(~self.region.space.endless)
        free = torch.from_numpy(movable) & ~pinned
        gradient = gradient * free
        curvature = (weighted @ point.slopes.mT).double() * (free[:, None] & free[..., None])
        diagonal = curvature.diagonal(dim1=1, dim2=2)
        size = diagonal.mean(1, keepdim=True) + 1e-100
        diagonal += damping[:, None] * size
        step = -torch.linalg.solve_ex(curvature, gradient).result

        if self.region.constraints:
            excess, normals = self.region.linearise(point.x.double().numpy())
            crossed = self.region.broken(excess + np.einsum("rcw,rw->rc", normals, step.numpy())) > 0
            walls = torch.from_numpy(normals * crossed[..., None]) * free[:, None]
            stiff = 1e4 * size[..., None] * walls.mT
            pull = (stiff @ torch.from_numpy(excess).nan_to_num()[..., None])[..., 0]
            step = -torch.linalg.solve_ex(curvature + stiff @ walls, gradient + pull).result
        promise = -(gradient * step).sum(1)
        return (step / (step.norm(dim=1, keepdim=True) / LONGEST_STEP).clamp(min=1)).float(), promise
