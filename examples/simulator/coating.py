"""The reflectance of a one-layer coating on glass, as a function and as a program."""

import cmath
import math
import sys

WAVELENGTHS = (450, 550, 650)  # nm
GLASS = 1.52


def reflectance(thickness, index):
    """Airy's formula at normal incidence, for a thickness in nm."""
    top, bottom = (1 - index) / (1 + index), (index - GLASS) / (index + GLASS)
    echoes = [bottom * cmath.exp(4j * math.pi * index * thickness / wavelength) for wavelength in WAVELENGTHS]
    return [abs((top + echo) / (1 + top * echo)) ** 2 for echo in echoes]


if __name__ == "__main__":
    print(*reflectance(float(sys.argv[1]), float(sys.argv[2])))
