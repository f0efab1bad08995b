"""The matrices in a MAT file of version 5 to 7.

SciPy's reader fails on a file that also holds a string or a table, and one damaged byte can crash the interpreter.
"""

import struct
import zlib
from collections.abc import Callable, Iterator

import numpy as np

from backfold.data.arrays import Array

Element = tuple[int, memoryview]
Matrix = tuple[str, tuple[int, ...], Callable[[], Array]]

_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_COMPRESSED, _STRUCT, _NUMERIC, _IS_COMPLEX = 15, 2, range(6, 16), 0x800
_ENOUGH_FOR_A_NAME = 1024


def matrices(data: bytes) -> Iterator[Matrix]:
    """The name, shape and loader of each array of numbers, and of those in a struct, as `s/field`."""
    order = {b"IM": "<", b"MI": ">"}.get(data[126:128])
    if order is None:
        raise ValueError("it is no MAT file")
    for element in _elements(memoryview(data)[128:], order, whole=True):
        yield from _variable(element, order, None)


def _elements(data: memoryview, order: str, whole: bool) -> Iterator[Element]:
    """The type and the bytes of each element."""
    while len(data) >= 8:
        kind, size = struct.unpack_from(f"{order}II", data)
        if kind >> 16:  # a small element shares eight bytes with its tag
            yield kind & 0xFFFF, data[4 : 4 + (kind >> 16)]
            data = data[8:]
        elif whole and 8 + size > len(data):
            raise ValueError("it is cut short")
        else:
            yield kind, data[8 : 8 + size]
            data = data[8 + size + (-size % 8 if kind != _COMPRESSED else 0) :]


def _parts(element: Element, order: str, whole: bool = True) -> list[Element]:
    """A variable's flags, shape, name and contents."""
    kind, data = element
    if kind == _COMPRESSED:
        plain = zlib.decompress(data) if whole else zlib.decompressobj().decompress(data[:4096], _ENOUGH_FOR_A_NAME)
        data = memoryview(plain)[8:]
    return list(_elements(data, order, whole))


def _variable(element: Element, order: str, field: str | None) -> Iterator[Matrix]:
    def numbers(part: Element) -> Array:
        return np.frombuffer(part[1], order + _TYPES[part[0]])

    def load() -> Array:
        _, _, _, real, *imag = _parts(element, order)
        values = numbers(real).astype(complex if flags & _IS_COMPLEX else float)
        if flags & _IS_COMPLEX:
            values.imag = numbers(imag[0])
        return values.reshape(shape, order="F")

    if len(parts := _parts(element, order, whole=False)) < 3:
        return
    flags, name = int(numbers(parts[0])[0]), field or bytes(parts[2][1]).decode()
    if name and (flags & 0xFF in _NUMERIC or flags & 0xFF == _STRUCT):
        shape = tuple(numbers(parts[1]).tolist())
        if flags & 0xFF in _NUMERIC:
            yield name, shape, load
        elif shape == (1, 1) and not field:
            _, _, _, length, keys, *fields = _parts(element, order)
            for key, value in zip(np.frombuffer(keys[1], f"S{numbers(length)[0]}"), fields, strict=True):
                yield from _variable(value, order, f"{name}/{key.decode()}")
