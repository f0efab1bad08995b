"""Blocks of rows, one after another. The settings in their headings become columns, so no two are silently joined."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.data.tables.header import Header, Row, carried
from backfold.data.tables.limits import check_shape
from backfold.data.tables.roles import is_bookkeeping
from backfold.data.tables.settings import settings_in, varying, without_settings
from backfold.data.tables.table import UNNAMED, Table, counted
from backfold.errors import InputError, listing


def with_blocks(
    table: Table, header: Header, between: Sequence[Row], blanks: Sequence[int], decimal: str | None
) -> Table:
    """The table with what the rows between its data say: the settings of each block, and any other comment."""
    if table.frame.empty or not (between or blanks):
        return table
    frame = table.frame
    headings: dict[int, list[Row]] = defaultdict(list, {0: list(header.above)})
    for row, start in zip(between, frame.index.searchsorted([row.line for row in between]), strict=True):
        headings[int(start)].append(row)
    unfilled = _without_rows(headings, len(frame))
    if last := [row.text for row in headings.pop(len(frame), []) if re.search(r"\w", row.text)]:
        table = table.remark(f'it ends with "{last[-1][:200]}"')
    found = [{k: v for row in rows for k, v in settings_in(row.text).items()} for rows in headings.values()]
    settings = varying(found, decimal)
    block = np.searchsorted(list(headings), np.arange(len(frame)), side="right") - 1  # of each row

    known = {row.text for row in header.above}
    comments = [
        f'"{row.text[:200]}" (line {row.line})'
        for rows, own in list(zip(headings.values(), found, strict=True))[1:]
        for row in rows
        if not any(name in settings for name in own)
        and re.search(r"\w", row.text)
        and not (row.text in known or header.names_in(row))
    ]
    if comments:
        table = table.with_warning(f"Rows above and below a comment were read alike: {listing(comments, most=4)}.")
    if empty := [f'"{row.text[:200]}" (line {row.line})' for row, names in unfilled if names & set(settings)]:
        table = table.with_warning(f"No rows follow {listing(empty, most=4)}; such a block was left out.")
    if len(settings.columns):
        table = table.remark(f"{counted(len(headings), 'block')} that differ in {listing(settings.columns)}")
        settings = settings.iloc[block].set_axis(frame.index)
    if len(headings) > 1 and header.names and table.named:
        table = _with_own_names(table, header, list(headings.values()), block, settings)
        frame, settings = table.frame, settings.loc[table.frame.index] if len(settings.columns) else settings
    if not len(settings.columns) and len(frame.columns):
        breaks = frame.index.searchsorted([*blanks, *(row.line for row in between)])
        if (curve := _curves(frame, breaks)) is None:
            return table
        settings = pd.DataFrame({UNNAMED: curve + 1.0}, frame.index)
        table = table.remark(f"{curve[-1] + 1} blocks")
    # A setting may be a column too.
    settings = settings.drop(columns=frame.columns, errors="ignore")
    frame = pd.concat([settings, frame], axis=1, ignore_index=not table.named)
    return replace(table, frame=frame, settings=tuple(settings.columns))


def _without_rows(headings: dict[int, list[Row]], end: int) -> list[tuple[Row, set[str]]]:
    """The headings whose settings are set again, or that end the file, before any row; each with those names."""
    found = []
    for start, rows in headings.items():
        later: set[str] = set()
        for row in reversed(rows):
            names = set(settings_in(row.text))
            found.append((row, names if start == end else names & later))
            later |= names
    return sorted(found, key=lambda pair: pair[0].line)


def _curves(frame: pd.DataFrame, breaks: Array) -> Array | None:
    """Each row's curve, if the first column starts again after each break and no other column says why."""
    axis = frame.iloc[:, 0]
    if not len(breaks) or len(frame) < 6 or axis.dtype != float or is_bookkeeping(axis):
        return None
    steps = np.sign(axis.diff().to_numpy()[1:])
    starts = np.flatnonzero(~(steps * steps[0] > 0)) + 1
    if not len(starts) or not np.isin(starts, breaks).all() or np.diff([0, *starts, len(frame)]).min() < 3:
        return None
    curve = np.searchsorted(starts, np.arange(len(frame)), side="right")
    explained = (frame.groupby(curve).nunique() == 1).all() & (frame.nunique() > 1)
    return None if explained.any() else curve


def _with_own_names(
    table: Table, header: Header, headings: list[list[Row]], block: Array, settings: pd.DataFrame
) -> Table:
    """Blocks of different quantities, such as S11 and S21, side by side along their first column."""
    found = (next(filter(None, map(header.names_in, rows[::-1])), None) for rows in headings[1:])
    names = pd.DataFrame(carried([header.names, *found]), columns=header.names)
    names = names.loc[:, names.columns.isin(table.frame.columns)]
    differing = [name for name in names if names[name].nunique() > 1]
    if not differing:
        return table
    # What numbers the runs, as in "S21 (7)", is no part of a name.
    names = names[differing].map(lambda name: without_settings(re.sub(r"\s\(\d+\)", "", name)))
    parts = [
        table.frame[np.isin(block, blocks.index)].rename(columns=dict(zip(differing, own, strict=True)))
        for own, blocks in names.groupby(differing, sort=False)
    ]
    axis, *outputs = [parts[0].columns[0], *(name for part in parts for name in part.columns[1:])]
    if len({axis, *outputs}) <= len(outputs):
        raise InputError(f"Its blocks name their columns differently ({listing(outputs)}); give all the same header.")
    check_shape(len(table.frame), len(outputs))
    frame = pd.concat(parts).sort_index()
    if len(parts) > 1:
        keys = [*(column for _, column in settings.items()), frame[axis]]
        repeat = pd.concat(part.groupby(keys, dropna=False).cumcount() for part in parts)
        same_point = frame.groupby([*keys, repeat], dropna=False, sort=False).ngroup()
        frame = frame.groupby(same_point).first().set_axis(frame.index[~same_point.duplicated()])
    return replace(table, frame=frame)
