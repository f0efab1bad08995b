"""The worker processes of one job on one machine."""

import threading
from concurrent.futures import CancelledError
from typing import Any

from backfold.simulation.process import Lost, Process

# A crash may be the machine's fault, such as a process killed for memory, so a call gets a second try.
TRIES = 2


class Supervisor:
    """Gives each calling thread a process that holds the function, and replaces those that die."""

    def __init__(self, packed: bytes, threads: int) -> None:
        self._packed, self._threads = packed, threads
        self._idle: list[Process] = []
        self._busy: set[Process] = set()
        self._lock = threading.Lock()
        self._closed = False

    def call(self, item: Any, seconds: float | None) -> Any:
        """The function's result, or Lost."""
        for _ in range(TRIES):
            result = self._try(item, seconds)
            if self._closed:
                raise CancelledError
            if not isinstance(result, Lost) or result.late:
                break
        return result

    def close(self) -> None:
        """End every process now. Calls in progress raise CancelledError."""
        with self._lock:
            self._closed = True
            for process in self._busy:
                process.kill()
            while self._idle:
                self._idle.pop().close()

    def _try(self, item: Any, seconds: float | None) -> Any:
        with self._lock:
            if self._closed:
                raise CancelledError
            process = self._idle.pop() if self._idle else Process(self._packed, self._threads)
            self._busy.add(process)
        healthy = False
        try:
            result = process.call(item, seconds)
            healthy = not isinstance(result, Lost)
            return result
        finally:
            with self._lock:
                self._busy.remove(process)
                if healthy and not self._closed:
                    self._idle.append(process)
                else:
                    process.close()
