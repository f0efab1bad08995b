"""The file that holds anything trained: safetensors arrays and one JSON description. It never runs code."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from backfold.data.arrays import Array
from backfold.data.files import PathLike, atomic
from backfold.errors import InputError

_KEY = "backfold"
_LAST_ENTRY = ', "checksum": '
# What a description with missing, mistyped or contradictory entries raises while it is interpreted.
_DAMAGE = (SafetensorError, ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


def write_archive(
    path: PathLike, kind: str, version: int, description: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Write atomically. `kind` says what the file holds, such as "model"."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    if not all(np.isfinite(array).all() for array in arrays.values()):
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
        if not whole:
            raise ValueError("checksum")
        if description["kind"] != kind:
            raise _Refusal(f"{path} holds a {description['kind']}, not a {kind}.")
        yield description, arrays
    except _Refusal as refusal:
        raise InputError(str(refusal)) from None
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged or is not a backfold {kind}; copy or train it again.") from error


class _Refusal(Exception):
    """A file that is whole but not the right one."""


def _sealed(entries: str, arrays: Mapping[str, Array]) -> str:
    """Close a JSON object with a checksum of its text and of the arrays. safetensors itself checks only sizes."""
    layout = "".join(f"{name} {arrays[name].dtype} {list(arrays[name].shape)}" for name in sorted(arrays))
    return f'{entries}{_LAST_ENTRY}"{_crc(arrays, zlib.crc32((entries + layout).encode())):08x}"}}'


def _crc(arrays: Mapping[str, Array], crc: int = 0) -> int:
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].tobytes(), crc)
    return crc
