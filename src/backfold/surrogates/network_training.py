"""Training the networks of a surrogate: short trials decide their kind, their size and their training time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, TypeVar

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from backfold.learning.networks import Network, Size
from backfold.learning.patches import PATCH, SPECTRUM_WIDTH, PatchNetwork
from backfold.learning.rows import Rows
from backfold.learning.runtime import hurried
from backfold.learning.training import Schedule, train

RATE = 1e-2
FEWEST_STEPS = 60
EASY = 0.012  # a trial's typical error, as a share of y's spread, below which a small network will do
TINY = 32  # the width for runs that are thrice as easy; it makes one-pass solving a third faster
LONG = 10_000  # steps that are worth a trial first
Net = TypeVar("Net", Network, PatchNetwork)


@dataclass(frozen=True)
class Fitted(Generic[Net]):
    """A network and its error on held-out rows. `again` trains another like it on other rows, with none held out."""

    network: Net
    error: float
    again: Callable[[Rows], "Fitted[Net]"]

    def __lt__(self, other: "Fitted[Net]") -> bool:
        return self.error < other.error


@dataclass(frozen=True)
class Networks:
    """One for all outputs at once, a second opinion, and one of (x, position) if that draws a spectrum better."""

    whole: Fitted[Network]
    second: Network
    detail: Fitted[PatchNetwork] | None

    @property
    def best(self) -> Fitted[Network] | Fitted[PatchNetwork]:
        return self.detail or self.whole


def choose_networks(training: Rows, held_out: Rows, effort: float, to_beat: float = math.inf) -> Networks | None:
    """The best networks that the held-out rows support within the effort, unless they stand no chance."""
    is_spectrum = training.y.shape[1] >= SPECTRUM_WIDTH
    length = effort * training.training_share
    brief = min(length, 1)

    def fit(size: Size, steps: float, batch: int = 256) -> Fitted[Network]:
        return fit_whole(size, training, held_out, steps, batch)

    few = max(400 * brief, FEWEST_STEPS)
    smooth, periodic = (fit(Size(128 if is_spectrum else 64, 3, periodic), few) for periodic in (False, True))
    # Sines go astray beyond the runs, so they must win clearly.
    glance, rival = (periodic, smooth) if periodic.error < 0.75 * smooth.error else (smooth, periodic)
    if _out_of_reach(glance, training, to_beat):
        return None
    size = glance.network.size
    whole = trial = min(glance, fit(size, 3 * few))
    if _out_of_reach(trial, training, to_beat):
        return None
    # Thrice the training gained nothing, and neighbouring runs differ by about as much: what is left is noise.
    is_noise = trial.error > 0.97 * glance.error and 0.3 < trial.error / _scatter(training[:4000]) < 1.1
    if trial.error < EASY / 3 and not (is_spectrum or is_noise or hurried()):
        whole = min(trial, fit(replace(size, width=TINY), 11_000 * length))
    is_done = whole is not trial and whole.error < max(trial.error / 2, EASY / 20)
    if not (is_done or is_noise or hurried()):
        if trial.error < EASY / brief or _error(trial.network, training[:1000]) < 0.7 * trial.error:
            whole = min(whole, fit(size, 6000 * length))
        elif is_spectrum:
            whole = min(whole, fit(replace(size, depth=4), 5000 * length))
        else:
            whole = min(whole, fit(replace(size, width=96, depth=4), 12_000 * length, batch=512))

    detail = None
    if is_spectrum and EASY / 4 < whole.error < 3 * to_beat and not is_noise and not hurried():
        detail = _better_detail(whole.error, training, held_out, effort)
    return Networks(whole, (rival if whole is trial else trial).network, detail)


def _out_of_reach(trial: Fitted[Network], training: Rows, to_beat: float) -> bool:
    """Whether a rival is further ahead than more training has been seen to gain, which grows with the rows."""
    return trial.error > to_beat * max(2, len(training) / 100)


def fit_whole(size: Size, training: Rows, held_out: Rows | None, steps: float, batch: int = 256) -> Fitted[Network]:
    # A few sines must start far apart and move fast, or none finds the right frequency.
    boost = 4 if size.periodic and size.width == TINY else 1
    network = Network(training.x.shape[1], training.y.shape[1], size, first_gain=boost)

    def loss(_: float) -> Tensor:
        rows = training.batch(batch)
        return _smooth_l1(network(rows.x)[0], rows.y, 0.02)

    error, useful = _train(network, loss, held_out, steps, boost * RATE)
    return Fitted(network, error, partial(fit_whole, size, held_out=None, steps=useful, batch=batch))


def _better_detail(to_beat: float, training: Rows, held_out: Rows, effort: float) -> Fitted[PatchNetwork] | None:
    """A network of x and the position, if it predicts the spectrum clearly better."""
    size, steps = (Size(128, 7), 20_000.0) if effort > 2 else (Size(80, 6), 36_000.0)
    steps *= effort * min(1, math.sqrt(training.y.numel() / PATCH / 1e6))
    # Full training about halves the error of a trial.
    if steps > LONG and _fit_detail(size, training, held_out, steps / 15).error > 2 * to_beat:
        return None
    fitted = _fit_detail(size, training, held_out, steps)
    return fitted if fitted.error < 0.9 * to_beat else None


def _fit_detail(size: Size, training: Rows, held_out: Rows | None, steps: float) -> Fitted[PatchNetwork]:
    y_width = training.y.shape[1]
    network = PatchNetwork(training.x.shape[1], y_width, size)

    def loss(_: float) -> Tensor:
        rows, patches = torch.randint(len(training), (1024,)), torch.randint(network.patches, (1024,))
        columns = (patches[:, None] * PATCH + torch.arange(PATCH)).clamp(max=y_width - 1)
        return _smooth_l1(network.patch(training.x[rows], patches), training.y[rows[:, None], columns], 0.04)

    error, useful = _train(network, loss, held_out, steps, 1.5 * RATE, decay=1.5 / math.sqrt(steps + FEWEST_STEPS))
    return Fitted(network, error, partial(_fit_detail, size, held_out=None, steps=useful))


def _train(
    network: Net, loss: Callable[[float], Tensor], held_out: Rows | None, steps: float, rate: float, decay: float = 0.0
) -> tuple[float, float]:
    """The best error, and the steps after which there was no better one."""
    schedule, label = Schedule(max(round(steps), FEWEST_STEPS), rate, decay, patience=8), "Learning the forward model"
    if held_out is None:
        return train(network, loss, schedule, label), steps
    done, checks = [0.0], []

    def counted(share: float) -> Tensor:
        done[0] = share
        return loss(share)

    def validate() -> Tensor:
        checks.append((float((error := _error(network, held_out[:1000])).nan_to_num(math.inf)), done[0]))
        return error

    return train(network, counted, schedule, label, validate), min(checks)[1] * schedule.steps


def predictions(network: Network | PatchNetwork, features: Tensor) -> Tensor:
    return torch.cat([network(block)[0] for block in features.split(128)])


def _error(network: Network | PatchNetwork, rows: Rows) -> Tensor:
    """The mean absolute error, which a few hard runs do not decide."""
    return (predictions(network, rows.x) - rows.y).abs().nanmean()


def _scatter(rows: Rows) -> Tensor:
    """An upper bound on the noise in y: how much runs differ from their nearest neighbours."""
    neighbours = torch.cdist(rows.x[:500], rows.x).topk(2, largest=False).indices[:, 1]
    return (rows.y[:500] - rows.y[neighbours]).abs().nanmean() / math.sqrt(2)


def _smooth_l1(predicted: Tensor, y: Tensor, knee: float) -> Tensor:
    """Squared error up to the knee and linear beyond, so that what cannot be learned does not spoil the rest."""
    return smooth_l1_loss(predicted, torch.where(y.isnan(), predicted.detach(), y), beta=knee)
