"""Learned stand-ins for the simulator: one interface, one file per kind, and the choice among them."""

from backfold.errors import InputError, choose
from backfold.surrogates.gaussian_process import GaussianProcess
from backfold.surrogates.network import NetworkSurrogate
from backfold.surrogates.surrogate import Candidate, Surrogate
from backfold.surrogates.training_set import TrainingSet
from backfold.surrogates.validation import Validation

# The cheapest comes first, since each kind gives up as soon as it cannot beat those before it.
SURROGATES: dict[str, type[Surrogate]] = {kind.kind: kind for kind in (GaussianProcess, NetworkSurrogate)}


def kinds_named(name: str) -> list[type[Surrogate]]:
    """The kinds that a user's choice allows."""
    return choose(
        {"auto": [*SURROGATES.values()]} | {key: [kind] for key, kind in SURROGATES.items()}, name, "surrogate"
    )


def fit_surrogate(runs: TrainingSet, kinds: list[type[Surrogate]]) -> tuple[Surrogate, Validation]:
    """The kind with the least validation error, fitted and calibrated, and how it did on runs that it had not seen."""
    best: Candidate | None = None
    for kind in kinds:
        if len(kinds) == 1 or kind.is_worth_trying(runs):
            best = kind.candidate(runs, best.predicted if best else None) or best
    if best is None:
        raise InputError("No kind of surrogate suits these runs; name one.")
    return best.finish()
