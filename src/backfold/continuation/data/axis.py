"""Where a Green's function was measured: its grid, statistics and temperature."""

from dataclasses import dataclass

import numpy as np

from backfold.continuation.data.kernels import KERNELS
from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.notes import note

# Files often print their grid to four or five digits.
ROUNDING = 1e-3


@dataclass(frozen=True)
class Axis:
    """Imaginary times or Matsubara frequencies. `parts` names what was measured: "re", "im" or both.

    With `symmetric`, the spectrum is known to be even.
    """

    kind: str
    statistics: str
    beta: float
    grid: Array
    parts: tuple[str, ...] = ("re",)
    symmetric: bool = False

    def kernel(self, omega: Array) -> Array:
        """The real matrix (rows, frequencies) that takes spectral weights on a mesh to stacked data."""
        if self.folds(omega):
            return self.response(omega) + self.response(-omega)
        return (self.response(omega) + self.response(-omega)) / 2 if self.symmetric else self.response(omega)

    def response(self, poles: Array, weights: complex | Array = 1) -> Array:
        """The stacked data (rows, poles) of each pole alone."""
        return self.stack((weights * KERNELS[self.statistics, self.kind](self.grid, poles, self.beta)).T).T

    def stack(self, values: Array) -> Array:
        """The measured parts of (..., points) side by side, as real numbers."""
        return np.concatenate([values.real if part == "re" else values.imag for part in self.parts], axis=-1)

    def folds(self, omega: Array) -> bool:
        """Whether `omega` is the positive half of an even spectrum."""
        return (self.statistics == "boson" or self.sees_only_even_part) and bool(omega[0] >= 0)

    @property
    def sees_only_even_part(self) -> bool:
        """Im G of fermions and Re G of bosons cannot tell omega from -omega."""
        return self.symmetric or (self.kind == "matsubara" and len(self.parts) == 1)

    @property
    def may_hold_constant(self) -> bool:
        """Whether the data would show a Hartree term."""
        return self.statistics == "fermion" and len(self.parts) == 2

    @property
    def constant(self) -> Array:
        """The stacked data of a real constant of 1."""
        return self.stack(np.ones(len(self.grid), dtype=complex))

    @property
    def position(self) -> Array:
        """The grid from 0 to 1, on the scale along which noise changes: tau, or the logarithm of the frequency."""
        scale = self.grid if self.kind == "tau" else np.arcsinh(self.grid * self.beta / np.pi)
        return (scale - scale[0]) / (scale[-1] - scale[0])

    @property
    def resolved(self) -> float:
        """The real frequency beyond which the grid sees weight but hardly its shape."""
        return 2 / np.diff(self.grid).min() if self.kind == "tau" else np.abs(self.grid).max()

    def wide_mesh(self, step: float = 0.05) -> Array:
        """Every frequency that the grid could tell from infinity, each about `step` larger than the last."""
        top = (5 if self.kind == "tau" else 100) * self.resolved
        span = np.arcsinh(np.clip(top * self.beta, 200, 1e7) / 4)
        half = 4 / self.beta * np.sinh(np.linspace(0, span, int(span / step)))
        return np.concatenate([-half[:0:-1], half])

    def sees(self, omega: Array) -> Array:
        """Whether weight there shows in the data. Where tau = 0 or beta is missing, distant weight has decayed."""
        if self.kind == "matsubara":
            return np.ones(len(omega), dtype=bool)
        gaps = self.grid[0], self.beta - self.grid[-1]
        return np.abs(omega) * (min(gaps) if self.symmetric else np.where(omega > 0, *gaps)) <= 3

    def matches(self, other: Axis) -> bool:
        """Whether the two share one kernel."""
        return (
            all(getattr(self, name) == getattr(other, name) for name in ("kind", "statistics", "parts", "symmetric"))
            and self.grid.shape == other.grid.shape
            and np.allclose([self.beta, *self.grid], [other.beta, *other.grid], rtol=1e-5, atol=0)
        )


def tau_axis(tau: Array, statistics: str | None) -> Axis:
    """Imaginary times, taken to be centred in [0, beta] until `times.settle_times` has placed them."""
    if tau[0] < 0:
        raise InputError(f"Imaginary times run from 0 to beta, but the grid starts at {tau[0]:g}.")
    # Rounding errors in an even grid would pass for noise in the data.
    even = np.linspace(tau[0], tau[-1], len(tau))
    rounded = np.abs(tau - even).max() < 0.01 * (even[1] - even[0])
    return Axis("tau", statistics or "fermion", float(tau[0] + tau[-1]), even if rounded else tau)


def matsubara_axis(
    grid: Array, statistics: str | None, beta: float | None, is_complex: bool, first_index: int | None
) -> Axis:
    """Frequencies that are odd (fermions) or even (bosons) multiples of pi / beta, or whole numbers that count them."""
    if np.array_equal(grid, np.round(grid)):
        grid = _counted_frequencies(grid, statistics, beta, first_index)
    unit = np.pi / beta if beta else _unit(grid)
    multiples = np.round(grid / unit)
    odd = multiples % 2 == 1
    if not np.allclose(grid, multiples * unit, rtol=ROUNDING, atol=0.01 * unit) or odd.any() != odd.all():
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


def _counted_frequencies(counts: Array, statistics: str | None, beta: float | None, first_index: int | None) -> Array:
    """The frequencies behind indices n, or behind the multiples 2n + 1 or 2n."""
    if not (np.diff(counts) % 2).any():
        if beta is None:
            raise InputError("The grid holds whole numbers, which look like multiples of pi / beta; give beta.")
        note("The grid holds the Matsubara frequencies as multiples of pi / beta.")
        return counts * np.pi / beta
    if beta is None or statistics is None:
        raise InputError("The grid holds indices n, not frequencies; give beta and the statistics.")
    if first_index is None and counts[0] == 1:
        raise InputError(
            "The indices start at 1. Is that the lowest Matsubara frequency (first_index=1, --first-index 1), "
            "or is the lowest left out (first_index=0)?"
        )
    note("The grid holds the indices n of the Matsubara frequencies.")
    return (2 * (counts - (first_index or 0)) + (statistics == "fermion")) * np.pi / beta


def _unit(grid: Array) -> float:
    """pi / beta. Each frequency sharpens the estimate enough to count the next, however they were rounded."""
    sizes = np.sort(np.abs(grid[grid != 0]))
    unit = min(sizes[0], np.diff(grid).min() / 2)
    for size in sizes:
        unit = size / round(size / unit)
    return float(unit)
