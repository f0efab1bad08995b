"""Training the networks of a surrogate: short trials decide their kind, their size and their training time."""

import copy
import math
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from backfold.learning.gauss_newton import GaussNewtonStep
from backfold.learning.hardware import CPU, hardware
from backfold.learning.networks import WIDE, Network, Size
from backfold.learning.patches import SPECTRUM_WIDTH, PatchNetwork
from backfold.learning.rows import Rows
from backfold.learning.runtime import hurried
from backfold.learning.schedule import Schedule
from backfold.learning.training import train
from backfold.surrogates.detail_training import better_detail
from backfold.surrogates.fitted import FEWEST_STEPS, LABEL, Fitted, mean_error, smooth_l1, train_forward

RATE = 1e-2
EASY = 0.012  # a trial's typical error, as a share of y's spread, below which a small network will do
TINY = 32  # the width for runs that are easier still; it makes one-pass solving a third faster
POLISH_STEPS, POLISH_RATE = 600, 0.4
GPU_BATCH = 4  # times as many rows, which cost a GPU no more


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

    def fit(size: Size, steps: float, batch: int = 256, coarse: bool = False, decay: float = 0.0) -> Fitted[Network]:
        schedule = Schedule(round(steps), RATE, decay, coarse=coarse and size.width > WIDE)
        return fit_whole(size, training, held_out, schedule, batch)

    def polish(fitted: Fitted[Network]) -> Fitted[Network]:
        is_close = fitted.error < EASY and not (is_spectrum or hurried())
        return min(fitted, polished(fitted, training, held_out, POLISH_STEPS * length)) if is_close else fitted

    few, width = max(400 * brief, FEWEST_STEPS), 128 if is_spectrum else 64
    smooth, periodic = (fit(Size(width, 3, periodic), few, coarse=True) for periodic in (False, True))
    # Sines go astray beyond the runs, so they must win clearly.
    glance, rival = (periodic, smooth) if periodic.error < 0.75 * smooth.error else (smooth, periodic)
    if _out_of_reach(glance, training, to_beat):
        return None
    size = glance.network.size
    whole = trial = min(glance, fit(size, 3 * few, coarse=glance.error > 3 * EASY))
    if _out_of_reach(trial, training, to_beat):
        return None
    # Thrice the training gained nothing, and neighbouring runs differ by about as much: what is left is noise.
    is_noise = trial.error > 0.97 * glance.error and 0.3 < trial.error / _scatter(training[:4000]) < 1.1
    if trial.error < EASY / 1.5 and not (is_spectrum or is_noise or hurried()):
        whole = min(trial, polish(fit(replace(size, width=TINY), 1500 * length)))
    is_done = whole is not trial and whole.error < max(trial.error / 10, EASY / 20)
    if not (is_done or is_noise or hurried()):
        coarse = trial.error > 2 * EASY
        if trial.error < EASY / brief or mean_error(trial.network, training) < 0.7 * trial.error:
            longer = fit(size, 6000 * length, coarse=coarse)
        elif is_spectrum:
            longer = fit(replace(size, depth=6), 4000 * length, coarse=coarse, decay=0.08)
        else:
            longer = fit(replace(size, width=96, depth=4), 12_000 * length, batch=512, coarse=coarse)
        whole = min(whole, polish(longer))

    detail = None
    if is_spectrum and EASY / 4 < whole.error < 3 * to_beat and not is_noise and not hurried():
        detail = better_detail(whole, training, held_out, effort)
    return Networks(whole, (rival if whole is trial else trial).network, detail)


def _out_of_reach(trial: Fitted[Network], training: Rows, to_beat: float) -> bool:
    """Whether a rival is further ahead than more training has been seen to gain, which grows with the rows."""
    return trial.error > to_beat * max(2, len(training) / 100)


def fit_whole(
    size: Size, training: Rows, held_out: Rows | None, schedule: Schedule, batch: int = 256
) -> Fitted[Network]:
    """A network for all outputs at once."""
    # A few sines must start far apart and move fast, or none finds the right frequency.
    boost = 4 if size.periodic and size.width == TINY else 1
    network = Network(training.x.shape[1], training.y.shape[1], size, first_gain=boost)
    count = batch * (GPU_BATCH if hardware(training.x.device) == "gpu" else 1)

    def loss(_: Tensor) -> Tensor:
        rows = training.batch(count)
        return smooth_l1(network(rows.x)[0], rows.y, 0.02)

    error, useful = train_forward(network, loss, held_out, replace(schedule, rate=boost * schedule.rate))
    enough = replace(schedule, steps=round(useful))
    return Fitted(network, error, partial(fit_whole, size, held_out=None, schedule=enough, batch=batch))


def polished(fitted: Fitted[Network], training: Rows, held_out: Rows | None, steps: float) -> Fitted[Network]:
    """A copy after Gauss-Newton steps. They are few and small, and each factorises a matrix, which suits a CPU."""
    network, schedule = copy.deepcopy(fitted.network).cpu(), Schedule(max(round(steps), FEWEST_STEPS), POLISH_RATE)
    with CPU if training.x.is_cuda else nullcontext():
        train(network, GaussNewtonStep(network, training.to(CPU)), schedule, LABEL)
    error = float(mean_error(network.to(training.x.device), held_out or training))

    def again(rows: Rows) -> Fitted[Network]:
        rough = fitted.again(rows)
        return min(replace(rough, error=float(mean_error(rough.network, rows))), polished(rough, rows, None, steps))

    return Fitted(network, error, again)


def _scatter(rows: Rows) -> Tensor:
    """An upper bound on the noise in y: how much runs differ from their nearest neighbours."""
    neighbours = torch.cdist(rows.x[:500], rows.x).topk(2, largest=False).indices[:, 1]
    return (rows.y[:500] - rows.y[neighbours]).abs().nanmean() / math.sqrt(2)
