import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import simpson

from backfold.continuation.data.kernels import boson_matsubara, boson_tau, fermion_matsubara, fermion_tau


@pytest.mark.parametrize(
    ("in_tau", "in_frequency", "offset", "sign"),
    [(fermion_tau, fermion_matsubara, 1, -1), (boson_tau, boson_matsubara, 0, 1)],
)
def test_the_matsubara_kernel_is_the_fourier_transform_of_the_tau_kernel(in_tau, in_frequency, offset, sign):
    beta, omega, tau = 3, np.array([-2, -0.1, 0, 0.7]), np.linspace(0, 3, 2001)
    frequency = (2 * np.arange(4) + offset) * np.pi / beta
    waves = np.exp(1j * np.outer(frequency, tau))[:, :, None]
    transform = simpson(waves * in_tau(tau, omega, beta), x=tau, axis=1)
    np.testing.assert_allclose(sign * transform, in_frequency(frequency, omega, beta), atol=1e-8)


@given(beta=st.floats(1e-3, 1e6), energy=st.floats(-1e3, 1e3))
def test_sum_rules_hold_without_overflow(beta, energy):
    ends, omega = np.array([0, beta]), np.array([energy])
    assert fermion_tau(ends, omega, beta).sum() == pytest.approx(1)
    start, end = boson_tau(ends, omega, beta)[:, 0]
    assert start - end == pytest.approx(energy, abs=1e-9)
