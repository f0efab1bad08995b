"""One trust-region step on the corrected model, ending at designs that can be made."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import lsq_linear

from backfold.data.arrays import Array
from backfold.optimization.aim import Aim
from backfold.optimization.correction import Correction
from backfold.search.assessment import miss_variance
from backfold.search.goal import Goal
from backfold.search.region import Region

ROUNDS = 4
DAMPINGS = np.logspace(-8, 6, 32)  # as shares of the mean curvature
SMALLEST_MARGIN = 1e-5
SHARES = np.array([1, 0.5, 0.2, 0.05])[:, None]  # of a step, in case it overshoots
BEAM = 24
STEPS_AROUND = np.arange(-4, 5)[:, None]


@dataclass(frozen=True)
class Cost:
    """Weighted least squares, in which outputs that the corrected model predicts badly count less.

    Where the target is out of reach, the miss outweighs the model's errors and this becomes the plain misfit.
    """

    aim: Aim
    weights: Array
    margin: Array

    @classmethod
    def of(cls, aim: Aim, y: Array, variance: Array) -> "Cost":
        margin = 2 * np.sqrt(variance) + SMALLEST_MARGIN
        goal = Goal(torch.from_numpy(aim.low), torch.from_numpy(aim.high), torch.from_numpy(aim.weights))
        miss = miss_variance(torch.from_numpy(aim.miss(y) ** 2), torch.from_numpy(variance), goal).numpy()
        return cls(aim, aim.weights / (miss + variance), margin)

    def __call__(self, y: Array) -> Array:
        return self.aim.miss(y, self.margin) ** 2 @ self.weights


def step(model: Correction, aim: Aim, region: Region, centre: Array, radius: float) -> tuple[Array, Cost]:
    """Allowed designs within about `radius` of the centre, in the user's units, and the cost that they aim to lower."""
    x, free, active = centre, region.free, aim.low == aim.high
    cost = Cost(aim, aim.weights, np.full_like(aim.weights, SMALLEST_MARGIN))
    for number in range(ROUNDS):
        y, slopes = model.linearise(x)
        if number:
            cost = Cost.of(aim, y, model.variance(x))
        miss = aim.miss(y, cost.margin)
        # An output that is inside its range holds nothing back, unless the step has just taken it there.
        active = active | (miss != 0)
        slopes = slopes * free[:, None]
        weighted = slopes * (cost.weights * active)
        curvature, gradient = weighted @ slopes.T, weighted @ (miss + (centre - x) @ slopes)
        end, curvature = _within_radius(curvature, gradient, region, centre, radius)
        line = x + SHARES * (end - x)
        x = line[cost(model(line)).argmin()]
    designs = x[None]
    if region.space.stepped.any():
        designs = np.concatenate([on_grid(x, curvature, region), region.grid_neighbours(centre[None])[:, 0]])
    return region.values(torch.from_numpy(designs)), cost


def _within_radius(
    curvature: Array, gradient: Array, region: Region, centre: Array, radius: float
) -> tuple[Array, Array]:
    """The minimum of a quadratic about the centre, under the least damping that keeps it near; and its curvature."""
    size = curvature.diagonal().mean() or 1.0
    low, high, trial = 0, len(DAMPINGS) - 1, 0
    found = centre, np.eye(len(centre))
    while low <= high:
        damped = curvature / size + DAMPINGS[trial] * np.eye(len(centre))
        result = _within_region(damped, gradient / size, region, centre)
        if np.linalg.norm(result[0] - centre) <= radius:
            found, high = result, trial - 1
        else:
            low = trial + 1
        trial = (low + high) // 2
    return found


def _within_region(curvature: Array, gradient: Array, region: Region, centre: Array) -> tuple[Array, Array]:
    """Constraints that the step would cross become stiff walls."""
    x = _within_bounds(curvature, gradient, region, centre)
    for _ in range(ROUNDS if region.constraints else 0):
        excess, normals = (part[0] for part in region.linearise(x[None]))
        if not (crossed := region.broken(excess) > 0).any():
            break
        walls = normals[crossed] * region.free
        stiff = 1e4 * curvature.diagonal().max() * walls.T
        curvature = curvature + stiff @ walls
        gradient = gradient + stiff @ (np.nan_to_num(excess[crossed], posinf=0, neginf=0) + walls @ (centre - x))
        x = _within_bounds(curvature, gradient, region, centre)
    return x, curvature


def _within_bounds(curvature: Array, gradient: Array, region: Region, centre: Array) -> Array:
    x, free = centre.copy(), region.free
    if free.any():
        root = _root(curvature[np.ix_(free, free)])
        room = tuple(region.space.box[:, free] - centre[free])
        x[free] += lsq_linear(root.T, -np.linalg.solve(root, gradient[free]), room, method="bvls", tol=1e-14).x
    return x


def _root(matrix: Array) -> Array:
    """The Cholesky factor, safe from rounding."""
    return np.linalg.cholesky(matrix + 1e-13 * matrix.diagonal().max() * np.eye(len(matrix)))


def on_grid(x: Array, curvature: Array, region: Region) -> Array:
    """Grid points that cost little more than x. Parameters are rounded in turn, and the rest make up for each.

    Rounding all at once fails in a narrow valley, whose best grid point may lie several steps along it.
    """
    space = region.space
    columns = space.per_coordinate(np.arange(len(space.columns)))
    pinned = ~region.free | (~space.stepped & np.isclose(x, space.box).any(0))
    order = np.lexsort((-curvature.diagonal(), ~space.stepped))
    order = order[~pinned[order]]
    # The factor of the inverse, from that of the reversed matrix. Column k moves order[k] and all that follow it.
    follow = np.linalg.inv(_root(curvature[np.ix_(order, order)][::-1, ::-1]).T[::-1, ::-1])
    beam = x[None]
    excess: Array = np.zeros(1)
    for place, index in enumerate(order[space.stepped[order]]):
        column = space.columns[columns[index]]
        options = space.unscaled(beam)[None].repeat(len(STEPS_AROUND), 0)
        options[..., index] = column.snap(column.snap(options[..., index]) + (column.step or 0) * STEPS_AROUND)
        shifts = (space.scaled(options)[..., index] - beam[:, index]) / follow[place, place]
        beam = beam[None].repeat(len(STEPS_AROUND), 0)
        beam[..., order] += shifts[..., None] * follow[:, place]
        # Sorts the options, and drops the copies that a bound makes.
        excess, best = (part[:BEAM] for part in np.unique(excess + shifts**2, return_index=True))
        beam = beam.reshape(-1, len(x))[best]
    return beam
