"""Writing a table: exactly, atomically, and with text that stays text in a spreadsheet."""

import math
import re
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from backfold.data.files import PathLike, atomic, check_output
from backfold.data.tables.spelling import guard, keep_apostrophe
from backfold.errors import InputError, listing

_BATCH_CELLS = 1_000_000
_SHEET_ROWS, _SHEET_COLUMNS = 1_048_575, 16_384


def check_table_output(path: PathLike | None, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any long work, an output that cannot be written, is an input, or has no known suffix."""
    check_output(path, inputs)
    if path is not None:
        _writer(path)


def write_table(frame: pd.DataFrame, path: PathLike | None) -> None:
    """Write a table in the format of the path's suffix, or as CSV to standard output, without its index."""
    if path is None:
        sys.stdout.writelines(_text(frame, ","))
        return
    write = _writer(path)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise InputError(f"Cannot write {path}: several columns are named {listing(repeated)}; rename them.")
    with atomic(path) as scratch:
        write(frame, scratch)


def _writer(path: PathLike) -> Callable[[pd.DataFrame, Path], None]:
    if (suffix := Path(path).suffix.lower()) not in _WRITERS:
        raise InputError(f"Cannot tell the format of {path}; end its name with {listing(_WRITERS)}.")
    return _WRITERS[suffix]


def _names(frame: pd.DataFrame) -> list[str]:
    return [] if isinstance(frame.columns, pd.RangeIndex) else [str(name) for name in frame.columns]


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _text(frame: pd.DataFrame, separator: str) -> Iterator[str]:
    if names := _names(frame):
        yield separator.join(map(_quoted, names)) + "\n"
    step = max(_BATCH_CELLS // max(frame.shape[1], 1), 1000)
    for start in range(0, len(frame), step):
        cells = [_spelled(column) for _, column in frame.iloc[start : start + step].items()]
        lines = pc.binary_join_element_wise(*cells, separator, null_handling="replace")
        # A row of empty cells would be taken for spacing.
        empty = separator * (len(cells) - 1)
        lines = pc.if_else(pc.equal(lines, empty), separator.join(["NaN"] * len(cells)), lines)
        yield "\n".join(lines.to_pylist()) + "\n"


def _spelled(column: pd.Series) -> Any:
    if _is_numeric(column):
        return pc.cast(pa.array(column), pa.string())  # the shortest digits that read back exactly
    codes, labels = pd.factorize(column)
    return pa.array([_quoted(str(label)) for label in labels], pa.string()).take(pa.array(codes, mask=codes < 0))


def _quoted(text: str) -> str:
    text = guard(text)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[\s,;|"]|^[#%!/`]|^sep=', text) else text


def _write_text(separator: str, frame: pd.DataFrame, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(_text(frame, separator))


class _Exact(float):
    """XlsxWriter formats numbers to 16 digits, one short of what a float64 needs."""

    def __format__(self, spec: str) -> str:
        return repr(float(self))


def _write_workbook(frame: pd.DataFrame, path: Path) -> None:
    import xlsxwriter

    if len(frame) > _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
        raise InputError(
            f"A sheet holds {_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} columns, and this table is "
            f"{len(frame):,} by {frame.shape[1]:,}; write .csv or .parquet."
        )
    names = _names(frame)
    try:
        with xlsxwriter.Workbook(path, {"constant_memory": True, "use_zip64": True}) as book:
            sheet = book.add_worksheet()
            for j, name in enumerate(names):
                sheet.write_string(0, j, keep_apostrophe(name))
            for i, row in enumerate(frame.itertuples(index=False, name=None), start=bool(names)):
                for j, cell in [(j, cell) for j, cell in enumerate(row) if not pd.isna(cell)] or [(0, "NaN")]:
                    if isinstance(cell, int | float) and not isinstance(cell, bool) and math.isfinite(cell):
                        sheet.write_number(int(i), j, _Exact(cell))
                    else:
                        sheet.write_string(int(i), j, keep_apostrophe(str(cell)))
    except xlsxwriter.exceptions.FileCreateError as error:
        raise OSError(str(error)) from error


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    mixed = {name: "str" for name, dtype in frame.dtypes.items() if dtype == np.dtype(object)}
    frame.astype(mixed).rename(columns=str).to_parquet(path, index=False)


def _write_npz(frame: pd.DataFrame, path: Path) -> None:
    # np.savez takes names as keywords, so a column called "file" would break it.
    with zipfile.ZipFile(path, "w") as archive:
        for name, column in frame.items():
            plain = _is_numeric(column) or column.dtype == bool
            values = column.to_numpy() if plain else column.astype("str").fillna("").to_numpy(dtype=str)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as part:
                np.lib.format.write_array(part, values, allow_pickle=False)


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    ".csv": partial(_write_text, ","),
    ".tsv": partial(_write_text, "\t"),
    ".txt": partial(_write_text, "\t"),
    ".dat": partial(_write_text, "\t"),
    ".xlsx": _write_workbook,
    ".parquet": _write_parquet,
    ".npz": _write_npz,
}
