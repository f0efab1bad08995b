"""Rows of cells to typed columns, a batch at a time, so that a large file is never held as text."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from backfold.data.arrays import Array
from backfold.data.tables import spelling
from backfold.data.tables.limits import check_shape
from backfold.data.tables.spelling import Kind
from backfold.data.tables.stretch import Stretch
from backfold.errors import InputError

_BATCH_CELLS = 100_000
_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}%s[0-9]{3}$"
_BLANK = -1


@dataclass(frozen=True)
class Grid:
    """A block of cells: numbers in a matrix, and the few other cells listed beside it."""

    numbers: Array
    """(rows, columns), NaN where a cell holds no number."""
    lines: Array
    """(rows, columns), the line of the file that each cell is on."""
    words: list[str]
    places: Array
    """(cells, 3): the row, the column and the index in `words` of each cell of text."""

    def transposed(self) -> "Grid":
        return Grid(self.numbers.T, self.lines.T, self.words, self.places[:, [1, 0, 2]])

    def below(self, row: int) -> "Grid":
        places = self.places[self.places[:, 0] >= row] - [row, 0, 0]
        return Grid(self.numbers[row:], self.lines[row:], self.words, places)

    def top(self, count: int) -> list[list[str]]:
        """The first rows as text."""
        rows = [["" if np.isnan(v) else spelling.to_name(v) for v in row] for row in self.numbers[:count]]
        for row, column, word in self.places[self.places[:, 0] < count]:
            rows[row][column] = self.words[word]
        return rows

    def to_frame(self, names: Sequence[str] | None, ranges: bool) -> pd.DataFrame:
        """Columns of float64 or str, numbered; `names` serve the messages."""
        frame = pd.DataFrame(self.numbers, copy=False)
        words = np.array(self.words, dtype=object)
        kinds = np.array([spelling.kind_of(word) for word in self.words], dtype=object)
        for column, cells in pd.DataFrame(self.places).groupby(1):
            index, rows, codes = int(str(column)), cells[0].to_numpy(), cells[2].to_numpy()
            numbers, kind = self.numbers[:, index], kinds[codes]
            if _holds_labels(numbers[~np.isnan(numbers)], codes, kind):
                labels = pd.Series(numbers, dtype=object).map(spelling.to_name, na_action="ignore")
                values = labels.to_numpy(dtype=object, copy=True)
                values[rows] = words[codes]
                frame[index] = pd.Series(values, dtype="str")
                continue
            kept = (kind == Kind.RANGE) & ranges
            if (wrong := np.flatnonzero(~kept & (kind != Kind.GAP))).size:
                line, word = self.lines[rows[wrong[0]], index], words[codes[wrong[0]]]
                raise _not_a_number(line, word, repr(names[index]) if names else str(index + 1))
            if kept.any():
                values = numbers.astype(object)
                values[rows[kept]] = [word.replace(",", ".") for word in words[codes[kept]]]
                frame[index] = pd.Series(values, dtype=object)
        return frame


def gather(rows: Iterable[tuple[int, Sequence[str]] | Stretch], width: int, decimal: str | None) -> Grid:
    """The grid of (line number, cells) pairs, each of `width` cells, and of stretches of such rows."""
    numbers, lines, places = array("d"), array("q"), array("q")  # these grow in place
    words: dict[str, int] = {}
    marks = _DecimalMark(decimal)
    for batch_lines, cells in _batches(rows, width):
        check_shape(len(lines) + len(batch_lines), width)
        try:
            values = _cast(marks.settle(cells, batch_lines) if marks.mark == "comma" else cells)
        except pa.ArrowInvalid:
            cells = pc.replace_substring(pc.utf8_trim_whitespace(cells), "\u2212", "-")
            values, codes = _convert(marks.settle(cells, batch_lines), words)
            at = np.flatnonzero(codes != _BLANK)
            places.frombytes(np.stack([at // width + len(lines), at % width, codes[at]], axis=1).tobytes())
        numbers.frombytes(values.tobytes())
        lines.extend(batch_lines)
    matrix = np.frombuffer(numbers).reshape(-1, width)
    cell_lines = np.broadcast_to(np.frombuffer(lines, np.int64)[:, None], matrix.shape)
    return Grid(matrix, cell_lines, list(words), np.frombuffer(places, np.int64).reshape(-1, 3))


def _batches(rows: Iterable[tuple[int, Sequence[str]] | Stretch], width: int) -> Iterator[tuple[list[int], Any]]:
    """Line numbers, and the cells on those lines as one Arrow array."""
    lines: list[int] = []
    parts: list[Any] = []
    cells: list[str] = []
    for row in rows:
        if isinstance(row, Stretch):
            lines += range(row.line, row.line + len(row.cells) // width)
            parts, cells = [*parts, pa.array(cells, pa.string()), row.cells], []
        else:
            lines.append(row[0])
            cells += row[1]
        if len(lines) * width >= _BATCH_CELLS:
            yield lines, pa.concat_arrays([*parts, pa.array(cells, pa.string())])
            lines, parts, cells = [], [], []
    if lines:
        yield lines, pa.concat_arrays([*parts, pa.array(cells, pa.string())])


def _cast(cells: Any) -> Array:
    # Arrow is slow to fail on many cells, so a few go first.
    pc.cast(cells[:1000], pa.float64())
    return pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False)


def _convert(cells: Any, words: dict[str, int]) -> tuple[Array, Array]:
    """Each cell's number, and its index in `words`. Python sees each unusual spelling only once."""
    plain = _matches(cells, f"^{spelling.POINT_NUMBER}$")
    values, codes = np.full(len(cells), np.nan), np.full(len(cells), _BLANK, np.int64)
    digits = cells.filter(plain)
    if _matches(digits, "[dD]").any():
        digits = pc.replace_substring(pc.ascii_lower(digits), "d", "e")
    values[plain] = _cast(digits)
    others = cells.filter(~plain).dictionary_encode()
    texts = [spelling.to_text(cell) for cell in others.dictionary.to_pylist()]
    kinds = [spelling.kind_of(text) for text in texts]
    listed = [kind not in (Kind.BLANK, Kind.NUMBER) for kind in kinds]
    found = [words.setdefault(t, len(words)) if keep else _BLANK for t, keep in zip(texts, listed, strict=True)]
    which = others.indices.to_numpy()
    numbers = [spelling.to_number(t) if kind is Kind.NUMBER else None for t, kind in zip(texts, kinds, strict=True)]
    values[~plain] = np.array(numbers, dtype=float)[which]
    codes[~plain] = np.array(found, np.int64)[which]
    return values, codes


