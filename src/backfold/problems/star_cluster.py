"""A reduced model of a young star cluster and its cloud, for the example of Ardizzone et al. (2019).

It is for testing inference, not for reading real spectra: the `proxy_` outputs are right in trend only.
"""

from functools import cache
from typing import Any

import numpy as np

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.problems.cloud import LIGHT_SPEED, YOUNGEST, Snapshots, evolve
from backfold.problems.problem import Problem

GAS_PRESSURE = 2.1 * 1.381e-16 * 1e4  # erg per electron, at 10,000 K
ELECTRONVOLT = 1.602e-12
LIBRARY_SIZE, LIBRARY_SEED = 50_000, 180804730


class StarCluster(Problem):
    """Five quantities of a cloud at one moment (cgs, km/s and Myr), to six line observables in log10.

    The lines also depend on the shell's radius and pressure, which x leaves out. `sample` evolves a fresh
    cloud for every row and so knows them; `simulate` borrows them from the nearest cloud of a fixed library.
    """

    name = "star-cluster"
    parameters = (
        Parameter("log_ionising_luminosity"),
        Parameter("log_photon_rate"),
        Parameter("log_cloud_density", 2, 3),
        Parameter("expansion_velocity"),
        Parameter("age", YOUNGEST, 10),
    )
    y_names = ("log_halpha", "log_sii_ratio", "log_line_width", "proxy_oiii", "proxy_oii", "proxy_hei")
    noisy = True
    noise = 0.03  # standard deviation, in dex

    def prior(self, unit: Array) -> Array:
        return snapshots(unit)[0]

    def _draw(self, unit: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        x, clouds = snapshots(unit)
        return x, rng.normal(lines(x, clouds.radius, clouds.thrust), self.noise)

    def forward(self, x: Array, rng: np.random.Generator) -> Array:
        return rng.normal(self.likely_lines(x), self.noise)

    def likely_lines(self, x: Array) -> Array:
        """The observables free of noise, with the radius and pressure of the most similar cloud."""
        self._require(x[:, :3], (x[:, :3] > 0) & (x[:, :3] < 100), "logarithms (between 0 and 100)")
        tree, radius, thrust = _library()
        _, nearest = tree.query(_likeness(x))
        return lines(x, radius[nearest] * _reach(x), thrust[nearest] * 10 ** x[:, 0])


def snapshots(unit: Array) -> tuple[Array, Snapshots]:
    """x and the full state of clouds whose mass, efficiency, density and age are four columns of `unit`."""
    log_density, age = 2 + unit[:, 2], YOUNGEST + (10 - YOUNGEST) * unit[:, 3]
    clouds = evolve(10 ** (5 + 2.47 * unit[:, 0]), 0.01 + 0.09 * unit[:, 1], 10**log_density, age)
    emission = np.log10([clouds.ionising_luminosity, clouds.photon_rate])
    return np.column_stack([*emission, log_density, clouds.velocity / 1e5, age]), clouds


def lines(x: Array, radius: Array, thrust: Array) -> Array:
    """The observables of the ionised layer inside a shell of that radius (cm) under that force (dyn)."""
    luminosity, photon_rate, velocity = 10 ** x[:, 0], 10 ** x[:, 1], x[:, 3]
    area = 4 * np.pi * radius**2
    electrons = (thrust + luminosity / LIGHT_SPEED) / (area * GAS_PRESSURE)
    halpha = 1.37e-12 * photon_rate
    sii_ratio = 0.4315 * (electrons + 2107) / (electrons + 627.1)
    line_width = np.hypot(10, velocity / np.sqrt(3))

    # Made-up proxies for three ratios to H-beta: harder and denser light ionises further.
    hardness = np.clip((luminosity / photon_rate / ELECTRONVOLT - 15) / 7.5, 0.02, 1)
    excitation = photon_rate / (area * electrons * LIGHT_SPEED) * hardness**2 / 10**-2.8
    oiii = 5 * excitation / (1 + excitation)
    oii = 3 / (1 + excitation) / (1 + electrons / 3000)
    return np.log10([halpha, sii_ratio, line_width, oiii, oii, 0.12 * hardness]).T


@cache
def _library() -> tuple[Any, Array, Array]:
    """A search tree over evolved clouds, with their radii and thrusts in units that carry over to others."""
    from scipy.spatial import KDTree

    x, clouds = snapshots(np.random.default_rng(LIBRARY_SEED).random((LIBRARY_SIZE, 4)))
    return KDTree(_likeness(x)), clouds.radius / _reach(x), clouds.thrust / clouds.ionising_luminosity


def _likeness(x: Array) -> Array:
    """Coordinates in which near clouds are at the same stage of the same history."""
    log_luminosity, log_rate, log_density, velocity, age = x.T
    stage = np.log(np.maximum(age, YOUNGEST) + 1)
    return np.column_stack(
        [30 * (log_luminosity - log_rate), log_rate, 3 * log_density, 2 * np.arcsinh(velocity / 5), 6 * stage]
    )


def _reach(x: Array) -> Array:
    """A pushed shell's radius grows as the fourth root of force over density."""
    return 10 ** ((x[:, 0] - x[:, 2]) / 4)
