"""Notes, warnings and progress, on standard error.

`logging.getLogger("backfold").setLevel("WARNING")` silences notes and progress. Warnings go through `warnings`.
"""

import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class BackfoldWarning(UserWarning):
    """Something about the data or an answer that a user must not miss."""


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up on each call: notebooks and progress bars swap the stream.
        print(record.getMessage(), file=sys.stderr)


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
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("backfold."):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, BackfoldWarning, stacklevel=level)


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Inside, every warning of ours is printed as one line, without Python's file name and source line."""
    with warnings.catch_warnings(action="always", category=BackfoldWarning):
        warnings.showwarning = lambda message, *_, **__: print("Warning:", message, file=sys.stderr)
        yield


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
    shown = _logger.isEnabledFor(logging.INFO) and (console.is_terminal or console.is_jupyter)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not shown, refresh_per_second=4) as bar:
        task = bar.add_task(label, total=total)
        yield lambda count: bar.advance(task, count)
