"""Writing a figure to a file."""

from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure

from backfold.data.files import PathLike, atomic, check_output
from backfold.errors import InputError

FORMATS = (".png", ".pdf", ".svg")


def check_figure_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any long work, a figure that cannot be written."""
    if Path(path).suffix.lower() not in FORMATS:
        raise InputError(f"The name of the plot {path} must end in {', '.join(FORMATS)}.")
    check_output(path, inputs)


def save_figure(figure: Figure, path: PathLike, dpi: int = 110) -> None:
    """Write atomically, in the format of the path's suffix."""
    check_figure_output(path)
    with atomic(path) as scratch:
        figure.savefig(scratch, dpi=dpi)
