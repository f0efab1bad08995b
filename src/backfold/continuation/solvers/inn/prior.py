"""The spectra that the network expects unless told otherwise."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from backfold.data.arrays import Array

# (omega, count, rng) -> (count, frequencies) spectra, at any scale
type Prior = Callable[[Array, int, Generator], ArrayLike]
type Profile = Callable[[Array, Generator], Array]


def broad_prior(omega: Array, count: int, rng: Generator) -> Array:
    """Peaks, Lorentzians, bands with edges, gaps, and a quasiparticle peak between side bands.

    Each spectrum has its own bandwidth, with features centred within 15% to 75% of the window.
    """
    origin = 0.0 if omega[0] <= 0 <= omega[-1] else omega.mean()
    unit = (omega - origin) / np.abs(omega - origin).max()
    x = (unit / rng.uniform(0.15, 0.75, (count, 1))).astype(np.float32)
    family = rng.choice(len(_FAMILIES), count, p=list(_FAMILIES.values()))
    spectra = np.empty_like(x)
    for index, draw in enumerate(_FAMILIES):
        spectra[family == index] = draw(x[family == index], rng)
    if np.allclose(unit, -unit[::-1]):
        half_filled = rng.random(count) < 0.15
        spectra[half_filled] += spectra[half_filled, ::-1]
    return spectra


def _uniform(rng: Generator, low: Array | float, high: Array | float, x: Array) -> Array:
    """One number for each spectrum."""
    return (low + (high - low) * rng.random((len(x), 1))).astype(np.float32)


def _gaussian(u: Array, rng: Generator) -> Array:
    return np.exp(-np.minimum(u * u, 80) / 2)


def _lorentzian(u: Array, rng: Generator) -> Array:
    return 0.8 / (1 + u * u)


def _band(u: Array, rng: Generator) -> Array:
    """From nearly a box through the semicircle to soft edges, and tilted."""
    inside = np.maximum(1 - u * u / 4, 0)
    return inside ** _uniform(rng, 0.1, 1.5, u) * (1 + _uniform(rng, -0.4, 0.4, u) * np.clip(u, -2, 2))


def _any(u: Array, rng: Generator) -> Array:
    """Any of the profiles, with one flank up to several times as steep as the other."""
    u = u * np.exp(np.sign(u) * _uniform(rng, -1, 1, u) ** 3)
    choice, values = rng.choice(3, len(u), p=[0.5, 0.15, 0.35]), np.empty_like(u)
    for index, profile in enumerate((_gaussian, _lorentzian, _band)):
        values[choice == index] = profile(u[choice == index], rng)
    return values


def _feature(x: Array, rng: Generator, profile: Profile, centre: Array | float, log_width: Array) -> Array:
    width = np.exp(log_width)
    return profile((x - centre) / width, rng) * (_uniform(rng, 0.1, 1, x) / width)


def _mixture(x: Array, rng: Generator, profile: Profile, most: int, narrowest: float) -> Array:
    features, total = rng.integers(1, most + 1, len(x)), np.zeros_like(x)
    for index in range(most):
        part = x[features > index]
        centre, log_width = _uniform(rng, -1, 1, part), _uniform(rng, np.log(narrowest), np.log(0.5), part)
        total[features > index] += _feature(part, rng, profile, centre, log_width)
    return total


def _peaks(x: Array, rng: Generator) -> Array:
    return _mixture(x, rng, _gaussian, most=5, narrowest=0.05)


def _lorentzians(x: Array, rng: Generator) -> Array:
    return _mixture(x, rng, _lorentzian, most=3, narrowest=0.04)


def _bands(x: Array, rng: Generator) -> Array:
    return _mixture(x, rng, _band, most=3, narrowest=0.1)


def _mixed(x: Array, rng: Generator) -> Array:
    return _mixture(x, rng, _any, most=5, narrowest=0.04)


def _gapped(x: Array, rng: Generator) -> Array:
    """A gap around omega = 0; half of them pile weight on their edges, as a superconductor does."""
    gap = np.exp(_uniform(rng, np.log(0.03), np.log(0.5), x))
    beyond = np.abs(x) / gap - 1
    opening = (1 + np.tanh(beyond / _uniform(rng, 0.05, 0.3, x))) / 2
    pile = np.maximum(_uniform(rng, -2, 2, x), 0) / (1 + 4 * np.abs(beyond))
    metal = _feature(x, rng, _any, _uniform(rng, -0.3, 0.3, x), _uniform(rng, np.log(0.3), np.log(0.6), x))
    return metal * opening * (1 + pile)


def _quasiparticle(x: Array, rng: Generator) -> Array:
    """The peak can be as narrow as the mesh allows, which the default mesh ties to the temperature."""
    finest = np.minimum(np.diff(x).min(axis=1, keepdims=True), 0.1)
    log_width = _uniform(rng, np.log(finest), np.log(0.2), x)
    total = _feature(x, rng, _any, _uniform(rng, -1, 1, x) ** 3 * 2 * np.exp(log_width), log_width)
    for side in (-1, 1):
        centre, log_width = side * _uniform(rng, 0.4, 1, x), _uniform(rng, np.log(0.12), np.log(0.45), x)
        total += _feature(x, rng, _any, centre, log_width)
    return total


_FAMILIES = {_peaks: 0.3, _lorentzians: 0.1, _bands: 0.1, _mixed: 0.2, _gapped: 0.1, _quasiparticle: 0.2}
