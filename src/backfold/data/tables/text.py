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

from charset_normalizer import from_bytes

from backfold.data.tables.header import Block, Row
from backfold.data.tables.limits import LONGEST_LINE, MOST_COLUMNS, MOST_ROWS, check_limit
from backfold.data.tables.spelling import is_value
from backfold.data.tables.stretch import Stretch, split_at_once
from backfold.errors import InputError

_OPENERS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
# A line that starts with #N/A or #DIV/0! is data.
_COMMENT = re.compile(r"\s*(?:#(?!N/A|[A-Z/0]+[!?])#*|%+(?!.*[,;\t]%)|!|//|```\w*|sep=.$)")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SAMPLE_BYTES = 2**20
_PIECE = 2**21  # characters
LAST_ROWS = 30  # that show how the very last one should look


class TextFile:
    """The rows of a text file, read once."""

    def __init__(self, path: Path, decimal: str | None) -> None:
        self._open = partial(_OPENERS.get(path.suffix.lower(), open), path)
        self._encoding = self._find_encoding()
        with self._open("rt", encoding=self._encoding) as file:
            lines = file.read(_SAMPLE_BYTES).split("\n")
        sample = [line[:2000] for line in lines if line.strip() and not _COMMENT.match(line)][:200]
        self.separator = _find_separator(sample, decimal)
        self.description = f"separated by {_SEPARATORS[self.separator]}"
        self.unfinished_line: int | None = None
        """The last line's number, once it is reached, if it has no line end."""
        self._count = 0
        self._file = self._open("rt", encoding=self._encoding)

    def close(self) -> None:
        self._file.close()

    def rows(self) -> Iterator[Row]:
        """One row for each line, or for several lines where quotes hold a line break."""
        return self._rows(self._lines(self._file))

    def rest(self, block: Block) -> Iterator[Row | Stretch]:
        """The rows that are still unread, in stretches where they are plainly the block's data."""
        while piece := self._file.read(_PIECE) + self._file.readline(LONGEST_LINE):
            # The file may end here, and its last rows are checked one by one.
            most, *last = piece.rsplit("\n", LAST_ROWS + 1)
            if len(last) > LAST_ROWS and (cells := split_at_once(most, self.separator, block)) is not None:
                yield Stretch(self._count + 1, cells)
                self._count += len(cells) // block.width
                piece = "\n".join(last)
            yield from self._rows(self._lines(StringIO(piece)))

    def _rows(self, lines: Iterator[tuple[int, str]]) -> Iterator[Row]:
        separator = self.separator
        for number, line in lines:
            if comment := _COMMENT.match(line):
                text = line[comment.end() :].strip()
                yield Row(number, _split(text, separator), True, text)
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
            yield number, line.rstrip("\n\0\x1a")

    def _find_encoding(self) -> str:
        with self._open("rb") as file:
            sample = file.read(_SAMPLE_BYTES)
        if len(sample) == _SAMPLE_BYTES:
            # An even offset beside a line end splits no character in any of the encodings.
            sample = sample[: (sample.rfind(b"\n") + 1) & ~1] or sample
        # Numbers give the library no language to go by, so the order of the encodings decides.
        matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1, preemptive_behaviour=False)
        match = min(matches, key=lambda match: [*_ENCODINGS, match.encoding].index(match.encoding), default=None)
        if match is None or re.search("[\0-\x08].*[\x01-\x08]", str(match)[:2000], re.S):
            raise InputError("It is not text in UTF-8, UTF-16 or Windows-1252; check its suffix, or save it as CSV.")
        return "utf_8_sig" if match.encoding == "utf_8" else match.encoding


def _split(line: str, separator: str) -> list[str]:
    if separator != " ":
        return line.split(separator)
    if not re.search(r'[#"<>≤≥]|\.\.', line):
        return line.split()
    line = re.sub(r"\s#(\s.*)?$", "", line)
    line = re.sub(r"\s+\.\.\s+", "..", re.sub(r"(?<!\S)([<>]=?|[≤≥])\s+", r"\1", line))
    return [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', line)]


def _split_quoted(number: int, line: str, lines: Iterator[tuple[int, str]], separator: str) -> list[str]:
    more = (f"{text}\n" for _, text in islice(lines, 20))
    try:
        # Not strict about what follows a closing quote, but a quote that never closes would swallow rows.
        source = chain([f"{line}\n"], more, _unclosed())
        return next(csv.reader(source, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"Line {number} opens a quote that does not close; correct it.") from error


def _unclosed() -> Iterator[str]:
    yield from ()
    raise csv.Error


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
    if separator == "," and not decimal and all(re.fullmatch(r"\s*[+-]?\d+,\d+([eE][+-]?\d+)?\s*", p) for p in pairs):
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
