"""Teaching a fitted model new runs, without the runs that it was fitted to."""

import copy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from backfold.data.arrays import Array
from backfold.learning.forward import ForwardModel
from backfold.learning.rows import Rows
from backfold.learning.runtime import seeded
from backfold.learning.sampler import Sampler
from backfold.learning.training import Schedule, train
from backfold.model.model import Model
from backfold.notes import note

STEPS = 300
FASTEST_RATE = 1e-3
BATCH = 48
REHEARSED = 2048
NEAR = 0.1  # runs this close, in coordinates, teach about the same thing
SHARES = (1.0, 0.5, 0.25, 0.1)


def updated(model: Model, new: Rows) -> Model:
    """The model with as much of the lesson as leaves it no worse on its held-out rows."""
    if not len(new):
        return model
    before = _held_out_errors(model, model.forward)
    with seeded(model.seed):
        pupil = _taught(model, new)
    for share in SHARES:
        forward = copy.deepcopy(model.forward)
        for old, learned in zip(forward.parameters(), pupil.parameters(), strict=True):
            old.lerp_(learned, share)
        mse, relative = map(float, _held_out_errors(model, forward) / before)
        if max(mse, relative) <= 1:
            quality = model.quality
            quality = replace(
                quality,
                runs=quality.runs + len(new),
                forward_mse=quality.forward_mse * mse,
                relative_error=quality.relative_error * relative**0.5,
            )
            note(f"Learned from {len(new):,} runs; the error on held-out runs fell by {1 - mse:.2%}.")
            return replace(model, forward=forward, quality=quality)
    note(f"The model stays as it was: learning from these {len(new):,} runs made it worse on its held-out runs.")
    return model


def _taught(model: Model, new: Rows) -> ForwardModel:
    """Train on the new runs, and rehearse the model's own answers in place of the old runs."""
    pupil = copy.deepcopy(model.forward)
    x = Sampler(pupil.anchors, model.x_space).draw(REHEARSED)
    old = Rows(x, pupil(x))
    novelty = torch.cat([1 / (torch.cdist(part, new.x) < NEAR).sum(1) for part in new.x.split(256)])
    weight = float(novelty.sum() / model.quality.runs) ** 0.5
    # Errors far above the usual ones are beyond the network, and must not bend it.
    usual = 3 * float(pupil.uncertainty(x).variance.median().sqrt())

    def loss(_: float) -> Tensor:
        rehearsed, lesson = old.batch(BATCH), new[torch.multinomial(novelty, BATCH // 2, replacement=True)]
        y = pupil(torch.cat([rehearsed.x, lesson.x]))
        forgotten, unlearned = (
            huber_loss(y[:BATCH], rehearsed.y, delta=usual),
            huber_loss(y[BATCH:], lesson.y, delta=usual),
        )
        return (forgotten + weight * unlearned) / usual**2

    # The better the model, the less shaking it can take.
    schedule = Schedule(STEPS, rate=min(FASTEST_RATE, 0.01 * usual))
    train(pupil.detail or pupil.whole, loss, schedule, "Learning from the new runs")
    return pupil


def _held_out_errors(model: Model, forward: ForwardModel) -> Array:
    """Mean squared errors in the user's units and in coordinates."""
    predicted, true = forward(model.held_out.x).double().numpy(), model.held_out.y.double().numpy()
    errors = model.y_space.unscaled(predicted) - model.y_space.unscaled(true), predicted - true
    return np.nanmean(np.square(errors), axis=(1, 2))
