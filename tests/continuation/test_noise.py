"""Noise that is correlated, uneven, unknown, or given as raw bins."""

import numpy as np
import pytest
from scipy.signal import find_peaks, lfilter

from backfold import InputError
from backfold.continuation import SOM, continue_spectrum
from backfold.notes import BackfoldWarning

TAU, OMEGA, CASES = np.linspace(0, 10, 101), np.linspace(-6, 6, 121), 24


@pytest.fixture(scope="module")
def metal(model):
    """One broad peak, on which noise that is taken for signal shows as further peaks."""
    truth = model.bump(OMEGA, 0.3, 1)
    return truth, np.trapezoid(np.exp(-np.outer(TAU, OMEGA)) / (1 + np.exp(-10 * OMEGA)) * truth, OMEGA)


def solve(*data, **options):
    return continue_spectrum(TAU, *data, beta=10, omega=OMEGA, **options)


def false_peaks(spectra):
    return np.mean([len(find_peaks(each, prominence=0.05 * each.max())[0]) > 1 for each in spectra])


def correlated(model, shape, size, kind="exponential"):
    return model.noise((*shape, 101), size) @ np.linalg.cholesky(model.correlation(TAU, kind)).T


@pytest.mark.parametrize("kind", ["exponential", "gaussian"])
def test_correlation_is_seen_in_the_residuals(model, metal, kind):
    values = metal[1] + correlated(model, [CASES], 1e-3, kind)
    with pytest.warns(BackfoldWarning, match="not independent"):
        answer = solve(values, 1e-3)
    assert false_peaks(answer.spectrum) <= 0.15
    assert np.abs(answer.spectrum - metal[0]).mean() * 12 < 0.08


def test_independent_noise_is_left_alone(model, metal):
    answer = solve(metal[1] + model.noise((100, 101), 1e-3), 1e-3, method="least-squares")
    assert sum(each is not None for each in answer.problem.measurement.correlations) <= 2


def test_a_covariance_from_few_bins_is_shrunk_and_a_true_one_is_not(model, metal, capsys):
    bins = metal[1] + correlated(model, [CASES, 120], 1e-2)
    answers = [solve(each.mean(axis=0), covariance=np.cov(each.T) / 120) for each in bins]
    assert capsys.readouterr().err.count("shrunk") > 0.8 * CASES
    assert false_peaks([answer.spectrum for answer in answers]) <= 0.15
    assert np.median([answer.chi2 for answer in answers]) < 120
    true = solve(bins.mean(axis=1), covariance=1e-4 * model.correlation(TAU) / 120, method="least-squares")
    assert sum(each.cautious for each in true.problem.measurement.correlations) <= 2


@pytest.mark.parametrize("count", [30, 120])
def test_bins_give_an_honest_chi2_and_a_band(model, metal, count):
    answer = solve(bins=metal[1] + correlated(model, [12, count], 1e-2))
    assert 45 < np.median(answer.chi2) < 125
    assert false_peaks(answer.spectrum) <= 0.25
    # Each case is a repeat of one run, so the band should be as wide as their spread.
    strays = np.quantile(np.abs(answer.spectrum - answer.spectrum.mean(axis=0)), 0.9, axis=0).sum()
    assert 0.6 < np.median((answer.high - answer.spectrum).sum(axis=1)) / strays < 2.5


@pytest.mark.parametrize("method", ["tikhonov", "poles", "least-squares", SOM(10, 5)])
def test_every_solver_has_a_band_from_bins(model, method):
    tau = model.tau[::4]
    bins = model.in_tau(tau) + model.noise((40, 17), 1e-2)
    answer = continue_spectrum(tau, bins=bins, omega=model.omega[::2], method=method)
    assert np.all((answer.low <= answer.spectrum) & (answer.spectrum <= answer.high))
    assert (answer.high > answer.low).any()


