"""A conditional invertible network, trained on the spot. Only `posterior` imports torch."""

from backfold.continuation.inn.prior import broad_prior
from backfold.continuation.inn.solver import INN, TrainedINN

__all__ = ["INN", "TrainedINN", "broad_prior"]
