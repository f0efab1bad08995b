"""How wrong the forward model is likely to be, place by place."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss

from backfold.learning.networks import Network, Size
from backfold.learning.rows import Rows
from backfold.learning.sampler import Sampler
from backfold.learning.training import Schedule, train

SMALLEST_ERROR = 1e-5  # of y's spread; float32 resolves little less
LOG_RANGE = -4.0, 10.0
INSIDE = -0.25


class Doubt(NamedTuple):
    """The expected squared error of each output (..., y width), and what to add for leaving the runs (...)."""

    variance: Tensor
    stray: Tensor


class Uncertainty(nn.Module):
    """One small network from x to the size of the forward model's errors and to the distance beyond the runs."""

    typical: Tensor

    def __init__(self, x_width: int, y_width: int) -> None:
        super().__init__()
        self.network = Network(x_width, 1 + y_width, Size(32, 2), last_gain=0.01)
        self.register_buffer("typical", torch.ones(y_width))

    def forward(self, x: Tensor) -> Doubt:
        outputs = self.network(x.reshape(-1, x.shape[-1])).view(*x.shape[:-1], -1)
        # An extrapolation's error grows with the square of the distance.
        stray = 0.1 * (outputs[..., 0] + INSIDE).relu().square().square()
        return Doubt(outputs[..., 1:].clamp(*LOG_RANGE).exp() * self.typical, stray)

    def fit(self, training: Rows, held_out: Rows, sampler: Sampler, effort: float) -> None:
        """Learn from residuals (as y). Training rows show where errors are large, and held-out rows how large."""
        size, training_size = (rows.y.abs().nanmean(0).nan_to_num(1) + SMALLEST_ERROR for rows in (held_out, training))
        x = torch.cat([held_out.x, training.x])
        relative = torch.cat([held_out.y.abs() / size, training.y.abs() / training_size]) + SMALLEST_ERROR / size
        relative = relative.nan_to_num(1)
        # A small table cannot tell where the errors are, so it is drawn towards their average.
        relative = relative.lerp(torch.ones(()), 200 / (200 + len(held_out) ** 1.5))
        residuals = Rows(x, relative)
        steps = round(800 * min(max(effort, 0.1), 2))
        probes = Rows(*sampler.probes(12 * steps))

        def loss(_: float) -> Tensor:
            errors, places = residuals.batch(256), probes.batch(256)
            outputs = self.network(torch.cat([errors.x, places.x]))[0]
            log_size, beyond = outputs[: len(errors), 1:] / 2, outputs[len(errors) :, 0] + INSIDE
            laplace = log_size + errors.y * (-log_size.clamp(min=-10)).exp()
            return laplace.mean() + 5 * smooth_l1_loss(beyond, places.y.clamp(min=INSIDE), beta=0.1)

        train(self.network, loss, Schedule(steps, rate=1e-2), "Estimating errors")
        self.typical = 2 * size.square()  # the variance of a Laplace distribution
