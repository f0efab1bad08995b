"""SOAP (Vyas et al., 2024): Adam in the eigenbases of each weight matrix's gradient covariances.

General implementations treat a stack of networks as one tensor and step through weights one by one. Here each
matrix of a stack has bases of its own and all matrices of one shape move in one batched operation, which
matters when the networks are so small that the optimiser is most of a step's cost.
"""

import math
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM, MEMORY = 0.95, 0.99
STEPS_PER_BASIS = 20
WIDEST_ROTATION = 512


class Soap:
    """The optimiser."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        by_shape = defaultdict(list)
        for parameter in parameters:
            by_shape[_matrices(parameter).shape[1:]].append(parameter)
        self._groups = [_Group(members) for members in by_shape.values()]
        self._steps = 0

    @torch.no_grad()
    def step(self, rate: float, decay: float = 0.0) -> None:
        """Clip the gradients to a joint norm of 1, move the weights and clear the gradients."""
        gradients = [group.take_gradient() for group in self._groups]
        norm = torch.stack([torch.linalg.vector_norm(gradient) for gradient in gradients]).norm()
        self._steps += 1
        size = rate * math.sqrt(1 - MEMORY**self._steps) / (1 - MOMENTUM**self._steps)
        # Bases from the first few gradients are poor, so they are renewed more often at the start.
        renew = self._steps % STEPS_PER_BASIS == 0 or self._steps in (1, 3, 8)
        divisor = norm.clamp_min(1)
        for group, gradient in zip(self._groups, gradients, strict=True):
            # One overflowing batch must not poison the running averages.
            group.step(gradient.div_(divisor).nan_to_num_(0, 0, 0), size, 1 - rate * decay, renew)


def _matrices(tensor: Tensor) -> Tensor:
    return tensor.view(-1, *tensor.shape[-2:]) if tensor.ndim > 1 else tensor.view(1, 1, -1)


class _Group:
    """Weight matrices of one shape."""

    def __init__(self, parameters: list[Tensor]) -> None:
        self.parameters = parameters
        self.matrices = [_matrices(parameter.detach()) for parameter in parameters]
        self.counts = [len(matrices) for matrices in self.matrices]
        self.mean = torch.zeros_like(torch.cat(self.matrices))
        self.square = torch.zeros_like(self.mean)
        # By axis: 1 is the matrices' rows and 2 their columns.
        self.bases = {
            axis: torch.eye(side, device=self.mean.device).repeat(len(self.mean), 1, 1)
            for axis, side in enumerate(self.mean.shape[1:], start=1)
            if 1 < side <= WIDEST_ROTATION
        }
        self.covariances = {axis: torch.zeros_like(basis) for axis, basis in self.bases.items()}

    def take_gradient(self) -> Tensor:
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad.contiguous() for p in self.parameters]
        for parameter in self.parameters:
            parameter.grad = None
        return torch.cat([_matrices(gradient) for gradient in gradients])

    def step(self, gradient: Tensor, size: float, shrink: float, renew: bool) -> None:
        rotated = self._into_bases(gradient)
        self.mean.lerp_(rotated, 1 - MOMENTUM)
        self.square.mul_(MEMORY).addcmul_(rotated, rotated, value=1 - MEMORY)
        update = self._out_of_bases(self.mean / self.square.sqrt().add_(1e-12))
        for matrices, change in zip(self.matrices, update.split(self.counts), strict=True):
            (matrices if shrink == 1 else matrices.mul_(shrink)).sub_(change, alpha=size)

        for axis, covariance in self.covariances.items():
            side = gradient if axis == 1 else gradient.mT
            covariance.baddbmm_(side, side.mT, beta=MEMORY, alpha=1 - MEMORY)
        if renew:
            self._renew_bases()

    def _renew_bases(self) -> None:
        """One step of orthogonal iteration, with the running averages carried into the new bases."""
        mean = self._out_of_bases(self.mean)
        for axis, basis in self.bases.items():
            product = self.covariances[axis] @ basis
            order = (basis * product).sum(1, keepdim=True).argsort(descending=True)
            self.square = self.square.take_along_dim(order.mT if axis == 1 else order, axis)
            self.bases[axis] = torch.linalg.qr(product.take_along_dim(order, 2)).Q
        self.mean = self._into_bases(mean)
        # The new bases mix directions of unequal size; a mean beyond its own spread would make a wild step.
        self.square = torch.maximum(self.square, self.mean.square())

    def _into_bases(self, matrices: Tensor) -> Tensor:
        for axis, basis in self.bases.items():
            matrices = basis.mT.bmm(matrices) if axis == 1 else matrices.bmm(basis)
        return matrices

    def _out_of_bases(self, matrices: Tensor) -> Tensor:
        for axis, basis in self.bases.items():
            matrices = basis.bmm(matrices) if axis == 1 else matrices.bmm(basis.mT)
        return matrices
