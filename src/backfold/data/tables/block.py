"""Rows of cells, from text or from a sheet, to a table."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from backfold.data.tables.axis import numbers_header
from backfold.data.tables.grid import gather
from backfold.data.tables.header import Block, Row, find_block
from backfold.data.tables.layout import Layout
from backfold.data.tables.spelling import Kind, is_value, kind_of, to_text
from backfold.data.tables.stretch import Stretch
from backfold.data.tables.table import Table
from backfold.data.tables.text import LAST_ROWS, TextFile
from backfold.errors import InputError

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|mean:?|average:?", re.I)


def read_block(rows: Iterator[Row], layout: Layout, ranges: bool, text: TextFile | None = None) -> Table:
    """The table among the rows of a sheet, or among those of `text`."""
    head = _head(rows)
    if layout.runs_in == "columns":
        width = max((len(row.cells) for row in head if not row.comment and _has_value(row)), default=1)
        start = next((i for i, row in enumerate(head) if _spans(row, width)), 0)
        block = Block(None, start, len(head[start].cells) if head else 1)
    else:
        block = find_block(head, layout.header, ranges)
    body = _Body(block, text, strict=ranges or layout.runs_in == "columns")
    rest = text.rest(block) if text else rows
    grid = gather(body.rows(chain(head[block.start :], rest)), block.width, layout.decimal)
    skipped = [row.line for row in head[: block.start] if not row.comment and "".join(row.cells).strip()]
    if len(skipped) > (block.names is not None) and len(grid.lines):
        body.remarks.append(f"data starts on line {grid.lines[0, 0]}")
    if layout.runs_in == "columns":
        grid, body.gaps = grid.transposed(), []
        block = find_block([Row(i + 1, row) for i, row in enumerate(grid.top(20))], layout.header, ranges)
        grid = grid.below(block.start)
        body.remarks.append("one run per column")
    if not len(grid.lines):
        raise InputError("It has no rows of data under its header; check that it was saved whole.")

    table = Table(grid.to_frame(block.names, ranges), body.remarks, body.gaps)
    if block.names is not None:
        if layout.header is None and grid.numbers[0, 0] != 0 and numbers_header(table.frame) == "yes":
            raise InputError(
                f"Line {grid.lines[0, 0]} reads like a second header; keep one row of names, "
                "or say --header yes if this line is data."
            )
        return table.with_names(block.names + [""] * (table.frame.shape[1] - len(block.names)))
    return _without_names(table, layout.header, ranges)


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

    def __init__(self, block: Block, text: TextFile | None, strict: bool) -> None:
        self.block, self.text, self.strict = block, text, strict
        self.gaps: list[int] = []
        self.remarks: list[str] = []

    def rows(self, rows: Iterable[Row | Stretch]) -> Iterator[tuple[int, list[str]] | Stretch]:
        names, width = self.block.names, self.block.width
        first_name = names[0] if names else None
        recent: deque[Row] = deque(maxlen=LAST_ROWS)
        commented: list[Row] = []
        count = 0
        for row in rows:
            cells = row.cells
            if isinstance(row, Stretch):
                count += len(cells) // width
                yield row
            elif row.comment:
                if len(cells) == width and _has_value(row):
                    commented.append(row._replace(cells=cells[:1], loose=None))
            elif not (cells and (cells[0].strip() or "".join(cells).strip())):
                if len(cells) > 1 or width == 1:
                    self.gaps.append(count)
            elif cells[0] == first_name and [to_text(cell) for cell in cells[:width]] == names:
                continue  # the header again, where files were joined
            elif len(cells) == width or (len(cells) > width and not "".join(cells[width:]).strip()):
                count += 1
                recent.append(row)
                yield row.line, cells if len(cells) == width else cells[:width]
            elif len(cells) < width and count and self._is_unfinished(row) and not self.strict:
                self.remarks.append(f"line {row.line} is cut off and was left out")
            else:
                raise InputError(
                    f"Line {row.line} has {len(cells)} cells where the table has {width}; correct it "
                    "(write NaN for a missing value), or start it with # if it is not data."
                )
        if commented:
            self.remarks.append(f"commented rows left out: {len(commented)}")
            if commented[0].cells[0].isdecimal() and all(kind_of(row.cells[0]) is Kind.WORD for row in recent):
                raise InputError(
                    f"Line {commented[0].line} starts like a comment; put its label in quotes, or delete it."
                )
        if len(recent) > 2:
            self._check_last(*reversed(recent))

    def _is_unfinished(self, row: Row) -> bool:
        return self.text is not None and row.line == self.text.unfinished_line

    def _check_last(self, last: Row, *above: Row) -> None:
        label = next(cell for cell in last.cells if cell.strip()).strip()
        if _TOTAL.fullmatch(label) and not any(label in row.cells for row in above):
            raise InputError(f"Line {last.line} ({label}) sums up the others; delete it, or start it with #.")
        if self._is_unfinished(last) and _is_cut(last.cells[-1], [row.cells[-1] for row in above]):
            raise InputError(
                f"Line {last.line} seems cut off within {last.cells[-1].strip()}; delete the line, "
                "or end it with a line break if it is whole."
            )


def _is_cut(cell: str, above: list[str]) -> bool:
    """Whether a number stops short of the form that all those above it share, as 1.25e-0 does."""
    own, *others = (re.sub(r"\d", "0", text.strip().lstrip("+-0123456789")) for text in [cell, *above])
    if not is_value(cell) or not all(other.startswith(own) and other != own for other in others):
        return False
    exponents = all(re.search("[eEdD]", other) for other in others)
    return exponents or (len(others) >= 10 and min(map(len, others)) > len(own) + 1)
