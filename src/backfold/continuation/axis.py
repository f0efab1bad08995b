"""Where a Green's function was measured: its grid, statistics and temperature."""

from dataclasses import dataclass

import numpy as np

from backfold.continuation.kernels import KERNELS
from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.notes import note

# Files often print their grid to four or five digits.
_ROUNDING = 1e-3


@dataclass(frozen=True)
class Axis:
    """Imaginary times or Matsubara frequencies. `parts` names what was measured: "re", "im" or both."""

    kind: str
    statistics: str
    beta: float
    grid: Array
    parts: tuple[str, ...] = ("re",)

    def kernel(self, omega: Array) -> Array:
        """The real matrix (rows, frequencies) that takes spectral weights to stacked data."""
        formula = KERNELS[self.statistics, self.kind]
        matrix = formula(self.grid, omega, self.beta)
        if self.folds(omega):
            matrix = matrix + formula(self.grid, -omega, self.beta)
        return self.stack(matrix.T).T

    def stack(self, values: Array) -> Array:
        """The measured parts of (..., points) side by side, as real numbers."""
        return np.concatenate([values.real if part == "re" else values.imag for part in self.parts], axis=-1)

    def folds(self, omega: Array) -> bool:
        """Whether `omega` is the positive half of an even spectrum."""
        return (self.statistics == "boson" or self.sees_only_even_part) and bool(omega[0] >= 0)

    @property
    def sees_only_even_part(self) -> bool:
        """Im G of fermions and Re G of bosons cannot tell omega from -omega."""
        return self.kind == "matsubara" and len(self.parts) == 1

    def matches(self, other: "Axis") -> bool:
        """Whether the two share one kernel."""
        return (
            (self.kind, self.statistics, self.parts) == (other.kind, other.statistics, other.parts)
            and self.grid.shape == other.grid.shape
            and np.allclose([self.beta, *self.grid], [other.beta, *other.grid], rtol=1e-5, atol=0)
        )


def tau_axis(tau: Array, statistics: str | None, beta: float | None) -> Axis:
    """Imaginary times within [0, beta]; without a beta, the grid is taken to be centred in that range."""
    if tau[0] < 0:
        raise InputError(f"Imaginary times run from 0 to beta, but the grid starts at {tau[0]:g}.")
    if beta is None:
        beta = float(tau[0] + tau[-1])
    if tau[-1] > beta * (1 + _ROUNDING):
        raise InputError(f"The grid runs to tau = {tau[-1]:g}, past beta = {beta:g}; check beta and the kind.")
    # Rounding errors in an even grid would pass for noise in the data.
    even = np.linspace(tau[0], min(tau[-1], beta), len(tau))
    rounded = np.abs(tau - even).max() < 0.01 * (even[1] - even[0])
    return Axis("tau", statistics or "fermion", beta, even if rounded else np.minimum(tau, beta))


def matsubara_axis(grid: Array, statistics: str | None, beta: float | None, is_complex: bool) -> Axis:
    """Frequencies that are odd (fermions) or even (bosons) multiples of pi / beta, or their indices n."""
    if np.array_equal(grid, np.round(grid)) and np.diff(grid).min() == 1:
        if beta is None or statistics is None:
            raise InputError("The grid holds indices n, not frequencies; give beta and the statistics.")
        note("The grid holds the indices n of the Matsubara frequencies.")
        grid = (2 * grid + (statistics == "fermion")) * np.pi / beta
    unit = np.pi / beta if beta else _unit(grid)
    multiples = np.round(grid / unit)
    odd = multiples % 2 == 1
    if not np.allclose(grid, multiples * unit, rtol=_ROUNDING, atol=0.01 * unit) or odd.any() != odd.all():
        raise InputError(
            f"The grid {grid[0]:g}, {grid[1]:g}, ... is not the Matsubara frequencies of beta = "
            f"{np.pi / unit:g}; check beta, the kind and the columns."
        )
    found = "fermion" if odd.all() else "boson"
    if statistics not in (None, found):
        raise InputError(f"The grid holds the frequencies of {found}s, not {statistics}s; check beta.")
    if beta is None:
        note(f"Assumed {found}s at beta = {np.pi / unit:.6g}, from the Matsubara frequencies.")
    parts = ("re", "im") if is_complex else ("im",) if found == "fermion" else ("re",)
    return Axis("matsubara", found, float(np.pi / unit), multiples * unit, parts)


def _unit(grid: Array) -> float:
    """pi / beta. Each frequency sharpens the estimate enough to count the next, however they were rounded."""
    sizes = np.sort(np.abs(grid[grid != 0]))
    unit = min(sizes[0], np.diff(grid).min() / 2)
    for size in sizes:
        unit = size / round(size / unit)
    return float(unit)
