"""Rows of cells, from text or from a sheet, to a table."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from backfold.data.tables.axis import numbers_header
from backfold.data.tables.blocks import with_blocks
from backfold.data.tables.grid import Stretch, gather
from backfold.data.tables.header import Header, Row, find_header
from backfold.data.tables.layout import Layout
from backfold.data.tables.settings import settings_in, without_settings
from backfold.data.tables.spelling import Kind, is_value, kind_of
from backfold.data.tables.table import Table
from backfold.data.tables.text import LAST_ROWS, TextFile
from backfold.errors import InputError, listing

_STARTS_AS_NUMBER = re.compile(r"\s*[+-]?\.?\d").match


def read_rows(rows: Iterator[Row], layout: Layout, ranges: bool, text: TextFile | None = None) -> Table:
    """The table among the rows of a sheet, or among those of `text`."""
    head, turned = _head(rows), layout.runs_in == "columns"
    if turned:
        width = max((len(row.cells) for row in head if not row.comment and _has_value(row)), default=1)
        start = next((i for i, row in enumerate(head) if _spans(row, width)), 0)
        header = Header(head[:start], max(len(head[start].cells), 1) if head else 1)
    else:
        header = find_header(head, layout.header, ranges)
    body = _Body(header, text, strict=ranges or turned)
    data = body.rows(chain(head[len(header.above) :], text.rest(header) if text else rows))
    # A sheet's numbers have a type, and between commas a point is always decimal.
    grid = gather(data, header.width, layout.decimal, points_may_group=text is not None and text.separator != ",")
    if sum(bool(row.text) for row in header.above if not row.comment) > bool(header.names) and len(grid.lines):
        body.remarks.append(f"data starts on line {grid.lines[0]}")
    # Words with wide gaps between them, just above the data, were meant as names.
    above = header.above[-1] if header.above and not (header.names or turned or layout.header) else Row(0, [])
    if re.search(r"\S\s{2,}\w", above.text) and not re.search("[:=]", above.text) and not _has_value(above):
        body.warnings.append(
            f"Line {above.line} does not split into {header.width} names; put two spaces between them."
        )
    if turned and len(grid.lines):
        grid, body.gaps = grid.transposed(), []
        header = find_header([Row(i + 1, row) for i, row in enumerate(grid.top(20))], layout.header, ranges)
        grid = grid.without(range(len(header.above)))
        body.remarks.append("one run per column")
    if not len(grid.lines):
        raise InputError("It has no rows of data under its header; check that it was saved whole.")
    if summaries := grid.summaries():
        grid = grid.without(list(summaries))
        body.warnings.append(f"Left out the rows that sum up the others: {listing(summaries.values())}.")

    table = Table(grid.to_frame(header.names, ranges), tuple(body.remarks), tuple(body.warnings), tuple(body.gaps))
    if header.names is None:
        table = _without_names(table, layout.header, ranges)
    elif layout.header is None and grid.numbers[0, 0] != 0 and numbers_header(table.frame) == "yes":
        raise InputError(
            f"Line {grid.lines[0]} reads like a second header; keep one row of names, "
            "or say --header yes if this line is data."
        )
    else:
        table = table.with_names(header.names + [""] * (table.frame.shape[1] - len(header.names)))
    return table if turned else with_blocks(table, header, body.between, body.blanks, grid.decimal)


def _without_names(table: Table, header: str | None, ranges: bool) -> Table:
    frame = table.frame
    # Empty margins go, unless they may be targets left open; a trailing separator is not told from those.
    filled = frame.columns[frame.notna().any()] if frame.iloc[0, [0, -1]].isna().any() else frame.columns
    if len(filled) and not ranges:
        frame = frame.loc[:, filled[0] : filled[-1]]
    table = replace(table, frame=frame.set_axis(range(frame.shape[1]), axis=1))
    if header is None:
        # An empty corner above a column of row numbers is how pandas writes a header of numbers.
        corner = len(frame) > 1 and frame.iloc[:1, 0].isna().all() and frame.iloc[0, 1:].notna().all()
        if corner and frame.iloc[1:, 0].tolist() == list(range(len(frame) - 1)) and frame.shape[1] > 1:
            return table.with_first_row_as_names()
        header = numbers_header(frame)
    return table.with_first_row_as_names() if header == "yes" else replace(table, unclear=header == "unclear")


def _head(rows: Iterator[Row]) -> list[Row]:
    """Enough rows to show where the data starts."""
    head: list[Row] = []
    count = cells = 0
    for row in rows:
        head.append(row)
        if not row.comment and _has_value(row):
            count, cells = count + 1, cells + len(row.cells)
        if count >= 200 or (count >= 4 and cells > 5000) or len(head) >= 5000:
            break
    return head


def _has_value(row: Row) -> bool:
    return any(map(is_value, row.cells))


def _spans(row: Row, width: int) -> bool:
    return not row.comment and 2 * sum(bool(cell.strip()) for cell in row.cells) > width


class _Body:
    """Passes on the rows of data, all of one width, and keeps account of the other rows."""

    def __init__(self, header: Header, text: TextFile | None, strict: bool) -> None:
        self.header, self.text, self.strict = header, text, strict
        self.between: list[Row] = []  # comments, and the headings of blocks
        self.blanks: list[int] = []
        self.gaps: list[int] = []  # the blank lines that may be a run
        self.remarks: list[str] = []
        self.warnings: list[str] = []
        self._above = {tuple(row.cells) for row in header.above if not row.comment or row is header.row}

    def rows(self, rows: Iterable[Row | Stretch]) -> Iterator[tuple[int, list[str]] | Stretch]:
        width = self.header.width
        recent: deque[Row] = deque(maxlen=LAST_ROWS)
        commented: list[tuple[int, str]] = []
        for row in rows:
            cells = row.cells
            if isinstance(row, Stretch):
                yield row
            elif row.comment:
                if len(cells) == width and 2 * sum(map(is_value, cells)) > width and not settings_in(row.text):
                    commented.append((row.line, cells[0]))
                else:
                    self.between.append(row)
            elif not (cells and (cells[0].strip() or "".join(cells).strip())):
                self.blanks.append(row.line)
                if len(cells) > 1 or width == 1:
                    self.gaps.append(row.line)
            elif not _STARTS_AS_NUMBER(cells[0]) and self._is_heading(row):
                self.between.append(row)
            elif len(cells) == width or (len(cells) > width and not "".join(cells[width:]).strip()):
                recent.append(row)
                yield row.line, cells if len(cells) == width else cells[:width]
            elif len(cells) < width and recent and self._is_unfinished(row) and not self.strict:
                self.warnings.append(f"Line {row.line} is cut off and was left out.")
            else:
                raise InputError(
                    f"Line {row.line} has {len(cells)} cells where the table has {width}; correct it "
                    "(write NaN for a missing value), or start it with # if it is not data."
                )
        if commented:
            self.remarks.append(f"commented rows left out: {len(commented)}")
            if commented[0][1].isdecimal() and all(kind_of(row.cells[0]) is Kind.WORD for row in recent):
                raise InputError(
                    f"Line {commented[0][0]} starts like a comment; put its label in quotes, or delete it."
                )
        if len(recent) > 2 and self._is_unfinished(recent[-1]) and _is_cut(*(r.cells[-1] for r in reversed(recent))):
            raise InputError(
                f"Line {recent[-1].line} seems cut off within {recent[-1].cells[-1].strip()}; delete the line, "
                "or end it with a line break if it is whole."
            )

    def _is_heading(self, row: Row) -> bool:
        """Whether a row is a header or its title again, a rule under it, or a line of settings."""
        if tuple(row.cells) in self._above or self.header.names_in(row):
            return True
        if len(row.cells) == self.header.width and (0 not in self.header.numeric or is_value(row.cells[0])):
            return False
        if not settings_in(row.text):
            return bool(re.fullmatch(r"[-=]{4}[-=\s;]*", row.text))
        # Beside its settings a heading may give its number, as in "Run 3: w=1", but it holds no data.
        return not _has_value(row) or (
            row.loose is not None and sum(map(is_value, without_settings(row.text).split())) < 2
        )

    def _is_unfinished(self, row: Row) -> bool:
        return self.text is not None and row.line == self.text.unfinished_line


def _is_cut(cell: str, *above: str) -> bool:
    """Whether a number stops short of the form that all those above it share, as 1.25e-0 does."""
    own, *others = (re.sub(r"\d", "0", text.strip().lstrip("+-0123456789")) for text in [cell, *above])
    if not is_value(cell) or not all(other.startswith(own) and other != own for other in others):
        return False
    exponents = all(re.search("[eEdD]", other) for other in others)
    return exponents or (len(others) >= 10 and min(map(len, others)) > len(own) + 1)
