"""The one reading of a number, for cells, bounds, ranges and options. The command line imports this, so it is light."""

import cmath
import math
import re
from contextlib import suppress
from typing import Any
from unicodedata import normalize

from backfold.errors import InputError

# These patterns suit both Python's and Arrow's regular expressions.
_EXPONENT = r"(?:[eEdD][+-]?[0-9]+)?"
_UNSIGNED = rf"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}"
_PART = rf"(?:{_UNSIGNED}|[iI]nf|nan|NaN)"
_LEADING = r"[+-]?[1-9][0-9]{0,2}"
NUMBER = {"point": rf"[+-]?{_UNSIGNED}", "comma": rf"[+-]?[0-9]+,[0-9]+{_EXPONENT}"}
"""A plain number, by its decimal mark."""
IN_DOUBT = {"point": rf"{_LEADING}\.[0-9]{{3}}", "comma": rf"{_LEADING},[0-9]{{3}}"}
"""A number whose mark could as well group thousands."""
GROUPED = {
    "point": rf"{_LEADING}(?:(?:,[0-9]{{3}})+\.[0-9]*|(?:,[0-9]{{3}}){{2,}})",
    "comma": rf"{_LEADING}(?:(?:\.[0-9]{{3}})+,[0-9]*|(?:\.[0-9]{{3}}){{2,}})",
}
"""A number whose groups of thousands show which mark is decimal."""
COMPLEX = rf"\(?(?P<real>[+-]?{_PART})(?P<imag>[+-]{_PART})[ij]\)?"

_EITHER = f"(?:{NUMBER['comma']}|{NUMBER['point']})"
_REAL = re.compile(rf"{_EITHER}|[+-]?(?i:inf(?:inity)?)", re.A)
_CARTESIAN = re.compile(rf"\(?(?:({_EITHER}) *(?=[+-]))?((?:[+-] *)?(?![+-]){_EITHER}) *\*?[ij]\)?")
_PAIR = re.compile(r"\(? *([+-]?\d*\.[\deEdD+-]*) *, *([+-]?\d*\.[\deEdD+-]*) *\)?")
_POLAR = re.compile(rf"\(? *({NUMBER['point']}) *(dB)? *[,∠] *({NUMBER['point']}) *(?:°|deg) *\)?")
_TYPOGRAPHY = str.maketrans("\u2212\u2013≥≤", "--><")


def plain(text: str, decimal: str | None = None) -> str | None:
    """A real number as Python spells it, or None. A lone mark is decimal unless `decimal` names the other one."""
    if ")" in text:  # a quick way out for complex cells, which come in their thousands
        return None
    if not text.isascii() or "'" in text:
        text = re.sub("(?<=\\d)[\u00a0\u202f\u2009'\u2019](?=\\d{3})", "", text).translate(_TYPOGRAPHY)
        if not re.search("[²³¹⁰-⁹]", text):  # which would turn 10² into 102
            text = normalize("NFKC", text)
    text = text.strip()
    for mark, other, thousands in ("point", "comma", ","), ("comma", "point", "."):
        if thousands in text and re.fullmatch(GROUPED[mark] + f"|{IN_DOUBT[other]}" * (decimal == mark), text):
            text = text.replace(thousands, "")
            break
    # Fortran drops the letter from an exponent of three digits.
    text = re.sub(r"(\.\d{4,})([+-]\d{3})$", r"\1e\2", text)
    return text.replace(",", ".").replace("d", "e").replace("D", "e") if _REAL.fullmatch(text) else None


def to_number(text: str, decimal: str | None = None) -> float | None:
    """The real number in a text, or None."""
    return None if (digits := plain(text, decimal)) is None else float(digits)


def to_complex(text: str) -> complex | None:
    """The number in 1+2i, (1+2j), 2i, (1.0,2.0), (-3dB,45°) or 0.7∠45°, or None."""
    text = text.strip().translate(_TYPOGRAPHY)
    if polar := _POLAR.fullmatch(text):
        with suppress(OverflowError, ValueError):
            size, phase = float(polar[1]), float(polar[3])
            return cmath.rect(10 ** (size / 20) if polar[2] else size, math.radians(phase))
    elif parts := re.fullmatch(COMPLEX, text) or _CARTESIAN.fullmatch(text) or _PAIR.fullmatch(text):
        with suppress(ValueError):
            real, imag = ((part or "0").replace(" ", "") for part in parts.groups())
            return complex(float(plain(real) or real), float(plain(imag) or imag))
    return None


def range_ends(text: str) -> tuple[str, str] | None:
    """The two ends of >=0.9, <0.1, 0.2..0.4 or 0.2.., as they are spelled; an open end is empty."""
    text = text.strip().translate(_TYPOGRAPHY)
    if text.startswith((">", "<")):
        bound = text[1:].removeprefix("=").strip()
        low, high = (bound, "") if text[0] == ">" else ("", bound)
    elif ".." in text and "..." not in text:  # 0...5 could end at 5 or at .5
        low, high = (end.strip() for end in text.split("..", 1))
    else:
        return None
    return (low, high) if (low or high) and all(plain(end) for end in (low, high) if end) else None


def as_number(given: Any, what: str) -> float:
    """A finite number, from a number or from what a user typed."""
    if isinstance(given, str) and re.fullmatch(IN_DOUBT["comma"], text := given.strip().translate(_TYPOGRAPHY)):
        raise InputError(f"The {what} is in doubt: write {text} as {plain(text, 'point')} or as {plain(text)}.")
    with suppress(TypeError, ValueError):
        if math.isfinite(number := float(plain(given) or "nan" if isinstance(given, str) else given)):
            return number
    raise InputError(f"The {what} must be a number, not {given!r}.")


def parse_range(cell: Any, name: str) -> tuple[float, float]:
    """The lowest and highest value that 0.5, ">=0.9", "<0.1" or "0.2..0.4" allows."""
    if not isinstance(cell, str) or (ends := range_ends(cell)) is None:
        return (as_number(cell, f"value, or range such as '>=0.9' or '0.2..0.4', for {name}"),) * 2
    low, high = (
        open_end if not end or to_number(end) == open_end else as_number(end, f"range of {name}")
        for end, open_end in zip(ends, (-math.inf, math.inf), strict=True)
    )
    if low > high:
        raise InputError(f"The range of {name} must be low..high, but {low:g} is above {high:g}.")
    return low, high
