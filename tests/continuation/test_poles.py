import numpy as np
import pytest

from backfold import InputError
from backfold.continuation import Poles, continue_spectrum
from backfold.notes import BackfoldWarning

BETA = 20
FREQUENCY = (2 * np.arange(100) + 1) * np.pi / BETA


def lines(z, poles, residues):
    return (np.asarray(residues) / (z[:, None] - np.asarray(poles))).sum(axis=1)


def solve(values, errors=None, frequency=FREQUENCY, method="poles"):
    return continue_spectrum(frequency, values, errors, kind="matsubara", method=method)


@pytest.mark.parametrize("seed", range(2))
def test_seven_exact_poles(seed):
    rng = np.random.default_rng(seed)
    poles, residues = np.linspace(-3, 3, 7) + rng.uniform(-0.3, 0.3, 7), rng.dirichlet(np.full(7, 5))
    answer = solve(lines(1j * FREQUENCY, poles, residues))
    np.testing.assert_allclose([answer.poles, answer.residues], [poles, residues], rtol=0, atol=1e-8)
    assert np.trapezoid(answer.spectrum, answer.omega) == pytest.approx(1)


def test_lines_from_times_bosons_a_self_energy_and_im_g_alone():
    poles, residues, tau = np.array([-1.3, 0.4, 2.1]), np.array([0.2, 0.5, 0.3]), np.linspace(0, BETA, 81)
    even = 2 * np.arange(60) * np.pi / BETA
    sigma = solve(1.5 + lines(1j * FREQUENCY, poles, residues))
    in_tau = continue_spectrum(
        tau, np.exp(-np.outer(tau, poles)) / (1 + np.exp(-BETA * poles)) @ residues, method="poles"
    )
    for answer in sigma, in_tau, solve(lines(1j * even, poles, -poles * residues), frequency=even):
        np.testing.assert_allclose([answer.poles, answer.residues], [poles, residues], rtol=0, atol=1e-8)
    assert sigma.hartree == pytest.approx(1.5, abs=1e-9)
    mirrored = solve(lines(1j * FREQUENCY, poles, residues).imag)
    np.testing.assert_allclose(mirrored.poles, np.sort([*poles, *-poles]), atol=1e-8)


def test_noisy_lines_are_placed_and_the_default_points_to_poles(model):
    values = (
        lines(1j * FREQUENCY, [-1, 0.3, 1.5], [0.3, 0.3, 0.4]) + model.noise(100, 1e-5) + 1j * model.noise(100, 1e-5, 1)
    )
    with pytest.warns(BackfoldWarning, match="method poles"):
        answer = solve(values, 1e-5, method="maxent").using("poles")
    np.testing.assert_allclose(answer.poles[np.abs(answer.residues) > 0.01], [-1, 0.3, 1.5], atol=0.01)
    assert answer.chi2 < 1.4 * answer.points


def test_exact_peaks_come_back_as_damped_poles():
    poles = np.array([-2 - 0.5j, 0.5 - 0.05j])
    answer = solve(lines(1j * FREQUENCY, poles, [0.3, 0.7]))
    np.testing.assert_allclose([answer.poles, answer.residues], [poles, [0.3, 0.7]], atol=1e-8)
    np.testing.assert_allclose(answer.green, lines(answer.omega, poles, [0.3, 0.7]), rtol=0.1, atol=0.03)


def test_an_exact_band_is_causal_and_accurate():
    z = 1j * FREQUENCY
    answer = solve((z - np.sqrt(z - 2) * np.sqrt(z + 2)) / 2)
    truth = np.sqrt(np.maximum(4 - answer.omega**2, 0)) / (2 * np.pi)
    assert np.trapezoid(np.abs(answer.spectrum - truth), answer.omega) < 0.015
    assert (answer.poles.imag < 0).all() and answer.spectrum.min() >= 0


def test_lines_that_stand_in_for_a_continuum_say_so(model):
    with pytest.warns(BackfoldWarning, match="continuum"):
        continue_spectrum(model.tau, model.g_tau, 1e-4, method="poles")
    with pytest.raises(InputError, match="Matsubara"):
        continue_spectrum(model.tau, model.g_tau, 1e-4, method=Poles(damped=True))


def test_cases_with_fewer_poles_are_padded_and_other_solvers_have_none():
    answer = solve([lines(1j * FREQUENCY, [1], [1]), lines(1j * FREQUENCY, [-1, 2], [0.5, 0.5])])
    np.testing.assert_allclose(answer.poles, [[1, np.nan], [-1, 2]])
    assert answer.using("least-squares").poles.shape == (2, 0)
