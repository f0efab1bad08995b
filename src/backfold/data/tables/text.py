"""Delimited text as rows of cells."""

import bz2
import csv
import gzip
import lzma
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import StringIO
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from charset_normalizer import from_bytes

from backfold.data.numbers import NUMBER, range_ends
from backfold.data.tables.grid import Stretch
from backfold.data.tables.header import Header, Row
from backfold.data.tables.limits import LONGEST_LINE, MOST_COLUMNS, MOST_ROWS, check_limit
from backfold.data.tables.spelling import is_value
from backfold.errors import InputError

_OPENERS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
# A line that starts with #N/A or #DIV/0! is data.
_COMMENT = re.compile(r"\s*(?:#(?!N/A|[A-Z/0]+[!?])#*|%+(?!.*[,;\t]%)|!|//|```\w*|sep=.$)")
# >= 0.9, 1 .. 2, 1.0 + 2.0i and ( 1.0, 2.0) are one cell each.
_SPACED_VALUE = re.compile(
    rf"(?<!\S)(?:[<>]=?|[≤≥])\s+|(?<=\S)\s+\.\.\s+|(?<=\d) [+-] +{NUMBER['point']}[ij]\b"
    rf"|\( *{NUMBER['point']} *, *{NUMBER['point']} *\)"
)
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# Quotes, comments and padding, and where spaces part the cells, also what may hold a space itself.
_SPECIAL = '"', "#", "\0", "\x1a"
_SPECIAL_AMONG_SPACES = "<", ">", ".."
_SAMPLE_BYTES = 2**20
_PIECE = 2**21  # characters
LAST_ROWS = 30  # that show how the very last one should look


class TextFile:
    """The rows of a text file, read once."""

    def __init__(self, path: Path, decimal: str | None) -> None:
        opener = partial(_OPENERS.get(path.suffix.lower(), open), path)
        with opener("rb") as file:
            encoding, start = _decode(file.read(_SAMPLE_BYTES))
        lines = re.split(r"[\r\n]", start)
        sample = [line[:2000] for line in lines if line.strip() and not _COMMENT.match(line)][:200]
        self.separator = _find_separator(sample, decimal)
        self.description = f"separated by {_SEPARATORS[self.separator]}"
        self.unfinished_line: int | None = None
        """The last line's number, once it is reached, if it has no line end."""
        self._count = 0
        self._file = opener("rt", encoding=encoding)

    def close(self) -> None:
        self._file.close()

    def rows(self) -> Iterator[Row]:
        """One row for each line, or for several lines where quotes hold a line break."""
        return self._rows(self._lines(self._file))

    def rest(self, header: Header) -> Iterator[Row | Stretch]:
        """The rows that are still unread, in stretches where they are plainly data."""
        while piece := self._file.read(_PIECE) + self._file.readline(LONGEST_LINE):
            # A last line without its end may be cut off, so it is checked against the rows above it.
            most, *last = piece.rsplit("\n", 1 if piece.endswith("\n") else LAST_ROWS + 1)
            if last and (cells := split_at_once(most, self.separator, header)) is not None:
                yield Stretch(self._count + 1, cells)
                self._count += len(cells) // header.width
                piece = "\n".join(last)
            yield from self._rows(self._lines(StringIO(piece)))

    def _rows(self, lines: Iterator[tuple[int, str]]) -> Iterator[Row]:
        separator = self.separator
        for number, line in lines:
            if comment := _COMMENT.match(line):
                text = line[comment.end() :].strip()
                cells = next(csv.reader([text], delimiter=separator)) if '"' in text and separator != " " else None
                yield Row(number, cells or _split(text, separator), True, text)
            elif '"' in line and separator != " ":
                yield Row(number, _split_quoted(number, line, chain(lines, self._lines(self._file)), separator))
            else:
                yield Row(number, _split(line, separator), False, line if separator == " " else None)

    def _lines(self, file: IO[str]) -> Iterator[tuple[int, str]]:
        while line := file.readline(LONGEST_LINE):
            number = self._count = self._count + 1
            if number > MOST_ROWS or len(line) > MOST_COLUMNS:
                check_limit(number, MOST_ROWS, "lines")
                check_limit(len(line), LONGEST_LINE - 1, "characters or more on one line")
                check_limit(line.count(self.separator.strip(" ") or "."), MOST_COLUMNS, "columns")
            if line[-1] != "\n":
                self.unfinished_line = number
            yield number, line.rstrip("\n\0\x1a").lstrip("\ufeff")


