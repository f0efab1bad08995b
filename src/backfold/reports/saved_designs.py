"""Designs from the table that `solve` wrote."""

from typing import Any

import numpy as np
import pandas as pd

from backfold.data.inputs import aligned, as_table
from backfold.errors import InputError
from backfold.model.designs import OWN_COLUMNS, Designs
from backfold.model.model import Model
from backfold.model.question import Question
from backfold.search.targets import no_targets

WORDS = {"true": "yes", "1": "yes", "false": "no", "0": "no", "yes": "yes", "unsure": "unsure", "no": "no"}


def is_designs_table(table: pd.DataFrame) -> bool:
    return {"target", "rank", "error", "reachable"} <= set(table.columns)


def restore_designs(model: Model, table: pd.DataFrame, targets: Any = None) -> Designs:
    """The inverse of `Designs.to_frame`. The table holds no targets, and its verdicts stand as they are."""
    table = table.sort_values(["target", "rank"])
    count, proposals = table["target"].nunique(), table["rank"].nunique()
    whole = np.indices((count, proposals)).reshape(2, -1).T + 1
    if not np.array_equal(table[["target", "rank"]], whole) or table["error"].dtype.kind not in "fi":
        raise InputError("The designs table lacks some targets, ranks or errors; give it whole, as solve wrote it.")
    named = table.drop(columns=list(OWN_COLUMNS), errors="ignore").rename(
        columns={f"{n} (parameter)": n for n in OWN_COLUMNS}
    )
    x = aligned(as_table(named.filter(model.x_names), "designs"), model.x_names, "The designs table")
    question = Question.of(model, no_targets(model.y_space, count) if targets is None else targets)
    if len(question.targets) != count:
        raise InputError(
            f"There are {len(question.targets)} targets but designs for {count}; give the targets that were solved."
        )
    words = table.get("verdict", table["reachable"]).astype(str).str.lower().str.removesuffix(".0")
    if not (known := words.isin(WORDS)).all():
        raise InputError(
            f"{words.name} cannot be {words[~known].iloc[0]!r} in the designs table; give it as solve wrote it."
        )
    x, y = (values.reshape(count, proposals, -1) for values in (x, model.predict(x)))
    error, settled = (
        cells.reshape(count, proposals) for cells in (table["error"].to_numpy(float), words.map(WORDS).to_numpy(str))
    )
    return Designs(x, y, error, question, settled=settled)
