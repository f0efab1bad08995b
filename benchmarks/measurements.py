"""Measurements like a laboratory's: a curve of some hundred points, with little noise."""

import numpy as np
from engineering import between
from scipy.special import exprel

from backfold.problems import Problem


class Measurement(Problem):
    """A noise-free curve on `grid`, and the noise of the instrument that measures it."""

    grid: np.ndarray
    noise = relative_noise = 0.0

    @property
    def y_names(self):
        return tuple(f"{place:.5g}" for place in self.grid)

    def deviation(self, y):
        return np.hypot(self.noise, self.relative_noise * y)

    def twin(self, x):
        """Other parameters that give the same curve as x (..., D), and how much that map enlarges a volume."""
        return x, np.zeros(x.shape[:-1])


class Film(Measurement):
    """The reflectance of one layer of index n0 + B / wavelength^2 + ik on silicon, from 400 to 900 nm."""

    name, noise = "film", 0.002
    parameters = between(d=(100, 600), n0=(1.4, 2), B=(0, 0.02), k=(0, 0.02))
    grid = np.linspace(400, 900, 200)

    def forward(self, x, rng):
        (d, n0, b, k), dispersion = x.T[..., None], (1000 / self.grid) ** 2
        layer, silicon = n0 + b * dispersion + 1j * k, 3.4 + 0.2 * dispersion + 0.02j
        top, bottom = (1 - layer) / (1 + layer), (layer - silicon) / (layer + silicon)
        echo = bottom * np.exp(4j * np.pi * layer * d / self.grid)
        return abs((top + echo) / (1 + top * echo)) ** 2


class Line(Measurement):
    """A Lorentzian line on a flat background."""

    name, noise = "line", 0.01
    parameters = between(c=(10, 90), w=(0.5, 3), h=(0.5, 1.5), b=(0, 0.2))
    grid = np.linspace(0, 100, 200)

    def forward(self, x, rng):
        centre, width, height, background = x.T[..., None]
        return height / (1 + ((self.grid - centre) / width) ** 2) + background


class XRay(Measurement):
    """Parratt's reflectivity of one rough layer, in angstroms, with scattering length densities in units of 1e-6."""

    name, relative_noise = "x-ray", 0.02
    parameters = between(d=(50, 300), density=(8, 16), top_roughness=(1, 8), bottom_roughness=(1, 6))
    grid = np.linspace(0.01, 0.3, 200)

    def forward(self, x, rng):
        d, density, top_roughness, bottom_roughness = x.T[..., None]
        air = self.grid / 2
        layer, substrate = (np.sqrt(air**2 - 4e-6 * np.pi * rho) for rho in (density - 0.05j, 20.1 - 0.4j))

        def interface(above, below, roughness):
            return (above - below) / (above + below) * np.exp(-2 * above * below * roughness**2)

        top = interface(air, layer, top_roughness)
        echo = interface(layer, substrate, bottom_roughness) * np.exp(2j * layer * d)
        return abs((top + echo) / (1 + top * echo)) ** 2 + 1e-9


class Relaxation(Measurement):
    """The dielectric loss of a Havriliak-Negami relaxation over a conductor's, against the logarithm of frequency."""

    name, relative_noise = "relaxation", 0.01
    parameters = between(strength=(1, 10), log_time=(-4, -2), alpha=(0.5, 1), beta=(0.3, 1), log_conductivity=(-1, 1))
    grid = np.linspace(0, 6, 61)

    def forward(self, x, rng):
        (strength, log_time, alpha, beta, log_conductivity), omega = x.T[..., None], 10**self.grid
        return 10**log_conductivity / omega - (strength / (1 + (1j * omega * 10**log_time) ** alpha) ** beta).imag


class Dose(Measurement):
    """A drug's concentration for 12 hours after a dose of 100. Swapping its two rates gives a second explanation."""

    name, noise, relative_noise = "dose", 0.02, 0.02
    parameters = between(absorption=(0.1, 1.5), elimination=(0.1, 1.5), volume=(5, 50))
    grid = np.arange(1, 49) / 4

    def forward(self, x, rng):
        (absorption, elimination, volume), t = x.T[..., None], self.grid
        return 100 / volume * absorption * t * np.exp(-elimination * t) * exprel((elimination - absorption) * t)

    def twin(self, x):
        ratio = x[..., 1] / x[..., 0]
        return np.stack([x[..., 1], x[..., 0], x[..., 2] * ratio], -1), ratio


# The sampler was tuned on the first three alone.
MEASUREMENTS = {problem.name: problem for problem in (Film(), Line(), XRay(), Relaxation(), Dose())}
