"""The fewest poles that fit: sharp lines on the real axis, or damped peaks below it.

For given poles the residues follow by linear least squares, so only the poles are searched for (variable projection).
Poles are added for as long as chi2 falls by more than chance would let it. That test needs no size for the noise,
so exact data are followed to the last digit.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.interpolate import AAA
from scipy.optimize import least_squares

from backfold.continuation.data.inversion import Inversion
from backfold.continuation.data.judgement import has_sharp_lines, is_mainly_lines
from backfold.continuation.data.misfit import SIGNIFICANT, normalised
from backfold.continuation.data.wording import which
from backfold.continuation.solvers.rational import Rational
from backfold.continuation.solvers.solver import Estimate
from backfold.data.arrays import Array
from backfold.errors import InputError, require_count
from backfold.notes import progress, warn

# Each further number has to lower chi2 by this much, in units of the scatter.
_PRICE = 3.0
# Damped peaks ring a little beside a band edge. With more negative weight than this they are not causal.
_NEGATIVE = 5e-3


@dataclass(frozen=True)
class Poles:
    """Up to `most` poles. They are sharp lines, or `damped` peaks, or whichever the data favour if that is None.

    Damped peaks need complex Matsubara data.
    """

    most: int = 20
    damped: bool | None = None
    name: ClassVar[str] = "poles"

    def __post_init__(self) -> None:
        require_count("most", self.most)

    def solve(self, problem: Inversion, seed: int = 0) -> Estimate:
        if self.damped and len(problem.measurement.axis.parts) < 2:
            raise InputError("Damped poles need the real and imaginary parts of Matsubara data.")
        sharp, functions = has_sharp_lines(problem), []
        with progress("Poles", len(problem)) as advance:
            for case, is_sharp in zip(problem.batches(1), sharp, strict=True):
                functions.append(self._function(case, is_sharp))
                advance(1)
        if (doubtful := ~is_mainly_lines(problem) & [np.isrealobj(function.poles) for function in functions]).any():
            warn(
                f"A mostly smooth spectrum fits {which(doubtful)} too, so the lines may only stand in for a continuum."
            )
        weights = np.array([function.weights(problem.edges) for function in functions])
        weights = normalised(weights.clip(min=1e-300)) * weights.sum(axis=1, keepdims=True)
        return Estimate(weights / problem.norm[:, None], functions=functions)

    def _function(self, case: Inversion, sharp: bool) -> Rational:
        best = None if self.damped else _Lines(case).simplest(self.most)
        if self.damped is not False and len(case.measurement.axis.parts) == 2:
            peaks = _Peaks(case).simplest(self.most)
            # A few lines can mimic any smooth spectrum, so a near tie goes by whether the data demand sharpness.
            if peaks and (not best or peaks.gain_over(best) > (5 if sharp else -30)):
                best = peaks
        if not best:
            raise InputError("No causal set of such poles fits these data; use maxent.")
        return best.function


class _Fit(NamedTuple):
    function: Rational
    coordinates: Array
    chi2: float
    freedom: int

    def gain_over(self, other: _Fit) -> float:
        """Twice the log likelihood ratio at an unknown noise level, less the price of the further numbers."""
        freedom = min(self.freedom, other.freedom)
        return freedom * np.log(other.chi2 / self.chi2) - _PRICE * (other.freedom - self.freedom)


class _Search:
    """The fit of one kind of pole to one case. Poles are moved by real coordinates, a row for each of their parts."""

    numbers: ClassVar[int]

    def __init__(self, case: Inversion) -> None:
        self.case, self.axis = case, case.measurement.axis
        self.data = self.whiten(case.measurement.values.T)[:, 0]
        self.rounding = (1e-15 * np.linalg.norm(self.data)) ** 2
        self.unit = np.pi / self.axis.beta
        self.reach = np.arcsinh(np.abs(case.omega).max() / self.unit) + 3
        self.norm = case.norm[0] * (1 + self.axis.folds(case.omega))

    def whiten(self, columns: Array) -> Array:
        return self.case.measurement.whiten(columns.T, 0).T

    def frequencies(self, coordinates: Array) -> Array:
        """Resolution falls off with the frequency, so equal steps in this coordinate matter about equally."""
        return self.unit * np.sinh(coordinates.clip(-self.reach, self.reach))

    def function(self, coordinates: Array, amplitudes: Array) -> Rational:
        raise NotImplementedError

    def responses(self, coordinates: Array) -> Array:
        """The data (rows, parts * poles) of a unit of each part of each residue."""
        raise NotImplementedError

    def starts(self, count: int, last: _Fit | None) -> Iterator[Array]:
        raise NotImplementedError

    def is_causal(self, function: Rational) -> bool:
        raise NotImplementedError

    def simplest(self, most: int) -> _Fit | None:
        """The best causal fit that is worth its poles."""
        best, last, failures = None, None, 0
        for count in range(1, min(most, max((self.case.measurement.points - 2) // self.numbers, 1)) + 1):
            fits = sorted((self.refined(start) for start in self.starts(count, last)), key=lambda fit: fit.chi2)
            causal = next((fit for fit in fits if self.is_causal(fit.function)), None)
            if causal and (not best or causal.gain_over(best) > 0):
                best = causal
            failures = 0 if not last or fits[0].gain_over(last) > 0 else failures + 1
            last = fits[0]
            if failures == 2 or (best and best.chi2 < 10 * self.rounding):
                break
        if best:
            held = self.refined(best.coordinates, hold_norm=True)
            if self.is_causal(held.function) and held.gain_over(best) > -SIGNIFICANT:
                return held
        return best

    def refined(self, start: Array, hold_norm: bool = False) -> _Fit:
        """The nearest minimum of chi2, with Kaufman's Jacobian."""
        parts, count = start.shape
        # The residues add up to a real number, which may have to be the norm.
        sums = 1e3 * np.linalg.norm(self.data) / self.norm * np.kron(np.diag([hold_norm, 1][:parts]), np.ones(count))
        data = np.append(self.data, sums[:, 0] * self.norm)

        def design(coordinates: Array) -> Array:
            return np.vstack([self.whiten(self.responses(coordinates.reshape(parts, -1))), sums])

        def residuals(coordinates: Array) -> Array:
            basis = np.linalg.qr(design(coordinates))[0]
            return basis @ (data @ basis) - data

        def jacobian(coordinates: Array) -> Array:
            columns = design(coordinates)
            basis, amplitudes = np.linalg.qr(columns)[0], np.linalg.lstsq(columns, data)[0]
            steps = 1e-5 * np.kron(np.eye(parts), np.ones(count))
            changes = [(design(coordinates + step) - design(coordinates - step)) * amplitudes / 2e-5 for step in steps]
            slopes = np.hstack([change.reshape(-1, parts, count).sum(axis=1) for change in changes])
            return slopes - basis @ (basis.T @ slopes)

        options = {"method": "lm", "x_scale": 1.0, "ftol": 1e-4, "xtol": 1e-14, "gtol": 1e-14, "max_nfev": 100}
        found = least_squares(residuals, start.ravel(), jacobian, **options)
        coordinates, amplitudes = found.x.reshape(parts, -1), np.linalg.lstsq(design(found.x), data)[0]
        freedom = max(self.case.measurement.points - self.numbers * count + parts - 1 + hold_norm, 1)
        function = self.function(coordinates, amplitudes.reshape(parts, -1))
        return _Fit(function, coordinates, 2 * found.cost + self.rounding, freedom)


