"""Designs from the table that `solve` wrote."""

from typing import Any

import numpy as np
import pandas as pd

from backfold.data.inputs import aligned, as_table
from backfold.errors import InputError
from backfold.model.designs import Designs
from backfold.model.model import Model
from backfold.spaces.targets import Targets, read_targets

OWN_COLUMNS = ("target", "rank", "error", "reachable")


def is_designs_table(table: pd.DataFrame) -> bool:
    return set(OWN_COLUMNS) <= set(table.columns)


def restore_designs(model: Model, table: pd.DataFrame, targets: Any = None) -> Designs:
    """The inverse of `Designs.to_frame`. The table holds no y, so that is predicted, and no targets."""
    table = table.sort_values(["target", "rank"])
    count, proposals = table["target"].nunique(), table["rank"].nunique()
    whole = np.indices((count, proposals)).reshape(2, -1).T + 1
    if not np.array_equal(table[["target", "rank"]], whole) or table["error"].dtype.kind not in "fi":
        raise InputError("The designs table lacks some targets, ranks or errors; give it whole, as solve wrote it.")
    parameters = table.drop(columns=list(OWN_COLUMNS)).rename(columns={f"{n} (parameter)": n for n in OWN_COLUMNS})
    x = aligned(as_table(parameters, "designs"), model.x_names, "The designs table", model.y_names)
    if targets is None:
        asked = Targets(*np.full((2, count, len(model.y_names)), np.nan))
    elif len(asked := read_targets(targets, model.y_space, model.x_names)) != count:
        raise InputError(f"There are {len(asked)} targets but designs for {count}; give the targets that were solved.")
    verdicts = table["reachable"].astype(str).str.lower().str.removesuffix(".0")
    if not (known := verdicts.isin(["true", "false", "1", "0"])).all():
        raise InputError(f"reachable must be true or false in the designs table, not {verdicts[~known].iloc[0]!r}.")
    reachable = verdicts.isin(["true", "1"]).to_numpy()[::proposals]
    x, y = (values.reshape(count, proposals, -1) for values in (x, model.predict(x)))
    return Designs(x, y, table["error"].to_numpy(float).reshape(count, proposals), reachable, asked, model.x_space)
