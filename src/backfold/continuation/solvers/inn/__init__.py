"""A conditional invertible network, trained on the spot. Only `networks` imports torch."""

from backfold.continuation.solvers.inn.prior import broad_prior
from backfold.continuation.solvers.inn.solver import INN, TrainedINN

__all__ = ["INN", "TrainedINN", "broad_prior"]
