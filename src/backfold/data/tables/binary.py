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
from backfold.data.tables.matlab import matrices
from backfold.errors import InputError

_LONGEST_HEADER = 1_000_000  # NumPy's own limit holds only about 500 named fields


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
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file, _LONGEST_HEADER)

    def load() -> Array:
        if dtype.hasobject:
            raise InputError("It holds pickled objects, which could run code; save arrays of numbers or strings.")
        check_limit(size, 16 * MOST_CELLS, "bytes")
        if math.prod(shape) * max(dtype.itemsize, 1) > size:
            raise InputError("It is shorter than its header says; copy or save it again.")
        with opener() as file:
            return npy.read_array(file, allow_pickle=False, max_header_size=_LONGEST_HEADER)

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
        # HDF5 would write such records past the end of NumPy's buffer.
        if h5py.h5t.py_create(dataset.dtype).get_size() > dataset.dtype.itemsize:
            raise InputError(f"The fields of {dataset.name} overlap; save it again.")
        values = dataset.asstr("utf-8")[()].astype(str) if h5py.check_string_dtype(dataset.dtype) else dataset[()]
        if values.dtype.names == ("real", "imag"):
            values = values["real"] + 1j * values["imag"]
        return values.T if "MATLAB_class" in dataset.attrs else values

    def visit(name: str, item: Any) -> None:
        if "pandas_type" in item.attrs:
            raise InputError("It is a pandas HDF5 store, which holds pickles; save it with to_parquet.")
        matlab = np.bytes_(item.attrs.get("MATLAB_class", b"")).decode()
        numeric = not matlab or (
            matlab.startswith(("double", "single", "int", "uint", "logical")) and "MATLAB_empty" not in item.attrs
        )
        if isinstance(item, h5py.Dataset) and item.shape and numeric and not name.startswith("#"):
            found[name] = Stored(item.shape[::-1] if matlab else item.shape, partial(load, item))

    try:
        file = h5py.File(path, "r", locking=False)
    except OSError:  # This process has it open, and HDF5 then insists on the same locking.
        file = h5py.File(path, "r")
    with file:
        file.visititems(visit)  # passes over soft and external links
        yield found


@contextmanager
def _matlab(path: Path) -> Iterator[Catalogue]:
    import h5py

    if h5py.is_hdf5(path):
        with _hdf5(path) as found:
            yield found
    elif 0 in (data := path.read_bytes())[:4]:  # version 4, which Modelica tools still write
        from scipy.io import loadmat

        yield {
            n: Stored(a.shape, a.view)
            for n, a in loadmat(path, spmatrix=False).items()
            if isinstance(a, np.ndarray) and a.dtype.kind != "U"
        }
    else:
        yield {name: Stored(shape, load) for name, shape, load in matrices(data)}


@contextmanager
def _parquet(path: Path) -> Iterator[Catalogue]:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    def load(name: str) -> Array:
        column = file.read([name], use_threads=False).column(name)
        if not pa.types.is_nested(column.type) or pa.types.is_struct(column.type):
            return flat(column)
        # A spectrum in each row, or none where a run failed
        column = column.combine_chunks()
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        if len(set(lengths) - {0}) > 1:
            raise InputError(f"The lists in {name!r} differ in length; put them on one grid.")
        check_shape(rows, lengths.max())
        cells = flat(column.flatten())
        values = np.full((rows, lengths.max() or 1), np.nan, np.result_type(cells, float))
        values[lengths > 0] = cells.reshape(-1, values.shape[1])
        return values

    def flat(column: Any) -> Array:
        if pa.types.is_struct(column.type) and [field.name for field in column.type] == ["real", "imag"]:
            return np.stack([flat(part) for part in column.flatten()], axis=1).astype(float).view(complex)[:, 0]
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
            return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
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
