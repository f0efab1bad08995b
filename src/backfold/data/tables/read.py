"""Reading a table from any file."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from backfold.data.columns import match_name
from backfold.data.declarations import attach_from_journal
from backfold.data.files import PathLike
from backfold.data.tables import binary, workbook
from backfold.data.tables.arrays import read_arrays
from backfold.data.tables.layout import AUTOMATIC, Layout
from backfold.data.tables.limits import MOST_BYTES, check_limit
from backfold.data.tables.rows import read_rows
from backfold.data.tables.spelling import to_name
from backfold.data.tables.sweep import as_rows
from backfold.data.tables.table import Table
from backfold.data.tables.text import TextFile
from backfold.errors import InputError
from backfold.notes import BackfoldWarning


def read_table(
    path: PathLike, layout: Layout = AUTOMATIC, *, ranges: bool = False, expected: Iterable[str] = ()
) -> pd.DataFrame:
    """The table in a text file, a workbook, or a Parquet, NumPy, MATLAB or HDF5 file.

    Numbers are float64 or complex128, text is str, and missing values are NaN. A table without a header has a
    RangeIndex as its columns. The settings of a sweep's blocks are the first columns. With `ranges`, the table holds
    targets: cells such as ">=0.9" come through as str, and a row of empty cells keeps its place. `expected` are names
    that the columns may have, such as a model's outputs. They settle whether a first row of numbers is a header, and
    where they are the points of a curve, a curve that runs down the file becomes one row.
    """
    expected = list(expected)
    with reading(path) as file:
        table = load(file, layout, ranges)
        if layout.header is None and _starts_with_names(table, expected):
            table = table.with_first_row_as_names()
        if layout.runs_in is None and (rows := as_rows(table.frame, table.settings, expected)) is not None:
            table = replace(table, frame=rows, gaps=(), unclear=False, settings=()).remark("each curve is one row")
        table = table.with_gaps() if ranges else table
        table.announce(str(path))
    frame = table.frame.reset_index(drop=True)
    attach_from_journal(frame, path)
    return frame


def read_columns(path: PathLike, layout: Layout = AUTOMATIC) -> pd.DataFrame:
    """A file's own columns, for a caller that tells blocks apart itself. A complex G becomes G_re and G_im."""
    with reading(path) as file:
        table = load(file, layout).without_settings()
        table.announce(str(path))
    columns: dict[object, object] = {}
    for name, column in table.frame.items():
        values = column.to_numpy()
        columns |= {f"{name}_re": values.real, f"{name}_im": values.imag} if values.dtype == complex else {name: values}
    frame = pd.DataFrame(columns)
    return frame if table.named else frame.set_axis(range(frame.shape[1]), axis=1)


def _starts_with_names(table: Table, expected: list[str]) -> bool:
    if table.named or len(table.frame) < 2:
        return False
    found = [match_name(to_name(cell), expected) for cell in table.frame.iloc[0]]
    return all(found) and len(set(found)) == len(found)


def load(path: Path, layout: Layout, ranges: bool = False) -> Table:
    """The table in a file, doubts and all."""
    suffix = path.suffix.lower()
    if suffix in binary.OPENERS:
        return read_arrays(path, layout, ranges)
    if suffix in workbook.SUFFIXES:
        name, rows = workbook.read_sheet(path, layout.sheet)
        return read_rows(rows, layout, ranges).remark(f"sheet {name}")
    with closing(TextFile(path, layout.decimal)) as text:
        table = read_rows(text.rows(), layout, ranges, text)
    return table.remark(text.description) if table.frame.shape[1] > 1 else table


@contextmanager
def reading(path: PathLike) -> Iterator[Path]:
    """Turn whatever goes wrong with a file into one line that names it."""
    file = Path(path)
    try:
        if not file.is_file():
            problem = "It is not an ordinary file" if file.exists() else "There is no such file"
            raise InputError(f"{problem}; check the name.")
        check_limit(file.stat().st_size, MOST_BYTES, "bytes")
        yield file
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except MemoryError as error:
        raise InputError(f"{path}: It does not fit in memory; use a part of it.") from error
    except UnicodeError as error:
        raise InputError(f"{path}: It mixes text encodings; save it again as UTF-8.") from error
    except BackfoldWarning:  # which the user has turned into an error
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        reason = " ".join(str(getattr(error, "strerror", None) or error).split())[:200]
        raise InputError(f"{path}: It cannot be read ({reason}); check its suffix, or save it again.") from error
