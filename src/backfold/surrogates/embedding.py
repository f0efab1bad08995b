"""Periodic parameters as points on a circle, so that a surrogate has no seam."""

import math

import numpy as np
import torch
from torch import Tensor

from backfold.spaces.constants import constant
from backfold.spaces.space import Space


class Embedding:
    """Coordinates (..., x width) to features: a periodic one becomes its sine, and its cosine is appended."""

    def __init__(self, space: Space) -> None:
        self._periodic = space.period > 0
        # The circle is as long as a period in coordinates, so that short distances stay as they were.
        self._radius = np.where(self._periodic, space.period / space.scale / math.tau, 1).astype(np.float32)
        self._axes = np.flatnonzero(self._periodic).tolist()
        self.width = space.width + len(self._axes)

    def __call__(self, x: Tensor) -> Tensor:
        if not self._axes:
            return x
        periodic, radius = (constant(x, part) for part in (self._periodic, self._radius))
        sine, cosine = radius * (x / radius).sin(), radius * (x / radius).cos()
        return torch.cat([torch.where(periodic, sine, x), cosine.index_select(-1, constant(x, self._axes))], -1)

    def pull_back(self, x: Tensor, slopes: Tensor) -> Tensor:
        """Slopes (..., features, outputs) as slopes in the coordinates."""
        if not self._axes:
            return slopes
        own, appended = slopes.split([x.shape[-1], len(self._axes)], -2)
        angle = (x / constant(x, self._radius))[..., self._axes, None]
        own = own.clone()
        own[..., self._axes, :] = own[..., self._axes, :] * angle.cos() - appended * angle.sin()
        return own