@pytest.mark.parametrize("memory", [0, 0.8])
def test_autocorrelation_widens_the_error_bars(model, metal, memory):
    noise = lfilter([np.sqrt(1 - memory**2)], [1, -memory], model.noise((4100, 101), 1e-2), axis=0)[100:]
    errors = solve(bins=metal[1] + noise, method="least-squares").problem.measurement.errors
    assert errors.mean() == pytest.approx(1e-2 * np.sqrt((1 + memory) / (1 - memory) / 4000), rel=0.2)


def test_bins_that_drift_are_named(model, metal):
    bins = metal[1] * np.linspace(0.98, 1.02, 60)[:, None] + model.noise((60, 101), 1e-3)
    with pytest.warns(BackfoldWarning, match="drift"):
        solve(bins=bins, method="least-squares")


def test_complex_bins_and_an_imposed_sum_rule(model):
    noise = model.noise((200, 60), 1e-3) + 1j * model.noise((200, 60), 1e-3, seed=1)
    in_frequency = continue_spectrum(
        model.frequency, bins=model.in_frequency(model.frequency) + noise, kind="matsubara"
    )
    bins = model.in_tau(model.tau) + model.noise((200, 65), 1e-3)
    bins[:, -1] = 1 - bins[:, 0]
    in_tau = continue_spectrum(model.tau, bins=bins)
    assert (in_frequency.points, in_tau.points) == (120, 64)
    assert max(model.distance(in_frequency), model.distance(in_tau)) < 0.2


@pytest.mark.parametrize("shape", [TAU / 10, np.abs(TAU / 5 - 1), np.sin(np.pi * TAU / 10)])
def test_noise_that_varies_50_fold_is_estimated_along_the_grid(model, shape):
    errors = 2e-5 * 50**shape
    values = model.in_tau(TAU) + errors * model.noise((CASES, 101), 1)
    unknown = solve(values)
    assert np.median(np.abs(np.log(unknown.problem.measurement.errors / errors))) < 0.25
    assert model.distance(unknown) < 1.5 * model.distance(solve(values, errors))


@pytest.mark.parametrize(("scatter", "count"), [(1, 8193), (0.03, 1025)])
def test_a_smooth_tail_that_drifts_within_its_error_bars_adds_no_weight(model, scatter, count):
    frequency = (2 * np.arange(count) + 1) * np.pi / 10
    measured = np.arange(count) < 30
    drift = np.where(measured, 0, 1 - frequency[30] / frequency) ** 2 / (1j * frequency)
    noise = scatter * measured * (model.noise(count, 1e-2) + 1j * model.noise(count, 1e-2, seed=1))
    values = 2 + 0.5 / (1j * frequency - 1 + 0j) + 0.5 / (1j * frequency + 1) + drift + noise
    answer = continue_spectrum(frequency, values, 1e-2, kind="matsubara")
    assert (answer.norm, answer.hartree) == (1, pytest.approx(2, abs=0.02))
    assert np.trapezoid(answer.spectrum * (np.abs(answer.omega) < 3), answer.omega) > 0.95


def test_the_highest_frequency_cuts_a_bad_tail(model):
    values = model.g_frequency + 0.05 * (model.frequency > 20)
    answer = continue_spectrum(model.frequency, values, 1e-4, kind="matsubara", max_frequency=20)
    assert answer.points == 64
    assert model.distance(answer) < 0.2


def test_a_smooth_misfit_is_never_taken_for_noise(model):
    values = model.in_tau(TAU) - 0.06 * np.exp(-TAU * 0.3) / (1 + np.exp(-3)) + model.noise(101)
    with pytest.raises(InputError, match="changes sign"):
        solve(values)
    with pytest.warns(BackfoldWarning, match="misfit is smooth"):
        answer = solve(model.in_tau(TAU) - 0.03 * np.exp(-TAU * 0.3) + model.noise(101), 1e-4)
    assert answer.chi2 > 3 * answer.points


def test_a_wild_point_is_named(model):
    with pytest.warns(BackfoldWarning, match="point at 4 is"):
        solve(model.in_tau(TAU) + model.noise(101) + 3e-3 * (TAU == 4), 1e-4)
