"""Finding the column names and the first row of data among titles, comments and units."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from backfold.data.tables.spelling import Kind, is_axis, is_unit, is_value, kind_of, to_number, to_text
from backfold.errors import InputError


class Row(NamedTuple):
    """One line of a file, or one row of a sheet."""

    line: int
    cells: list[str]
    comment: bool = False
    loose: str | None = None
    """The line's text, where spaces may part the cells, so that a header can be split in other ways."""


@dataclass(frozen=True)
class Block:
    """Where the data lies among the first rows."""

    names: list[str] | None
    start: int
    width: int


def find_block(rows: Sequence[Row], header: str | None, ranges: bool) -> Block:
    """Every row under the header is data, but for a row of units. A header of numbers is found later."""
    filled = [i for i, row in enumerate(rows) if _filled(row.cells) and not row.comment]
    valued = _without_details(rows, [i for i in filled if any(map(is_value, rows[i].cells))], filled)
    if not filled:
        raise InputError("It holds no table; check that it was saved whole.")
    if not valued:
        names = _trimmed(rows[filled[0]].cells)
        return Block(names, filled[0] + 1, len(names))

    weights: Counter[int] = Counter()
    for i in valued:
        weights[len(rows[i].cells)] += sum(map(is_value, rows[i].cells)) ** 3 // len(rows[i].cells) + 1
    length = max(reversed(weights), key=weights.__getitem__)
    body = [i for i in valued if len(rows[i].cells) == length]
    columns = zip(*(rows[i].cells for i in body[-50:]), strict=True)
    numeric = [j for j, cells in enumerate(columns) if sum(map(is_value, cells)) >= max(1, _words(cells))]
    first = next((i for i in body if not _words([rows[i].cells[j] for j in numeric])), len(rows))
    used = max(len(_trimmed(rows[i].cells)) for i in body)

    if header != "no" and (found := _best_names(rows[:first], numeric, used, length)):
        at, names = found
        below = [i for i in filled if at < i < first][:2]
        while below and _is_units(rows[below[0]].cells, numeric, strict=ranges):
            at = below.pop(0)
        # A wider row further down is an error; cells that a spreadsheet padded are not.
        width = max(len(names), length if used > len(names) else 0)
        return Block(names + [""] * (width - len(names)), at + 1, width)

    start = next((i for i in valued if i >= first or _is_data(rows[i], rows[body[-1]])), body[0])
    if header != "no" and start - 1 in filled:
        _refuse_misfit(rows[start - 1], rows[start], ranges)
    return Block(None, start, length)


def numbers_header(frame: pd.DataFrame) -> Literal["yes", "no", "unclear"]:
    """Whether a first row of numbers is an axis (400, 402, ...) rather than data."""
    numbers = frame.iloc[:1000].select_dtypes("number").to_numpy()
    if len(frame) < 2 or numbers.shape[1] < 2 or not np.isfinite(numbers[0]).all():
        return "no"
    first, rest = numbers[0], np.nan_to_num(numbers[1:], posinf=0, neginf=0)
    if not is_axis(first.tolist()):
        return "no"
    count, recurring = len(first), (rest == first).any(axis=0).mean()
    if (first == np.arange(count)).all():  # as pandas labels columns without names
        if count > 2 and (rest % 1 != 0).any(axis=0).all():
            return "yes" if count > 3 or len(rest) < 3 or not is_axis(numbers[:, 0].tolist()) else "unclear"
        return "no" if len(rest) > 2 and is_axis(numbers[:, 0].tolist()) else "unclear"
    with np.errstate(over="ignore", invalid="ignore"):
        low, high = rest.min(axis=0), rest.max(axis=0)
        outside = bool(((first > 2 * high - low) | (first < 2 * low - high)).all())
        even = count > 2 and _is_even(first) and not _is_even(rest[0])
        larger, smaller = (
            abs(first).min() > 10 * abs(rest).max(),
            abs(first).max() * 1e3 < np.median(abs(rest)),
        )
    if even and outside and (larger or count >= 8):
        return "yes"
    if larger or (smaller and count > 2):
        return "yes" if count >= 8 and len(rest) >= 10 else "unclear"
    return "unclear" if (outside and len(rest) >= 10) or (even and count > 4 and recurring < 0.5) else "no"


