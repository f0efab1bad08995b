"""A table as it comes from a file, before the doubts about it are settled."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from backfold.data.tables.spelling import to_name
from backfold.errors import InputError, listing


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    remarks: list[str] = field(default_factory=list)
    """What the user should hear about the reading."""
    gaps: list[int] = field(default_factory=list)
    """For each row of empty cells, which `frame` leaves out: how many rows of `frame` lie above it."""
    unclear: bool = False
    """Whether the first row may be a header of numbers."""

    @property
    def named(self) -> bool:
        return not isinstance(self.frame.columns, pd.RangeIndex)

    def remark(self, text: str) -> "Table":
        return replace(self, remarks=[*self.remarks, text])

    def with_names(self, names: list[str]) -> "Table":
        """Name the columns, leaving out empty margins and the index that pandas adds."""
        names = ["" if re.fullmatch(r"Unnamed: \d+(\.\d+)?", name) else name for name in names]
        frame, table = self.frame, self
        kept = [j for j, name in enumerate(names) if name or frame.iloc[:, j].notna().any()]
        while len(kept) > 1 and not names[kept[0]] and _is_index(frame.iloc[:, kept[0]]):
            kept, table = kept[1:], self.remark("index column left out")
        names = [names[j] or f"column{j + 1}" for j in kept]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"Several columns are named {listing(repeated)}; give each its own name.")
        numbered = names == [str(j) for j in range(len(names))]  # as pandas labels columns without names
        columns = pd.RangeIndex(len(names)) if numbered else pd.Index(names)
        return replace(table, frame=frame.iloc[:, kept].set_axis(columns, axis=1))

    def with_first_row_as_names(self) -> "Table":
        names = ["" if pd.isna(cell) else to_name(cell) for cell in self.frame.iloc[0]]
        rest = self.frame.iloc[1:].reset_index(drop=True)
        gaps = [gap - 1 for gap in self.gaps if gap]
        return Table(rest, [*self.remarks, "first row taken as names"], gaps).with_names(names)

    def with_gaps(self, trailing: int = 0) -> "Table":
        """Put back the empty rows between the others, and up to `trailing` of those at the end."""
        count = len(self.frame)
        gaps = [gap for gap in self.gaps if gap < count] + [count] * min(trailing, self.gaps.count(count))
        if not gaps:
            return self
        frame = self.frame.reindex(np.insert(np.arange(count), gaps, -1)).reset_index(drop=True)
        return replace(self, frame=frame, gaps=[])

    def settled(self) -> "Table":
        """The table, or an error if its first row is still in doubt."""
        if self.unclear:
            first = listing(map(to_name, self.frame.iloc[0]), most=5)
            raise InputError(f"The first row, {first}, could be names or data; say --header yes or --header no.")
        return self

    def describe(self) -> str:
        rows, columns = self.frame.shape
        names = listing(self.frame.columns, most=6) if self.named else "no header"
        skipped = sum(gap < rows for gap in self.gaps)
        remarks = self.remarks + [f"{_counted(skipped, 'empty row')} left out"] * bool(skipped)
        shape = f"{_counted(rows, 'row')}, {_counted(columns, 'column')}"
        return " ".join("; ".join([f"{shape} ({names})", *remarks]).split())


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _is_index(column: pd.Series) -> bool:
    return column.dtype != float or bool((column % 1 == 0).all())
