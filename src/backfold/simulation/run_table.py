"""Finished runs as a table for `fit`, and the files that hold them."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from backfold.data import declarations
from backfold.data.files import atomic
from backfold.data.records import journal_of
from backfold.errors import InputError
from backfold.notes import note, warn
from backfold.problems.problem import Problem
from backfold.simulation.description import numbered_outputs
from backfold.simulation.journal import Journal
from backfold.simulation.runs import Runs
from backfold.simulation.sampling import JointDraws

# Every worker imports this package, and none of them needs pandas.
if TYPE_CHECKING:
    import pandas as pd


def run_table(problem: Problem, runs: Runs, y_names: tuple[str, ...] = ()) -> pd.DataFrame:
    """The runs as a table; it tells the user what failed. `y_names` serve where the problem has none."""
    import pandas as pd

    reasons = Counter(runs.reasons[runs.failed])
    if reasons:
        reason, count = reasons.most_common(1)[0]
        if runs.failed.all():
            raise InputError(f"Every run of {problem.name} failed, most often with: {reason}")
        warn(f"{reasons.total():,} of {len(runs):,} runs failed and have no y; {count:,} with: {reason}")
    y_names = problem.y_names or y_names or runs.names or numbered_outputs(runs.y.shape[1])
    if clashes := set(y_names) & set(problem.x_names):
        y_names = tuple(f"output_{name}" if name in clashes else name for name in y_names)
    table = pd.DataFrame(runs.y, columns=list(y_names))
    if not isinstance(problem, JointDraws):
        table = pd.concat([pd.DataFrame(runs.x, columns=list(problem.x_names)).infer_objects(), table], axis=1)
        table.attrs[declarations.KEY] = declarations.describe(problem.parameters)
    table.attrs["failures"] = _Reasons((int(row), runs.reasons[row]) for row in np.flatnonzero(runs.failed))
    return table


def companions(table: Path) -> tuple[Path, Path]:
    """The names of a table's journal and of its failures."""
    return journal_of(table), table.with_name(f"{table.stem}.failures.csv")


class RunFiles:
    """A table, the journal of its runs, and the table of its failures."""

    def __init__(self, table: Path) -> None:
        from backfold.data.tables.write import check_table_output

        check_table_output(table, ())
        self.table = table
        self.journal, self.failures = companions(table)
        if not self.journal.exists():
            self.require_ours(None)

    def require_ours(self, journal: Journal | None) -> None:
        for path in (self.table, self.failures):
            if path.exists() and not (journal and journal.wrote(path)):
                raise InputError(
                    f"{path} exists and is not as this simulation left it; move it or choose another output."
                )

    def write(self, table: pd.DataFrame, problem: Problem, journal: Journal) -> None:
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
    def _replace(path: Path, table: pd.DataFrame, journal: Journal) -> None:
        from backfold.data.tables.write import write_table

        # The journal learns of the file first, so that a kill at any moment leaves a file it knows.
        with atomic(path) as scratch:
            write_table(table, scratch)
            journal.vouch(scratch)


class _Reasons(dict[int, str]):
    def __deepcopy__(self, memo: object) -> _Reasons:
        return self  # pandas would copy every reason at each step of the user's work with the table