def _matches(cells: Any, pattern: str) -> Array:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


@dataclass
class _DecimalMark:
    """Most numbers speak for themselves. Only 1,234 and 1.234 depend on the rest of the file."""

    mark: str | None
    comma_seen: bool = False

    def settle(self, cells: Any, lines: Sequence[int]) -> Any:
        """The cells, with decimal commas turned into points."""
        if not (self.mark or self.comma_seen or _matches(cells, "[0-9],[0-9]").any()):
            return cells
        commas = _matches(cells, f"^{spelling.COMMA_NUMBER}$")
        doubtful = {mark: _matches(cells, _THOUSANDS % sign) for mark, sign in (("point", ","), ("comma", "[.]"))}
        if not self.mark:
            self._weigh(cells, lines, commas, doubtful["point"], doubtful["comma"])
        if self.mark:
            grouped = doubtful[self.mark]
            cells = (
                pc.if_else(grouped, pc.replace_substring_regex(cells, "[.,]", ""), cells) if grouped.any() else cells
            )
        return pc.if_else(commas, pc.replace_substring(cells, ",", "."), cells) if commas.any() else cells

    def _weigh(self, cells: Any, lines: Sequence[int], commas: Array, with_comma: Array, with_point: Array) -> None:
        self.comma_seen |= bool((commas & ~with_comma).any())
        points = (_matches(cells, r"^[+-]?[0-9]*\.[0-9]+$") & ~with_point).any()
        if not points and _matches(cells, r"^[+-]?[0-9.]+\.[0-9]{3},[0-9]+$").any():
            self.mark = "comma"
        elif not self.comma_seen and _matches(cells, r"^[+-]?[0-9,]+,[0-9]{3}\.[0-9]+$").any():
            self.mark = "point"
        elif (doubts := with_point & self.comma_seen | with_comma & (points or not self.comma_seen)).any():
            at = int(doubts.argmax())
            raise InputError(
                f"Line {lines[at * len(lines) // len(cells)]} has {cells[at]}, where the mark could be "
                "decimal or group thousands; say --decimal point or --decimal comma."
            )


def _holds_labels(numbers: Array, codes: Array, kinds: Array) -> bool:
    """Labels may include an alloy called 6061; an output may have "failed" in most of its rows."""
    words = kinds == Kind.WORD
    measured = (numbers != np.round(numbers)).any() and len(set(numbers)) >= len(set(codes[words]))
    values = len(numbers) + np.count_nonzero((kinds == Kind.RANGE) | (kinds == Kind.QUANTITY))
    return bool(words.sum() > values and not measured)


def _not_a_number(line: int, word: str, column: str) -> InputError:
    if spelling.kind_of(word) is Kind.QUANTITY:
        cure = "write a plain real number, with any unit in the header"
    elif line == 1:
        cure = "correct it, or say --header yes if this line names the columns"
    else:
        cure = "correct it, or leave the cell blank"
    return InputError(f"Line {line} has {word[:40]!r} in column {column}, where a number belongs; {cure}.")
