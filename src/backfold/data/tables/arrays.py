"""The arrays of a binary file, side by side as one table."""

import math
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.data.columns import select_columns
from backfold.data.tables.binary import OPENERS, Catalogue
from backfold.data.tables.grid import gather
from backfold.data.tables.layout import Layout
from backfold.data.tables.limits import MOST_CELLS, check_limit, check_shape
from backfold.data.tables.spelling import Kind, kind_of
from backfold.data.tables.table import Table
from backfold.errors import InputError, listing


def list_arrays(path: Path) -> dict[str, tuple[int, ...]]:
    """The shape of each array in a file; nothing for text and workbooks."""
    if (opener := OPENERS.get(path.suffix.lower())) is None:
        return {}
    with opener(path) as catalogue:
        return {name: catalogue[name].shape for name in _data_names(catalogue)}


def read_arrays(path: Path, layout: Layout, ranges: bool, names: list[str] | None = None) -> Table:
    """The named arrays; else those that --sheet picks; else all of them."""
    with OPENERS[path.suffix.lower()](path) as catalogue:
        if not catalogue:
            raise InputError("It holds no array of numbers; from MATLAB, save a matrix or use writetable.")
        if names is None:
            picked = layout.sheet and len(catalogue) > 1
            names = select_columns(catalogue, str(layout.sheet)) if picked else _data_names(catalogue)
        shapes = {name: catalogue[name].shape for name in names}
        check_limit(sum(map(math.prod, shapes.values())), MOST_CELLS, "cells")
        rows = _common_length(shapes, layout.runs_in)
        check_shape(rows, sum(map(math.prod, shapes.values())) // rows)
        parts = [_columns(name, _oriented(catalogue[name].load(), rows, layout), ranges) for name in names]
    frame = pd.concat([part for part, _ in parts], axis=1, ignore_index=True)
    labels = [label for _, own in parts for label in own]
    table = Table(frame, (f"array {names[0]}",) if len(names) == 1 and len(catalogue) > 1 else ())
    if len(names) == 1 and labels[0] == f"{names[0]}_1" or re.fullmatch(r"arr_\d+", labels[0]):  # noqa: RUF021
        return table.with_first_row_as_names() if layout.header == "yes" else table
    return table.with_names(labels)


def _data_names(catalogue: Catalogue) -> list[str]:
    """Single numbers beside larger arrays are settings, such as beta."""
    return [name for name, stored in catalogue.items() if math.prod(stored.shape) > 1] or list(catalogue)


def _common_length(shapes: dict[str, tuple[int, ...]], runs_in: str | None) -> int:
    """The number of rows: the one length that every array has."""
    sizes = [[n for n in shape if n != 1] or [1] for shape in shapes.values()]
    if not all(map(math.prod, sizes)):
        raise InputError("It has no rows of data; check that it was saved whole.")
    if all(len(size) <= 2 for size in sizes):
        if len(sizes) == 1:
            shape = next(iter(shapes.values()))
            matrix = shape if len(shape) == 2 else [*sizes[0], 1]
            return matrix[1] if runs_in == "columns" else matrix[0]
        common = set.intersection(*map(set, sizes))
        leading = {size[-1 if runs_in == "columns" else 0] for size in sizes}
        # Rows come first unless arrays of one shape are wider than long: those may well be turned.
        if len(common) == 1 or (len(leading) == 1 and (runs_in or leading == {max(common)})):
            return common.pop() if len(common) == 1 else leading.pop()
        if common:
            raise InputError("Its runs could be rows or columns; say --runs-in rows or --runs-in columns.")
    raise InputError(f"Its arrays make no single table; choose with --sheet from {_listed(shapes.items())}.")


def _listed(shapes: Iterable[tuple[str, tuple[int, ...]]]) -> str:
    return listing((f"{name} ({' x '.join(map(str, shape))})" for name, shape in shapes), most=15)


def _oriented(values: Array, rows: int, layout: Layout) -> Array:
    matrix = values if values.ndim == 2 else np.atleast_2d(values.squeeze())
    turned = len(matrix) != rows or (layout.runs_in == "columns" and matrix.shape[1] == rows)
    return matrix.T if turned else matrix


def _columns(name: str, values: Array, ranges: bool) -> tuple[pd.DataFrame, list[str]]:
    """The columns of a matrix, and a name for each."""
    width = values.shape[1]
    labels = [name] if width == 1 else [f"{name}_{j + 1}" for j in range(width)]
    if values.dtype.names:
        parts = [_columns(key, values[key].reshape(len(values), -1), ranges) for key in values.dtype.names]
        return pd.concat([part for part, _ in parts], axis=1), [label for _, own in parts for label in own]
    if values.dtype.kind in "biufc":
        kind = complex if values.dtype.kind == "c" else float
        return pd.DataFrame(values.astype(kind, copy=False), copy=False), labels
    texts = (np.char.decode(values) if values.dtype.kind == "S" else values.astype(str)).tolist()
    # A column of text is labels, but a matrix of text is how NumPy holds a table of labels and numbers.
    if width == 1 and not (ranges and any(kind_of(text) is Kind.RANGE for (text,) in texts)):
        return pd.DataFrame([text or None for (text,) in texts], dtype="str"), labels
    return gather(enumerate(texts, start=1), width, None).to_frame(labels, ranges).reset_index(drop=True), labels
