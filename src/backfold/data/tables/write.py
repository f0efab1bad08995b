"""Writing a table: exactly, atomically, and with text that stays text in a spreadsheet."""

import math
import re
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from backfold.data.files import PathLike, atomic, check_output
from backfold.data.numbers import IN_DOUBT, NUMBER
from backfold.data.tables.spelling import SUMMARY, Kind, has_guard, kind_of
from backfold.errors import InputError, listing

_BATCH_CELLS = 1_000_000
_SHEET_ROWS, _SHEET_COLUMNS = 1_048_575, 16_384


def check_table_output(path: PathLike | None, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any long work, an output that cannot be written, is an input, or has no known suffix."""
    check_output(path, inputs)
    if path is not None:
        _writer(path)


def write_table(frame: pd.DataFrame, path: PathLike | None) -> None:
    """Write a table in the format of the path's suffix, or as CSV to standard output, without its index.

    Numbers, complex ones too, and labels read back as they are.
    """
    frame = frame.infer_objects() if any(dtype == np.dtype(object) for dtype in frame.dtypes) else frame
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
    return [] if isinstance(frame.columns, pd.RangeIndex) else [_escaped(str(name)) for name in frame.columns]


def _is_numeric(dtype: Any) -> bool:
    return dtype.kind in "iuf"


def _escaped(text: str) -> str:
    """Text that the reader would take an apostrophe from gets another."""
    return f"'{text}" if has_guard(text) or re.match(r"[#%]\s", text) else text


def _as_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """For formats without types: real numbers, and other columns as the text that reads back as them."""
    if all(map(_is_numeric, frame.dtypes)):
        return frame
    columns = [column if _is_numeric(column.dtype) else _labels(column) for _, column in frame.items()]
    return pd.concat(columns, axis=1, ignore_index=True)


def _labels(column: pd.Series) -> pd.Series:
    """A label that would pass for something else, such as 1.10, NA or 1T, follows an apostrophe."""
    if column.dtype.kind == "c":
        return column.map(lambda number: f"({number.real}{number.imag:+}j)", na_action="ignore").astype(object)
    counts = column.astype(object).value_counts()
    kinds = {label: kind_of(str(label)) for label in counts.index}
    has_words, singles = Kind.WORD in kinds.values(), (counts == 1).sum()

    def spelled(label: Any, count: int) -> Any:
        kind, text = kinds[label], str(label)
        if isinstance(label, Real) and not has_words:  # a target's value among its ranges
            return label
        safe = kind in (Kind.WORD, Kind.RANGE) or (kind is Kind.GAP and has_words) or not text.strip()
        return _escaped(text) if safe and not (SUMMARY.fullmatch(text) and count <= singles) else f"'{text}"

    return column.astype(object).map({label: spelled(label, count) for label, count in counts.items()}).astype(object)


def _text(frame: pd.DataFrame, separator: str) -> Iterator[str]:
    if names := _names(frame):
        yield separator.join(map(_quoted, names)) + "\n"
    frame = _as_cells(frame)
    step = max(_BATCH_CELLS // max(frame.shape[1], 1), 1000)
    for start in range(0, len(frame), step):
        cells = [
            _spelled(column, separator != "," or frame.shape[1] == 1)
            for _, column in frame.iloc[start : start + step].items()
        ]
        lines = pc.binary_join_element_wise(*cells, separator, null_handling="replace")
        # A row of empty cells would be taken for spacing.
        empty = separator * (len(cells) - 1)
        lines = pc.if_else(pc.equal(lines, empty), separator.join(["NaN"] * len(cells)), lines)
        yield "\n".join(lines.to_pylist()) + "\n"


def _spelled(column: pd.Series, points_may_group: bool) -> Any:
    if _is_numeric(column.dtype):
        digits = pc.cast(pa.array(column), pa.string())  # the shortest that read back exactly
        # Beside 522, the reader would ask about 1.891.
        doubtful = points_may_group and (column % 1 == 0).any()
        return pc.replace_substring_regex(digits, f"^({IN_DOUBT['point']})$", r"\10") if doubtful else digits
    codes, labels = pd.factorize(column)
    return pa.array([_quoted(str(label)) for label in labels], pa.string()).take(pa.array(codes, mask=codes < 0))


def _quoted(text: str) -> str:
    if re.match(r"\s*[=+\-@]", text) and not re.fullmatch(NUMBER["point"], text):
        text = f"'{text}"  # so that a spreadsheet does not run it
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
                sheet.write_string(0, j, name)
            for i, row in enumerate(_as_cells(frame).itertuples(index=False, name=None), start=bool(names)):
                for j, cell in [(j, cell) for j, cell in enumerate(row) if not pd.isna(cell)] or [(0, "NaN")]:
                    if isinstance(cell, int | float) and not isinstance(cell, bool) and math.isfinite(cell):
                        sheet.write_number(int(i), j, _Exact(cell))
                    else:
                        sheet.write_string(int(i), j, str(cell))
    except xlsxwriter.exceptions.FileCreateError as error:
        raise OSError(str(error)) from error


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    import pyarrow.parquet as pq

    def typed(column: pd.Series) -> Any:
        if column.dtype.kind == "c":
            values = column.to_numpy()
            return pa.StructArray.from_arrays([values.real, values.imag], ["real", "imag"])
        return pa.array(column.astype("str") if column.dtype.kind == "O" else column)

    with path.open("wb") as file:
        pq.write_table(pa.table({str(name): typed(column) for name, column in frame.items()}), file)


def _write_npz(frame: pd.DataFrame, path: Path) -> None:
    # np.savez takes names as keywords, so a column called "file" would break it.
    with zipfile.ZipFile(path, "w") as archive:
        for name, column in frame.items():
            plain = column.dtype.kind in "biufc"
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
