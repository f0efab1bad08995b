"""A likelihood learned from runs that hold their own noise (Papamakarios, Sterratt and Murray, 2019)."""

import math
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.special import log_ndtr

from backfold.learning.networks import FARTHEST_INPUT, Network, Size
from backfold.learning.rows import Rows
from backfold.learning.schedule import Schedule
from backfold.learning.training import train
from backfold.spaces.space import Space
from backfold.surrogates.embedding import Embedding

MOST_OUTPUTS = 30  # a full covariance of more takes too many numbers
MEMBERS, COMPONENTS, SIZE = 3, 2, Size(40, 4)
BATCH, RATE, DECAY = 256, 6e-3, 0.07
ROWS_AT_ONCE = 2048
SPARSITY = 0.03  # the price of a tilt, since the noise of most pairs of outputs is independent
POWER = 2 / 3  # makes counts nearly symmetric
RESOLVED = 1e-5  # the share of an output's size that float32 coordinates tell apart, with room to spare


class LearnedLikelihood(nn.Module):
    """Several networks from x to a mixture of Gaussians over t, which is y, its logarithm, or a power of a count.

    In a component, z = (I + tilt) diag(sharpness) (t - mean) is standard normal, and tilt is strictly triangular.
    A count has the probability of the whole interval that rounds to it. Logarithms hold up to a constant of y.
    """

    is_count: Tensor
    is_log: Tensor
    centre: Tensor
    spread: Tensor

    def __init__(self, x_space: Space, y_space: Space) -> None:
        super().__init__()
        width, self.y_space, self.embedding = y_space.width, y_space, Embedding(x_space)
        self.shapes = [1, width, width, width * (width - 1) // 2]
        self.network = Network(self.embedding.width, COMPONENTS * sum(self.shapes), SIZE, MEMBERS, last_gain=0.1)
        for name in "is_count", "is_log":
            self.register_buffer(name, torch.zeros(width, dtype=torch.bool))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    def learn(self, training: Rows, held_out: Rows, steps: int) -> None:
        self._choose_scales(training.y)
        rows, checks = (Rows(part.x, self._prepared(part.y)) for part in (training, held_out))

        def loss(_: Tensor) -> Tensor:
            batch = rows[torch.randint(len(rows), (MEMBERS, BATCH))]
            components = self._components(batch.x)
            return (SPARSITY * components[3].abs().sum((-2, -1)) - self._by_member(components, batch.y)).mean()

        def validate() -> Tensor:
            logs = self._by_member(self._components(checks.x), checks.y).logsumexp(0)
            return -logs.clamp(min=logs.quantile(0.01)).mean()  # or a few runs would choose the checkpoint

        train(self, loss, Schedule(steps, RATE, DECAY, patience=12), "Learning the likelihood", validate)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        """log p(y | x) for each row of x, given repeats y (rows, y width) with NaN where nothing was measured."""
        repeats, logs = self._prepared(y[~y.isnan().all(1)]), []
        for block in x.split(ROWS_AT_ONCE):
            components = self._components(block)
            # A member's own error is the same for every repeat, so the members are mixed last.
            logs.append(torch.stack([self._by_member(components, row) for row in repeats]).sum(0).logsumexp(0))
        return torch.cat(logs)

    def standardised(self, x: Tensor, y: Tensor) -> Tensor:
        """The residuals of all repeats at one x (1, x width), each under the component that it lies deepest in."""
        components, parts = self._components(x), []
        for row in self._prepared(y[~y.isnan().all(1)]):
            z, log_sharpness, (_, down, up) = self._whitened(components, row)
            z = (z - down * log_sharpness.exp()).clamp(min=0) + (z + up * log_sharpness.exp()).clamp(max=0)
            z = z[components[0][..., 0] > math.log(0.01)]
            parts.append(z[z.square().sum(1).argmin()])
        return torch.cat(parts)

    def _components(self, x: Tensor) -> list[Tensor]:
        """Each of `shapes`, as (members, rows, components, numbers)."""
        values = self.network(self.embedding(x)).unflatten(-1, (COMPONENTS, -1))
        weight, mean, log_sharpness, tilt = values.split(self.shapes, -1)
        apart = torch.linspace(0, 1, COMPONENTS, device=x.device)[:, None]  # components that start alike stay alike
        return [weight.log_softmax(-2), mean, (log_sharpness + apart).clamp(-4, 9), tilt]

    def _whitened(self, components: list[Tensor], y: Tensor) -> tuple[Tensor, Tensor, tuple[Tensor, ...]]:
        """z and the log of each z's slope in its own t, for what was measured; and those parts of y."""
        _, mean, log_sharpness, tilt = components
        parts, width = y[..., None, :, :].unbind(-2), mean.shape[-1]
        offset, (row, column) = parts[0] - mean, torch.tril_indices(width, width, -1, device=y.device)
        if y.ndim > 2 or (seen := ~y[0].isnan()).all():
            z = offset * log_sharpness.exp()
            return z.index_add(-1, row, tilt * z.index_select(-1, column)), log_sharpness, parts
        matrix = torch.eye(width, dtype=torch.float64).repeat(*mean.shape[:-1], 1, 1)
        matrix[..., row, column] = tilt.double()
        root = matrix.inverse() * (-log_sharpness[..., None]).exp()
        factor = torch.linalg.qr(root[..., seen, :].mT, mode="r").R.mT
        factor = factor * factor.diagonal(0, -2, -1).sign()[..., None, :]
        z = torch.linalg.solve_triangular(factor, offset[..., seen, None].double(), upper=False)[..., 0]
        return z.float(), -factor.diagonal(0, -2, -1).log().float(), tuple(part[..., seen] for part in parts)

    def _by_member(self, components: list[Tensor], y: Tensor) -> Tensor:
        z, log_sharpness, (_, down, up) = self._whitened(components, y)
        logs = log_sharpness - z.square() / 2
        if self._has_counts:
            sharpness = log_sharpness.exp()
            logs = torch.where(up > 0, _log_between(z - down * sharpness, z + up * sharpness), logs)
        return (components[0][..., 0] + logs.sum(-1)).logsumexp(-1)

    @cached_property
    def _has_counts(self) -> bool:
        """Asked of the device once, and not in every training step."""
        return bool(self.is_count.any())

    def _choose_scales(self, y: Tensor) -> None:
        numbers, resolution = self.y_space.unscaled(y), self._resolution(y)
        is_whole = ((numbers - numbers.round()).abs() < (resolution + RESOLVED * numbers.abs()).clamp(max=0.1)).all(0)
        lowest = numbers.amin(0)
        self.is_count = is_whole & (lowest > -0.5) & (lowest < 1000)
        # As Box and Cox (1964) choose: by which scale makes the values likelier to be normal.
        log_fit = (numbers / resolution).asinh().std(0).log() + numbers.hypot(resolution).log().mean(0)
        self.is_log = (lowest > -resolution) & (log_fit < numbers.std(0).log() - 0.05) & ~self.is_count
        t = self._warped(y, lambda counts: counts)
        self.centre, self.spread = t.mean(0).float(), torch.where(t.std(0) > 1e-6, t.std(0), 1).float()

    def _prepared(self, y: Tensor) -> Tensor:
        """(rows, 3, y width): t, and how far a count's interval reaches below and above it."""
        t, low, high = (
            (self._warped(y, move) - self.centre) / self.spread
            for move in (lambda counts: counts, lambda counts: counts - 0.5, lambda counts: counts + 0.5)
        )
        is_none = self.is_count & (self.y_space.unscaled(y).abs() < 0.5)
        reach = 30 * FARTHEST_INPUT
        return torch.stack([t.clamp(-reach, reach), torch.where(is_none, reach, t - low), high - t], 1).float()

    def _warped(self, y: Tensor, move: Callable[[Tensor], Tensor]) -> Tensor:
        numbers = self.y_space.unscaled(y)
        counts = move(numbers.round())
        others = torch.where(self.is_log, (numbers / self._resolution(y)).asinh(), y.double())
        return torch.where(self.is_count, counts.sign() * counts.abs() ** POWER, others)

    def _resolution(self, y: Tensor) -> Tensor:
        space = self.y_space
        size = (abs(space.centre) + space.scale) * (space.knee == 0) + space.knee
        return torch.as_tensor(RESOLVED * size, device=y.device)


def _log_between(low: Tensor, high: Tensor) -> Tensor:
    """The log probability that a standard normal number lies between these, precise in either tail."""
    is_above = low + high > 0
    near, far = torch.where(is_above, -low, high), torch.where(is_above, -high, low)
    log_near = log_ndtr(near)
    return log_near + (-(log_ndtr(far.maximum(near.clamp(max=0) - 8)) - log_near).clamp(max=-1e-6).expm1()).log()
