"""Finding the column names and the first row of data among titles, comments and units."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from backfold.data.numbers import to_number
from backfold.data.tables.axis import is_axis, is_even
from backfold.data.tables.spelling import Kind, is_unit, is_value, kind_of, to_text
from backfold.errors import InputError

_SETTING = re.compile(r"[\w\s.:]+=").match
_WIDE = r"\s{2,}|\t"
_AFTER_UNIT = r"(?<=[)\]])\s(?![(\[@])"
# "gap (nm)" is one name, and so is "peak height" between wider gaps. A name that is too long for its column leaves a
# single space before the next, which then follows a unit or starts with a capital.
_GAPS = (
    r"\s+(?![\s(\[])",
    _WIDE,
    r"\s*[,;]\s*(?![^()]*\))",
    rf"{_WIDE}|{_AFTER_UNIT}",
    rf"{_WIDE}|{_AFTER_UNIT}|(?<=[a-z\d])\s(?=[A-Z][a-z])",
    rf"{_WIDE}|(?<=\d)\s(?![(\[])",
    "$^",
)


class Row(NamedTuple):
    """One line of a file, or one row of a sheet."""

    line: int
    cells: list[str]
    comment: bool = False
    loose: str | None = None
    """The line's text, where spaces may part the cells, so that a header can be split in other ways."""

    @property
    def text(self) -> str:
        return (self.loose or "; ".join(_filled(self.cells))).strip()


class _Shape(NamedTuple):
    """What the rows of data look like."""

    numeric: list[int]
    used: int
    """The number of cells up to the last that is ever filled."""
    length: int


@dataclass(frozen=True)
class Header:
    """What stands above the data, and the columns that it leads to expect."""

    above: Sequence[Row]
    width: int
    shape: _Shape = field(default_factory=lambda: _Shape([], 0, 0))
    names: list[str] | None = None
    row: Row | None = None
    """The row that gave the names."""

    @property
    def numeric(self) -> list[int]:
        return self.shape.numeric

    def names_in(self, row: Row) -> list[str] | None:
        """The names in a later row, if it is the header of another block."""
        if self.row and row.cells == self.row.cells:
            return self.names
        if not self.row or row.cells[:1] != self.row.cells[:1] or not (names := _fitted(row, self.shape)):
            return None
        fits = len(names) <= self.width and _labels(names) == len(names) and names[0] == (self.names or [])[0]
        return names + [""] * (self.width - len(names)) if fits else None


def find_header(rows: Sequence[Row], header: str | None, ranges: bool) -> Header:
    """Every row under the header is data, but for a row of units. A header of numbers is found later."""
    filled = [i for i, row in enumerate(rows) if _filled(row.cells) and not row.comment]
    valued = _without_details(rows, [i for i in filled if any(map(is_value, rows[i].cells))], filled)
    if not filled or not _trimmed(rows[filled[0]].cells):
        raise InputError("It holds no table; check that it was saved whole.")
    if not valued:
        names = _trimmed(rows[filled[0]].cells)
        return Header(rows[: filled[0] + 1], len(names), names=names, row=rows[filled[0]])

    _refuse_wrapped([rows[i] for i in valued])
    weights: Counter[int] = Counter()
    for i in valued:
        weights[len(rows[i].cells)] += sum(map(is_value, rows[i].cells)) ** 3 // len(rows[i].cells) + 1
    length = max(reversed(weights), key=weights.__getitem__)
    body = [i for i in valued if len(rows[i].cells) == length]
    columns = zip(*(rows[i].cells for i in body[-50:]), strict=True)
    numeric = [j for j, cells in enumerate(columns) if sum(map(is_value, cells)) >= max(1, _words(cells))]
    first = next((i for i in body if not _labels([rows[i].cells[j] for j in numeric])), len(rows))
    shape = _Shape(numeric, max(len(_trimmed(rows[i].cells)) for i in body), length)

    if header != "no" and (found := _best_names(rows[: min(first, body[-1])], shape, header)):
        at, names = found
        end, below = at, [i for i in filled if i > at][:2]
        while below and _is_units(rows[below[0]].cells, numeric, strict=ranges):
            end = below.pop(0)
        # A wider row further down is an error; cells that a spreadsheet padded are not.
        width = max(len(names), length if shape.used > len(names) else 0)
        names = _told_apart(
            names + [""] * (width - len(names)), rows[max(at - 1, 0)].cells, rows[min(at + 1, end)].cells
        )
        return Header(rows[: end + 1], width, shape, names, rows[at])

    start = next((i for i in valued if i >= first or _is_data(rows[i], rows[body[-1]])), body[0])
    if header != "no" and start - 1 in filled:
        counted = [rows[i].cells[0].strip() for i in body[:3]] in (["0", "1", "2"], ["1", "2", "3"])
        indexed = counted and len(rows[start - 1].cells) == length - 1
        _refuse_misfit(rows[start - 1], rows[body[0]], strict=ranges or indexed)
    if all(max(len(row.cells), 1) == length and not row.comment and not _filled(row.cells) for row in rows[:start]):
        start = 0  # failed runs come first
    return Header(rows[:start], length, shape)


