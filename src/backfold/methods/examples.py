"""What a posterior learns from: runs with x opened out to all of space and y freshly measured."""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.learning.rows import Rows
from backfold.methods.task import Task
from backfold.posterior.cube import Cube, closed, opened
from backfold.posterior.prior import Prior
from backfold.spaces.constants import constant
from backfold.spaces.parameter_survey import MOST_LEVELS

FEWEST_INSIDE = 12
MOST_CHECKED = 1000
SWEEP_ROWS = 10_000
PRIOR_ROWS = 2000
VERY_FEW, FEW, GENERATED = 200, 1000, 8000
LONGEST = 1.8
NORMAL_MEDIAN = 0.6745  # of the absolute value of a standard normal number
NOISE_FREE = 0.015  # the forward model's median error, as a share of y's spread
SLACK = 1.15  # by this factor a batch of exact draws may miss more than its runs do, by chance
CHOICE_FILL = 0.5  # of a category's cell; the gaps keep one choice's draws from spilling into the next


def is_noise_free(task: Task) -> bool:
    """Whether x fixes numbers y. Posteriors are then thin sheets, which take finer networks and longer training."""
    if task.noise or task.y_space.categorical.all():
        return False
    return bool(task.validation.residuals.abs().nanmedian(0).values.nanmean() < NOISE_FREE)


def holds_noise(task: Task) -> bool:
    """Whether the runs' own y are as noisy as a measurement: much so, or by most of the forward model's error."""
    typical = (task.validation.residuals.abs().nanmedian(0).values / NORMAL_MEDIAN).square().nansum()
    return not task.noise and (not is_noise_free(task) or bool(task.surrogate.noise.sum() > typical / 2))


