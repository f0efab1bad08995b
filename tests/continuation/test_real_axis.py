"""The complex function, against closed forms."""

import numpy as np
import pytest
from scipy.special import wofz

from backfold.continuation import continue_spectrum
from backfold.continuation.data.axis import Axis
from backfold.continuation.real_axis import retarded


def gaussian_green(z, centre=0, width=1):
    return -1j * np.sqrt(np.pi / 2) / width * wofz((z - centre) / (width * np.sqrt(2)))


@pytest.mark.parametrize("omega", [np.linspace(-7, 8, 600), np.sinh(np.linspace(-2.7, 2.8, 600))])
def test_kramers_kronig_of_a_gaussian(model, omega):
    found = retarded(Axis("tau", "fermion", 10, model.tau), omega, model.bump(omega, 0.5, 1))
    np.testing.assert_allclose(found, gaussian_green(omega, 0.5), atol=2e-4)


@pytest.mark.parametrize("omega", [np.linspace(-7, 7, 601), np.linspace(0, 7, 301)])
def test_bosons_give_the_susceptibility_also_from_half_of_the_axis(model, omega):
    found = retarded(Axis("tau", "boson", 10, model.tau), omega, model.bump(omega, 0, 1))
    np.testing.assert_allclose(found, 1 - omega * gaussian_green(omega), atol=2e-4)


@pytest.mark.parametrize("method", ["maxent", "poles"])
def test_a_self_energy_comes_back_with_its_hartree_term(model, method):
    values = 2.5 + 3 * gaussian_green(1j * model.frequency, 0.5) + model.noise(60, 1e-6) + 1j * model.noise(60, 1e-6, 1)
    answer = continue_spectrum(model.frequency, values, 1e-6, kind="matsubara", method=method)
    assert answer.hartree == pytest.approx(2.5, abs=1e-4)
    np.testing.assert_allclose(answer.green, 2.5 + 3 * gaussian_green(answer.omega, 0.5), atol=0.1)
    assert answer.green.imag.max() <= 0
    assert (answer.to_frame().hartree == answer.hartree).all()


@pytest.mark.parametrize("beta", [10, 100])
def test_re_g_of_a_semicircle_is_within_1_percent_away_from_its_edges(model, beta):
    z = 1j * (2 * np.arange(100) + 1) * np.pi / beta
    values = (z - np.sqrt(z - 2) * np.sqrt(z + 2)) / 2 + model.noise(100, 1e-5) + 1j * model.noise(100, 1e-5, 1)
    answer = continue_spectrum(z, values, 1e-5, kind="matsubara")
    exact = (answer.omega - np.sign(answer.omega) * np.sqrt(np.maximum(answer.omega**2 - 4, 0))) / 2
    assert np.abs(answer.green.real - exact)[np.abs(np.abs(answer.omega) - 2) > 0.3].max() < 0.01


def test_either_sign_of_g_tau_gives_the_retarded_function(model):
    answer = continue_spectrum(model.tau, [model.g_tau, -model.g_tau], 1e-4)
    np.testing.assert_allclose(answer.green[0], answer.green[1], atol=1e-6)
    np.testing.assert_allclose(answer.green.imag, -np.pi * answer.spectrum)
    assert not answer.hartree.any()
