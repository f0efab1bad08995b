"""Where runs have been made, and so where a new one is of use."""

from dataclasses import dataclass

import torch
from torch import Tensor

SAME = 3e-7  # in coordinates: what float32 cannot tell apart
BERTH = 0.3  # that each failed run adds to the distance kept from all of them, as failures come in patches
NEARER = 1.2


def distances(a: Tensor, b: Tensor) -> Tensor:
    return torch.cdist(a, b, compute_mode="donot_use_mm_for_euclid_dist")


def nearest(a: Tensor, b: Tensor) -> Tensor:
    """The distance from each row of a to the nearest of b; infinite if there is none."""
    return distances(a, b).amin(1) if len(b) else torch.full((len(a),), torch.inf)


@dataclass(frozen=True)
class Visits:
    """The coordinates of runs that worked, that failed, and that are still pending.

    A new run keeps away from pending ones by the share `spacing` of its distance from those that have ended.
    """

    worked: Tensor
    failed: Tensor
    pending: Tensor
    may_repeat: bool = False
    spacing: float = 0.0

    @property
    def x(self) -> Tensor:
        return torch.cat([self.worked, self.failed, self.pending])

    def are_new(self, x: Tensor) -> Tensor:
        is_new = nearest(x, self.failed if self.may_repeat else self.x) > SAME
        if not self.spacing:
            return is_new
        return is_new & (nearest(x, self.pending) >= self.spacing * nearest(x, self.worked).clamp(max=1))

    def are_open(self, x: Tensor) -> Tensor:
        """Which designs are new, and not clearly nearer to a failure than to a run that worked."""
        if not len(self.failed):
            return self.are_new(x)
        safety = nearest(x, self.worked).clamp(max=BERTH * len(self.failed))
        return self.are_new(x) & (NEARER * nearest(x, self.failed) >= safety)
