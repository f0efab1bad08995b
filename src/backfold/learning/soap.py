"""SOAP (Vyas et al., 2024): Adam in the eigenbases of each weight matrix's gradient covariances.

General implementations treat a stack of networks as one tensor and step through weights one by one. Here each
matrix of a stack has bases of its own, all matrices of one shape turn in one batched product, and Adam's part is
done for all weights at once. That matters when the networks are so small that the optimiser is most of a step's cost.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from backfold.learning.hardware import wide_products

MOMENTUM, MEMORY = 0.95, 0.99
NARROW = 65  # the longest side of a narrow matrix
STEPS_PER_COVARIANCE, STEPS_PER_BASIS = 4, (20, 40, 100)
EARLY_STEPS = 1, 3, 8, 20  # bases from the first few gradients are poor, so they are renewed more often
WIDEST_ROTATION = 512
WIDEST_ON_HOST = 130  # a GPU is slower than a CPU at smaller QR factorisations


class Soap:
    """The optimiser. It takes gradients in the order of its `parameters`, and all its state changes in place."""

    def __init__(self, parameters: Sequence[Tensor], decay: float = 0.0) -> None:
        by_shape = defaultdict(list)
        for parameter in parameters:
            by_shape[(1, 1, *parameter.shape)[-2:]].append(parameter)
        self.parameters = [parameter for members in by_shape.values() for parameter in members]
        self._decay, sizes, like = decay, [parameter.numel() for parameter in self.parameters], parameters[0]
        self._mean, self._square, self._clipped, self._update = like.new_zeros(4, sum(sizes))
        # Rotations work on coarse copies, or else on these two themselves, whose copying then costs nothing.
        self._rotated, self._turned = (flat.to(wide_products() or flat.dtype) for flat in (self._clipped, self._update))
        self._gradients, self._updates = (
            [part.view_as(parameter) for part, parameter in zip(flat.split(sizes), self.parameters, strict=True)]
            for flat in (self._clipped, self._update)
        )
        sizes = [sum(member.numel() for member in members) for members in by_shape.values()]
        parts = (flat.split(sizes) for flat in (self._rotated, self._turned, self._mean, self._square))
        self._groups = [
            _Group(*(part.view(-1, *shape) for part in own)) for shape, *own in zip(by_shape, *parts, strict=True)
        ]
        # The shares of the two running averages that gradients have filled, for Adam's bias correction.
        self._filled, self._filling = like.new_zeros(2), like.new_tensor([1 - MOMENTUM, 1 - MEMORY])
        self._full, self._shares = like.new_ones(2), self._filled.unbind()

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], rate: Tensor) -> None:
        """Clip the gradients to a joint norm of 1, and move the weights."""
        torch._foreach_copy_(self._gradients, list(gradients))
        self._clipped.div_(torch.linalg.vector_norm(self._clipped).clamp_min_(1))
        self._rotated.copy_(self._clipped.nan_to_num_(0, 0, 0))  # an overflow must not poison the running averages
        for group in self._groups:
            group.rotate_gradient()
        rotated = self._clipped.copy_(self._rotated)
        self._mean.lerp_(rotated, 1 - MOMENTUM)
        self._square.mul_(MEMORY).addcmul_(rotated, rotated, value=1 - MEMORY)
        self._turned.copy_(torch.add(self._square, 1e-24, out=self._update).rsqrt_().mul_(self._mean))
        for group in self._groups:
            group.rotate_update_back()
        self._filled.lerp_(self._full, self._filling)
        self._update.copy_(self._turned).mul_(self._shares[1].sqrt().div_(self._shares[0]).mul_(rate))
        if self._decay:
            torch._foreach_mul_(self.parameters, 1 - self._decay * rate)
        torch._foreach_sub_(self.parameters, self._updates)

    def between_steps(self, done: int) -> None:
        """The work that only some steps need, which a GPU therefore does outside its graph."""
        is_early = done <= EARLY_STEPS[-1]
        if is_early or done % STEPS_PER_COVARIANCE == 0:
            for group in self._groups:
                group.observe(1 - MEMORY ** (1 if is_early else STEPS_PER_COVARIANCE))
                if done in EARLY_STEPS or done % group.steps_per_basis == 0:
                    group.renew_bases()


class _Group:
    """Weight matrices of one shape, as views (matrices, rows, columns) of the optimiser's state.

    The covariances are kept in the bases, where they are nearly diagonal: there, rounding spares the small directions.
    """

    def __init__(self, gradient: Tensor, update: Tensor, mean: Tensor, square: Tensor) -> None:
        self.gradient, self.update, self.mean, self.square = gradient, update, mean, square
        # By axis: 1 is the matrices' rows and 2 their columns.
        sides = {axis: side for axis in (1, 2) if 1 < (side := mean.shape[axis]) <= WIDEST_ROTATION}
        self.exact = {axis: torch.eye(side).to(mean).repeat(len(mean), 1, 1) for axis, side in sides.items()}
        self.bases = {axis: basis.to(gradient.dtype) for axis, basis in self.exact.items()}
        self.inverses = {axis: basis.mT for axis, basis in self.bases.items()}
        self.covariances = {axis: torch.zeros_like(basis) for axis, basis in self.exact.items()}
        self.widest = max(sides.values(), default=0)
        # A factorisation is dearer beside a step if it is wide, and again on a GPU.
        self.steps_per_basis = STEPS_PER_BASIS[(self.widest > NARROW) + mean.is_cuda]

    def rotate_gradient(self) -> None:
        _multiply(self.inverses.get(1), self.gradient, self.bases.get(2))

    def rotate_update_back(self) -> None:
        _multiply(self.bases.get(1), self.update, self.inverses.get(2))

    def observe(self, weight: float) -> None:
        for axis, covariance in self.covariances.items():
            side = self.gradient
            if self.widest > NARROW:  # whitened along the other axis, so that a few large directions do not decide
                sizes = self.square.mean(axis, keepdim=True)
                sizes = sizes / sizes.mean((1, 2), keepdim=True).clamp_min(1e-30) + 1e-6
                side = side * sizes.rsqrt().to(side.dtype)
            side = side if axis == 1 else side.mT
            covariance.lerp_(side.bmm(side.mT).to(covariance.dtype), weight)

    def renew_bases(self) -> None:
        """One step of orthogonal iteration, with the running averages carried into the new bases."""
        for axis, covariance in self.covariances.items():
            order = covariance.diagonal(0, 1, 2).argsort(descending=True)[:, None]
            ordered = covariance.take_along_dim(order, 2)
            turn = torch.linalg.qr(ordered if self.widest > WIDEST_ON_HOST else ordered.cpu()).Q.to(covariance)
            _multiply(turn.mT, covariance, turn)
            self.bases[axis].copy_(_multiply(None, self.exact[axis], turn))
            mean, square = (part.mT if axis == 1 else part for part in (self.mean, self.square))
            _multiply(None, mean, turn)
            # Only reordering makes for bolder steps, which suits the short training of narrow networks.
            square.copy_(square @ turn.square() if self.widest > NARROW else square.take_along_dim(order, 2))
        # The new bases mix directions of unequal size; a mean beyond its own spread would make a wild step.
        self.square.clamp_(min=self.mean.square())


def _multiply(left: Tensor | None, middle: Tensor, right: Tensor | None) -> Tensor:
    """In place of `middle`. None stands for the identity."""
    if left is not None and right is not None:
        return torch.bmm(left.bmm(middle), right, out=middle)
    return middle.copy_(left.bmm(middle) if left is not None else middle if right is None else middle.bmm(right))
