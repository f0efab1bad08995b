"""The loop from nothing, against optima that are known in closed form."""

import time

import numpy as np
import pandas as pd
import pytest

import backfold as bf

SQUARE = {"a": (0, 1), "b": (0, 1)}
TIME = np.linspace(0, 3, 20)


def decay(a, b):
    return (1 + a) * np.exp(-(0.5 + b) * TIME)


def named(a, b):
    return {"sum": a + b, "product": a * b}


def optimize(simulator, targets=None, bounds=SQUARE, **options):
    return bf.optimize(simulator, targets, bounds=bounds, **{"workers": 0} | options)


def test_a_smooth_target_takes_few_calls_and_several_share_them():
    designs = np.random.default_rng(0).random((5, 2))
    one, five = (optimize(decay, [decay(*x) for x in some]) for some in (designs[:1], designs))
    np.testing.assert_allclose(five.designs.x[:, 0], designs, atol=1e-3)
    assert five.met.all() and (five.designs.verdict == "yes").all()
    assert len(one.runs) <= 12 and len(five.runs) == five.calls.sum() < 3 * len(one.runs)


@pytest.mark.parametrize("frequency", [3.3, 18.4])
def test_the_target_is_found_among_many_local_minima(frequency):
    result = optimize(lambda w: np.sin(w * TIME), np.sin(frequency * TIME), {"w": (1, 19)}, budget=35)
    assert result.designs.x[0, 0, 0] == pytest.approx(frequency, abs=1e-3)


def test_a_constrained_maximum_is_approached_from_inside():
    result = optimize(named, {"sum": "<=1.2"}, maximize="product", budget=14)
    a, b = result.designs.x[0, 0]
    assert a + b <= 1.2 and a * b == pytest.approx(0.36, rel=2e-3) and result.designs.verdict[0] == "yes"
    assert result.history.best_objective.iloc[-1] == pytest.approx(a * b)
    assert list(result.runs) == ["a", "b", "sum", "product"] and result.runs.duplicated().sum() == 1


def test_a_target_out_of_reach_gets_the_nearest_design_and_a_no():
    result = optimize(named, {"sum": 3}, budget=8)
    assert list(result.designs.x[0, 0]) == [1, 1] and result.designs.verdict[0] == "no" and not result.met[0]


def test_a_tiny_value_is_not_met_by_any_other_tiny_value():
    result = optimize(lambda a: 10 ** (-12 * a * a), 1e-8, {"a": (0, 1)})
    assert result.designs.y[0, 0, 0] == pytest.approx(1e-8, rel=1e-2)


def test_an_output_that_has_never_moved_does_not_pass_for_a_hit():
    assert optimize(lambda a, b: 0.0, 1e-5, budget=5).designs.verdict[0] == "no"


def test_steps_choices_and_constraints_are_kept_and_searched():
    def cost(a, layers, metal):
        return (a - 0.3) ** 2 + 0.1 * (layers - 4) ** 2 + {"Ag": 0.5, "Au": 0.3, "Cu": 0}[metal]

    bounds = {"a": (0, 1), "layers": {"low": 1, "high": 6, "step": 1}, "metal": ["Ag", "Au", "Cu"]}
    result = optimize(cost, None, bounds, minimize="y1", constraints="a >= 0.1 * layers", budget=18)
    assert list(result.designs.x[0, 0]) == [pytest.approx(0.4, abs=1e-2), 4, "Cu"]
    assert (result.runs.a >= 0.1 * result.runs.layers - 1e-9).all() and (result.runs.layers % 1 == 0).all()


def test_several_objectives_give_the_front_of_the_runs():
    result = optimize(lambda a, b: (a, 1 - a + (b - 0.4) ** 2), minimize=["y1", "y2"], budget=14)
    front = result.designs.objectives[0]
    assert len(front) >= 5 and np.ptp(front[:, 0]) > 0.8 and np.median(front.sum(1)) < 1.01
    assert (np.diff(front[:, 0]) > 0).all() and (np.diff(front[:, 1]) < 0).all()


def test_failed_runs_steer_the_search_away():
    def fragile(a, b):
        if a > 0.45:
            raise RuntimeError("no mesh")
        return a + b

    result = optimize(fragile, 1.1, budget=20)
    assert result.met[0] and 0 < result.history.failure.ne("").sum() < 8


def test_a_code_for_failure_does_not_widen_what_counts_as_a_hit():
    with pytest.warns(bf.BackfoldWarning, match="-9999"):
        result = optimize(lambda a, b: -9999 if a + b > 1.1 else a + b, 0.7, budget=15)
    assert result.designs.x[0, 0].sum() == pytest.approx(0.7, abs=1e-3)


