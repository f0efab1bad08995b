"""What the methods that draw from p(x | y) share: bounds, seeded noise and the check of an observation."""

import math
from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.learning.networks import FARTHEST_INPUT
from backfold.methods.examples import PRIOR_ROWS, Examples
from backfold.methods.method import Inverse
from backfold.methods.task import Task
from backfold.posterior.cube import Cube, closed
from backfold.search.query import Query
from backfold.spaces.space import Space
from backfold.surrogates.surrogate import Surrogate

CHECKED_DRAWS = 16
CHECKED_AT_ONCE = 4096
DRAWS_AT_ONCE = 16_384


class Posterior(Inverse):
    """A method supplies `_learn` and `_generate`, for x that are unbounded and have mean 0 and spread 1."""

    noise_width: int  # standard normal numbers that one draw takes
    centre: Tensor
    spread: Tensor
    prior: Tensor
    usual_miss: Tensor
    miss_limit: Tensor

    def __init__(self, x_space: Space, y_space: Space) -> None:
        super().__init__()
        self.cube = Cube(x_space)
        self.register_buffer("centre", torch.zeros(len(self.cube)))
        self.register_buffer("spread", torch.ones(len(self.cube)))
        self.register_buffer("prior", torch.zeros(PRIOR_ROWS, x_space.width))
        self.register_buffer("usual_miss", torch.ones(y_space.width))
        self.register_buffer("miss_limit", torch.ones(1))

    @abstractmethod
    def _learn(self, examples: Examples) -> None:
        """Train the weights."""

    @abstractmethod
    def _generate(self, y: Tensor, noise: Tensor) -> Tensor:
        """x (observations, draws, axes) from y (observations, y width) and noise (observations, draws, noise width)."""

    def learn(self, task: Task) -> None:
        examples = Examples(task, self.cube)
        self.centre, self.spread = examples.centre, examples.spread
        self.prior = examples.training.x[torch.arange(PRIOR_ROWS) % len(examples.training)]
        self._learn(examples)

        y = examples.checks.y
        misses = self._misses(y, task.surrogate)
        self.usual_miss = misses.mean((0, 1)) + 1e-6
        worst = (misses / self.usual_miss).mean(-1).amin(1).quantile(0.995)
        # Few held-out runs show no tail, so the limit is never below that of normal noise.
        self.miss_limit = (2 * worst).clamp(min=1 + 8 / math.sqrt(y.shape[1]))[None]

    def propose(self, query: Query, count: int) -> Tensor:
        return torch.from_numpy(self.draw(query.targets, count, query.setting.seed)).float().transpose(0, 1)

    @torch.no_grad()
    def draw(self, y: Tensor, count: int, seed: int) -> Array:
        """Allowed coordinates (observations, count, x width). Asking for more leaves the first as they are."""
        x = np.empty((len(y), count, self.cube.space.width))
        rng = np.random.default_rng(seed)
        offsets = _offsets(y, self.noise_width, rng)
        y, together = y.clamp(-FARTHEST_INPUT, FARTHEST_INPUT), max(DRAWS_AT_ONCE // count, 1)
        for first in range(0, count, DRAWS_AT_ONCE):
            shape = (min(DRAWS_AT_ONCE, count - first), self.noise_width)
            uniform = torch.from_numpy(rng.random(shape, np.float32)).to(y.device)
            for start in range(0, len(y), together):
                rows = slice(start, start + together)
                centred = 2 * (uniform + offsets[rows, None]).frac() - 1
                noise = math.sqrt(2) * centred.clamp(-1 + 1e-7, 1 - 1e-7).erfinv()
                u = self._generate(y[rows], noise).nan_to_num() * self.spread + self.centre
                x[rows, first : first + DRAWS_AT_ONCE] = self.cube.coordinates(closed(u).cpu().numpy())
        return space.project(torch.from_numpy(x)).numpy() if (space := self.cube.space).relations else x

    def unusual(self, y: Tensor, surrogate: Surrogate) -> Array:
        """Which observations no draw explains nearly as well as draws explain the held-out runs."""
        unexplained = torch.ones(len(y), dtype=torch.bool)
        for count in 1, CHECKED_DRAWS:  # the first draw clears nearly all of them
            for rows in filter(len, unexplained.nonzero()[:, 0].split(CHECKED_AT_ONCE // count)):
                misses = self._misses(y[rows], surrogate, count) / self.usual_miss
                unexplained[rows] = misses.mean(-1).amin(1) > self.miss_limit
        return unexplained.numpy()

    def _misses(self, y: Tensor, surrogate: Surrogate, count: int = CHECKED_DRAWS) -> Tensor:
        x = torch.from_numpy(self.draw(y, count, seed=0)).to(y)
        return (surrogate(x, rough=True) - y[:, None]).square()


def _offsets(y: Tensor, width: int, rng: np.random.Generator) -> Tensor:
    """Uniform numbers (observations, width) hashed from y, so that each observation has noise of its own."""
    mix_in, mix_out = (2 * rng.integers(2**63, size=size, dtype=np.uint64) + 1 for size in (y.shape[1], width))
    # Rounding lets a value that differs in its last digits keep its draws.
    keys = (y.cpu().numpy() * 1024).round().astype(np.int64).view(np.uint64) @ mix_in
    keys = (keys ^ (keys >> 31))[:, None] * mix_out
    return torch.from_numpy((keys >> 40).astype(np.float32) / 2**24).to(y.device)
