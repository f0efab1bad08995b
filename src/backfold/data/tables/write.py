"""Writing a table."""

import sys
from collections.abc import Iterable

import pandas as pd

from backfold.data.files import PathLike, atomic, check_output


def check_table_output(path: PathLike | None, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any long work, an output that cannot be written."""
    check_output(path, inputs)


def write_table(frame: pd.DataFrame, path: PathLike | None) -> None:
    """Write a table to a file, or as CSV to standard output."""
    if path is None:
        frame.to_csv(sys.stdout, index=False)
        return
    with atomic(path) as scratch:
        frame.to_csv(scratch, index=False)
