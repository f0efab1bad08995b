"""The model that comes with a result."""

from dataclasses import replace

import pandas as pd

from backfold.data.parameter import Parameter
from backfold.learning.rows import Rows
from backfold.learning.runtime import seeded
from backfold.model.fitting import fit
from backfold.model.model import Model
from backfold.notes import note


def fitted(table: pd.DataFrame, columns: tuple[Parameter, ...], seed: int) -> Model:
    """A model of these runs alone, over the bounds that were searched."""
    numbers = [column for column in columns if not column.choices]
    return fit(
        table.iloc[:, : len(columns)],
        table.iloc[:, len(columns) :],
        bounds={column.name: (column.low, column.high) for column in numbers},
        steps={column.name: column.step or 0 for column in numbers},
        log=[column.name for column in numbers if column.log],
        categorical=[column.name for column in columns if column.choices],
        keep_wild=True,
        seed=seed,
    )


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
