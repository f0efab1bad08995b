"""backfold info"""

from backfold.cli.options import ModelFile


def info(model: ModelFile, /) -> None:
    """Describe a model: its method, its parameters and bounds, and how accurate it is."""
    from backfold.model.model import load

    print(load(model))