class _Lines(_Search):
    """Real poles with positive residues. Those of an even spectrum come in pairs."""

    numbers = 2

    @property
    def even(self) -> bool:
        return self.axis.sees_only_even_part or self.axis.folds(self.case.omega)

    def poles(self, coordinates: Array) -> Array:
        """Just inside the window, or the spectrum would lose their weight."""
        low, high = self.case.edges[[1, -2]]
        return self.frequencies(coordinates[0]).clip(-high if self.even else low, high)

    def function(self, coordinates: Array, amplitudes: Array) -> Rational:
        poles, residues = self.poles(coordinates), amplitudes[0]
        return (
            Rational.of(np.append(poles, -poles), np.tile(residues / 2, 2))
            if self.even
            else Rational.of(poles, residues)
        )

    def responses(self, coordinates: Array) -> Array:
        poles = self.poles(coordinates)
        return (self.axis.response(poles) + self.axis.response(-poles)) / 2 if self.even else self.axis.response(poles)

    def is_causal(self, function: Rational) -> bool:
        return bool((function.residues > 0).all())

    def starts(self, count: int, last: _Fit | None) -> Iterator[Array]:
        """The spikes of the best fit on the mesh, merged; and the last fit with the line that would help most."""
        mesh, weights = np.arcsinh(self.case.omega / self.unit), self.case.best[0]
        if np.count_nonzero(weights) >= count:
            spikes = np.abs(mesh[weights > 0]) if self.even else mesh[weights > 0]
            yield _merged(np.sort(spikes), weights[weights > 0][np.argsort(spikes)], count)[None]
        if last:
            now = last.coordinates
            trials = np.linspace(0.05 if self.even else mesh[0], np.abs(mesh).max() if self.even else mesh[-1], 100)
            known = self.whiten(np.hstack([self.responses(now + step) for step in (-1e-3, 1e-3)]))
            basis, columns = np.linalg.qr(known)[0], self.whiten(self.responses(trials[None]))
            columns = columns - basis @ (basis.T @ columns)
            gains = (self.data - basis @ (self.data @ basis)) @ columns / (np.linalg.norm(columns, axis=0) + 1e-300)
            yield np.append(now, trials[gains.argmax()])[None]


