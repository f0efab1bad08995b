"""Notes, warnings and progress, on standard error.

`logging.getLogger("backfold").setLevel("WARNING")` silences notes and progress. Warnings go through `warnings`.
"""

import io
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast


class BackfoldWarning(UserWarning):
    """Something about the data or an answer that a user must not miss."""


class _Patient:
    """A stream whose reader may leave, as `| head` does. What follows is dropped, and the work goes on."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or io.StringIO()  # Python has none where the shell closed it

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self._attempt(self._stream.writelines, lines)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[..., object], *arguments: object) -> None:
        try:
            action(*arguments)
        except BrokenPipeError:
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up on each call: notebooks and progress bars swap the stream.
        print(record.getMessage(), file=_Patient(sys.stderr))


_logger = logging.getLogger("backfold")
_logger.addHandler(_StandardError())
_logger.propagate = False
if _logger.level == logging.NOTSET:
    _logger.setLevel(logging.INFO)


def note(text: str) -> None:
    """Tell the user something that is not a result."""
    _logger.info(text)


def warn(text: str) -> None:
    """Tell the user something that bears on whether a result can be trusted."""
    # The warning points at the user's own line, however deep in the library it arises.
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("backfold.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, BackfoldWarning, stacklevel=level)


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Inside, every warning of ours is printed as one line, without Python's file name and source line."""
    with warnings.catch_warnings(action="always", category=BackfoldWarning):
        warnings.showwarning = lambda message, *_, **__: print("Warning:", message, file=sys.stderr)
        yield


@contextmanager
def outliving_readers() -> Iterator[None]:
    """Inside, printing never fails because the reader of standard output or standard error has left."""
    output, error = _Patient(sys.stdout), _Patient(sys.stderr)
    with redirect_stdout(cast(TextIO, output)), redirect_stderr(cast(TextIO, error)):
        try:
            yield
        finally:
            output.flush()


@contextmanager
def quiet() -> Iterator[None]:
    """Silence notes and progress for a while."""
    level = _logger.level
    _logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        _logger.setLevel(level)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """A progress bar that shows only in a terminal or notebook. Yields `advance(count)`."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    if not _logger.isEnabledFor(logging.INFO) or not (console.is_terminal or console.is_jupyter):
        yield lambda _: None
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(label, total=total)
        yield lambda count: bar.advance(task, count)