def _decode(sample: bytes) -> tuple[str, str]:
    """The encoding of the start of a file, and its text."""
    if len(sample) == _SAMPLE_BYTES:
        # An even offset beside a line end splits no character in any of the encodings.
        sample = sample[: (sample.rfind(b"\n") + 1) & ~1] or sample
    # Numbers are no language. Left to judge them as prose, the library reads a UTF-8 λ as Î».
    match = from_bytes(
        sample, steps=1, chunk_size=1, threshold=100, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None or re.search("[\0-\x08].*[\x01-\x08]", str(match)[:2000], re.S):
        raise InputError("It is not text in UTF-8, UTF-16 or Windows-1252; check its suffix, or save it as CSV.")
    return match.encoding, str(match)


def split_at_once(text: str, separator: str, header: Header) -> Any:
    """The cells of many lines, or None if any may be other than a row of data. Python takes several times as long."""
    spaced = separator == " "
    if any(mark in text for mark in _SPECIAL + _SPECIAL_AMONG_SPACES * spaced) or (spaced and not text.isascii()):
        return None
    lines = pc.split_pattern(pa.array([text]), "\n").flatten()
    rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines)) if spaced else pc.split_pattern(lines, separator)
    firsts = pc.list_element(rows, 0)
    start = r"^ *(?:[+-]?[0-9.]|(?i:nan))" if 0 in header.numeric else r"^ *[\w.+-]"
    is_data = pc.and_(pc.equal(pc.list_value_length(rows), header.width), pc.match_substring_regex(firsts, start))
    again = pc.is_in(firsts, pa.array([row.cells[0] for row in header.above if row.cells], pa.string()))
    return rows.flatten() if pc.all(pc.and_not(is_data, again)).as_py() else None


def _split(line: str, separator: str) -> list[str]:
    if separator != " ":
        return line.split(separator)
    if not re.search(r'[#"<>≤≥(]|\.\.| [+-] ', line):
        return line.split()
    line = re.sub(r"\s#(\s.*)?$", "", line)
    line = _SPACED_VALUE.sub(lambda value: "".join(value[0].split()), line)
    return [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', line)]


def _split_quoted(number: int, line: str, lines: Iterator[tuple[int, str]], separator: str) -> list[str]:
    def source() -> Iterator[str]:
        yield from (f"{text}\n" for _, text in chain([(number, line)], islice(lines, 20)))
        raise csv.Error  # a quote that never closes would swallow rows

    try:
        return next(csv.reader(source(), delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"Line {number} opens a quote that does not close; correct it.") from error


def _find_separator(lines: list[str], decimal: str | None) -> str:
    """Each line votes for the separator that frees its numbers, and lines of numbers count most."""
    bare = [re.sub(r'"([^"]*)"', lambda cell: "0" if is_value(cell[1]) else "a", line) for line in lines]
    votes: Counter[str] = Counter()
    for line in bare:
        separator = _separator_of(line, decimal)
        cells = _split(line, separator)
        if len(cells) > 1 or len(bare) > 2:
            votes[separator] += 100 * _values(cells) ** 3 // max(len(cells), 1) ** 2
    if not votes.total():
        return next((s for s in _SEPARATORS if bare and s in bare[0] and not is_value(bare[-1])), " ")
    separator = max(_SEPARATORS, key=votes.__getitem__)
    if separator == "\t" and len({line.count("\t") for line in bare}) > 1 == len({len(s.split()) for s in bare}):
        return " "  # aligned with as many tabs as it takes
    pairs = [line for line in bare if "," in line]
    if (
        separator == ","
        and not decimal
        and all(re.fullmatch(NUMBER["comma"], p.strip()) or range_ends(p) for p in pairs)
    ):
        raise InputError(
            f"{pairs[0].strip()} could be two columns or one number; say --decimal point or --decimal comma."
        )
    return separator


def _separator_of(line: str, decimal: str | None) -> str:
    words = line.split()
    counts = {separator: _values(line.split(separator)) for separator in "\t;|," if separator in line}
    if (len(words) > 1 or decimal == "comma") and all(is_value(w) and w[-1] != "," for w in words if "," in w):
        counts.pop(",", None)  # decimal commas
    if any(_values(cell.split(" ")) > 1 and not is_value(cell) for cell in line.split("\t")):
        counts.pop("\t", None)  # tabs and spaces mixed
    best = max(counts, key=counts.__getitem__, default=" ")
    return best if counts.get(best) else " "


def _values(cells: Iterable[str]) -> int:
    return sum(is_value(cell) and cell.strip()[-1] not in ",;" for cell in cells)
