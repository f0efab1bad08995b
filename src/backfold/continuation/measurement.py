"""The user's arrays, checked and brought to one form: real rows, one sign convention, whitened noise."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from backfold.continuation.axis import Axis, matsubara_axis, tau_axis
from backfold.data.arrays import Array
from backfold.errors import InputError, choose
from backfold.notes import note

MOST_POINTS = 20_000
# Below this share of the largest value, double precision cannot follow the error bars.
_SMALLEST_ERROR = 1e-8


@dataclass(frozen=True)
class Measurement:
    """Cases on one axis. `values` and `errors` are (cases, rows); `sign` took each case to the kernel's sign.

    With correlated noise, `decorrelation` (independent rows, rows) whitens residuals divided by `errors`.
    """

    axis: Axis
    values: Array
    errors: Array
    sign: Array
    decorrelation: Array | None = None

    def __getitem__(self, cases: slice | Array) -> "Measurement":
        return replace(self, values=self.values[cases], errors=self.errors[cases], sign=self.sign[cases])

    @property
    def points(self) -> int:
        """How many independent numbers a case holds."""
        return self.values.shape[1] if self.decorrelation is None else len(self.decorrelation)

    def whiten(self, rows: Array, cases: int | Array) -> Array:
        """(..., rows) in units of the noise of those cases."""
        scaled = rows / self.errors[cases]
        return scaled if self.decorrelation is None else scaled @ self.decorrelation.T

    def noise_in(self, projection: Array) -> Array:
        """For each case, the root mean square noise of the numbers `projection` @ values."""
        if self.decorrelation is None:
            return np.sqrt(self.errors**2 @ (projection**2).mean(axis=0))
        colouring = np.linalg.pinv(self.decorrelation)
        return np.array([np.linalg.norm((projection * bars) @ colouring) for bars in self.errors]) / np.sqrt(
            len(projection)
        )

    def with_errors(self, errors: Array) -> "Measurement":
        """The same data with other error bars, raised where they are zero or too small to compute with."""
        positive = np.where(errors > 0, errors, np.inf).min(axis=1, keepdims=True)
        least = _SMALLEST_ERROR * np.abs(self.values).max(axis=1, keepdims=True)
        filled = np.where(errors > 0, errors, np.where(np.isfinite(positive), positive, least))
        return replace(self, errors=np.maximum(filled, least))


def numbers(name: str, given: ArrayLike, complex_allowed: bool = False) -> Array:
    """Finite floating-point numbers, or an error that names the first one that is not."""
    try:
        array = np.asarray(given)
        if np.iscomplexobj(array) and not complex_allowed:
            raise TypeError
        array = array.astype(complex if np.iscomplexobj(array) else float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers, with rows of equal length.") from error
    if not np.isfinite(array).all():
        place = ", ".join(str(index + 1) for index in np.argwhere(~np.isfinite(np.atleast_1d(array)))[0])
        raise InputError(f"Entry {place} of {name} is missing or infinite; correct or remove that point.")
    return array


def measure(
    grid: ArrayLike,
    values: ArrayLike,
    errors: ArrayLike | None,
    covariance: ArrayLike | None,
    kind: str,
    statistics: str | None,
    beta: float | None,
) -> tuple[Measurement, bool]:
    """The checked measurement, and whether its noise is known. If not, the error bars are placeholders."""
    matsubara = choose({"tau": False, "matsubara": True}, kind, "kind")
    if statistics is not None:
        choose(dict.fromkeys(("fermion", "boson")), statistics, "statistics")
    points, data = numbers("the grid", grid), np.atleast_2d(numbers("the values", values, matsubara))
    if points.ndim != 1 or data.ndim != 2 or data.shape[1] != len(points) or not len(data):
        raise InputError(
            f"The values must be (points,) or (cases, points) on a grid of (points,); "
            f"got {np.shape(values)} on {points.shape}."
        )
    kept = _kept_points(points, matsubara)
    if matsubara:
        axis = matsubara_axis(points[kept], statistics, beta, np.iscomplexobj(data))
    else:
        axis = tau_axis(points[kept], statistics, beta)
        _refuse_matsubara_data(axis.grid, data[:, kept])

    bars, correlation = _noise(errors, covariance, data.shape, len(axis.parts))
    rows = np.concatenate([kept + part * len(points) for part in range(len(axis.parts))])
    stacked = axis.stack(data[:, kept]) if np.iscomplexobj(data) else data[:, kept]
    sign = _sign(axis, stacked)
    decorrelation = None if correlation is None else _decorrelation(correlation[np.ix_(rows, rows)])
    measurement = Measurement(axis, stacked * sign[:, None], bars[:, rows], sign, decorrelation)
    known = bool(bars.any(axis=1).all())
    if known and not bars[:, rows].all():
        note("Error bars of zero were raised to the smallest of the others.")
    return measurement.with_errors(measurement.errors), known


def _kept_points(grid: Array, matsubara: bool) -> Array:
    """Positions in rising order, less negative frequencies that only repeat positive ones."""
    order = np.argsort(grid)
    if matsubara and len(grid) and grid.max() > 0:
        order = order[grid[order] >= 0]
    if not 3 <= len(order) <= MOST_POINTS:
        raise InputError(f"The grid has {len(order):,} points; continuation takes 3 to {MOST_POINTS:,}.")
    repeated = grid[order][1:][np.diff(grid[order]) == 0]
    if len(repeated):
        raise InputError(f"The grid holds {repeated[0]:g} twice; give each point once, and each case its own row.")
    return order


def _refuse_matsubara_data(tau: Array, values: Array) -> None:
    """A 1 / omega_n tail is also a sum of decaying exponentials, so a wrong kind would fit well."""
    tail = (values[0] * tau)[len(tau) // 2 :]
    odd_multiples = np.allclose(tau, tau[0] * (2 * np.arange(len(tau)) + 1), rtol=1e-3)
    if odd_multiples and len(tau) >= 16 and tail.std() < 0.02 * abs(tail.mean()):
        raise InputError("The data fall off as 1 / frequency on a Matsubara grid; set the kind to matsubara.")


def _noise(
    errors: ArrayLike | None, covariance: ArrayLike | None, shape: tuple[int, ...], parts: int
) -> tuple[Array, Array | None]:
    """Error bars (cases, parts * points), zero when unknown, and their correlation matrix."""
    cases, points = shape
    if covariance is not None:
        if errors is not None:
            raise InputError("Give error bars or a covariance, not both.")
        return _split_covariance(numbers("the covariance", covariance), cases, points, parts)
    bars = numbers("the errors", 0.0 if errors is None else errors, complex_allowed=parts == 2)
    if bars.shape in ((points, points), (parts * points, parts * points)):
        if bars.shape != shape:
            return _split_covariance(numbers("the covariance", bars), cases, points, parts)
        if np.allclose(bars, bars.T, atol=0) and (bars != bars[0]).any():
            raise InputError("The errors may be error bars or a covariance; pass a matrix as covariance=.")
    try:
        bars = np.broadcast_to(bars, shape)
    except ValueError as error:
        raise InputError(f"Errors of shape {bars.shape} do not match values of shape {shape}.") from error
    bars = np.hstack([bars.real, bars.imag]) if np.iscomplexobj(bars) else np.tile(bars, parts)
    if (bars < 0).any():
        raise InputError("An error bar is negative; check which column holds the errors.")
    return bars, None


def _split_covariance(matrix: Array, cases: int, points: int, parts: int) -> tuple[Array, Array]:
    if matrix.shape == (points, points):
        matrix = np.kron(np.eye(parts), matrix)
    if matrix.shape != (parts * points, parts * points):
        raise InputError(f"The covariance must be {parts * points} x {parts * points}, not {matrix.shape}.")
    bars = np.sqrt(np.abs(np.diag(matrix)))
    divisor = np.where(bars > 0, bars, 1)
    correlation = matrix / np.outer(divisor, divisor)
    if not bars.any() or not np.allclose(correlation, correlation.T, atol=1e-4):
        raise InputError("The covariance must be a symmetric matrix, and not all zero.")
    return np.tile(bars, (cases, 1)), correlation


def _decorrelation(correlation: Array) -> Array:
    variances, directions = np.linalg.eigh(correlation)
    if variances[0] < -1e-4 * variances[-1]:
        raise InputError("The covariance has negative eigenvalues; check it, or give error bars instead.")
    # Negative eigenvalues show how far rounding has moved the ones that should be zero.
    kept = variances > max(1e-10 * variances[-1], -10 * variances[0])
    if not kept.all():
        note(f"The covariance has rank {kept.sum()} of {len(kept)}; directions without variance are left out.")
    return (directions[:, kept] / np.sqrt(variances[kept])).T


def _sign(axis: Axis, values: Array) -> Array:
    """+1 for cases with the kernel's sign, which is the same at every frequency in the rows used here."""
    if axis.kind == "matsubara" and axis.statistics == "fermion":
        sign = -np.sign(values[:, -len(axis.grid) :] @ (1 / axis.grid))
    else:
        sign = np.sign(values[:, : len(axis.grid)].sum(axis=1))
    if not sign.all():
        raise InputError(f"Case {np.argmin(np.abs(sign)) + 1} has no spectral weight; check the columns.")
    if (sign < 0).any():
        which = "The data have" if (sign < 0).all() else f"{(sign < 0).sum()} of {len(sign)} cases have"
        note(f"{which} the sign convention G = -(integral of K A).")
    return sign
