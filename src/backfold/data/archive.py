"""The file that holds anything trained: safetensors arrays and one JSON description. It never runs code."""

import json
import math
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from backfold.data.arrays import Array
from backfold.data.files import PathLike, atomic
from backfold.data.records import DAMAGE
from backfold.errors import InputError

_KEY = "backfold"
_LAST_ENTRY = ', "checksum": '
_DAMAGE = (*DAMAGE, SafetensorError, MemoryError, RuntimeError)


def write_archive(
    path: PathLike, kind: str, version: int, description: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Write atomically. `kind` says what the file holds, such as "model"."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    if not _all_finite(arrays):
        raise InputError(f"The {kind} holds numbers that are not finite, so it was not saved; train it again.")
    entries = json.dumps({"kind": kind, "format": version, **description}, allow_nan=False).removesuffix("}")
    with atomic(path) as scratch:
        scratch.write_bytes(save(arrays, {_KEY: _sealed(entries, arrays)}))


@contextmanager
def read_archive(path: PathLike, kind: str, newest: int) -> Iterator[tuple[dict[str, Any], dict[str, Array]]]:
    """Yield the description and the arrays. A failure to interpret them inside the block is a damaged file."""
    if not Path(path).is_file():
        raise InputError(f"There is no {kind} file {path}.")
    try:
        with safe_open(path, "numpy") as file:
            if _KEY not in (file.metadata() or {}):
                raise _Refusal(f"{path} was not written by backfold; name a {kind} file.")
            text, arrays = file.metadata()[_KEY], file.get_tensors()
        description = json.loads(text)
        # Earlier formats hold a number here, which covers only the arrays' bytes.
        whole = description["checksum"] == _crc(arrays) or text == _sealed(text.rpartition(_LAST_ENTRY)[0], arrays)
        if description["format"] > newest:
            state = "has" if whole else "is damaged, or has"
            raise _Refusal(f"{path} {state} the newer format {description['format']}; upgrade backfold to open it.")
        if not whole or not _all_finite(arrays):
            raise ValueError("checksum")
        if description["kind"] != kind:
            raise _Refusal(f"{path} holds a {description['kind']}, not a {kind}.")
        yield description, arrays
    except _Refusal as refusal:
        raise InputError(str(refusal)) from None
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged or is not a backfold {kind}; copy or train it again.") from error


def from_entries[Record](cls: type[Record], entries: Mapping[str, Any]) -> Record:
    """A dataclass from entries of a description. One of the wrong type is damage now, and not a crash later."""
    hints = get_type_hints(cls)
    return cls(**{name: of_type(hints[name], value) for name, value in entries.items()})


def of_type(hint: Any, value: Any) -> Any:
    """The value of an entry, which must be what the type hint says."""
    if not _is_a(hint, value):
        raise TypeError(f"{value!r} is no {hint}")
    return value


def _is_a(hint: Any, value: Any) -> bool:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Literal:
        return value in parts
    if origin in (Union, UnionType):
        return any(_is_a(part, value) for part in parts)
    if origin is dict:
        return isinstance(value, dict) and all(_is_a(parts[1], item) for item in value.values())
    if origin in (list, tuple):
        return isinstance(value, list) and all(_is_a(parts[0], item) for item in value)
    if hint is float:
        return type(value) in (int, float) and math.isfinite(value)
    return isinstance(value, hint)


class _Refusal(Exception):
    """A file that is whole but not the right one."""


def _all_finite(arrays: Mapping[str, Array]) -> bool:
    return all(np.isfinite(array).all() for array in arrays.values())


def _sealed(entries: str, arrays: Mapping[str, Array]) -> str:
    """Close a JSON object with a checksum of its text and of the arrays. safetensors itself checks only sizes."""
    layout = "".join(f"{name} {arrays[name].dtype} {list(arrays[name].shape)}" for name in sorted(arrays))
    return f'{entries}{_LAST_ENTRY}"{_crc(arrays, zlib.crc32((entries + layout).encode())):08x}"}}'


def _crc(arrays: Mapping[str, Array], crc: int = 0) -> int:
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].tobytes(), crc)
    return crc
