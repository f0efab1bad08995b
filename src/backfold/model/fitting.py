"""From runs to a fitted model."""

import copy
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from backfold.data.inputs import numbers_by_column
from backfold.errors import require_count
from backfold.learning.defaults import default_torch
from backfold.learning.hardware import CPU, pick_device, with_fallback
from backfold.learning.rows import Rows
from backfold.learning.runtime import finishing_on_interrupt, seeded
from backfold.learning.sampler import Sampler
from backfold.learning.training import effort_factor
from backfold.methods import as_method
from backfold.methods.method import Inverse, Method
from backfold.methods.task import Noise, Task
from backfold.model.model import Model
from backfold.model.quality import measure_quality
from backfold.notes import note
from backfold.search.calibration import calibrate
from backfold.search.query import Setting
from backfold.search.region import Region
from backfold.spaces.dataset import Declared, prepare_dataset
from backfold.spaces.space import Space
from backfold.surrogates import fit_surrogate, kinds_named
from backfold.surrogates.support import Support
from backfold.surrogates.training_set import SMALL, TrainingSet

CHECKED_ROWS = 200


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped `fit` early. `model` is usable, though less accurate than a finished one."""

    def __init__(self, model: Model) -> None:
        super().__init__("fit was interrupted; the model so far is this exception's `model`")
        self.model = model


def fit(
    x: Any,
    y: Any,
    method: str | Method = "mmn",
    *,
    bounds: Any = None,
    steps: Any = None,
    log: Sequence[str] = (),
    categorical: Sequence[str] = (),
    noise: Any = None,
    relative_noise: Any = None,
    periodic: Any = None,
    keep_wild: bool = False,
    surrogate: str = "auto",
    effort: str | float = "normal",
    seed: int = 0,
    device: str | None = None,
) -> Model:
    """Learn the inverse of y = f(x) from runs.

    Parameters
    ----------
    x, y
        One row per run, as arrays or DataFrames. A blank output is NaN, and outputs may be complex.
    method
        A name, or settings such as `MMN(manifolds=12)`.
    bounds
        {parameter: (low, high)}. The default is the runs' range.
    steps
        {parameter: spacing} of the values that can be made: 1 for whole numbers, 0 for any value.
    log, categorical
        Names of parameters on a logarithmic scale, and of columns whose numbers are labels.
    noise, relative_noise
        Standard deviations of measurement noise that the runs lack, for posteriors: one for all, or {output: value}.
    periodic
        {parameter or output: period}, such as {"phase": 360}.
    keep_wild
        Keep values such as -9999, or a lone far one, that would be set aside.
    surrogate
        The forward model: "gp" for a Gaussian process, "network", or "auto" for whichever validates better.
    effort
        "quick", "normal", "thorough", or a multiple of the normal training time.
    seed
        The same seed gives the same model.
    device
        "cpu" or "cuda". By default a GPU is used where there is one, for more than 2,000 runs.

    >>> model = fit(runs[["height", "gap"]], runs[["cie_x", "cie_y"]])
    """
    settings, started = as_method(method), time.perf_counter()
    declared = Declared(bounds, steps, log, categorical, noise, relative_noise, periodic, keep_wild)
    with finishing_on_interrupt() as interrupted:
        model = prepare(x, y, declared, effort, seed, device, surrogate).fit(settings)
    note(f"Fitted {settings.name} in {time.perf_counter() - started:.0f} s. {model.quality}")
    model.quality.warn_if_failed()
    if interrupted.is_set():
        raise Interrupted(model)
    return model


@dataclass(frozen=True)
class Preparation:
    """Scaled runs and their forward model, on which any number of methods can be fitted.

    The task is on the CPU, and methods train on `device`. `failed` holds the x of the runs that have no output.
    """

    task: Task
    seed: int
    device: torch.device
    failed: Tensor

    @default_torch()
    def fit(self, method: Method) -> Model:
        """Train one method, and measure it on the held-out rows."""
        task = self.task
        method, inverse, targets = with_fallback(partial(self._train, method), self.device)
        surrogate, validation, runs = (
            copy.deepcopy(task.surrogate),
            task.validation,
            len(task.training) + len(task.held_out),
        )
        kept = torch.arange(task.kept_rows)
        quality = measure_quality(surrogate, validation, task.training[:CHECKED_ROWS], runs, task.y_space)
        noise, rows = quality.repeat_noise(surrogate), task.held_out + task.training
        support = Support.of(rows, self.failed, task.x_space, task.y_space, noise, quality.is_noisy)
        support = support.with_jumps(surrogate, validation[:1000])
        setting = Setting(surrogate, Region.whole(task.x_space, surrogate.anchors), 1.0)
        return Model(
            method,
            task.x_space,
            task.y_space,
            surrogate,
            inverse,
            calibrate(inverse.propose, setting, targets, support.clear_of_jumps(validation[:1000], surrogate)),
            quality,
            task.noise,
            task.held_out[kept[: len(task.held_out)]],
            validation[kept[: len(validation)]],
            support,
            task.effort,
            self.seed,
        )

    def _train(self, method: Method, device: torch.device) -> tuple[Method, Inverse, Rows]:
        """The sized method, its trained inverse, and reachable targets to try it on."""
        task = self.task.to(device)
        with seeded(self.seed, device):
            method = method.sized(task)
            inverse = method.build(task.x_space, task.y_space)
            inverse.learn(task)
            targets = task.completed(task.reachable_targets()[:CHECKED_ROWS])
        # Answering takes milliseconds on a CPU, and a model there opens and travels anywhere.
        return method, inverse.requires_grad_(False).eval().cpu(), targets.to(CPU)


@default_torch()
def prepare(
    x: Any,
    y: Any,
    declared: Declared,
    effort: str | float = "normal",
    seed: int = 0,
    device: str | None = None,
    surrogate: str = "auto",
) -> Preparation:
    """Everything in `fit` that does not depend on the method."""
    require_count("seed", seed, least=0)
    factor, kinds = effort_factor(effort), kinds_named(surrogate)
    data = prepare_dataset(x, y, declared, seed)
    place = pick_device(device, is_small=len(data.x) <= SMALL)
    noise = Noise(
        _spread(declared.noise, data.y_space, "noise"),
        _spread(declared.relative_noise, data.y_space, "relative noise"),
    )

    def task_on(device: torch.device) -> Task:
        with seeded(seed, device):
            rows = Rows(torch.from_numpy(data.x), torch.from_numpy(data.y)).to(device)
            training, held_out = rows[data.held_out :], rows[: data.held_out]
            sampler = Sampler((rows if len(rows) <= SMALL else training).x, data.x_space)
            fitted, validation = fit_surrogate(TrainingSet(rows, data.held_out, sampler, factor), kinds)
        return Task(training, held_out, data.x_space, data.y_space, sampler, fitted, validation, noise, factor)

    return Preparation(with_fallback(task_on, place).to(CPU), int(seed), place, torch.from_numpy(data.failed))


def _spread(given: Any, outputs: Space, what: str) -> np.ndarray:
    return outputs.per_coordinate(numbers_by_column(given, outputs.names, what, default=0)) * ~outputs.categorical
