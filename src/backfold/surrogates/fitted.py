"""A forward network, trained and judged on held-out rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from backfold.learning.networks import Network
from backfold.learning.patches import PatchNetwork
from backfold.learning.rows import Rows
from backfold.learning.schedule import Schedule
from backfold.learning.steps import Loss, Step
from backfold.learning.training import train

FEWEST_STEPS = 60
CHECKED_ROWS = 1000
LABEL = "Learning the forward model"


@dataclass(frozen=True)
class Fitted[Net: (Network, PatchNetwork)]:
    """A network and its error on held-out rows. `again` trains another like it on other rows, with none held out."""

    network: Net
    error: float
    again: Callable[[Rows], Fitted[Net]]

    def __lt__(self, other: Fitted[Net]) -> bool:
        return self.error < other.error


def train_forward[Net: (Network, PatchNetwork)](
    network: Net, loss: Loss | Step, held_out: Rows | None, schedule: Schedule
) -> tuple[float, float]:
    """The best error, and the steps after which there was no better one."""
    schedule = replace(schedule, steps=max(schedule.steps, FEWEST_STEPS), patience=8)
    if held_out is None:
        return train(network, loss, schedule, LABEL), schedule.steps
    errors = []

    def validate() -> Tensor:
        errors.append((error := mean_error(network, held_out)).nan_to_num(math.inf))
        return error

    error = train(network, loss, schedule, LABEL, validate)
    return error, min((int(torch.stack(errors).argmin()) + 1) * schedule.interval, schedule.steps)


def predictions(network: Network | PatchNetwork, features: Tensor) -> Tensor:
    return torch.cat([network(block)[0] for block in features.split(128)])


def residuals(network: Network | PatchNetwork, rows: Rows) -> Tensor:
    """Of as many rows as it takes to judge a network."""
    return rows.y[:CHECKED_ROWS] - predictions(network, rows.x[:CHECKED_ROWS])


def mean_error(network: Network | PatchNetwork, rows: Rows) -> Tensor:
    """The mean absolute error, which a few hard runs do not decide."""
    return residuals(network, rows).abs().nanmean()


def smooth_l1(predicted: Tensor, y: Tensor, knee: float) -> Tensor:
    """Squared error up to the knee and linear beyond, so that what cannot be learned does not spoil the rest."""
    return smooth_l1_loss(predicted, torch.where(y.isnan(), predicted.detach(), y), beta=knee)
