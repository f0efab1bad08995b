"""Teaching a fitted model new runs, without the runs that it was fitted to."""

from dataclasses import replace

from backfold.learning.rows import Rows
from backfold.learning.runtime import seeded
from backfold.model.model import Model
from backfold.notes import note


def updated(model: Model, new: Rows) -> Model:
    """The model with a surrogate that has taken in the new runs. Its stated errors stay as they were measured."""
    if not len(new):
        return model
    with seeded(model.seed):
        surrogate = model.surrogate.with_runs(new, model.held_out, model.quality.runs)
    if surrogate is model.surrogate:
        note(f"The model stays as it was: these {len(new):,} runs would make it worse on those that it knew.")
        return model
    note(f"Learned from {len(new):,} runs.")
    return replace(
        model,
        surrogate=surrogate,
        support=model.support.with_runs(new),
        quality=replace(model.quality, runs=model.quality.runs + len(new)),
    )
