"""Calls on the workers of a Dask scheduler. Each Dask worker runs them in processes beside it, as a local run does."""

import logging
import pickle
import secrets
import time
from collections.abc import Callable, Set
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
from distributed import Client, KilledWorker, Reschedule, SchedulerPlugin, WorkerPlugin, get_worker

from backfold.errors import InputError
from backfold.notes import note, warn
from backfold.simulation.process import Lost

CONNECT_SECONDS = 15


class Cluster:
    """The driver's side. Workers may join and leave; Dask repeats the calls of one that dies."""

    def __init__(self, packed: bytes, address: str) -> None:
        self._address = address
        self._job = f"backfold-{secrets.token_hex(8)}"
        self._threads: dict[str, int] | None = None
        self._counted = -float("inf")
        self._unproven: set[str] = set()  # the workers that have joined since a call last finished
        self._fetcher = ThreadPoolExecutor(1)
        plugin, self._call = _worker_side(self._job, packed)
        try:
            self._client: Any = Client(address, set_as_default=False, timeout=CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address}; use the address that `dask scheduler` prints."
            ) from error
        try:
            self._client.register_plugin(_Cleanup(self._job, self._client.id), name=self._job)
            self._client.register_plugin(plugin, name=self._job)
        except Exception as error:
            self._client.close()
            raise InputError(
                f"The cluster refused the job ({error}); install this backfold on its scheduler."
            ) from error

    @property
    def places(self) -> int:
        self._count_workers()
        return max(1, sum((self._threads or {}).values()))

    def start(self, item: Any, seconds: float | None) -> Any:
        self._require_connection()
        return self._client.submit(self._call, cloudpickle.dumps(item), seconds, pure=False)

    def result(self, future: Any) -> Any:
        # A result that is lost with its worker is computed again, and there may be no worker left for that.
        fetched = self._fetcher.submit(future.result)
        while not wait([fetched], timeout=1).done:
            self._count_workers()
        try:
            result, fault = fetched.result()
        except KilledWorker:
            return Lost("its Dask worker died on every try; does a run outlast the wall time or memory of a job?")
        except CancelledError as error:
            raise self._disconnected() from error
        if fault:
            raise InputError(f"The Dask worker {fault}; install this backfold on every worker, and repeat the command.")
        self._unproven.clear()
        return pickle.loads(result)

    def close(self) -> None:
        # Closing a client that has lost its scheduler logs a traceback that would bury our message.
        logger = logging.getLogger("distributed.client")
        disabled, logger.disabled = logger.disabled, True
        try:
            self._client.close()
        finally:
            logger.disabled = disabled
            self._fetcher.shutdown(wait=False)

    def _count_workers(self) -> None:
        if time.monotonic() > self._counted + 1:
            self._require_connection()
            try:
                threads = self._client.nthreads()
            except OSError as error:
                raise self._disconnected() from error
            self._report(threads.keys())
            self._threads, self._counted = threads, time.monotonic()

    def _report(self, workers: Set[str]) -> None:
        """Say why nothing is happening. Waiting goes on, since a queue may take hours to bring new workers."""
        before = set(self._threads or ())
        if self._threads is None and not workers:
            note(f"Waiting for workers to join {self._address}.")
        elif before and not workers:
            warn(
                "Every Dask worker has left, as jobs do at their wall time. The work waits for new ones: "
                "cluster.adapt replaces jobs, and cluster.scale does not."
            )
        if self._unproven - workers:
            warn("A Dask worker left before any run finished; a run must fit into a job's wall time and memory.")
        self._unproven = (self._unproven | (workers - before)) & set(workers)

    def _require_connection(self) -> None:
        if self._client.status != "running":
            raise self._disconnected()

    def _disconnected(self) -> InputError:
        return InputError(f"Lost the Dask scheduler at {self._address}; restart it and repeat the command.")


def _worker_side(job: str, packed: bytes) -> tuple[WorkerPlugin, Callable[[bytes, float | None], tuple[bytes, str]]]:
    """A plugin that brings the function once to every worker, and the task that calls it.

    They are local so that they travel by value: a worker without backfold could not unpickle them, nor say so.
    """

    class Job(WorkerPlugin):
        supervisor, fault = None, ""

        def setup(self, worker: Any) -> None:
            try:
                from backfold.simulation.supervisor import Supervisor
            except Exception as error:
                self.fault = f"{worker.address} cannot import backfold ({error})"
            else:
                self.supervisor = Supervisor(packed, threads=1)

        def teardown(self, worker: Any) -> None:
            if self.supervisor is not None:
                self.supervisor.close()

    def call(item: bytes, seconds: float | None) -> tuple[bytes, str]:
        plugin: Any = get_worker().plugins.get(job)
        if plugin is None:
            raise Reschedule
        if plugin.fault:
            return b"", plugin.fault
        try:
            return cloudpickle.dumps(plugin.supervisor.call(pickle.loads(item), seconds)), ""
        except CancelledError:
            raise Reschedule from None  # this worker is retiring, which is no fault of the call

    return Job(), call


class _Cleanup(SchedulerPlugin):
    """Ends the job everywhere when its driver leaves, even if that was killed."""

    def __init__(self, job: str, driver: str) -> None:
        self.job, self.driver = job, driver

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.driver:
            scheduler.remove_plugin(self.job)
            if self.job in scheduler.worker_plugins:
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.job)
