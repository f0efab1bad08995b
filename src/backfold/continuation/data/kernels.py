"""The kernels K of G = integral of K(omega) A(omega), in forms that cannot overflow.

For bosons the unknown is A(omega) / omega, which is never negative.
"""

import numpy as np

from backfold.data.arrays import Array


def fermion_tau(tau: Array, omega: Array, beta: float) -> Array:
    """exp(-tau w) / (1 + exp(-beta w))"""
    return _decay(tau, omega, beta) / (1 + np.exp(-beta * np.abs(omega)))


def boson_tau(tau: Array, omega: Array, beta: float) -> Array:
    """w exp(-tau w) / (1 - exp(-beta w)), which is 1 / beta at w = 0"""
    size = np.maximum(beta * np.abs(omega), 1e-100)
    return _decay(tau, omega, beta) * size / (-beta * np.expm1(-size))


def fermion_matsubara(frequency: Array, omega: Array, beta: float) -> Array:
    """1 / (i w_n - w)"""
    return 1 / (1j * frequency[:, None] - omega)


def boson_matsubara(frequency: Array, omega: Array, beta: float) -> Array:
    """w / (w - i v_n), which is 1 at w = v_n = 0"""
    gap = omega - 1j * frequency[:, None]
    return np.divide(omega, gap, out=np.ones_like(gap), where=gap != 0)


def _decay(tau: Array, omega: Array, beta: float) -> Array:
    """Positive frequencies decay from tau = 0 and negative ones from tau = beta."""
    elapsed = np.where(omega >= 0, tau[:, None], beta - tau[:, None])
    return np.exp(-elapsed * np.abs(omega))


KERNELS = {
    ("fermion", "tau"): fermion_tau,
    ("boson", "tau"): boson_tau,
    ("fermion", "matsubara"): fermion_matsubara,
    ("boson", "matsubara"): boson_matsubara,
}
