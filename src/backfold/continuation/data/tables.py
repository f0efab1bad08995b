"""From the table in a file to the arrays that `continue_spectrum` and `continue_matrix` take."""

from math import isqrt
from typing import NamedTuple

import numpy as np
import pandas as pd

from backfold.continuation.data.columns import ERRORS, VALUES, found_roles, function_name, stated_roles
from backfold.continuation.data.measurement import numbers
from backfold.data.arrays import Array
from backfold.errors import InputError, listing
from backfold.notes import note


class GreensFunction(NamedTuple):
    """Cases (cases, points) and their labels. `statistics` is set where only one kind of particle suits them."""

    grid: Array
    values: Array
    errors: Array | None
    statistics: str | None
    labels: pd.DataFrame

    def bins(self) -> tuple[Array, pd.DataFrame]:
        """The cases as bins (cases, bins, points). The last label counts the bins, unless one is named bin."""
        counters = [name for name in self.labels if str(name).lower() == "bin"] or list(self.labels)[-1:]
        labels = self.labels.drop(columns=counters)
        owner = _groups(labels)
        return _grouped(self.values, owner, "cases have {} bins; each needs as many"), labels.drop_duplicates()

    def matrices(self) -> tuple[Array, Array | None]:
        """The cases as the values and errors (points, n, n) of a matrix: by their two labels, or row by row."""
        if self.labels.shape[1] == 2:
            orbitals, places = np.unique(self.labels.to_numpy(), return_inverse=True)
            size, (row, column) = len(orbitals), places.reshape(-1, 2).T
        else:
            size = isqrt(len(self.values))
            row, column = np.divmod(np.arange(len(self.values)), size)
        if row.max() >= size or (row == column).sum() != size:
            raise InputError(
                f"{len(self.values)} functions do not make a matrix; give all n x n row by row, "
                "or label each with its row and column."
            )
        source = np.full((size, size), -1)
        source[column, row] = source[row, column] = np.arange(len(row))
        if len(row) < size**2:
            note("Elements that the file lacks were taken as equal to their mirror image, or else as zero.")
        values = np.where(source >= 0, self.values.T[:, source], 0)
        return values, None if self.errors is None else self.errors.T[:, source]


def greens_function(
    table: pd.DataFrame, kind: str, columns: str | None = None, errors: pd.DataFrame | None = None, many: bool = False
) -> GreensFunction:
    """Split a table into cases. `columns` is a comma list of roles; without it, the header or the data tell.

    `errors` has the same rows, and replaces any error columns. `many` says that the cases are bins or elements.
    """
    table = _in_columns(table, kind) if many else table
    data = table.apply(pd.to_numeric, errors="coerce").to_numpy(dtype=float)
    # Remarks and empty columns play no part, though text may label the blocks.
    words = (~np.isfinite(data) & table.notna().to_numpy()).any(axis=0) & (table.nunique().to_numpy() <= len(data) / 3)
    numeric = np.isfinite(data).any(axis=0) & ~words
    if columns is None:
        # Complex numbers leave a column of zeros beside the grid, and beside G(tau).
        zero = ~data.any(axis=0)
        numeric &= ~zero if kind == "tau" and not many else ~(zero & (np.cumsum(numeric & ~zero) <= (kind == "tau")))
        roles = np.full(len(numeric), "skip", dtype=object)
        header = [str(name) for name in table.columns[numeric]]
        roles[numeric] = found_roles(header, _complete(data, numeric)[:, numeric], kind, many)
        note(f"Assumed --columns {','.join(roles) if len(roles) < 12 else listing(roles)}.")
    else:
        roles = np.array(stated_roles(columns, data.shape[1]), dtype=object)
    if (roles == "grid").sum() != 1:
        raise InputError("Exactly one of --columns must be the grid.")
    _complete(data, ~np.isin(roles, ("skip", "block")))
    grid, marks = data[:, roles == "grid"][:, 0], table.loc[:, roles == "block"]
    block = _groups(marks) if marks.shape[1] else np.cumsum(grid == grid[0]) - 1
    labels = _labels(table, roles, block, text=~numeric)
    if errors is not None:
        data, roles = _with_errors(data, roles, numbers("the errors", errors.dropna(axis=1, how="all")))
    return _assemble(_grouped(data, block, "blocks have {} rows; each needs the same grid"), roles, kind, labels)


def _in_columns(table: pd.DataFrame, kind: str) -> pd.DataFrame:
    """Bins that are rows, turned into columns. The grid is the header or the first row, or else counts the slices."""
    rows = table.apply(pd.to_numeric, errors="coerce").to_numpy(dtype=float)
    if rows.shape[1] < 8 or not np.isfinite(rows).all() or (np.diff(rows[:, 0]) >= 0).all():
        return table
    if len(np.unique(rows[:, 0])) <= len(rows) / 3 or (np.diff(rows[:, 0]) > 0).mean() > 0.9:
        return table
    if not isinstance(table.columns, pd.RangeIndex):
        rows = np.vstack([pd.to_numeric(table.columns.to_numpy(), errors="coerce"), rows])
    if not ((np.diff(rows[0]) > 0).all() and rows[0, 0] >= 0):
        if kind != "tau":
            raise InputError("The grid must be the first column or the first row of the file.")
        note("The file has no grid, so each row was taken as a bin, and each column as a slice of tau.")
        rows = np.vstack([np.arange(rows.shape[1]), rows[np.isfinite(rows).all(axis=1)]])
    return pd.DataFrame(rows.T)


