"""A table as it comes from a file, before the doubts about it are settled."""

import re
from bisect import bisect
from collections import Counter
from dataclasses import dataclass, replace

import pandas as pd

from backfold.data.tables.spelling import to_name
from backfold.errors import InputError, listing
from backfold.notes import note, warn

UNNAMED = "block"
"""The setting of blocks that nothing else tells apart."""


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    """Indexed by the line of each row."""
    remarks: tuple[str, ...] = ()
    """What the user should hear about the reading."""
    warnings: tuple[str, ...] = ()
    gaps: tuple[int, ...] = ()
    """The lines of the rows of empty cells, which `frame` leaves out."""
    unclear: bool = False
    """Whether the first row may be a header of numbers."""
    settings: tuple[str, ...] = ()
    """The names of the first columns, where they come from the headings of blocks."""
    index: pd.Series | None = None
    """The nameless first column that pandas writes."""

    @property
    def named(self) -> bool:
        return not isinstance(self.frame.columns, pd.RangeIndex)

    def remark(self, text: str) -> Table:
        return replace(self, remarks=(*self.remarks, text))

    def with_warning(self, text: str) -> Table:
        return replace(self, warnings=(*self.warnings, text))

    def with_names(self, names: list[str]) -> Table:
        """Name the columns, leaving out empty margins and the index that pandas adds."""
        names = ["" if re.fullmatch(r"Unnamed: \d+(\.\d+)?", name) else name for name in names]
        frame, table = self.frame, self
        kept = [j for j, name in enumerate(names) if name or frame.iloc[:, j].notna().any()]
        while len(kept) > 1 and not names[kept[0]] and _is_index(index := frame.iloc[:, kept[0]]):
            kept, table = kept[1:], replace(self.remark("index column left out"), index=index)
        names = [names[j] or f"column{j + 1}" for j in kept]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"Several columns are named {listing(repeated)}; give each its own name.")
        numbered = names == [str(j) for j in range(len(names))]  # as pandas labels columns without names
        columns = pd.RangeIndex(len(names)) if numbered else pd.Index(names)
        return replace(table, frame=frame.iloc[:, kept].set_axis(columns, axis=1))

    def with_first_row_as_names(self) -> Table:
        names = ["" if pd.isna(cell) else to_name(cell) for cell in self.frame.iloc[0]]
        names[: len(self.settings)] = self.settings
        gaps = tuple(gap for gap in self.gaps if gap > self.frame.index[0])
        table = replace(self, frame=self.frame.iloc[1:], gaps=gaps, unclear=False)
        return table.remark("first row taken as names").with_names(names)

    def with_gaps(self, trailing: int = 0) -> Table:
        """Put back the empty rows between the others, and up to `trailing` of those at the end."""
        gaps = list(self.gaps[: self._inner_gaps + trailing])
        return replace(self, frame=self.frame.reindex(self.frame.index.union(gaps)), gaps=()) if gaps else self

    def without_settings(self) -> Table:
        own = self.frame.iloc[:, len(self.settings) :]
        return replace(self, frame=own if self.named else own.set_axis(range(own.shape[1]), axis=1), settings=())

    def announce(self, source: str) -> None:
        """Tell the user what was read, or ask if the first row is still in doubt."""
        if self.unclear:
            first = listing(map(to_name, self.frame.iloc[0]), most=5)
            raise InputError(f"The first row, {first}, could be names or data; say --header yes or --header no.")
        if self.frame.empty:
            raise InputError("It has no rows of data under its header; check that it was saved whole.")
        rows, columns = self.frame.shape
        names = listing(self.frame.columns, most=6).removesuffix(f" ({columns} in all)") if self.named else "no header"
        remarks = [*self.remarks, *[f"{counted(self._inner_gaps, 'empty row')} left out"] * bool(self._inner_gaps)]
        found = "; ".join([f"{counted(rows, 'row')}, {counted(columns, 'column')} ({names})", *remarks])
        note(f"Read {source}: {' '.join(found.split())}.")
        if UNNAMED in self.settings:
            warn(f"{source}: It holds {self.frame.iloc[:, 0].nunique()} curves with no name=value above each.")
        for text in self.warnings:
            warn(f"{source}: {text}")

    @property
    def _inner_gaps(self) -> int:
        return bisect(self.gaps, self.frame.index.max())


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _is_index(column: pd.Series) -> bool:
    return column.dtype.kind == "O" or (column.dtype == float and bool((column % 1 == 0).all()))
