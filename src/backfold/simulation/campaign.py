"""From a simulator to a table of runs."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from backfold.data.files import PathLike
from backfold.errors import InputError, require_count
from backfold.notes import note
from backfold.simulation.description import Outputs, Parameters
from backfold.simulation.evaluation import check_time_limit, evaluate
from backfold.simulation.journal import Journal
from backfold.simulation.loading import ProblemLike, load_problem
from backfold.simulation.run_table import RunFiles, run_table
from backfold.simulation.runs import Runs
from backfold.simulation.sampling import JointDraws, space_filling
from backfold.simulation.traits import batch_size, is_built_in
from backfold.simulation.workers import Workers

# Every worker imports this package, and none of them needs pandas.
if TYPE_CHECKING:
    import pandas as pd

MOST_RUNS = 10_000_000
MOST_CELLS = 200_000_000


def simulate(
    problem: ProblemLike,
    n: int,
    output: PathLike | None = None,
    *,
    parameters: Parameters | PathLike | None = None,
    outputs: Outputs | None = None,
    batch: int | None = None,
    seed: int = 0,
    workers: int = 1,
    scheduler: str | None = None,
    time_limit: float | None = None,
    retry_failed: bool = False,
    same_simulator: bool = False,
) -> "pd.DataFrame":  # noqa: UP037, or inspect.signature would fail
    """Run a simulator at n points that fill its parameter space, and return the x and y columns.

    `problem`, `parameters`, `outputs` and `batch` are as for `load_problem`. A failed run has NaN for y, and
    its reason is in `table.attrs["failures"]`, by row. With `output`, the table is written there and each
    run is saved beside it as it finishes, so that the same call continues and a larger n extends.

    >>> simulate(lambda x: x[0] * x[1], 100, parameters={"gap": (160, 320), "height": (30, 200)})
    """
    require_count("n", n)
    require_count("seed", seed, least=0)
    where = Workers(workers, scheduler)
    check_time_limit(time_limit, where)
    original = load_problem(problem, parameters, outputs=outputs, batch=batch)
    if n > (most := min(MOST_RUNS, MOST_CELLS // (len(original.x_names) + len(original.y_names)))):
        raise InputError(f"A table of {original.name} holds at most {most:,} runs; choose a smaller n.")
    # Built-in problems are quick, so they finish their last batch: no row then depends on n.
    planned = n + (-n % batch_size(original) if is_built_in(original) else 0)
    running = JointDraws(original) if original.draws_jointly else original
    x = running.prior(space_filling(planned, len(running.parameters), seed))
    if output is None:
        runs = evaluate(running, x, seed=seed, workers=where, time_limit=time_limit)
        return run_table(running, runs[:n])

    files = RunFiles(Path(output))
    with Journal(files.journal, running, seed, same_simulator) as journal:
        files.require_ours(journal)
        earlier = _finished(journal, planned)
        # Another SciPy may give other points; the finished runs stay as they are.
        x[earlier.numbers] = earlier.x
        journal.retry_failed = retry_failed or bool(earlier.failed.all())
        if done := np.count_nonzero(journal.find(x, 0).numbers < n):
            note(f"{done:,} of {n:,} runs are already in {files.journal}.")
        try:
            runs = evaluate(running, x, seed=seed, workers=where, time_limit=time_limit, journal=journal)[:n]
        except KeyboardInterrupt:
            if not (runs := _finished(journal, n)).failed.all() and journal.to_repeat() is None:
                files.write(run_table(running, runs), running, journal)
            note(f"{len(runs):,} of {n:,} runs are saved; repeat the command to continue.")
            raise
        table = run_table(running, runs)
        files.write(table, running, journal)
    return table


def _finished(journal: Journal, n: int) -> Runs:
    runs = journal.runs.latest()
    return runs[runs.numbers < n]
