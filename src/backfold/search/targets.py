"""Targets as users state them: values, blanks, ranges, bands, formulas, settings of parameters, and names."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.data.columns import match_name, select_columns
from backfold.data.inputs import NamedValues, aligned, as_interval, as_table
from backfold.data.numbers import parse_range, to_number
from backfold.errors import InputError
from backfold.notes import note
from backfold.search.formulas import FUNCTIONS, Formula, Language
from backfold.spaces.curves import FEWEST_POINTS, UNNAMED
from backfold.spaces.space import Space

NAME_COLUMNS = "name", "target"


@dataclass(frozen=True)
class Targets:
    """What each row asks for.

    Attributes
    ----------
    low, high
        The lowest and highest acceptable output (targets, M), NaN where open; one array if all are exact.
    formulas
        Each formula that has a column, with its low and high ends (2, targets).
    settings
        Each parameter that has a column, with its cells (targets,).
    names
        (targets,), if they have any.
    """

    low: Array
    high: Array
    formulas: Mapping[Formula, Array] = field(default_factory=dict)
    settings: Mapping[str, Array] = field(default_factory=dict)
    names: Array | None = None

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, rows: slice | Array) -> Targets:
        low = self.low[rows]
        return Targets(
            low,
            low if self.high is self.low else self.high[rows],
            {formula: ends[:, rows] for formula, ends in self.formulas.items()},
            {name: cells[rows] for name, cells in self.settings.items()},
            None if self.names is None else self.names[rows],
        )

    def under(self, conditions: Mapping[str, Any]) -> Targets:
        """Each row once for every combination of these parameters' values."""
        combinations = np.array(list(product(*map(np.atleast_1d, conditions.values()))), object)
        repeated = self[np.arange(len(self)).repeat(len(combinations))]
        settings = dict(zip(conditions, np.tile(combinations, (len(self), 1)).T, strict=True))
        return replace(repeated, settings={**repeated.settings, **settings})

    def asking(self, formula: Formula, low: float, high: float) -> Targets:
        """With one more requirement for every target."""
        # A formula may be asked for twice, as both sides of a < b < c are, so each gets a key of its own.
        return replace(self, formulas={**self.formulas, replace(formula): np.tile([[low], [high]], len(self))})


def no_targets(outputs: Space, count: int = 1) -> Targets:
    return Targets(*np.full((2, count, len(outputs.names)), np.nan))


def read_targets(given: Any, language: Language, may_be_blank: bool = False) -> Targets:
    """Targets for the language's model. A row may be blank if something else says what is wanted."""
    if isinstance(given, Targets):
        return given
    outputs, (given, names) = language.y_space, _named(given, language)
    if isinstance(given, Mapping):
        given = _spread_over_bands(given, language)
    elif isinstance(given, pd.DataFrame) and given.columns.is_unique and ":" in "".join(map(str, given.columns)):
        given = _spread_over_bands(dict(given.items()), language)
    table = _on_grid(as_table(given, "targets", len(outputs.names)), outputs.names)
    table, formulas, settings = _sorted_columns(table, language)
    if table.values.shape[1]:
        low, high = _ends(aligned(table, outputs.names, "targets", partial=True), language, formulas)
    else:
        low, high = np.full((2, len(table.values), len(outputs.names)), np.nan)
    if high is not low or low.dtype == object or not np.isfinite(low).all():
        asked = np.column_stack([~pd.isna(low), ~pd.isna(high), *(~np.isnan(ends.T) for ends in formulas.values())])
        if not (may_be_blank or asked.any(axis=1).all()):
            raise InputError(
                f"Target {asked.any(axis=1).argmin() + 1} is entirely blank; give an output a value, or remove it."
            )
    return Targets(low, high, formulas, settings, None if names is None else np.resize(names, len(low)))


