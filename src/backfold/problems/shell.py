"""Light scattering by a sphere of eight layers in water (Peurifoy et al., 2018), by Mie theory."""

import math

import numpy as np

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.problems.problem import Problem

LAYERS = 8
WAVELENGTHS = np.arange(400, 801, 2)
SILICA = np.full(len(WAVELENGTHS), math.sqrt(2.04))
TITANIA = np.sqrt(5.913 + 0.2441 / ((WAVELENGTHS / 1000) ** 2 - 0.0803))
WATER = np.full(len(WAVELENGTHS), math.sqrt(1.77))
INDICES = np.stack([SILICA, TITANIA] * (LAYERS // 2) + [WATER])
# The jump of the logarithmic derivative at each interface, for electric and for magnetic multipoles.
CONTRASTS = np.stack([INDICES[1:] / INDICES[:-1], INDICES[:-1] / INDICES[1:]], axis=1)[:, :, None]


class Shell(Problem):
    """The core radius and seven thicknesses in nm, to the scattering efficiency at 400, 402, ... 800 nm."""

    name = "shell"
    parameters = tuple(Parameter(f"t{i}", 30, 70) for i in range(1, LAYERS + 1))
    y_names = tuple(str(wavelength) for wavelength in WAVELENGTHS)

    def prior(self, unit: Array) -> Array:
        return np.round(super().prior(unit), 1)

    def forward(self, x: Array, rng: np.random.Generator) -> Array:
        # Far outside these limits, the recurrences overflow.
        self._require(x, (x >= 1) & (x <= 150), "thicknesses from 1 to 150 nm")
        # One particle's arrays just fit the processor's cache; batches are slower.
        return np.array([_efficiency(thicknesses) for thicknesses in x]).reshape(len(x), len(WAVELENGTHS))


def _efficiency(thicknesses: Array) -> Array:
    """Carry each multipole's logarithmic derivative outwards. Lossless layers keep every number real."""
    phases = 2 * np.pi * np.cumsum(thicknesses)[:, None] / WAVELENGTHS
    size = INDICES[-1] * phases[-1]
    orders = math.ceil(size[0] + 4 * size[0] ** (1 / 3) + 2)  # Wiscombe's rule

    # Each interface is seen from the layer below it (side 0) and from the layer above it (side 1).
    z = np.stack([INDICES[:-1] * phases, INDICES[1:] * phases])
    psi, chi = _riccati_bessel(z, orders)
    n = np.arange(1.0, orders + 1)

    # The field of order n is u = regular * psi + singular * chi, and u'/u = u[n-1]/u[n] - n/z.
    regular, singular = np.ones(1), np.zeros(1)
    for layer, contrast in enumerate(CONTRASTS):
        (psi_below, psi_above), (chi_below, chi_above) = (
            psi[:, :, layer].swapaxes(0, 1),
            chi[:, :, layer].swapaxes(0, 1),
        )
        ratio = regular * psi_below[:-1] + singular * chi_below[:-1]
        ratio = contrast * ratio / (regular * psi_below[1:] + singular * chi_below[1:])
        ratio += n[:, None] * (1 / z[1, layer] - contrast / z[0, layer])
        regular, singular = chi_above[:-1] - ratio * chi_above[1:], ratio * psi_above[1:] - psi_above[:-1]

    scattered = (singular**2 / (regular**2 + singular**2)).sum(axis=0)
    return 2 / size**2 * ((2 * n + 1) @ scattered)


def _riccati_bessel(z: Array, orders: int) -> Array:
    """psi and chi of orders 0 to `orders`, as (2, orders + 1, *z.shape)."""
    inverse = 1 / z
    functions = np.empty((2, orders + 1, *z.shape))
    psi, chi = functions
    chi[0] = np.cos(z)
    chi[1] = chi[0] * inverse + np.sin(z)
    for n in range(1, orders):
        chi[n + 1] = (2 * n + 1) * inverse * chi[n] - chi[n - 1]

    # The regular function is stable only downwards, from any start far enough above; the Wronskian scales it.
    higher, current = np.zeros_like(z), np.full_like(z, 1e-100)
    for n in range(max(orders, math.ceil(z.max())) + 14, 0, -1):
        higher, current = current, (2 * n + 1) * inverse * current - higher
        if n <= orders + 1:
            psi[n - 1] = current
    psi *= 1 / (psi[0] * chi[1] - psi[1] * chi[0])
    return functions
