"""Posteriors with a density, trained by maximum likelihood: the common part of MDN and cINN."""

import math
from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.learning.networks import FARTHEST_INPUT
from backfold.learning.training import Schedule, train
from backfold.methods.cube import log_stretch, opened
from backfold.methods.examples import Examples
from backfold.methods.posterior import DRAWS_AT_ONCE, Posterior

BATCH = 384  # shared among the members
DECAY = 0.025
POINTS_PER_CELL = 64


class Density(Posterior):
    """The equal mixture of one or more members, each trained on batches of its own."""

    members: int
    steps: int
    rate: float

    @abstractmethod
    def _log_densities(self, x: Tensor, y: Tensor) -> Tensor:
        """log q(x | y), (members, rows), for x and y of shape (members, rows, width)."""

    def _learn(self, examples: Examples) -> None:
        each = max(BATCH // self.members, BATCH // 3)

        def loss(_: float) -> Tensor:
            rows = examples.batch(self.members * each)
            return -self._log_densities(*(part.view(self.members, each, -1) for part in (rows.x, rows.y))).mean()

        def validate() -> Tensor:
            return -self._log_mixture(examples.checks.x, examples.checks.y).mean()

        steps = examples.steps(self.steps, long=examples.noise_free)
        schedule = Schedule(steps, self.rate, DECAY, patience=8)
        train(self, loss, schedule, "Learning the posterior", validate)

    def _log_mixture(self, x: Tensor, y: Tensor) -> Tensor:
        each = self._log_densities(x.expand(self.members, -1, -1), y.expand(self.members, -1, -1))
        return each.logsumexp(0) - math.log(self.members)

    def log_density(self, x: Array, y: Tensor) -> Array:
        """log p(x | y) per unit of the user's x, for rows of coordinates; on a grid, of the value's whole cell."""
        cube, points = self.cube, self.cube.points(x)
        within = torch.zeros(1, len(cube))
        if cube.cells.any():
            even = torch.quasirandom.SobolEngine(len(cube)).draw(POINTS_PER_CELL) + 0.5 / POINTS_PER_CELL - 0.5
            within = even * torch.from_numpy(np.where(cube.cells, 1 / cube.cells.clip(1), 0)).float()
        together, parts = DRAWS_AT_ONCE // 4 // len(within), []
        for centres, given in zip(torch.from_numpy(points).split(together), y.split(together), strict=True):
            u = opened(centres[:, None] + within).flatten(0, 1).float()
            given = given.clamp(-FARTHEST_INPUT, FARTHEST_INPUT).repeat_interleave(len(within), 0)
            log_q = self._log_mixture((u - self.centre) / self.spread, given) + log_stretch(u)
            parts.append(log_q.view(len(centres), -1).logsumexp(1) - math.log(len(within)) - self.spread.log().sum())
        return np.where(cube.holds(points), torch.cat(parts).numpy() + cube.log_size(x), -np.inf)
