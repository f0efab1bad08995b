"""What one cell holds: a number, a missing value, a range, a unit or text."""

import re
from enum import Enum
from functools import lru_cache
from unicodedata import normalize

from backfold.data.numbers import NUMBER, plain, range_ends, to_complex

UNIT = (
    r"(?:[fpnuµμmckMGT]?(?:m|s|Hz|eV|V|A|W|K|g|N|Pa|J|T|F|S|M|L|mol|rad|[oO]hms?|Ω)"
    r"|deg(?:rees?)?|°[CF]?|dBm?|%|Å|a\.? ?u\.?|arb\.?(?: ?u\w*\.?)?|px|sr|min|counts?|units?)"
)
SUMMARY = re.compile(
    r"(?:(?P<certain>(?:grand |sub)?totals?|sum|mean|average|avg|median|sd|(?:std?|standard)[ ._]*(?:dev\w*|err\w*)?"
    r"(?:\.[sp])?|variance|mittelwert|summe|moyenne)|cv|min|max|minimum|maximum|range|count|var|sem|25%|50%|75%)\.?:?",
    re.I,
)
"""The label of a row that sums up the others."""

_EITHER = f"(?:{NUMBER['comma']}|{NUMBER['point']})"
_POWER = r"(?:\^?-?\d|[²³])?"
_UNITS = re.compile(rf"[\[(].*[\])]|(?:1/)?{UNIT}{_POWER}(?:[/*· ]{UNIT}{_POWER}){{0,9}}|-+|1")
# Numbers in a dress that we do not read. Taken for categories, they would be silently wrong.
_QUANTITY = re.compile(
    rf"{_EITHER}(?:\s*{UNIT}{_POWER}|\s*(?:±|\+/?-)\s*{_EITHER}|[-;,\])]+)|[\[($€£]+\s*{_EITHER}[\])]*"
    r"|[+-]?\d{1,3}(?: \d{3})+(?:[.,]\d+)?|-?\d*\.\d+\s*-\s*\d*\.\d+"
)
_BLANK = re.compile(r"|N/A|n/a|NA|[+-]?(?:nan|NaN|NAN)|<NA>|#N/A|#[A-Z/0]+[!?]")
# In a column of text these are ordinary words: a coating may be "none", and "Na" is sodium.
_GAP = re.compile(r"na|n\.a\.?|n/a|none|null|missing|any|[-\u2013\u2014?.]|--+|\*+|-?nan\(\w*\)|-?1\.#\w+", re.I)
_SIGNIFICANT = re.compile(r"\s*[=+\-@]|[#%]\s")  # to a spreadsheet, or as a comment in one


class Kind(Enum):
    BLANK = "blank"
    GAP = "gap"
    NUMBER = "number"
    RANGE = "range"
    QUANTITY = "quantity"
    WORD = "word"


@lru_cache(maxsize=2**16)
def kind_of(cell: str) -> Kind:
    """What a cell holds. After an apostrophe, anything but a range is a word."""
    text = _stripped(cell)
    if _BLANK.fullmatch(text):
        return Kind.BLANK
    if _GAP.fullmatch(text):
        return Kind.GAP
    if text[0].isalpha() and text[:3].lower() != "inf":
        return Kind.WORD
    if range_ends(text.removeprefix("'")):
        return Kind.RANGE
    if plain(text) or to_complex(text) is not None:
        return Kind.NUMBER
    return Kind.QUANTITY if _QUANTITY.fullmatch(text) else Kind.WORD


def is_value(cell: str) -> bool:
    """Whether a cell belongs in a column of numbers, and is not empty."""
    return kind_of(cell) in (Kind.NUMBER, Kind.RANGE, Kind.QUANTITY)


def is_unit(cell: str) -> bool:
    """Whether a cell reads like nm, [deg] or cm-1/M."""
    return bool(_UNITS.fullmatch(cell.strip()))


def to_text(cell: str) -> str:
    """The text in a cell, without padding, and without an apostrophe that only keeps it text."""
    text = _stripped(cell)
    return text[1:] if has_guard(text) else text


def has_guard(text: str) -> bool:
    """Whether an apostrophe leads, as in '=x or '1.10, to keep the rest from being taken for more than text."""
    rest = text.lstrip("'")
    return rest != text and bool(_SIGNIFICANT.match(rest) or SUMMARY.fullmatch(rest) or kind_of(rest) is not Kind.WORD)


def to_name(value: object) -> str:
    """A cell as a name or label: 400.0 gives "400"."""
    if isinstance(value, complex) and not value.imag:
        value = value.real
    return repr(float(value)).removesuffix(".0") if isinstance(value, float) else str(value)


def _stripped(cell: str) -> str:
    return normalize("NFC", cell).strip().strip("\0\ufeff\u200b")
