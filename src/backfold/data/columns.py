"""Finding columns by the names that users type."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from unicodedata import normalize

from backfold.data.numbers import to_number
from backfold.errors import InputError, listing


def match_name(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` means, or None where there is none or more than one.

    An exact match wins. Failing that, spacing is ignored and "400" equals "400.0"; failing that, letter
    case is ignored too. So `cie_y` and `cie_Y` stay two columns.
    """
    candidates = list(known)
    if name in candidates:
        return name
    for key in _without_spacing, lambda text: _without_spacing(text).casefold():
        wanted = key(name)
        if found := [candidate for candidate in candidates if key(candidate) == wanted]:
            return found[0] if len(found) == 1 else None
    return None


def select_columns(names: Iterable[str], spec: str) -> list[str]:
    """The columns that a comma list picks, in its order: names, globs (t*), ranges (t1:t8), positions (1:8).

    In a header of wavelengths, 400:500 runs from name to name.
    """
    known = list(names)
    parts = spec.split(",")
    most_commas = max((name.count(",") for name in known), default=0)
    chosen: list[str] = []
    while parts:
        # A name may hold commas itself, as S(1,1) does.
        spans = range(min(len(parts), most_commas + 1), 1, -1)
        span = next((n for n in spans if match_name(",".join(parts[:n]), known)), 1)
        item, parts = ",".join(parts[:span]).strip(), parts[span:]
        if item:
            chosen += _select(known, item)
    if not chosen:
        raise InputError(f"{spec!r} names no column; choose from {listing(known)}.")
    return list(dict.fromkeys(chosen))


def _select(known: Sequence[str], item: str) -> Sequence[str]:
    if not item.isdecimal():
        if name := match_name(item, known):
            return [name]
        if found := [name for name in known if fnmatchcase(name, item)]:
            return found
    first, colon, last = (part.strip() for part in item.partition(":"))
    ends = (first, last) if colon else (first, first)
    named = [match_name(end, known) for end in ends]
    placed = all(end.isdecimal() and 1 <= int(end) <= len(known) for end in ends)
    if all(named):
        if placed and to_number(known[int(ends[0]) - 1]) is None:
            by_name = ":".join(dict.fromkeys(f"{end}.0" for end in ends))
            by_place = ":".join(dict.fromkeys(known[int(end) - 1] for end in ends))
            raise InputError(f"{item} could be a name or a position; write {by_name} or {by_place}.")
        start, stop = (known.index(str(name)) for name in named)
    elif placed:
        start, stop = (int(end) - 1 for end in ends)
    else:
        raise InputError(f"There is no single column {item!r}; choose from {listing(known, most=20)}.")
    if start > stop:
        raise InputError(f"The range {item} runs backwards; write {last}:{first}.")
    return known[start : stop + 1]


@lru_cache(maxsize=2**16)
def _without_spacing(name: str) -> str:
    text = normalize("NFKC", str(name)).strip()
    return re.sub(r"[\s_]+", "", text) if (number := to_number(text)) is None else repr(number)
