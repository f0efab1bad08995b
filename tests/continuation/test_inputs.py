import numpy as np
import pytest
from scipy.special import expit

import backfold as bf
from backfold.continuation import continue_spectrum


def test_everything_but_the_data_can_be_left_out(model, capsys):
    answer = bf.continue_spectrum(model.tau, -model.g_tau)
    assert (answer.beta, answer.norm) == (10, 1)
    assert model.distance(answer) < 0.15
    assert answer.problem.measurement.errors == pytest.approx(1e-4, rel=0.25)
    notes = capsys.readouterr().err
    assert all(word in notes for word in ("sign convention", "No error bars", "beta = 10", "lies between"))


@pytest.mark.parametrize(
    "tau",
    [np.arange(64) * 10 / 64, (np.arange(50) + 0.5) / 5, 5 - 5 * np.cos(np.linspace(np.pi, 0, 50))],
    ids=["beta missing", "bin centres", "uneven and falling"],
)
def test_beta_follows_from_any_tau_grid(model, tau):
    answer = continue_spectrum(tau, model.in_tau(tau) + model.noise(len(tau)), 1e-4)
    assert answer.beta == pytest.approx(10)
    assert model.distance(answer) < 0.17


def test_a_grid_printed_to_few_digits_gives_the_same_spectrum(model):
    for kind, grid, values in ("tau", model.tau, model.g_tau), ("matsubara", model.frequency, model.g_frequency):
        exact, rounded = (
            continue_spectrum(each, values, 1e-4, kind=kind, omega=model.omega) for each in (grid, grid.round(3))
        )
        np.testing.assert_allclose(rounded.spectrum, exact.spectrum, atol=0.005)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("points", [slice(None), [1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 35, 45, 59]])
def test_matsubara_data(model, sign, points):
    answer = continue_spectrum(model.frequency[points], sign * model.g_frequency[points], 1e-4, kind="matsubara")
    assert (answer.beta, answer.norm) == (pytest.approx(10), 1)
    assert model.distance(answer) < 0.25


@pytest.mark.parametrize(("size", "constant"), [(1, 0), (0.8, 0), (0.5, -0.3)])
def test_weight_beyond_the_last_frequency_is_told_from_a_self_energy(model, size, constant, capsys):
    """The Green's function stops at omega_n = 0.6, short of both peaks; the self-energies reach 37."""
    frequency = model.frequency[:10] / 10 if size == 1 else model.frequency
    values = constant + size * model.in_frequency(frequency) + model.noise(len(frequency), 1e-5)
    answer = continue_spectrum(frequency, values, 1e-5, kind="matsubara")
    assert answer.norm == pytest.approx(size, rel=1e-3)
    assert answer.chi2 < 1.5 * answer.points
    notes = capsys.readouterr().err
    assert ("Hartree" in notes, "resolves little" in notes) == (constant != 0, size == 1)


@pytest.mark.parametrize("method", ["maxent", "poles"])
def test_three_points_are_enough_to_run(model, method):
    answer = continue_spectrum(model.frequency[:3], model.g_frequency[:3], 1e-4, kind="matsubara", method=method)
    assert answer.points == 6
    assert np.trapezoid(answer.spectrum, answer.omega) == pytest.approx(answer.norm)


def test_indices_and_negative_frequencies_change_nothing(model):
    options = {"kind": "matsubara", "omega": model.omega}
    plain = continue_spectrum(model.frequency, model.g_frequency, 1e-4, **options)
    values = np.concatenate([model.g_frequency[::-1].conj(), model.g_frequency])
    both = continue_spectrum(np.arange(-60, 60), values, 1e-4, beta=10, statistics="fermion", **options)
    np.testing.assert_allclose(both.spectrum, plain.spectrum, atol=1e-5)


@pytest.mark.parametrize("omega", [None, np.linspace(0, 6, 61)])
def test_im_g_alone_gives_the_even_part(model, omega):
    answer = continue_spectrum(model.frequency, model.g_frequency.imag, 1e-4, kind="matsubara", omega=omega)
    even = (model.spectrum(answer.omega) + model.spectrum(-answer.omega)) / 2
    assert np.trapezoid(np.abs(answer.spectrum - even), answer.omega) < 0.12


