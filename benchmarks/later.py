"""Three problems for `next_runs.py` that were written after the defaults of `optimize` had been chosen."""

import numpy as np
from engineering import between, numbered
from optima import Constrained

from backfold.problems import Problem


class Dose(Problem):
    """A drug's concentration in blood after one tablet, at 24 times, by the two-compartment model."""

    name, time = "dose", np.geomspace(0.25, 48, 24)
    parameters = between(uptake=(0.5, 2), clearance=(0.1, 0.4), out=(0.1, 0.6), back=(0.05, 0.3), volume=(20, 50))
    y_names = tuple(f"{hours:.3g}" for hours in time)

    def forward(self, x, rng):
        uptake, clearance, out, back, volume = x.T[..., None]
        half = (clearance + out + back) / 2
        rates = [uptake, *(half + sign * np.sqrt(half**2 - clearance * back) for sign in (1, -1))]
        terms = (
            (back - rate) * np.exp(-rate * self.time) / ((rates[index - 1] - rate) * (rates[index - 2] - rate))
            for index, rate in enumerate(rates)
        )
        return 500 * uptake / volume * sum(terms)


class Antennas(Problem):
    """The power that five antennas in a row send in 45 directions, from the four gaps between them in wavelengths."""

    name, angles = "antennas", np.arange(0, 90, 2)
    parameters = numbered("gap", [0.3] * 4, [1.2] * 4)
    y_names = tuple(map(str, angles))

    def forward(self, x, rng):
        places, currents = np.pad(x.cumsum(1), ((0, 0), (1, 0))), np.array([1, 0.8, 1.2, 0.6, 0.9])
        return abs(currents @ np.exp(2j * np.pi * places[..., None] * np.sin(np.radians(self.angles)))) ** 2


class Cantilever(Constrained):
    """The weight of a beam of five hollow sections (Svanberg, 1987). The optimum is 1.33996."""

    name, limits = "cantilever", {"deflection": (None, 1)}
    parameters = numbered("height", [1] * 5, [10] * 5)

    def forward(self, x, rng):
        return np.column_stack([0.0624 * x.sum(1), x**-3 @ [61, 37, 19, 7, 1]])


LATER_SMOOTH, LATER_RUGGED, LATER_CONSTRAINED = Dose(), Antennas(), Cantilever()
