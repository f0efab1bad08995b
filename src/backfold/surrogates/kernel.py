"""The Gaussian process's covariance, and learning its hyperparameters. Everything here is float64.

One kernel serves each group of similar outputs, and the groups are computed side by side along the first axis.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from backfold.learning.runtime import hurried

POWERS = 3
OUTPUT_REACH = 0.3  # how far beyond the runs' range an output's warp holds; it goes on straight from there
JITTER = 2e-15  # for each run, as a share of the variance: what float64's rounding needs


class Hyperparameters(NamedTuple):
    """Each (groups, features) or (groups, 1), on a logarithmic scale."""

    frequency: Tensor  # one over each feature's length scale
    trend: Tensor  # the size of each feature's polynomial
    input_warp: Tensor
    output_warp: Tensor
    trend_decay: Tensor  # from one power to the next
    rough_share: Tensor  # of the Matérn part
    rough_frequency: Tensor
    noise: Tensor


class Kernel(nn.Module):
    """A squared exponential, a Matérn 5/2 and a cubic trend in each feature, on features warped within [0, 1].

    The first is by far the best for smooth outputs, the second takes over for kinks and ripples, and the warps
    straighten out powers and exponentials. The likelihood decides how much of each there is.
    """

    logs: Tensor

    def __init__(self, groups: int, features: int) -> None:
        super().__init__()
        self.sizes = [features] * 3 + [1] * 5
        self.register_buffer("logs", torch.zeros(groups, sum(self.sizes), dtype=torch.float64))

    @property
    def hyperparameters(self) -> Hyperparameters:
        return Hyperparameters(*self.logs[:, None].split(self.sizes, -1))

    @property
    def nugget(self) -> Tensor:
        """The variance of noise (groups, 1, 1), in the kernel's unit."""
        return (4 * self.hyperparameters.noise - 8).exp()

    def start(self, levels: Tensor) -> None:
        """Start with ample noise, and with lengths that span the gaps between each feature's levels.

        With less of either the likelihood has no slope to climb, and noisy runs are threaded through one by one.
        """
        self.hyperparameters.noise.fill_(1.4)
        self.hyperparameters.frequency.add_((levels / 3 / self._frequency).log().clamp(max=0))

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        """The covariance (groups, rows of a, rows of b)."""
        (first, _), (second, _) = self._warped(a), self._warped(b)
        return torch.baddbmm(self._radial(first, second)[0], self._monomials(first), self._monomials(second).mT)

    def diagonal(self, a: Tensor) -> Tensor:
        """The prior variance (groups, rows, 1)."""
        return 1 + self._rough_share + self._monomials(self._warped(a)[0]).square().sum(-1, keepdim=True)

    def linearise(self, a: Tensor, b: Tensor, weights: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """For each group, covariance @ weights (rows, outputs), and its slopes in a (rows, features, outputs)."""
        (first, stretch), (second, _) = self._warped(a), self._warped(b)
        radial, fall = self._radial(first, second, with_slope=True)
        monomials, others, rises = self._monomials(first), self._monomials(second), self._monomials(first, slope=True)
        values, slopes, width = [], [], a.shape[-1]
        for group, weight in enumerate(weights):
            trend = others[group].T @ weight
            values.append(torch.addmm(radial[group] @ weight, monomials[group], trend))
            moments = (fall[group] @ (second[group, :, :, None] * weight[:, None]).flatten(1)).unflatten(1, (width, -1))
            pull = first[group, :, :, None] * (fall[group] @ weight)[:, None] - moments
            rise = torch.einsum(
                "rpf,pfo->rfo", rises[group].unflatten(1, (-1, width)), trend[1:].unflatten(0, (-1, width))
            )
            slopes.append((2 * self._frequency[group].T.square() * pull + rise) * stretch[group, :, :, None])
        return values, slopes

    def factor(self, covariance: Tensor, known: Tensor) -> Tensor:
        """The Cholesky factors of covariances with noise, in which the rows that are not `known` stand alone."""
        jitter = JITTER * known.shape[1] * covariance.diagonal(dim1=1, dim2=2).amax(1, keepdim=True)
        covariance = covariance if known.all() else covariance * (known[:, None] & known[..., None])
        for _ in range(6):
            factor, failed = torch.linalg.cholesky_ex(covariance + torch.diag_embed(jitter + ~known))
            if not failed.any():
                break
            jitter = jitter * (1 + 99 * (failed[:, None] > 0))
        return factor

    def noisy(self, x: Tensor) -> Tensor:
        """The covariance of runs at x."""
        covariance = self(x, x)
        covariance.diagonal(dim1=1, dim2=2).add_(self.nugget[:, 0])
        return covariance

    def learn(self, x: Tensor, y: Tensor, weights: Tensor, steps: int, first_step: float = 0.2) -> None:
        """Climb the posterior, given some of each group's outputs y (groups, rows, outputs) in [0, 1] or blank.

        Rprop follows only the gradient's signs, so it needs no line search and every group moves at its own pace.
        """
        known = ~y[..., 0].isnan()
        size, previous = torch.full_like(self.logs, first_step), torch.zeros_like(self.logs)
        for _ in range(min(steps, 5) if hurried() else steps):
            with torch.enable_grad():
                self.logs.requires_grad_()
                loss = self._likelihood_tangent(x, y.nan_to_num(), known, weights) + self._negative_log_prior()
                direction = torch.autograd.grad(loss, self.logs)[0].nan_to_num().sign()
            agreement = direction * previous
            size = (size * torch.where(agreement > 0, 1.2, torch.where(agreement < 0, 0.5, 1))).clamp(max=0.7)
            previous = direction * (agreement >= 0)
            self.logs = self.logs.detach() - size * previous
            self.hyperparameters.input_warp.clamp_(-3, 3)
            self.hyperparameters.output_warp.clamp_(-2, 2)

    def _likelihood_tangent(self, x: Tensor, y: Tensor, known: Tensor, weights: Tensor) -> Tensor:
        """A number with the gradient of the negative log likelihood, in which each output has its best amplitude.

        It spares differentiating through the Cholesky factor.
        """
        covariance, mask = self.noisy(x), known[..., None]
        warped, stretch = warp(y, self.hyperparameters.output_warp)
        count = mask.sum(1, keepdim=True).clamp(min=1)
        centred = (warped - (warped * mask).sum(1, keepdim=True) / count) * mask
        with torch.no_grad():
            precision = torch.cholesky_inverse(self.factor(covariance, known)) * mask
            solved = precision @ centred
            pull = solved * weights / ((solved * centred).sum(1, keepdim=True) / count + 1e-20)
            tangent = precision.baddbmm_(pull, solved.mT, beta=0.5, alpha=-0.5)
        return tangent.flatten() @ covariance.flatten() + (pull * centred - weights * mask * stretch.log()).sum()

    def _negative_log_prior(self) -> Tensor:
        each = self.hyperparameters

        def normal(values: Tensor, deviation: float) -> Tensor:
            return values.square().sum() / (2 * deviation**2)

        def alike(values: Tensor, spread: float, middle: float, deviation: float) -> Tensor:
            mean = values.mean(-1, keepdim=True)
            return normal(values - mean, spread) + normal(mean - middle, deviation)

        shapes = self.logs[:, :-1]
        return (
            alike(each.frequency, 1.5, -2, 2)
            + alike(each.trend, 1.5, 0, 3)
            + normal(each.input_warp, 0.5)
            + normal(torch.cat([each.output_warp, each.trend_decay, each.rough_frequency]), 2)
            + normal(shapes - shapes.mean(0), 1)  # one simulator's outputs tend to be alike
            # Roughness and noise are assumed only as far as the runs demand them.
            + (0.3 * each.rough_share.clamp(min=-8) + 0.5 * each.noise.clamp(min=-6)).sum()
        )

    @property
    def _frequency(self) -> Tensor:
        return self.hyperparameters.frequency.exp() * (8 / math.sqrt(self.sizes[0]))

    @property
    def _rough_share(self) -> Tensor:
        return (3 * self.hyperparameters.rough_share - 3).exp()

    def _warped(self, x: Tensor) -> tuple[Tensor, Tensor]:
        warped, stretch = warp(x, self.hyperparameters.input_warp)
        return warped - 0.5, stretch

    def _radial(self, first: Tensor, second: Tensor, with_slope: bool = False) -> tuple[Tensor, Tensor]:
        """The part that depends on distance and, if asked, its slope in the squared distance."""
        a, b = first * self._frequency, second * self._frequency
        lengths = a.square().sum(-1, keepdim=True) + b.square().sum(-1)[:, None]
        squares = lengths.baddbmm_(a, b.mT, alpha=-2).clamp(min=1e-30)
        rate = math.sqrt(5) * self.hyperparameters.rough_frequency.exp()
        # Far runs count for nothing anyway, and numbers too small for float64 make everything after them slow.
        distance = (squares.sqrt() * rate).clamp(max=100)
        smooth, decay = (
            (squares * -0.5).clamp(min=-100).exp(),
            (3 * self.hyperparameters.rough_share - 3 - distance).exp(),
        )
        value = torch.addcmul(smooth, torch.addcmul(1 + distance, distance, distance, value=1 / 3), decay)
        return value, (-0.5 * smooth - rate.square() / 6 * (1 + distance) * decay) if with_slope else value

    def _monomials(self, x: Tensor, slope: bool = False) -> Tensor:
        """1, and each feature's powers; or the slopes of the powers."""
        each, parts = self.hyperparameters, [] if slope else [torch.ones_like(x[..., :1])]
        term, ratio = each.trend.exp().expand_as(x), x * (2 * ((each.trend_decay - 1) / 2).exp())
        for power in range(1, POWERS + 1):
            parts.append(term * (power if slope else x))
            term = term * ratio
        return torch.cat(parts, -1)


def warp(t: Tensor, bend: Tensor) -> tuple[Tensor, Tensor]:
    """A logarithm that maps [0, 1] to itself and goes on straight, and its slope, which falls by exp(`bend`)."""
    bend, inside = _apart_from_zero(bend), t.clamp(0, 1)
    rise = bend.expm1() * inside
    slope = bend.expm1() / bend / (1 + rise)
    return rise.log1p() / bend + (t - inside) * slope, slope


def unwarp(warped: Tensor, bend: Tensor) -> tuple[Tensor, Tensor]:
    """The inverse of `warp` within [0, 1], and its slope."""
    bend, inside = _apart_from_zero(bend), warped.clamp(-OUTPUT_REACH, 1 + OUTPUT_REACH)
    rise = (bend * inside).expm1()
    slope = bend / bend.expm1() * (1 + rise)
    return rise / bend.expm1() + (warped - inside) * slope, slope


def _apart_from_zero(bend: Tensor) -> Tensor:
    return torch.where(bend.abs() < 1e-4, bend + 2e-4, bend)
