"""One way to call a function on many items: here, on worker processes, or on a Dask cluster."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from importlib.util import find_spec
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, Protocol

from backfold.errors import InputError
from backfold.simulation.process import Lost, pack
from backfold.simulation.supervisor import Supervisor
from backfold.simulation.workers import ONE_WORKER, Workers


def map_items[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], workers: Workers = ONE_WORKER
) -> Iterator[tuple[int, Result]]:
    """Yield (position, function(item)) for every item, in the order in which they finish.

    `function` travels once to each worker, so bind anything large to it: `partial(solve, model)`. Items are
    read only as room appears. One worker is the calling process. An exception stops all work and is raised.
    """
    numbered = enumerate(items)
    with closing(Pool(function, workers, isolated=False)) as pool:
        while True:
            room = pool.room
            for position, item in islice(numbered, room):
                pool.submit(position, item)
            if room and not pool.in_flight:
                return
            for position, result in pool.collect():
                if isinstance(result, Lost):
                    raise InputError(f"Task {position + 1} failed: {result.reason}. Try fewer workers.")
                yield position, result


class Backend(Protocol):
    """A place where calls run."""

    @property
    def places(self) -> int:
        """How many calls run at once."""

    def start(self, item: Any, seconds: float | None) -> Future[Any]: ...

    def result(self, future: Future[Any]) -> Any: ...

    def close(self) -> None: ...


class Pool:
    """Calls of one function, with a bounded number in flight.

    `isolated` asks for a separate process even for one worker: only then is a crash or a late call Lost.
    """

    def __init__(self, function: Callable[[Any], Any], workers: Workers, isolated: bool) -> None:
        self._backend = _backend(function, workers, isolated)
        self._done: SimpleQueue[tuple[Any, Future[Any]]] = SimpleQueue()
        self.in_flight = 0

    @property
    def room(self) -> int:
        """One call may wait behind each that runs elsewhere, so that no worker idles."""
        return max(0, self._backend.places * (1 if isinstance(self._backend, _Here) else 2) - self.in_flight)

    @property
    def idle(self) -> int:
        """How many more calls would start at once."""
        return max(0, self._backend.places - self.in_flight)

    def submit(self, label: Any, item: Any, seconds: float | None = None) -> None:
        self.in_flight += 1
        self._backend.start(item, seconds).add_done_callback(lambda done: self._done.put((label, done)))

    def collect(self, seconds: float = 1) -> Iterator[tuple[Any, Any]]:
        """The label and result of the next call to finish; nothing after `seconds`, as room may have grown."""
        try:
            label, future = self._done.get(timeout=seconds)
        except Empty:
            return
        self.in_flight -= 1
        yield label, self._backend.result(future)

    def close(self) -> None:
        self._backend.close()


def _backend(function: Callable[[Any], Any], workers: Workers, isolated: bool) -> Backend:
    if workers.scheduler is not None:
        if find_spec("distributed") is None:
            raise InputError('A scheduler needs the cluster extra: pip install "dask[distributed]".')
        from backfold.simulation.cluster import Cluster

        return Cluster(pack(function), workers.scheduler)
    if workers.parallel or (isolated and workers.workers == 1):
        return _Local(pack(function), workers.workers)
    return _Here(function)


class _Here:
    places = 1

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def start(self, item: Any, seconds: float | None) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(self._function(item))
        return future

    def result(self, future: Future[Any]) -> Any:
        return future.result()

    def close(self) -> None:
        pass


class _Local:
    def __init__(self, packed: bytes, count: int) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._supervisor = Supervisor(packed, threads=max(1, cores // count))
        self._threads = ThreadPoolExecutor(count)
        self.places = count

    def start(self, item: Any, seconds: float | None) -> Future[Any]:
        return self._threads.submit(self._supervisor.call, item, seconds)

    def result(self, future: Future[Any]) -> Any:
        return future.result()

    def close(self) -> None:
        self._supervisor.close()
        self._threads.shutdown(cancel_futures=True)
