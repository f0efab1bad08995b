"""Continuation of a matrix-valued Green's function or self-energy."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from backfold.continuation.data.axis import Axis
from backfold.continuation.data.elements import components
from backfold.continuation.data.inversion import Inversion
from backfold.continuation.data.judgement import judge_fit
from backfold.continuation.data.measurement import Conventions, Measurement, measure, numbers, sign_of, with_sign
from backfold.continuation.data.misfit import SIGNIFICANT, Misfit
from backfold.continuation.data.noise import settle_noise
from backfold.continuation.data.survey import survey
from backfold.continuation.real_axis import retarded
from backfold.continuation.solvers.blur import Blur, blur_widths
from backfold.continuation.solvers.matrix_entropy import MatrixEntropyPath
from backfold.continuation.solvers.maxent import chi2_kink
from backfold.data.arrays import Array
from backfold.errors import InputError

MOST_ORBITALS = 10


@dataclass(frozen=True)
class MatrixSpectrum:
    """A spectrum that is a Hermitian, positive semidefinite matrix at each frequency.

    Attributes
    ----------
    spectrum
        (n, n, frequencies). It is real unless the data call for an imaginary part.
    hartree
        The constant term (n, n) of a self-energy, or zeros.
    chi2
        Of all elements together. A good fit has about `points`.
    """

    omega: Array = field(repr=False)
    spectrum: Array = field(repr=False)
    hartree: Array
    chi2: float
    points: int
    axis: Axis = field(repr=False)

    @property
    def beta(self) -> float:
        """The inverse temperature, as given or assumed."""
        return self.axis.beta

    @property
    def norm(self) -> Array:
        """The integral (n, n) of the spectrum."""
        return np.asarray(np.trapezoid(self.spectrum, self.omega))

    @property
    def green(self) -> Array:
        """The retarded G or Sigma (n, n, frequencies), with its Hartree term."""
        return retarded(self.axis, self.omega, self.spectrum) + self.hartree[..., None]

    def to_frame(self) -> pd.DataFrame:
        """A row for each element (counted from 1) and frequency."""
        row, column, frequency = np.indices(self.spectrum.shape).reshape(3, -1)
        table = {"row": row + 1, "column": column + 1, "omega": self.omega[frequency]}
        parts = {"spectrum": self.spectrum, "green": self.green}
        if self.hartree.any():
            parts["hartree"] = self.hartree[row, column]
        for name, array in parts.items():
            table |= {f"{name}_re": array.real.ravel(), f"{name}_im": array.imag.ravel()}
        return pd.DataFrame(table)


def continue_matrix(
    grid: ArrayLike,
    values: ArrayLike,
    errors: ArrayLike | None = None,
    *,
    kind: str = "tau",
    statistics: str | None = None,
    beta: float | None = None,
    omega: ArrayLike | None = None,
    norm: ArrayLike | None = None,
    max_frequency: float | None = None,
    first_index: int | None = None,
) -> MatrixSpectrum:
    """The spectrum behind a matrix G(tau) or G(i omega_n), by maximum entropy of all elements together.

    `values` are (points, n, n). `errors` are one number, one for each point, or broadcast to the values.
    `norm` is the integral of each diagonal element. The rest is as for `continue_spectrum`.
    """
    matrices = numbers("the values", values, complex_allowed=True)
    if matrices.ndim != 3 or matrices.shape[:2] != (np.size(grid), matrices.shape[2]) or not matrices.size:
        raise InputError(f"The values must be (points, n, n) for {np.size(grid)} points; got {matrices.shape}.")
    size = matrices.shape[1]
    if size > MOST_ORBITALS:
        raise InputError(f"The matrix has {size} orbitals, and the limit is {MOST_ORBITALS}; continue it in blocks.")
    said = Conventions(kind, statistics, beta, first_index, max_frequency)
    basis, parts, bars = components(matrices, None if errors is None else numbers("the errors", errors, True), kind)
    data = measure(grid, parts, bars, said)
    sign = sign_of(data[:size])
    if np.ptp(sign):
        raise InputError("The diagonal elements differ in sign; check the order of the elements.")
    data = settle_noise(with_sign(data, np.full(len(data), sign[0])))
    diagonal = survey(data[:size], said, omega, norm)

    axis = diagonal.measurement.axis
    # Only a Green's function is sure to have no constant off its diagonal.
    self_energy = axis.may_hold_constant and (diagonal.measurement.free_constant.any() or (diagonal.norm != 1).any())
    data = replace(data, axis=axis, free_constant=np.full(len(data), self_energy))
    spectra = _maximum_entropy(data, basis, diagonal)

    fit = (spectra * diagonal.widths) @ axis.kernel(diagonal.omega).T
    constants, chi2, points = data.constants(fit), data.chi2(fit).sum(), data.points * len(data)
    if chi2 > max(10 * points, 0.05**2 * data.chi2(np.zeros_like(fit)).sum()):
        raise InputError(
            "No positive semidefinite spectrum comes within 5% of these data; check the order of the elements."
        )
    residuals = (data.values - fit - constants[:, None] * axis.constant) / data.errors
    judge_fit(data, np.array([chi2]), residuals.reshape(1, -1), points)
    # The basis is orthogonal, so each component adds its own basis matrix.
    dual = basis / (np.abs(basis) ** 2).sum(axis=(1, 2), keepdims=True)
    spectrum, hartree = (np.tensordot(dual, each, (0, 0)) for each in (spectra, constants))
    if not (spectrum.imag.any() or hartree.imag.any()):
        spectrum, hartree = spectrum.real, hartree.real
    return MatrixSpectrum(diagonal.omega, spectrum, hartree, float(chi2), points, axis)


def _maximum_entropy(data: Measurement, basis: Array, diagonal: Inversion) -> Array:
    """The spectra (components, frequencies), with the blur and the norms that the diagonal elements allow."""
    misfit, size = Misfit.of(data, data.axis.kernel(diagonal.omega)), len(diagonal)
    directions, imaginary = np.count_nonzero(misfit.matrix.any(axis=2), axis=1), np.any(basis.imag, axis=(1, 2))
    variance = max(diagonal.variance.mean(), 1.0)
    # An imaginary part that is only noise is left at zero, which also keeps the arithmetic real.
    count = directions[imaginary].sum()
    is_real = (misfit.data[imaginary] ** 2).sum() < variance * (count + 3 * np.sqrt(2 * count) + SIGNIFICANT / 3)
    used = ~imaginary if is_real else np.ones(len(basis), dtype=bool)

    blur = Blur.of(diagonal, blur_widths(diagonal).min(), sparse=True)
    misfit = blur.misfit(misfit[used])
    firm = diagonal.norm / np.linalg.norm(misfit.data[:size], axis=1) / 3
    free = np.full(len(misfit) - size, np.inf)
    misfit = misfit.with_total(np.append(diagonal.norm, np.zeros(len(free))), np.append(firm, free))
    model = np.outer(blur.widths / blur.widths.sum(), diagonal.norm)
    path = MatrixEntropyPath(misfit, basis[used].real if is_real else basis, model)
    # The best fit has no cheap solution, but it cannot be worse than the truth.
    least = misfit.rest.sum(keepdims=True) + variance * directions[used].sum()
    hidden = chi2_kink(path, least, variance * np.array([max(len(misfit) / 2, 1)]))
    spectra = np.zeros((len(basis), len(diagonal.omega)))
    spectra[used] = diagonal.symmetrised(blur.spread(hidden)) / diagonal.widths
    return spectra
