"""The next runs for a table, for a laboratory or a solver that backfold cannot call."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.data.inputs import aligned, as_table
from backfold.errors import InputError, require_count
from backfold.learning.defaults import default_torch
from backfold.notes import note, progress, warn
from backfold.optimization.brief import Brief, Formulas
from backfold.optimization.evidence import Evidence
from backfold.optimization.planner import Planner
from backfold.optimization.table import RunTable, parameter_values, table_of
from backfold.spaces.dataset import Declared

MOST_SUGGESTED, MOST_FOR_A_GOAL = 1000, 128
MOST_RUNS, MOST_WITHOUT_A_GOAL = 20_000, 2000
SPACING = 0.3  # a laboratory learns nothing from runs that differ only in the third digit


@default_torch()
def suggest(
    x: Any = None,
    y: Any = None,
    n: int = 8,
    *,
    targets: Any = None,
    maximize: Formulas = None,
    minimize: Formulas = None,
    bounds: Any = None,
    pending: Any = None,
    constraints: Formulas = None,
    fixed: Any = None,
    weights: Any = None,
    steps: Any = None,
    log: Sequence[str] = (),
    categorical: Sequence[str] = (),
    periodic: Any = None,
    keep_wild: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """The next `n` runs to make, in the columns of x. The same table gives the same runs.

    With no goal they are those that most improve a model, and with too few runs they fill the bounds evenly.

    Parameters
    ----------
    x, y
        The runs so far, or None. A run whose outputs are all blank has failed.
    targets, maximize, minimize, constraints, fixed, weights
        As for `Model.solve`.
    bounds
        {parameter: (low, high)}, or a list of choices. The default is what the runs span.
    pending
        The parameters of runs that have been started, and have no outputs yet.
    steps, log, categorical, periodic, keep_wild
        As for `fit`.
    seed
        Another seed gives other runs.

    >>> suggest(runs[["time", "heat"]], runs[["yield"]], n=4, maximize="yield", bounds={"heat": (20, 90)})
    """
    require_count("n", n)
    require_count("seed", seed, least=0)
    declared = Declared(bounds, steps, log, categorical, periodic=periodic, keep_wild=keep_wild)
    table = table_of(x, y, declared, keep_relations="==" not in str(constraints))
    brief = Brief(targets, maximize, minimize, weights, fixed, table.allowed, constraints, seed)
    has_goal, started = brief.has_goal(table.x_space), _pending(pending, table)
    _require_size(n + len(started), len(table.x), has_goal and len(table.x) > 0)
    evidence = Evidence(brief, table.x_space, periods=table.periods)
    if table.outputs:
        evidence.name_outputs(table.outputs, np.nan_to_num(table.y.imag).any(0))
    elif unread := brief.on_outputs(table.x_space):
        warn(f"The constraint {unread[0]!r} is not on the parameters alone, so it waits until there are runs.")
    is_blank = np.isnan(table.y).all(1)
    is_waiting = is_blank & np.array([any((row == other).all() for other in started) for row in table.x], bool)
    if failed := (is_blank & ~is_waiting).sum():
        warn(f"{failed:,} runs have no outputs, so they count as failed; give them as pending if they have not ended.")
    if not is_waiting.all():
        evidence.add(table.x[~is_waiting], table.y[~is_waiting])

    if not evidence.is_informed:
        note(f"These runs fill the bounds evenly; from {evidence.first_runs} finished runs on, the outputs steer them.")
    if evidence.is_informed and not has_goal:
        designs = list(Planner(evidence).most_informative(n, started))
    else:
        designs = _for_targets(evidence, n, started)
    if len(designs) < n:
        warn(f"Only {len(designs):,} allowed designs were found that have not been run.")
    frame = table.x_space.to_frame(np.array(designs, table.x.dtype).reshape(-1, table.x.shape[1]))
    return frame.astype({c.name: int for c in table.x_space.columns if c.step and not (c.step % 1 or c.low % 1)})


def _for_targets(evidence: Evidence, n: int, pending: list[Array]) -> list[Array]:
    """The targets take turns. Those that a run meets already stand back, unless all do."""
    targets = range(len(evidence.question.targets) if evidence.has_question else 1)
    if evidence.has_question and evidence.is_informed:
        if not (unmet := [target for target in targets if not evidence.standing(target).is_met]):
            note("The table has a run that meets every target already.")
        turns = cycle(unmet or targets)
    else:
        turns = cycle(targets)
    planner, designs = Planner(evidence, blanks_fail=False, spacing=SPACING), list[Array]()
    with progress("Choosing runs", n) as advance:
        for _ in range(n):
            if (design := planner.next(next(turns), [*pending, *designs])) is not None:
                designs.append(design)
            advance(1)
    return designs


def _pending(given: Any, table: RunTable) -> list[Array]:
    if given is None or not len(given):
        return []
    names, others = table.x_space.names, [column.name for column in table.outputs]
    cells = aligned(as_table(given, "pending", len(names)), names, "pending", others)
    return list(parameter_values(table.x_space.columns, cells, "pending"))


def _require_size(new: int, runs: int, has_goal: bool) -> None:
    if new > (most := MOST_FOR_A_GOAL if has_goal else MOST_SUGGESTED):
        raise InputError(f"At most {most:,} runs can be suggested or pending at once; ask for fewer.")
    if runs > (most := MOST_RUNS if has_goal else MOST_WITHOUT_A_GOAL):
        raise InputError(
            f"suggest takes at most {most:,} runs{' without a goal' * (not has_goal)}; with so many, use fit."
        )
