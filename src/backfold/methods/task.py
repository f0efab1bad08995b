"""What a method learns from."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.learning.rows import Rows
from backfold.learning.sampler import Sampler
from backfold.spaces.constants import constant
from backfold.spaces.space import Space
from backfold.surrogates.surrogate import Surrogate
from backfold.surrogates.validation import Validation

KEPT_CELLS = 60_000


@dataclass(frozen=True)
class Noise:
    """Measurement noise that the runs lack: standard deviations per coordinate of y, in the user's units."""

    absolute: Array
    relative: Array

    def __bool__(self) -> bool:
        return bool(self.absolute.any() or self.relative.any())

    def spread(self, values: Array) -> Array:
        """The standard deviation of a measurement of these values."""
        return np.hypot(self.absolute, self.relative * values)


@dataclass(frozen=True)
class Task:
    """Scaled runs, the frozen forward model fitted to them, and how hard to try (1 is normal)."""

    training: Rows
    held_out: Rows
    x_space: Space
    y_space: Space
    sampler: Sampler
    surrogate: Surrogate
    validation: Validation
    noise: Noise
    effort: float

    @property
    def device(self) -> torch.device:
        return self.training.x.device

    @property
    def is_determined(self) -> bool:
        """Whether there are more outputs than parameters, so that y nearly determines x."""
        return self.y_space.width > self.x_space.width

    @property
    def kept_rows(self) -> int:
        """How many of the held-out and of the validated runs a model keeps."""
        return min(1000, max(KEPT_CELLS // self.y_space.width, 20))

    def to(self, device: torch.device) -> Task:
        if device == self.device:
            return self
        moved = {name: getattr(self, name).to(device) for name in ("training", "held_out", "sampler", "validation")}
        return replace(self, surrogate=copy.deepcopy(self.surrogate).to(device), **moved)

    def measure(self, y: Tensor) -> Tensor:
        """y with a fresh draw of the stated measurement noise."""
        if not self.noise:
            return y
        values = self.y_space.unscaled(y)
        spread = constant(y, self.noise.absolute).hypot(constant(y, self.noise.relative) * values)
        return self.y_space.scaled(values + spread * torch.randn_like(y)).to(y.dtype)

    def reachable_targets(self) -> Rows:
        """Runs whose y differ from the surrogate's as much as a new run's would, even if it was fitted to them."""
        return Rows(self.validation.x, self.surrogate(self.validation.x) + self.validation.residuals)

    def completed(self, rows: Rows) -> Rows:
        """The rows with each blank output drawn from the forward model."""
        y = rows.y
        if len(gaps := y.isnan().any(1).nonzero()[:, 0]):
            spread = self.surrogate.uncertainty(rows.x[gaps]).variance.sqrt()
            guess = self.surrogate(rows.x[gaps]) + spread * torch.randn_like(spread)
            y = y.index_copy(0, gaps, torch.where(y[gaps].isnan(), guess, y[gaps]))
        return Rows(rows.x, y)
