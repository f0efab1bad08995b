"""An invertible network of two-sided affine coupling blocks."""

import torch
from torch import Tensor, nn

from backfold.learning.waves import Waves

CLAMP = 2.0


class Couplings(nn.Module):
    """Each block computes v1 = u1 exp(s2(u2)) + t2(u2), then v2 = u2 exp(s1(v1)) + t1(v1).

    Its halves u1 and u2 are the even and the odd features, so every block gets new ones.
    """

    def __init__(self, features: int, width: int, depth: int, blocks: int) -> None:
        super().__init__()
        self.halves = first, second = (features + 1) // 2, features // 2
        self.firsts = nn.ModuleList(Waves(second, 2 * first, width, depth, last_gain=0.05) for _ in range(blocks))
        self.seconds = nn.ModuleList(Waves(first, 2 * second, width, depth, last_gain=0.05) for _ in range(blocks))

    def forward(self, u: Tensor) -> Tensor:
        """(rows, features) to the same."""
        for first, second in zip(self.firsts, self.seconds, strict=True):
            v1 = _scale_and_shift(u[:, ::2], first(u[:, 1::2]))
            u = torch.cat([v1, _scale_and_shift(u[:, 1::2], second(v1))], 1)
        return u

    def inverse(self, v: Tensor) -> Tensor:
        """The u that `forward` takes to v."""
        order = torch.arange(v.shape[1])
        order = torch.cat([order[::2], order[1::2]]).argsort()
        for first, second in zip(reversed(self.firsts), reversed(self.seconds), strict=True):
            v1, v2 = v.split(list(self.halves), 1)
            u2 = _undo(v2, second(v1))
            v = torch.cat([_undo(v1, first(u2)), u2], 1).index_select(1, order)
        return v


def _scale_and_shift(u: Tensor, outputs: Tensor) -> Tensor:
    scale, shift = _split(outputs)
    return torch.addcmul(shift, u, scale)


def _undo(v: Tensor, outputs: Tensor) -> Tensor:
    scale, shift = _split(outputs)
    return (v - shift) / scale


def _split(outputs: Tensor) -> tuple[Tensor, Tensor]:
    log_scale, shift = outputs.squeeze(0).chunk(2, 1)
    return (CLAMP * (log_scale / CLAMP).tanh()).exp(), shift
