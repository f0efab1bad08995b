"""Rows of cells to typed columns, a batch at a time, so that a large file is never held as text."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from backfold.data.arrays import Array
from backfold.data.numbers import COMPLEX, IN_DOUBT, NUMBER, plain, range_ends, to_complex, to_number
from backfold.data.tables.decimal_mark import DecimalMark, matches
from backfold.data.tables.limits import check_shape
from backfold.data.tables.spelling import SUMMARY, Kind, kind_of, to_name, to_text
from backfold.errors import InputError

_BATCH_CELLS = 100_000


class Stretch(NamedTuple):
    """Whole rows of data on consecutive lines: the first line's number, and all cells as one Arrow array."""

    line: int
    cells: Any


@dataclass(frozen=True)
class Grid:
    """A block of cells: numbers in a matrix, and the few other cells listed beside it."""

    numbers: Array
    """(rows, columns), NaN where a cell holds no number."""
    imaginary: Array | None
    """Like `numbers`, if any is complex; NaN where a cell is not."""
    lines: Array
    """The line of the file that each row is on."""
    words: Array
    places: Array
    """(cells, 4): the row, the column, the line and the index in `words` of each cell of text."""
    decimal: str | None

    def transposed(self) -> Grid:
        return replace(
            self,
            numbers=self.numbers.T,
            imaginary=None if self.imaginary is None else self.imaginary.T,
            lines=np.arange(self.numbers.shape[1]) + 1,
            places=self.places[:, [1, 0, 2, 3]],
        )

    def without(self, rows: Sequence[int]) -> Grid:
        if not rows:
            return self
        kept = ~np.isin(np.arange(len(self.lines)), rows)
        places = self.places[kept[self.places[:, 0]]]
        places[:, 0] = kept.cumsum()[places[:, 0]] - 1
        imaginary = None if self.imaginary is None else self.imaginary[kept]
        return replace(self, numbers=self.numbers[kept], imaginary=imaginary, lines=self.lines[kept], places=places)

    def top(self, count: int) -> list[list[str]]:
        """The first rows as text."""
        rows = [["" if np.isnan(value) else to_name(value) for value in row] for row in self.numbers[:count]]
        for row, column, _, word in self.places[self.places[:, 0] < count]:
            rows[row][column] = self.words[word]
        return rows

    def summaries(self) -> dict[int, str]:
        """The rows with a label such as Mean or Std, and those labels."""
        rows, columns, _, codes = self.places.T
        sums_up = np.array([bool(SUMMARY.fullmatch(word)) for word in self.words], bool)[codes]
        if not sums_up.any():
            return {}
        column = columns[sums_up].min()
        labels, own = pd.Series(self.words[codes], rows), columns == column
        found, others = labels[own & sums_up], labels[own & ~sums_up & np.isnan(self.numbers[rows, column])]
        # Among categories, or in a column of notes after the numbers, only the last rows are summaries.
        if not others.is_unique or not np.isnan(self.numbers[found.index, :column]).all():
            found = found[(found.index >= len(self.lines) - len(found)) & ~found.duplicated(keep=False)]
        certain = any((label := SUMMARY.fullmatch(text)) and label["certain"] for text in found)
        enough = len(self.lines) - len(found) >= max(len(found), 2 if certain else 10)
        return dict(zip(found.index, found, strict=True)) if enough else {}

    def to_frame(self, names: Sequence[str] | None, ranges: bool) -> pd.DataFrame:
        """Numbered columns of float64, complex128 or str, indexed by line; `names` serve the messages."""
        frame = pd.DataFrame(self.numbers, index=self.lines, copy=False)
        if self.imaginary is not None:
            for index in np.flatnonzero(~np.isnan(self.imaginary).all(axis=0)).tolist():
                values = self.numbers[:, index].astype(complex)
                np.copyto(values.imag, self.imaginary[:, index], where=~np.isnan(self.imaginary[:, index]))
                frame[index] = values
        kinds = np.array([kind_of(word) for word in self.words], dtype=object)
        texts = np.array([to_text(word) for word in self.words], dtype=object)
        for column, cells in pd.DataFrame(self.places).groupby(1):
            index, (rows, _, lines, codes) = int(str(column)), cells.to_numpy().T
            numbers, kind = self.numbers[:, index], kinds[codes]
            if _holds_labels(numbers[~np.isnan(numbers)], codes, kind, ranges):
                labels = pd.Series(numbers, dtype=object).map(to_name, na_action="ignore").to_numpy(object, copy=True)
                labels[rows] = texts[codes]
                frame[index] = pd.array(labels, dtype="str")
                continue
            kept = (kind == Kind.RANGE) & ranges
            if (wrong := np.flatnonzero(~kept & (kind != Kind.GAP) & (kind != Kind.NUMBER))).size:
                name = repr(names[index]) if names else str(index + 1)
                raise _not_a_number(lines[wrong[0]], texts[codes[wrong[0]]], name)
            if kept.any():
                values = frame[index].to_numpy(object)
                which, distinct = pd.factorize(texts[codes[kept]])
                values[rows[kept]] = np.array([self._plain_range(text) for text in distinct], dtype=object)[which]
                frame[index] = pd.Series(values, self.lines, dtype=object)
        return frame

    def _plain_range(self, text: str) -> str:
        """A range with its numbers as Python spells them, so that they are no longer in doubt."""
        if "," not in text and self.decimal != "comma":
            return text
        low, high = (plain(end, self.decimal) for end in range_ends(text) or ())
        return f"{low}..{high}" if low and high else f">={low}" if low else f"<={high}"


