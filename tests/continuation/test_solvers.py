import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.signal import find_peaks
from scipy.special import softmax

from backfold.continuation import SOM, MaxEnt, Tikhonov, continue_spectrum
from backfold.continuation.data.misfit import Misfit, simplex_least_squares
from backfold.continuation.solvers.entropy import EntropyPath


@pytest.fixture(scope="module")
def answer(model):
    return continue_spectrum(model.tau, model.g_tau, 1e-4, beta=10, omega=model.omega)


@pytest.mark.parametrize(
    ("method", "limit"),
    [
        ("maxent", 0.15),
        (MaxEnt("classic"), 0.3),
        (MaxEnt("bryan"), 0.4),
        ("tikhonov", 0.15),
        (Tikhonov(order=0), 0.25),
        (SOM(solutions=60), 0.3),
    ],
)
def test_each_solver_fits_the_data_and_finds_both_peaks(model, method, limit):
    repeats = model.in_tau(model.tau) + model.noise((3 if isinstance(method, SOM) else 15, 65))
    found = continue_spectrum(model.tau, repeats, 1e-4, beta=10, omega=model.omega, method=method)
    assert model.distance(found) < limit
    assert found.spectrum.min() >= 0
    np.testing.assert_allclose(np.trapezoid(found.spectrum, found.omega), 1)
    assert 35 < np.median(found.chi2) < 90
    np.testing.assert_allclose(found.chi2, (found.residuals**2).sum(axis=1), rtol=1e-3)
    peaks = find_peaks(np.median(found.spectrum, axis=0), prominence=0.12)[0]
    np.testing.assert_allclose(found.omega[peaks], [-2, 1.5], atol=0.4)
    if isinstance(method, SOM):
        assert np.all((found.low <= found.spectrum) & (found.spectrum <= found.high))
    else:
        assert np.isnan([found.low, found.high]).all()


def test_least_squares_fits_best_and_is_a_sawtooth(model, answer):
    sawtooth = answer.using("least-squares")
    assert sawtooth.chi2 < answer.chi2
    assert model.distance(sawtooth) > 1


def test_som_follows_its_seed(answer):
    first, again, other = (answer.using(SOM(5, 2), seed).spectrum for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_entropy_path_agrees_with_direct_minimisation():
    rng = np.random.default_rng(0)
    matrix, default = 10 * rng.standard_normal((3, 8)), rng.dirichlet(np.ones(8))
    data = matrix @ rng.dirichlet(np.ones(8))

    def objective(logits):
        weights = softmax(logits)
        return ((matrix @ weights - data) ** 2).sum() / 2 + 2 * (weights * np.log(weights / default)).sum()

    path = EntropyPath(Misfit(matrix[None], data[None], np.zeros(1)), default)
    path.move(np.array([2.0]), tolerance=1e-9)
    np.testing.assert_allclose(path.weights[0], softmax(minimize(objective, np.zeros(8)).x), atol=1e-4)
    chi2, slope = path.chi2, path.slope
    path.move(np.array([2.002]), tolerance=1e-9)
    assert (path.chi2 - chi2) / 1e-3 == pytest.approx(slope, rel=0.01)


def test_simplex_least_squares_projects_onto_the_simplex():
    np.testing.assert_allclose(simplex_least_squares(np.eye(3), np.array([0.9, 0.5, -1])), [0.7, 0.3, 0])


def test_a_good_default_model_helps_and_a_zero_in_it_does_not_forbid(model, answer):
    assert model.distance(answer.using(MaxEnt(default_model=model.spectrum))) < 0.02
    assert answer.using(MaxEnt(default_model=model.omega > -1)).chi2 < 100


def test_a_case_gets_the_same_spectrum_alone_and_in_a_batch(model):
    errors = np.array([[1e-4], [1e-2], [1e-4]])
    values = [model.g_tau, model.g_tau + model.noise(65, 1e-2, seed=3), -model.g_tau[::-1]]
    batch = continue_spectrum(model.tau, values, errors, beta=10, omega=model.omega)
    for case in range(3):
        alone = continue_spectrum(model.tau, values[case], errors[case], beta=10, omega=model.omega)
        np.testing.assert_allclose(batch.spectrum[case], alone.spectrum, atol=1e-3)
    np.testing.assert_allclose(batch.spectrum[2], batch.spectrum[0][::-1], atol=1e-3)


@pytest.mark.parametrize("claimed", [1e-6, 1e-5, 5e-4])
def test_the_kink_withstands_wrong_error_bars(model, answer, claimed, recwarn):
    found = continue_spectrum(model.tau, model.g_tau, claimed, beta=10, omega=model.omega)
    assert model.distance(found) < 0.17
    assert ("within the errors" in "".join(str(each.message) for each in recwarn)) == (claimed < 1e-4)


@pytest.mark.parametrize("errors", [1e-12, 1e-7, None])
@pytest.mark.parametrize("method", ["maxent", "tikhonov"])
def test_exact_data_give_an_accurate_spectrum(model, errors, method):
    assert model.distance(continue_spectrum(model.tau, model.in_tau(model.tau), errors, method=method)) < 0.06
