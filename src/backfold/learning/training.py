"""The one training loop."""

import math
from collections.abc import Callable
from numbers import Real

import torch
from torch import Tensor, nn

from backfold.errors import InputError, choose
from backfold.learning.replay import repeat
from backfold.learning.runtime import hurried, keep_freed_memory, threads, useful_threads
from backfold.learning.schedule import Plan, Schedule
from backfold.learning.steps import Loss, LossStep, Step
from backfold.notes import progress
from backfold.spaces.constants import keeping_constants

EFFORTS = {"quick": 0.15, "normal": 1.0, "thorough": 5.0}
HURRIED_STEPS = 100


def effort_factor(effort: str | float) -> float:
    """Training time as a multiple of normal, from an effort's name or from the multiple itself."""
    if isinstance(effort, Real) and 0 < effort < math.inf:
        return float(effort)
    return choose(EFFORTS, str(effort), "effort")


def train(
    module: nn.Module,
    loss: Loss | Step,
    schedule: Schedule,
    label: str,
    validate: Callable[[], Tensor] | None = None,
) -> float:
    """Minimise `loss(share of the steps done)`, which draws its own batch, and leave the module frozen.

    With `validate` (lower is better) the best checkpoint is kept and its score returned; otherwise the last
    finite one, and the last loss. A GPU replays the loss, so it must keep to the rules in `replay`.
    A `Step` in its place moves the weights in its own way.
    """
    device = next(module.requires_grad_(True).train().parameters()).device
    best, plan = _Checkpoint(module), Plan(schedule, device)
    last, total = torch.zeros(2, device=device)  # of the losses, since the last check
    keep_freed_memory()
    with (
        progress(label, plan.end) as advance,
        threads(useful_threads(module)),
        keeping_constants(),
        torch.enable_grad(),
    ):
        step = loss if isinstance(loss, Step) else LossStep(module, loss, schedule)

        def whole_step() -> None:
            plan.advance()
            total.add_(last.copy_(step(plan.rate, plan.share)))

        for done, _ in enumerate(repeat(whole_step, device), start=1):
            step.between_steps(done, plan.end - done)
            advance(1)
            if hurried():
                plan.end_within(HURRIED_STEPS, done)
            if done % schedule.interval and done < plan.end:
                continue

            with torch.no_grad():
                module.eval()
                score = float(validate() if validate else last)
                module.train()
            if not math.isfinite(score):
                best.restore()
                plan.slow_down(10)
            elif score < best.score or validate is None:
                best = _Checkpoint(module, score)
            if done == plan.end:
                break
            if validate:
                # An epoch's held-out loss is so noisy that it would seem to stall again and again.
                plan.review(float(total) if schedule.epoch else score, done)
            total.zero_()
            step.after_check()

    best.restore()
    module.requires_grad_(False).eval()
    if best.score == math.inf:
        raise InputError(f"Training diverged ({label.lower()}); lower the learning rate or leave it at its default.")
    return best.score


class _Checkpoint:
    def __init__(self, module: nn.Module, score: float = math.inf) -> None:
        self.module, self.score = module, score
        self.state = {name: tensor.clone() for name, tensor in module.state_dict().items()}

    def restore(self) -> None:
        self.module.load_state_dict(self.state)