class Examples:
    """Batches whose x have mean 0 and spread 1. Runs outside the bounds are left out: the prior excludes them.

    `runs` are the real training runs, and `unseen` those that neither they nor the forward model's fit flatter.
    """

    def __init__(self, task: Task, cube: Cube) -> None:
        self.task, self.cube, self.noise_free = task, cube, is_noise_free(task)
        training, held_out = (self._inside(task.completed(rows)) for rows in (task.training, task.held_out))
        if len(training) < FEWEST_INSIDE:
            raise InputError(f"Only {len(training)} training runs lie inside the bounds; widen them or add runs there.")
        levels = [np.unique(values) for values in self._points(training).cpu().numpy().T]
        # With no held-out run inside the bounds, the training runs have to stand in.
        unseen = self._inside(task.completed(task.reachable_targets()[: len(task.held_out)]))
        self.runs, self.unseen = training, (unseen or training)[:MOST_CHECKED]
        # Where the runs hold the noise, only very few know less about it than the forward model's residuals do.
        if len(training) < (VERY_FEW if holds_noise(task) else FEW):
            self.training, self.held_out = self._generated(GENERATED), self._generated(MOST_CHECKED)
        else:
            self.training, self.held_out = (self._filled(rows, levels) for rows in (training, held_out or training))
        self.held_out = self.held_out[:MOST_CHECKED]

        fill = [CHOICE_FILL if column.choices else 1 for column, _ in cube.axes]
        self._jitter = self._tensor(np.where(cube.cells, fill / cube.cells.clip(1), 0))
        self._rows = Rows(self._points(self.training), self.training.y)
        u = self._opened(self._rows.x)
        self.centre, self.spread = u.mean(0), u.std(0).clamp(min=1e-6)
        self.checks = self._ready(Rows(self._points(self.held_out), self.held_out.y))

    @cached_property
    def prior(self) -> Prior:
        return Prior.of(self.cube, self.runs.x[:PRIOR_ROWS].cpu().numpy())

    def steps(self, normal: int, long: bool = False) -> int:
        """Training steps for this effort and this many runs; `long` asks for as many as a large table gets."""
        stretch = LONGEST if long else min(max(len(self.training) / 10_000, 1) ** 0.5, LONGEST)
        return round(normal * self.task.effort * self.training.training_share * stretch) + 40

    def batch(self, size: int) -> Rows:
        """Random examples. Runs repeat where there are few, each time with new noise."""
        return self._ready(self._rows.draw(size))

    def excess_miss(self, drawn: Tensor, rows: Rows) -> Tensor:
        """By how much more draws for the rows' y miss it on the forward model than the rows' own x do.

        Exact draws and true x miss alike, so this loss leaves an exact posterior alone. An inexact one it sharpens
        at the expense of its modes' weights, which suits designs but not measurements.
        It is 0 with grids or categories, between whose values the forward model knows nothing.
        """
        if self.cube.cells.any():
            return drawn.new_zeros(())
        with torch.no_grad():
            usual = self._miss(rows.x, rows.y)
        return (self._miss(drawn, rows.y) - SLACK * usual).relu()

    def _miss(self, u: Tensor, y: Tensor) -> Tensor:
        lower, upper = self.task.sampler.lower, self.task.sampler.upper
        points = u.new_zeros(len(u), len(lower))
        points = points.index_copy(1, constant(u, self.cube.starts), closed(u * self.spread + self.centre))
        predicted = self.task.surrogate(lower.lerp(upper, points), rough=True)
        return ((predicted - y).square().mean(1) + 1e-6).sqrt().mean()

    def _ready(self, rows: Rows) -> Rows:
        return Rows((self._opened(rows.x) - self.centre) / self.spread, self.task.measure(rows.y))

    def _opened(self, points: Tensor) -> Tensor:
        """A value on a grid has no density, so it is spread over its cell."""
        return opened(points + self._jitter * (torch.rand_like(points) - 0.5) if self.cube.cells.any() else points)

    def _inside(self, rows: Rows) -> Rows:
        inside = self.cube.holds(self.cube.points(rows.x.cpu().numpy()))
        return rows if inside.all() else rows[torch.as_tensor(inside)]

    def _generated(self, count: int) -> Rows:
        """Runs of the forward model, each with the error that it made on some real run."""
        task, rng = self.task, np.random.default_rng(int(torch.randint(2**31, ())))
        x = self._tensor(self.prior.draw(count, rng))
        errors = task.validation.residuals.nan_to_num()[torch.randint(len(task.validation), (count,))]
        # Two errors mixed have the same covariance, and are not one of a few that could be learned by heart.
        angle = math.tau * torch.rand(count, 1)
        y = task.surrogate(x) + errors * angle.cos() + errors.roll(1, 0) * angle.sin()
        return Rows(x, task.y_space.project(y) if task.y_space.categorical.any() else y)

    def _filled(self, rows: Rows, levels: list[Array]) -> Rows:
        """A sweep's runs moved anywhere between its levels, with y following by the forward model.

        Otherwise the posterior would be a comb, with a spike at each level that the sweep happened to visit.
        """
        most = min(MOST_LEVELS, len(self.task.training) / 2)
        swept = [axis for axis, values in enumerate(levels) if 1 < len(values) <= most and not self.cube.cells[axis]]
        if not swept:
            return rows
        rows = rows[torch.arange(len(rows)).repeat(math.ceil(SWEEP_ROWS / len(rows)))]
        points = self._points(rows).cpu().numpy()
        for axis in swept:
            # A level's place in the list moves by up to a half either way, and reflects at the two ends.
            places, last = np.arange(len(levels[axis])), len(levels[axis]) - 1
            place = np.interp(points[:, axis], levels[axis], places) + torch.rand(len(rows)).cpu().numpy() - 0.5
            points[:, axis] = np.interp(last - abs(last - abs(place)), places, levels[axis])
        x, surrogate = self._tensor(self.cube.coordinates(points)), self.task.surrogate
        change = (surrogate(x) - surrogate(rows.x)) * self._tensor(~self.task.y_space.categorical)
        return Rows(x, rows.y + change)

    def _points(self, rows: Rows) -> Tensor:
        return self._tensor(self.cube.points(rows.x.cpu().numpy()))

    def _tensor(self, values: Array) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.task.training.x.device)
