"""Training a network of x and the position, which draws a spectrum's narrow features."""

import math
from dataclasses import dataclass, replace
from functools import partial

from torch import Tensor
from torch.nn.functional import pad

from backfold.learning.emphasis import EmphasisStep
from backfold.learning.hardware import Hardware, hardware
from backfold.learning.networks import Network, Size
from backfold.learning.patches import PATCH, PatchNetwork
from backfold.learning.rows import Rows
from backfold.learning.schedule import Schedule
from backfold.surrogates.fitted import FEWEST_STEPS, Fitted, residuals, smooth_l1, train_forward

PLENTY = 1e6  # patches in the runs, from which more do not repay longer training
PROMISING = 1.25  # a trial's error over the error to beat
CLEARLY = 0.9  # the share of an error to get below
KNEE = 0.04


@dataclass(frozen=True)
class Recipe:
    """A network, and its training on so many `patches` a step."""

    size: Size
    steps: float
    patches: int
    rate: float = 1.5e-2
    chirps: bool = True
    dips: bool = False

    @property
    def work(self) -> float:
        return self.steps * self.patches


TRIAL = Recipe(Size(80, 6, sines=2), 2500, 512)
SMALL = replace(TRIAL, steps=30_000, patches=1024)
LARGE = Recipe(Size(128, 7, sines=2), 25_000, 1536)
ON_GPU = Recipe(Size(256, 7, sines=2), 25_000, 16_384, rate=1e-2)


def better_detail(rival: Fitted[Network], training: Rows, held_out: Rows, effort: float) -> Fitted[PatchNetwork] | None:
    """A network of x and the position, if it predicts the spectrum clearly better."""
    recipe = _recipe(hardware(training.x.device), effort)
    recipe = replace(recipe, steps=recipe.steps * _richness(training))
    if recipe.work > 4 * TRIAL.work:
        if (trial := fit_detail(TRIAL, training, held_out)).error > PROMISING * rival.error:
            return None
        # Each feature costs a little where the curve has no use for it, so it must earn its place.
        error = _root_mean_square(trial, held_out)
        if _plunges(residuals(trial.network, held_out)):
            with_dips = _root_mean_square(fit_detail(replace(TRIAL, dips=True), training, held_out), held_out)
            recipe = replace(recipe, dips=with_dips < CLEARLY * error)
        if not recipe.dips:
            without_chirps = _root_mean_square(fit_detail(replace(TRIAL, chirps=False), training, held_out), held_out)
            recipe = replace(recipe, chirps=error < CLEARLY * without_chirps)
    fitted = fit_detail(recipe, training, held_out)
    return fitted if fitted.error < CLEARLY * rival.error else None


def _recipe(kind: Hardware, effort: float) -> Recipe:
    """The large network is better only after long training, which in float32 takes three times as long."""
    if kind == "gpu":
        return replace(ON_GPU, steps=ON_GPU.steps * effort)
    if (length := effort / (1 if kind == "bfloat16" else 3)) > 0.5:
        return replace(LARGE, steps=LARGE.steps * length)
    return replace(SMALL, steps=SMALL.steps * effort)


def _richness(training: Rows) -> float:
    return min(1, math.sqrt(training.y.numel() / PATCH / PLENTY))


def _root_mean_square(fitted: Fitted[PatchNetwork], held_out: Rows) -> float:
    """Unlike the mean absolute error, it shows narrow features."""
    return float(residuals(fitted.network, held_out).square().nanmean().sqrt())


def _plunges(residuals: Tensor) -> bool:
    """Whether the worst misses are nearly all where y lies below the prediction."""
    known = residuals.nan_to_num().flatten()
    return bool((known[known.abs().topk(len(known) // 1000 + 1).indices] < 0).float().mean() > 0.8)


def fit_detail(recipe: Recipe, training: Rows, held_out: Rows | None) -> Fitted[PatchNetwork]:
    network = PatchNetwork(training.x.shape[1], training.y.shape[1], recipe.size, recipe.chirps, recipe.dips)
    patches = pad(training.y, (0, network.patches * PATCH - network.y_width), value=math.nan).reshape(-1, PATCH)

    def measure(index: Tensor) -> tuple[Tensor, Tensor]:
        y = patches.index_select(0, index)
        predicted = network.patch(training.x.index_select(0, index // network.patches), index % network.patches)
        return smooth_l1(predicted, y, KNEE), (predicted.detach() - y).nan_to_num_().abs_().mean(1)

    # Few runs are soon learned by heart, but a deep dip needs an amplitude that no decay has bent.
    strength = 0.2 if recipe.dips else 1.5 / math.sqrt(max(_richness(training), 0.2))
    decay = strength / math.sqrt(recipe.steps + FEWEST_STEPS)
    schedule = Schedule(round(recipe.steps), recipe.rate, decay, coarse=True)
    step = EmphasisStep(network, measure, schedule, len(patches), recipe.patches)
    error, useful = train_forward(network, step, held_out, schedule)
    return Fitted(network, error, partial(fit_detail, replace(recipe, steps=useful), held_out=None))