def _named(given: Any, language: Language) -> tuple[Any, Array | None]:
    """Names come from a column `name` or `target`, from a frame's index of words, or from a dict of targets."""
    if isinstance(given, Mapping) and given and all(isinstance(value, Mapping) for value in given.values()):
        given = pd.DataFrame([_spread_over_bands(row, language) for row in given.values()], index=[*map(str, given)])
    elif isinstance(given, list) and given and all(isinstance(row, Mapping) for row in given):
        given = pd.DataFrame([_spread_over_bands(row, language) for row in given])
    if not isinstance(given, Mapping | pd.DataFrame):
        return given, None
    taken = {*language.x_space.names, *language.y_space.names}
    for key in given:
        if str(key).strip().lower() in NAME_COLUMNS and key not in taken:
            rest = (
                given.drop(columns=key) if isinstance(given, pd.DataFrame) else {k: given[k] for k in given if k != key}
            )
            labels = pd.Series(np.atleast_1d(given[key])).fillna("")
            return rest, np.array([f"{label:g}" if isinstance(label, float) else str(label) for label in labels])
    if isinstance(given, pd.DataFrame) and given.index.inferred_type == "string":
        return given, np.array(given.index, str)
    return given, None


def _sorted_columns(
    table: NamedValues, language: Language
) -> tuple[NamedValues, dict[Formula, Array], dict[str, Array]]:
    """The columns of outputs, and apart from them those of formulas and of parameters."""
    if table.names is None or table.names == language.y_space.names:
        return table, {}, {}
    known, formulas, settings, rest = dict.fromkeys([*language.y_space.names, *language.x_space.names]), {}, {}, []
    is_needed = len(table.names) <= len(language.y_space.names)  # beside all outputs, an odd column is a note
    for index, given in enumerate(table.names):
        name, cells = given if given in known else match_name(given, known), table.values[:, index]
        if name in language.x_space.names:
            settings[str(name)] = cells.real if cells.dtype.kind == "c" else cells
        elif name is None and (formula := _formula(given, language, is_needed)):
            formulas[formula] = _ranges(cells, given)
        else:
            rest.append(index)
    return NamedValues(table.values[:, rest], tuple(table.names[index] for index in rest)), formulas, settings


def _formula(text: str, language: Language, is_needed: bool = False) -> Formula | None:
    """None for a text that may as well be a misspelled name, or a column of notes."""
    if re.search(rf"(?i)\b({'|'.join(FUNCTIONS)})\(|\w\[[-\d.: ]+\]", text) or (
        is_needed and re.search(r"\w\(|[|+]", text)
    ):
        return language.formula(text, "target")
    with suppress(InputError):
        if (formula := language.formula(text)).names:
            return formula
    return None


def _ends(values: Array, language: Language, formulas: dict[Formula, Array]) -> tuple[Array, Array]:
    """The ends of the outputs' ranges. A range on a periodic output goes to `formulas`, as it has no coordinate."""
    if values.dtype != object:
        if np.isinf(values).any():
            raise InputError(
                f"Target {np.isinf(values).any(axis=1).argmax() + 1} is infinite; use a range such as '>=0.9'."
            )
        return values, values
    low, high, outputs = values.copy(), values.copy(), language.y_space
    for index, column in enumerate(outputs.columns):
        if outputs.complex_columns[index] and any(re.search(r"[<>≤≥]|\.\.", str(cell)) for cell in values[:, index]):
            raise InputError(f"{column.name} is complex, so give the range for abs({column.name}), or its db or phase.")
        if not (column.choices or outputs.complex_columns[index]):
            low[:, index], high[:, index] = ends = _ranges(values[:, index], column.name)
            if column.name in outputs.periods and not np.array_equal(ends[0], ends[1], equal_nan=True):
                formulas[language.column(column.name)], low[:, index], high[:, index] = ends, np.nan, np.nan
    return low, low if ((low == high) | (pd.isna(low) & pd.isna(high))).all() else high


