"""The networks and the training of the MMN paper's appendix, for comparison with the small defaults."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from backfold.learning.patches import SPECTRUM_WIDTH
from backfold.learning.rows import Rows
from backfold.learning.sampler import Sampler
from backfold.learning.schedule import Schedule
from backfold.learning.steps import LossStep
from backfold.learning.training import train
from backfold.methods.method import Inverse
from backfold.methods.task import Task
from backfold.search.query import Query
from backfold.search.ranking import take

# Table 6.
BATCH, RATE, EPOCHS = 1024, 1e-3, 500
# Ours, as the paper does not state them.
PLATEAU_EPOCHS, BOUNDARY_WEIGHT = 30, 1.0


class PaperManifolds(Inverse):
    """Backward networks trained one by one through a forward network of their own, which also ranks their designs.

    A few outputs get the networks of Sine and Arm. A spectrum gets Meta-Material's convolutions, which double a
    length, if its length is even, and otherwise Shell's deep perceptrons. `generated` is the paper's N' for those
    networks if None, and 0 trains on the runs.
    """

    def __init__(
        self, x_width: int, y_width: int, manifolds: int = 6, generated: int | None = None, epochs: int = EPOCHS
    ) -> None:
        super().__init__()
        if y_width < SPECTRUM_WIDTH:
            surrogate, points = _perceptron(x_width, [500] * 3, y_width), 40_000
            backward = partial(_perceptron, y_width, [500] * 3, x_width)
        elif y_width % 2 == 0:
            surrogate, points = _decoder(x_width, y_width), 40_000
            backward = partial(_encoder, y_width, x_width)
        else:
            surrogate, points = _perceptron(x_width, [1700] * 15, y_width), 250_000
            backward = partial(_perceptron, y_width, [2000] * 14, x_width)
        self.surrogate = surrogate
        self.manifolds = nn.ModuleList(backward() for _ in range(manifolds))
        self.generated, self.epochs = points if generated is None else generated, epochs
        self.requires_grad_(False).eval()

    def forward(self, y: Tensor) -> Tensor:
        """For each target, the design (targets, x width) that the forward network likes best."""
        return self._ranked(self._designs(y), y)[0]

    def propose(self, query: Query, count: int) -> Tensor:
        # The forward network must judge the design that will be returned, not one beyond the bounds.
        allowed = query.setting.region.settle(self._designs(query.targets))
        return self._ranked(allowed, query.targets)[:count]

    def _designs(self, y: Tensor) -> Tensor:
        return torch.stack([manifold(y) for manifold in self.manifolds])

    def _ranked(self, designs: Tensor, y: Tensor) -> Tensor:
        errors = torch.stack([(self.surrogate(x) - y).square().mean(1) for x in designs])
        return take(designs, errors.argsort(dim=0, stable=True))

    def learn(self, task: Task) -> None:
        runs, held_out = task.completed(task.training), task.completed(task.held_out)
        # Cutting the epochs must not starve the forward network, which costs little and limits everything else:
        # short of the paper's epochs, it sees as many examples as all the manifolds together.
        examples = self.epochs * len(self.manifolds) * (self.generated or len(runs))
        epochs = max(self.epochs, min(EPOCHS, examples // len(runs)))
        _train(self.surrogate, self._forward_loss, runs, held_out, epochs, "Learning the paper's forward network")

        if self.generated:
            x = task.sampler.draw(self.generated)
            runs = Rows(x, torch.cat([self.surrogate(block) for block in x.split(BATCH)]))
        for number, manifold in enumerate(self.manifolds, start=1):
            loss = partial(self._backward_loss, manifold, task.sampler)
            _train(manifold, loss, runs, held_out, self.epochs, f"Learning manifold {number} of {len(self.manifolds)}")

    def _forward_loss(self, rows: Rows) -> Tensor:
        return mse_loss(self.surrogate(rows.x), rows.y)

    def _backward_loss(self, manifold: nn.Module, sampler: Sampler, rows: Rows) -> Tensor:
        x = manifold(rows.y)
        outside = sampler.space.overshoot(x).mean()
        return mse_loss(self.surrogate(x), rows.y) + BOUNDARY_WEIGHT * outside


def _train(
    network: nn.Module, loss: Callable[[Rows], Tensor], rows: Rows, held_out: Rows, epochs: int, label: str
) -> None:
    if len(rows) == 1:
        rows = rows[torch.zeros(2, dtype=torch.long)]  # batch norm needs two
    epoch = math.ceil(len(rows) / BATCH)
    schedule = Schedule(epochs * epoch, RATE, patience=PLATEAU_EPOCHS, epoch=epoch)
    train(network, _EpochStep(network, loss, rows, schedule), schedule, label, lambda: loss(held_out))


class _EpochStep(LossStep):
    """Goes through the rows in equal batches, and in a new order after each epoch."""

    def __init__(self, network: nn.Module, loss: Callable[[Rows], Tensor], rows: Rows, schedule: Schedule) -> None:
        self._order = order = torch.randperm(len(rows))
        places = torch.arange(math.ceil(len(rows) / schedule.interval))
        super().__init__(network, lambda _: loss(rows[order[places.add_(len(places)).remainder_(len(rows))]]), schedule)

    def after_check(self) -> None:
        self._order.copy_(torch.randperm(len(self._order)))


def _perceptron(inputs: int, hidden: list[int], outputs: int) -> nn.Sequential:
    network = nn.Sequential()
    for fan_in, fan_out in pairwise([inputs, *hidden]):
        network.extend([nn.Linear(fan_in, fan_out), nn.BatchNorm1d(fan_out), nn.ReLU(inplace=True)])
    return network.append(nn.Linear(hidden[-1], outputs))


def _decoder(x_width: int, y_width: int) -> nn.Sequential:
    return nn.Sequential(
        *_perceptron(x_width, [1000] * 4, y_width // 2),
        nn.Unflatten(1, (1, -1)),
        nn.ConvTranspose1d(1, 4, 8, stride=2, padding=3),
        nn.ConvTranspose1d(4, 4, 5, padding=2),
        nn.ConvTranspose1d(4, 4, 5, padding=2),
        nn.Conv1d(4, 1, 1),
        nn.Flatten(),
    )


def _encoder(y_width: int, x_width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Unflatten(1, (1, -1)),
        nn.Conv1d(1, 4, 5, padding=2),
        nn.Conv1d(4, 4, 5, padding=2),
        nn.Conv1d(4, 4, 8, stride=2, padding=3),
        nn.Conv1d(4, 1, 1),
        nn.Flatten(),
        *_perceptron(y_width // 2, [250] * 4, x_width),
    )