class _Peaks(_Search):
    """Poles below the real axis, with complex residues."""

    numbers = 4

    def poles(self, coordinates: Array) -> Array:
        return self.frequencies(coordinates[0]) - 1j * np.abs(self.frequencies(coordinates[1]))

    def function(self, coordinates: Array, amplitudes: Array) -> Rational:
        return Rational.of(self.poles(coordinates), amplitudes[0] + 1j * amplitudes[1])

    def responses(self, coordinates: Array) -> Array:
        return np.hstack([self.axis.response(self.poles(coordinates), part) for part in (1, 1j)])

    def is_causal(self, function: Rational) -> bool:
        weights = function.weights(self.case.edges)
        return bool(-weights[weights < 0].sum() < _NEGATIVE * weights.sum())

    def starts(self, count: int, last: _Fit | None) -> Iterator[Array]:
        """The poles of the AAA approximation, mirrored into the lower half-plane; and the last fit with one more."""
        real, imaginary = np.split(self.case.measurement.values[0], 2)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            poles = AAA(1j * self.axis.grid, real + 1j * imaginary, rtol=0, max_terms=count + 1, clean_up=False).poles()
        if len(poles) == count:
            yield np.arcsinh(np.array([poles.real, np.abs(poles.imag)]) / self.unit)
        known = last.coordinates if last else np.empty((2, 0))
        yield np.column_stack([known, [0.1, self.reach - 4]])


def _merged(places: Array, weights: Array, count: int) -> Array:
    """Rising places, cut down to `count` by joining the neighbours whose joining loses the least variance."""
    while len(places) > count:
        first = np.argmin(np.diff(places) ** 2 / (1 / weights[1:] + 1 / weights[:-1]))
        groups = np.arange(len(places)) - (np.arange(len(places)) > first)
        places, weights = (
            np.bincount(groups, places * weights) / np.bincount(groups, weights),
            np.bincount(groups, weights),
        )
    return places
