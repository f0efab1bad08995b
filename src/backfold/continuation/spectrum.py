"""The result of a continuation."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from backfold.continuation.data.inversion import Inversion
from backfold.continuation.data.judgement import judge_fit, suggest_poles
from backfold.continuation.data.misfit import Misfit
from backfold.continuation.data.wording import span
from backfold.continuation.real_axis import retarded
from backfold.continuation.solvers import SolverSettings, method_of
from backfold.continuation.solvers.inn import INN
from backfold.continuation.solvers.maxent import MaxEnt
from backfold.continuation.solvers.rational import Rational
from backfold.continuation.solvers.solver import SpectralSolver
from backfold.data.arrays import Array
from backfold.errors import InputError, require_count
from backfold.notes import note, progress, quiet

_RESAMPLES = 30


@dataclass(frozen=True)
class Spectrum:
    """A real-frequency spectrum: A(omega) for fermions, A(omega) / omega for bosons.

    With values of shape (cases, points), every array here has a leading axis of cases.

    Attributes
    ----------
    spectrum
        Non-negative unless off-diagonal, with `norm` as its trapezoid integral over `omega`.
    low, high
        The 90% band, or NaN where there is none.
    hartree
        The constant term of a self-energy, or 0.
    chi2
        The sum of the squared residuals, once they are decorrelated. A good fit has about `points`.
    residuals
        (data - fit) / error along the rising grid; for complex data, the real parts and then the imaginary.
    method
        The solver. After "inn" it is the trained network, which can be saved or passed as `method` again.
    labels
        What tells the cases apart, with a row for each, or None.
    """

    spectrum: Array = field(repr=False)
    low: Array = field(repr=False)
    high: Array = field(repr=False)
    chi2: Array
    norm: Array
    hartree: Array
    residuals: Array = field(repr=False)
    method: SpectralSolver = field(repr=False)
    problem: Inversion = field(repr=False)
    labels: pd.DataFrame | None = field(repr=False)
    _functions: list[Rational] | None = field(repr=False)

    @classmethod
    def of(
        cls, problem: Inversion, method: SolverSettings, seed: int, single: bool, labels: pd.DataFrame | None
    ) -> Spectrum:
        """Solve, and put the answer in the user's units, without the axis of cases if `single`."""
        require_count("seed", seed, least=0)
        if problem.signed and not isinstance(method, MaxEnt):
            raise InputError(f"Only maxent continues a spectrum that changes sign; {method.name} does not.")
        solver = method.train(problem, seed) if isinstance(method, INN) else method
        estimate, data, norm = solver.solve(problem, seed), problem.measurement, problem.norm[:, None]
        weights = problem.symmetrised(problem.net(estimate.weights))
        if estimate.functions is None:
            fit = (weights * norm) @ data.axis.kernel(problem.omega).T
        else:
            fit = np.array([function.data(data.axis) for function in estimate.functions])
        low, high = estimate.low, estimate.high
        if low is None and data.source == "bins":
            low, high = _resampled_band(problem, solver, weights, fit, seed)
        hartree, chi2, density = data.constants(fit), data.chi2(fit), norm / problem.widths
        residuals = data.sign[:, None] * (data.values - fit - hartree[:, None] * data.axis.constant) / data.errors

        if data.free_constant.any():
            note(f"Found a Hartree term of {span(hartree[data.free_constant])} in the real part.")
        judge_fit(data, chi2, residuals, data.points)
        if estimate.blur is not None and not problem.signed:
            suggest_poles(problem, estimate.blur)
        arrays = {
            "spectrum": density * weights,
            "low": density * np.minimum(weights, np.nan if low is None else low),
            "high": density * np.maximum(weights, np.nan if high is None else high),
            "chi2": chi2,
            "norm": problem.norm * weights.sum(axis=1).round(12),
            "hartree": hartree,
            "residuals": residuals,
        }
        shaped = {name: array[0] if single else array for name, array in arrays.items()}
        return cls(**shaped, method=solver, problem=problem, labels=labels, _functions=estimate.functions)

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
        """How many real numbers of each case were fitted."""
        return self.problem.measurement.points

    @property
    def green(self) -> Array:
        """The retarded G or Sigma on `omega`, with its Hartree term. Im is -pi A for fermions, and pi A for bosons."""
        axis = self.problem.measurement.axis
        dynamic = retarded(axis, self.omega, self.spectrum)
        if self._functions is not None:
            # The tails of damped peaks reach beyond the window.
            real = [function.real_part(axis, self.omega, self.problem.edges) for function in self._functions]
            dynamic.real = np.reshape(real, dynamic.shape)
        return dynamic + np.asarray(self.hartree)[..., None]

    @property
    def poles(self) -> Array:
        """Where "poles" put its poles, from left to right. Cases with fewer than the others end in NaN."""
        return self._padded("poles")

    @property
    def residues(self) -> Array:
        """The weight of each of the `poles`."""
        return self._padded("residues")

    def _padded(self, name: str) -> Array:
        rows = [getattr(function, name) for function in self._functions or []] or [np.empty(0)] * len(self.problem)
        most = max(len(row) for row in rows)
        padded = np.array([np.append(row, np.full(most - len(row), np.nan)) for row in rows])
        return padded[0] if self.spectrum.ndim == 1 else padded

    def using(self, method: str | SolverSettings, seed: int = 0) -> Spectrum:
        """The same data and assumptions through another method."""
        return Spectrum.of(self.problem, method_of(method), seed, self.spectrum.ndim == 1, self.labels)

    def to_frame(self) -> pd.DataFrame:
        """Columns omega, spectrum, low, high, green_re and green_im, and hartree if there is one.

        Several cases follow one another, numbered in `case` and with their labels.
        """
        cases, green = len(self.problem), self.green.ravel()
        owner = np.repeat(np.arange(cases), len(self.omega))
        frame = pd.DataFrame({"case": owner + 1} if cases > 1 else {}, index=range(len(owner)))
        if self.labels is not None:
            frame[self.labels.columns] = self.labels.iloc[owner].reset_index(drop=True)
        frame = frame.assign(omega=np.tile(self.omega, cases), spectrum=self.spectrum.ravel())
        frame = frame.assign(low=self.low.ravel(), high=self.high.ravel(), green_re=green.real, green_im=green.imag)
        return frame.assign(hartree=np.atleast_1d(self.hartree)[owner]) if np.any(self.hartree) else frame


def _resampled_band(
    problem: Inversion, solver: SpectralSolver, weights: Array, fit: Array, seed: int
) -> tuple[Array, Array]:
    """How far the answer strays in 90% of simulated repeats of the run, if it is the truth (a parametric bootstrap)."""
    note("The band shows how far the noise moves this spectrum. Unresolved detail may lie outside it.")
    spread, kernel = np.empty_like(weights), problem.measurement.axis.kernel(problem.omega)
    with progress("Resampling", len(problem)) as advance, quiet():
        for case in range(len(problem)):
            copies = np.full(_RESAMPLES, case)
            data = problem.measurement[copies]
            noise = np.random.default_rng(seed).standard_normal(data.values.shape)
            data = replace(data, values=fit[case] + data.correlate(noise, 0, 0.5) * data.errors)
            again = Inversion.of(data, problem.omega, problem.norm[copies], Misfit.of(data, kernel), problem.signed)
            answers = again.symmetrised(again.net(solver.solve(again, seed).weights))
            spread[case] = np.quantile(np.abs(answers - weights[case]), 0.9, axis=0)
            advance(1)
    return weights - spread if problem.signed else np.maximum(weights - spread, 0), weights + spread
