"""Calls on the workers of a Dask scheduler. Each Dask worker keeps a crew, as a local run does."""

import logging
import secrets
import time
from concurrent.futures import CancelledError
from typing import Any

from distributed import Client, KilledWorker, Reschedule, SchedulerPlugin, WorkerPlugin, get_worker

from backfold.errors import InputError
from backfold.notes import note
from backfold.simulation.crew import Crew
from backfold.simulation.process import Lost

CONNECT_SECONDS = 15


class Cluster:
    """The driver's side. Workers may join and leave; Dask repeats the calls of one that dies."""

    def __init__(self, packed: bytes, address: str) -> None:
        self._address = address
        self._job = f"backfold-{secrets.token_hex(8)}"
        self._threads, self._counted = -1, -float("inf")
        try:
            self._client: Any = Client(address, set_as_default=False, timeout=CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address}; use the address that `dask scheduler` prints."
            ) from error
        try:
            self._client.register_plugin(_Cleanup(self._job, self._client.id), name=self._job)
            self._client.register_plugin(_Job(packed), name=self._job)
        except Exception as error:
            self._client.close()
            raise InputError(
                f"The cluster refused the job ({error}); install this backfold on its scheduler and workers."
            ) from error

    @property
    def capacity(self) -> int:
        if time.monotonic() > self._counted + 1:
            self._require_connection()
            try:
                threads = sum(self._client.nthreads().values())
            except OSError as error:
                raise self._disconnected() from error
            if threads == 0 and self._threads != 0:
                note(f"Waiting for workers to join {self._address}.")
            self._threads, self._counted = threads, time.monotonic()
        return 2 * max(1, self._threads)

    def start(self, item: Any, seconds: float | None) -> Any:
        self._require_connection()
        return self._client.submit(_call, self._job, _Sealed(item), seconds, pure=False)

    def result(self, future: Any) -> Any:
        try:
            return future.result()
        except KilledWorker:
            return Lost("its Dask worker died on every try")
        except CancelledError as error:
            raise self._disconnected() from error

    def close(self) -> None:
        # Closing a client that has lost its scheduler logs a traceback that would bury our message.
        logger = logging.getLogger("distributed.client")
        disabled, logger.disabled = logger.disabled, True
        try:
            self._client.close()
        finally:
            logger.disabled = disabled

    def _require_connection(self) -> None:
        if self._client.status != "running":
            raise self._disconnected()

    def _disconnected(self) -> InputError:
        return InputError(f"Lost the Dask scheduler at {self._address}; restart it and repeat the command.")


class _Sealed:
    """Keeps Dask from reading lists and tuples inside an item as tasks."""

    def __init__(self, item: Any) -> None:
        self.item = item


def _call(job: str, sealed: _Sealed, seconds: float | None) -> Any:
    plugin: Any = get_worker().plugins.get(job)
    if plugin is None:
        raise Reschedule
    try:
        return plugin.crew.call(sealed.item, seconds)
    except CancelledError:
        raise Reschedule from None  # this worker is retiring, which is no fault of the call


class _Job(WorkerPlugin):
    """Brings the function once to every worker, also to those that join later."""

    def __init__(self, packed: bytes) -> None:
        self.packed = packed

    def setup(self, worker: Any) -> None:
        self.crew = Crew(self.packed, threads=1)

    def teardown(self, worker: Any) -> None:
        self.crew.close()


class _Cleanup(SchedulerPlugin):
    """Ends the job everywhere when its driver leaves, even if that was killed."""

    def __init__(self, job: str, driver: str) -> None:
        self.job, self.driver = job, driver

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.driver:
            scheduler.remove_plugin(self.job)
            if self.job in scheduler.worker_plugins:
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.job)
