"""Simulators from outside the paper's benchmarks."""

import numpy as np

from backfold.data.parameter import Parameter
from backfold.problems import Problem


class Ringdown(Problem):
    """A damped oscillation seen at five uneven times. Up to six periods pass, so a fit has many local minima."""

    name = "ringdown"
    parameters = (Parameter("frequency", 1, 6), Parameter("damping", 0, 1.5), Parameter("phase", 0, 2 * np.pi))
    times = np.array([0.13, 0.31, 0.47, 0.79, 1.0])
    y_names = tuple(f"u{index}" for index in range(1, 6))

    def forward(self, x, rng):
        frequency, damping, phase = x.T[..., None]
        return np.exp(-damping * self.times) * np.cos(2 * np.pi * frequency * self.times + phase)


class Linkage(Problem):
    """Where the coupler point of a four-bar linkage is at two crank angles. The links' lengths are correlated."""

    name = "linkage"
    parameters = tuple(Parameter(name) for name in ("crank", "coupler", "rocker", "offset"))
    y_names = ("across1", "up1", "across2", "up2")

    def prior(self, unit):
        coupler = 0.9 + 0.6 * unit[:, 1] ** 2
        return np.column_stack([0.2 + 0.25 * unit[:, 0], coupler, coupler + 0.3 * unit[:, 2] - 0.15, unit[:, 3] - 0.5])

    def forward(self, x, rng):
        crank, coupler, rocker, offset = x.T[..., None]
        pin = crank * np.exp(1j * np.array([0.6, 3.0]))
        span = 1 - pin
        cosine = (coupler**2 + abs(span) ** 2 - rocker**2) / (2 * coupler * abs(span))
        direction = span / abs(span) * np.exp(1j * np.arccos(cosine.clip(-1, 1)))
        return (pin + direction * (coupler / 2 + 1j * offset)).view(float)


class Coating(Problem):
    """The reflectance of five alternating layers on glass: a spectrum of interference fringes."""

    name = "coating"
    parameters = tuple(Parameter(f"d{index}", 40, 200) for index in range(1, 6))
    wavelengths = np.arange(400, 800, 5)
    y_names = tuple(map(str, wavelengths))

    def forward(self, x, rng):
        admittance = 1.52
        for index, thickness in zip((2.35, 1.46, 2.35, 1.46, 2.35), x.T, strict=True):
            turn = 1j * np.tan(2 * np.pi * index * thickness[:, None] / self.wavelengths)
            admittance = index * (admittance + index * turn) / (index + admittance * turn)
        return abs((1 - admittance) / (1 + admittance)) ** 2


UNSEEN = {problem.name: problem() for problem in (Ringdown, Linkage, Coating)}
