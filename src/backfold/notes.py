"""Notes and progress, on standard error.

`logging.getLogger("backfold").setLevel("WARNING")` silences both.
"""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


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
