from types import SimpleNamespace

import numpy as np
import pytest


def bump(omega, centre, width):
    return np.exp(-(((omega - centre) / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))


@pytest.fixture(scope="session")
def model():
    """Two unequal peaks, with Green's functions by quadrature of the textbook kernels."""
    fine = np.linspace(-8, 8, 3200)

    def spectrum(omega):
        return 0.4 * bump(omega, -2, 0.6) + 0.6 * bump(omega, 1.5, 0.5)

    def integrate(kernel):
        return np.trapezoid(kernel * spectrum(fine), fine)

    def in_tau(tau, beta=10, boson=False):
        decay = np.exp(-np.outer(tau, fine))
        return integrate(decay * fine / -np.expm1(-beta * fine) if boson else decay / (1 + np.exp(-beta * fine)))

    def in_frequency(frequency, boson=False):
        return integrate((-fine if boson else 1) / (1j * frequency[:, None] - fine))

    def noise(shape, size=1e-4, seed=0):
        return size * np.random.default_rng(seed).standard_normal(shape)

    def distance(answer, norm=1):
        """L1 from the truth; the median, if there are several cases."""
        return np.median(np.trapezoid(np.abs(answer.spectrum / norm - spectrum(answer.omega)), answer.omega))

    def correlation(tau, shape="exponential"):
        distances = np.abs(tau[:, None] - tau) / 0.5
        return np.exp(-distances if shape == "exponential" else -(distances**2) / 2) + 1e-10 * np.eye(len(tau))

    tau, frequency = np.linspace(0, 10, 65), (2 * np.arange(60) + 1) * np.pi / 10
    return SimpleNamespace(
        omega=np.linspace(-6, 6, 81),
        tau=tau,
        frequency=frequency,
        g_tau=in_tau(tau) + noise(65),
        g_frequency=in_frequency(frequency) + noise(60) + 1j * noise(60, seed=1),
        spectrum=spectrum,
        in_tau=in_tau,
        in_frequency=in_frequency,
        noise=noise,
        correlation=correlation,
        bump=bump,
        distance=distance,
    )
