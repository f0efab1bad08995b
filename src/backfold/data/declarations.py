"""The bounds, steps, scales and choices that a simulator declared, on their way from `simulate` to `fit`.

They travel in a frame's `attrs`, and beside a file in the first line of its journal.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from backfold.data.files import PathLike
from backfold.data.parameter import Parameter
from backfold.data.records import DAMAGE, from_line, journal_of

if TYPE_CHECKING:
    import pandas as pd

KEY = "parameters"


def describe(parameters: Iterable[Parameter]) -> list[dict[str, Any]]:
    """As JSON holds them."""
    entries = [
        {"name": p.name, "choices": list(p.choices)}
        if p.choices
        else {**asdict(p), "low": str(float(p.low)), "high": str(float(p.high)), "choices": None}
        for p in parameters
    ]
    return json.loads(json.dumps(entries, default=float))


def attach_from_journal(frame: pd.DataFrame, table: PathLike) -> None:
    """Give a frame that was read from `table` the declarations of the journal beside it, if there is one."""
    with suppress(OSError, *DAMAGE), journal_of(Path(table)).open("rb") as file:
        line = file.readline()
        frame.attrs[KEY] = from_line(line, json.loads(line)["version"])[KEY]


def declared_parameters(x: Any) -> list[Parameter]:
    """Those declarations of a frame that its columns still bear out. Users convert units and select rows."""
    with suppress(*DAMAGE):
        parameters = [_restored(entry) for entry in x.attrs[KEY]]
        return [p for p in parameters if p.name in x.columns and _fills(x[p.name].dropna().to_numpy(), p)]
    return []


def _restored(entry: dict[str, Any]) -> Parameter:
    if entry["choices"]:
        return Parameter(entry["name"], choices=tuple(entry["choices"]))
    return Parameter(entry["name"], float(entry["low"]), float(entry["high"]), entry["step"], bool(entry["log"]))


def _fills(values: Any, parameter: Parameter) -> bool:
    """Whether the values are allowed, and come as near to both bounds as so many space-filling runs do."""
    if parameter.choices:
        return set(values) <= set(parameter.choices)
    ends = np.array([parameter.low, values.min(), values.max(), parameter.top], float)
    if not np.isfinite(ends).all() or not np.allclose(parameter.snap(values), values, rtol=1e-9, atol=0):
        return False
    gaps = np.diff(np.log(ends) if parameter.log else ends)
    return bool(max(gaps[0], gaps[2]) <= (0.05 + 2 / len(values)) * gaps.sum())
