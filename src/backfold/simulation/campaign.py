"""From a simulator to a table of runs."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from backfold.data.files import PathLike, atomic
from backfold.errors import InputError, require_count
from backfold.notes import note
from backfold.problems.problem import Problem
from backfold.simulation.description import Outputs, Parameters, numbered_outputs
from backfold.simulation.evaluation import check_time_limit, evaluate
from backfold.simulation.journal import Journal
from backfold.simulation.loading import ProblemLike, load_problem
from backfold.simulation.runs import Runs
from backfold.simulation.sampling import JointDraws, draws_jointly, space_filling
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
) -> "pd.DataFrame":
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
    running = JointDraws(original) if draws_jointly(original) else original
    x = running.prior(space_filling(planned, len(running.parameters), seed))
    if output is None:
        runs = evaluate(running, x, seed=seed, workers=where, time_limit=time_limit)
        return _table(running, runs[:n])

    files = _Files(Path(output))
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
            if not (runs := _finished(journal, n)).failed.all():
                files.write(_table(running, runs), running, journal)
            note(f"{len(runs):,} of {n:,} runs are saved; repeat the command to continue.")
            raise
        table = _table(running, runs)
        files.write(table, running, journal)
    return table


def _finished(journal: Journal, n: int) -> Runs:
    runs = journal.runs.latest()
    return runs[runs.numbers < n]


def _table(problem: Problem, runs: Runs) -> "pd.DataFrame":
    """The runs as a table; it tells the user what failed."""
    import pandas as pd

    reasons = Counter(runs.reasons[runs.failed])
    if reasons:
        reason, count = reasons.most_common(1)[0]
        if runs.failed.all():
            raise InputError(f"Every run of {problem.name} failed, most often with: {reason}")
        note(f"{reasons.total():,} of {len(runs):,} runs failed and have no y; {count:,} with: {reason}")
    y_names = problem.y_names or numbered_outputs(runs.y.shape[1])
    if clashes := set(y_names) & set(problem.x_names):
        y_names = tuple(f"output_{name}" if name in clashes else name for name in y_names)
    table = pd.DataFrame(runs.y, columns=list(y_names))
    if not isinstance(problem, JointDraws):
        table = pd.concat([pd.DataFrame(runs.x, columns=list(problem.x_names)).infer_objects(), table], axis=1)
    table.attrs["failures"] = _Reasons((int(row), runs.reasons[row]) for row in np.flatnonzero(runs.failed))
    return table


class _Files:
    """A table, the journal of its runs, and the table of its failures."""

    def __init__(self, table: Path) -> None:
        from backfold.data.tables.write import check_table_output

        check_table_output(table, ())
        self.table = table
        self.journal = table.with_name(f"{table.name}.journal")
        self.failures = table.with_name(f"{table.stem}.failures.csv")
        if not self.journal.exists():
            self.require_ours(None)

    def require_ours(self, journal: Journal | None) -> None:
        for path in (self.table, self.failures):
            if path.exists() and not (journal and journal.wrote(path)):
                raise InputError(
                    f"{path} exists and is not as this simulation left it; move it or choose another output."
                )

    def write(self, table: "pd.DataFrame", problem: Problem, journal: Journal) -> None:
        self.require_ours(journal)  # days may have passed
        self._replace(self.table, table, journal)
        note(f"Wrote {len(table):,} runs to {self.table}.")
        if not (reasons := table.attrs["failures"]):
            self.failures.unlink(missing_ok=True)
            return
        failures = table.iloc[list(reasons), : len(problem.parameters)].copy()
        failures.insert(0, "row", failures.index + 1, allow_duplicates=True)
        failures.insert(failures.shape[1], "reason", list(reasons.values()), allow_duplicates=True)
        self._replace(self.failures, failures, journal)
        note(f"The reasons for the failures are in {self.failures}; --retry-failed runs them again.")

    @staticmethod
    def _replace(path: Path, table: "pd.DataFrame", journal: Journal) -> None:
        from backfold.data.tables.write import write_table

        # The journal learns of the file first, so that a kill at any moment leaves a file it knows.
        with atomic(path) as scratch:
            write_table(table, scratch)
            journal.vouch(scratch)


class _Reasons(dict[int, str]):
    def __deepcopy__(self, memo: object) -> "_Reasons":
        return self  # pandas would copy every reason at each step of the user's work with the table
