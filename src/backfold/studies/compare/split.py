"""Setting runs aside as targets, and scoring designs against them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.data.inputs import as_table
from backfold.errors import InputError
from backfold.spaces.dataset import ALWAYS_ENOUGH, Declared, prepare_dataset
from backfold.spaces.space import Space


@dataclass(frozen=True)
class Split:
    """The runs to fit on, and those set aside."""

    x: pd.DataFrame
    y: pd.DataFrame
    target_x: Array
    targets: pd.DataFrame
    x_space: Space
    y_space: Space

    def score(self, achieved: Array) -> dict[str, float]:
        """The errors of y (targets, M), over the outputs that each target gives."""
        space = self.y_space
        wanted, got = space.encode(self.targets.to_numpy()), space.encode(achieved)
        failed = (np.isnan(got) & ~np.isnan(wanted)).any(axis=1)
        mse, relative = (
            pd.DataFrame(miss[~failed] ** 2).mean(axis=1)
            for miss in (space.unscaled(got) - space.unscaled(wanted), got - wanted)
        )
        return {
            "relative_error": relative.mean() ** 0.5,
            "mse": mse.mean(),
            "mse_se": mse.std() / max(len(mse), 1) ** 0.5,
            "failed": int(failed.sum()),
        }


def set_aside(x: Any, y: Any, declared: Declared, count: int, seed: int) -> Split:
    """Targets are cleaned as `fit` cleans runs, and every repeat of a target's x leaves the table with it."""
    data = prepare_dataset(x, y, declared, seed)
    x_space, y_space = data.x_space, data.y_space
    # A label that only the targets have could be neither asked for nor judged.
    labels = np.hstack([data.x[:, x_space.categorical], data.y[:, y_space.categorical]]) == 1
    known = ~(labels[: data.held_out] & ~labels[data.held_out :].any(axis=0)).any(axis=1)
    rows = np.flatnonzero(known)[:count]

    x_values, y_values = as_table(x, "x").values, as_table(y, "y").values
    taken = pd.MultiIndex.from_arrays(list(data.x[rows].T))
    rest = ~pd.MultiIndex.from_arrays(list(x_space.encode(x_values).astype(np.float32).T)).isin(taken)
    if len(rows) < 2 or len(data.x) - (~rest).sum() < ALWAYS_ENOUGH:
        raise InputError(f"Fewer than {ALWAYS_ENOUGH} runs are left once the targets are set aside; add distinct runs.")
    blank = np.isnan(data.y[rows][:, [span.start for span in y_space.spans]])
    targets = y_space.to_frame(np.where(blank, np.nan, y_space.decode(data.y[rows])))
    frames = x_space.to_frame(x_values[rest]), y_space.to_frame(y_values[rest])
    return Split(*frames, x_space.decode(data.x[rows]), targets, x_space, y_space)
