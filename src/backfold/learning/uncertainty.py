"""How wrong the forward model is likely to be, place by place."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from backfold.learning.networks import Network, Size
from backfold.learning.rows import Rows
from backfold.learning.sampler import Sampler
from backfold.learning.training import Schedule, train

SMALLEST_ERROR = 1e-5  # of y's spread; float32 resolves little less
LOG_RANGE = -4.0, 10.0
# Distances beyond the runs, in standard deviations of x: well inside, far enough to doubt, and still unpunished.
INSIDE, AWAY, LEEWAY = -0.25, 0.0, 0.05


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
        return self._doubt(x, None, self.typical)

    def overall(self, x: Tensor) -> Doubt:
        """The same with one variance (..., 1) for all outputs, which is far cheaper for a spectrum."""
        width = len(self.typical)
        return self._doubt(x, torch.block_diag(x.new_ones(1), x.new_full((width, 1), 1 / width)), self.typical.mean())

    def _doubt(self, x: Tensor, mix: Tensor | None, typical: Tensor) -> Doubt:
        outputs = self.network(x.reshape(-1, x.shape[-1]), mix).view(*x.shape[:-1], -1)
        beyond = (outputs[..., 0] + (INSIDE - LEEWAY)).relu()
        return Doubt(outputs[..., 1:].clamp(*LOG_RANGE).exp() * typical, 0.3 * beyond * beyond)

    def fit(
        self, training: Rows, held_out: Rows, disagreement: Callable[[Tensor], Tensor], sampler: Sampler, effort: float
    ) -> None:
        """Learn from residuals (as y). Held-out rows show how large errors are, and training rows where.

        Away from the runs there are no residuals, so the disagreement with a second network stands in for them.
        """
        steps = round(800 * min(max(effort, 0.2), 2))
        probes = Rows(*sampler.probes(12 * steps))
        away = probes.x[probes.y > AWAY][: len(training) // 2]
        size = _size(held_out.y)
        guessed = (disagreement(away).abs() / _size(disagreement(held_out.x)).maximum(size)).clamp(min=1)
        seen = torch.cat([(rows.y.abs() + SMALLEST_ERROR) / _size(rows.y) for rows in (held_out, training)])
        # A small table cannot tell where the errors are, so it is drawn towards their average.
        seen = seen.nan_to_num(1).lerp(torch.ones(()), 200 / (200 + len(held_out) ** 1.5))
        residuals = Rows(torch.cat([held_out.x, training.x, away]), torch.cat([seen, guessed]))

        def loss(_: float) -> Tensor:
            errors, places = residuals.batch(256), probes.batch(256)
            outputs = self.network(torch.cat([errors.x, places.x]))[0]
            log_size, beyond = outputs[: len(errors), 1:] / 2, outputs[len(errors) :, 0] + INSIDE
            laplace = log_size + errors.y * (-log_size.clamp(min=-10)).exp()
            return laplace.mean() + 20 * (beyond - places.y.clamp(INSIDE, 1)).square().mean()

        train(self.network, loss, Schedule(steps, rate=2e-2), "Estimating errors")
        self.typical = torch.pi / 2 * size.square()  # a normal distribution's variance, from its mean absolute value


def _size(errors: Tensor) -> Tensor:
    return errors.abs().nanmean(0).nan_to_num(1) + SMALLEST_ERROR
