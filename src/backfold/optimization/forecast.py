"""What the runs so far say about any design: a Gaussian process, on top of a fitted model if there is one."""

from functools import cached_property

import torch
from torch import Tensor

from backfold.learning.networks import Size
from backfold.learning.rows import Rows
from backfold.spaces.space import Space
from backfold.surrogates.embedding import Embedding
from backfold.surrogates.gaussian_process import GaussianProcess
from backfold.surrogates.regression import Regression, group_outputs
from backfold.surrogates.surrogate import ROUNDING, Surrogate
from backfold.surrogates.uncertainty import Uncertainty

GROUPS, ROWS_LEARNED = 8, 128
FIRST_STEPS, LATER_STEPS = 30, 6
RESTART, RELEARN = 1.7, 1.05  # the growth in runs after which hyperparameters start afresh, and after which they move
# Where hyperparameters start, on the kernel's logarithmic scales.
LITTLE_NOISE, MUCH_NOISE = -2.0, 3.0
ROUGH = 3.0, 0.8, -3.0  # the rough share, the frequencies and the trend
ERRORS = 32
SHOW_NOISE = 14  # runs, of which fewer may well scatter far less than their noise


class Forecast(GaussianProcess):
    """It needs no training, so every answer is the precise one. Its variance leaves out the noise of a run.

    With a `base`, the regression is of that surrogate's errors.
    """

    def __init__(self, x_space: Space, regression: Regression, base: Surrogate | None, caution: float = 1) -> None:
        super().__init__(x_space, len(regression.group), 0, Size(1, 1), 0, 0)
        self.regression, self.base, self.caution = regression, base, caution

    def with_caution(self, caution: float) -> Forecast:
        """With its standard deviations multiplied."""
        return Forecast(self.x_space, self.regression, self.base, caution)

    def imagining(self, x: Tensor) -> Forecast:
        """As if runs at x (rows, x width) had given one of the outcomes that they may give."""
        if not len(x):
            return self
        regression, features = self.regression, self.embedding(x)
        y, variance, _ = regression.predict(features)
        values, axes = torch.linalg.eigh(regression.covariance(features))
        roots = torch.nn.functional.normalize(axes * values.clamp(min=1e-30).sqrt()[:, None], dim=-1).float()
        errors = torch.einsum("orp,po->ro", roots[regression.group], self.errors(len(x)))
        return Forecast(self.x_space, regression.with_rows(Rows(features, y + variance.sqrt() * errors)), self.base)

    def errors(self, count: int) -> Tensor:
        """Random errors (count, y width) of unit variance, correlated between outputs as the runs' are."""
        return torch.randn(count, len(self.surprises)) @ self.surprises

    @cached_property
    def surprises(self) -> Tensor:
        """(rows, y width), a root of the correlation between the outputs' errors. No one run dominates it."""
        normalize, found = torch.nn.functional.normalize, self.regression.innovations()
        found = normalize(found, dim=0, eps=1e-30) * len(found) ** 0.5
        found = normalize(found / found.square().mean(1, keepdim=True).sqrt().clamp(min=1), dim=0)
        return torch.cat([found, ~found.any(0, keepdim=True)])

    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """y and its variance for designs (rows, x width)."""
        y, variance = self._correction(x)
        return y if self.base is None else y + self.base(x), variance

    def _correction(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y, variance, _ = self.regression.predict(self.embedding(x))
        return y, variance * self.caution**2 + ROUNDING

    def estimates(self, x: Tensor, least_noise: Tensor) -> tuple[Tensor, Tensor]:
        """The same for a verdict on noisy runs, allowing for what the kernel has wrong and few runs cannot show."""
        (y, variance), runs = self.moments(x), self.regression.y
        noise = self.regression.variances(self.embedding(x))[1].maximum(least_noise)
        hidden = runs.var(0, correction=0).minimum(100 * noise) * max(1 - len(runs) / SHOW_NOISE, 0)
        return y, variance + noise * 2 / len(runs) + hidden

    def forward(self, x: Tensor, rough: bool = False) -> Tensor:
        return super().forward(x) + (0 if self.base is None else self.base(x))

    def linearise(self, x: Tensor, rough: bool = False) -> tuple[Tensor, Tensor]:
        y, slopes = super().linearise(x)
        base_y, base_slopes = (0, 0) if self.base is None else self.base.linearise(x)
        return y + base_y, slopes + base_slopes

    def variance(self, x: Tensor) -> Tensor:
        return self._correction(x.reshape(-1, x.shape[-1]))[1].view(*x.shape[:-1], -1)

    def uncertainty(self, x: Tensor, overall: bool = False) -> Uncertainty:
        """Leaving the runs is what new ones are for, so it costs nothing."""
        nothing = torch.zeros(x.shape[:-1])
        return Uncertainty(nothing[..., None] if overall else self.variance(x), nothing)


class Learner:
    """Makes forecasts from a growing set of runs, and keeps the hyperparameters from one to the next."""

    def __init__(self, x_space: Space, anchors: Tensor, base: Surrogate | None = None) -> None:
        self._x_space, self._base, self._embedding = x_space, base, Embedding(x_space)
        features = self._embedding(torch.cat([anchors, torch.from_numpy(x_space.box).float()])).double()
        self._ends = torch.stack([features.amin(0), features.amax(0).maximum(features.amin(0) + 1e-3)])
        self._last: Regression | None = None
        self._started = self._learned = 0
        self._is_noisy = False

    def forecast(self, runs: Rows, count: int, is_noisy: bool) -> Forecast:
        """From some of the `count` runs, of which the last matter most. With a count of 0, nothing is learned."""
        if self._base is None:
            return Forecast(self._x_space, self._of_outputs(runs, count, is_noisy).condition(), None)
        return Forecast(self._x_space, self._of_errors(runs, self._base, is_noisy), self._base)

    def _of_outputs(self, runs: Rows, count: int, is_noisy: bool) -> Regression:
        if self._last is not None and 0 < count < RESTART * self._started and is_noisy == self._is_noisy:
            self._last = self._regression(runs, self._last.group, self._last)
            if count >= RELEARN * self._learned:
                self._last, self._learned = self._last.learn(LATER_STEPS, ROWS_LEARNED, first_step=0.1), count
            return self._last
        regression = self._regression(runs, group_outputs(runs.y, GROUPS if len(runs) < ROWS_LEARNED else GROUPS // 2))
        if len(runs) <= 3 * (runs.x.shape[1] + 1) and not is_noisy:  # too few to show any noise
            regression.kernel.hyperparameters.noise.fill_(LITTLE_NOISE)
        if count:
            self._last, self._is_noisy = regression.learn(FIRST_STEPS, ROWS_LEARNED), is_noisy
            self._started = self._learned = count
        return regression

    def _of_errors(self, runs: Rows, base: Surrogate, is_noisy: bool) -> Regression:
        """A model's errors are rough, have no trend, and differ from one target to the next."""
        errors = runs.y - base(runs.x)
        regression = self._regression(Rows(runs.x, errors), torch.zeros(errors.shape[1], dtype=torch.long))
        each = regression.kernel.hyperparameters
        for logs, start in zip((each.rough_share, each.frequency, each.trend), ROUGH, strict=True):
            logs.fill_(start)
        each.noise.fill_(MUCH_NOISE if is_noisy else 2 * LITTLE_NOISE)
        if len(runs) > runs.x.shape[1]:
            regression.learn(FIRST_STEPS // (1 if is_noisy else 3), ROWS_LEARNED)
        # The size of error that the model expects, and the offset, count as one more run.
        expected = base.uncertainty(runs.x).variance.mean(0) + regression.y.mean(0).square()
        unit = regression.y_ends.diff(dim=0)[0].square() * regression.kernel.diagonal(self._ends[:1] * 0 + 0.5).item()
        regression.amplitude = regression.condition().amplitude.lerp(expected / unit, 1 / (len(runs) + 1))
        return regression

    def _regression(self, runs: Rows, group: Tensor, like: Regression | None = None) -> Regression:
        """Its lengths are shares of the bounds, so that they keep their meaning as runs are added."""
        regression = Regression.of(Rows(self._embedding(runs.x), runs.y), group, like)
        regression.x_ends = self._ends
        return regression
