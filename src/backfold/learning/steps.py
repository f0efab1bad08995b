"""One training step, which is the same on every device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from backfold.learning.hardware import coarse_products
from backfold.learning.schedule import Schedule
from backfold.learning.soap import Soap

EXACT_SHARE = 0.015  # of the steps
Loss = Callable[[Tensor], Tensor]


class Step(ABC):
    """A GPU replays it, so it must keep to the rules in `replay`."""

    @abstractmethod
    def __call__(self, rate: Tensor, share: Tensor) -> Tensor:
        """Draw a batch, move the weights at this rate, and give the loss. `share` of the steps are done."""

    def between_steps(self, done: int, left: int) -> None:  # noqa: B027
        """Work that only some steps need. It is free of those rules."""

    def after_check(self) -> None:  # noqa: B027
        """The same for work that is due each time the training has been checked."""


class DescentStep(Step):
    """Hands gradients to the schedule's optimiser."""

    def __init__(self, module: nn.Module, schedule: Schedule) -> None:
        parameters = list(module.parameters())
        self._device, self._coarse = parameters[0].device, schedule.coarse
        with coarse_products(self._device, self._coarse):
            self._optimiser = (_Adam if schedule.epoch else Soap)(parameters, schedule.decay)

    def __call__(self, rate: Tensor, share: Tensor) -> Tensor:
        with coarse_products(self._device, self._coarse):
            loss, gradients = self._differentiate(share)
            self._optimiser.step(gradients, rate)
        return loss.detach()

    @abstractmethod
    def _differentiate(self, share: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        """The loss of a new batch, and its `_gradients`."""

    def _gradients(self, loss: Tensor) -> Sequence[Tensor]:
        return torch.autograd.grad(loss, self._optimiser.parameters, materialize_grads=True)

    def between_steps(self, done: int, left: int) -> None:
        self._optimiser.between_steps(done)
        # Weights that have only ever been used rounded give biased answers in float32, so they end on exact products.
        self._coarse &= left > EXACT_SHARE * done


class LossStep(DescentStep):
    """For a loss that draws its own batch."""

    def __init__(self, module: nn.Module, loss: Loss, schedule: Schedule) -> None:
        super().__init__(module, schedule)
        self._loss = loss

    def _differentiate(self, share: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        return (loss := self._loss(share)), self._gradients(loss)


class _Adam:
    """PyTorch's Adam, stepped like `Soap`."""

    def __init__(self, parameters: Sequence[Tensor], decay: float) -> None:
        self.parameters, self._rate = parameters, parameters[0].new_zeros(())
        self._adam = torch.optim.AdamW(
            parameters, self._rate, weight_decay=decay, fused=True, capturable=self._rate.is_cuda
        )

    def step(self, gradients: Sequence[Tensor], rate: Tensor) -> None:
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient.contiguous()
        self._rate.copy_(rate)
        self._adam.step()
        self._adam.zero_grad()

    def between_steps(self, done: int) -> None:
        pass
