"""Figures and the HTML report. Every figure is a matplotlib `Figure`; none uses pyplot."""

import lazy_loader

# The names in __init__.pyi load on first use, so that a plot of a continued spectrum does not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
