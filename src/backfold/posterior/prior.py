"""What is believed before measuring, as a density that samplers can work with."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from backfold.data.arrays import Array
from backfold.data.inputs import by_column
from backfold.errors import InputError
from backfold.posterior.cube import Cube
from backfold.posterior.marginals import REACH, UNIFORM, Marginal, learned_marginal, stated_marginal
from backfold.posterior.mixture import GaussianMixture

WALL = 1e-4  # its thickness, in coordinates
SPACING = 1e-3  # of differences: small beside any fringe, and large beside float32's rounding


@dataclass(frozen=True, eq=False)
class Prior:
    """Each parameter is a rising function of a latent z that is standard normal, so z has no bounds to keep.

    The `dependence` is the joint distribution of those z. A periodic parameter's z may start at any angle; its
    `turn` is the share of its probability by which that start is moved.
    """

    cube: Cube
    marginals: tuple[Marginal, ...]
    dependence: GaussianMixture
    turn: Array

    @classmethod
    def of(cls, cube: Cube, x: Array) -> Self:
        """The simplest prior that the runs' coordinates bear out."""
        points, axes, rng = cube.points(x.astype(float)), len(cube), np.random.default_rng(0)
        points = points[cube.holds(points)].clip(0, 1)
        if len(points) < 2:
            return cls(cube, (UNIFORM,) * axes, GaussianMixture.standard(axes), np.zeros(axes))
        marginals = tuple(map(learned_marginal, points.T, cube.cells.tolist(), strict=True))
        # By ranks, or runs on a bound would lie far out, and a sweep's levels would pass for clusters.
        z = np.column_stack([special.ndtri((_ranks(values, rng) + 0.5) / len(points)) for values in points.T])
        return cls(cube, marginals, GaussianMixture.simplest(z, rng), np.zeros(axes))

    def with_stated(self, given: Any) -> Self:
        """With the user's own prior for some parameters, each of which is then independent of the rest."""
        if not hasattr(given, "items"):
            raise InputError(f"prior must be a dict such as {{{self.cube.space.names[0]!r}: (low, high)}}.")
        stated, names = by_column(given, self.cube.space.names, "prior"), [c.name for c, _ in self.cube.axes]
        if tied := [name for name in stated if name not in names]:
            raise InputError(f"{tied[0]} is constant, or follows from other parameters, so it takes no prior.")
        marginals = [
            stated_marginal(self.cube, axis, stated[name]) if name in stated else self.marginals[axis]
            for axis, name in enumerate(names)
        ]
        kept = np.array([name not in stated for name in names])
        return replace(self, marginals=tuple(marginals), dependence=self.dependence.marginal(kept))

    def turned_away(self, x: Array) -> Self:
        """The same prior, with each periodic z starting in the widest gap between these coordinates."""
        levels = np.sort(self._levels(self.cube.points(x)), axis=0)
        gaps = np.diff(levels, axis=0, append=levels[:1] + 1)
        middles = np.take_along_axis(levels + gaps / 2, gaps.argmax(0)[None], 0)[0]
        is_whole = [np.ptp(marginal.edges) >= 1 for marginal in self.marginals]
        return replace(self, turn=middles % 1 * (self.cube.space.endless[self.cube.starts] & is_whole))

    @property
    def spacing(self) -> Array:
        """Steps in z over which slopes can be measured; on a grid they reach the next value."""
        stepped = self.cube.space.stepped[self.cube.starts]
        return np.where(stepped, (2.5 / self.cube.cells.clip(1)).clip(SPACING, 1), SPACING)

    def coordinates(self, z: Array) -> Array:
        """The allowed coordinates (rows, x width) that z (rows, axes) stands for."""
        levels = (special.ndtr(z.clip(-REACH, REACH)) + self.turn) % 1
        points = [np.interp(level, m.cumulative, m.edges) for level, m in zip(levels.T, self.marginals, strict=True)]
        return self.cube.coordinates(np.column_stack(points))

    def latent(self, x: Array, rng: np.random.Generator) -> Array:
        """A z for each row of coordinates; on a grid, anywhere in the value's cell."""
        return self._latent(self.cube.jittered(x, rng))

    def log_density(self, z: Array) -> Array:
        walls = (self.walls(z) ** 2).sum(1) / 2
        if not self.turn.any():
            return self.dependence.log_density(z) - walls
        unturned = special.ndtri((special.ndtr(z) + self.turn) % 1).clip(-REACH, REACH)
        return self.dependence.log_density(unturned) + (unturned**2 - z**2).sum(1) / 2 - walls

    def walls(self, z: Array) -> Array:
        """Residuals (rows, relations) that rise steeply where a relation takes a parameter beyond its bounds."""
        return self.cube.overshoot(self.coordinates(z)) / WALL if self.cube.space.relations else z[:, :0]

    def log_density_in_cube(self, points: Array) -> Array:
        z = self._latent(points)
        alone = sum(marginal.log_density(along) for marginal, along in zip(self.marginals, points.T, strict=True))
        return alone + self.log_density(z) + (z**2 + math.log(math.tau)).sum(1) / 2

    @property
    def proposal(self) -> GaussianMixture:
        """A distribution of z that covers the prior."""
        return GaussianMixture.standard(len(self.cube)) if self.turn.any() else self.dependence

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Coordinates (count, x width)."""
        tries = count * (4 if self.cube.space.relations else 1)
        x = replace(self, turn=0 * self.turn).coordinates(self.dependence.draw(tries, rng))
        return x[abs(self.cube.overshoot(x)).sum(1).argsort(kind="stable")[:count]]

    def _latent(self, points: Array) -> Array:
        levels = self._levels(points).clip(0, 1) - self.turn
        return special.ndtri(np.where(levels < 0, levels + 1, levels)).clip(-REACH, REACH)

    def _levels(self, points: Array) -> Array:
        return np.column_stack([np.interp(along, *m) for along, m in zip(points.T, self.marginals, strict=True)])


def _ranks(values: Array, rng: np.random.Generator) -> Array:
    """With ties in random order."""
    return np.lexsort((rng.random(len(values)), values)).argsort()
