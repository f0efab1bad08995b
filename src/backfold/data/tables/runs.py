"""Reading simulation runs: the parameters x and the outputs y."""

from collections.abc import Sequence

import pandas as pd

from backfold.data.columns import select_columns
from backfold.data.files import PathLike
from backfold.data.tables.layout import AUTOMATIC, Layout
from backfold.data.tables.read import read_table


def read_runs(
    paths: Sequence[PathLike], x: str | None = None, y: str | None = None, layout: Layout = AUTOMATIC
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The runs in one file or two."""
    tables = [read_table(path, layout) for path in paths]
    if len(tables) == 1:
        names = [str(name) for name in tables[0].columns]
        table = tables[0].set_axis(names, axis=1)
        xs = select_columns(names, x or "")
        return table[xs], table[select_columns(names, y) if y else [n for n in names if n not in xs]]
    for table, letter in zip(tables, "xy", strict=True):
        if isinstance(table.columns, pd.RangeIndex):
            table.columns = pd.Index([f"{letter}{i + 1}" for i in table.columns])
    return tables[0], tables[1]
