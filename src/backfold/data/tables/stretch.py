"""Many ordinary lines of text, which Arrow splits at once. Line by line, Python takes several times as long."""

from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from backfold.data.tables.header import Block

# Quotes, comments and padding, and where spaces part the cells, also what may hold a space itself.
_SPECIAL = '"', "#", "\0", "\x1a"
_SPECIAL_AMONG_SPACES = "<", ">", ".."


class Stretch(NamedTuple):
    """Whole rows of data on consecutive lines: the first line's number, and all cells as one Arrow array."""

    line: int
    cells: Any


def split_at_once(text: str, separator: str, block: Block) -> Any:
    """The cells of these lines, or None if any line may be something other than a whole row of data."""
    spaced = separator == " "
    if any(mark in text for mark in _SPECIAL + _SPECIAL_AMONG_SPACES * spaced) or (spaced and not text.isascii()):
        return None
    lines = pc.split_pattern(pa.array([text]), "\n").flatten()
    rows = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines)) if spaced else pc.split_pattern(lines, separator)
    firsts = pc.list_element(rows, 0)
    whole = pc.equal(pc.list_value_length(rows), block.width)
    starts_as_data = pc.match_substring_regex(firsts, r"^ *[\w.+-]")
    headers = pc.is_in(firsts, pa.array((block.names or [])[:1], pa.string()))
    is_data = pc.and_not(pc.and_(whole, starts_as_data), pc.or_(headers, pc.match_substring(firsts, "sep=")))
    return rows.flatten() if pc.all(is_data).as_py() else None
