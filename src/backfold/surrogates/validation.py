"""How a surrogate did on runs that it had not seen."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from backfold.learning.rows import Rows

LEVEL, NORMAL_QUANTILE = 0.9, 1.645  # a 90% interval reaches this many standard deviations either way
HEAVY_QUANTILE = 1.4  # the same where rare large errors make up much of the variance, as they do for designs


@dataclass(frozen=True)
class Validation(Rows):
    """Runs, with the y and the variance that were predicted for each without its help."""

    predicted: Tensor
    variance: Tensor

    def __getitem__(self, index: slice | Tensor) -> Validation:
        return Validation(self.x[index], self.y[index], self.predicted[index], self.variance[index])

    def to(self, device: torch.device | str) -> Validation:
        return Validation(*(part.to(device) for part in (self.x, self.y, self.predicted, self.variance)))

    @property
    def residuals(self) -> Tensor:
        return self.y - self.predicted

    @cached_property
    def mean_squares(self) -> Tensor:
        """Each output's mean squared residual."""
        return self.residuals.square().nanmean(0)

    def calibration(self) -> Tensor:
        """The factor on each output's variance that makes 90% intervals hold these runs as often as they claim."""
        scores = self.residuals.abs() / self.variance.sqrt()
        scores = scores.where(self.residuals != 0, torch.nan)  # a constant output says nothing
        level = min(math.ceil(LEVEL * (len(self) + 1)) / len(self), 1)
        own = scores.nanquantile(level, dim=0)
        pooled = own.nanmedian().nan_to_num().clamp(min=NORMAL_QUANTILE)
        # Few runs tell little about any one output, so each is drawn towards the others.
        trust = len(self) / (len(self) + 30)
        return (own.nan_to_num(float(pooled)) ** trust * pooled ** (1 - trust) / NORMAL_QUANTILE).square()
