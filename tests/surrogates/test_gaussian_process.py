"""The regression against the textbook's formulas, and the choice of surrogate on small tables."""

import numpy as np
import pytest
import torch
from sklearn.gaussian_process.kernels import RBF, Matern

import backfold as bf
from backfold.learning.rows import Rows
from backfold.surrogates.kernel import Kernel, unwarp, warp
from backfold.surrogates.regression import Regression, group_outputs

QUICK = {"method": bf.NA(), "effort": 0.1}


def smooth(x):
    return np.column_stack([np.sin(3 * x[:, 0]) + x[:, 1] ** 2, x[:, 0] * x[:, 1] + x[:, 2]])


def test_the_kernel_is_scikit_learns_two_plus_a_polynomial():
    kernel, x = Kernel(1, 4), torch.rand(7, 4, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    kernel.hyperparameters.trend.fill_(-30)
    expected = RBF(0.25)(x) + np.exp(-3) * Matern(0.25, nu=2.5)(x) + 1
    np.testing.assert_allclose(kernel(x, x)[0], expected, atol=2e-4)
    np.testing.assert_allclose(kernel.diagonal(x)[0, :, 0], expected.diagonal(), atol=1e-9)


@pytest.mark.parametrize("bend", [-2, 0, 1.5])
def test_a_warp_is_undone(bend):
    t, bend = torch.linspace(0, 1, 9, dtype=torch.float64), torch.tensor(bend, dtype=torch.float64)
    warped, slope = warp(t, bend)
    torch.testing.assert_close(unwarp(warped, bend), (t, 1 / slope))


def test_leaving_out_is_the_same_as_blanking_a_run_and_its_repeats():
    rng = np.random.default_rng(0)
    x = rng.random((20, 3))[[0, 0, *range(1, 20)]]
    y = torch.tensor(smooth(x) + 0.01 * rng.standard_normal((21, 2))).float()
    y[5, 0], x, group = torch.nan, torch.tensor(x).float(), torch.arange(2)
    whole = Regression.of(Rows(x, y), group).learn(10, 100).condition()
    mean, variance = whole.leave_out(slice(0, 4))
    for rows in [0, 1], [3]:
        rest = Regression.of(Rows(x, y.index_fill(0, torch.tensor(rows), torch.nan)), group, like=whole)
        rest.y_ends = whole.y_ends
        rest.condition().amplitude = whole.amplitude
        torch.testing.assert_close(rest(x[rows]), mean[rows], atol=2e-3, rtol=0)
        torch.testing.assert_close(torch.add(*rest.variances(x[rows])), variance[rows], atol=0, rtol=0.02)


def test_outputs_that_move_together_share_a_group():
    sources = torch.randn(600, 4, generator=torch.Generator().manual_seed(0))
    group = group_outputs(sources.repeat(1, 5) * torch.linspace(-3, 2, 20))
    assert len(set(group[:4].tolist())) == 4 and group.equal(group[:4].repeat(5))


def test_forty_runs_of_a_smooth_function_are_within_a_percent():
    x, fresh = np.split(np.random.default_rng(0).random((540, 3)), [40])
    model = bf.fit(x, smooth(x), bf.NA())
    assert (model.quality.surrogate, model.quality.held_out, model.quality.would_help) == ("gp", 40, "runs")
    assert np.sqrt(np.square((model.predict(fresh) - smooth(fresh)) / smooth(fresh).std(0)).mean()) < 0.01
    np.testing.assert_allclose(model.predict(x), smooth(x), atol=1e-3)


@pytest.mark.parametrize(("runs", "kind"), [(150, "gp"), (1000, "network")])
def test_noise_is_told_from_the_models_own_error(runs, kind):
    rng = np.random.default_rng(0)
    x = rng.random((runs, 3))
    y = smooth(x)
    quality = bf.fit(x, y + 0.1 * y.std(0) * rng.standard_normal(y.shape), bf.NA(), effort=0.3, surrogate=kind).quality
    assert quality.noise == pytest.approx(0.1, rel=0.25)
    assert quality.model_error < 0.07 and "Noise in the runs is about" in str(quality)


@pytest.mark.parametrize("seed", range(3))
def test_a_small_noisy_table_is_not_threaded_through(seed):
    rng = np.random.default_rng(seed)
    x = rng.random((80, 4))
    y = np.tanh(4 * x[:, 0] * x[:, 1] - x[:, 2]) + 0.2 * x[:, 3]
    quality = bf.fit(x, y + 0.05 * y.std() * rng.standard_normal(80), bf.NA(), effort=0.4, surrogate="gp").quality
    assert quality.noise == pytest.approx(0.05, rel=0.5)


def test_a_run_entered_twice_does_not_flatter_the_error():
    x = np.random.default_rng(0).random((20, 3))
    once, twice = (bf.fit(rows, smooth(rows), **QUICK).quality.relative_error for rows in (x, x.repeat(2, 0)))
    assert twice > once / 4


def test_five_runs_of_two_parameters_and_a_long_spectrum_are_enough():
    x = np.array([[0, 0], [1, 0], [0, 1], [1, 1], [0.4, 0.5]])
    grid = np.linspace(0, 1, 600)
    model = bf.fit(x, x[:, :1] * grid + x[:, 1:] * (1 - grid), steps={"*": 0}, **QUICK)
    np.testing.assert_allclose(model.solve(0.6 * grid + 0.3 * (1 - grid)).x[0, 0], [0.6, 0.3], atol=0.15)


def test_too_many_runs_for_a_process_are_refused():
    x = np.random.default_rng(0).random(6000)
    with pytest.raises(bf.InputError, match="at most 5,000 runs"):
        bf.fit(x, x, surrogate="gp")
    with pytest.raises(bf.InputError, match="auto, gp, network"):
        bf.fit(x, x, surrogate="forest")


def test_the_users_own_torch_settings_do_no_harm(tmp_path):
    x = np.random.default_rng(0).random((30, 3))
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            bf.fit(x, smooth(x), **QUICK).save(tmp_path / "m")
            designs = bf.load(tmp_path / "m").solve([1.0, 0.8])
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_allclose(smooth(designs.x[0])[0], [1.0, 0.8], atol=0.1)
