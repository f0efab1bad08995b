"""The designs that a query allows, and how to get into them from anywhere."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.search.formulas import Comparison, Formula, constant
from backfold.spaces.space import Space

ROUNDING = 1e-11
MARGIN = 1e-5  # how far inside an inequality to land, so that float32 cannot push a design back out
NEWTON_STEPS = 30
GRID_MOVES = 12
LONGEST_STEP = 1.0


class Region:
    """Bounds, grids, choices and constraints, over coordinates (..., x width).

    Constraints are measured in float64, as about the distance in coordinates by which they are broken.
    """

    def __init__(self, space: Space, banned: Array, constraints: Sequence[Comparison], anchors: Tensor) -> None:
        self.space, self.banned, self.constraints = space, banned, constraints
        self.walls = torch.from_numpy(np.where(space.endless, [[-np.inf], [np.inf]], space.box))
        self.lower, self.upper = torch.from_numpy(space.box).float()
        self.free = space.free
        self.discrete = bool(space.stepped.any() or space.categorical.any())
        self._anchors = anchors
        if constraints:
            self._excesses = [constraint.difference for constraint in constraints]
            self._equal = np.array([constraint.equal for constraint in constraints])
            self._allowance = np.array([-ROUNDING if constraint.strict else ROUNDING for constraint in constraints])
            self._steepness = np.ones(len(constraints))
            slopes = np.ma.masked_invalid(np.linalg.norm(self.linearise(anchors[:256].double().numpy())[1], axis=-1))
            self._steepness = np.ma.masked_equal(slopes, 0).mean(axis=0).filled(1)

    @classmethod
    def whole(cls, space: Space, anchors: Tensor) -> Region:
        """All that a model allows."""
        return cls(space, np.zeros(space.width, bool), relation_constraints(space), anchors)

    @cached_property
    def anchors(self) -> Tensor:
        """Allowed designs, spread like the runs."""
        x, allowed = self._repair(self._anchors.double().numpy())
        if not allowed.any():
            raise self._impossible()
        return torch.from_numpy(x[allowed]).float()

    @cached_property
    def without_steps(self) -> Region:
        columns = tuple(replace(column, step=None) for column in self.space.columns)
        return Region(replace(self.space, columns=columns), self.banned, self.constraints, self._anchors)

    def relax(self, x: Tensor, movable: Array) -> Tensor:
        """The nearest point inside the bounds and constraints, grids aside."""
        x = self.space.clamp(x)
        return torch.from_numpy(self._project(x.double().numpy(), movable)).float() if self.constraints else x

    def settle(self, x: Tensor) -> Tensor:
        """Allowed designs near x."""
        if self.constraints:
            return torch.from_numpy(self._settle(x)).float()
        return self._snap(x) if self.discrete else self.space.clamp(x)

    def values(self, x: Tensor) -> Array:
        """Settled designs in the user's units, where they meet the constraints to float64's precision."""
        if self.constraints:
            return self.space.decode(self._settle(x))
        # Stepping past a bound that float32 only approximates makes the design land on it exactly.
        beyond = ((x >= self.upper).double() - (x <= self.lower).double()).numpy()
        return self.space.decode(x.numpy() + 1e-6 * (1 + abs(self.space.box).max(0)) * beyond * ~self.space.endless)

    def newton_step(
        self, x: Tensor, gradient: Tensor, curvature: Tensor, movable: Array, damping: Tensor | float = 1e-10
    ) -> tuple[Tensor, Tensor]:
        """The step (rows, x width) along the bounds and constraints that it would cross, and its promised gain.

        The gradient and the curvature are float64, and have only the movable coordinates.
        """
        columns = torch.from_numpy(movable)
        (lower, upper), place = self.walls[:, columns], x[:, columns]
        free = ~(((place <= lower + 1e-6) & (gradient > 0)) | ((place >= upper - 1e-6) & (gradient < 0)))
        if self.constraints:  # a constraint can turn a step away from a bound that the gradient points at
            free = torch.ones_like(free)
        size = (curvature.diagonal(dim1=1, dim2=2) * free).mean(1, keepdim=True) + 1e-100
        curvature = curvature + torch.diag_embed((torch.as_tensor(damping)[..., None] * size).expand_as(gradient))

        def solved(gradient: Tensor, curvature: Tensor) -> Tensor:
            held = curvature * (free[:, None] & free[..., None]) + torch.diag_embed(size * ~free)
            return -torch.linalg.solve_ex(held, gradient * free).result.nan_to_num()

        step, pull = solved(gradient, curvature), gradient
        if self.constraints:
            excess, normals = (torch.from_numpy(part) for part in self.linearise(x.double().numpy()))
            excess, normals, active = (
                excess.nan_to_num(),
                normals[..., columns],
                torch.zeros_like(excess, dtype=torch.bool),
            )
            for _ in range(3):
                crossed = torch.from_numpy(self.broken((excess + (normals @ step[..., None])[..., 0]).numpy()) > 0)
                walls, active = normals * (crossed & ~active)[..., None], active | crossed
                stiff = 1e4 * size[..., None] * walls.mT
                pull, curvature = pull + (stiff @ excess[..., None])[..., 0], curvature + stiff @ walls
                step = solved(pull, curvature)
                free &= ~(((place <= lower + 1e-6) & (step < 0)) | ((place >= upper - 1e-6) & (step > 0)))
            step = solved(pull, curvature)
        whole = step.new_zeros(x.shape)
        whole[:, columns] = step / (step.norm(dim=1, keepdim=True) / LONGEST_STEP).clamp(min=1)
        return whole, -(gradient * step).sum(1)

    def holds(self, x: Tensor) -> Tensor:
        """Which designs (rows, x width) are allowed as they are, but for the rounding of a table's digits."""
        rows, allowed = self._repair(x.double().numpy())
        return torch.from_numpy(allowed & (abs(rows - x.numpy()).max(1) < (0.05 if self.space.relations else 1e-5)))

    def grid_neighbours(self, x: Array) -> Array:
        """(moves, rows, width): each row with one stepped parameter moved one step either way."""
        steps = self.space.per_coordinate([column.step or 0 for column in self.space.columns])
        moves = np.diag(steps)[self.space.stepped]
        return self.space.scaled(
            (self.space.unscaled(x) + np.concatenate([moves, -moves])[:, None]).clip(*self.space.limits)
        )

    def linearise(self, x: Array) -> tuple[Array, Array]:
        """The excess of each constraint (rows, constraints) and its slopes (rows, constraints, width)."""
        step = 1e-6 * np.eye(x.shape[1])[:, None]
        with np.errstate(all="ignore"):
            slopes = (self._excess(x + step) - self._excess(x - step)) / 2e-6
        return self._excess(x), np.nan_to_num(slopes.transpose(1, 2, 0), posinf=0, neginf=0)

    def broken(self, excess: Array) -> Array:
        """By how much each constraint is broken; 0 where it holds."""
        breach = np.where(self._equal, abs(excess), excess) - self._allowance
        return np.nan_to_num(breach, nan=1e6, posinf=1e6).clip(min=0)

    def _excess(self, x: Array) -> Array:
        numbers = self.space.unscaled(torch.from_numpy(x))
        return torch.cat([excess(numbers, numbers) for excess in self._excesses], -1).numpy() / self._steepness

    def _breach(self, x: Array) -> Array:
        return self.broken(self._excess(x)).sum(-1)

    def _settle(self, x: Tensor) -> Array:
        rows, allowed = self._repair(x.double().numpy().reshape(-1, x.shape[-1]))
        if not allowed.all():
            nearest = [
                torch.cdist(part, self.anchors).argmin(1)
                for part in torch.from_numpy(rows[~allowed]).float().split(1024)
            ]
            rows[~allowed] = self._repair(self.anchors[torch.cat(nearest)].double().numpy())[0]
        return rows.reshape(x.shape)

    def _repair(self, x: Array) -> tuple[Array, Array]:
        """Rows moved into the region where that works, and for which it did."""
        x = self._snap(x)
        if not self.constraints:
            return x, np.ones(len(x), bool)
        x = self._project(self._snap(self._project(x, self.free)), self.free & ~self.space.stepped)
        for _ in range(GRID_MOVES if self.space.stepped.any() else 0):
            if not len(rows := np.flatnonzero(self._breach(x))):
                break
            moved = self.grid_neighbours(x[rows])
            x[rows] = moved[self._breach(moved).argmin(0), np.arange(len(rows))]
        return x, self._breach(x) == 0

    def _snap[Numbers: (Array, Tensor)](self, x: Numbers) -> Numbers:
        given = x if isinstance(x, Tensor) else torch.from_numpy(x)
        snapped = self.space.project(given.masked_fill(torch.from_numpy(self.banned), -torch.inf))
        return snapped if isinstance(x, Tensor) else snapped.numpy()

    def _project(self, x: Array, movable: Array) -> Array:
        """Newton steps of least length onto the broken constraints, sliding along the bounds."""
        lower, upper = self.space.box
        x, rows = x.copy(), np.flatnonzero(self._breach(x))
        for _ in range(NEWTON_STEPS):
            if not len(rows):
                break
            excess, slopes = self.linearise(x[rows])
            gap = np.nan_to_num(excess, posinf=0, neginf=0) + np.where(self._equal, 0, MARGIN)
            slopes = slopes * movable * (self._equal | (gap > 0))[..., None]
            push = (slopes * gap[..., None]).sum(1)
            slopes *= ~(((x[rows] <= lower) & (push > 0)) | ((x[rows] >= upper) & (push < 0)))[:, None]
            step = (np.linalg.pinv(slopes, rcond=1e-6) @ gap[..., None])[..., 0]
            x[rows] = (x[rows] - step).clip(lower, upper)
            rows = rows[(self._breach(x[rows]) > 0) & step.any(axis=1)]
        return x

    def _impossible(self) -> InputError:
        """Name constraints that cannot hold together, leaving out those that play no part."""
        needed = list(self.constraints)
        for constraint in self.constraints:
            rest = [other for other in needed if other is not constraint]
            trial = Region(self.space, self.banned, rest, self._anchors)
            if not trial._repair(self._anchors[:512].double().numpy())[1].any():
                needed = rest
        names = " and ".join(repr(text) for text in dict.fromkeys(constraint.text for constraint in needed))
        return InputError(f"No design within the bounds, steps and fixed values satisfies {names}; relax one of them.")


def relation_constraints(space: Space) -> list[Comparison]:
    """The relations that all runs keep, for a region to keep among its other constraints."""

    def total(row: Tensor) -> Formula:
        return Formula(lambda x, y, fine: x @ row[:, None])

    rows = torch.from_numpy(space.relation_matrix)
    return [
        Comparison(str(relation), total(row), constant(relation.total), equal=True)
        for relation, row in zip(space.relations, rows, strict=True)
    ]
