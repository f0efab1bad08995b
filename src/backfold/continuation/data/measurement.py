"""The user's arrays, checked and brought to one form: real rows, one sign convention, whitened noise."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from backfold.continuation.data.axis import ROUNDING, Axis, matsubara_axis, tau_axis
from backfold.continuation.data.bins import noise_of_bins
from backfold.continuation.data.covariance import Correlation, split_covariance
from backfold.data.arrays import Array
from backfold.errors import InputError, choose, listing, require_positive
from backfold.notes import note

MOST_POINTS = 20_000
# Below this share of the largest value, double precision cannot follow the error bars.
SMALLEST_ERROR = 1e-8


@dataclass(frozen=True)
class Measurement:
    """Cases on one axis. `values` and `errors` are (cases, rows); `sign` took each case to the kernel's sign.

    `correlations` holds a `Correlation` for each case, or None for independent noise. `source` says where the noise
    came from: "errors", "covariance", "bins" or "scatter". Cases with `free_constant` may hold a Hartree term.
    """

    axis: Axis
    values: Array
    errors: Array
    sign: Array
    correlations: Array
    free_constant: Array
    source: str

    def __getitem__(self, cases: slice | Array) -> Measurement:
        names = "values", "errors", "sign", "correlations", "free_constant"
        return replace(self, **{name: getattr(self, name)[cases] for name in names})

    def __len__(self) -> int:
        return len(self.values)

    @property
    def points(self) -> int:
        """How many real numbers of a case enter the fit."""
        return min(self.values.shape[1] if each is None else each.rank for each in set(self.correlations))

    @property
    def smallest_error(self) -> Array:
        return SMALLEST_ERROR * np.abs(self.values).max(axis=1, keepdims=True)

    @property
    def is_exact(self) -> Array:
        """The cases whose noise is too small to compute with."""
        return np.all(self.errors <= self.smallest_error, axis=1)

    def groups(self) -> list[list[int]]:
        """The cases that are whitened alike."""
        groups: dict[object, list[int]] = {}
        for case, errors in enumerate(self.errors):
            groups.setdefault((errors.tobytes(), self.correlations[case], self.free_constant[case]), []).append(case)
        return list(groups.values())

    def correlate(self, rows: Array, case: int, exponent: float) -> Array:
        """(..., rows) times a power of that case's correlation matrix."""
        return rows if self.correlations[case] is None else self.correlations[case].power(rows, exponent)

    def whiten(self, rows: Array, case: int) -> Array:
        """(..., rows) in units of the noise of that case, less whatever its free constant could explain."""
        if self.free_constant[case]:
            rows = rows - self._constant_in(rows, case)[..., None] * self.axis.constant
        return self.correlate(rows / self.errors[case], case, -0.5)

    def constants(self, fit: Array) -> Array:
        """Each case's Hartree term, given the data (cases, rows) of its spectrum."""
        cases = enumerate(zip(self.values - fit, self.free_constant, strict=True))
        return np.array([self._constant_in(misses, case) if free else 0.0 for case, (misses, free) in cases])

    def chi2(self, fit: Array) -> Array:
        return np.array([(self.whiten(misses, case) ** 2).sum() for case, misses in enumerate(self.values - fit)])

    def _constant_in(self, rows: Array, case: int) -> Array:
        """The constant that best fits each of (..., rows)."""
        weights = self.correlate(self.axis.constant / self.errors[case], case, -1) / self.errors[case]
        return np.asarray(rows @ weights / (self.axis.constant @ weights))

    def noise_in(self, projection: Array) -> Array:
        """For each case, the root mean square noise of the numbers `projection` @ values."""
        sizes = [np.linalg.norm(self.correlate(projection * bars, case, 0.5)) for case, bars in enumerate(self.errors)]
        return np.array(sizes) / np.sqrt(len(projection))

    def with_errors(self, errors: Array) -> Measurement:
        """The same data with other error bars, raised where they are zero or too small to compute with."""
        positive = np.where(errors > 0, errors, np.inf).min(axis=1, keepdims=True)
        filled = np.where(errors > 0, errors, np.where(np.isfinite(positive), positive, 0))
        return replace(self, errors=np.maximum(filled, self.smallest_error))


def numbers(name: str, given: ArrayLike, complex_allowed: bool = False) -> Array:
    """Finite floating-point numbers, or an error that names the first one that is not."""
    try:
        array = np.asarray(given)
        array = array.astype(complex if np.iscomplexobj(array) else float)
        if not complex_allowed and array.imag.any():
            raise TypeError
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers, with rows of equal length.") from error
    if not np.isfinite(array).all():
        place = ", ".join(str(index + 1) for index in np.argwhere(~np.isfinite(np.atleast_1d(array)))[0])
        raise InputError(f"Entry {place} of {name} is missing or infinite; correct or remove that point.")
    return array if complex_allowed else array.real


