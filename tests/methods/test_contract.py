"""What every method promises, on one table that holds most of the ways in which real tables are awkward."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch

import backfold as bf
from backfold.methods import METHODS, as_method
from backfold.model.fitting import prepare
from backfold.spaces.dataset import Declared
from backfold.surrogates import SURROGATES

EFFORT = 0.12
LIGHT = {"na": bf.NA(starts=8, steps=40), "ga": bf.GA(population=16, generations=15)}
RECOMMENDED = "mmn", "cinn"
OFFSET = 1e9
RUNS = {"gp": 200, "network": 1500}


def simulate(x):
    gap, far = x["gap"].astype(float) * 1e9 - 1, x["far"].astype(float) - OFFSET
    layers, gold = x["layers"].astype(float), x["metal"] == "Au"
    return pd.DataFrame(
        {"speed": 3e8 * (gap**2 + 0.1 * layers), "dark": -0.087, "loss": far + 0.3 * gap + 0.4 * gold}, index=x.index
    )


def draw(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "gap": rng.uniform(1e-9, 2e-9, rows),
            "far": OFFSET + rng.random(rows),
            "still": 0.5,
            "layers": rng.integers(1, 6, rows),
            "metal": rng.choice(["Ag", "Au"], rows),
        }
    )


def awkward_runs():
    x = draw(1500, 0)
    y = simulate(x)
    y = y.mask(np.random.default_rng(1).random(y.shape) < 0.1)
    y.loc[3, "loss"], y.loc[10:40, "loss"] = 1e30, -9999
    y[x["far"] > OFFSET + 0.8] = np.nan
    return x, y


@cache
def preparation(kind):
    x, y = (table[: RUNS[kind]] for table in awkward_runs())
    return prepare(x, y, Declared(), EFFORT, device="cpu", surrogate=kind)


def pairing(pair):
    return pytest.param(pair, marks=[] if pair[0] in RECOMMENDED or pair[1] == "network" else pytest.mark.slow)


@pytest.fixture(scope="module", params=list(map(pairing, product(METHODS, SURROGATES))), ids="-".join)
def model(request):
    method, kind = request.param
    return preparation(kind).fit(as_method(LIGHT.get(method, method)))


@pytest.fixture(scope="module")
def targets():
    x = draw(60, 2)
    return simulate(x[x["far"] < OFFSET + 0.75]).reset_index(drop=True)


def relative_miss(designs, targets):
    x = designs.to_frame().query("rank == 1").reset_index(drop=True)
    return ((simulate(x) - targets).abs() / [1e8, 1, 0.35]).max(axis=1)


@pytest.mark.parametrize("refine", [0, 10])
def test_designs_are_feasible(model, targets, refine):
    designs = model.solve(targets, proposals=3, refine=refine)
    assert designs.x.shape == (len(targets), 3, 5)
    assert designs.y.shape == (len(targets), 3, 3)
    assert designs.reachable.shape == (len(targets),)
    table = designs.to_frame()
    assert list(table) == ["target", "rank", *model.x_names, "error", "reachable", "verdict", *model.y_names]
    assert table["gap"].between(1e-9, 2e-9).all()
    assert table["far"].between(OFFSET, OFFSET + 0.8).all()  # the simulator fails beyond
    assert (table["still"] == 0.5).all()
    assert table["layers"].isin([1, 2, 3, 4, 5]).all()
    assert table["metal"].isin(["Ag", "Au"]).all()
    assert (designs.y[..., 1] == -0.087).all()
    predicted = model.predict(designs.x.reshape(-1, 5))
    true = simulate(table).to_numpy()  # a design that is one of the runs has that run's outputs
    y, unit = designs.y.reshape(-1, 3), [1e8, 1, 1]
    assert (np.minimum(abs(y - predicted), abs(y - true)) / unit).max() < 1e-4


def test_the_first_design_comes_nearest_on_the_true_function(model):
    beyond = {"speed": 6e8, "loss": 2.0}  # out of reach, so that different designs miss it by different amounts
    true = simulate(model.solve(beyond, proposals=4).to_frame())
    misses = np.hypot((true["speed"] - beyond["speed"]) / 1e8, (true["loss"] - beyond["loss"]) / 0.35)
    assert misses[0] < 1.01 * misses[1:].min()
    assert misses[0] < 0.95 * misses.max()


def test_refined_designs_meet_their_targets_on_the_true_function(model, targets):
    designs = model.solve(targets)
    assert relative_miss(designs, targets).quantile(0.9) < 0.06
    assert designs.reachable.mean() >= 0.95


def test_a_far_target_is_flagged_and_leaves_the_others_alone(model, targets):
    mixed = targets.copy()
    mixed.loc[0, "loss"], mixed.loc[1, "speed"], mixed.loc[2, "dark"] = 50, 1e40, 1
    plain, designs = model.solve(targets), model.solve(mixed)
    assert not designs.reachable[:3].any()
    assert np.isfinite(designs.error).all()
    assert designs.error[0, 0] > 48**2 / 3
    assert_same(designs.x[3:], plain.x[3:])


@pytest.mark.parametrize("refine", [0, 10])
def test_a_target_alone_gets_the_same_design_as_in_a_batch(model, targets, refine):
    batch = model.solve(targets, refine=refine)
    for row in 0, 7:
        assert_same(model.solve(targets.iloc[row], refine=refine).x, batch.x[[row]])


def test_every_form_of_a_target_gives_the_same_answer(model):
    read_only = np.array([[2e8, 0, 1]])
    read_only.flags.writeable = False
    frame = pd.DataFrame({"LOSS ": [1], "speed": [2e8], "dark": [0]})
    forms = [2e8, 0, 1], read_only.astype(int), torch.tensor(read_only.tolist(), requires_grad=True), frame
    expected = model.solve(read_only, refine=0).x
    for form in *forms, {"dark": 0, "loss": 1, "speed": 2e8}:
        assert (model.solve(form, refine=0).x == expected).all()


def test_queries_hold_for_every_method(model):
    query = {"fixed": {"metal": "Au"}, "bounds": {"layers": (2, 4)}, "constraints": "1e9 * gap + layers <= 4.5"}
    for refine in 0, 10:
        table = model.solve({"loss": ">=0.9"}, proposals=3, refine=refine, **query).to_frame()
        assert (table["metal"] == "Au").all()
        assert table["layers"].isin([2, 3]).all()
        assert (1e9 * table["gap"] + table["layers"] <= 4.5).all()
    assert simulate(table)["loss"][0] >= 0.89


def test_a_saved_model_answers_alike(model, targets, tmp_path):
    model.save(tmp_path / "m.safetensors")
    loaded = bf.load(tmp_path / "m.safetensors")
    assert loaded.method == model.method
    assert (loaded.solve(targets, proposals=2).x == model.solve(targets, proposals=2).x).all()


@pytest.fixture(scope="module")
def tiny_in_two_units():
    rng = np.random.default_rng(3)
    x = rng.uniform(1, 2, (50, 2))
    y = np.column_stack([x[:, 0] * x[:, 1], x[:, 0] - x[:, 1]])
    units = np.array([1e-9, 3.0]), np.array([1e12, 1.0])
    return [prepare(x * a, y * b, Declared(), 0.1, device="cpu") for a, b in ((1, 1), units)], units


@pytest.mark.parametrize("name", [pytest.param(n, marks=[] if n in RECOMMENDED else pytest.mark.slow) for n in METHODS])
def test_fifty_runs_give_an_honest_model_whatever_their_units(name, tiny_in_two_units):
    preparations, (x_unit, y_unit) = tiny_in_two_units
    plain, rescaled = (preparation.fit(as_method(LIGHT.get(name, name))) for preparation in preparations)
    x = np.random.default_rng(4).uniform(1.15, 1.85, (30, 2))
    y = np.column_stack([x[:, 0] * x[:, 1], x[:, 0] - x[:, 1]])
    designs = plain.solve(y)
    np.testing.assert_allclose(rescaled.solve(y * y_unit).x / x_unit, designs.x, rtol=1e-6)
    first, second = designs.x[:, 0].T
    true_error = ((np.column_stack([first * second, first - second]) - y) ** 2).mean(axis=1)
    assert true_error.mean() < 0.01 * y.var(axis=0).mean()
    assert true_error.mean() < 3 * designs.error.mean()


def assert_same(designs, expected):
    assert (designs[..., 2:] == expected[..., 2:]).all()
    difference = (designs[..., :2] - expected[..., :2]).astype(float)
    assert (abs(difference) < [1e-12, 1e-3]).all()
