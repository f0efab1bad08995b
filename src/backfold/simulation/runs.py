"""Finished runs of a simulator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from backfold.data.arrays import Array
from backfold.errors import listing

# A NaN with a mark of its own, as R's NA is: an output that the simulator masked, which does not fail its run.
_BLANK_BITS = 0x7FF80000000007A2
BLANK = np.uint64(_BLANK_BITS).view(np.float64)


@dataclass(frozen=True)
class Runs:
    """Run numbers (rows,), x (rows, D), y (rows, M), and why each run failed: "" if it did not.

    A failed run's y is all NaN. So is an output that the simulator masked. `names` are those of the outputs,
    where a function that declares none returned a dict.
    """

    numbers: Array
    x: Array
    y: Array
    reasons: Array
    names: tuple[str, ...] = ()

    @classmethod
    def failures(cls, numbers: Array, x: Array, reason: str) -> Runs:
        return cls(numbers, x, np.empty((len(x), 0)), np.full(len(x), reason, dtype=object))

    @classmethod
    def join(cls, parts: Sequence[Runs]) -> Runs:
        """All the runs of one or more parts. Shorter outputs are filled up with NaN."""
        names = next((part.names for part in parts if part.names), ())
        parts = [part.named(names) for part in parts]
        width = max(part.y.shape[1] for part in parts)
        return cls(
            np.concatenate([part.numbers for part in parts]),
            np.concatenate([part.x for part in parts]),
            np.concatenate([_resized(part.y, width) for part in parts]),
            np.concatenate([part.reasons for part in parts]),
            names,
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Array | slice) -> Runs:
        return Runs(self.numbers[rows], self.x[rows], self.y[rows], self.reasons[rows], self.names)

    @property
    def failed(self) -> Array:
        return self.reasons != ""

    def latest(self, in_order: bool = True) -> Runs:
        """The last run of each number, in the order of the numbers or else as they stand."""
        _, from_end = np.unique(self.numbers[::-1], return_index=True)
        return self[len(self) - 1 - (from_end if in_order else np.sort(from_end)[::-1])]

    def named(self, names: tuple[str, ...]) -> Runs:
        """With the outputs in this order. If the runs gave other outputs, they have failed."""
        if self.names == names or not (self.names and names):
            return self
        if set(self.names) != set(names):
            return Runs.failures(self.numbers, self.x, f"gave {listing(self.names)}, not {listing(names)}")
        return replace(self, y=self.y[:, [*map(self.names.index, names)]], names=names)

    def with_width(self, width: int) -> Runs:
        """Runs with `width` outputs (0: the most common count). A run that gave another count has failed."""
        counts = count_outputs(self.y)
        width = width or int(np.bincount(counts[~self.failed], minlength=1).argmax())
        odd = ~self.failed & (counts != width)
        reasons = self.reasons.copy()
        reasons[odd] = [miscount(count, width) for count in counts[odd]]
        return replace(self, y=np.where(odd[:, None], np.nan, _resized(self.y, width)), reasons=reasons)


def count_outputs(y: Array) -> Array:
    """How many numbers and blanks each row has."""
    return np.count_nonzero(np.isfinite(y) | (y.view(np.uint64) == _BLANK_BITS), axis=1)


def miscount(count: int, expected: int) -> str:
    return f"gave {count} numbers, not {expected}"


def _resized(y: Array, width: int) -> Array:
    if width <= y.shape[1]:
        return y[:, :width]
    return np.hstack([y, np.full((len(y), width - y.shape[1]), np.nan)])