def positive(name: str, given: ArrayLike, count: int) -> Array:
    """A positive number for each of `count` cases."""
    array = numbers(name, given)
    if array.size not in (1, count) or (array <= 0).any():
        each = ", or one for each case" if count > 1 else ""
        raise InputError(f"{name} must be a positive number{each}; got {listing(array.ravel())}.")
    return np.broadcast_to(array.ravel(), count).copy()


@dataclass(frozen=True)
class Conventions:
    """What the user said about the grid and the spectrum; None is left to the data. See `continue_spectrum`."""

    kind: str
    statistics: str | None = None
    beta: float | None = None
    first_index: int | None = None
    max_frequency: float | None = None
    symmetric: bool | None = None

    def __post_init__(self) -> None:
        choose(dict.fromkeys(("tau", "matsubara")), self.kind, "kind")
        if self.statistics is not None:
            choose(dict.fromkeys(("fermion", "boson")), self.statistics, "statistics")
        if self.beta is not None:
            object.__setattr__(self, "beta", float(positive("beta", self.beta, 1)[0]))
        if self.first_index not in (None, 0, 1):
            raise InputError(f"first_index must be 0 or 1, not {self.first_index!r}.")
        if self.max_frequency is not None:
            require_positive("max_frequency", self.max_frequency)
            if self.kind == "tau":
                raise InputError("max_frequency cuts Matsubara data short; for the real axis, give omega.")


def measure(
    grid: ArrayLike,
    values: ArrayLike | None,
    errors: ArrayLike | None,
    said: Conventions,
    covariance: ArrayLike | None = None,
    bins: ArrayLike | None = None,
) -> Measurement:
    """The checked measurement, in the user's sign. If its noise is not known, the error bars are placeholders."""
    points = _grid(grid, said.kind)
    samples = _samples(values, bins, len(points))
    if bins is not None and not (errors is None and covariance is None):
        raise InputError("Bins bring their own noise; leave out the errors and the covariance.")
    if said.kind == "tau":
        samples = _real(samples)
    axis, kept = _axis(points, said, np.iscomplexobj(samples))
    stacked = axis.stack(samples[..., kept]) if np.iscomplexobj(samples) else samples[..., kept]
    data, cases = stacked.mean(axis=1), len(samples)
    if not data.any(axis=1).all():
        raise InputError(f"Case {np.argmin(data.any(axis=1)) + 1} has no spectral weight; check the columns.")
    if said.kind == "tau":
        _refuse_matsubara_data(axis.grid, data)

    correlations = np.full(cases, None)
    if bins is None:
        bars, matrix = _noise(errors, covariance, (cases, len(points)), len(axis.parts))
        rows = np.concatenate([kept + part * len(points) for part in range(len(axis.parts))])
        bars = bars[:, rows]
        source = "covariance" if matrix is not None else "errors" if bars.any(axis=1).all() else "scatter"
        if matrix is not None:
            correlations[:] = Correlation.of(matrix[np.ix_(rows, rows)])
    else:
        bars, correlations[:] = noise_of_bins(stacked, axis)
        source = "bins"
    if source == "errors" and not bars.all():
        note("Error bars of zero were raised to the smallest of the others.")
    return Measurement(axis, data, bars, np.ones(cases), correlations, np.zeros(cases, bool), source).with_errors(bars)


def _grid(grid: ArrayLike, kind: str) -> Array:
    """Real numbers, also where the frequencies were written as i omega_n."""
    points = numbers("the grid", grid, complex_allowed=kind == "matsubara")
    if points.ndim != 1 or (points.real.any() and points.imag.any()):
        raise InputError("The grid must be one row of imaginary times or Matsubara frequencies.")
    return points.real + points.imag


def _samples(values: ArrayLike | None, bins: ArrayLike | None, points: int) -> Array:
    """(cases, bins, points), where values count as one bin."""
    if values is not None and bins is None:
        samples = np.atleast_2d(numbers("the values", values, complex_allowed=True))[:, None]
        wanted = (
            f"The values must be (points,) or (cases, points) on a grid of {points} points; got {np.shape(values)}."
        )
    elif bins is not None and values is None:
        samples = np.array(numbers("the bins", bins, complex_allowed=True), ndmin=3)
        wanted = f"The bins must be (bins, points) or (cases, bins, points) for {points} points; got {np.shape(bins)}."
    else:
        raise InputError("Give either the values or their raw bins.")
    if samples.ndim != 3 or samples.shape[2] != points or not samples.size:
        raise InputError(wanted)
    return samples


