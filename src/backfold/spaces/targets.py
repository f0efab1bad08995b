"""Targets as users state them: values, blanks, ranges, bands of columns, a spectrum on another grid."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.data.columns import select_columns
from backfold.data.inputs import NamedValues, aligned, as_interval, as_table
from backfold.data.numbers import parse_range, to_number
from backfold.errors import InputError
from backfold.notes import note
from backfold.spaces.space import Space


@dataclass(frozen=True)
class Targets:
    """The lowest and highest acceptable value (targets, columns), NaN where open; one array if all are exact."""

    low: Array
    high: Array

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, rows: slice | Array) -> "Targets":
        low = self.low[rows]
        return Targets(low, low if self.high is self.low else self.high[rows])


def read_targets(given: Any, outputs: Space, parameters: Sequence[str]) -> Targets:
    """Targets for these outputs. Columns named after `parameters` are passed over, so runs serve as targets."""
    if isinstance(given, Targets):
        return given
    if isinstance(given, Mapping):
        given = _spread_over_bands(given, outputs.names, parameters)
    table = _on_grid(as_table(given, "targets", len(outputs.names)), outputs.names)
    low = high = aligned(table, outputs.names, "targets", parameters, partial=True)
    if low.dtype == object:
        low, high = low.copy(), low.copy()
        for index, column in enumerate(outputs.columns):
            if not (column.choices or outputs.complex_columns[index]):
                codes, cells = pd.factorize(low[:, index])
                ends = np.array([*(parse_range(cell, column.name) for cell in cells), (np.nan, np.nan)])
                low[:, index], high[:, index] = np.where(np.isinf(ends), np.nan, ends)[codes].T
    elif np.isfinite(low).all():
        return Targets(low, low)
    elif np.isinf(low).any():
        raise InputError(f"Target {np.isinf(low).any(axis=1).argmax() + 1} is infinite; use a range such as '>=0.9'.")
    if (blank := (pd.isna(low) & pd.isna(high)).all(axis=1)).any():
        raise InputError(f"Target {blank.argmax() + 1} is entirely blank; give it a value or remove it.")
    is_exact = high is low or ((low == high) | (pd.isna(low) & pd.isna(high))).all()
    return Targets(low, low if is_exact else high)


def _spread_over_bands(given: Mapping[Any, Any], names: Sequence[str], parameters: Sequence[str]) -> dict[str, Any]:
    """Keys such as "500:600" stand for all their columns, and a (low, high) tuple for a range."""
    spread = {}
    for key, value in given.items():
        if isinstance(value, tuple):
            value = "{!r}..{!r}".format(*as_interval(value, f"range of {key}")).replace("-inf", "").replace("inf", "")
        is_band = key not in names and key not in parameters and re.search(r"[:*?,]", str(key))
        spread.update(dict.fromkeys(_band(str(key), names) if is_band else [str(key)], value))
    return spread


def _band(spec: str, names: Sequence[str]) -> list[str]:
    """Along a spectrum, a band's ends need not be on the grid."""
    axis, ends = numeric_axis(names), numeric_axis(spec.split(":"))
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