def test_a_self_energy_loses_its_hartree_term_and_keeps_its_norm(model, capsys):
    answer = continue_spectrum(model.frequency, 2.5 + 4 * model.g_frequency, 4e-4, kind="matsubara")
    assert answer.norm == pytest.approx(4, rel=0.005)
    assert model.distance(answer, norm=4) < 0.2
    assert answer.hartree == pytest.approx(2.5, abs=1e-3)
    assert "Hartree term" in capsys.readouterr().err


@pytest.mark.parametrize("errors", [1e-4, None])
def test_an_analytic_tail_does_not_outvote_the_measured_frequencies(model, errors):
    frequency = (2 * np.arange(1000) + 1) * np.pi / 10
    values = np.concatenate([model.g_frequency, 1.02 / (1j * frequency[60:])])
    answer = continue_spectrum(frequency, values, errors, kind="matsubara")
    assert 100 <= answer.points <= 120
    assert answer.norm == 1
    assert model.distance(answer) < 0.2


def test_bosons(model):
    frequency = 2 * np.pi * np.arange(60) / 10
    values = 3 * model.in_frequency(frequency, boson=True) + model.noise(60) + 1j * model.noise(60, seed=1)
    in_frequency = continue_spectrum(frequency, values, 1e-4, kind="matsubara")
    in_tau = continue_spectrum(
        model.tau, 3 * model.in_tau(model.tau, boson=True) + model.noise(65), 1e-4, statistics="boson"
    )
    for answer in in_frequency, in_tau:
        assert answer.norm == pytest.approx(3, rel=0.005)
        assert model.distance(answer, norm=3) < 0.15
    half = continue_spectrum(frequency, values.real, 1e-4, kind="matsubara", omega=np.linspace(0, 6, 61))
    even = 1.5 * (model.spectrum(half.omega) + model.spectrum(-half.omega))
    assert np.trapezoid(np.abs(half.spectrum - even), half.omega) < 0.15


def test_a_narrow_peak_at_beta_1000():
    """A Gaussian of width 0.01 holds a fifth of the weight, on a semicircle of half-width 2."""
    fine = np.sinh(np.linspace(-6, 6, 4000)) / 100
    peak = 0.2 * np.exp(-((fine / 0.01) ** 2) / 2) / (0.01 * np.sqrt(2 * np.pi))
    truth = peak + 0.8 * np.sqrt(np.maximum(4 - fine**2, 0)) / (2 * np.pi)
    tau = 1000 * np.concatenate([[0], expit(np.linspace(-10, 10, 100)), [1]])
    values = np.trapezoid(np.exp(-np.outer(tau, fine) - np.logaddexp(0, -1000 * fine)) * truth, fine)
    answer = continue_spectrum(tau, values + 1e-5 * np.random.default_rng(0).standard_normal(102), 1e-5)
    assert np.trapezoid(np.abs(np.interp(fine, answer.omega, answer.spectrum) - truth), fine) < 0.1
    assert answer.spectrum.max() == pytest.approx(truth.max(), rel=0.1)


@pytest.mark.parametrize(("energy", "size"), [(1000, 1), (1, 1e-9), (1e-3, 1e6)])
def test_units_do_not_matter(model, energy, size):
    # A norm of 1 is known exactly, and any other is measured, so each is compared with its own kind.
    norm = 1 if size == 1 else 3
    plain = continue_spectrum(model.tau, norm * model.g_tau, norm * 1e-4)
    scaled = continue_spectrum(model.tau / energy, size * model.g_tau, size * 1e-4)
    np.testing.assert_allclose(scaled.omega / energy, plain.omega, atol=1e-9)
    np.testing.assert_allclose(scaled.spectrum * energy / size, plain.spectrum / norm, atol=1e-4)


