"""backfold fit"""

import json
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from backfold.cli.options import (
    NO_COLUMNS,
    Columns,
    Device,
    Effort,
    OutputsFile,
    Reading,
    Repeated,
    RunsFile,
    SurrogateKind,
)
from backfold.cli.values import as_effort, pairs
from backfold.data.tables.layout import AUTOMATIC
from backfold.errors import choose
from backfold.notes import note

if TYPE_CHECKING:
    from backfold.methods.method import Method


def fit(
    runs: RunsFile,
    outputs: OutputsFile = None,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    method: str = "mmn",
    surrogate: SurrogateKind = "auto",
    effort: Effort = "normal",
    seed: int = 0,
    device: Device = None,
    settings: Annotated[Repeated, Parameter(name="--set")] = (),
    columns: Columns = NO_COLUMNS,
    layout: Reading = AUTOMATIC,
) -> None:
    """Learn a model from a table of runs.

    Parameters
    ----------
    output
        The model file to write, such as model.safetensors.
    method
        For designs: mmn, tandem, na or ga. For posteriors: cinn, mdn, inn or cvae.
    seed
        The same seed gives the same model.
    settings
        NAME=VALUE for one of the method's settings, such as manifolds=12.
    """
    from backfold.data.files import check_output
    from backfold.data.tables.runs import read_runs

    check_output(output, [runs, outputs])
    x, y = read_runs([path for path in (runs, outputs) if path], columns.x, columns.y, layout)

    from backfold.model import fitting

    chosen = _method(method, pairs(settings, "--set"))
    try:
        model = fitting.fit(
            x,
            y,
            chosen,
            **vars(columns.declared()),
            surrogate=surrogate,
            effort=as_effort(effort),
            seed=seed,
            device=device,
        )
    except fitting.Interrupted as interrupted:
        output = output.with_suffix(f".interrupted{output.suffix}") if output.exists() else output
        interrupted.model.save(output)
        note(f"Saved the unfinished model as {output}.")
        raise
    model.save(output)
    note(f"Saved {output}.")


def _method(name: str, given: dict[str, str]) -> Method:
    from backfold.methods import as_method

    method = as_method(name)
    known = {field.name: field.name for field in fields(method)}
    changes = {}
    for key, value in given.items():
        with suppress(ValueError):
            value = json.loads(value.lower())
        changes[choose(known, key.replace("-", "_"), f"{name} setting")] = value
    return replace(method, **changes)
