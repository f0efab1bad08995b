"""A function held in a process of its own, which may crash or be stopped without harm to anything else.

The usual process pools do not fit: they cannot stop one call, one crash fails every call, they outlive a
killed parent, and a Dask worker may not start them. The pickles here pass only between parent and child.
"""

import io
import logging
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from types import FunctionType
from typing import IO, Any, cast

import cloudpickle  # type: ignore[import-untyped]
import psutil  # type: ignore[import-untyped]

from backfold.errors import InputError
from backfold.notes import outliving_readers
from backfold.simulation.script import SCRATCH, own_path

_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)
_START = (
    f"import sys; pipe, *sys.path[:] = sys.argv[1:]; del sys.argv[1:]; from {__name__} import serve; serve(int(pipe))"
)
_MAIN = f"from {__name__} import unpack\nwith open(__file__ + '.pickle', 'rb') as _: unpack(_.read(), globals())\n"


@dataclass(frozen=True)
class Lost:
    """Stands in for the result of a call that never returned."""

    reason: str
    late: bool = False


def pack(function: Callable[[Any], Any]) -> bytes:
    """A function as bytes, with all that it refers to in a script or notebook."""
    try:
        return cloudpickle.dumps(function)
    except Exception as error:
        raise InputError(f"Cannot send the work to another process ({error}); use workers=0.") from error


def ending(code: int) -> str:
    """A process's exit code in words."""
    return f"exit code {code}" if code >= 0 else f"signal {-code}, {signal.strsignal(-code)}"


class Process:
    """The parent's side. Any thread may `kill`; one thread at a time may do the rest."""

    def __init__(self, packed: bytes, threads: int) -> None:
        self._packed: bytes | None = packed
        self._scratch = tempfile.mkdtemp(prefix="backfold-")
        # The user's own thread limits win, and OMP_NUM_THREADS alone steers every library.
        limits = dict.fromkeys(() if "OMP_NUM_THREADS" in os.environ else _THREAD_LIMITS, str(threads))
        # Replies have a pipe of their own: anything may print, even before our first line runs.
        reading, writing = os.pipe()
        try:
            handle, inheritance = _bequeathed(writing)
            self._child = subprocess.Popen(
                [sys.executable, "-u", "-c", _START, str(handle), *own_path()],
                stdin=subprocess.PIPE,
                stdout=2,
                env={**limits, **os.environ, SCRATCH: self._scratch},
                start_new_session=True,  # Ctrl-C must not look like a failed run
                **inheritance,
            )
        finally:
            os.close(writing)
        self._requests, self._replies = cast(IO[bytes], self._child.stdin), os.fdopen(reading, "rb")

    def call(self, item: Any, seconds: float | None) -> Any:
        """The function's result, or Lost. Its exception is raised here. Start-up is not timed."""
        if self._packed is not None:
            packed, self._packed = self._packed, None
            if isinstance(lost := self._ask(packed), Lost):
                return lost
        if seconds is None:
            return self._ask(cloudpickle.dumps(item))
        late = threading.Event()

        def expire() -> None:
            late.set()
            self.kill()

        timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), expire)
        timer.start()
        try:
            result = self._ask(cloudpickle.dumps(item))
        finally:
            timer.cancel()
            timer.join()
        return Lost("exceeded the time limit", late=True) if late.is_set() else result

    def kill(self) -> None:
        """End the process and every program that it started."""
        if self._child.poll() is None:
            programs = _descendants(self._child.pid)
            self._child.kill()  # first, or it would report the death of its program as a failed run
            _kill(programs)

    def close(self) -> None:
        self.kill()
        self._child.wait()
        self._replies.close()
        with suppress(OSError):
            self._requests.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _ask(self, request: bytes) -> Any:
        try:
            _send(request, self._requests)
            reply = pickle.load(self._replies)
        except OSError, EOFError, pickle.UnpicklingError:
            return Lost(f"the process crashed ({ending(self._child.wait())})")
        result, error = pickle.loads(reply)
        if error is not None:
            raise error
        return result


@outliving_readers()
def serve(pipe: int) -> None:
    """The child's side: receive the function, then answer one item after another."""
    if sys.platform == "win32":
        import msvcrt

        pipe = msvcrt.open_osfhandle(pipe, os.O_WRONLY)
    # The function cannot read our messages, and its programs inherit neither pipe.
    incoming, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(pipe, "wb")
    os.set_inheritable(pipe, False)
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    if hasattr(os, "register_at_fork"):
        # A fork that kept the pipe open would hide a crash from the parent.
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, replies.fileno()))
    logging.getLogger("backfold").setLevel(logging.WARNING)
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()

    function = None
    for request in iter(requests.get, None):
        try:
            if function is None:
                function, result = _load(request), None
            else:
                result = function(pickle.loads(request))
            reply = cloudpickle.dumps((result, None))
        except Exception as error:
            error.add_note(f"In the worker process:\n{traceback.format_exc()}")
            reply = cloudpickle.dumps((None, error))
        with suppress(BrokenPipeError):
            _send(reply, replies)


def unpack(packed: bytes, main: dict[str, Any]) -> tuple[Any, bool]:
    """The function, and whether it brought definitions from a script or notebook. Those are entered in `main`."""
    unpickler: Any = pickle.Unpickler(io.BytesIO(packed))
    function = unpickler.load()
    made = [thing for thing in unpickler.memo.copy().values() if isinstance(thing, FunctionType | type)]
    definitions = {thing.__qualname__: thing for thing in made if thing.__module__ == "__main__"}
    main.update(definitions)
    return function, bool(definitions)


def _load(packed: bytes) -> Any:
    """The function. A process pool that it starts looks for its tasks in `__main__`, and for that in a file."""
    main = vars(sys.modules["__main__"])
    try:
        function, has_definitions = unpack(packed, main)
    except (ImportError, AttributeError) as error:
        raise InputError(f"A worker cannot load the work ({error}); install the same packages there.") from error
    if has_definitions:
        main["__file__"] = str(Path(os.environ[SCRATCH], "main.py"))
        Path(main["__file__"]).write_text(_MAIN, encoding="ascii")
        Path(main["__file__"] + ".pickle").write_bytes(packed)
    return function


def _bequeathed(descriptor: int) -> tuple[int, dict[str, Any]]:
    """The number by which a child knows this file, and what makes `Popen` pass it on."""
    if sys.platform == "win32":
        import msvcrt

        os.set_handle_inheritable(handle := msvcrt.get_osfhandle(descriptor), True)
        return handle, {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})}
    return descriptor, {"pass_fds": [descriptor]}


def _listen(incoming: IO[bytes], requests: SimpleQueue[bytes]) -> None:
    """Pass requests on. The pipe closes when the parent dies, and then this process leaves too."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            requests.put(pickle.load(incoming))
    _kill(_descendants(os.getpid()))
    shutil.rmtree(os.environ[SCRATCH], ignore_errors=True)
    os._exit(0)


def _send(message: bytes, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _descendants(pid: int) -> list[psutil.Process]:
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
