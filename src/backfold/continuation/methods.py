"""The solvers by name."""

from typing import TypeAlias

from backfold.continuation.inn import INN
from backfold.continuation.least_squares import LeastSquares
from backfold.continuation.maxent import MaxEnt
from backfold.continuation.problem import Solver
from backfold.continuation.som import SOM
from backfold.continuation.tikhonov import Tikhonov
from backfold.errors import choose

# An INN becomes a solver by training.
Method: TypeAlias = Solver | INN

_DEFAULTS: list[Method] = [MaxEnt(), INN(), SOM(), Tikhonov(), LeastSquares()]
METHODS = {method.name: method for method in _DEFAULTS}


def method_of(method: str | Method) -> Method:
    """Settings as they are, or the default settings for a name."""
    return method if isinstance(method, Solver | INN) else choose(METHODS, method, "method")
