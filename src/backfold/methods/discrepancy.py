"""The maximum mean discrepancy (Gretton et al., 2012): how far two sets of points are from one distribution."""

import torch
from torch import Tensor

SCALES = (0.05, 0.5, 3.0)


def discrepancy(made: Tensor, true: Tensor) -> Tensor:
    """A loss with the gradient, in `made`, of the squared discrepancy; its value means nothing.

    The kernel is the sum of s / (s + r^2) over `SCALES`. Rows of one index may share their y, so they are not
    compared. The gradient is written out because autograd would go over the large matrices many more times.
    """
    count = len(made)
    with torch.no_grad():
        others = torch.cat([made, true])
        lengths = others.square().sum(1)
        squares = torch.addmm(lengths, made, others.T, alpha=-2).add_(lengths[:count, None]).clamp_(min=0)
        pull = torch.zeros_like(squares)
        for scale in SCALES:
            inverse = (squares + scale).reciprocal_()
            pull.addcmul_(inverse, inverse, value=scale)
        pull[:, :count].neg_()
        pull[:, count:].diagonal().zero_()
        gradient = 4 * (pull.sum(1, keepdim=True) * made - pull @ others) / count**2
    return (made * gradient).sum()
