"""A shell that a star cluster blows into its birth cloud, by textbook laws, in pc, Myr and solar masses.

A hot bubble (Weaver's solution) drives the shell until it cools or bursts out. Then winds and starlight push
against gravity. A shell that falls back forms another generation of stars, and all begins again.
"""

from dataclasses import dataclass

import numpy as np

from backfold.data.arrays import Array

PARSEC, MYR, SUN, LIGHT_SPEED = 3.086e18, 3.156e13, 1.989e33, 2.998e10  # cgs
DYNE = MYR**2 / (SUN * PARSEC)
GRAVITY = 6.674e-8 * SUN * MYR**2 / PARSEC**3
MASS_PER_ATOM = 2.34e-24 * PARSEC**3 / SUN  # turns atoms/cm^3 into a mass density
COLLAPSE_RADIUS = 1.0
YOUNGEST = 0.1  # a bubble's speed diverges at birth, so a younger one counts as this old
MOST_GENERATIONS, MOST_STEPS = 100, 10_000

# A cluster of 1e6 solar masses (Starburst99, rotating stars, solar metallicity), in log10 of cgs units.
AGES = np.array([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10])
PHOTON_RATE = np.array([52.73, 52.76, 52.81, 52.78, 52.69, 52.43, 52.14, 51.82, 51.43, 50.95, 50.64])
LUMINOSITY = np.array([42.54, 42.58, 42.64, 42.70, 42.63, 42.48, 42.34, 42.23, 42.12, 42.02, 41.92])
IONISING = LUMINOSITY - [0.25, 0.27, 0.28, 0.41, 0.42, 0.55, 0.70, 0.91, 1.25, 1.65, 1.88]
WIND_FORCE = np.array([31.83, 31.92, 32.01, 32.05, 32.18, 31.95, 31.71, 31.56, 31.20, 30.95, 30.84])
WIND_POWER_AT_BIRTH = 40.09
PUSH = np.log10(10**WIND_FORCE + 10**LUMINOSITY / LIGHT_SPEED)


@dataclass(frozen=True)
class Snapshots:
    """One moment of each cloud, in cgs units."""

    ionising_luminosity: Array
    photon_rate: Array
    radius: Array
    velocity: Array
    thrust: Array  # the force of the wind or hot bubble on the shell
    generations: Array


@dataclass(frozen=True)
class _Stars:
    """The birth times and masses (clouds, generations) of every cloud's clusters."""

    births: Array
    masses: Array

    def __getitem__(self, clouds: Array) -> _Stars:
        return _Stars(self.births[clouds], self.masses[clouds])

    def output(self, table: Array, time: Array) -> Array:
        each = np.exp(np.interp(time[:, None] - self.births, AGES, np.log(10) * (table - 6)))
        return np.einsum("cg,cg->c", self.masses, each)


def evolve(mass: Array, efficiency: Array, atoms: Array, age: Array, pace: float = 0.1) -> Snapshots:
    """Each cloud at its own age. `atoms` is per cm^3; a step moves a shell by about `pace` radii."""
    found = np.full((6, len(mass)), np.nan)
    clouds, time = np.arange(len(mass)), np.zeros(len(mass))
    stars, gas = _Stars(*np.empty((2, len(mass), 0))), mass
    for generation in range(1, MOST_GENERATIONS + 1):
        formed = efficiency[clouds] * gas
        stars = _Stars(np.column_stack([stars.births, time]), np.column_stack([stars.masses, formed]))
        gas, density, end = gas - formed, MASS_PER_ATOM * atoms[clouds], age[clouds]

        power = stars.output(WIND_FORCE - WIND_FORCE[0] + WIND_POWER_AT_BIRTH, time)
        lifetime = _bubble_lifetime(power, atoms[clouds], gas)
        hot = end - time < lifetime
        radius, velocity, thrust = bubble(power, atoms[clouds], np.minimum(np.maximum(end - time, YOUNGEST), lifetime))
        time, radius, velocity = _coast(
            stars, gas, density, np.minimum(time + lifetime, end), end, radius, velocity, pace
        )

        found[:, clouds] = (
            stars.output(IONISING, end),
            stars.output(PHOTON_RATE, end),
            radius * PARSEC,
            velocity * PARSEC / MYR,
            np.where(hot, thrust / DYNE, stars.output(WIND_FORCE, end)),
            np.full(len(clouds), generation),
        )
        fallen = time < end
        if not fallen.any():
            break
        clouds, time, stars, gas = clouds[fallen], time[fallen], stars[fallen], gas[fallen]
    return Snapshots(*found)


def bubble(power: Array, atoms: Array, age: Array) -> tuple[Array, Array, Array]:
    """Weaver's radius, velocity and force on the shell, for a wind of that power in erg/s."""
    density = MASS_PER_ATOM * atoms
    radius = 0.763 * (power * DYNE * MYR / PARSEC * age**3 / density) ** 0.2
    return radius, 0.6 * radius / age, 4 * np.pi * radius**2 * 0.28 * density * (radius / age) ** 2


def _bubble_lifetime(power: Array, atoms: Array, gas: Array) -> Array:
    cooling = 16 * (power / 1e38) ** (3 / 11) * atoms ** (-8 / 11)
    cloud_radius = np.cbrt(3 * gas / (4 * np.pi * MASS_PER_ATOM * atoms))
    return np.minimum(cooling, (cloud_radius / bubble(power, atoms, np.ones(1))[0]) ** (5 / 3))


def _coast(
    stars: _Stars,
    gas: Array,
    density: Array,
    time: Array,
    end: Array,
    radius: Array,
    velocity: Array,
    pace: float,
) -> tuple[Array, Array, Array]:
    """The time, radius and velocity at which each shell reaches `end` or collapses, by the midpoint rule."""
    star_mass = stars.masses.sum(axis=1)
    swept = np.minimum(gas, 4 / 3 * np.pi * density * radius**3)

    def rates(clouds: Array, state: Array) -> tuple[Array, Array]:
        time, radius, momentum = state
        # A falling shell keeps the mass that it has swept up.
        mass = np.clip(4 / 3 * np.pi * density[clouds] * radius**3, swept[clouds], gas[clouds])
        force = DYNE * stars[clouds].output(PUSH, time) - GRAVITY * mass * (star_mass[clouds] + mass / 2) / radius**2
        return np.stack([np.ones_like(time), momentum / mass, force]), mass

    states = np.stack([time, radius, swept * velocity])
    clouds = np.flatnonzero(time < end)
    for _ in range(MOST_STEPS):
        if not len(clouds):
            break
        state = states.take(clouds, axis=1)
        slope, swept[clouds] = rates(clouds, state)
        # Neither coasting nor falling from rest may go far in a step, and nor may the stars' ageing.
        hurry = abs(slope[1]) / state[1] + np.sqrt(abs(slope[2]) / (swept[clouds] * state[1]))
        left = end[clouds] - state[0]
        step = np.minimum(pace / np.maximum(hurry, 0.5), left)
        state += step * rates(clouds, state + step / 2 * slope)[0]
        state[0] = np.where(step == left, end[clouds], state[0])
        states[:, clouds] = state
        clouds = clouds[(step < left) & (state[1] > COLLAPSE_RADIUS)]
    return states[0], states[1], rates(np.arange(len(gas)), states)[0][1]
