"""Figures and the HTML report. Every figure is a matplotlib `Figure`; none uses pyplot."""

from importlib import import_module
from typing import Any

# Names load on first use, so that a plot of a continued spectrum does not wait for torch.
_HOMES = {
    "report": "page",
    "Report": "page",
    "forward_accuracy": "model",
    "error_calibration": "model",
    "sensitivity": "model",
    "sensitivities": "model",
    "target_against_achieved": "designs",
    "distinct_solutions": "designs",
    "corner": "posterior",
    "calibration": "posterior",
    "plot_spectra": "spectra",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'backfold.reports' has no attribute {name!r}")
    return getattr(import_module(f"backfold.reports.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
