"""Reading a table from any file."""

import pandas as pd

from backfold.data.files import PathLike
from backfold.data.tables.layout import AUTOMATIC, Layout
from backfold.notes import note


def read_table(path: PathLike, layout: Layout = AUTOMATIC, *, ranges: bool = False) -> pd.DataFrame:
    """The table in a file."""
    with open(path) as file:
        first = file.readline()
    separator = "," if "," in first else r"\s+"
    named = any(c.isalpha() and c not in "eE" for c in first)
    frame = pd.read_csv(path, sep=separator, header=0 if named else None, float_precision="round_trip")
    frame = frame.astype({name: float for name in frame.select_dtypes("number")})
    if not named:
        frame.columns = pd.RangeIndex(frame.shape[1])
    note(f"Read {path}: {len(frame):,} rows, {frame.shape[1]} columns.")
    return frame
