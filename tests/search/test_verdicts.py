"""Tables that tempt a model into a confident wrong answer, each checked against its true function."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import backfold as bf
from backfold.spaces.dataset import Declared, prepare_dataset
from backfold.spaces.relations import find_relations
from backfold.surrogates.jumps import has_gap, is_skipped

FAULTS = Path(__file__).with_name("faults")
QUICK = {"method": "tandem", "effort": 0.08}


def cube(count, seed=0):
    return np.random.default_rng(seed).random((count, 3))


def smooth(x):
    x = np.asarray(x, float)
    return np.stack([np.sin(3 * x[..., 0]) + x[..., 1] ** 2, x[..., 0] * x[..., 1] + x[..., 2]], -1)


def reasons(designs):
    return " ".join(designs.requirements()["reason"])


@pytest.fixture(scope="module")
def model():
    return bf.fit(cube(120), smooth(cube(120)), **QUICK)


def test_each_requirement_is_judged_alone_whatever_the_weights(model):
    for weights in None, {"y1": 1e-3}, {"y2": 1e-3}:
        designs = model.solve({"y1": ">=2.1", "y2": "-5..5"}, weights=weights)
        assert designs.requirements()["verdict"].tolist() == ["no", "yes"]
        assert designs.verdict.tolist() == ["no"] and not designs.reachable[0]
    assert "y1 >= 2.1: no, as it is missed" in designs.summary()


def test_near_misses_get_no_yes_and_attainable_targets_do(model):
    assert not model.solve({"y1": [2.006, 2.03, -0.006]}).reachable.any()
    targets = smooth(0.05 + 0.9 * cube(100, 1))
    designs = model.solve(targets)
    assert designs.reachable.mean() > 0.95
    assert ((designs.low <= smooth(designs.x)) & (smooth(designs.x) <= designs.high)).mean() > 0.8
    assert (designs.high - designs.low).max() < 0.02


def bell(x):
    t = np.linspace(0, 1, 40)
    return (1 + x[..., :1]) * np.exp(-np.square((t - 0.3 - 0.4 * x[..., 1:2]) / (0.1 + 0.1 * x[..., 2:]))) + x[
        ..., :1
    ] / 2


def test_a_curve_slightly_off_all_that_can_be_made_gets_no_yes():
    y = bell(cube(80))
    model, curves = bf.fit(cube(80), y, **QUICK), bell(0.1 + 0.8 * cube(40, 1))
    # Every bell is level with its own background at both ends, so a tilt is out of reach.
    tilt = 0.07 * np.sqrt(y.var(0).mean()) * np.linspace(-1, 1, 40)
    assert model.solve(curves).reachable.mean() >= 0.85
    assert not model.solve(curves + tilt).reachable.any()


def test_a_model_too_rough_to_show_a_near_miss_says_so():
    def rough(x):
        return bell(x) + 0.02 * np.sin(17 * x[..., :1] + 19 * x[..., 1:2] + 18 * x[..., 2:] + np.arange(40) / 4)

    designs = bf.fit(cube(40), rough(cube(40)), **QUICK).solve(rough(0.1 + 0.8 * cube(30, 1)))
    assert designs.reachable.mean() < 0.3 and "too rough to tell a hit from a near miss" in reasons(designs)


def test_the_noise_of_a_measured_curve_is_no_miss():
    def measured(x):
        return bell(x) + np.random.default_rng(len(x)).normal(0, 0.01, (len(x), 40))

    assert (
        bf.fit(cube(200), measured(cube(200)), **QUICK).solve(measured(0.1 + 0.8 * cube(40, 1))).reachable.mean() > 0.6
    )


def test_a_limit_that_no_run_meets_needs_more_room_than_the_models_overall_error():
    def truth(x):  # it levels off at 0, where a smooth model undershoots
        return np.maximum(x[..., 0] + x[..., 1] - 0.6, 0) ** 0.5

    for seed in range(2):
        model = bf.fit(cube(60, seed), truth(cube(60, seed)), **QUICK)
        assert model.solve({"y1": ["<=-0.004", "<=-0.02", ">=0.8"]}).reachable.tolist() == [False, False, True]


def test_an_optimisers_history_states_honest_errors_and_rules_nothing_out():
    rng = np.random.default_rng(0)
    x = 0.6 + (cube(150) - 0.6) * 0.95 ** np.arange(150)[:, None]
    fresh = x.min(0) + np.ptp(x, axis=0) * rng.random((60, 3))
    designs = bf.fit(x, smooth(x), **QUICK).solve(wanted := smooth(fresh))
    missed = np.square(smooth(designs.x[:, 0]) - wanted).mean(1) > 9 * designs.error[:, 0]
    assert (missed & designs.reachable).sum() <= 1 and designs.reachable.any() and "no" not in designs.verdict


def test_a_range_is_met_with_the_widest_margin(model):
    for floor in 0.5, 1.5, 1.95:
        assert smooth(model.solve({"y1": f">={floor}"}).x)[0, 0, 0] > 1.97
    np.testing.assert_allclose(smooth(model.solve({"y1": "1..1.4", "y2": 0.9}).x)[0, 0], [1.2, 0.9], atol=0.01)


def test_the_best_design_is_the_same_however_many_are_asked_for(model):
    for targets in smooth(cube(20, 2)), {"y1": ">=1.2", "y2": "<=0.5"}:
        np.testing.assert_array_equal(model.solve(targets, 3).x[:, 0], model.solve(targets).x[:, 0])


def test_proposals_come_in_the_order_of_their_true_miss(model):
    designs = model.solve({"y1": 2.5, "y2": 0.0}, proposals=6)
    misses = np.square((smooth(designs.x[0]) - [2.5, 0]) / model.y_space.scale).mean(1)
    assert misses[-1] > 1.01 * misses[0] and (np.diff(misses) > -0.01 * misses[0]).all()


def test_a_parameters_column_fixes_it_for_that_target(model):
    table = pd.DataFrame({"name": ["low", "free", "high"], "x3": [0.2, None, "0.7..0.8"], "y2": 0.9})
    designs = model.solve(table)
    assert designs.x[0, 0, 2] == 0.2 and 0.7 <= designs.x[2, 0, 2] <= 0.8
    np.testing.assert_allclose(smooth(designs.x)[:, 0, 1], 0.9, atol=0.01)
    assert designs.to_frame()["name"].tolist() == designs.requirements()["name"].tolist() == ["low", "free", "high"]
    with pytest.raises(bf.InputError, match="both fixed and a column"):
        model.solve(table, fixed={"x3": 0.5})


def test_a_simulator_decides_the_verdict_and_the_order_is_free_of_units():
    def truth(x):
        return smooth(x) * [1e9, 1]

    model = bf.fit(cube(60), truth(cube(60)), **QUICK)
    best = model.solve([1e9, 0.8], 3).x[0, 0]

    def simulator(
        x,
    ):  # a slight error in the large output for the first design, and a gross one in the small for others
        return truth(x) + ([1e5, 0] if np.allclose(x, best) else [0, 0.3])

    checked = model.solve([1e9, 0.8], 3, simulator=simulator, workers=0)
    np.testing.assert_array_equal(checked.x[0, 0], best)
    assert checked.verdicts[0].tolist() == ["yes", "no", "no"] and (checked.low == checked.high).all()


def test_shares_that_sum_to_one_are_named_and_kept(tmp_path, capsys):
    x, y = bf.read_runs([FAULTS / "mixture.csv"], x="a,b,c,d")
    bf.fit(x, y, **QUICK).save(tmp_path / "m")
    assert "Every run has a + b + c + d = 1" in capsys.readouterr().err
    model = bf.load(tmp_path / "m")
    for refine in 0, 10:
        np.testing.assert_allclose(model.solve(y[:20], 2, refine=refine).x.sum(-1), 1, atol=1e-9)
    assert model.solve(y[:20]).reachable.mean() >= 0.9
    impossible = model.solve({"hard": 1, "cost": 0.6})
    assert impossible.verdict[0] == "no" and impossible.x.sum() == pytest.approx(1)
    with pytest.raises(bf.InputError, match=r"satisfies 'a \+ b \+ c \+ d = 1'"):
        model.solve({"hard": 2}, fixed={"a": 0.7, "b": 0.7})
    draws = bf.fit(x, y, "mdn", noise=0.05, effort=0.02).sample(y[:2], 50)
    np.testing.assert_allclose(draws.x.sum(-1), 1, atol=1e-6)
    onnxruntime = pytest.importorskip("onnxruntime")
    model.export(tmp_path / "m.onnx")
    (exported,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"targets": y[:20].to_numpy()})
    np.testing.assert_allclose(exported.sum(-1), 1, atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_relations_are_found_where_they_hold_and_nowhere_else(seed):
    x = cube(40, seed)
    values = np.column_stack([x, 2 * x[:, 0], (100 - 30 * x[:, 1] - 30 * x[:, 2]).round(2)])
    assert [*map(str, find_relations("abcde", values))] == ["d = 2 * a", "30 * b + 30 * c + e = 100"]
    assert not find_relations("abcd", np.column_stack([x, x[:, 0] + 0.1 * cube(40, seed + 9)[:, 0]]))
    assert not find_relations("abc", x[:4])


def test_runs_that_vary_one_parameter_at_a_time_vouch_for_nothing_else():
    x = np.vstack([0.5 + np.outer(np.linspace(-0.5, 0.5, 25), axis) for axis in np.eye(3)])
    designs = bf.fit(x, smooth(x), **QUICK).solve(smooth(cube(60, 1)))
    truth = smooth(designs.x)
    assert (abs(truth - designs.y)[designs.reachable] < 0.03).all() and "too few runs here" in reasons(designs)
    assert ((designs.low <= truth) & (truth <= designs.high)).mean() > 0.75


def test_a_sweep_is_trusted_between_its_levels():
    x = np.stack(np.meshgrid(np.linspace(0, 1, 25), np.linspace(0, 1, 4), [0.5]), -1).reshape(-1, 3)
    wanted = smooth(np.column_stack([0.1 + 0.3 * cube(30)[:, 0], np.full(30, 0.5), np.full(30, 0.5)]))
    designs = bf.fit(x, smooth(x), **QUICK).solve({"y1": wanted[:, 0]}, fixed={"x2": 0.5})
    assert designs.reachable.mean() > 0.9
    np.testing.assert_allclose(smooth(designs.x)[:, 0, 0], wanted[:, 0], atol=0.01)


@pytest.mark.parametrize("surrogate", ["gp", "network"])
def test_no_value_inside_a_jump_gets_a_yes(surrogate):
    def truth(x):
        return x[..., 0] + 2 * (x[..., 1] > 0.5)

    model = bf.fit(cube(300), truth(cube(300)), "tandem", effort=0.2, surrogate=surrogate)
    inside = model.solve(np.linspace(1.2, 1.8, 30))
    assert not inside.reachable.any() and "jumps near this design" in reasons(inside)
    beside = model.solve(wanted := np.r_[0.3:0.7:10j, 2.3:2.7:10j])
    assert beside.reachable.mean() >= 0.5
    assert (abs(truth(beside.x[:, 0]) - wanted)[beside.reachable] < 0.2).all()


@pytest.mark.parametrize("surrogate", ["gp", "network"])
def test_predictions_beside_a_jump_do_not_claim_to_be_sure(surrogate):
    def latch(x):
        return np.where(x[:, :1] > 0.7, 5, 0.01 + 0.05 * x[:, 1:2])

    model, fresh = bf.fit(cube(300), latch(cube(300)), "na", effort=0.2, surrogate=surrogate), cube(4000, 1)
    y, deviation = model.predict(fresh, return_std=True)
    beside = abs(fresh[:, 0] - 0.7) < 0.03
    assert (abs(y - latch(fresh)) < 3 * deviation)[beside].mean() > 0.67 and y.max() < 8


@pytest.mark.parametrize("seed", [20, 21, 22])
def test_ripples_above_a_plateau_get_no_yes(seed):
    x = cube(400, seed)
    model = bf.fit(x, np.where(x[:, :1] > 0.7, 5, 0.01 + 0.05 * x[:, 1:2]), "na", effort=0.3, surrogate="gp")
    assert model.solve({"y1": [">=5.05", ">=5.2", 2, ">=4"]}).reachable.tolist() == [False, False, False, True]


def test_a_gap_in_the_runs_outputs_is_told_from_their_usual_spacing():
    for seed in range(5):
        y = torch.from_numpy(cube(200, seed)[:, 0])
        asked = torch.tensor([-0.5, 0.3, 0.55, 0.9, 1.2, 2.5], dtype=torch.float64)
        assert not is_skipped(y, asked, asked).any() and not has_gap(y) and not has_gap(1 / y)
        assert has_gap(y + 0.5 * (y > 0.5))
        assert is_skipped(y + 0.5 * (y > 0.5), asked, asked).tolist() == [False, False, True, True, False, False]
        assert not is_skipped(y + 0.5 * (y > 0.5), asked, asked + 0.6).any()


def test_a_steep_stretch_that_the_runs_confirm_is_no_jump():
    x = cube(300)[:, :2]
    designs = bf.fit(x, np.tanh(8 * (x[:, 0] - 0.5)) + 0.1 * x[:, 1], **QUICK).solve(np.linspace(-0.5, 0.5, 9))
    assert designs.reachable.all()


@pytest.mark.parametrize("failure", [[np.nan, np.nan], [np.nan, 0], [-9999, -9999]], ids=["blank", "one", "code"])
def test_designs_keep_away_from_where_runs_fail(failure):
    def fails(x):
        return np.hypot(x[..., 0] - 0.5, x[..., 1] - 0.5) < 0.25

    x, fresh = cube(400), cube(300, 1)
    y = np.where(fails(x)[:, None] & (np.array(failure) != 0), failure, smooth(x))
    designs = bf.fit(x, y, **QUICK).solve(smooth(fresh[fails(fresh)]))
    assert fails(designs.x[designs.reachable]).mean() <= 0.05
    assert designs.reachable.mean() > 0.3


def test_outputs_that_are_missing_at_random_are_no_evidence():
    y = np.where(cube(300, 1)[:, :2] < 0.2, np.nan, smooth(cube(300)))
    assert bf.fit(cube(300), y, **QUICK).solve(smooth(0.1 + 0.8 * cube(40, 2))).reachable.mean() > 0.75


def test_a_failed_fit_says_so_and_only_a_run_earns_a_yes():
    x = cube(80)
    y = np.sin(300 * x @ [1, 2, 3])
    with pytest.warns(bf.BackfoldWarning, match="The fit failed"):
        model = bf.fit(x, y, **QUICK)
    with pytest.warns(bf.BackfoldWarning, match="The fit failed"):
        designs = model.solve({"y1": [">=0.9", ">=1.5", 0.123456]})
    assert designs.verdict.tolist()[:2] == ["yes", "unsure"] and "one of the runs shows it" in reasons(designs)
    np.testing.assert_allclose(designs.x[0, 0], x[y.argmax()], atol=1e-6)


def test_a_rough_model_does_not_call_attainable_targets_impossible():
    def rippled(x):
        return smooth(x) + 0.15 * np.sin(9 * x[..., :2] + 7 * x[..., 2:])

    designs = bf.fit(cube(30), rippled(cube(30)), **QUICK).solve(rippled(cube(60, 1)))
    assert (designs.verdict == "no").mean() < 0.15


def test_the_error_in_one_value_does_not_rule_out_the_others():
    def truth(x):
        return np.column_stack([smooth(x), x[:, 0] - x[:, 1], np.sqrt(abs(x[:, 0] - x[:, 2]) + 0.02)])

    designs = bf.fit(cube(50), truth(cube(50)), **QUICK).solve(truth(0.1 + 0.8 * cube(60, 1)))
    assert (designs.verdict == "no").mean() <= 0.05


def test_a_range_many_decades_down_is_judged_on_a_log_scale():
    x = cube(200)[:, :2]
    designs = bf.fit(x, 10 ** (-12 * x[:, 0] ** 2), **QUICK).solve({"y1": ["1e-9..1e-8", "<=1e-14"]})
    assert designs.reachable.tolist() == [True, False]
    assert 1e-9 < 10 ** (-12 * designs.x[0, 0, 0] ** 2) < 1e-8


@pytest.mark.parametrize(
    "column",
    [
        np.where(cube(400)[:, 0] > 0.7, 5, 0.01 + 0.05 * cube(400)[:, 1]),
        np.r_[[4.1, 5.3, 6.0, 7.7, 9.2], 0.01 * cube(395)[:, 0]],
        np.resize([*range(1, 11), 500], 400),
        10 ** (-12 * cube(20)[:, 0]),
    ],
    ids=["latch", "peaks", "levels", "decades"],
)
def test_real_values_are_kept(column):
    assert not np.isnan(prepare_dataset(cube(len(column)), column, Declared(), 0).y).any()


@pytest.mark.parametrize("name", ["sentinel_stepped.csv", "typo.csv"])
def test_a_code_or_a_lone_absurd_value_is_set_aside_unless_it_is_to_be_kept(name):
    x, y = bf.read_runs([FAULTS / name], x="k,t")
    with pytest.warns(bf.BackfoldWarning, match="Set aside 1 wild values in k.*keep_wild"):
        assert str(prepare_dataset(x, y, Declared(), 0).x_space.columns[0]) == "k: 0 to 2 in steps of 1"
    assert len(prepare_dataset(x, y, Declared(keep_wild=True), 0).x) == 200


def test_uneven_counts_stay_whole():
    x = bf.fit(*bf.read_runs([FAULTS / "uneven_counts.csv"], x="fins,t"), **QUICK).solve(np.linspace(1.2, 4.8, 20)).x
    assert (x[..., 0] == x[..., 0].round()).all()


def test_steps_do_not_put_attainable_values_at_the_edge_of_what_can_be_made():
    """The model is rough enough for its errors to count, and the steps are coarser than twice those."""
    x = cube(150).round(2)
    noisy = smooth(x) + 0.003 * np.random.default_rng(1).standard_normal((150, 2))
    wanted = smooth((0.2 + 0.6 * cube(40, 2)).round(2))
    designs = bf.fit(x, noisy, steps={"*": 0.01}, **QUICK).solve(wanted)
    assert "limit of what can be made" not in reasons(designs) and designs.reachable.mean() > 0.5


def test_many_choices_and_targets_take_little_memory(monkeypatch):
    rng = np.random.default_rng(0)
    codes = rng.integers(50, size=(1000, 2))
    x = pd.DataFrame({"a": codes[:, 0], "b": codes[:, 1], "t": rng.random(1000)})
    model = bf.fit(
        x, codes.sum(1) / 50 + x["t"].to_numpy(), "tandem", categorical=["a,b"], effort=0.01, surrogate="network"
    )
    linearise, largest = model.surrogate.linearise, []
    monkeypatch.setattr(
        model.surrogate, "linearise", lambda x, *rough: largest.append(x.numel()) or linearise(x, *rough)
    )
    tracemalloc.start()
    model.solve(np.linspace(0.5, 2.5, 60), 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(largest) < 2.2e6 and peak < 2e8


@pytest.fixture(scope="module")
def on_lines():
    """Noisy runs along three edges of the cube, which say nothing of its far corner."""
    rng = np.random.default_rng(0)
    x = rng.random((150, 1)) * np.eye(3).repeat(50, 0)
    y = np.column_stack([x @ [3, 2, 1], x @ [1, 0.3, 0.05]]) + 0.05 * rng.standard_normal((150, 2))
    return bf.fit(x, y, **QUICK, surrogate="network")


def test_the_deviation_grows_soon_after_the_gaps_that_validation_has_tried(on_lines):
    step = on_lines.support.coverage.lonely_gap * on_lines.x_space.columns[1].high / np.ptp(on_lines.x_space.box[:, 1])
    on, off = on_lines.predict([[0.5, 0, 0], [0.5, 3 * step, 0]], return_std=True)[1]
    assert (off > 3 * on).all()


def test_objectives_keep_to_what_uneven_runs_vouch_for(on_lines):
    best = on_lines.solve({"y1": ">=1"}, minimize="x1 + x2 + x3")
    assert best.verdict[0] == "yes" and np.sort(best.x[0, 0])[1] < 0.05
    front = on_lines.solve(maximize="y1", minimize="y2", proposals=8).x[0]
    assert len(np.unique(front.round(3), axis=0)) >= 6 and (np.sort(front)[:, 1] < 0.05).all()
