"""From the text of options to what the library takes."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from backfold.data.numbers import as_number, to_number
from backfold.data.tables.layout import Layout
from backfold.errors import InputError


def pairs(items: Iterable[str], option: str) -> dict[str, str]:
    """{name: value} from NAME=VALUE items. NAME>=VALUE and the like keep their sign in the value."""
    found = {}
    for item in items:
        parts = re.fullmatch(r"(.+?)(?:=|(?=[<>]))([<>]?=?[^=<>]+)", item)
        if parts is None:
            raise InputError(f"{option} takes NAME=VALUE, not {item!r}.")
        name = parts[1].strip()
        if name in found:
            raise InputError(f"{option} names {name} twice; give it once, and write a range as LOW..HIGH.")
        found[name] = parts[2].strip()
    return found


def intervals(items: tuple[str, ...]) -> dict[str, Any]:
    """{name: [low, high]} from NAME=LOW..HIGH, or {name: choices} from NAME=A,B."""
    found = {}
    for name, value in pairs(items, "--bounds").items():
        # Between the ends of a range, a comma belongs to its number.
        separator = next((mark for mark in ("..", ":") if mark in value), ",")
        found[name] = [part.strip() or None for part in value.split(separator)]
    return found


def words(*items: str) -> tuple[str, ...]:
    """Names separated by commas or spaces."""
    return tuple(word for item in items for word in item.replace(",", " ").split())


def as_effort(text: str) -> str | float:
    """A name, or a number."""
    return text if to_number(text) is None else as_number(text, "effort")


def rows_to_answer(
    file: Path | None,
    items: tuple[str, ...],
    option: str,
    layout: Layout,
    ranges: bool = False,
    expected: tuple[str, ...] = (),
) -> Any:
    """A table from a file, or one row from NAME=VALUE options. `expected` names tell a header from data."""
    from backfold.data.tables.read import read_table

    if (file is None) == (not items):
        raise InputError(f"Give either a file or {option} NAME=VALUE.")
    return pairs(items, option) if file is None else read_table(file, layout, ranges=ranges, expected=expected)


def require_apart(*outputs: Path | None) -> None:
    """Refuse two outputs of one command that are the same file."""
    taken = set()
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"{path} would be written twice; give each output a name of its own.")
        taken.add(path.resolve())
