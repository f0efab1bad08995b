"""Runs on disk, from Python and from the command line."""

import numpy as np
import pandas as pd
import pytest

import backfold as bf

ARM = bf.problems.get("arm")


def test_a_larger_budget_continues_and_repeats_only_one_run(model, targets, counted, folder):
    simulator = counted()
    for budget in (2, 6, 6):
        resumed = bf.improve(model, targets, simulator, budget, runs="runs.csv", workers=0)
    assert len(simulator.designs) - 2 == len(resumed.runs) == len(pd.read_csv("runs.csv"))
    assert resumed.history.equals(bf.improve(model, targets, simulator, 6, workers=0).history)


def test_a_search_that_would_now_go_another_way_pays_nothing_again(model, targets, counted, folder, monkeypatch):
    simulator = counted()
    first = bf.improve(model, targets, simulator, 3, runs="runs.csv", workers=0)
    monkeypatch.setattr("backfold.optimization.choice.DESCENT_STEPS", 1)
    assert bf.improve(model, targets, simulator, 3, runs="runs.csv", workers=0).history.equals(first.history)
    assert len(simulator.designs) == len(first.runs) + 1


def test_only_new_targets_and_new_limits_cost_calls(model, targets, counted, folder):
    simulator = counted()
    bf.improve(model, targets[:3], simulator, runs="runs.csv", workers=0)
    paid = len(simulator.designs)
    more = bf.improve(model, targets[3::-1], simulator, runs="runs.csv", workers=0)
    assert len(simulator.designs) - 1 == paid + more.calls[0] == len(more.runs)
    narrow = bf.improve(model, targets[:3], simulator, 2, fixed={"a": 0.25}, runs="runs.csv", workers=0)
    assert (narrow.history.a == 0.25).all()
    assert len(pd.read_csv("runs.csv")) == len(simulator.designs) - 2


@pytest.fixture(scope="module")
def refitted(arm):
    return bf.fit(*ARM.sample(300, seed=1), effort=0.02, seed=1)


@pytest.mark.parametrize("budget", [1, 3])
def test_a_refitted_model_is_used_and_so_are_the_old_runs(arm, refitted, folder, budget):
    wanted = ARM.sample(6, seed=2)[1]
    limits = {"bounds": dict.fromkeys(ARM.x_names, (-0.7, 0.7)), "good_enough": 1e-30, "runs": "runs.csv"}
    old = bf.improve(arm, wanted, "arm", 4, **limits)
    new = bf.improve(refitted, wanted, "arm", budget, **limits)
    proposed = refitted.solve(wanted, bounds=limits["bounds"]).x[:, 0]
    np.testing.assert_array_equal(new.history[new.history.call == 1][list(ARM.x_names)], proposed)
    assert len(old.runs) + 6 <= len(new.runs) <= len(old.runs) + 6 * budget
    misses = [np.square((result.designs.y[:, 0] - wanted) / refitted.y_space.scale).sum(1) for result in (old, new)]
    assert (misses[1] <= misses[0]).all()

    refitted.save("m.safetensors")
    again = bf.improve(bf.load("m.safetensors"), wanted, "arm", budget, **limits)
    assert again.history.equals(new.history) and len(again.runs) == len(new.runs)


def test_old_runs_cost_nothing_where_they_meet_a_target_and_never_break_a_limit(arm, refitted, folder):
    old = bf.improve(arm, [1.5, 0.3], "arm", good_enough=1e-6, runs="runs.csv")
    new = bf.improve(refitted, [1.5, 0.3], "arm", good_enough=1e-6, runs="runs.csv")
    assert new.met.all() and len(new.runs) == len(old.runs)
    least = old.designs.x[0, 0, 0] + 0.1
    for limit in {"bounds": {"x1": (least, None)}}, {"constraints": f"x1 >= {least}"}:
        assert (bf.improve(refitted, [1.5, 0.3], "arm", 3, runs="runs.csv", **limit).history.x1 >= least).all()


def test_ctrl_c_leaves_a_table_and_the_same_call_continues(model, targets, truth, counted, folder):
    def impatient(*design):
        if len(type(simulator).designs) == 12:
            raise KeyboardInterrupt
        return truth([design])[0]

    simulator = counted(impatient)
    with pytest.raises(KeyboardInterrupt):
        bf.improve(model, targets, simulator, runs="runs.csv", workers=0)
    assert len(targets) <= len(pd.read_csv("runs.csv")) < 12
    resumed = bf.improve(model, targets, simulator, runs="runs.csv", workers=0)
    assert len(simulator.designs) <= len(resumed.runs) + 5
    assert resumed.history.equals(bf.improve(model, targets, counted(), workers=0).history)


