"""The sheets of a workbook as rows of cells."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import dropwhile, islice
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook, MergedCellsNotSupported, SheetTypeEnum, SheetVisibleEnum

from backfold.data.columns import match_name
from backfold.data.tables.header import Row
from backfold.data.tables.limits import MOST_WORKBOOK_CELLS, check_limit
from backfold.data.tables.spelling import is_value, to_name
from backfold.errors import InputError, listing

SUFFIXES = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
_FILLED = re.compile(rb'[<:]C(?: [^>]*?)? R="([A-Z]{1,9})(\d{1,18})"[^>]*(?<!/)>(?!</)')


def read_sheet(path: Path, wanted: str | None) -> tuple[str, Iterator[Row]]:
    """The name and rows of the wanted sheet, or of the only one that holds a table of numbers."""
    _check_size(path)
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        get = partial(book.get_sheet_by_name, load_merged_cells=path.suffix.lower() != ".ods")
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        names = [sheet.name for sheet in sheets]
        if wanted is not None:
            if (name := match_name(wanted, names)) is None:
                raise InputError(f"It has no sheet {wanted!r}; choose --sheet from {listing(names)}.")
            return name, _rows(get(name))
        shown = {s.name: get(s.name) for s in sheets if s.visible == SheetVisibleEnum.Visible}
    tables = [name for name, sheet in shown.items() if _has_numbers(sheet)] or list(shown)[:1]
    if len(tables) != 1:
        raise InputError(f"It has several sheets; choose one with --sheet: {listing(tables or names)}.")
    return tables[0], _rows(shown[tables[0]])


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    # A cell that is merged down over several rows holds for each of them.
    merged = defaultdict(list)
    with suppress(MergedCellsNotSupported):
        for (top, left), (bottom, _) in sheet.merged_cell_ranges if sheet.height else ():
            merged[top + 1].append((left - (sheet.start or (0, 0))[1], bottom + 1))
    held: dict[int, tuple[str, int]] = {}
    rows = enumerate(sheet.iter_rows() if sheet.height else (), start=1)
    for line, row in dropwhile(lambda pair: set(pair[1]) <= {""}, rows):
        cells = [to_name(cell) for cell in row]
        held |= {column: (cells[column], last) for column, last in merged.get(line, ()) if 0 <= column < len(cells)}
        for column, (cell, last) in held.items() if any(cells) else ():
            cells[column] = cell if line <= last else cells[column]
        comment = bool(re.match(r"[#%]\s", cells[0]))
        yield Row(line, [cells[0][2:], *cells[1:]] if comment else cells, comment)


def _has_numbers(sheet: CalamineSheet) -> bool:
    return any(is_value(cell) for row in islice(_rows(sheet), 1000) for cell in row.cells)


def _check_size(path: Path) -> None:
    """A sheet is held whole, from A1 to its furthest value, however few cells are filled."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        check_limit(sum(part.file_size for part in archive.infolist()), 50 * MOST_WORKBOOK_CELLS, "bytes")
        for name in archive.namelist():
            rows = columns = 0
            with archive.open(name) as part:
                while piece := part.read(2**22):
                    if filled := _FILLED.findall(piece.upper()):
                        letters, numbers = map(set, zip(*filled, strict=True))
                        rows = max(rows, *map(int, numbers))
                        columns = max(columns, *(sum((c - 64) * 26**i for i, c in enumerate(s[::-1])) for s in letters))
            check_limit(rows * columns, MOST_WORKBOOK_CELLS, "cells in one sheet")