def _complete(data: Array, needed: Array) -> Array:
    """The data, once every row is known to have a number in each of the `needed` columns."""
    if len(data) < 3 or needed.sum() < 2:
        raise InputError("A Green's function needs a column for the grid, one for the values, and 3 rows.")
    gaps = np.argwhere(~np.isfinite(data) & needed) + 1
    if len(gaps):
        raise InputError(f"Data row {gaps[0, 0]} has no number in column {gaps[0, 1]}; correct or remove it.")
    return data


def _groups(labels: pd.DataFrame) -> Array:
    """A number for each distinct row, in the order in which they appear."""
    if not labels.shape[1]:
        return np.zeros(len(labels), dtype=int)
    return labels.groupby(list(labels), sort=False, dropna=False).ngroup().to_numpy()


def _grouped(rows: Array, group: Array, complaint: str) -> Array:
    """(groups, rows, columns)"""
    lengths = np.bincount(group)
    if (lengths != lengths[0]).any():
        raise InputError(f"The file's {complaint.format(listing(lengths))}.")
    return rows[np.argsort(group, kind="stable")].reshape(len(lengths), lengths[0], -1)


def _labels(table: pd.DataFrame, roles: Array, block: Array, text: Array) -> pd.DataFrame:
    """A row for each case: the columns that tell the blocks apart, and the name of the values if there are several."""
    blocks = table.loc[:, (roles == "block") | text].groupby(block)
    labels = blocks.first().loc[:, (blocks.nunique() == 1).all() & (blocks.first().nunique() > 1)].convert_dtypes()
    if not all(isinstance(name, str) for name in labels):
        labels.columns = pd.Index(
            [f"label_{n + 1}" if labels.shape[1] > 1 else "label" for n in range(labels.shape[1])]
        )
    names = table.columns[np.isin(roles, ("value", "re") if "re" in roles else VALUES)]
    if len(names) > 1:
        functions = pd.Series([function_name(name) if isinstance(name, str) else n + 1 for n, name in enumerate(names)])
        as_numbers = pd.to_numeric(functions, errors="coerce")
        functions = as_numbers if as_numbers.notna().all() else functions
        labels = labels.merge(functions.rename("column"), how="cross")
    return labels.reset_index(drop=True)


def _with_errors(data: Array, roles: Array, errors: Array) -> tuple[Array, Array]:
    """The data and roles with a second file's columns as the errors, less those that repeat the grid or the labels."""
    if len(errors) != len(data):
        raise InputError(f"The file of errors has {len(errors)} rows, but the data have {len(data)}.")
    values, others = np.isin(roles, VALUES), data[:, ~np.isin(roles, VALUES + ERRORS)]
    errors = errors[:, [not np.isclose(others.T, column, rtol=1e-3, atol=0).all(axis=1).any() for column in errors.T]]
    if errors.shape[1] not in (1, values.sum()) or errors.max() > np.abs(data[:, values]).max():
        raise InputError("The file of errors needs the data's grid or none, and one column for all values or for each.")
    added = ["error"] if errors.shape[1] == 1 else [ERRORS[VALUES.index(role)] for role in roles[values]]
    return np.hstack([data, errors]), np.append(np.where(np.isin(roles, ERRORS), "skip", roles), added)


def _assemble(blocks: Array, roles: Array, kind: str, labels: pd.DataFrame) -> GreensFunction:
    def cases(*wanted: str) -> Array:
        """(blocks, columns with those roles, points)"""
        return blocks[:, :, np.isin(roles, wanted)].swapaxes(1, 2)

    grid = cases("grid")[:, 0]
    if not np.allclose(grid, grid[0], rtol=1e-6, atol=0):
        raise InputError("The blocks of the file have different grids; give each its own file.")
    is_complex = "re" in roles and "im" in roles
    if kind == "tau" and "im" in roles and not is_complex:
        raise InputError("G(tau) is real; set --kind matsubara, or name the real part in --columns.")
    values = cases("value", "re") if is_complex else cases(*VALUES)
    errors = cases("error", "re_error") if is_complex else cases(*ERRORS)
    matched = values.size and errors.shape[1] in (0, 1, values.shape[1])
    if is_complex:
        imaginary, imaginary_errors = cases("im"), cases("error", "im_error") if kind == "matsubara" else 0 * errors
        matched = matched and (imaginary.shape, imaginary_errors.shape) == (values.shape, errors.shape)
        if matched:
            values = values + 1j * imaginary
            errors = errors + 1j * imaginary_errors if kind == "matsubara" else errors
    if not matched:
        raise InputError("The value and error columns do not pair up; name each with --columns.")
    flat = values.reshape(-1, grid.shape[1])
    bars = np.broadcast_to(errors, values.shape).reshape(flat.shape) if errors.size else None
    lone_part = kind == "matsubara" and not is_complex and "value" not in roles
    statistics = ("fermion" if "im" in roles else "boson") if lone_part else None
    return GreensFunction(grid[0], flat, bars, statistics, labels)
