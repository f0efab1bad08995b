"""How people spell one cell: numbers, missing values, ranges, units and text."""

import re
from enum import Enum
from functools import lru_cache
from unicodedata import normalize

# These patterns suit both Python's and Arrow's regular expressions.
EXPONENT = r"(?:[eEdD][+-]?[0-9]+)?"
POINT_NUMBER = rf"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+){EXPONENT}"
COMMA_NUMBER = rf"[+-]?[0-9]+,[0-9]+{EXPONENT}"
_EITHER = f"(?:{COMMA_NUMBER}|{POINT_NUMBER})"
_UNIT = (
    r"(?:[fpnuµμmckMGT]?(?:m|s|Hz|eV|V|A|W|K|g|N|Pa|J|T|F|S|M|L|mol|rad|[oO]hms?|Ω)"
    r"|deg(?:rees?)?|°[CF]?|dBm?|%|Å|a\.? ?u\.?|arb\.?(?: ?u\w*\.?)?|px|sr|min|counts?|units?)"
)
_POWER = r"(?:\^?-?\d|[²³])?"

_UNITS = re.compile(rf"[\[(].*[\])]|(?:1/)?{_UNIT}{_POWER}(?:[/*· ]{_UNIT}{_POWER})*|-+|1")
_RANGE = re.compile(rf"(?:[<>]=?|[≤≥])\s*{_EITHER}|{_EITHER}\s*\.\.\s*{_EITHER}")
# Numbers in a dress that we do not read. Taken for categories, they would be silently wrong.
_QUANTITY = re.compile(
    rf"{_EITHER}(?:\s*{_UNIT}{_POWER}|(?:\s*[+-]\s*{_EITHER})?[ij]|\s*(?:±|\+/?-)\s*{_EITHER}|[-;,\])]+)"
    rf"|\({_EITHER}(?:[+-]{_EITHER}j)?\)|[\[($€£]+\s*{_EITHER}\]*|[+-]?\d{{1,3}}(?: \d{{3}})+(?:[.,]\d+)?"
    r"|-?\d*\.\d+\s*-\s*\d*\.\d+"
)
_GROUPED = {
    re.compile(r"[+-]?[1-9]\d{0,2}(?:(?:,\d{3})+\.\d*|(?:,\d{3}){2,})"): ",",
    re.compile(r"[+-]?[1-9]\d{0,2}(?:(?:\.\d{3})+,\d*|(?:\.\d{3}){2,})"): ".",
}
_BLANK = re.compile(r"|N/A|n/a|NA|[+-]?(?:nan|NaN|NAN)|<NA>|#N/A|#[A-Z/0]+[!?]")
# In a column of text these are ordinary words: a coating may be "none", and "Na" is sodium.
_GAP = re.compile(r"na|n\.a\.?|n/a|none|null|missing|any|[-\u2013\u2014?.]|--+|\*+|-?nan\(\w*\)|-?1\.#\w+", re.I)
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


class Kind(Enum):
    BLANK = "blank"
    GAP = "gap"
    NUMBER = "number"
    RANGE = "range"
    QUANTITY = "quantity"
    WORD = "word"


def to_number(cell: str) -> float | None:
    """The number in a cell. A lone comma is a decimal mark here; `grid` settles 1,234 beforehand."""
    text = re.sub("(?<=\\d)[\u00a0\u202f\u2009'\u2019](?=\\d{3})", "", cell)
    if not re.search("[²³¹⁰-⁹]", text):  # which would turn 10² into 102
        text = normalize("NFKC", text).strip().replace("\u2212", "-").replace("\u2013", "-")
    for pattern, thousands in _GROUPED.items():
        if pattern.fullmatch(text):
            text = text.replace(thousands, "")
    # Fortran drops the letter from an exponent of three digits.
    text = re.sub(r"(\.\d{4,})([+-]\d{3})$", r"\1e\2", text)
    if re.fullmatch(_EITHER, text):
        return float(re.sub("[dD]", "e", text).replace(",", "."))
    return float(text) if re.fullmatch(r"[+-]?inf(inity)?", text, re.I | re.A) else None


@lru_cache(maxsize=2**16)
def kind_of(cell: str) -> Kind:
    """What a cell holds."""
    text = to_text(cell)
    if _RANGE.fullmatch(text):  # first, since targets may hold a million different ones
        return Kind.RANGE
    if to_number(text) is not None:
        return Kind.NUMBER
    patterns = (_BLANK, Kind.BLANK), (_GAP, Kind.GAP), (_QUANTITY, Kind.QUANTITY)
    return next((kind for pattern, kind in patterns if pattern.fullmatch(text)), Kind.WORD)


def is_value(cell: str) -> bool:
    """Whether a cell belongs in a column of numbers, and is not empty."""
    return kind_of(cell) in (Kind.NUMBER, Kind.RANGE, Kind.QUANTITY)


def is_unit(cell: str) -> bool:
    """Whether a cell reads like nm, [deg] or cm-1/M."""
    return bool(_UNITS.fullmatch(cell.strip()))


def to_text(cell: str) -> str:
    """The text in a cell, without padding, and without the guard that `guard` adds."""
    text = normalize("NFC", cell).strip().strip("\0\ufeff\u200b")
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def guard(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if _FORMULA.match(text.lstrip(" ")) and not re.fullmatch(POINT_NUMBER, text) else text


def keep_apostrophe(text: str) -> str:
    """Where text is typed as text, only that which itself looks guarded needs a guard to read back."""
    return guard(text) if text.startswith("'") else text


def to_name(value: object) -> str:
    """A cell as a name or label: 400.0 gives "400"."""
    return repr(float(value)).removesuffix(".0") if isinstance(value, float) else str(value)
