"""What a solver is, and what it returns."""

from typing import NamedTuple, Protocol, runtime_checkable

from backfold.continuation.data.inversion import Inversion
from backfold.continuation.solvers.rational import Rational
from backfold.data.arrays import Array


class Estimate(NamedTuple):
    """A solver's answer as weights (cases, frequencies), with a band if it has one.

    A solver that is not tied to the mesh also gives each case's exact function, and one that blurs, the widths.
    """

    weights: Array
    low: Array | None = None
    high: Array | None = None
    functions: list[Rational] | None = None
    blur: Array | None = None


@runtime_checkable
class SpectralSolver(Protocol):
    """A frozen dataclass of settings that can solve a problem."""

    @property
    def name(self) -> str: ...

    def solve(self, problem: Inversion, seed: int) -> Estimate: ...