def test_failed_calls_are_given_back_only_on_request(model, targets, truth, counted, folder):
    def licensed(*design):
        return truth([design])[0] if design[3] == "Ag" or (folder / "licence").exists() else None

    def run(retry):
        return bf.improve(model, targets, counted(licensed), 2, runs="runs.csv", workers=0, retry_failed=retry)

    failed = run(False).history.failure.ne("").sum()
    assert len(pd.read_csv("runs.failures.csv")) == failed > 0
    (folder / "licence").touch()
    assert run(False).history.failure.ne("").sum() == failed
    assert not run(True).history.failure.ne("").any()


def test_the_table_of_simulate_grows_and_any_other_is_left_alone(arm, folder):
    table = bf.simulate("arm", 256, "runs.csv")
    result = bf.improve(arm, [1.5, 0.3], "arm", runs="runs.csv")
    assert result.runs[:256].equals(table) and len(pd.read_csv("runs.csv")) == 256 + result.calls[0]
    with pytest.raises(bf.InputError, match="seed 0"):
        bf.improve(arm, [1.5, 0.3], "arm", runs="runs.csv", seed=1)
    (folder / "mine.csv").write_text("precious")
    with pytest.raises(bf.InputError, match="exists"):
        bf.improve(arm, [1.5, 0.3], "arm", runs="mine.csv")
    assert (folder / "mine.csv").read_text() == "precious"


def test_the_command_with_a_simulator_whose_columns_are_in_another_order(model, cli, folder, truth):
    model.save("m.safetensors")
    (folder / "sim.py").write_text(
        "from math import sin\n"
        "def f(metal, b, layers, a):\n"
        "    return .2 * layers + (metal == 'Au') * .5 + .1 * a * b, a + .3 * b**2, sin(2 * b) - .2 * a + .1 * layers\n"
    )
    (folder / "sim.toml").write_text(
        'outputs = ["r", "p", "q"]\n[parameters]\nmetal = ["Ag", "Au"]\nb = [0, 1]\n'
        "layers = {low = 1, high = 6, step = 1}\na = [0, 1]\n"
    )
    (folder / "targets.csv").write_text("p,q,r\n0.5,1.1,>=1\n0.8,0.7,\n")
    command = ["improve", "m.safetensors", "targets.csv", "--simulator", "sim.py:f", "-o", "designs.csv"]
    extras = ["--history", "history.csv", "--plot", "errors.png", "--save-model", "new.safetensors"]
    assert cli(*command, *extras)[:2] == (0, "")
    designs = pd.read_csv("designs.csv")
    y = truth(designs[["a", "b", "layers", "metal"]].to_numpy())
    np.testing.assert_allclose(y[:, :2], [[0.5, 1.1], [0.8, 0.7]], atol=1e-4)
    assert y[0, 2] >= 1 and designs.met.all()
    assert len(pd.read_csv("history.csv")) == len(pd.read_csv("designs.runs.csv")) == designs.calls.sum()
    assert (folder / "errors.png").read_bytes().startswith(b"\x89PNG")
    assert bf.load("new.safetensors").x_names == model.x_names

    code, _, notes = cli(*command)
    assert code == 0 and " 0 calls were new" in notes
    assert pd.read_csv("designs.csv").equals(designs)


def test_runs_are_kept_without_being_asked_for_and_fit_reads_them(arm, cli, folder):
    arm.save("arm.safetensors")
    np.savetxt("targets.txt", ARM.sample(12, seed=1)[1])
    code, table, _ = cli("improve", "arm.safetensors", "targets.txt", "--simulator", "arm")
    assert (code, table.count("\n")) == (0, 13)
    assert cli("fit", "arm.runs.csv", "-x", "1:4", "--method", "na", "--effort", 0.01, "-o", "m.safetensors")[0] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "a.csv", "--runs", "a.csv"], "written twice"),
        (["--runs", "a.csv", "--history", "a.failures.csv"], "written twice"),
        (["--save-model", "arm.safetensors"], "is an input"),
        (["--plot", "errors.doc"], "must end in"),
        (["-o", "."], "is a folder"),
    ],
)
def test_outputs_are_checked_before_any_run(arm, cli, folder, options, message):
    arm.save("arm.safetensors")
    code, _, notes = cli("improve", "arm.safetensors", "--target", "y1=1", "--simulator", "arm", *options)
    assert code == 2 and message in notes
    assert [path.name for path in folder.iterdir()] == ["arm.safetensors"]
