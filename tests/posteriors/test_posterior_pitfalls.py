"""Faults that users of similar tools report, for every method that draws."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import backfold as bf


@pytest.fixture(params=["cinn", *(pytest.param(name, marks=pytest.mark.slow) for name in ("mdn", "inn", "cvae"))])
def method(request):
    return request.param


@pytest.fixture(scope="module")
def square(bench):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 4000)
    return bench(x, rng.normal(x**2, 0.03), effort=0.15)


@pytest.fixture(scope="module")
def edge(bench):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.random(2000), [0, 1] * 20])
    return bench(x, rng.normal(x, 0.05), effort=0.05)


@pytest.mark.parametrize("settings", [{"refine": 0}, {}, {"noise": 0.05}], ids=str)
def test_draws_stay_inside_the_bounds(edge, method, settings):
    x = edge[method].sample([0.999, -0.2, 1e9], 2000 if settings.get("refine", 1) else 10_000, **settings).x
    assert x.min() >= 0 and x.max() <= 1
    assert 0.9 < np.median(x[0]) < 0.995


def test_one_parameter_with_two_explanations(square, method):
    draws = square[method].sample(0.49, 2000, refine=0)
    has_density = method in ("cinn", "mdn")  # those learn sooner
    assert (draws.x > 0).mean() == pytest.approx(0.5, abs=0.1 if has_density else 0.15)
    assert (abs(abs(draws.x) - 0.7) < 0.15).mean() > (0.95 if has_density else 0.75)
    # The others' stray draws may bunch into a small third mode.
    modes = draws.summary().modes[: None if has_density else 2]
    assert sorted(mode.x["x1"] for mode in modes) == pytest.approx([-0.7, 0.7], abs=0.06)


def test_categories_whole_numbers_and_constants(mixed, method):
    draws = mixed[method].sample([{"colour": "gold", "mass": 4.0}, {"colour": "grey", "mass": 1.0}], 1000, refine=0)
    gold, grey = (frame for _, frame in draws.to_frame().groupby("observation"))
    assert (gold.metal == "Au").mean() > 0.85
    # Over five seeds, inn's share runs from 0.34 to 0.53.
    assert (grey.metal == "Ag").mean() == pytest.approx(0.5, abs=0.3 if method == "inn" else 0.15)
    assert (gold.layers == 4).mean() > 0.65 and set(gold.layers) | set(grey.layers) <= {1, 2, 3, 4, 5}
    assert (gold.fixed == 0.3).all()
    assert np.log10(gold["$rate^{"]).median() == pytest.approx(-1.5, abs=0.4)
    with pytest.raises(bf.InputError, match="colour cannot be 'red'"):
        mixed[method].sample({"colour": "red", "mass": 1})


@pytest.mark.parametrize(
    ("method", "refine"),
    [
        ("cinn", 0),
        *(pytest.param(name, 0, marks=pytest.mark.slow) for name in ("mdn", "inn", "cvae")),
        pytest.param("cvae", 20, marks=pytest.mark.slow),
    ],
)
def test_a_far_observation_is_flagged_and_changes_no_other(linear, method, refine):
    sample = partial(linear[method].sample, refine=refine)
    with pytest.warns(bf.BackfoldWarning, match="observation 2, 3"):
        batch = sample([[1, 0.5], [50, 0], [3, -3], [1.01, 0.5]], 33)
    assert batch.unusual.tolist() == [False, True, True, False]
    np.testing.assert_allclose(batch.x[0], sample([1, 0.5], 40).x[0, :33], atol=1e-3)
    assert abs(batch.x[0] - batch.x[3]).mean() > 0.3
    usual = np.random.default_rng(0).normal(linear.y[:500], linear.noise)
    assert sample(usual[: 60 if refine else 500], 1).unusual.mean() < 0.02


def test_input_types_and_seeds(linear, method):
    model, frozen = linear[method], np.array([1.0, 2.0])
    frozen.flags.writeable = False
    state, expected = torch.get_rng_state(), model.sample([1, 2], 5).x
    reordered = pd.DataFrame({"v": [2], "a": [7], "u": [1]})
    for y in ([[1, 2]], np.array([1, 2]), frozen, torch.tensor([1.0, 2.0]), {"v": 2, "u": 1}, reordered):
        np.testing.assert_array_equal(model.sample(y, 5).x, expected)
    assert not np.allclose(model.sample([1, 2], 5, seed=1).x, expected)
    assert torch.equal(state, torch.get_rng_state())


def test_save_and_load(mixed, method, tmp_path):
    model, seen = mixed[method], [["gold", 2.0], ["grey", 40.0]]
    model.save(tmp_path / "m.safetensors")
    loaded = bf.load(tmp_path / "m.safetensors")
    pd.testing.assert_frame_equal(loaded.sample(seen, 50).to_frame(), model.sample(seen, 50).to_frame())


def test_unrefined_designs_are_plain_draws(linear, method):
    designs, draws = linear[method].solve([1, 0.5], 7, refine=0), linear[method].sample([1, 0.5], 7, refine=0)
    np.testing.assert_allclose(np.sort(designs.x, axis=1), np.sort(draws.x, axis=1), atol=1e-5)


@pytest.fixture(scope="module")
def two_units(bench):
    x = np.random.default_rng(0).random((300, 2))
    y = np.cumsum(x[:, :1] * np.linspace(0, 1, 30) + x[:, 1:], axis=1)
    return [bench(1e9 * (unit != 1) + x, y * unit, effort=0.005, relative_noise=0.05) for unit in (1, 1e-9)]


def test_units_and_offsets_with_a_long_y(two_units, method):
    for refine, levels, tolerance in (0, [0.5], 0.05), (20, [0.2, 0.5, 0.8], 0.01):
        plain, other = (runs[method].sample(runs.y[0], 1000, refine=refine).x[0] for runs in two_units)
        np.testing.assert_allclose(np.quantile(other - 1e9, levels, 0), np.quantile(plain, levels, 0), atol=tolerance)


def test_runs_outside_the_bounds_do_not_pile_up_on_them(bench):
    x = np.random.default_rng(0).random(20_000)
    draws = bench(x, x, effort=0.05, noise=1.0, bounds={"x1": (0.4, 0.6)})["mdn"].sample(0.5, 20_000, refine=0).x
    np.testing.assert_allclose(np.quantile(draws, [0, 0.25, 0.75, 1]), [0.4, 0.45, 0.55, 0.6], atol=0.015)
    with pytest.raises(bf.InputError, match="inside the bounds"):
        bench(x, x, effort=0.005, bounds={"x1": (0.5, 0.5001)})["mdn"]


def test_a_sweep_gives_draws_between_its_levels(bench):
    x = np.stack(np.meshgrid(*[np.linspace(0, 2, 11)] * 2), -1).reshape(-1, 2)
    draws = bench(x, x, effort=0.15, noise=0.03)["mdn"].sample([0.5, 1.3], 2000, refine=0).x[0]
    # Quantiles, since one stray draw in a few hundred doubles a standard deviation. The levels are 0.1 away.
    low, median, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=0)
    np.testing.assert_allclose(median, [0.5, 1.3], atol=0.02)
    np.testing.assert_allclose((high - low) / 3.29, 0.03, atol=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.sample([np.nan, np.nan]), "no finite u"),
        (lambda model: model.sample([1, np.nan], refine=0), "cannot allow for outputs that were not measured"),
        (lambda model: model.sample([1, 1], noise=0.1, refine=0), "cannot allow for noise"),
        (lambda model: model.sample([1, 1], noise=-1), "at least 0"),
        (lambda model: model.sample([1, 1], noise="small"), "noise of u"),
        (lambda model: model.sample([1, 1], noise="unknown"), "too few"),
        (lambda model: model.sample([1, 1], noise=np.eye(2)), "a covariance has an option"),
        (lambda model: model.sample([1, 1], covariance=np.ones((2, 2))), "positive definite"),
        (lambda model: model.sample([1, 1], covariance=np.eye(3)), "2 by 2"),
        (lambda model: model.sample([1, 1], covariance=np.eye(2), noise=1), "no other"),
        (lambda model: model.sample([1, 1], prior={"a": (50, 60)}), "allows no value"),
        (lambda model: model.sample([1, 1], prior={"a": stats.norm(0, -1)}), "allows no value"),
        (lambda model: model.sample([1, 1], prior={"zz": (0, 1)}), "zz"),
        (lambda model: model.sample([1, 1], prior=(0, 1)), "must be a dict"),
        (lambda model: model.sample([1, 1], simulator=sum, budget=5), "budget must be"),
        (
            lambda model: model.sample([1, 1], simulator=lambda x: [np.nan] * 2, budget=100, workers=0),
            "simulator failed",
        ),
        (lambda model: model.sample([np.inf, 1]), "no finite u"),
        (lambda model: model.sample({"u": 1, "w": 1}), "lacks v"),
        (lambda model: model.sample([1, 1], 0), "number of draws"),
        (lambda model: model.sample([1, 1], 10**9), "exceed the limit"),
        (lambda model: model.sample([1, 1], 10).summary(), "at least 100 draws"),
        (lambda model: model.sample([1, 1]).summary(1), "from 0 to 0"),
        (lambda model: model.sample([1, 1]).intervals(90), "between 0 and 1"),
        (lambda model: model.log_density([0, 0, 0], [1, 1]), "cvae has no density"),
        (lambda model: bf.INN(loss_y=0, loss_z=0, loss_x=0), "at least one"),
        (lambda model: bf.CINN(members=0), "members must be"),
    ],
)
def test_mistakes_are_named(linear, call, message):
    with pytest.raises(bf.InputError, match=message):
        call(linear["cvae"])


def test_a_design_method_needs_the_noise(edge):
    with pytest.raises(bf.InputError, match="needs the measurement's noise"):
        edge[bf.NA(steps=1)].sample(0.5)