def _filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _words(cells: Sequence[str]) -> int:
    return sum(kind_of(cell) is Kind.WORD for cell in cells)


def _labels(cells: Sequence[str]) -> int:
    """The number of cells that are no data, though they may be names: gap, or 400 nm."""
    return sum(kind_of(cell) in (Kind.WORD, Kind.QUANTITY) for cell in cells)


def _trimmed(cells: Sequence[str]) -> list[str]:
    last = max((j for j, cell in enumerate(cells) if cell.strip()), default=-1)
    return [to_text(cell) for cell in cells[: last + 1]]


def _refuse_wrapped(rows: Sequence[Row]) -> None:
    lengths = [len(row.cells) for row in rows if all(map(is_value, row.cells))]
    for period in range(2, len(lengths) // 2 + 1):
        if lengths[period:] == lengths[:-period] and lengths[0] == max(lengths) > lengths[period - 1]:
            raise InputError(
                f"Each row is wrapped over {period} lines, as in a Touchstone file of three or more ports; "
                "export it as CSV, or put each row on one line."
            )


def carried[T](items: Iterable[T]) -> list[T]:
    """Each item, or where it is empty the last that was not."""
    filled: list[T] = []
    for item in items:
        filled.append(item or (filled or [item])[-1])
    return filled


def _told_apart(names: list[str], above: list[str], below: list[str]) -> list[str]:
    """Names that repeat or are missing, joined with the header's other row. A group spans the blanks after it."""
    for upper, lower in (above, names), (names, below):
        groups = carried([*map(to_text, upper), *[""] * len(names)])
        joined = [" ".join(dict.fromkeys([g, to_text(n)])).strip() for g, n in zip(groups, lower, strict=False)]
        spanned = any(
            own.strip() and not name and group for own, name, group in zip(lower, names, groups, strict=False)
        )
        if (spanned or len(set(_filled(names))) < len(_filled(names))) and len(set(joined)) == len(joined) >= len(
            names
        ):
            return joined[: len(names)]
    return names


def _without_details(rows: Sequence[Row], valued: list[int], filled: list[int]) -> list[int]:
    """Leave out lines such as "Runs, 500" that stand above a wider row of names, or apart from it."""
    widest = 0
    for i in filled:
        cells = _filled(rows[i].cells)
        if i in valued:
            if not _words(cells[:1]) or len(cells) > 2:
                break
            widest = len(cells)
        elif widest and _words(cells) >= widest + (i - 1 in filled) and i < valued[-1]:
            return [j for j in valued if j > i]
    return valued


def _best_names(rows: Sequence[Row], shape: _Shape, header: str | None) -> tuple[int, list[str]] | None:
    """Of the rows that could name the columns, the likeliest: groups and units repeat, names do not."""
    options = {
        i: names
        for i, row in enumerate(rows)
        if _filled(row.cells)
        and (names := _fitted(row, shape))
        and (row.comment or _labels([names[j] for j in shape.numeric if j < len(names)]))
        and _reads_as_names(names, row.comment, header == "yes")
    }

    def likelihood(i: int) -> tuple[int, ...]:
        row, names = rows[i], options[i]
        follows = i - 1 in options and (row.comment or not rows[i - 1].comment or len(_filled(names)) > 1)
        units = follows and all(map(is_unit, _filled(names)))
        second = follows and row.loose is None and len(names) > 2
        return (
            not units,
            len(set(names)),
            -sum("=" in name for name in names),
            -sum(map(is_value, names)),
            not row.comment,
            not second,
            i,
        )

    return max(options.items(), key=lambda option: likelihood(option[0]), default=None)


def _fitted(row: Row, shape: _Shape) -> list[str] | None:
    """The row's cells, if they can be split so that most columns of numbers get one."""
    if row.loose is None:
        splits, least = [row.cells] * (len(row.cells) >= shape.used), 0
    else:
        splits, least = [row.cells, *(re.split(gap, row.loose.strip()) for gap in _GAPS)], shape.used
    for names in map(_trimmed, splits):
        setting = row.loose is not None and any(name == "=" or name.endswith(":") for name in names)
        setting |= all(map(_SETTING, names if row.loose is None else names[:1]))
        named = sum(j < len(names) and (j == 0 or names[j] != "") for j in shape.numeric)
        if least <= len(names) <= shape.length and 3 * named > 2 * len(shape.numeric) and not setting:
            return names
    return None


def _reads_as_names(names: list[str], comment: bool, promised: bool) -> bool:
    """Words, with numbers among them only as an axis would have them."""
    numbers = [number for name in names if (number := to_number(name)) is not None]
    if comment and len(set(names)) < len(names):
        return False
    if not _labels(names):
        return comment and len(numbers) >= 8 and is_even(numbers)
    runs = [list(run) for is_number, run in groupby(names, key=is_value) if is_number]
    return promised or len(numbers) <= _labels(names) or (min(map(len, runs)) > 1 and _are_axes(numbers))


def _are_axes(numbers: list[float]) -> bool:
    """One axis, or the same axis several times over."""
    axis = list(dict.fromkeys(numbers))
    return is_axis(axis) and (len(axis) > 2 or axis[0] < axis[-1]) and numbers == axis * (len(numbers) // len(axis))


def _is_units(cells: list[str], numeric: list[int], strict: bool) -> bool:
    under = _filled([cells[j] for j in numeric if j < len(cells)])
    if under and not "".join(cells).strip("-: "):
        return True
    # Neither a target nor a run with a label and a slip may pass for units.
    if strict or any(map(is_value, cells)) or _words(cells) > _words(under):
        return _words(under) > 0 and all(map(is_unit, under))
    return _words(under) > 0


def _is_data(row: Row, usual: Row) -> bool:
    """Whether a row above the first clean one is damaged data, rather than a title or a count of rows."""
    cells, usual_cells = _filled(row.cells), _filled(usual.cells)
    if not _words(cells):
        return not (row.loose and all(map(str.isdecimal, cells)) and not all(map(str.isdecimal, usual_cells)))
    alike = len(row.cells) == len(usual.cells) and 2 * len(cells) > len(usual_cells) and "=" not in cells
    return alike and 2 * _words(cells) <= len(cells)


def _refuse_misfit(above: Row, first: Row, strict: bool) -> None:
    """Names that do not fit the data must not pass for a title: the columns may have shifted."""
    names = _filled(above.cells)
    if (
        len(names) > 1
        and not any(map(is_value, names))
        and not all(map(_SETTING, names))
        and (above.loose is None or strict)
    ):
        raise InputError(
            f"Line {above.line} has {len(names)} names but line {first.line} has {len(first.cells)} cells; "
            "give each column one name, and quote numbers that hold commas (--header no if it is a title)."
        )
