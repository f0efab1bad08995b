"""Repeating a finished run, which shows a change to a simulator wherever that was made."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.notes import warn
from backfold.simulation.runs import Runs

ROUNDING = 1e-6  # of each output: what another processor or order of summation may change
MOST_REPEATS = 4
SCATTERS = 30  # so few repeats show the size of the noise only roughly


def changed(journal: Path, evidence: str) -> InputError:
    return InputError(
        f"The simulator has changed since the runs in {journal} ({evidence}); choose another output name, "
        "or add --same-simulator if its results are unchanged."
    )


def require_same(finished: Runs, again: Callable[[Runs], Runs], batched: bool, journal: Path) -> None:
    """Refuse a simulator that does not give one of the runs that `finished` together.

    One repeat is enough unless it differs. Then more of them tell a change from noise that no seed reaches.
    """
    row = int(finished.failed.argmin())
    run = finished[row : row + 1].with_width(0)
    old, repeats = run.y[0], []
    for attempt in range(MOST_REPEATS):
        new = again(run).with_width(len(old))
        if batched and len(finished) > 1 and not _agree(old, new.y[0]):  # a batch shares its noise and rounding
            new = again(finished)[row : row + 1].with_width(len(old))
        if _agree(old, new.y[0]):
            return
        if not new.failed[0]:
            repeats.append(new.y[0])
        elif attempt and not repeats:
            raise changed(journal, f"a run that had worked now fails: {new.reasons[0]}")
        if len(repeats) > 1 and _agree(old, repeats[0], SCATTERS * np.ptp(repeats, axis=0)):
            warn(
                f"The simulator gives other numbers each time, so a change since the runs in {journal} that is small "
                "beside that noise would go unseen. Draw noise from rng or {seed} to make runs repeatable."
            )
            return
        if len(repeats) > 1 and np.array_equal(repeats[0], repeats[-1], equal_nan=True):
            break
    column = int(_close(old, repeats[0]).argmin())
    raise changed(journal, f"a run that gave {old[column]:.9g} now gives {repeats[0][column]:.9g}")


def _agree(old: Array, new: Array, noise: Array | float = 0) -> bool:
    return bool(_close(old, new, noise).all())


def _close(old: Array, new: Array, noise: Array | float = 0) -> Array:
    return (abs(new - old) <= ROUNDING * abs(old) + noise) | (np.isnan(old) & np.isnan(new))
