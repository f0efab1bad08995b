"""Analytic continuation: from a Green's function on the imaginary axis to a real-frequency spectrum."""

from backfold.continuation.inn import INN, TrainedINN, broad_prior
from backfold.continuation.least_squares import LeastSquares
from backfold.continuation.maxent import MaxEnt
from backfold.continuation.methods import METHODS
from backfold.continuation.solve import continue_spectrum
from backfold.continuation.som import SOM
from backfold.continuation.spectrum import Spectrum
from backfold.continuation.tikhonov import Tikhonov

__all__ = [
    "INN",
    "METHODS",
    "SOM",
    "LeastSquares",
    "MaxEnt",
    "Spectrum",
    "Tikhonov",
    "TrainedINN",
    "broad_prior",
    "continue_spectrum",
]
