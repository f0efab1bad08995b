"""How the manifolds of `MMN` are trained."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from backfold.learning.emphasis import EmphasisStep
from backfold.learning.hardware import coarse_products, hardware
from backfold.learning.rows import Rows
from backfold.learning.schedule import Schedule
from backfold.learning.training import train
from backfold.methods.task import Task
from backfold.spaces.constants import constant

MOST_RESIDUALS = 16_000
FEW_RUNS, MANY_RUNS = 1000, 20_000
COARSE = 0.012  # a forward error, as a share of y's spread, beside which coarse products do no harm
GPU_BATCH = 4096
MOST_DIRECTIONS = 64


@dataclass(frozen=True)
class Recipe:
    """The steps of the two stages, on so many `rows` each.

    Each row is resimulated for `tried` of the manifolds, or for all, of which the best takes `blame` of the loss.
    """

    spreading: int
    learning: int
    rows: int
    blame: float
    tried: int | None = None
    decay: float = 0.0


UNDERDETERMINED = Recipe(100, 1000, 160, blame=0.15)
# Where x is nearly determined, regression finds it though descent sticks.
DETERMINED = Recipe(2400, 3000, 256, blame=0.7)
# Shared manifolds learn from each other's rows, so more rows with fewer manifolds each teach more for the time.
SHARED = Recipe(1200, 3000, 384, blame=0.6, tried=3, decay=0.02)
SHARED_AND_FAST = replace(SHARED, spreading=600, learning=3700, rows=640)
SHARED_AND_WIDE = replace(SHARED_AND_FAST, learning=2500)  # for many runs, whose larger network takes longer steps


def is_fast(task: Task) -> bool:
    """Whether there are the runs to repay long training, and products that make it affordable."""
    kind = hardware(task.device)
    return len(task.training) >= FEW_RUNS and (kind == "gpu" or (kind == "bfloat16" and _is_coarse(task)))


def _is_coarse(task: Task) -> bool:
    return bool(task.validation.residuals.abs().nanmean() > COARSE)


def train_manifolds(manifolds: nn.Module, task: Task, shared: bool, generated: int, rate: float) -> None:
    """Spread the manifolds over the solutions by regression, and then train them through the forward model."""
    # Few runs make a rough forward model, which an inverse soon matches.
    brevity = min(max(len(task.training) / FEW_RUNS, 0.3 if shared else 0.45), 1)
    length = task.effort * brevity * task.training.training_share**0.5
    recipe = SHARED if shared else DETERMINED if task.is_determined else UNDERDETERMINED
    if shared and is_fast(task):
        recipe = SHARED_AND_WIDE if len(task.training) >= MANY_RUNS else SHARED_AND_FAST
    if hardware(task.device) == "gpu":
        recipe = replace(recipe, rows=GPU_BATCH)
    schedule = Schedule(0, rate, recipe.decay, coarse=shared and _is_coarse(task))
    with coarse_products(task.device, schedule.coarse):
        lesson = _Lesson(manifolds, task, recipe, generated)
    train(
        manifolds,
        lesson.spread,
        replace(schedule, steps=round(recipe.spreading * length) + 20),
        "Spreading the manifolds",
    )
    schedule = replace(schedule, steps=round(recipe.learning * length) + 40)
    step = EmphasisStep(manifolds, lesson.resimulate, schedule, len(lesson.rows), recipe.rows)
    train(manifolds, step, schedule, "Learning the inverse")


class _Lesson:
    """The examples and the two losses."""

    def __init__(self, manifolds: nn.Module, task: Task, recipe: Recipe, generated: int) -> None:
        self.manifolds, self.task, self.recipe, self.generated = manifolds, task, recipe, generated
        self.rows = self._generate(self.generated) if self.generated else task.completed(task.training)
        self.mix = _main_directions(task) / math.sqrt(task.y_space.width)

    def spread(self, _: Tensor) -> Tensor:
        """Regress on x, each example mostly training its nearest manifold, so they settle on different solutions."""
        rows = self.rows.batch(self.recipe.rows)
        return _blamed((self.manifolds(rows.y) - rows.x).square().mean(-1), 0.98)

    def resimulate(self, index: Tensor) -> tuple[Tensor, Tensor]:
        rows, surrogate = self.rows[index], self.task.surrogate
        x = self.manifolds(rows.y)
        inside = self.task.x_space.clamp(x)
        loss = self.task.x_space.overshoot(x).mean() * 0.1
        if self.task.x_space.categorical.any():
            inside, choice_loss = self._choose(x, inside, rows.x)
            loss = loss + choice_loss
        if (tried := self.recipe.tried or len(x)) < len(x):
            chosen = (torch.arange(len(rows)) + torch.arange(tried)[:, None]) % len(x)
            inside = inside.take_along_dim(chosen[..., None], 0)
        wanted = surrogate.outline(rows.x, self.mix) if self.generated else rows.y @ self.mix
        error = (surrogate.outline(inside, self.mix) - wanted).square().sum(-1)
        error = error + surrogate.uncertainty(inside, overall=True).extrapolation
        return loss + _blamed((error + 1e-6).sqrt(), self.recipe.blame), error.detach().amin(0).sqrt()

    def _choose(self, x: Tensor, inside: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
        """The forward model knows nothing between two choices, so categories are rounded and learned from x."""
        space = self.task.x_space
        categorical = constant(x, space.categorical)
        distance = (x - truth).square()
        nearest = distance.take_along_dim(distance.mean(-1, keepdim=True).argmin(0, keepdim=True), 0)
        loss = (nearest * categorical).mean() / space.categorical.mean()
        return torch.where(categorical, space.project(x.detach()), inside), loss

    def _generate(self, count: int) -> Rows:
        x = self.task.sampler.draw(count)
        y = self.task.surrogate(x)
        if self.task.is_determined:
            # Real targets hold what the forward model misses; the manifolds must learn to look past it.
            real = self.task.training[:MOST_RESIDUALS]
            is_small = len(self.task.training) < FEW_RUNS  # then the training runs are known by heart
            residuals = (
                self.task.validation.residuals if is_small else real.y - self.task.surrogate(real.x)
            ).nan_to_num()
            for block in y.split(MOST_RESIDUALS):
                block += residuals[torch.randint(len(residuals), (len(block),))]
        return Rows(x, y)


def _main_directions(task: Task) -> Tensor:
    """(y width, directions) in which the rough y varies. A long curve's misses cost far less in these."""
    if task.y_space.width <= MOST_DIRECTIONS:
        return torch.eye(task.y_space.width)
    y = task.surrogate(task.sampler.draw(8 * MOST_DIRECTIONS), rough=True)
    return torch.linalg.svd(y - y.mean(0), full_matrices=False).Vh[:MOST_DIRECTIONS].T


def _blamed(errors: Tensor, share: float) -> Tensor:
    """Only the best manifold's answer is used, so it takes this share of the blame; the rest keeps all useful."""
    return share * errors.amin(0).mean() + (1 - share) * errors.mean()
