"""Gauss-Newton steps on small batches, with momentum: SPRING (Goldshlager, Abrahamsen and Lin, 2024).

Where a network can fit its runs almost exactly, gradients lead along a narrow valley, and the last digits take most of
the time. Each of these steps instead makes the least change that fits its batch, given the steps before it.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from backfold.learning.networks import Network
from backfold.learning.rows import Rows
from backfold.learning.steps import Step

BATCH, MOMENTUM = 256, 0.99
DAMPING = 3e-6  # of the kernel's diagonal; float32 factorises with little less
CAUTION = 0.03  # more damping for each unit of the miss, since long steps leave the linear range
FARTHEST_MISS = 0.02  # of y's spread, so that a run that cannot be learned does not spoil the rest


class GaussNewtonStep(Step):
    """Least squares for a single network. It solves a system of the batch's size, never one of the weights'."""

    def __init__(self, network: Network, rows: Rows) -> None:
        self._network, self._rows = network, rows
        self._weights = [weight.detach()[0] for weight in network.weights]
        self._velocities = [torch.zeros_like(weight) for weight in self._weights]

    @torch.no_grad()
    def __call__(self, rate: Tensor, share: Tensor) -> Tensor:
        rows = self._rows.draw(BATCH)
        # One output of each row, so that a step costs the same however many there are.
        chosen = torch.zeros_like(rows.y).scatter_(1, torch.randint(rows.y.shape[1], (BATCH, 1)), 1) * ~rows.y.isnan()
        y, inputs, slopes = self._differentiate(rows.x, chosen)
        miss = ((y - rows.y.nan_to_num()) * chosen).sum(1, keepdim=True).clamp(-FARTHEST_MISS, FARTHEST_MISS)
        # A row's gradient in a layer is the outer product of its input and its slope, so the kernel factors.
        kernel, left = y.new_zeros(BATCH, BATCH), miss
        for given, slope, velocity in zip(inputs, slopes, self._velocities, strict=True):
            kernel.addcmul_(given @ given.T, slope @ slope.T)
            left = left - MOMENTUM * (given @ velocity * slope).sum(1, keepdim=True)
        kernel.diagonal().add_((DAMPING + CAUTION * miss.abs().mean()) * kernel.diagonal().mean())
        factor, failure = torch.linalg.cholesky_ex(kernel)
        blame = torch.where(failure == 0, torch.cholesky_solve(left, factor), 0)
        for given, slope, velocity, weight in zip(inputs, slopes, self._velocities, self._weights, strict=True):
            weight.addcmul_(velocity.addmm_(given.T, slope * blame, beta=MOMENTUM), rate, value=-1)
        return miss.abs().mean()

    def _differentiate(self, x: Tensor, chosen: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """The outputs, each layer's inputs with a 1 for the bias, and the chosen outputs' slopes in its sums."""
        inputs, derivatives = [pad(x, (0, 1), value=1)], []
        for layer, weight in enumerate(self._weights[:-1]):
            x, derivative = self._network.linearise_activation(inputs[-1] @ weight, layer)
            inputs.append(pad(x, (0, 1), value=1))
            derivatives.append(derivative)
        slopes = [chosen]
        for weight, derivative in zip(self._weights[:0:-1], derivatives[::-1], strict=True):
            slopes.insert(0, slopes[0] @ weight[:-1].T * derivative)
        return inputs[-1] @ self._weights[-1], inputs, slopes
