"""Reading simulation runs: the parameters x and the outputs y."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from backfold.data.columns import match_name, select_columns
from backfold.data.files import PathLike
from backfold.data.tables.arrays import list_arrays, read_arrays
from backfold.data.tables.axis import is_axis
from backfold.data.tables.layout import AUTOMATIC, Layout
from backfold.data.tables.read import load, reading
from backfold.data.tables.sweep import find_axis, widen
from backfold.data.tables.table import Table
from backfold.errors import InputError, listing
from backfold.notes import note

Runs = tuple[pd.DataFrame, pd.DataFrame]
_COUNTER = re.compile(r"(run|id|index|idx|case|sample|trial|no|nr|row)[\s_.]*(id|no|number|index|#)?\.?|#", re.I)


def read_runs(
    paths: Sequence[PathLike], x: str | None = None, y: str | None = None, layout: Layout = AUTOMATIC
) -> Runs:
    """The parameters and the outputs of the runs, in one file or two.

    `x` and `y` pick columns, or the arrays of an npz, MATLAB or HDF5 file. In one file, the outputs are the
    other columns unless `y` says otherwise. Columns without a header are named x1, x2, ... and y1, y2, ...
    """
    if len(paths) not in (1, 2):
        raise InputError(f"Give one file of runs, or two files x and y, not {len(paths)}.")
    if len(paths) == 2:
        if layout.axis:
            raise InputError("--axis needs the parameters and the outputs in one file.")
        sheets = (layout.sheet or "").split(",")
        first, second = (replace(layout, sheet=s) for s in sheets) if len(sheets) == 2 else (layout, layout)
        return _pair(_Source(paths[0], first), _Source(paths[1], second), x, y)
    with reading(paths[0]) as file:
        if not (arrays := _arrays(file, x, y, layout)):
            table = load(file, layout).settled()
            note(f"Read {paths[0]}: {table.describe()}.")
            return _split(table, x, y, layout.axis)
    return _pair(_Source(paths[0], layout, arrays[0]), _Source(paths[0], layout, arrays[1]), None, None)


def _split(table: Table, x: str | None, y: str | None, axis: str | None) -> Runs:
    frame = table.frame.rename(columns=str if table.named else lambda j: str(j + 1))
    names = list(frame.columns)
    if x and not table.named:
        x = re.sub(r"x(?=\d)", "", x)
    if x is None and y is None and table.named:
        x = ",".join(name for name in names if re.fullmatch(r"x_?\d+", name))
        x = x if all(re.fullmatch(r"[xy]_?\d+", name) for name in names) else None
    if not x and not y:
        raise InputError(f"Name the parameters with -x; the columns are {listing(names, most=20)}.")
    ys = select_columns(names, y) if y else None
    axes = select_columns(names, axis)[:1] if axis else []
    xs = select_columns(names, x) if x else _rest(frame, (ys or []) + axes, text=True)
    xs = [name for name in xs if name not in axes]
    if both := [name for name in xs if name in (ys or [])]:
        raise InputError(f"Both -x and -y name {listing(both)}; choose one for each column.")
    if not xs:
        raise InputError("No column is left for the parameters; name them with -x.")
    if not axes and (found := find_axis(frame, xs, ys)):
        axes = [found]
    ys = [name for name in ys if name not in axes] if ys else _rest(frame, xs + axes, text=False)
    runs = _parameters(frame[xs]), _outputs(frame[ys])
    if axes:
        runs = widen(*runs, frame[axes[0]])
        note(f"These are {len(runs[0]):,} runs, each with one row for every {axes[0]}.")
    return runs if table.named else (_numbered(runs[0], "x"), _numbered(runs[1], "y"))


def _rest(frame: pd.DataFrame, taken: list[str], text: bool) -> list[str]:
    """The other columns, but for those that cannot be meant: empty ones, run numbers, and text for y."""

    def useless(name: str) -> bool:
        column = frame[name]
        if column.dtype != float:
            return not text or (len(column) > 20 and column.is_unique)
        counts = _COUNTER.fullmatch(name) and (column % 1 == 0).all() and (not text or column.is_unique)
        return bool(counts or (pd.isna(column.iloc[0]) and column.isna().all()))

    others = frame.columns.difference(taken, sort=False)
    if left_out := [name for name in others if useless(name)]:
        note(f"Left out, as labels, run numbers or empty columns: {listing(left_out)}.")
    return list(others.difference(left_out, sort=False))


def _parameters(x: pd.DataFrame) -> pd.DataFrame:
    """Au and AU may be a slip, and Co and CO two materials: only the user knows."""
    for name in x.select_dtypes(exclude="number").columns:
        spellings: dict[str, str] = {}
        for label in x[name].dropna().unique():
            other = spellings.setdefault(normalize("NFKC", label).casefold().rstrip("."), label)
            if other != label:
                raise InputError(f"Column {name!r} has {other!r} and {label!r}; spell them alike, or further apart.")
    return x


def _outputs(y: pd.DataFrame) -> pd.DataFrame:
    if y.columns.empty:
        raise InputError("No column of numbers is left for the outputs; check -x and -y.")
    if text := list(y.select_dtypes(exclude="number").columns):
        raise InputError(f"Outputs must be numbers, but there is text in {listing(text)}; check -y.")
    return y


def _numbered(frame: pd.DataFrame, letter: str) -> pd.DataFrame:
    return frame.set_axis([f"{letter}{j + 1}" for j in range(frame.shape[1])], axis=1)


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


@dataclass(frozen=True)
class _Source:
    """Where x or y lies."""

    path: PathLike
    layout: Layout
    arrays: list[str] | None = None

    def read(self, turned: bool) -> Table:
        layout = replace(self.layout, runs_in="columns" if turned else "rows")
        with reading(self.path) as file:
            return read_arrays(file, layout, False, self.arrays) if self.arrays else load(file, layout)


def _pair(x_source: _Source, y_source: _Source, x: str | None, y: str | None) -> Runs:
    tables = _orient(x_source, y_source)
    frames = []
    for source, table, spec, letter in zip((x_source, y_source), tables, (x, y), "xy", strict=True):
        with reading(source.path):
            note(f"Read {letter} from {source.path}: {table.settled().describe()}.")
            frame = table.frame if table.named else _numbered(table.frame, letter)
            frame = frame[select_columns(frame.columns, spec) if spec else _rest(frame, [], letter == "x")]
            frames.append(_parameters(frame) if letter == "x" else _outputs(frame))
    _check_order(tables[0].frame, tables[1].frame)
    if shared := [name for name in frames[0].columns if name in frames[1].columns]:
        if not frames[0][shared].equals(frames[1][shared]) or len(shared) == frames[1].shape[1]:
            raise InputError(f"Both x and y have {listing(shared)}; rename them, or pick with -x and -y.")
        frames[1] = frames[1].drop(columns=shared)  # the file of outputs repeats the parameters
    return frames[0], frames[1]


def _check_order(x: pd.DataFrame, y: pd.DataFrame) -> None:
    for name in x.columns.intersection(y.columns):
        if _COUNTER.fullmatch(str(name)) and not x[name].equals(y[name]):
            raise InputError(f"The two files differ in {name!r}; put their runs in the same order.")


def _orient(x_source: _Source, y_source: _Source) -> tuple[Table, Table]:
    """Both tables with one run per row, turning either where only that makes their lengths agree."""
    runs_in = x_source.layout.runs_in
    if runs_in == "columns":
        for turn_x, turn_y in (True, True), (False, True), (True, False):
            with suppress(InputError):
                if pair := _aligned(x_source.read(turn_x), y_source.read(turn_y)):
                    return pair
    x, y = x_source.read(runs_in == "columns"), y_source.read(runs_in == "columns")
    (x_rows, x_columns), (y_rows, y_columns) = x.frame.shape, y.frame.shape
    pairs = [pair] if (pair := _aligned(x, y)) else []
    if runs_in is None and pairs:
        square, wide = y_rows == y_columns >= 20, x_columns == y_columns > max(x_rows, 20)
        if not y.named and (square or wide):
            pairs *= 2
    elif runs_in is None:
        turns: list[tuple[int, int, Callable[[], tuple[Table, Table]]]] = [
            (y_columns, x_rows, lambda: (x, y_source.read(True))),
            (x_columns, y_rows, lambda: (x_source.read(True), y)),
            (x_columns, y_columns, lambda: (x_source.read(True), y_source.read(True))),
        ]
        # Runs outnumber parameters: two files that merely differ in length must not be turned.
        likely = [read for a, b, read in turns if abs(a - b) <= 1 and max(a, b) >= max(x_rows, x_columns)]
        pairs = [pair for read in likely if (pair := _aligned(*read()))]
    if len(pairs) == 1:
        return pairs[0]
    shapes = f"x is {x_rows:,} by {x_columns:,} and y is {y_rows:,} by {y_columns:,}"
    if pairs:
        raise InputError(f"The runs could be rows or columns, as {shapes}; say --runs-in rows or --runs-in columns.")
    raise InputError(f"Each run needs one row in x and one in y, but {shapes}; check the files, and --header.")


def _aligned(x: Table, y: Table) -> tuple[Table, Table] | None:
    """The tables at one length, if they allow it. An empty row of y is a failed run."""
    if not y.named and y.unclear and not x.unclear:
        if len(y.frame) == len(x.frame) + 1 and is_axis(y.frame.select_dtypes("number").iloc[0].tolist()):
            y = y.with_first_row_as_names()
        elif len(y.frame) == len(x.frame):
            y = replace(y, unclear=False)
    if len(x.frame) == len(y.frame) and not (x.gaps and y.gaps and x.with_gaps().frame.isna().all(axis=1).any()):
        return x, y
    spaced = x.with_gaps()
    for parameters in spaced, x:
        outputs = y.with_gaps(trailing=max(len(parameters.frame) - len(y.with_gaps().frame), 0))
        if len(parameters.frame) == len(outputs.frame):
            kept = parameters.frame.notna().any(axis=1) | outputs.frame.notna().any(axis=1)
            x, y = (replace(t, frame=t.frame[kept].reset_index(drop=True)) for t in (parameters, outputs))
            return x, y
    return None
