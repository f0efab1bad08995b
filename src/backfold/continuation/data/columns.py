"""Which column of a Green's function file is which."""

import re
from collections.abc import Sequence

import numpy as np

from backfold.data.arrays import Array
from backfold.errors import InputError, choose

ROLES = ("grid", "value", "error", "re", "im", "re_error", "im_error", "block", "skip")
VALUES, ERRORS = ("value", "re", "im"), ("error", "re_error", "im_error")


def _spellings(function: str, error: str) -> dict[str, str]:
    """Names as headers and --columns spell them, in lower case and with letters alone."""
    name, real, imaginary = f"({function})(tau|i?(omega|w|nu)n?)?", "(re|real)", "(im|imag)"
    return {
        "grid": "grid|(tau|i?(omega|w|nu)n?)(re|im)?",
        "value": f"value|{name}",
        "error": f"({error})({name})?|{name}({error})|d{name}",
        "re": f"{real}({name})?|{name}{real}",
        "im": f"{imaginary}({name})?|{name}{imaginary}",
        "re_error": f"{real}({name})?({error})|({error}){real}({name})?|{name}{real}({error})",
        "im_error": f"{imaginary}({name})?({error})|({error}){imaginary}({name})?|{name}{imaginary}({error})",
        "block": "block|orbital|case|bin",
        "skip": "skip|",
    }


_SIGMA_IS_ERROR = _spellings("g|chi|delta", "errors?|err|std|sd|sigma")
_SIGMA_IS_SELF_ENERGY = _spellings("g|chi|delta|sigma|σ", "errors?|err|std|sd")  # noqa: RUF001


def stated_roles(text: str, count: int) -> list[str]:
    """The roles in a comma list."""
    known = {role: role for role in ROLES}
    roles = [_role(name, _SIGMA_IS_ERROR) or choose(known, name, "column") for name in text.split(",")]
    if len(roles) != count:
        raise InputError(f"--columns names {len(roles)} columns, but the file has {count}.")
    return roles


def found_roles(header: Sequence[str], data: Array, kind: str, many: bool) -> list[str]:
    """The roles that the header spells out, or else those that the numbers suggest.

    A file of bins or matrix elements is known to hold `many` functions.
    """
    roles = [_role(name, _SIGMA_IS_ERROR) for name in header]
    if not _sigma_is_error(header, roles, data):
        roles = [_role(name, _SIGMA_IS_SELF_ENERGY) for name in header]
    roles = [role if role != "grid" or column.any() else "skip" for role, column in zip(roles, data.T, strict=True)]
    if roles.count("grid") != 1:
        return _guess(data, _leading(data), kind, many)
    grid = data[:, roles.index("grid")]
    first_value = next((index for index, role in enumerate(roles) if role in VALUES), roles.index("grid"))
    # Further columns before the values label the blocks, or number the rows.
    for index in range(first_value):
        repeats = len(np.unique(data[:, index])) * len(np.unique(grid)) <= len(grid)
        roles[index] = roles[index] or ("block" if repeats else "skip" if index < roles.index("grid") else None)
    if None not in roles and "skip" not in roles[first_value:] and set(VALUES) & set(roles):
        return [str(role) for role in roles]
    return _guess(data, [str(role) for role in roles[: roles.index("grid")]], kind, many)


def function_name(header: str) -> str:
    """A value column's name without its Re or Im."""
    return re.sub(r"^(real|imag|re|im)[\W_]*|[\W_]+(real|imag|re|im)$", "", header, flags=re.IGNORECASE).strip("()")


def _role(name: str, spellings: dict[str, str]) -> str | None:
    letters = re.sub(r"[\W\d_]", "", name.lower())
    return next((role for role, spelling in spellings.items() if re.fullmatch(spelling, letters)), None)


def _sigma_is_error(header: Sequence[str], roles: list[str | None], data: Array) -> bool:
    """Sigma is a self-energy unless it stands beside other values, is never negative, and is small or in lower case."""
    values, sigmas = [role in VALUES for role in roles], [name for name in header if "sigma" in name.lower()]
    columns = data[:, [name in sigmas for name in header]]
    if not any(values) or (columns < 0).any() or any(name.lower().count("σ") for name in header):  # noqa: RUF001
        return False
    return all("sigma" in name for name in sigmas) or bool(columns.max() < 0.05 * np.abs(data[:, values]).max())


def _leading(data: Array) -> list[str]:
    """The roles of the columns before the grid."""
    if data.shape[1] == 2:
        return []
    first, second = data.T[:2]
    if labels := int(np.append(data[0, :-2] == data[1, :-2], False).argmin()):
        return ["block"] * labels
    if second[0] == second[1] and len(np.unique(first)) < len(first):
        return ["block"]
    steps = np.diff(second)
    even = steps[0] > 0 and np.mean(np.isclose(steps, steps[0], rtol=0.01)) > 0.75
    return ["skip"] if even and np.array_equal(first, np.round(first)) else []


def _guess(data: Array, leading: list[str], kind: str, many: bool) -> list[str]:
    grid, rest = data[:, len(leading)], data.T[len(leading) + 1 :]
    if not len(rest):
        raise InputError("No column of values follows the grid; name each column with --columns.")
    if many and len(np.unique(grid)) == len(grid):
        pairs = kind == "matsubara" and len(rest) % 2 == 0
        return [*leading, "grid", *(["re", "im"] * (len(rest) // 2) if pairs else ["value"] * len(rest))]
    return [*leading, "grid", *(_guess_tau(rest) if kind == "tau" else _guess_matsubara(rest))]


def _guess_tau(columns: Array) -> list[str]:
    roles = ["error" if _could_be_error(column, columns[0]) else "value" for column in columns]
    sizes = np.abs(columns).max(axis=1)
    # An imaginary part that is only rounding.
    roles = ["skip" if size < 1e-12 * sizes[0] else role for role, size in zip(roles, sizes, strict=True)]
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
    if len(columns) in (3, 5) and not columns[::4].any():
        # Every column was written as a complex number.
        return ["skip", "re", "im", "error", "skip"][: len(columns)]
    raise InputError("The columns are in no usual order; name each, as in --columns grid,re,im,re,im.")


def _could_be_error(column: Array, values: Array) -> bool:
    return bool(column.min() >= 0 and column.max() < 0.2 * np.abs(values).max())
