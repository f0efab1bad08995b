"""The next runs for a table."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist

import backfold as bf

SQUARE = {"a": (0, 1), "b": (0, 1)}


def outputs(x):
    return pd.DataFrame({"p": x.a + 0.3 * x.b**2, "q": np.sin(2 * x.b) - 0.2 * x.a})


@pytest.fixture(scope="module")
def start():
    return bf.suggest(n=8, bounds=SQUARE)


def test_with_no_runs_the_bounds_are_filled_evenly():
    bounds = {"a": (0, 1), "c": {"low": 1, "high": 1e4, "log": True}, "n": (1, 4), "metal": ["Ag", "Au"]}
    x = bf.suggest(None, None, n=16, bounds=bounds, steps={"n": 1}, maximize="anything")
    for quarters in x.a * 4, np.log10(x.c), x.n - 1:
        assert np.bincount(quarters.astype(int)) == pytest.approx(4, abs=1)
    assert x.n.dtype == int and (x.metal == "Au").sum() == pytest.approx(8, abs=1)


def test_rounds_of_suggestions_meet_a_target(start):
    x, target = start, {"p": 0.348, "q": np.sin(0.8) - 0.06}
    for _ in range(3):
        x = pd.concat([x, bf.suggest(x, outputs(x), n=2, targets=target, bounds=SQUARE)], ignore_index=True)
    assert cdist(x, [[0.3, 0.4]]).min() < 1e-3 and not x.duplicated().any()


def test_a_maximum_beyond_the_runs_is_found_where_the_bounds_allow_it(start):
    x = start / 2
    assert (bf.suggest(x, outputs(x), n=2, maximize="p") <= x.max()).all(axis=None)
    x = pd.concat([x, bf.suggest(x, outputs(x), n=3, maximize="p", bounds=SQUARE, constraints="a + b <= 1.5")])
    assert outputs(x).p.max() == pytest.approx(1.075, abs=0.01) and (x.a + x.b <= 1.5).all()


@pytest.mark.parametrize("goal", [{}, {"targets": {"p": 0.5}}, {"minimize": "q"}])
def test_the_same_table_gives_the_same_runs_and_pending_ones_are_not_repeated(start, goal):
    first, again = (bf.suggest(start, outputs(start), 2, bounds=SQUARE, **goal) for _ in range(2))
    more = bf.suggest(start, outputs(start), 2, bounds=SQUARE, pending=first, **goal)
    assert first.equals(again) and pdist(pd.concat([start, first, more])).min() > 1e-6


@pytest.mark.parametrize("goal", [{"targets": {"p": 0.348, "q": 0.657}}, {"maximize": "q"}])
def test_the_runs_of_a_batch_differ_though_the_model_is_sure(start, goal):
    batch = bf.suggest(start, outputs(start), 5, bounds=SQUARE, **goal)
    assert len(batch) == 5 and pdist(batch).min() > 0.1 * cdist(batch, start).min()


def test_with_no_goal_runs_gather_at_a_narrow_feature():
    x = bf.suggest(n=64, bounds=SQUARE)
    new = bf.suggest(x, np.tanh(40 * (x.a + 0.3 * x.b - 0.6)) + x.b, n=16, bounds=SQUARE)
    assert (abs(new.a + 0.3 * new.b - 0.6) < 0.125).mean() >= 0.5  # a quarter of the square


def test_blank_runs_have_failed_unless_they_are_pending():
    x = bf.suggest(n=24, bounds=SQUARE)
    y = outputs(x).where(x.a < 0.6)
    with pytest.warns(bf.BackfoldWarning, match="count as failed"):
        assert (bf.suggest(x, y, 3, maximize="p", bounds=SQUARE).a < 0.75).all()
    assert bf.suggest(x, y, 3, maximize="p", bounds=SQUARE, pending=x[x.a >= 0.6]).a.max() > 0.9


def test_outputs_that_were_not_measured_are_no_failures_and_complex_ones_work():
    x = bf.suggest(n=24, bounds=SQUARE)
    y = x.set_axis(["p", "q"], axis=1) ** 2
    target = (y.iloc[[5]] ** 0.5 + 0.01) ** 2
    y.loc[5, "q"] = np.nan
    assert cdist(bf.suggest(x, y, 1, targets=target), x.iloc[[5]] + 0.01) < 5e-3
    assert cdist(bf.suggest(x, (x.a + 1j * x.b).rename("z"), 1, targets={"z": 0.3 + 0.6j}), [[0.3, 0.6]]) < 5e-3


def test_first_runs_fill_what_a_constraint_leaves_and_not_its_edge():
    total = bf.suggest(n=16, bounds=SQUARE, constraints="a + b <= 1").sum(axis=1)
    assert total.max() <= 1 and total.mean() == pytest.approx(2 / 3, abs=0.08)
    with pytest.warns(bf.BackfoldWarning, match="a \\+ c <= 1"):
        bf.suggest(bounds=SQUARE, constraints="a + c <= 1")


def test_a_recipe_keeps_its_sum_and_counts_stay_whole():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.dirichlet([1, 1, 1], 12), columns=[*"abc"]).assign(fins=rng.choice([2, 4, 8, 16], 12))
    new = bf.suggest(x, (x.a * x.b * x.fins).rename("hard"), 2, maximize="hard")
    np.testing.assert_allclose(new[[*"abc"]].sum(axis=1), 1)
    assert new.fins.dtype == int


def test_a_small_grid_runs_out_and_an_untried_choice_can_be_added():
    x = pd.DataFrame({"metal": ["Ag", "Ag", "Au"], "n": [1, 2, 1]})
    with pytest.warns(bf.BackfoldWarning, match="Only 3"):
        new = bf.suggest(x, [1.0, 2, 3], bounds={"metal": ["Ag", "Au", "Cu"]}, steps={"n": 1}, targets=5)
    assert set(map(tuple, new.to_numpy())) == {("Au", 2), ("Cu", 1), ("Cu", 2)}
    assert bf.suggest(pd.DataFrame({"n": [1, 2, 3, 4]}), [1.0, 2, 4, 3]).empty


def test_arrays_take_the_names_of_the_bounds(start):
    assert list(bf.suggest(start.to_numpy(), outputs(start).to_numpy(), 1, bounds=SQUARE, minimize="y2")) == ["a", "b"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "n must be"),
        ({"n": 200, "maximize": "p"}, "At most 128"),
        ({"y": None}, "both x and y"),
        ({"x": None, "y": None}, "bounds of every parameter"),
        ({"maximize": "z"}, "objective 'z'"),
        ({"constraints": "z <= 1"}, "constraint 'z <= 1'"),
        ({"pending": {"a": [0.5]}}, "pending lacks b"),
        ({"x": np.zeros((2001, 1)), "y": np.zeros(2001)}, "at most 2,000 runs without a goal"),
    ],
)
def test_mistakes_are_named(start, options, message):
    with pytest.raises(bf.InputError, match=message):
        bf.suggest(**{"x": start, "y": outputs(start)} | options)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_the_command_writes_rows_that_fit_under_the_table_and_read_back(start, cli, folder, suffix):
    table = pd.concat([outputs(start), start], axis=1).assign(coat=["=none", "1.10"] * 4)
    bf.write_table(table, f"runs{suffix}")
    command = ["suggest", f"runs{suffix}", "-x", "a,b,coat", "--maximize", "p", "--target", "q>=0.5", "-n", 2]
    assert cli(*command, "-o", f"next{suffix}")[:2] == (0, "")
    assert cli(*command, "--pending", f"next{suffix}", "-o", f"more{suffix}")[:2] == (0, "")
    new = pd.concat([bf.read_table(f"{name}{suffix}") for name in ("next", "more")])
    assert list(new) == list(table) and new.p.isna().all() and not new.duplicated().any()
    assert set(new.coat) <= {"=none", "1.10"}
