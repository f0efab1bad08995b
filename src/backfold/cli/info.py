"""backfold info"""

from pathlib import Path


def info(model: Path, /) -> None:
    """Describe a model: its method, its parameters and bounds, and how accurate it is.

    Parameters
    ----------
    model
        A file from `fit`.
    """
    from backfold.model.file import load

    print(load(model))
