"""Diffuse light in flat scattering layers, by adding and doubling, for many stacks at once.

Vectors hold the flux in each of a few directions. Matrices are (stacks, directions, directions).
"""

import math
from functools import cache

import numpy as np
from numpy.polynomial import legendre

from backfold.data.arrays import Array

LEAST_DOUBLINGS = 5


def reflect_and_transmit(
    albedo: Array, depth: Array, anisotropy: Array, index: float = 1.0, directions: int = 8
) -> tuple[Array, Array]:
    """Diffuse reflectance and total transmittance (stacks,) of a beam that falls straight on from air.

    The albedo, optical depth and Henyey-Greenstein anisotropy are (layers, stacks), top layer first.
    The layers share one refractive index, and no light comes back from below the last. The specular
    reflection is left out.
    """
    cosines, weights = _quadrature(index, directions)
    identity = np.eye(directions)
    layers = [_layer(*optics, cosines, weights) for optics in zip(albedo, depth, anisotropy, strict=True)]

    # Add each layer on top of those below it.
    below, through = layers[-1]
    for reflection, transmission in layers[-2::-1]:
        downward = np.linalg.solve(identity - reflection @ below, transmission)
        below, through = reflection + transmission @ below @ downward, through @ downward

    surface = _fresnel(cosines, index)
    entering = np.linalg.solve(identity - surface[:, None] * below, (1 - surface[-1]) * identity[:, -1:])
    return (below @ entering)[..., 0] @ (1 - surface), (through @ entering).sum(axis=(1, 2))


def _layer(albedo: Array, depth: Array, anisotropy: Array, cosines: Array, weights: Array) -> tuple[Array, Array]:
    """The reflection and transmission matrices of one uniform layer."""
    count = len(cosines)
    identity = np.eye(count)

    # Delta-M: the forward peak that the directions cannot resolve counts as not scattered at all.
    moments = albedo[:, None] * np.vander(anisotropy, count + 1, increasing=True)
    peak = moments[:, -1:]
    moments, depth = (moments[:, :-1] - peak) / (1 - peak), depth * (1 - peak[:, 0])

    # The diamond rule for a slice errs only in how fast each mode decays, so the slice need not be thin:
    # the grazing modes are damped enough once slices^2 > 3 depth / cosine.
    doublings = np.ceil(np.log2(np.maximum(3 * depth / cosines[0], 4**LEAST_DOUBLINGS)) / 2)
    half_slice = (depth / 2 ** (doublings + 1))[:, None, None]

    # A slice has T + R = (1 - even) / (1 + even) and T - R = (1 - odd) / (1 + odd).
    polynomials = legendre.legvander(cosines, count - 1)
    phase = np.einsum("k,ik,jk,i,j->kij", 2 * np.arange(count) + 1, polynomials, polynomials, weights, 1 / cosines)
    even, odd = (
        half_slice * (identity / cosines - np.tensordot(moments[:, parity::2], phase[parity::2], 1))
        for parity in (0, 1)
    )

    # In these terms, doubling is tanh 2z = 2 tanh z / (1 + tanh^2 z).
    for turn in range(int(doublings.max(initial=0))):
        thin = slice(None) if turn < LEAST_DOUBLINGS else doublings > turn
        factor = 2 * np.linalg.inv(identity + odd[thin] @ even[thin])
        even[thin], odd[thin] = even[thin] @ factor, factor @ odd[thin]

    even, odd = np.linalg.inv(identity + even), np.linalg.inv(identity + odd)
    return even - odd, even + odd - identity


@cache
def _quadrature(index: float, count: int) -> tuple[Array, Array]:
    """Rising direction cosines, the last one 1, and their weights. The critical angle splits the rule."""
    critical = math.sqrt(1 - 1 / index**2)
    trapped = count // 2 if critical else 0
    free = count - trapped

    # Radau's rule: its nodes are the roots of P(n) - P(n-1), of which one is 1.
    nodes = np.sort(legendre.legroots([0] * (free - 1) + [-1, 1]).real)
    weights = (1 + nodes) / (free * legendre.legval(nodes, [0] * (free - 1) + [1])) ** 2
    cosines, weights = critical + (1 - critical) * (nodes + 1) / 2, (1 - critical) * weights / 2
    if trapped:
        nodes, gauss = legendre.leggauss(trapped)
        cosines, weights = np.r_[critical * (nodes + 1) / 2, cosines], np.r_[critical * gauss / 2, weights]
    return cosines, weights


def _fresnel(inside: Array, index: float) -> Array:
    """The unpolarised reflectance of the surface from within, for these direction cosines."""
    outside = np.sqrt(np.maximum(1 - index**2 * (1 - inside**2), 0))
    across = (index * inside - outside) / (index * inside + outside)
    along = (inside - index * outside) / (inside + index * outside)
    return (across**2 + along**2) / 2
