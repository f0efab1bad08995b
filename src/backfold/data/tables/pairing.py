"""Parameters and outputs that lie apart, in two files, sheets or arrays."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

import pandas as pd

from backfold.data.columns import select_columns
from backfold.data.files import PathLike
from backfold.data.tables.arrays import read_arrays
from backfold.data.tables.axis import is_axis
from backfold.data.tables.layout import Layout
from backfold.data.tables.read import load, reading
from backfold.data.tables.roles import as_outputs, as_parameters, is_bookkeeping, names_runs, numbered, remaining
from backfold.data.tables.spelling import to_name
from backfold.data.tables.sweep import is_swept, run_numbers, widen
from backfold.data.tables.table import UNNAMED, Table, counted
from backfold.errors import InputError, listing
from backfold.notes import note, warn

_MOST_LABELS = 10  # columns of each table that are tried against each other


@dataclass(frozen=True)
class Source:
    """Where x or y lies."""

    path: PathLike
    layout: Layout
    arrays: list[str] | None = None

    def read(self, turned: bool) -> Table:
        layout = replace(self.layout, runs_in="columns" if turned else "rows")
        with reading(self.path) as file:
            return read_arrays(file, layout, False, self.arrays) if self.arrays else load(file, layout)


def _row_per_block(table: Table) -> Table:
    """Where blocks are curves, each is the outputs of one run."""
    count = len(table.settings)
    if not 0 < count < table.frame.shape[1] - 1:
        return table
    frame = table.frame.set_axis([*table.settings, *map(str, table.frame.columns[count:])], axis=1)
    settings, axis = frame.iloc[:, :count], frame.iloc[:, count]
    if axis.dtype != float or is_bookkeeping(axis) or not is_swept(axis, run_numbers(settings)):
        return table
    frame = pd.concat(widen(settings, as_outputs(frame.iloc[:, count + 1 :]), axis), axis=1)
    table = replace(table, frame=frame, gaps=(), index=None).remark("each taken as one run")
    return table.without_settings() if UNNAMED in table.settings else table


def pair(x_source: Source, y_source: Source, x: str | None, y: str | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The parameters and the outputs, matched by their labels if they have any, and else row by row."""
    tables, frames = _orient(x_source, y_source), []
    for source, table, spec, letter in zip((x_source, y_source), tables, (x, y), "xy", strict=True):
        with reading(source.path):
            table.announce(f"{letter} from {source.path}")
            # The settings of blocks are never outputs, and a block's mere number is no parameter.
            table = table.without_settings() if letter == "y" or UNNAMED in table.settings else table
            frame = (table.frame if table.named else numbered(table.frame, letter)).reset_index(drop=True)
            frame = frame[select_columns(frame.columns, spec) if spec else remaining(frame, (), letter == "x")]
            frames.append(as_parameters(frame) if letter == "x" else as_outputs(frame))
    parameters, outputs = frames
    if shared := [name for name in parameters.columns if name in outputs.columns]:
        ran = outputs.notna().any(axis=1)
        if not parameters[shared][ran].equals(outputs[shared][ran]) or len(shared) == outputs.shape[1]:
            raise InputError(f"Both x and y have {listing(shared)}; rename them, or pick with -x and -y.")
    return parameters, outputs.drop(columns=shared)  # the file of outputs may repeat the parameters


def _by_label(x: Table, y: Table) -> tuple[Table, Table] | None:
    """The tables with y in the order of x, if both say which run each row is. A run that y lacks has failed."""
    clashes = []
    for name, ours, theirs in _labels(x, y):
        unique, known = ours.is_unique and theirs.is_unique, theirs.isin(ours)
        reordered = len(ours) == len(theirs) and known.all() and not ours.equals(theirs)
        if unique and known.all() and (name or ours.dtype != float):
            if not ours.equals(theirs):
                note(f"Matched the runs of x and y by {name or 'their labels'}.")
            if len(theirs) < len(ours):
                warn(f"y lacks {counted(len(ours) - len(theirs), 'run')} of x, which count as failed.")
            return x, replace(y, frame=y.frame.set_axis(theirs).reindex(ours).reset_index(drop=True), gaps=())
        if unique and reordered:  # either y was sorted afterwards, or it was numbered afresh
            clashes.append(
                "x and y number their rows in different orders; give those two columns one name, such as id, "
                "to match the runs by it, or delete one of them to match the runs row by row."
            )
        elif name and reordered:
            clashes.append(f"The two files differ in {name}, which repeats; put their runs in the same order.")
        elif not known.all() and (names_runs(name) or (unique and ours.dtype == "str" and known.any())):
            strangers = listing(map(to_name, theirs[~known].unique()))
            clashes.append(f"x has no run whose {name or 'label'} is {strangers}, and y has; make the files agree.")
    if clashes:
        raise InputError(clashes[0])
    return None


def _labels(x: Table, y: Table) -> Iterator[tuple[str, pd.Index, pd.Index]]:
    """Ways in which the two tables may label their runs: the name if they share it, and the labels of each."""

    def own(table: Table) -> list[pd.Series]:
        columns = [column for _, column in table.frame.items() if column.dtype.kind == "O" or is_bookkeeping(column)]
        return [*columns[:_MOST_LABELS], *([] if table.index is None else [table.index.rename("")])]

    pairs = [(a, b) for a, b in product(own(x), own(y)) if a.dtype == b.dtype]
    yield from ((str(a.name), pd.Index(a), pd.Index(b)) for a, b in pairs if x.named and a.name == b.name != "")
    if shared := [name for name in x.frame.columns if x.named and name in y.frame.columns]:
        yield listing(shared), x.frame.set_index(shared).index, y.frame.set_index(shared).index
    yield from (("", pd.Index(a), pd.Index(b)) for a, b in pairs)


def _orient(x_source: Source, y_source: Source) -> tuple[Table, Table]:
    """Both tables with one run per row, turning either where only that makes their lengths agree."""
    runs_in = x_source.layout.runs_in
    if runs_in == "columns":
        for turn_x, turn_y in (True, True), (False, True), (True, False):
            with suppress(InputError):
                if found := _aligned(x_source.read(turn_x), y_source.read(turn_y)):
                    return found
    x, y = x_source.read(runs_in == "columns"), _row_per_block(y_source.read(runs_in == "columns"))
    # Where y's first row is in doubt, its label shows whether it is a run.
    if y.unclear:
        with suppress(InputError):
            if labelled := _by_label(x, replace(y, unclear=False)):
                return labelled
    if labelled := _by_label(x, y.with_first_row_as_names() if y.unclear else y):
        return labelled
    (x_rows, x_columns), (y_rows, y_columns) = x.frame.shape, y.frame.shape
    pairs = [found] if (found := _aligned(x, y)) else []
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
        pairs = [found for read in likely if (found := _aligned(*read()))]
    if len(pairs) == 1:
        return _by_label(*pairs[0]) or pairs[0]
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
            kept = parameters.frame.notna().any(axis=1).to_numpy() | outputs.frame.notna().any(axis=1).to_numpy()
            x, y = (replace(table, frame=table.frame[kept]) for table in (parameters, outputs))
            return x, y
    return None
