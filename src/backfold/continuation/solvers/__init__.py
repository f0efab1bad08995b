"""The solvers by name."""

from backfold.continuation.solvers.inn import INN
from backfold.continuation.solvers.least_squares import LeastSquares
from backfold.continuation.solvers.maxent import MaxEnt
from backfold.continuation.solvers.poles import Poles
from backfold.continuation.solvers.solver import SpectralSolver
from backfold.continuation.solvers.som import SOM
from backfold.continuation.solvers.tikhonov import Tikhonov
from backfold.errors import choose

# An INN becomes a solver by training.
type SolverSettings = SpectralSolver | INN

_DEFAULTS: list[SolverSettings] = [MaxEnt(), Poles(), INN(), SOM(), Tikhonov(), LeastSquares()]
METHODS = {method.name: method for method in _DEFAULTS}


def method_of(method: str | SolverSettings) -> SolverSettings:
    """Settings as they are, or the default settings for a name."""
    return method if isinstance(method, SpectralSolver | INN) else choose(METHODS, method, "method")
