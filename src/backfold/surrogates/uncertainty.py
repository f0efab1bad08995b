"""A quick estimate of how wrong a surrogate is likely to be, place by place."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from backfold.learning.networks import Network, Size
from backfold.learning.rows import Rows
from backfold.learning.schedule import Schedule
from backfold.learning.training import train
from backfold.surrogates.training_set import TrainingSet

SMALLEST_ERROR = 1e-5  # of y's spread; float32 resolves little less
LOG_RANGE = -4.0, 10.0
# Distances beyond the runs, in standard deviations of x: well inside, and still unpunished.
INSIDE, LEEWAY = -0.25, 0.05


class Uncertainty(NamedTuple):
    """The expected squared error of each output (..., y width), and what to add for leaving the runs (...)."""

    variance: Tensor
    extrapolation: Tensor


class UncertaintyNetwork(nn.Module):
    """One small network from features to the size of a surrogate's errors and to the distance beyond the runs."""

    typical: Tensor

    def __init__(self, x_width: int, y_width: int) -> None:
        super().__init__()
        self.network = Network(x_width, 1 + y_width, Size(32, 2, periodic=True), last_gain=0.01)
        self.register_buffer("typical", torch.ones(y_width))

    def forward(self, x: Tensor) -> Uncertainty:
        return self._estimate(x, None, self.typical)

    def overall(self, x: Tensor) -> Uncertainty:
        """The same with one variance (..., 1) for all outputs, which is far cheaper for a spectrum."""
        width = len(self.typical)
        return self._estimate(
            x, torch.block_diag(x.new_ones(1), x.new_full((width, 1), 1 / width)), self.typical.mean()
        )

    def _estimate(self, x: Tensor, mix: Tensor | None, typical: Tensor) -> Uncertainty:
        outputs = self.network(x.reshape(-1, x.shape[-1]), mix).view(*x.shape[:-1], -1)
        beyond = (outputs[..., 0] + (INSIDE - LEEWAY)).relu()
        return Uncertainty(outputs[..., 1:].clamp(*LOG_RANGE).exp() * typical, 0.3 * beyond * beyond)

    def fit(self, training: Rows, held_out: Rows, disagreement: Callable[[Tensor], Tensor], runs: TrainingSet) -> None:
        """Learn from residuals (as y). Held-out rows show how large errors are, and training rows where.

        Away from the runs there are no residuals, so the disagreement with a second network stands in for them.
        """
        x, coverage = runs.sampler.probes(12 * _steps(runs)), runs.sampler.coverage
        probes = Rows(runs.embedding(x), coverage.void(x))
        away = probes.x[coverage.beyond(x) > 0][: len(training) // 2]
        size = _size(held_out.y)
        guessed = (disagreement(away).abs() / _size(disagreement(held_out.x)).maximum(size)).clamp(min=1)
        seen = torch.cat([(rows.y.abs() + SMALLEST_ERROR) / _size(rows.y) for rows in (held_out, training)])
        # A small table cannot tell where the errors are, so it is drawn towards their average.
        seen = seen.nan_to_num(1).lerp(torch.ones(()), 200 / (200 + len(held_out) ** 1.5))
        self._learn(Rows(torch.cat([held_out.x, training.x, away]), torch.cat([seen, guessed])), probes, _steps(runs))
        self.typical = torch.pi / 2 * size.square()  # a normal distribution's variance, from its mean absolute value

    def imitate(self, variance: Callable[[Tensor], Tensor], runs: TrainingSet) -> None:
        """Learn a variance that is known for any x, but slow to compute."""
        steps = _steps(runs) // 2
        x = runs.sampler.probes(12 * steps)
        deviation = variance(x[: 4 * steps]).sqrt() + SMALLEST_ERROR
        size, probes = deviation.median(0).values, Rows(runs.embedding(x), runs.sampler.coverage.void(x))
        self._learn(Rows(probes.x[: len(deviation)], deviation / size), probes, steps)
        self.typical = size.square()

    def _learn(self, errors: Rows, probes: Rows, steps: int) -> None:
        """From the sizes of errors, relative to the typical ones, and from how far probes lie beyond the runs."""

        def loss(_: Tensor) -> Tensor:
            sizes, places = errors.batch(256), probes.batch(256)
            outputs = self.network(torch.cat([sizes.x, places.x]))[0]
            log_size, beyond = outputs[: len(sizes), 1:] / 2, outputs[len(sizes) :, 0] + INSIDE
            laplace = log_size + sizes.y * (-log_size.clamp(min=-10)).exp()
            return laplace.mean() + 20 * (beyond - places.y.clamp(INSIDE, 1)).square().mean()

        train(self.network, loss, Schedule(steps, rate=2e-2), "Estimating errors")


def _steps(runs: TrainingSet) -> int:
    return round(800 * min(max(runs.effort, 0.2), 2))


def _size(errors: Tensor) -> Tensor:
    return errors.abs().nanmean(0).nan_to_num(1) + SMALLEST_ERROR
