"""Inverse problems: which x gives this y, and what can be known about the x behind a measurement."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from backfold.errors import InputError

if TYPE_CHECKING:
    from backfold import problems as problems

# Names load on first use, so that `backfold --help` and simulator workers never wait for torch.
_HOMES = {
    "fit": "model.fitting",
    "load": "model.file",
    "Model": "model.model",
    "Designs": "model.designs",
    "Interrupted": "model.fitting",
    "MMN": "methods.mmn",
    "Tandem": "methods.tandem",
    "NA": "methods.na",
    "GA": "methods.ga",
    "INN": "methods.inn",
    "CINN": "methods.cinn",
    "MDN": "methods.mdn",
    "CVAE": "methods.cvae",
    "Draws": "model.draws",
    "compare": "studies.compare",
    "improve": "studies.improve",
    "report": "reports.page",
    "continue_spectrum": "continuation",
    "simulate": "simulation",
}
_PACKAGES = ("problems", "reports")

__all__ = ["InputError", *_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"backfold.{name}")
    if name in _HOMES:
        return getattr(import_module(f"backfold.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'backfold' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
