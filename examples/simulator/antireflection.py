"""The reflectance of a three-layer coating on glass."""

import numpy as np

WAVELENGTHS = np.arange(400, 701, 10)  # nm
GLASS = 1.52


def reflectance(MgF2, Ta2O5, Al2O3):
    """In percent, at normal incidence. The layers' thicknesses are in nm, from the air to the glass."""
    admittance = GLASS
    for thickness, index in (Al2O3, 1.63), (Ta2O5, 2.1), (MgF2, 1.38):
        phase = 2 * np.pi * index * thickness / WAVELENGTHS
        cos, sin = np.cos(phase), 1j * np.sin(phase)
        admittance = index * (admittance * cos + index * sin) / (index * cos + admittance * sin)
    return 100 * abs((1 - admittance) / (1 + admittance)) ** 2
