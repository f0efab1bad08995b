"""Designs from the table that `solve` wrote."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.data.inputs import aligned, as_table
from backfold.errors import InputError
from backfold.model.designs import OWN_COLUMNS, Designs
from backfold.model.model import Model
from backfold.model.question import Question
from backfold.reports.style import spelled
from backfold.search.targets import no_targets

SLACK = 1e-4  # in coordinates, for a table that was saved with fewer digits
BEYOND = 0.02
GRADES = {"yes": 0, "unsure": 1, "no": 2}
FLAGS = {"true": 0, "1": 0, "false": 2, "0": 2}  # a table without verdicts has only `reachable`


def is_designs_table(table: pd.DataFrame) -> bool:
    return {"target", "rank", "error", "reachable"} <= set(table.columns)


def restore_designs(model: Model, table: pd.DataFrame, targets: Any = None, **options: Any) -> Designs:
    """The inverse of `Designs.to_frame`. The table holds no question, so `targets` and `options` are those of `solve`.

    A verdict is the worse of the table's, which may know of a simulator, and that of the question as it is put now.
    """
    table = table.sort_values(["target", "rank"])
    count, proposals = table["target"].nunique(), table["rank"].nunique()
    whole = np.indices((count, proposals)).reshape(2, -1).T + 1
    if not np.array_equal(table[["target", "rank"]], whole) or table["error"].dtype.kind not in "fi":
        raise InputError("The designs table lacks some targets, ranks or errors; give it whole, as solve wrote it.")
    named = table.drop(columns=list(OWN_COLUMNS), errors="ignore").rename(
        columns={f"{n} (parameter)": n for n in OWN_COLUMNS}
    )
    x = aligned(as_table(named.filter(model.x_names), "designs"), model.x_names, "The designs table")
    question = Question.of(model, no_targets(model.y_space, count) if targets is None else targets, **options)
    if len(question.targets) != count:
        raise InputError(
            f"There are {len(question.targets)} targets but designs for {count}; give the targets that were solved."
        )
    if question.targets.names is None and "name" in table:
        names = np.array([spelled(name) for name in table["name"].fillna("")[::proposals]])
        question = replace(question, targets=replace(question.targets, names=names))

    def shaped(values: Any) -> Array:
        return np.asarray(values).reshape(count, proposals, *np.shape(values)[1:])

    yields = shaped(pd.to_numeric(table["yield"], errors="coerce")) if "yield" in table and "verdict" in table else None
    designs = Designs(
        shaped(x), shaped(model.predict(x)), shaped(table["error"].astype(float)), question, yields=yields
    )
    _require_allowed(designs)
    grades = np.maximum(shaped(_grades(table, targets is not None)), np.vectorize(GRADES.get)(designs.verdicts))
    return replace(designs, settled=np.array(list(GRADES))[grades])


def _grades(table: pd.DataFrame, has_targets: bool) -> Array:
    """`reachable` alone said only that a design came close, which is no yes until its requirements are judged."""
    column, known = ("verdict", GRADES) if "verdict" in table else ("reachable", FLAGS)
    words = table[column].astype(str).str.lower().str.removesuffix(".0")
    if len(unknown := table[column][~words.isin(known)]):
        raise InputError(f"{column} cannot be {unknown.iloc[0]!r} in the designs table; give it as solve wrote it.")
    return np.maximum(words.map(known).to_numpy(int), known is FLAGS and not has_targets)


def _require_allowed(designs: Designs) -> None:
    """The page says that the designs keep to the limits on parameters, and are the same under all conditions."""
    question, space = designs.question, designs.x_space
    x, steady = space.encode(designs.x), ~space.per_coordinate([name in question.conditions for name in space.names])
    for group in question.groups:
        for rows in group[:, None] if question.conditions else [group]:
            region, points = question.setting(rows[0]).region, x[rows].reshape(-1, space.width)
            # A parameter may have been fixed at a round number just beyond the runs.
            beyond = BEYOND * np.ptp(space.box, axis=0) * (region.space.box == space.box)
            lower, upper = region.space.box + beyond * [[-1], [1]]
            is_moved = bool(question.conditions) and abs(x[rows] - x[group[0]])[..., steady].max() > SLACK
            is_outside = (points < lower - SLACK) | (points > upper + SLACK) | (region.banned & (points > 0.5))
            is_broken = bool(region.constraints) and region.broken(region.linearise(points)[0]).max() > SLACK
            if is_moved or is_outside.any() or is_broken:
                raise InputError(
                    f"The designs of target {rows[0] + 1} do not keep to the bounds, limits or conditions; "
                    "give the model, targets and options that were solved."
                )