def gather(
    rows: Iterable[tuple[int, Sequence[str]] | Stretch], width: int, decimal: str | None, points_may_group: bool = False
) -> Grid:
    """The grid of (line number, cells) pairs, each of `width` cells, and of stretches of such rows."""
    numbers, imaginary, lines, places = array("d"), array("d"), array("q"), array("q")  # these grow in place
    words: dict[str, int] = {}
    marks, labelled = DecimalMark(decimal, width, points_may_group), np.zeros(width, bool)
    for batch_lines, cells in _batches(rows, width):
        check_shape(len(lines) + len(batch_lines), width)
        marks.weigh(cells, batch_lines)
        if (values := None if marks.mark == "comma" or labelled.any() else _cast(cells)) is None:
            cells = pc.utf8_trim_whitespace(cells)
            values, imag, listed = _convert(cells, marks.mark, labelled)
            if imaginary or not np.isnan(imag).all():
                imaginary.frombytes(np.append(np.full(len(numbers) - len(imaginary), np.nan), imag).tobytes())
            at, texts = np.flatnonzero(listed), cells.filter(listed).dictionary_encode()
            codes = np.array([words.setdefault(text, len(words)) for text in texts.dictionary.to_pylist()], np.int64)
            found = at // width + len(lines), at % width, np.array(batch_lines)[at // width], codes[texts.indices]
            places.frombytes(np.stack(found, axis=1).tobytes())
        numbers.frombytes(values.data.cast("B"))
        lines.extend(batch_lines)
    marks.confirm()
    if imaginary:
        imaginary.frombytes(np.full(len(numbers) - len(imaginary), np.nan).tobytes())
    return Grid(
        np.frombuffer(numbers).reshape(-1, width),
        np.frombuffer(imaginary).reshape(-1, width) if imaginary else None,
        np.frombuffer(lines, np.int64),
        np.array(list(words), dtype=object),
        np.frombuffer(places, np.int64).reshape(-1, 4),
        marks.mark,
    )