def test_a_covariance_gives_the_generalised_chi2(model):
    covariance = 1e-8 * np.exp(-np.abs(model.tau[:, None] - model.tau))
    values = model.in_tau(model.tau) + np.linalg.cholesky(covariance) @ model.noise(65, 1)
    answer = continue_spectrum(model.tau, values, covariance=covariance)
    residual = 1e-4 * answer.residuals
    assert answer.chi2 == pytest.approx(residual @ np.linalg.solve(covariance, residual), rel=1e-3)
    assert 35 < answer.chi2 < 90
    assert model.distance(answer) < 0.25
    np.testing.assert_array_equal(continue_spectrum(model.tau, values, covariance).spectrum, answer.spectrum)


def test_an_imposed_sum_rule_makes_a_singular_covariance_or_zero_error_bars(model):
    bins = model.in_tau(model.tau) + model.noise((2000, 65), 4e-3)
    bins[:, -1] = 1 - bins[:, 0]
    answer = continue_spectrum(model.tau, bins.mean(axis=0), covariance=np.cov(bins.T) / 2000)
    assert answer.points == 64
    assert model.distance(answer) < 0.17
    errors = np.concatenate([[0], np.full(63, 1e-4), [0]])
    assert model.distance(continue_spectrum(model.tau, model.g_tau, errors)) < 0.15


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": np.ones(64)}, r"\(cases, points\)"),
        ({"values": np.append(np.ones(64), np.nan)}, "Entry 65 of the values"),
        ({"values": np.zeros(65)}, "no spectral weight"),
        ({"values": ["a"] * 65}, "real numbers"),
        ({"values": np.sin(np.linspace(0, np.pi, 65))}, "No positive spectrum"),
        ({"grid": np.ones(65)}, "twice"),
        ({"grid": np.linspace(-5, 5, 65)}, "from 0 to beta"),
        ({"grid": np.arange(60_000), "values": np.ones(60_000)}, "20,000"),
        ({"errors": -1}, "negative"),
        ({"errors": np.ones(3)}, "do not match"),
        ({"covariance": np.eye(65)}, "not both"),
        ({"errors": None, "covariance": np.tri(65)}, "symmetric"),
        ({"errors": None, "covariance": 2 * np.eye(65) - 1}, "negative eigenvalues"),
        ({"beta": 5}, "past beta"),
        ({"beta": 0}, "positive number"),
        ({"norm": 3}, "No positive spectrum"),
        ({"omega": np.linspace(1, -1, 50)}, "rising order"),
        ({"omega": np.linspace(-0.5, 0.5, 50)}, "window"),
        ({"kind": "matsubara", "grid": np.linspace(0.1, 10, 65)}, "not the Matsubara frequencies"),
        ({"kind": "matsubara", "grid": np.arange(65)}, "indices"),
        ({"kind": "matsubara", "grid": 2 * np.arange(65) + 1}, "give beta"),
        ({"kind": "matsubara", "grid": np.arange(1, 66), "beta": 10, "statistics": "fermion"}, "start at 1"),
        ({"first_index": 2}, "0 or 1"),
        ({"values": np.exp(1j * np.linspace(0, 1, 65))}, "is real"),
        ({"values": None}, "values or their raw bins"),
        ({"values": None, "bins": np.ones((20, 65))}, "their own noise"),
        ({"values": None, "errors": None, "bins": np.ones((20, 65))}, "all the same"),
        ({"values": None, "errors": None, "bins": np.ones((65, 20))}, r"\(bins, points\)"),
        ({"labels": [1, 2]}, "2 labels for 1"),
        ({"off_diagonal": True, "norm": 1}, "leave out the norm"),
        ({"kind": "time"}, "choose from tau"),
        ({"method": "pade"}, "choose from maxent"),
    ],
)
def test_mistakes_are_named(model, change, message):
    with pytest.raises(bf.InputError, match=message):
        continue_spectrum(**{"grid": model.tau, "values": model.g_tau, "errors": 1e-4} | change)


def test_matsubara_data_are_not_taken_for_imaginary_times(model):
    with pytest.raises(bf.InputError, match="kind to matsubara"):
        continue_spectrum(model.frequency, model.g_frequency.imag, 1e-4)