def test_a_failed_run_is_never_the_best_and_a_broken_range_never_a_yes():
    assert optimize(lambda a: a if a > 0.3 else None, None, {"a": (0, 1)}, minimize="a", budget=8).designs.x > 0.3
    result = optimize(named, {"sum": ">=2.01"}, good_enough=0.01)
    assert result.met[0] and result.designs.verdict[0] == "no"


@pytest.mark.parametrize("seed", range(2))
def test_a_lucky_run_of_a_noisy_simulator_earns_no_yes(seed):
    def noisy(a, b):
        return 1 - 0.01 * a * b + np.random.normal(0, 0.1)  # noqa: NPY002

    with pytest.warns(bf.BackfoldWarning, match="estimates"):
        result = optimize(noisy, {"y1": ">=1.03"}, budget=14, seed=seed)
    assert result.runs.y1.max() > 1.03 and result.designs.verdict[0] != "yes"
    assert result.designs.low[0, 0, 0] < result.designs.y[0, 0, 0] < result.runs.y1.max()


def test_noise_still_allows_a_yes_that_is_true():
    result = optimize(lambda a, b, rng: a * b + rng.normal(0, 0.02), {"y1": "0.5..0.7"}, budget=25)
    assert result.designs.verdict[0] == "yes" and 0.5 < result.designs.x[0, 0].prod() < 0.7


def test_a_table_saves_the_first_runs_and_the_model_covers_the_bounds(monkeypatch):
    monkeypatch.setitem(bf.learning.training.EFFORTS, "normal", 0.02)
    table = bf.simulate(named, 16, parameters=SQUARE, workers=0)
    result = optimize(named, {"sum": 1.1, "product": 0.24}, x=table[["b", "a"]], y=table[["product", "sum"]])
    assert result.met[0] and result.calls[0] <= 4 and len(result.runs) == 16 + result.calls[0]
    np.testing.assert_allclose(sorted(result.designs.x[0, 0]), [0.3, 0.8], atol=1e-3)
    np.testing.assert_allclose(result.model.predict({"a": 1, "b": 0.5}), [[0.5, 1.5]], atol=0.02)


def test_the_journal_continues_a_search_and_keeps_the_names_of_a_dict(folder):
    target = {"sum": 1.1, "product": 0.24}
    short, longer, again = (optimize(named, target, budget=budget, runs="runs.csv") for budget in (4, 30, 30))
    assert not short.met[0] and longer.met[0] and longer.runs[:4].equals(short.runs)
    assert again.history.equals(longer.history) and list(pd.read_csv("runs.csv")) == ["a", "b", "sum", "product"]


def test_a_slow_run_holds_up_no_other_worker(tmp_path):
    def waiting(a, b):
        (tmp_path / f"{a} {b}").touch()
        while a == b == 0.5 and len(list(tmp_path.iterdir())) < 6:
            time.sleep(0.01)
        return a + b, a * b

    result = optimize(waiting, [3, 3], budget=7, workers=2, time_limit=60)
    assert len(result.runs) == 7 and not result.history.failure.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": None}, "needs its parameters"),
        ({"bounds": {"a": (1, 0), "b": (0, 1)}}, "bounds of a"),
        ({"targets": None}, "nothing to optimize"),
        ({"targets": {"total": 1}}, "unknown total"),
        ({"simulator": decay}, "return a dict"),
        ({"maximize": "sum", "good_enough": 1}, "good_enough is for targets"),
        ({"constraints": "a + b >= 3"}, "No design"),
        ({"x": [[0, 0]]}, "both x and y"),
        ({"simulator": lambda a, b: 1 / 0}, "ZeroDivisionError"),
        ({"simulator": "arm", "bounds": None}, "has no bounds"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(bf.InputError, match=message):
        optimize(**{"simulator": named, "targets": {"sum": 1}} | options)


def test_the_command_needs_only_a_function_and_its_bounds(cli, folder):
    (folder / "box.py").write_text("def f(w, h, kind):\n    return w * h * (1 + (kind == 'deep')), w + h\n")
    limits = ["--bounds", "w=0..1", "--bounds", "h=0..1", "--bounds", "kind=flat,deep", "-y", "volume,size"]
    goal = ["--maximize", "volume", "--target", "size<=1", "--budget", 16, "--workers", 0]
    assert cli("optimize", "box.py:f", *limits, *goal, "-o", "best.csv", "--plot", "search.png")[:2] == (0, "")
    best = pd.read_csv("best.csv").iloc[0]
    assert best.kind == "deep" and best.w + best.h <= 1 and best.w * best.h > 0.245
    assert (folder / "search.png").exists()
    code, table, _ = cli(
        "optimize", "box.py:f", *limits, "--target", "volume=0.3", "--start", "best.runs.csv", "--workers", 0
    )
    assert code == 0 and ",yes," in table
