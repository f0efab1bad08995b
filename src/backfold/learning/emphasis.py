"""Training most on the examples that a network misses, on more than one core.

PyTorch's own threads spin while they wait for each other after every product, which stalls them on a busy machine.
Here each core takes a part of the batch through the whole network, and they meet once a step.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import torch
from torch import Tensor, nn

from backfold.learning.runtime import count_weights, useful_threads
from backfold.learning.schedule import Schedule
from backfold.learning.steps import DescentStep

FLOOR = 0.3  # of the mean miss, added to each so that no example is forgotten
MOST_CORES = 2
WORK_PER_CORE = 3e7  # weights times examples; with less, cores mostly wait for Python's lock
Measure = Callable[[Tensor], tuple[Tensor, Tensor]]


class EmphasisStep(DescentStep):
    """Draws `batch` of `count` examples, each about as often as its last miss was large.

    `measure(index)` gives the mean loss of those examples and the miss of each, and must draw no random numbers.
    """

    def __init__(self, module: nn.Module, measure: Measure, schedule: Schedule, count: int, batch: int) -> None:
        super().__init__(module, schedule)
        self._measure, self._batch = measure, batch
        self._pool, self._misses = torch.arange(count), torch.full((count,), math.nan)
        # The parts follow from the settings and not from the load, so that a seed always gives the same model.
        work = count_weights(module) * batch
        cores = min(torch.get_num_threads() // useful_threads(module), work // WORK_PER_CORE, MOST_CORES)
        self._parts = max(int(cores), 1) if self._pool.is_cpu else 1
        self._helpers = ThreadPoolExecutor(self._parts)

    def _differentiate(self, share: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        index = self._pool.index_select(0, torch.randint(len(self._pool), (self._batch,)))
        own, *others = index.chunk(self._parts)
        helped = [self._helpers.submit(copy_context().run, self._part, other) for other in others]
        losses, misses, gradients = zip(self._part(own), *(part.result() for part in helped), strict=True)
        # Of an example that was drawn twice, the order of writing must not decide.
        self._misses.scatter_reduce_(0, index, torch.cat(misses), "amax", include_self=False)
        for other in gradients[1:]:
            torch._foreach_add_(gradients[0], other)
        return torch.stack(losses).sum(), gradients[0]

    def _part(self, index: Tensor) -> tuple[Tensor, Tensor, Sequence[Tensor]]:
        loss, misses = self._measure(index)
        loss = loss * (len(index) / self._batch)
        return loss.detach(), misses.detach(), self._gradients(loss)

    def after_check(self) -> None:
        """Bring the chances up to date, by systematic resampling."""
        usual, count = float(self._misses.nanmean().nan_to_num(1, 1)) + 1e-12, len(self._pool)
        # Whole numbers add up alike in any order, which a GPU does not keep.
        edges = (1000 * (self._misses.nan_to_num(usual, usual) / usual + FLOOR)).long().cumsum(0).double()
        places = (edges[:-1] * (count / edges[-1]) + torch.rand(())).long()
        self._pool.copy_(places.bincount(minlength=count)[:count].cumsum(0))
