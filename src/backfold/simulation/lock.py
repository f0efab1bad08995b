"""One writer for a file, also where the filesystem has no `flock`, as on many clusters."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import SoftFileLease, Timeout

from backfold.errors import InputError
from backfold.notes import note

# The holder touches its lock at every beat. One that was killed on another machine shows only by its silence.
BEAT_SECONDS = 0.5
SILENT_SECONDS = 30.0


@contextmanager
def sole_writer(path: Path) -> Iterator[Callable[[], None]]:
    """Hold `path`.lock. Yields a check that refuses to go on once another command has taken it over."""
    marker = path.with_name(f"{path.name}.lock")
    lease = SoftFileLease(marker, lease_duration=SILENT_SECONDS, heartbeat_interval=BEAT_SECONDS, thread_local=False)

    def touched() -> int | None:
        with suppress(FileNotFoundError):
            return marker.stat().st_mtime_ns
        return None

    def acquired(seconds: float) -> bool:
        with suppress(Timeout):
            lease.acquire(seconds, cancel_check=is_alive)
        return lease.is_locked

    def is_alive() -> bool:
        return touched() not in (None, first)

    def require_held() -> None:
        if lease.compromise is not None:
            raise InputError(f"This command lost its lock on {path}; repeat it when no other is using that file.")

    first = touched()
    if not acquired(4 * BEAT_SECONDS) and not is_alive():
        note(f"Waiting {SILENT_SECONDS:g} s to see whether the command that locked {path} has ended.")
        acquired(SILENT_SECONDS + 4 * BEAT_SECONDS)
    if not lease.is_locked:
        raise InputError(f"Another command is using {path}; let it finish first.")
    try:
        yield require_held
    finally:
        lease.release()