def _real(samples: Array) -> Array:
    """G(tau), which codes often store as complex numbers whose imaginary part is zero, or noise."""
    imaginary = samples.imag.mean(axis=1)
    noise = np.abs(np.diff(imaginary, 2)).max(initial=0)
    if np.abs(imaginary).max() > max(min(2 * noise, 0.05 * np.abs(samples).max()), 1e-6 * np.abs(samples).max()):
        raise InputError("G(tau) is real, but these values are not; set the kind to matsubara, or give a whole matrix.")
    return samples.real


def _axis(grid: Array, said: Conventions, is_complex: bool) -> tuple[Axis, Array]:
    """The axis, and where its points stand in the grid. Negative frequencies only repeat positive ones."""
    kept = np.argsort(grid)
    if said.kind == "matsubara" and grid.max() > 0:
        kept = kept[grid[kept] >= 0]
    repeated = grid[kept][1:][np.diff(grid[kept]) == 0]
    if len(repeated):
        raise InputError(f"The grid holds {repeated[0]:g} twice; give each point once, and each case its own row.")
    if len(kept) >= 3:
        if said.kind == "tau":
            axis = tau_axis(grid[kept], said.statistics)
        else:
            axis = matsubara_axis(grid[kept], said.statistics, said.beta, is_complex, said.first_index)
        below = np.abs(axis.grid) <= (said.max_frequency or np.inf) * (1 + ROUNDING / len(kept))
        axis, kept = replace(axis, grid=axis.grid[below]), kept[below]
    if not 3 <= len(kept) <= MOST_POINTS:
        raise InputError(f"The grid has {len(kept):,} points to fit; continuation takes 3 to {MOST_POINTS:,}.")
    return axis, kept


def _refuse_matsubara_data(tau: Array, values: Array) -> None:
    """A 1 / omega_n tail is also a sum of decaying exponentials, so a wrong kind would fit well."""
    tail = (values[0] * tau)[len(tau) // 2 :]
    odd_multiples = np.allclose(tau, tau[0] * (2 * np.arange(len(tau)) + 1), rtol=1e-3)
    if odd_multiples and len(tau) >= 16 and tail.std() < 0.02 * abs(tail.mean()):
        raise InputError("The data fall off as 1 / frequency on a Matsubara grid; set the kind to matsubara.")


def _noise(
    errors: ArrayLike | None, covariance: ArrayLike | None, shape: tuple[int, int], parts: int
) -> tuple[Array, Array | None]:
    """Error bars (cases, parts * points), zero when unknown, and their correlation matrix."""
    cases, points = shape
    if covariance is not None and errors is not None:
        raise InputError("Give error bars or a covariance, not both.")
    bars = numbers("the errors", 0.0 if errors is None else errors, complex_allowed=parts == 2)
    if bars.shape in ((points, points), (parts * points, parts * points)):
        if bars.shape != shape:
            covariance = bars
        elif np.allclose(bars, bars.T, atol=0) and (bars != bars[0]).any():
            raise InputError("The errors may be error bars or a covariance; pass a matrix as covariance=.")
    if covariance is not None:
        bars, correlation = split_covariance(numbers("the covariance", covariance), points, parts)
        return np.tile(bars, (cases, 1)), correlation
    bars = error_bars(bars, shape)
    return np.hstack([bars.real, bars.imag]) if np.iscomplexobj(bars) else np.tile(bars, parts), None


def error_bars(bars: Array, shape: tuple[int, ...]) -> Array:
    """One for each of the values."""
    if (bars.real < 0).any() or (bars.imag < 0).any():
        raise InputError("An error bar is negative; check which column holds the errors.")
    try:
        return np.broadcast_to(bars, shape)
    except ValueError as error:
        raise InputError(f"Errors of shape {bars.shape} do not match values of shape {shape}.") from error


def sign_of(measurement: Measurement) -> Array:
    """+1 for cases with the kernel's sign, which is the same at every frequency in the rows used here."""
    axis, values = measurement.axis, measurement.values
    if axis.kind == "matsubara" and axis.statistics == "fermion":
        total = -values[:, -len(axis.grid) :] @ (1 / axis.grid)
    else:
        total = values[:, : len(axis.grid)].sum(axis=1)
    negative = total < 0
    if negative.any():
        cases = "The data have" if negative.all() else f"{negative.sum()} of {len(total)} cases have"
        note(f"{cases} the sign convention G = -(integral of K A).")
    return np.where(negative, -1.0, 1.0)


def with_sign(measurement: Measurement, sign: Array) -> Measurement:
    """The data in the kernel's sign."""
    return replace(measurement, values=measurement.values * sign[:, None], sign=sign)
