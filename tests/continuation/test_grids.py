"""Grids that count, stop short, or hide a symmetry: the answer is right, or it is a question."""

import numpy as np
import pytest

from backfold import InputError
from backfold.continuation import continue_spectrum
from backfold.notes import BackfoldWarning


def even_part(model, omega):
    return (model.spectrum(omega) + model.spectrum(-omega)) / 2


def even_data(model, boson=False):
    values = model.in_tau(model.tau, boson=boson)
    return (values + values[::-1]) / 2 + model.noise(65)


@pytest.mark.parametrize(
    ("grid", "options"),
    [
        (np.arange(1, 61), {"beta": 10, "statistics": "fermion", "first_index": 1}),
        (2 * np.arange(60) + 1, {"beta": 10}),
        (1j * (2 * np.arange(60) + 1) * np.pi / 10, {}),
    ],
    ids=["from 1", "odd integers", "imaginary"],
)
def test_matsubara_grids_give_one_spectrum(model, grid, options):
    plain = continue_spectrum(model.frequency, model.g_frequency, 1e-4, kind="matsubara")
    answer = continue_spectrum(grid, model.g_frequency, 1e-4, kind="matsubara", **options)
    np.testing.assert_allclose(answer.spectrum, plain.spectrum, atol=1e-4)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("points", [slice(None), slice(-1)], ids=["to beta", "beta missing"])
@pytest.mark.parametrize("beta", [10, 100])
def test_slice_numbers_become_times(model, first, points, beta):
    values = model.g_tau[points]
    answer = continue_spectrum(first + np.arange(len(values)), values, 1e-4, beta=beta)
    np.testing.assert_allclose(answer.problem.measurement.axis.grid, model.tau[points] * beta / 10)


def test_slices_that_no_sum_rule_can_place_are_a_question(model):
    with pytest.raises(InputError, match="Which slices"):
        continue_spectrum(np.arange(65), 3 * model.g_tau, 3e-4, beta=10)


@pytest.mark.parametrize("points", [slice(None), slice(1, None), slice(-1), slice(1, -1)])
@pytest.mark.parametrize(("norm", "unit"), [(1, 1), (0.5, 1), (3, 1), (1, 1.3579246)])
def test_beta_and_the_norm_are_right_whichever_end_is_missing(model, points, norm, unit):
    answer = continue_spectrum(unit * model.tau[points], norm * model.g_tau[points], norm * 1e-4)
    assert answer.beta == pytest.approx(10 * unit)
    assert answer.norm == pytest.approx(norm, rel=0.01)


def test_a_beta_that_nothing_confirms_is_a_question(model):
    with pytest.raises(InputError, match="whether beta is"):
        continue_spectrum(1.3579246 * model.tau, 3 * model.g_tau, 3e-4)


@pytest.mark.parametrize(("statistics", "symmetric"), [("boson", None), ("fermion", True)])
def test_data_up_to_half_of_beta_are_mirrored(model, statistics, symmetric):
    values = even_data(model, boson=statistics == "boson")[:33]
    answer = continue_spectrum(model.tau[:33], values, 1e-4, beta=10, statistics=statistics, symmetric=symmetric)
    assert np.trapezoid(np.abs(answer.spectrum - even_part(model, answer.omega)), answer.omega) < 0.2


@pytest.mark.parametrize(("beta", "question"), [(10, "Is it even"), (None, "up to beta / 2")])
def test_half_of_the_times_of_fermions_are_a_question(model, beta, question):
    with pytest.raises(InputError, match=question):
        continue_spectrum(model.tau[:33], even_data(model)[:33], 1e-4, beta=beta)


@pytest.mark.parametrize("points", [slice(None), slice(-1)])
def test_a_susceptibility_is_not_silently_taken_for_fermions(model, points):
    data = model.tau[points], even_data(model, boson=True)[points], 1e-4
    with pytest.warns(BackfoldWarning, match="like a susceptibility"):
        assert continue_spectrum(*data).beta == pytest.approx(10)
    unround = continue_spectrum(1.3579246 * data[0], *data[1:], statistics="boson")
    assert unround.beta == pytest.approx(13.579246)


def test_im_g_alone_is_not_silently_symmetrised(model, recwarn):
    data = model.frequency, model.g_frequency.imag, 1e-4
    continue_spectrum(*data, kind="matsubara", symmetric=True)
    assert not [each for each in recwarn if "even part" in str(each.message)]
    with pytest.warns(BackfoldWarning, match="only the even part"):
        continue_spectrum(*data, kind="matsubara")


@pytest.mark.parametrize("imaginary", [0, 1e-4])
def test_a_real_g_of_complex_type_is_read(model, imaginary):
    answer = continue_spectrum(model.tau + 0j, model.g_tau + 1j * model.noise(65, imaginary, seed=2), 1e-4 + 0j)
    np.testing.assert_array_equal(answer.spectrum, continue_spectrum(model.tau, model.g_tau, 1e-4).spectrum)
