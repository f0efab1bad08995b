"""How good the forward model is on runs that it was not trained on."""

from dataclasses import dataclass

import numpy as np

from backfold.learning.task import Task


@dataclass(frozen=True)
class Quality:
    """`forward_mse` is in y's own units; `relative_error` is the root mean square as a share of y's spread."""

    runs: int
    held_out: int
    forward_mse: float
    relative_error: float

    def __str__(self) -> str:
        text = (
            f"On {self.held_out:,} held-out runs of {self.runs:,}, predictions are off by "
            f"{100 * self.relative_error:.3g}% of y's spread (MSE {self.forward_mse:.3g})."
        )
        if self.relative_error > 0.3:
            text += " Unless y is that noisy, more runs or more effort would help."
        return text


def measure_quality(task: Task) -> Quality:
    """Score the task's forward model on its held-out rows."""
    rows, space = task.held_out, task.y_space
    predicted, true = task.forward(rows.x).cpu().numpy(), rows.y.cpu().numpy()
    mse = np.nanmean((space.unscaled(predicted) - space.unscaled(true)) ** 2)
    relative = np.sqrt(np.nanmean((predicted - true) ** 2))
    return Quality(len(task.training) + len(rows), len(rows), float(mse), float(relative))
