from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import expm

import backfold as bf
from backfold.continuation import continue_matrix
from backfold.notes import BackfoldWarning

OMEGA = np.linspace(-6, 6, 121)


def rotated(model, size, phase=0):
    """Bands of their own, seen in a turned basis."""
    turn = np.triu(np.full((size, size), 0.6 * np.exp(1j * phase) if phase else 0.6), 1)
    basis = expm(turn - turn.conj().T)
    bands = [model.bump(OMEGA, centre, 0.6) for centre in np.linspace(-1.5, 1, size)]
    return np.einsum("ik,kw,jk->ijw", basis, bands, basis.conj())


def observe(model, truth, kind):
    if kind == "tau":
        grid, kernel = model.tau, -np.exp(-np.outer(model.tau, OMEGA)) / (1 + np.exp(-10 * OMEGA))
    else:
        grid, kernel = model.frequency, 1 / (1j * model.frequency[:, None] - OMEGA)
    values = np.trapezoid(kernel[:, None, None] * truth, OMEGA)
    noise = model.noise(values.shape)
    return grid, values + (noise + 1j * model.noise(values.shape, seed=1) if np.iscomplexobj(values) else noise)


def error(answer, truth):
    return np.trapezoid(np.abs(answer.spectrum - truth), OMEGA).max()


@pytest.mark.parametrize("kind", ["tau", "matsubara"])
@pytest.mark.parametrize(("size", "phase", "errors"), [(1, 0, 1e-4), (2, 0, None), (3, 0, 1e-4), (2, 0.7, 1e-4)])
def test_the_spectrum_is_right_hermitian_and_positive_semidefinite(model, kind, size, phase, errors):
    truth = rotated(model, size, phase)
    answer = continue_matrix(*observe(model, truth, kind), errors, kind=kind, omega=OMEGA)
    assert error(answer, truth) < 0.1
    np.testing.assert_allclose(answer.spectrum, answer.spectrum.swapaxes(0, 1).conj())
    assert np.linalg.eigvalsh(answer.spectrum.T).min() > -1e-12
    np.testing.assert_allclose(answer.norm, np.eye(size), atol=2e-3)
    assert 0.4 < answer.chi2 / answer.points < 1.5


def test_a_self_energy_keeps_its_matrix_of_constants(model):
    truth, hartree = 2 * rotated(model, 2), np.array([[1.5, -0.4], [-0.4, 0]])
    grid, values = observe(model, truth, "matsubara")
    answer = bf.continuation.continue_matrix(grid, values + hartree, 1e-4, kind="matsubara", omega=OMEGA)
    np.testing.assert_allclose(answer.hartree, hartree, atol=1e-3)
    assert error(answer, truth) < 0.2
    principal = np.trapezoid(truth / (-5.95 - OMEGA), OMEGA)
    np.testing.assert_allclose(answer.green[..., :2].mean(axis=-1), hartree + principal, atol=0.01)


def test_copied_elements_count_once_and_empty_ones_stay_empty(model):
    grid, values = observe(model, rotated(model, 2), "tau")
    blocks = np.zeros((65, 3, 3))
    blocks[:, :2, :2], blocks[:, 2, 2] = np.triu(values) + np.triu(values, 1).mT, -model.g_tau
    answer = continue_matrix(grid, blocks, np.full(65, 1e-4))
    assert answer.points == 4 * 65
    assert 0.65 < answer.chi2 / answer.points < 1.35
    assert np.abs(answer.spectrum[2, :2]).max() < 1e-12


def test_mistakes_are_named(model):
    grid, values = observe(model, rotated(model, 2), "tau")
    mistakes = {
        r"\(points, n, n\)": values.T,
        "differ in sign": values * [[1, 1], [1, -1]],
        "No positive semidefinite": values * [[1, 3], [3, 1]],
        "limit is 10": np.ones((65, 11, 11)),
    }
    for message, wrong in mistakes.items():
        with pytest.raises(bf.InputError, match=message):
            continue_matrix(grid, wrong, 1e-4)


@pytest.mark.parametrize("kind", ["tau", "matsubara"])
def test_one_off_diagonal_element(model, kind):
    truth = rotated(model, 2)
    grid, values = observe(model, truth, kind)
    answer = bf.continue_spectrum(grid, values[:, 0, 1], 1e-4, kind=kind, off_diagonal=True)
    exact = np.interp(answer.omega, OMEGA, truth[0, 1])
    assert np.trapezoid(np.abs(answer.spectrum - exact), answer.omega) < 0.25
    assert abs(answer.norm) < 0.005
    assert answer.chi2 < 1.7 * answer.points


def test_an_off_diagonal_file_without_error_bars_is_refused_or_continued():
    tau, values = np.loadtxt(Path(__file__).with_name("offdiagonal.dat")).T
    with pytest.raises(bf.InputError, match="changes sign"):
        bf.continue_spectrum(tau, values)
    with pytest.warns(BackfoldWarning, match="Assumed G"):
        answer = bf.continue_spectrum(tau, values, off_diagonal=True)
    assert answer.problem.measurement.errors.max() < 3e-4
    assert answer.chi2 < 1.5 * answer.points
    assert np.interp(1, answer.omega, answer.spectrum) < 0 < np.interp(-2, answer.omega, answer.spectrum)
