"""Analytic continuation: from a Green's function on the imaginary axis to a real-frequency spectrum."""

from backfold.continuation.matrix import MatrixSpectrum, continue_matrix
from backfold.continuation.solve import continue_spectrum
from backfold.continuation.solvers import METHODS
from backfold.continuation.solvers.inn import INN, TrainedINN, broad_prior
from backfold.continuation.solvers.least_squares import LeastSquares
from backfold.continuation.solvers.maxent import MaxEnt
from backfold.continuation.solvers.poles import Poles
from backfold.continuation.solvers.som import SOM
from backfold.continuation.solvers.tikhonov import Tikhonov
from backfold.continuation.spectrum import Spectrum

__all__ = [
    "INN",
    "METHODS",
    "SOM",
    "LeastSquares",
    "MatrixSpectrum",
    "MaxEnt",
    "Poles",
    "Spectrum",
    "Tikhonov",
    "TrainedINN",
    "broad_prior",
    "continue_matrix",
    "continue_spectrum",
]
