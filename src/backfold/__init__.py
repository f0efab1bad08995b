"""Inverse problems: which x gives this y, and what can be known about the x behind a measurement."""

import lazy_loader

# The names in __init__.pyi load on first use, so that `backfold --help` and simulator workers never wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
