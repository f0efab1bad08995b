"""The result of a continuation."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from backfold.continuation.inn import INN
from backfold.continuation.methods import Method, method_of
from backfold.continuation.problem import Problem, Solver
from backfold.data.arrays import Array
from backfold.errors import require_count

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Spectrum:
    """A real-frequency spectrum: A(omega) for fermions, A(omega) / omega for bosons.

    With values of shape (cases, points), every array here has a leading axis of cases.

    Attributes
    ----------
    spectrum
        Non-negative, with `norm` as its trapezoid integral over `omega`.
    low, high
        The 90% band, or NaN where there is none.
    chi2
        The sum of the squared residuals. A good fit has about `points`.
    residuals
        (data - fit) / error along the rising grid; for complex data, the real parts and then the imaginary.
    method
        The solver. After "inn" it is the trained network, which can be saved or passed as `method` again.
    """

    spectrum: Array = field(repr=False)
    low: Array = field(repr=False)
    high: Array = field(repr=False)
    chi2: Array
    norm: Array
    residuals: Array = field(repr=False)
    method: Solver = field(repr=False)
    problem: Problem = field(repr=False)

    @classmethod
    def of(cls, problem: Problem, method: Method, seed: int, single: bool) -> "Spectrum":
        """Solve, and put the answer in the user's units, without the axis of cases if `single`."""
        require_count("seed", seed, least=0)
        solver = method.train(problem, seed) if isinstance(method, INN) else method
        estimate, data = solver.solve(problem, seed), problem.measurement
        weights, norm = problem.symmetrised(estimate.weights), problem.norm[:, None]
        fit = (weights * norm) @ data.axis.kernel(problem.omega).T
        density = norm / problem.widths
        arrays = {
            "spectrum": density * weights,
            "low": density * np.minimum(weights, np.nan if estimate.low is None else estimate.low),
            "high": density * np.maximum(weights, np.nan if estimate.high is None else estimate.high),
            "chi2": problem.misfit.chi2(weights),
            "norm": problem.norm,
            "residuals": data.sign[:, None] * (data.values - fit) / data.errors,
        }
        shaped = {name: array[0] if single else array for name, array in arrays.items()}
        return cls(**shaped, method=solver, problem=problem)

    @property
    def omega(self) -> Array:
        """The real frequencies."""
        return self.problem.omega

    @property
    def beta(self) -> float:
        """The inverse temperature, as given or assumed."""
        return self.problem.measurement.axis.beta

    @property
    def points(self) -> int:
        """How many independent real numbers each case holds."""
        return self.problem.measurement.points

    def using(self, method: str | Method, seed: int = 0) -> "Spectrum":
        """The same data and assumptions through another method."""
        return Spectrum.of(self.problem, method_of(method), seed, single=self.spectrum.ndim == 1)

    def to_frame(self) -> "pd.DataFrame":
        """Columns omega, spectrum, low and high; several cases follow one another, numbered in `case`."""
        import pandas as pd

        cases = len(np.atleast_2d(self.spectrum))
        frame = pd.DataFrame({"omega": np.tile(self.omega, cases)})
        frame = frame.assign(spectrum=self.spectrum.ravel(), low=self.low.ravel(), high=self.high.ravel())
        if cases > 1:
            frame.insert(0, "case", np.repeat(np.arange(1, cases + 1), len(self.omega)))
        return frame