def _ranges(cells: Array, name: str) -> Array:
    """(2, targets), NaN where open."""
    codes, distinct = pd.factorize(cells)
    real = (cell.real if isinstance(cell, complex) and not cell.imag else cell for cell in distinct)
    ends = np.array([*(parse_range(cell, name) for cell in real), (np.nan, np.nan)])
    return np.where(np.isinf(ends), np.nan, ends)[codes].T


def _spread_over_bands(given: Mapping[Any, Any], language: Language) -> dict[str, Any]:
    """Keys such as "500:600" stand for all their columns, and a (low, high) tuple for a range."""
    spread, names = {}, language.y_space.names
    for key, value in given.items():
        if isinstance(value, tuple):
            value = "{!r}..{!r}".format(*as_interval(value, f"range of {key}")).replace("-inf", "").replace("inf", "")
        is_name = key in names or key in language.x_space.names
        is_band = not is_name and re.search(r"[:*?,]", str(key)) and not _formula(str(key), language)
        spread.update(dict.fromkeys(_band(str(key), language) if is_band else [str(key)], value))
    return spread


def _band(spec: str, language: Language) -> list[str]:
    """Along a spectrum, a band's ends need not be on the grid."""
    names = language.y_space.names
    axis, ends = numeric_axis(names), numeric_axis(spec.split(":"))
    if np.isnan(axis).all() and (curve := language.curves.get(UNNAMED)) and len(curve.axis) >= FEWEST_POINTS:
        axis[curve.columns] = curve.axis
    if len(ends) == 2 and not np.isnan(ends).any():
        inside = (axis >= ends.min()) & (axis <= ends.max())
        if inside.any():
            return [name for name, chosen in zip(names, inside, strict=True) if chosen]
    return select_columns(names, spec)


def numeric_axis(names: Sequence[str]) -> Array:
    """The wavelength, or the like, that each name stands for; NaN for a name that is a word."""
    return np.array([to_number(name) for name in names], dtype=float)


def _on_grid(table: NamedValues, names: Sequence[str]) -> NamedValues:
    """Interpolate a spectrum given at other wavelengths than the model's. Beyond its ends, anything goes."""
    if table.names is None or table.names == tuple(names):
        return table
    given, own = numeric_axis(table.names), numeric_axis(names)
    points = np.flatnonzero(~np.isnan(given))
    if np.isin(given[points], own).all() or np.isnan(own).all():
        return table
    points = points[given[points].argsort()]
    first, last = given[points[[0, -1]]]
    inside = np.flatnonzero((own >= first) & (own <= last))
    if len(points) < FEWEST_POINTS and np.nanmin(own) <= first and last <= np.nanmax(own):
        # So few points are no curve, and say nothing about the outputs between them.
        between = ~np.isnan(given) & ~np.isin(given, own)
        renamed = (
            f"{UNNAMED}[{place:.12g}]" if off else name
            for name, place, off in zip(table.names, given, between, strict=True)
        )
        return NamedValues(table.values, tuple(renamed))
    if not len(inside) and np.nanmin(own) < first and last < np.nanmax(own):
        below, above = own[own < first].max(), own[own > last].min()
        raise InputError(f"The targets lie between the outputs {below:g} and {above:g}; name those, or a wider band.")
    if not len(inside):
        raise InputError(
            f"The targets span {first:g} to {last:g}, which holds none of the model's points from "
            f"{np.nanmin(own):g} to {np.nanmax(own):g}; use the same unit."
        )
    try:
        spectra = table.values[:, points].astype(float)
    except ValueError:
        raise InputError("Ranges cannot be interpolated; state them on the model's grid or as a band.") from None
    note(f"Interpolated the targets from their {len(points)} points to {len(inside)} of the model's.")
    moved = np.array([np.interp(own[inside], given[points], spectrum) for spectrum in spectra])
    words = np.flatnonzero(np.isnan(given))
    kept = (*(table.names[index] for index in words), *(names[index] for index in inside.tolist()))
    return NamedValues(np.column_stack([table.values[:, words], moved]), kept)
