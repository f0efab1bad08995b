"""How long and how fast to train."""

import math
from dataclasses import dataclass

import torch

WARM_UP = 50
CHECKS = 25


@dataclass(frozen=True)
class Schedule:
    """The rate rises briefly, then falls linearly to zero at `steps`.

    After `patience` validation checks without a new best, the remaining fall is cut short.
    `coarse` allows fast products of two or three digits, in all but the last steps.

    With the steps of an `epoch` given, training is the classic kind instead: Adam, with a check after each epoch
    and a steady rate that halves after `patience` epochs without a new best mean training loss.
    """

    steps: int
    rate: float = 3e-3
    decay: float = 0.0
    patience: int = CHECKS
    epoch: int | None = None
    coarse: bool = False

    @property
    def interval(self) -> int:
        """The steps between checks."""
        return self.epoch or max(math.ceil(self.steps / CHECKS), 20)


class Plan:
    """Each step's rate and share done, in a table on the device, so that a step need not ask the host for them."""

    def __init__(self, schedule: Schedule, device: torch.device) -> None:
        self._schedule, self.end = schedule, max(schedule.steps, 1)
        self._table, self._now = torch.zeros(self.end, 2, device=device), torch.zeros(1, 2, device=device)
        self._count = torch.zeros(1, dtype=torch.long, device=device)
        self._table[:, 1] = torch.arange(self.end, device=device) / self.end
        self.rate, self.share = self._now[0]
        self._slope, self._best, self._stale = schedule.rate / self.end, math.inf, 0
        self._write()

    def advance(self) -> None:
        """Set `rate` and `share` for the next step."""
        torch.index_select(self._table, 0, self._count, out=self._now)
        self._count += 1

    def review(self, score: float, done: int) -> None:
        """Act on a plateau of the scores."""
        self._best, self._stale = (score, 0) if score < self._best else (self._best, self._stale + 1)
        if self._stale >= self._schedule.patience:
            self._stale = 0
            if self._schedule.epoch:
                self.slow_down(2)
            else:
                self.end_within(2 * self._schedule.interval, done)

    def end_within(self, steps: int, done: int) -> None:
        if done + steps < self.end:
            self.end, self._slope = done + steps, self._slope * (self.end - done) / steps
            self._write()

    def slow_down(self, factor: float) -> None:
        self._slope /= factor
        self._write()

    def _write(self) -> None:
        step = torch.arange(len(self._table), device=self._table.device)
        falling = (self.end - step) * ((step + 1) / min(WARM_UP, self.end / 4)).clamp(max=1)
        self._table[:, 0] = self._slope * (len(step) if self._schedule.epoch else falling)
