"""backfold suggest"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from backfold.cli.options import NO_DEMANDS, Demands, Output, OutputsFile, Reading, Repeated
from backfold.cli.values import pairs, rows_to_answer
from backfold.data.tables.layout import AUTOMATIC, Layout

if TYPE_CHECKING:
    import pandas as pd


@Parameter(name="*")
@dataclass(frozen=True)
class Goal:
    """What new runs are for.

    Parameters
    ----------
    target
        NAME=VALUE, 'NAME>=VALUE' or NAME=LOW..HIGH, in place of a file. NAME may be a band or a formula.
    maximize
        An output, a parameter or a formula, such as 'lift / drag'. Several objectives give their Pareto front.
    minimize
        The same, to be as small as can be.
    """

    target: Repeated = ()
    maximize: Repeated = ()
    minimize: Repeated = ()

    def arguments(self, file: Path | None, layout: Layout, outputs: Sequence[str]) -> dict[str, Any]:
        """As `optimize` names them."""
        targets = None
        if file or self.target:
            targets = rows_to_answer(file, self.target, "--target", layout, ranges=True, expected=tuple(outputs))
        return {"targets": targets, "maximize": self.maximize, "minimize": self.minimize}


NO_GOAL = Goal()


def suggest(
    runs: Path | None = None,
    outputs: OutputsFile = None,
    /,
    *,
    n: Annotated[int, Parameter(name="-n")] = 8,
    output: Output = None,
    x: Annotated[str | None, Parameter(name="-x")] = None,
    y: Annotated[str | None, Parameter(name="-y")] = None,
    targets: Path | None = None,
    goal: Goal = NO_GOAL,
    demands: Demands = NO_DEMANDS,
    pending: Path | None = None,
    step: Repeated = (),
    log: Repeated = (),
    categorical: Repeated = (),
    periodic: Repeated = (),
    keep_wild: bool = False,
    seed: int = 0,
    layout: Reading = AUTOMATIC,
) -> None:
    """Choose the next runs for a table: for a goal, or else for the best model.

    Parameters
    ----------
    runs
        The table of runs so far. Without one, --bounds gives the parameters, and the runs fill them evenly.
    n
        How many runs to suggest.
    x
        The parameters: names, globs (t*) or ranges (t1:t8, 1:8), separated by commas.
    y
        The outputs, if not all the other columns.
    targets
        A table with one target per row, as for `solve`.
    pending
        A table of the runs that have been started, and have no outputs yet.
    step
        NAME=SPACING of the values that can be made: 1 for whole numbers, 0 for any value.
    log
        Parameters on a logarithmic scale.
    categorical
        Parameters whose numbers are labels.
    periodic
        NAME=PERIOD of a parameter or an output that wraps round, such as phase=360.
    keep_wild
        Keep outputs such as -9999, or a lone far one, that would be set aside.
    seed
        Another seed gives other runs.
    """
    from backfold.data.tables.read import read_table
    from backfold.data.tables.runs import read_runs
    from backfold.data.tables.write import check_table_output, write_table

    check_table_output(output, [runs, outputs, targets, pending])
    known, results = read_runs([path for path in (runs, outputs) if path], x, y, layout) if runs else (None, None)

    from backfold import optimization

    designs = optimization.suggest(
        known,
        results,
        n,
        **goal.arguments(targets, layout, () if results is None else list(results.columns)),
        **demands.arguments(),
        pending=None
        if pending is None
        else read_table(pending, expected=() if known is None else tuple(known.columns)),
        steps=pairs(step, "--step"),
        log=log,
        categorical=categorical,
        periodic=pairs(periodic, "--periodic"),
        keep_wild=keep_wild,
        seed=seed,
    )
    if runs and not outputs and known is not None:
        designs = _in_columns_of(runs, layout, designs, len(known))
    write_table(designs, output)


def _in_columns_of(file: Path, layout: Layout, designs: pd.DataFrame, count: int) -> pd.DataFrame:
    """With the file's other columns left blank, so that the rows can be filled in and pasted under its own."""
    from backfold.data.tables.read import read_table
    from backfold.errors import InputError
    from backfold.notes import quiet

    try:
        with quiet():
            table = read_table(file, layout)
    except InputError:  # a file of several arrays is no one table
        return designs
    has_a_row_per_run = len(table) == count and set(designs.columns) <= set(table.columns)
    return designs.reindex(columns=table.columns) if has_a_row_per_run else designs
