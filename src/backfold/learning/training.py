"""The one training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import torch
from torch import Tensor, nn

from backfold.errors import InputError, choose
from backfold.learning.runtime import hurried, threads
from backfold.learning.soap import Soap
from backfold.notes import progress

EFFORTS = {"quick": 0.15, "normal": 1.0, "thorough": 5.0}
WARM_UP = 50
CHECKS = 25
HURRIED_STEPS = 100
# Threads wait for each other after every small product, so on a busy machine sharing a small network stalls it.
WEIGHTS_PER_THREAD = 250_000


def effort_factor(effort: str | float) -> float:
    """Training time as a multiple of normal, from an effort's name or from the multiple itself."""
    if isinstance(effort, Real) and 0 < effort < math.inf:
        return float(effort)
    return choose(EFFORTS, str(effort), "effort")


@dataclass(frozen=True)
class Schedule:
    """The rate rises briefly, then falls linearly to zero at `steps`.

    After `patience` validation checks without a new best, the remaining fall is cut short.

    With the steps of an `epoch` given, training is the classic kind instead: Adam, with a check after each epoch
    and a steady rate that halves whenever patience runs out.
    """

    steps: int
    rate: float = 3e-3
    decay: float = 0.0
    patience: int = CHECKS
    epoch: int | None = None


def train(
    module: nn.Module,
    loss: Callable[[float], Tensor],
    schedule: Schedule,
    label: str,
    validate: Callable[[], Tensor] | None = None,
) -> float:
    """Minimise `loss(share of the steps done)`, which draws its own batch, and leave the module frozen.

    With `validate` (lower is better) the best checkpoint is kept and its score returned; otherwise the last
    finite one, and the last loss.
    """
    parameters = list(module.requires_grad_(True).train().parameters())
    optimiser = _Adam(parameters) if schedule.epoch else Soap(parameters)
    best = _Checkpoint(module)
    steps = max(schedule.steps, 1)
    interval = schedule.epoch or max(math.ceil(steps / CHECKS), 20)
    end, fall, steady, stale = steps, schedule.rate / steps, schedule.rate, 0
    most_threads = max(1, sum(parameter.numel() for parameter in parameters) // WEIGHTS_PER_THREAD)

    with progress(label, steps) as advance, threads(most_threads), torch.enable_grad():
        for step in range(steps):
            if schedule.epoch and stale >= schedule.patience:
                steady, stale = steady / 2, 0
            left = HURRIED_STEPS if hurried() else 2 * interval if stale >= schedule.patience else steps
            if step + left < end:
                end, fall = step + left, fall * (end - step) / left
            value = loss(step / steps)
            value.backward()
            falling = fall * (end - step) * min(1, (step + 1) / min(WARM_UP, end / 4))
            optimiser.step(steady if schedule.epoch else falling, schedule.decay)
            advance(1)
            if (step + 1) % interval and step + 1 < end:
                continue

            with torch.no_grad():
                module.eval()
                score = float(validate() if validate else value)
                module.train()
            stale += 1
            if not math.isfinite(score):
                best.restore()
                fall, steady = fall / 10, steady / 10
            elif score < best.score or validate is None:
                best, stale = _Checkpoint(module, score), 0
            if step + 1 == end:
                break

    best.restore()
    module.requires_grad_(False).eval()
    if best.score == math.inf:
        raise InputError(f"Training diverged ({label.lower()}); lower the learning rate or leave it at its default.")
    return best.score


class _Adam:
    """PyTorch's Adam, stepped like `Soap`."""

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        self._adam = torch.optim.AdamW(parameters, fused=True)

    def step(self, rate: float, decay: float) -> None:
        self._adam.param_groups[0].update(lr=rate, weight_decay=decay)
        self._adam.step()
        self._adam.zero_grad()


class _Checkpoint:
    def __init__(self, module: nn.Module, score: float = math.inf) -> None:
        self.module, self.score = module, score
        self.state = {name: tensor.clone() for name, tensor in module.state_dict().items()}

    def restore(self) -> None:
        self.module.load_state_dict(self.state)