def _batches(rows: Iterable[tuple[int, Sequence[str]] | Stretch], width: int) -> Iterator[tuple[Sequence[int], Any]]:
    """Line numbers, and the cells on those lines as one Arrow array."""
    lines = array("q")
    parts: list[Any] = []
    cells: list[str] = []
    for row in rows:
        if isinstance(row, Stretch):
            lines.frombytes(np.arange(row.line, row.line + len(row.cells) // width, dtype=np.int64).tobytes())
            parts, cells = [*parts, pa.array(cells, pa.string()), row.cells], []
        else:
            lines.append(row[0])
            cells += row[1]
        if len(lines) * width >= _BATCH_CELLS:
            yield lines, pa.concat_arrays([*parts, pa.array(cells, pa.string())])
            lines, parts, cells = array("q"), [], []
    if lines:
        yield lines, pa.concat_arrays([*parts, pa.array(cells, pa.string())])


def _cast(cells: Any) -> Array | None:
    """The numbers, if Arrow can read all the cells."""
    with suppress(pa.ArrowInvalid):
        _floats(cells[:1000])  # Arrow is slow to fail on many cells, so a few go first
        return _floats(cells)
    return None


def _floats(cells: Any) -> Array:
    return pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False)


def _convert(cells: Any, decimal: str | None, labelled: Array) -> tuple[Array, Array, Array]:
    """Real parts, imaginary parts, and the cells to keep as text. Columns with a word are added to `labelled`.

    Arrow reads the usual spellings, and Python sees each other one once.
    """
    real, imag = np.full((2, len(cells)), np.nan)
    rest, left = cells, np.arange(len(cells))
    for form, pattern in *NUMBER.items(), ("complex", COMPLEX):
        fits = matches(rest, pattern)
        if form in IN_DOUBT and decimal not in (None, form):
            fits = fits & ~matches(rest, IN_DOUBT[form])
        digits, at, rest, left = rest.filter(fits), left[fits], rest.filter(~fits), left[~fits]
        if form == "complex":
            real[at], imag[at] = map(_fortran, pc.extract_regex(digits, COMPLEX).flatten())
        else:
            real[at] = _fortran(pc.replace_substring(digits, ",", ".") if form == "comma" else digits)
    others = rest.dictionary_encode()
    texts, which = others.dictionary.to_pylist(), others.indices.to_numpy()
    kinds = np.array([kind_of(text) for text in texts], dtype=object)
    parts = [_parts(t, decimal) if k is Kind.NUMBER else (np.nan, np.nan) for t, k in zip(texts, kinds, strict=True)]
    real[left], imag[left] = np.reshape(parts, (-1, 2))[which].T
    labelled[left[(kinds == Kind.WORD)[which]] % len(labelled)] = True
    # Among labels, 1.10 is not 1.1.
    listed = np.tile(labelled, len(cells) // len(labelled)) & ~np.isnan(real)
    listed[left] |= ((kinds != Kind.BLANK) & (kinds != Kind.NUMBER))[which]
    return real, imag, listed


def _fortran(digits: Any) -> Array:
    """Numbers whose exponent may start with a D."""
    values = _cast(digits)
    return _floats(pc.replace_substring(pc.ascii_lower(digits), "d", "e")) if values is None else values


def _parts(text: str, decimal: str | None) -> tuple[float, float]:
    text = to_text(text)
    if (number := to_number(text, decimal)) is not None:
        return number, np.nan
    value = to_complex(text) or 0j
    return value.real, value.imag


def _holds_labels(numbers: Array, codes: Array, kinds: Array, ranges: bool) -> bool:
    """Labels may include an alloy called 6061; an output may have "failed" in most of its rows."""
    # Outside a table of targets, ranges without any number beside them are classes, such as <10 and 10..20.
    words = (kinds == Kind.WORD) | ((kinds == Kind.RANGE) & (not ranges and not len(numbers)))
    measured = (numbers != np.round(numbers)).any() and len(set(numbers)) >= len(set(codes[words]))
    values = len(numbers) + np.count_nonzero(~words & ((kinds == Kind.RANGE) | (kinds == Kind.QUANTITY)))
    return bool(words.sum() > values and not measured)


def _not_a_number(line: int, word: str, column: str) -> InputError:
    if kind_of(word) is Kind.QUANTITY:
        cure = "write a plain number with any unit in the header, or an apostrophe before a label"
    elif line == 1:
        cure = "correct it, or say --header yes if this line names the columns"
    else:
        cure = "correct it, or leave the cell blank"
    return InputError(f"Line {line} has {word[:40]!r} in column {column}, where a number belongs; {cure}.")
