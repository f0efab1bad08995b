"""Lines of JSON that each end with a checksum of the text before it, as a journal holds them."""

import json
import zlib
from pathlib import Path
from typing import Any

# What a damaged record raises while it is read and interpreted.
DAMAGE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
_CHECKSUM = b',"crc":"'


def journal_of(table: Path) -> Path:
    return table.with_name(f"{table.name}.journal")


def to_line(record: dict[str, Any]) -> bytes:
    return sealed(json.dumps(record, separators=(",", ":"), default=float).encode())


def sealed(text: bytes) -> bytes:
    """The text of a JSON object, as a line with its checksum."""
    entries = text.removesuffix(b"}")
    return b'%s%s%08x"}\n' % (entries, _CHECKSUM, zlib.crc32(entries))


def from_line(line: bytes, version: int) -> dict[str, Any]:
    """The record in a line of a journal. Version 1 had no checksums."""
    if version == 1:
        return json.loads(line)
    text = line.rpartition(_CHECKSUM)[0] + b"}"
    if line.replace(b"\r\n", b"\n") != sealed(text):
        raise ValueError("checksum")
    return json.loads(text)
