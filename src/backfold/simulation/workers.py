"""Where work runs."""

from dataclasses import dataclass

from backfold.errors import InputError, require_count

MOST_WORKERS = 1024


@dataclass(frozen=True)
class Workers:
    """Worker processes on this machine, or the workers of a Dask scheduler.

    Parameters
    ----------
    workers
        Processes on this machine. 0 runs everything in the calling process, as a debugger needs.
    scheduler
        The address of a Dask scheduler, to use its workers instead.
    """

    workers: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        require_count("workers", self.workers, least=0)
        if self.workers > MOST_WORKERS:
            raise InputError(f"At most {MOST_WORKERS} workers run on one machine; use a scheduler for more.")
        if self.scheduler is None:
            return
        if not isinstance(self.scheduler, str) or not self.scheduler.strip():
            raise InputError(f"scheduler must be an address like tcp://HOST:8786, not {self.scheduler!r}.")
        if self.workers != 1:
            raise InputError("Give workers or a scheduler, not both: a scheduler brings its own workers.")

    @property
    def parallel(self) -> bool:
        return self.workers > 1 or self.scheduler is not None


ONE_WORKER = Workers()
