"""Reading simulation runs: the parameters x and the outputs y."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from backfold.data.columns import match_name, select_columns
from backfold.data.declarations import attach_from_journal
from backfold.data.files import PathLike
from backfold.data.tables.arrays import list_arrays
from backfold.data.tables.layout import AUTOMATIC, Layout
from backfold.data.tables.pairing import Source, pair
from backfold.data.tables.read import load, reading
from backfold.data.tables.roles import as_outputs, as_parameters, is_bookkeeping, numbered, remaining
from backfold.data.tables.sweep import AXIS_NAME, find_axis, stacked, widen
from backfold.data.tables.table import UNNAMED, Table
from backfold.errors import InputError, listing
from backfold.notes import note, warn

Runs = tuple[pd.DataFrame, pd.DataFrame]


def read_runs(
    paths: PathLike | Sequence[PathLike], x: str | None = None, y: str | None = None, layout: Layout = AUTOMATIC
) -> Runs:
    """The parameters and the outputs of the runs, in one file or two.

    `x` and `y` pick columns, or the arrays of an npz, MATLAB or HDF5 file. In one file, the outputs are the
    other columns unless `y` says otherwise. Columns without a header are named x1, x2, ... and y1, y2, ...
    A sweep whose blocks or columns are headed by name=value needs no `x`.
    """
    paths = paths if isinstance(paths, Sequence) and not isinstance(paths, str) else [paths]
    if len(paths) not in (1, 2):
        raise InputError(f"Give one file of runs, or two files x and y, not {len(paths)}.")
    if len(paths) == 2:
        if layout.axis:
            raise InputError("--axis needs the parameters and the outputs in one file.")
        sheets = (layout.sheet or "").split(",")
        first, second = (replace(layout, sheet=s) for s in sheets) if len(sheets) == 2 else (layout, layout)
        return pair(Source(paths[0], first), Source(paths[1], second), x, y)
    with reading(paths[0]) as file:
        if not (arrays := _arrays(file, x, y, layout)):
            table = load(file, layout)
            table.announce(str(paths[0]))
            runs = _split(table, x, y, layout.axis)
            attach_from_journal(runs[0], file)
            return runs
    return pair(Source(paths[0], layout, arrays[0]), Source(paths[0], layout, arrays[1]), None, None)


def _split(table: Table, x: str | None, y: str | None, axis: str | None) -> Runs:
    frame, settings = _with_settings_last(table, x, y)
    names = list(frame.columns)
    if x and not table.named:
        x = re.sub(r"x(?=\d)", "", x)
    if x is None and y is None and table.named and all(re.fullmatch(r"[xy]_?\d+", name) for name in names):
        x = ",".join(name for name in names if name.startswith("x"))
    ys = select_columns(names, y) if y else None
    axes = select_columns(names, axis)[:1] if axis else []
    swept = [name for name in settings if not is_bookkeeping(frame[name])]
    if not x and not swept and UNNAMED in settings:
        raise InputError(
            "Nothing says what differs between its blocks; head each with a line such as # gap=200, "
            "give the parameters in a file of their own, or name them with -x."
        )
    if not (x or y or swept):
        raise InputError(f"Name the parameters with -x; the columns are {listing(names, most=20)}.")
    xs = select_columns(names, x) if x else swept or remaining(frame, [*(ys or []), *axes], parameters=True)
    xs = [name for name in xs if name not in axes]
    if both := [name for name in xs if name in (ys or [])]:
        raise InputError(f"Both -x and -y name {listing(both)}; choose one for each column.")
    if not xs:
        raise InputError("No column is left for the parameters; name them with -x.")
    in_blocks = any(name in settings for name in xs)
    if not axes and (found := find_axis(frame, xs, ys, names[0] if in_blocks else None)):
        axes = [found]
    if not x and swept and not axes and frame.duplicated(xs).mean() > 0.4:
        raise InputError(f"Its blocks are no curves, so name the parameters with -x from {listing(names, most=20)}.")
    if ignored := [name for name in swept if name not in [*xs, *axes, *(ys or [])]]:
        warn(f"The blocks differ in {listing(ignored)}, which -x leaves out.")
    ys = [name for name in ys if name not in axes] if ys else remaining(frame, xs + axes + settings, parameters=False)
    runs = as_parameters(frame[xs]), as_outputs(frame[ys])
    if not table.named:
        own = numbered(runs[0].drop(columns=settings, errors="ignore"), "x")
        runs = pd.concat([own, runs[0].filter(settings)], axis=1), numbered(runs[1], "y")
    if axes:
        runs = widen(*runs, frame[axes[0]])
        note(f"These are {len(runs[0]):,} runs of {listing(runs[0].columns)}, each a curve along {axes[0]}.")
    return runs


def _with_settings_last(table: Table, x: str | None, y: str | None) -> tuple[pd.DataFrame, list[str]]:
    """The file's own columns, in the positions that -x counts, and then the settings of its blocks or columns."""
    frame, settings = table.frame.reset_index(drop=True), list(table.settings)
    if not table.named:
        frame = frame.set_axis([*settings, *(str(j + 1) for j in range(frame.shape[1] - len(settings)))], axis=1)
    elif not settings and (x or (not y and AXIS_NAME.search(frame.columns[0]))):
        # A column named E(x=0) is an ordinary output, unless x is asked for or the rows follow an axis.
        long, found = stacked(frame)
        if not x or any(match_name(item.strip(), found) for item in x.split(",")):
            frame, settings = long, found
    return (frame[[*frame.columns[len(settings) :], *settings]] if settings else frame), settings


def _arrays(file: Path, x: str | None, y: str | None, layout: Layout) -> tuple[list[str], list[str]] | None:
    """The arrays of x and of y, where a file holds whole matrices rather than columns."""
    shapes = list_arrays(file)
    if layout.sheet and len(shapes) > 1:
        shapes = {name: shapes[name] for name in select_columns(shapes, layout.sheet)}
    if x is None and y is None and match_name("x", shapes) and match_name("y", shapes):
        x, y = "x", "y"
    if len(shapes) < 2 or layout.axis or (len(set(shapes.values())) == 1 and len(shapes) > 2):
        return None
    if x is None:
        raise InputError(f"Name the parameters with -x; the arrays are {listing(shapes, most=20)}.")
    if all(part.strip().isdecimal() for part in re.split("[:,]", x)):
        return None
    xs = select_columns(shapes, x)
    if y:
        return xs, select_columns(shapes, y)
    others = [name for name in shapes if name not in xs]
    # What is not as long as x, such as the list of wavelengths, is no output.
    return xs, [name for name in others if max(shapes[xs[0]]) in shapes[name]] or others