def _is_even(numbers: np.ndarray) -> bool:
    steps = np.diff(numbers)
    return bool(steps[0] != 0 and np.allclose(steps, steps[0], rtol=0.02, atol=0))


def _filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _words(cells: Sequence[str]) -> int:
    return sum(kind_of(cell) is Kind.WORD for cell in cells)


def _trimmed(cells: Sequence[str]) -> list[str]:
    last = max((j for j, cell in enumerate(cells) if cell.strip()), default=-1)
    return [to_text(cell) for cell in cells[: last + 1]]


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


def _best_names(
    rows: Sequence[Row], numeric: list[int], used: int, length: int
) -> tuple[int, list[str]] | None:
    """Of the rows that could name the columns, the likeliest: groups and units repeat, names do not."""
    options = {i: names for i, row in enumerate(rows) if (names := _as_names(row, numeric, used, length))}

    def likelihood(i: int) -> tuple[bool, int, int, bool, int]:
        names = options[i]
        units = (
            i - 1 in options and all(map(is_unit, _filled(names))) and rows[i].comment >= rows[i - 1].comment
        )
        return not units, len(set(names)), -sum(map(is_value, names)), not rows[i].comment, i

    return max(options.items(), key=lambda option: likelihood(option[0]), default=None)


def _as_names(row: Row, numeric: list[int], used: int, length: int) -> list[str] | None:
    splits = [row.cells]
    if row.loose is not None:
        # "gap (nm)" is one name, and so is "peak height" between wider gaps.
        splits += [
            re.split(gap, row.loose.strip()) for gap in (r"\s+(?![\s(\[])", r"\s{2,}|\t", r"\s*[,;]\s*")
        ]
        splits += [[row.loose]] if length == 1 else []
    splits = [_trimmed(cells) for cells in splits]
    if not row.comment and row.loose is None:
        fits = [names for names in splits if used <= len(row.cells) and len(names) <= length]
    else:
        fits = [
            n for n in splits if used <= len(n) <= length and not any(c == "=" or c[-1:] == ":" for c in n)
        ]
    for names in fits:
        named = sum(j < len(names) and names[j] != "" for j in numeric) + (names[:1] == [""] and 0 in numeric)
        numbers = [number for name in names if (number := to_number(name)) is not None]
        if row.comment and (len(set(names)) < len(names) or (not _words(names) and len(numbers) < 8)):
            continue
        plausible = len(numbers) <= _words(names) or _are_axes(numbers)
        if 3 * named > 2 * len(numeric) and plausible and (row.comment or _words(names)):
            return names
    return None


def _are_axes(numbers: list[float]) -> bool:
    """One axis, or the same axis several times over."""
    axis = list(dict.fromkeys(numbers))
    return is_axis(axis) and numbers == axis * (len(numbers) // len(axis))


def _is_units(cells: list[str], numeric: list[int], strict: bool) -> bool:
    under = _filled([cells[j] for j in numeric if j < len(cells)])
    if strict or any(map(is_value, cells)):  # a row of targets must never pass for units
        return _words(under) > 0 and all(map(is_unit, under))
    return _words(under) > 0


def _is_data(row: Row, usual: Row) -> bool:
    """Whether a row above the first clean one is damaged data, rather than a title or a count of rows."""
    cells, usual_cells = _filled(row.cells), _filled(usual.cells)
    if not _words(cells):
        return not (row.loose and all(map(str.isdecimal, cells)) and not all(map(str.isdecimal, usual_cells)))
    alike = len(row.cells) == len(usual.cells) and 2 * len(cells) > len(usual_cells) and "=" not in cells
    return alike and 2 * _words(cells) <= len(cells)


def _refuse_misfit(above: Row, first: Row, ranges: bool) -> None:
    """Names that do not fit the data must not pass for a title: the columns may have shifted."""
    names = _filled(above.cells)
    if len(names) > 1 and not any(map(is_value, names)) and (above.loose is None or ranges):
        raise InputError(
            f"Line {above.line} has {len(names)} names but line {first.line} has {len(first.cells)} cells; "
            "give each column one name, and quote numbers that hold commas (--header no if it is a title)."
        )
