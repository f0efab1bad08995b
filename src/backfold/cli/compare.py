"""backfold compare"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from backfold.cli.options import (
    NO_COLUMNS,
    Columns,
    Device,
    Effort,
    OutputsFile,
    Reading,
    RunsFile,
    Scheduler,
    SurrogateKind,
    WorkerCount,
)
from backfold.cli.values import as_effort, words
from backfold.data.tables.layout import AUTOMATIC


def compare(
    runs: RunsFile,
    outputs: OutputsFile = None,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    methods: str | None = None,
    simulator: str | None = None,
    targets: int = 200,
    surrogate: SurrogateKind = "auto",
    effort: Effort = "normal",
    seed: int = 0,
    device: Device = None,
    workers: WorkerCount = 1,
    scheduler: Scheduler = None,
    columns: Columns = NO_COLUMNS,
    layout: Reading = AUTOMATIC,
) -> None:
    """Rank the methods on a table of runs by error, with their time and size.

    Parameters
    ----------
    output
        Also write the leaderboard to this table (.csv, .xlsx, .parquet, .npz).
    methods
        Names separated by commas, such as mmn,tandem,na; all methods by default.
    simulator
        A built-in name, file.py:function or TOML file to score the designs. Without it a separate forward model does.
    targets
        The most runs to set aside as targets.
    seed
        The same seed gives the same targets and errors.
    """
    from backfold.data.tables.runs import read_runs
    from backfold.data.tables.write import check_table_output, write_table

    check_table_output(output, [runs, outputs])
    x, y = read_runs([path for path in (runs, outputs) if path], columns.x, columns.y, layout)

    from backfold.studies.compare import compare as run

    board = run(
        x,
        y,
        None if methods is None else words(methods),
        simulator=simulator,
        targets=targets,
        **vars(columns.declared()),
        surrogate=surrogate,
        effort=as_effort(effort),
        seed=seed,
        device=device,
        workers=workers,
        scheduler=scheduler,
    )
    print(board)
    if output is not None:
        write_table(board.to_frame(), output)
