"""A three-layer antireflection coating on glass."""

import numpy as np

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.problems.problem import Problem

WAVELENGTHS = np.arange(400, 701, 10)  # nm
INDICES, GLASS = (1.38, 2.1, 1.63), 1.52


class Antireflection(Problem):
    """The layers' thicknesses in nm, from the air to the glass, to the reflectance in % at normal incidence."""

    name = "antireflection"
    parameters = (Parameter("MgF2", 70, 120), Parameter("Ta2O5", 80, 150), Parameter("Al2O3", 40, 110))
    y_names = tuple(f"R_{wavelength}nm" for wavelength in WAVELENGTHS)

    def forward(self, x: Array, rng: np.random.Generator) -> Array:
        self._require(x, x >= 0, "thicknesses of at least 0")
        admittance = np.full((len(x), len(WAVELENGTHS)), complex(GLASS))
        for thickness, index in zip(x.T[::-1], INDICES[::-1], strict=True):
            phase = 2 * np.pi * index * thickness[:, None] / WAVELENGTHS
            cos, sin = np.cos(phase), 1j * np.sin(phase)
            admittance = index * (admittance * cos + index * sin) / (index * cos + admittance * sin)
        return 100 * abs((1 - admittance) / (1 + admittance)) ** 2
