"""A conditional invertible network, trained on the spot. Only `networks` imports torch."""

from backfold.continuation.solvers.inn.prior import broad_prior
from backfold.continuation.solvers.inn.solver import SpectralINN, TrainedINN

__all__ = ["SpectralINN", "TrainedINN", "broad_prior"]
