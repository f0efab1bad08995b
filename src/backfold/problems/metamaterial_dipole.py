"""A physical model of Meta-Material: each silicon cylinder is an electric and a magnetic dipole.

Light falls straight on, with its electric field along x. Every cylinder lies on two mirror planes of the
lattice, so only the dipoles p_x and m_y arise, and the two kinds do not drive each other. Lengths are in
micrometres.
"""

from functools import cache

import numpy as np

from backfold.data.arrays import Array
from backfold.problems.metamaterial import FREQUENCIES, Metamaterial

PERIOD = 220.0  # of the 2 x 2 cell; our choice
PLACES = PERIOD / 2 * np.array([(0, 0), (1, 0), (0, 1), (1, 1)])
WAVENUMBERS = 2 * np.pi * FREQUENCIES / 299.792458
PERMITTIVITY = 11.7
# The size parameters at which a sphere of that permittivity has its first electric and magnetic resonances.
SPHERE_RESONANCES = np.array([1.1682, 0.8807])
# Radial wavenumber times radius, for a disc's lowest electric and magnetic dipole modes: zeros of J1 and J0.
DISC_MODES = np.array([3.8317, 2.4048])
ROWS_AT_ONCE = 8


class DipoleMetamaterial(Metamaterial):
    """Coupled dipoles. Its spectra are of the same kind as the neural simulator's, but not the same."""

    name = "metamaterial-dipole"
    loss_tangent = 0.02

    def forward(self, x: Array, rng: np.random.Generator) -> Array:
        self._require(x, x >= 1, "heights and radii of at least 1 micrometre")
        y = np.empty((len(x), len(FREQUENCIES)))
        modes = resonances(x[:, :4], x[:, 4:])
        for start in range(0, len(x), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            total = dipoles(modes[rows], self.loss_tangent).sum(axis=(1, 3))
            y[rows] = np.abs(1 + 0.5j * WAVENUMBERS / PERIOD**2 * total) ** 2
        return y


def resonances(heights: Array, radii: Array) -> Array:
    """The wavenumbers (rows, 2, cylinders) of each lone cylinder's electric and magnetic mode.

    By the effective-index method: a slab of that height guides a TE or a TM wave, which fits the disc.
    """
    radial, half_height = DISC_MODES[:, None] / radii[:, None], heights[:, None] / 2
    contrast = np.array([[1], [PERMITTIVITY]])
    low, high = np.zeros_like(radial), np.full_like(radial, np.pi / 2)
    for _ in range(50):
        phase = (low + high) / 2
        squared = (radial**2 + (phase / half_height) ** 2) / PERMITTIVITY
        beyond = (phase / half_height * np.tan(phase) / contrast) ** 2 > radial**2 - squared
        low, high = np.where(beyond, low, phase), np.where(beyond, phase, high)
    return np.sqrt(squared)


def dipoles(modes: Array, loss_tangent: float) -> Array:
    """p_x and m_y (rows, 2, frequencies, cylinders) in a unit field, in units of volume."""
    # Each dipole answers like that of the sphere which resonates at the same frequency.
    k = WAVENUMBERS[:, None]
    size = k * (SPHERE_RESONANCES[:, None] / modes)[:, :, None]
    index = np.sqrt(PERMITTIVITY * (1 + 1j * loss_tangent))
    inverse_polarisability = k**3 / (6j * np.pi) / mie_dipoles(size, index)
    system = inverse_polarisability[..., None] * np.eye(4) - _coupling()
    return np.linalg.solve(system, np.ones(4))


def mie_dipoles(size: Array, index: complex) -> Array:
    """A sphere's coefficients a1 and b1, for size parameters (..., 2, frequencies, cylinders)."""
    inside = index * size
    tangent = np.tan(inside)
    derivative = inside * tangent / (tangent - inside) - 1 / inside
    ratio = derivative * np.array([1 / index, index])[:, None, None] + 1 / size
    sine, cosine = np.sin(size), np.cos(size)
    regular, singular = ratio * (sine / size - cosine) - sine, ratio * (cosine / size + sine) - cosine
    return regular / (regular - 1j * singular)


@cache
def _coupling() -> Array:
    """The field (2, frequencies, 4, 4) at each cylinder from all copies of each, for p_x and for m_y."""
    # The bits of a cylinder's number are its place, so the offset between two is their exclusive or.
    offsets = np.arange(4)[:, None] ^ np.arange(4)
    return lattice_sums(WAVENUMBERS)[..., offsets]


def lattice_sums(wavenumbers: Array) -> Array:
    """The field (2, wavenumbers, places) of a lattice of unit dipoles along x, and of one along y.

    The dipole at the origin does not act on itself. Ewald's split is so sharp that
    the sum over neighbours vanishes, which leaves the sum over diffraction orders.
    """
    from scipy.special import erfc, erfi

    sharpness, k = 10 / PERIOD, wavenumbers[:, None]
    orders = 2 * np.pi / PERIOD * np.mgrid[-18:19, -18:19].reshape(2, -1)
    decay = -1j * np.sqrt(k**2 - (orders**2).sum(axis=0) + 0j)
    waves = (k**2 - orders[:, None] ** 2) * erfc(decay / (2 * sharpness)) / (2 * decay * PERIOD**2)
    sums = waves @ np.cos(PLACES @ orders).T

    # Take away the smooth part of the dipole's own field, which the sum over orders includes.
    u = wavenumbers / (2 * sharpness)
    own = (4 * u**2 - 1) * np.exp(u**2) + 4 * np.sqrt(np.pi) * u**3 * (1j - erfi(u))
    sums[..., 0] -= sharpness**3 / (3 * np.pi**1.5) * own
    return sums
