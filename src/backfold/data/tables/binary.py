"""The arrays in NumPy, MATLAB, HDF5 and Parquet files. Nothing is unpickled, and no link is followed."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from backfold.data.arrays import Array
from backfold.data.tables.limits import MOST_CELLS, check_limit, check_shape
from backfold.errors import InputError


class Stored(NamedTuple):
    """An array that is loaded only when wanted."""

    shape: tuple[int, ...]
    load: Callable[[], Array]


Catalogue = dict[str, Stored]


@contextmanager
def _npy(path: Path) -> Iterator[Catalogue]:
    yield {"arr_0": _numpy_array(lambda: path.open("rb"), path.stat().st_size)}


@contextmanager
def _npz(path: Path) -> Iterator[Catalogue]:
    with zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith(".npy")]
        yield {part.filename[:-4]: _numpy_array(partial(archive.open, part), part.file_size) for part in parts}


def _numpy_array(opener: Callable[[], IO[bytes]], size: int) -> Stored:
    npy = np.lib.format
    with opener() as file:
        old = npy.read_magic(file) == (1, 0)
        shape, _, dtype = npy.read_array_header_1_0(file) if old else npy.read_array_header_2_0(file)

    def load() -> Array:
        if dtype.hasobject:
            raise InputError("It holds pickled objects, which could run code; save arrays of numbers or strings.")
        check_limit(size, 16 * MOST_CELLS, "bytes")
        if math.prod(shape) * dtype.itemsize > size:
            raise InputError("It is shorter than its header says; copy or save it again.")
        with opener() as file:
            return npy.read_array(file, allow_pickle=False)

    return Stored(shape, load)


@contextmanager
def _hdf5(path: Path) -> Iterator[Catalogue]:
    import h5py

    found: Catalogue = {}

    def load(dataset: Any) -> Array:
        if dataset.external or dataset.is_virtual:
            raise InputError(f"{dataset.name} points into other files; save the numbers themselves.")
        # Deflate shrinks data 1,032 times at most, so anything beyond that was never written.
        if dataset.nbytes > 2000 * dataset.id.get_storage_size():
            raise InputError(f"{dataset.name} declares numbers that were never written; save it again.")
        values = dataset.asstr()[()].astype(str) if h5py.check_string_dtype(dataset.dtype) else dataset[()]
        if values.dtype.names == ("real", "imag"):
            values = values["real"] + 1j * values["imag"]
        return values.T if "MATLAB_class" in dataset.attrs else values

    def visit(name: str, item: Any) -> None:
        if "pandas_type" in item.attrs:
            raise InputError("It is a pandas HDF5 store, which holds pickles; save it with to_parquet.")
        matlab = np.bytes_(item.attrs.get("MATLAB_class", b"")).decode()
        numeric = not matlab or (_is_matlab_number(matlab) and "MATLAB_empty" not in item.attrs)
        if isinstance(item, h5py.Dataset) and item.shape and numeric and not name.startswith("#"):
            found[name] = Stored(item.shape[::-1] if matlab else item.shape, partial(load, item))

    with h5py.File(path, "r", locking=False) as file:
        file.visititems(visit)  # passes over soft and external links
        yield found


@contextmanager
def _matlab(path: Path) -> Iterator[Catalogue]:
    import h5py
    from scipy.io import loadmat, whosmat

    if h5py.is_hdf5(path):
        with _hdf5(path) as found:
            yield found
        return

    def load(name: str) -> Array:
        return loadmat(path, variable_names=[name])[name]

    found = {}
    for name, shape, kind in whosmat(path):
        check_limit(math.prod(shape), MOST_CELLS, "cells")
        if _is_matlab_number(kind):
            found[name] = Stored(shape, partial(load, name))
        elif kind == "struct" and shape == (1, 1):
            record = load(name)[0, 0]
            for key in record.dtype.names or ():
                if isinstance(values := record[key], np.ndarray) and values.dtype.kind in "biufc":
                    found[f"{name}/{key}"] = Stored(values.shape, values.view)
    yield found


def _is_matlab_number(kind: str) -> bool:
    return kind.startswith(("double", "single", "int", "uint", "logical"))


@contextmanager
def _parquet(path: Path) -> Iterator[Catalogue]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def load(name: str) -> Array:
        column = file.read([name], use_threads=False).column(name)
        if pa.types.is_nested(column.type):  # a spectrum in each row
            return np.stack(column.to_numpy())
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            return column.to_numpy()
        return np.array(["" if cell is None else str(cell) for cell in column.to_pylist()], dtype=object)

    with path.open("rb") as source, pq.ParquetFile(source) as file:
        rows, names = file.metadata.num_rows, file.schema_arrow.names
        check_shape(rows, len(names))
        if len(set(names)) < len(names):
            raise InputError("Several columns share a name; give each its own.")
        yield {n: Stored((rows,), partial(load, n)) for n in names if not n.startswith("__index_level_")}


OPENERS: dict[str, Callable[[Path], AbstractContextManager[Catalogue]]] = {
    ".npy": _npy,
    ".npz": _npz,
    ".mat": _matlab,
    ".parquet": _parquet,
    ".pq": _parquet,
    ".h5": _hdf5,
    ".hdf5": _hdf5,
    ".hdf": _hdf5,
}
