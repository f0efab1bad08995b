"""How wrong the forward model is likely to be, place by place."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from backfold.learning.networks import Network, Size
from backfold.learning.rows import Rows
from backfold.learning.sampler import Sampler
from backfold.learning.training import Schedule, train

SMALLEST_ERROR = 1e-5  # of y's spread; float32 resolves little less
LOG_RANGE = -4.0, 10.0
# Distances beyond the runs, in standard deviations of x: what counts as well inside, and what goes unpunished.
INSIDE, LEEWAY = -0.25, 0.05


class Doubt(NamedTuple):
    """The expected squared error of each output (..., y width), and what to add for leaving the runs (...)."""

    variance: Tensor
    stray: Tensor


class Uncertainty(nn.Module):
    """One small network from x to the size of the forward model's errors and to the distance beyond the runs."""

    typical: Tensor

    def __init__(self, x_width: int, y_width: int) -> None:
        super().__init__()
        self.network = Network(x_width, 1 + y_width, Size(32, 2, periodic=True), last_gain=0.01)
        self.register_buffer("typical", torch.ones(y_width))

    def forward(self, x: Tensor) -> Doubt:
        log_variance, stray = self._outputs(x)
        return Doubt(log_variance.clamp(*LOG_RANGE).exp() * self.typical, stray)

    def overall(self, x: Tensor) -> Doubt:
        """The same with one variance (...) for all outputs, which is far cheaper for a spectrum."""
        log_variance, stray = self._outputs(x)
        return Doubt(log_variance.mean(-1).clamp(*LOG_RANGE).exp() * self.typical.mean(), stray)

    def _outputs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.network(x.reshape(-1, x.shape[-1])).view(*x.shape[:-1], -1)
        return outputs[..., 1:], 0.3 * (outputs[..., 0] + INSIDE - LEEWAY).relu().square()

    def fit(self, training: Rows, held_out: Rows, sampler: Sampler, effort: float) -> None:
        """Learn from residuals (as y). Training rows show where errors are large, and held-out rows how large."""
        size, training_size = (rows.y.abs().nanmean(0).nan_to_num(1) + SMALLEST_ERROR for rows in (held_out, training))
        x = torch.cat([held_out.x, training.x])
        relative = torch.cat([held_out.y.abs() / size, training.y.abs() / training_size]) + SMALLEST_ERROR / size
        relative = relative.nan_to_num(1)
        # A small table cannot tell where the errors are, so it is drawn towards their average.
        relative = relative.lerp(torch.ones(()), 200 / (200 + len(held_out) ** 1.5))
        residuals = Rows(x, relative)
        steps = round(800 * min(max(effort, 0.15), 2))
        probes = Rows(*sampler.probes(12 * steps))

        def loss(_: float) -> Tensor:
            errors, places = residuals.batch(256), probes.batch(256)
            outputs = self.network(torch.cat([errors.x, places.x]))[0]
            log_size, beyond = outputs[: len(errors), 1:] / 2, outputs[len(errors) :, 0] + INSIDE
            laplace = log_size + errors.y * (-log_size.clamp(min=-10)).exp()
            return laplace.mean() + 20 * (beyond - places.y.clamp(INSIDE, 1)).square().mean()

        train(self.network, loss, Schedule(steps, rate=2e-2), "Estimating errors")
        self.typical = 2 * size.square()  # the variance of a Laplace distribution
