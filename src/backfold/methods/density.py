"""Posteriors with a density, trained by maximum likelihood: the common part of MDN and cINN."""

import copy
import math
from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.learning.networks import FARTHEST_INPUT
from backfold.learning.schedule import Schedule
from backfold.learning.training import train
from backfold.methods.examples import Examples
from backfold.methods.posterior import DRAWS_AT_ONCE, Posterior
from backfold.posterior.contest import WORST, Contest
from backfold.posterior.cube import closed, log_stretch, opened
from backfold.posterior.learned import MOST_OUTPUTS, LearnedLikelihood
from backfold.posterior.likelihood import MOST_POINTS
from backfold.spaces.space import Space

BATCH = 384  # shared among the members
DECAY = 0.025
POINTS_PER_CELL = 64
LIKELIHOOD_STEPS = 4000
CONTESTED, RIVAL_DRAWS = 300, 127


class Density(Posterior):
    """The equal mixture of one or more members, each trained on batches of its own."""

    members: int
    steps: int
    rate: float
    gains: Tensor

    def __init__(self, x_space: Space, y_space: Space, likelihood: bool | None) -> None:
        """With `likelihood`, the runs' noise is learned too, and `gains` holds its score and that of normal noise."""
        super().__init__(x_space, y_space)
        self.has_rivals, is_narrow = bool(likelihood), y_space.width <= MOST_OUTPUTS
        self.likelihood = LearnedLikelihood(x_space, y_space) if likelihood and is_narrow else None
        if likelihood:
            self.register_buffer("gains", torch.full((2,), WORST - 1))

    @property
    def is_outdone(self) -> bool:
        """Whether correcting the draws by a likelihood did better on held-out runs."""
        return self.has_rivals and bool(self.gains.max() > 0)

    @property
    def best_likelihood(self) -> LearnedLikelihood | None:
        """The learned one, unless normal noise about the forward model did better."""
        return self.likelihood if self.has_rivals and self.gains[0] >= self.gains[1] else None

    @abstractmethod
    def _log_densities(self, x: Tensor, y: Tensor) -> Tensor:
        """log q(x | y), (members, rows), for x and y of shape (members, rows, width)."""

    def _learn(self, examples: Examples) -> None:
        each = max(BATCH // self.members, BATCH // 3)

        def loss(_: Tensor) -> Tensor:
            rows = examples.batch(self.members * each)
            return -self._log_densities(*(part.view(self.members, each, -1) for part in (rows.x, rows.y))).mean()

        def validate() -> Tensor:
            return -self._log_mixture(examples.checks.x, examples.checks.y).mean()

        steps = examples.steps(self.steps, long=examples.noise_free)
        schedule = Schedule(steps, self.rate, DECAY, patience=8)
        likelihood, self.likelihood = self.likelihood, None  # it has a loss of its own
        train(self, loss, schedule, "Learning the posterior", validate)
        self.likelihood = likelihood
        if likelihood is not None:
            likelihood.learn(examples.runs, examples.unseen, examples.steps(LIKELIHOOD_STEPS))
        if self.has_rivals:
            self.gains = self.gains.new_tensor(copy.deepcopy(self).cpu()._contest(examples))

    def _contest(self, examples: Examples) -> list[float]:
        task, cube = examples.task, self.cube
        count = min(max(round(CONTESTED * min(task.effort, 1)), 40), max(2 * 10**9 // task.y_space.width**3, 6))
        runs = examples.unseen[:count].to("cpu")
        with torch.device("cpu"), torch.no_grad():
            true = torch.from_numpy(cube.jittered(runs.x.double().numpy(), np.random.default_rng(0))).float()
            drawn = self._generate(runs.y, torch.randn(len(runs), RIVAL_DRAWS, self.noise_width)).nan_to_num()
            points = torch.cat([true[:, None], closed(drawn * self.spread + self.centre)], 1).flatten(0, 1)
            log_network = self._log_in_cube(points, runs.y.repeat_interleave(1 + RIVAL_DRAWS, 0)).numpy()
            log_ratio = examples.prior.log_density_in_cube(points.double().numpy()) - log_network
            x = torch.from_numpy(cube.coordinates(points.numpy())).float().unflatten(0, (len(runs), -1))
            x[:, 0] = runs.x
            contest = Contest(x, runs.y, log_ratio.reshape(len(runs), -1))
            surrogate, validation = copy.deepcopy(task.surrogate).cpu(), task.validation[: task.kept_rows].to("cpu")
            can_be_normal = task.y_space.width <= MOST_POINTS
            return [
                WORST - 1 if self.likelihood is None else contest.gain_of_learned(self.likelihood),
                contest.gain_of_normal(surrogate, validation, task.y_space) if can_be_normal else WORST - 1,
            ]

    def _log_in_cube(self, points: Tensor, y: Tensor) -> Tensor:
        u, y = opened(points).float(), y.clamp(-FARTHEST_INPUT, FARTHEST_INPUT)
        return self._log_mixture((u - self.centre) / self.spread, y) + log_stretch(u) - self.spread.log().sum()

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
            log_q = self._log_in_cube(
                (centres[:, None] + within).flatten(0, 1), given.repeat_interleave(len(within), 0)
            )
            parts.append(log_q.view(len(centres), -1).logsumexp(1) - math.log(len(within)))
        return np.where(cube.holds(points), torch.cat(parts).numpy() + cube.log_size(x), -np.inf)
