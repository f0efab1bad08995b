from pathlib import Path

import numpy as np
import pytest
import torch

from backfold import InputError
from backfold.continuation import INN, TrainedINN, broad_prior, continue_spectrum
from backfold.notes import BackfoldWarning

OMEGA, TAU = np.linspace(-5, 5, 41), np.linspace(0, 10, 33)
KERNEL = np.exp(-np.outer(TAU, OMEGA)) / (1 + np.exp(-10 * OMEGA))


def one_peak(omega, count, rng):
    return np.exp(-(((omega - rng.uniform(-2, 2, (count, 1))) / rng.uniform(0.4, 1, (count, 1))) ** 2) / 2)


def observe(spectra, noise=1e-2):
    truth = spectra / np.trapezoid(spectra, OMEGA)[:, None]
    exact = np.trapezoid(KERNEL * truth[:, None], OMEGA)
    return truth, exact + noise * np.random.default_rng(1).standard_normal(exact.shape)


TRUTH, VALUES = observe(one_peak(OMEGA, 200, np.random.default_rng(7)))


def distance(answer, truth=TRUTH):
    return np.trapezoid(np.abs(answer.spectrum - truth), OMEGA).mean()


@pytest.fixture(scope="module")
def answer():
    return continue_spectrum(
        TAU, VALUES, 1e-2, beta=10, omega=OMEGA, norm=1, method=INN(one_peak, effort=0.04, units=48)
    )


def test_on_its_prior_it_beats_maxent_fits_the_data_and_covers_the_truth(answer):
    assert distance(answer) < 0.5 * distance(answer.using("maxent"))
    assert answer.spectrum.min() >= 0
    np.testing.assert_allclose(np.trapezoid(answer.spectrum, OMEGA), 1)
    assert 28 < answer.chi2.mean() < 36
    banded = np.isfinite(answer.low[:, 0])
    assert banded.mean() > 0.9
    assert 0.85 < ((answer.low <= TRUTH) & (answer.high >= TRUTH))[banded].mean() < 0.95


def test_data_outside_the_prior_go_to_maxent_and_get_no_band(answer):
    _, values = observe(np.exp(-(((np.abs(OMEGA[None]) - 2.5) / 0.4) ** 2) / 2) + 0.5 * (np.abs(OMEGA) < 0.3))
    usual = np.isfinite(answer.high[:, 0]).argmax()
    with pytest.warns(BackfoldWarning, match="prior does not explain case 2"):
        both = continue_spectrum(TAU, [VALUES[usual], values[0]], 1e-2, method=answer.method)
    assert np.isnan(both.high[1]).all()
    np.testing.assert_allclose(both.spectrum[1], both.using("maxent").spectrum[1], atol=1e-4)
    np.testing.assert_allclose(both.high[0], answer.high[usual], atol=1e-3)


def test_sharp_lines_get_no_band_even_if_the_prior_holds_them():
    def one_line(omega, count, rng):
        return np.eye(len(omega))[rng.integers(12, 18, count)]

    values = observe(one_line(OMEGA, 5, np.random.default_rng(0)), noise=1e-4)[1]
    with pytest.warns(BackfoldWarning, match="sharp lines in these data"):
        lines = continue_spectrum(TAU, values, 1e-4, omega=OMEGA, method=INN(one_line, effort=0.002, units=12))
    assert np.isnan(lines.high).all()


def test_a_saved_network_gives_the_same_answer_at_any_norm(answer, tmp_path):
    answer.method.save(tmp_path / "network")
    again = continue_spectrum(TAU, 3 * VALUES[:5], 3e-2, norm=3, method=TrainedINN.load(tmp_path / "network"))
    np.testing.assert_allclose(again.spectrum / 3, answer.spectrum[:5], atol=1e-3)
    np.testing.assert_allclose(again.low / 3, answer.low[:5], atol=1e-3)


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_each_format_works(tmp_path, version):
    stored = Path(__file__).with_name(f"network-{version}.safetensors")
    assert distance(continue_spectrum(TAU, VALUES, 1e-2, method=TrainedINN.load(stored))) < 0.2
    (tmp_path / "cut").write_bytes(stored.read_bytes()[:5000])
    with pytest.raises(InputError, match="damaged"):
        TrainedINN.load(tmp_path / "cut")


def test_a_network_refuses_data_that_it_was_not_trained_for(answer):
    network = answer.method
    with pytest.raises(InputError, match="another grid"):
        continue_spectrum(2 * TAU, VALUES[0], 1e-2, method=network)
    with pytest.raises(InputError, match="other frequencies"):
        continue_spectrum(TAU, VALUES[0], 1e-2, omega=2 * OMEGA, method=network)
    with pytest.raises(InputError, match="times the noise"):
        continue_spectrum(TAU, observe(TRUTH[:1], noise=0.03)[1], 0.03, method=network)


def test_training_follows_its_seed_and_leaves_the_global_generator(model):
    state = torch.get_rng_state()
    problem = {"kind": "matsubara", "omega": model.omega, "covariance": 1e-8 * (np.eye(60) + 0.1)}
    first, again = (
        continue_spectrum(model.frequency, model.g_frequency, method=INN(effort=0.002), **problem) for _ in range(2)
    )
    np.testing.assert_array_equal([first.spectrum, first.high], [again.spectrum, again.high])
    assert first.chi2 < 170
    assert torch.equal(state, torch.get_rng_state())


def test_a_prior_of_the_wrong_shape_is_named(answer):
    with pytest.raises(InputError, match=r"\(count, len\(omega\)\)"):
        answer.using(INN(lambda omega, count, rng: np.ones(len(omega))))


@pytest.mark.parametrize("omega", [OMEGA, np.linspace(0, 3, 30), np.sinh(np.linspace(-3, 8, 99)), OMEGA + 20])
def test_the_default_prior_suits_any_mesh(omega):
    spectra = broad_prior(omega, 500, np.random.default_rng(0))
    assert np.all(np.isfinite(spectra) & (spectra >= 0))
    assert spectra.any(axis=1).mean() > 0.8
