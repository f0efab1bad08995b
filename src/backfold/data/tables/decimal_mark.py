"""Whether 1,234 and 1.234 are about one or about a thousand. Other numbers speak for themselves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from backfold.data.arrays import Array
from backfold.data.numbers import GROUPED, IN_DOUBT
from backfold.errors import InputError

_SIGNS = {"point": ".", "comma": ","}
_OTHER = {"point": "comma", "comma": "point"}


def matches(cells: Any, pattern: str) -> Array:
    """Which of Arrow's cells are wholly of this pattern."""
    return pc.match_substring_regex(cells, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


def _holds(cells: Any, pattern: str) -> Array:
    """Which cells hold such a number, alone or as an end of a range."""
    return matches(cells, rf" *(?:[<>≤≥]=? *|.*\.\. *)?(?:{pattern}) *(?:\.\..*)?")


class DecimalMark:
    """The evidence of a file's cells. A doubtful mark is read as decimal, and `confirm` asks if that may be wrong."""

    def __init__(self, mark: str | None, width: int, points_may_group: bool) -> None:
        self.mark, self._points_may_group = mark, points_may_group
        self._certain: set[str] = set()
        self._doubts: dict[str, str] = {}
        self._dotted, self._bare = np.zeros((2, width), bool)  # the columns with a 1.891, and those with a 522

    def weigh(self, cells: Any, lines: Sequence[int]) -> None:
        """Take in whole rows of cells."""
        if self.mark:
            return
        text, width = cells.buffers()[2].to_pybytes(), len(self._bare)
        # Where points stand alone, as in most files, and once they are known to, a few rows of a batch are enough.
        if b"," not in text and "comma" not in self._certain and (self._certain or self._doubts):
            if "point" in self._doubts and (self._certain or not self._points_may_group):
                return
            cells = cells[: width * (1 + 300 // width)]
        nothing_misread = not self._doubts
        for mark in (mark for mark, sign in _SIGNS.items() if sign.encode() in text):
            doubtful = _holds(cells, IN_DOUBT[mark])
            if doubtful.any():
                at = int(doubtful.argmax())
                self._doubts.setdefault(mark, f"Line {lines[at // width]} has {str(cells[at]).strip()}")
            single = rf"[+-]?[0-9]*[{_SIGNS[mark]}][0-9]+(?:[eEdD][+-]?[0-9]+)?"
            if mark not in self._certain and (_holds(cells, single) & ~doubtful).any():
                self._certain.add(mark)
            if mark == "point":
                self._dotted |= doubtful.reshape(-1, width).any(axis=0)
        if "point" not in self._certain:
            rows = cells if self._doubts else cells[: width * 100]
            self._bare |= _holds(rows, "[+-]?[1-9][0-9]{1,2}").reshape(-1, width).any(axis=0)
        if len(self._certain) < 2 and self._doubts:
            grouped = {mark for mark in _SIGNS if _holds(cells, GROUPED[mark]).any()}
            self._certain |= grouped
            if grouped and len(self._certain) == 1 and nothing_misread:
                self.mark = grouped.pop()

    def confirm(self) -> None:
        """Ask, unless the other numbers bear out every doubtful one."""
        mixed = self._points_may_group and "point" not in self._certain and (self._dotted & self._bare).any()
        unsupported = {"point": mixed, "comma": "comma" not in self._certain}
        for mark, place in self._doubts.items():
            if not self.mark and (_OTHER[mark] in self._certain or unsupported[mark]):
                raise InputError(
                    f"{place}, where the mark could be decimal or group thousands; "
                    "say --decimal point or --decimal comma."
                )
