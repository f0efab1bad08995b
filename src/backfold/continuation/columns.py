"""Which column of a Green's function file is which."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.errors import InputError, choose, listing
from backfold.notes import note

ROLES = ("grid", "value", "error", "re", "im", "re_error", "im_error", "block", "skip")
_ERROR = "(errors?|err|sigma|std|sd)"
# Names as headers and --columns spell them, in lower case and with letters alone.
_SPELLINGS = {
    "grid": "grid|tau|i?(omega|w|nu)n?",
    "value": "value|g|gtau|chi",
    "error": f"{_ERROR}g?|g{_ERROR}|dg",
    "re": "(re|real)g?|g(re|real)",
    "im": "(im|imag)g?|g(im|imag)",
    "re_error": f"(re|real)g?{_ERROR}|{_ERROR}(re|real)g?",
    "im_error": f"(im|imag)g?{_ERROR}|{_ERROR}(im|imag)g?",
    "block": "block|orbital|case",
    "skip": "skip|",
}


class GreensFunction(NamedTuple):
    """Arguments for `continue_spectrum`. `statistics` is set where only one kind of particle suits them."""

    grid: Array
    values: Array
    errors: Array | None
    statistics: str | None


def greens_function(table: pd.DataFrame, kind: str, columns: str | None = None) -> GreensFunction:
    """Split a table into cases. `columns` is a comma list of roles; without it, the header or the data tell."""
    data = table.apply(pd.to_numeric, errors="coerce").to_numpy(dtype=float, copy=True)
    if columns is None:
        # Remarks and empty columns play no part.
        numeric = np.isfinite(data).any(axis=0)
        roles = np.full(len(numeric), "skip", dtype=object)
        roles[numeric] = _named(table.columns[numeric]) or _guess(_complete(data, numeric)[:, numeric], kind)
        note(f"Assumed --columns {','.join(roles) if len(roles) < 12 else listing(roles)}.")
    else:
        known = {role: role for role in ROLES}
        roles = np.array([_role(name) or choose(known, name, "column") for name in columns.split(",")])
        if len(roles) != data.shape[1]:
            raise InputError(f"--columns names {len(roles)} columns, but the file has {data.shape[1]}.")
    for position in np.flatnonzero(roles == "block"):
        data[:, position] = pd.factorize(table.iloc[:, int(position)])[0]
    return _assemble(_complete(data, roles != "skip"), roles, kind)


def _named(header: Iterable[object]) -> list[str]:
    """The roles that a header spells out, if it spells them all."""
    found = [_role(str(name)) for name in header]
    roles = [role for role in found if role not in (None, "skip")]
    whole = len(roles) == len(found) and roles.count("grid") == 1 and {"value", "re", "im"} & set(roles)
    return [str(role) for role in roles] if whole else []


def _role(name: str) -> str | None:
    letters = re.sub(r"[\W\d_]", "", name.lower())
    return next((role for role, spelling in _SPELLINGS.items() if re.fullmatch(spelling, letters)), None)


def _complete(data: Array, needed: Array) -> Array:
    """The data, once every row is known to have a number in each of the `needed` columns."""
    if len(data) < 3 or needed.sum() < 2:
        raise InputError("A Green's function needs a column for the grid, one for the values, and 3 rows.")
    gaps = np.argwhere(~np.isfinite(data) & needed) + 1
    if len(gaps):
        raise InputError(f"Data row {gaps[0, 0]} has no number in column {gaps[0, 1]}; correct or remove it.")
    return data


def _guess(data: Array, kind: str) -> list[str]:
    first, second = data.T[:2]
    leading = []
    if data.shape[1] > 2 and np.array_equal(first, np.round(first)):
        steps = np.diff(second)
        if first[0] == first[1] or second[0] == second[1]:
            leading = ["block"]
        elif steps[0] > 0 and np.mean(np.isclose(steps, steps[0], rtol=0.01)) > 0.75:
            leading = ["skip"]
    rest = data.T[len(leading) + 1 :]
    return [*leading, "grid", *(_guess_tau(rest) if kind == "tau" else _guess_matsubara(rest))]


def _guess_tau(columns: Array) -> list[str]:
    roles = ["error" if _could_be_error(column, columns[0]) else "value" for column in columns]
    sizes = np.abs(columns).max(axis=1)
    if any(role == "value" and size < 0.1 * sizes[0] for role, size in zip(roles, sizes, strict=True)):
        raise InputError("A column is neither values nor error bars; name each, as in --columns grid,value,skip.")
    return roles


def _guess_matsubara(columns: Array) -> list[str]:
    if len(columns) == 1:
        return ["value"]
    if len(columns) == 2:
        return ["value", "error"] if _could_be_error(columns[1], columns[0]) else ["re", "im"]
    if len(columns) == 3 and _could_be_error(columns[2], columns[:2]):
        return ["re", "im", "error"]
    if len(columns) == 4 and _could_be_error(columns[3], columns[:3]):
        if _could_be_error(columns[2], columns[:2]):
            return ["re", "im", "re_error", "im_error"]
        if _could_be_error(columns[1], columns[::2]):
            return ["re", "re_error", "im", "im_error"]
    raise InputError("The columns are in no usual order; name each, as in --columns grid,re,im,re,im.")


def _could_be_error(column: Array, values: Array) -> bool:
    return bool(column.min() >= 0 and column.max() < 0.2 * np.abs(values).max())


def _assemble(data: Array, roles: Array, kind: str) -> GreensFunction:
    if (roles == "grid").sum() != 1:
        raise InputError("Exactly one of --columns must be the grid.")
    blocks = _blocks(data, data[:, roles == "grid"][:, 0], data[:, roles == "block"])

    def cases(*wanted: str) -> Array:
        """(blocks, columns with those roles, points)"""
        return blocks[:, :, np.isin(roles, wanted)].swapaxes(1, 2)

    grid = cases("grid")[:, 0]
    if not np.allclose(grid, grid[0], rtol=1e-6, atol=0):
        raise InputError("The blocks of the file have different grids; give each its own file.")
    is_complex = "re" in roles and "im" in roles
    if kind == "tau" and "im" in roles:
        raise InputError("G(tau) is real; set --kind matsubara, or skip the imaginary part in --columns.")
    values = cases("value", "re") if is_complex else cases("value", "re", "im")
    errors = cases("error", "re_error") if is_complex else cases("error", "re_error", "im_error")
    matched = values.size and errors.shape[1] in (0, 1, values.shape[1])
    if is_complex:
        imaginary, imaginary_errors = cases("im"), cases("error", "im_error")
        matched = matched and (imaginary.shape, imaginary_errors.shape) == (values.shape, errors.shape)
        if matched:
            values, errors = values + 1j * imaginary, errors + 1j * imaginary_errors
    if not matched:
        raise InputError("The value and error columns do not pair up; name each with --columns.")
    flat = values.reshape(-1, grid.shape[1])
    bars = np.broadcast_to(errors, values.shape).reshape(flat.shape) if errors.size else None
    lone_part = kind == "matsubara" and not is_complex and "value" not in roles
    return GreensFunction(grid[0], flat, bars, ("fermion" if "im" in roles else "boson") if lone_part else None)


def _blocks(data: Array, grid: Array, labels: Array) -> Array:
    """(blocks, points, columns). A block has a label of its own, or begins where the grid starts again."""
    marks = labels if labels.size else np.cumsum(grid == grid[0])
    block = np.unique(marks, axis=0, return_inverse=True)[1]
    lengths = np.bincount(block)
    if (lengths != lengths[0]).any():
        raise InputError(f"The file's blocks have {listing(lengths)} rows; each needs the same grid.")
    return data[np.argsort(block, kind="stable")].reshape(len(lengths), lengths[0], -1)
