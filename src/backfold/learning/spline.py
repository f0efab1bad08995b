"""Monotonic rational-quadratic splines (Durkan et al., 2019), the identity outside [-BOUND, BOUND].

Knots lie along axis -2 and rows along the last. Library versions put the few knots last, where a CPU cannot
vectorise the softmax and the sums, and a training step then takes much longer.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

BOUND = 4.0
SOFT_LIMIT = 3.5  # of the logarithms of the bins' sides


class Spline:
    """Splines for values (..., rows), from unconstrained numbers (..., 3 * bins, rows). Zeros give the identity."""

    def __init__(self, numbers: Tensor) -> None:
        limited = (numbers / SOFT_LIMIT).tanh() * SOFT_LIMIT
        sides, log_slopes = limited.unflatten(-2, (3, -1)).split([2, 1], dim=-3)
        places = sides.softmax(-2).cumsum(-2)
        # Along axis -3: where each knot is, what it maps to, and the logarithm of the slope there.
        self.knots = pad(torch.cat([places, log_slopes], -3), (0, 0, 1, 0))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The values at x and the logarithms of the slopes."""
        unit = _unit(x)
        left, bottom, width, height, first, last = self._bin(unit, 0)
        t, mean = (unit - left) / width, height / width
        between = t * (1 - t)
        bend = first + last - 2 * mean
        divisor = mean + bend * between
        y = bottom + height * t * torch.lerp(first, mean, t) / divisor
        slope = (mean / divisor).square() * (torch.lerp(first, last, t) - bend * between)
        return x + 2 * BOUND * (y - unit), slope.log() * (x.abs() < BOUND)

    def inverse(self, y: Tensor) -> Tensor:
        """The x that `forward` takes to y."""
        unit = _unit(y)
        left, bottom, width, height, first, last = self._bin(unit, 1)
        share, mean = (unit - bottom) / height, height / width
        b = first - share * (first + last - 2 * mean)
        root = (b.square() + 4 * (mean - b) * mean * share).clamp(min=0).sqrt()
        return y + 2 * BOUND * (left + width * 2 * mean * share / (b + root) - unit)

    def _bin(self, unit: Tensor, axis: int) -> tuple[Tensor, ...]:
        """The corner, the sides and the two end slopes of the bin around each value."""
        index = (self.knots.detach()[..., axis, 1:-1, :] < unit.detach()[..., None, :]).sum(-2)
        ends = torch.stack([index, index + 1], -2)[..., None, :, :]
        start, end = self.knots.take_along_dim(ends, -2).unbind(-2)
        (left, bottom, first), (right, top, last) = start.unbind(-2), end.unbind(-2)
        return left, bottom, right - left, top - bottom, first.exp(), last.exp()


def _unit(values: Tensor) -> Tensor:
    return (values / (2 * BOUND) + 0.5).clamp(0, 1)
