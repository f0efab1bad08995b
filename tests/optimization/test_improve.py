import os
import time
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import minimize

import backfold as bf
from backfold.simulation import load_problem

ARM = bf.problems.get("arm")


def test_targets_are_met_early_and_errors_are_the_true_ones(model, targets, truth, counted):
    simulator = counted()
    result = bf.improve(model, targets, simulator, workers=0)
    errors = np.mean((truth(result.designs.x[:, 0]) - targets) ** 2, axis=1)
    assert result.met.all() and result.designs.reachable.all() and result.designs.simulated
    assert errors.max() < 1e-8 < 1e-5 < np.median(result.errors[:, 0])
    np.testing.assert_allclose(result.designs.error[:, 0], errors, rtol=1e-4)
    np.testing.assert_array_equal(result.designs.y[:, 0], truth(result.designs.x[:, 0]))
    np.testing.assert_array_equal(result.errors[:, -1], result.designs.error[:, 0])
    assert len(simulator.designs) == len(set(simulator.designs)) == len(result.runs) == result.calls.sum() < 100
    assert list(result.history[result.history.call == 1].a) == list(model.solve(targets).x[:, 0, 0])


def test_more_parameters_than_outputs(arm):
    targets = ARM.sample(10, seed=3)[1]
    result = bf.improve(arm, targets, "arm", budget=12)
    assert abs(ARM.simulate(result.designs.x[:, 0]) - targets).max() < 2e-4


def test_good_enough_stops_at_the_first_run_below_it(model, targets, counted):
    history = bf.improve(model, targets, counted(), good_enough=1e-5, workers=0).history
    assert ((history.error <= 1e-5) == (history.call == history.groupby("target").call.transform("max"))).all()


def test_a_target_out_of_reach_gets_the_weighted_optimum_within_the_budget(model, truth, counted):
    target, weights = np.array([0.5, 0.6, 0.7]), np.array([1, 2, 5])
    fixed = {"layers": 2, "metal": "Ag"}
    result = bf.improve(model, target, counted(), 14, weights=weights, fixed=fixed, workers=0)

    def misfit(x):
        return (truth([(*x, 2, "Ag")])[0] - target) ** 2 / model.y_space.scale**2 @ weights

    optimum = minimize(misfit, [0.5, 0.5], bounds=[(0, 1)] * 2)
    assert misfit(result.designs.x[0, 0, :2]) < optimum.fun * 1.0005 < misfit(result.history.loc[0, ["a", "b"]])
    assert result.designs.error[0, 0] == pytest.approx(
        np.average((result.designs.y[0, 0] - target) ** 2, weights=weights)
    )
    assert not result.met[0] and not result.designs.reachable[0]
    assert len(result.runs) <= 14


def test_ranges_hold_exactly_and_blanks_are_free(model, truth, counted):
    def shifted(*design):
        return truth([design])[0] + 0.05

    result = bf.improve(model, {"p": "0.6..0.601", "q": ">=1.3"}, counted(shifted), workers=0)
    p, q, _ = shifted(*result.designs.x[0, 0])
    assert 0.6 <= p <= 0.601 and q >= 1.3
    assert result.designs.error[0, 0] == 0 and 1 < result.calls[0] < 10


@pytest.mark.parametrize("constraint", ["a + b <= 0.9", "a + b == 0.9"])
def test_every_run_is_an_allowed_design(model, targets, truth, counted, constraint):
    simulator, on_the_edge = counted(), truth([(0.5, 0.4, 3, "Au")])
    limits = {"bounds": {"a": (0.2, 0.8), "layers": (2, 4)}, "fixed": {"metal": "Au"}, "constraints": constraint}
    result = bf.improve(model, np.vstack([on_the_edge, targets[:1]]), simulator, 8, workers=0, **limits)
    assert result.met[0]
    for a, b, layers, metal in simulator.designs:
        assert 0.2 <= a <= 0.8 and layers in (2, 3, 4) and metal == "Au"
        assert a + b <= 0.9 + 1e-9 and ("<" in constraint or a + b >= 0.9 - 1e-9)


def test_formulas_parameter_columns_and_objectives_are_taken(model, truth, counted):
    wanted = pd.DataFrame({"p / q": [0.5, 0.6], "r": [">=0.5", ">=1"], "layers": [3, 4]})
    x = bf.improve(model, wanted, counted(), workers=0).designs.x[:, 0]
    p, q, r = truth(x).T
    np.testing.assert_allclose(p / q, [0.5, 0.6], atol=1e-3)
    assert list(x[:, 2]) == [3, 4] and (r >= [0.5, 1]).all()

    # With a = 0 and six layers, q = sin(2 b) + 0.6 rises until p = 0.3 b^2 reaches its limit.
    best = bf.improve(model, None, counted(), 8, maximize="q", constraints="p <= 0.075", workers=0).designs
    p, q, _ = truth(best.x[0])[0]
    assert p <= 0.075 and q == pytest.approx(np.sin(1) + 0.6, abs=2e-3) and best.verdict[0] == "yes"


def test_a_wrong_category_is_given_up(model, truth, counted):
    def swapped(a, b, layers, metal):
        return truth([(a, b, layers, "Au" if metal == "Ag" else "Ag")])[0]

    result = bf.improve(model, truth([(0.4, 0.6, 6, "Au")]), counted(swapped), workers=0)
    assert list(result.history.metal.iloc[[0, -1]]) == ["Au", "Ag"]
    assert result.met[0]


def test_a_small_discrete_space_is_searched_without_repeats(model, truth, counted):
    simulator, target = counted(), np.array([5, 0.9, 1.0])
    result = bf.improve(model, target, simulator, 100, fixed={"a": 0.5, "b": 0.5}, workers=0)
    every = [(0.5, 0.5, *rest) for rest in product(range(1, 7), ["Ag", "Au"])]
    best = every[((truth(every) - target) ** 2 @ model.y_space.scale**-2).argmin()]
    assert tuple(result.designs.x[0, 0]) == best
    assert len(simulator.designs) == len(set(simulator.designs)) <= 12


def test_targets_share_the_runs_of_one_design(model, counted):
    simulator = counted()
    fixed = {"a": 0.5, "b": 0.5, "layers": 3, "metal": "Ag"}
    result = bf.improve(model, [[1, 1, 1], [1, 1, 1], [0, 0, 0]], simulator, fixed=fixed, workers=0)
    assert len(simulator.designs) == 1
    assert result.designs.error[0] == result.designs.error[1] != result.designs.error[2]


def test_failures_are_recorded_and_the_search_goes_around_them(arm):
    target = ARM.sample(1, seed=4)[1]
    proposed = arm.solve(target).x[0, 0]

    def fragile(x):
        if np.linalg.norm(x - proposed) < 0.15:
            raise RuntimeError("no mesh")
        return ARM.simulate(x)

    result = bf.improve(arm, target, fragile, workers=0)
    assert "no mesh" in result.history.failure[0] and result.errors[0, 0] == np.inf
    assert result.met[0]


def test_a_target_whose_runs_all_fail_is_marked(model, truth, counted):
    def fragile(*design):
        return truth([design])[0] * (np.nan if design[0] > 0.5 else 1)

    targets = truth([(0.2, 0.5, 3, "Ag"), (0.9, 0.5, 3, "Ag")])
    result = bf.improve(
        model, pd.DataFrame(targets, columns=[*"pqr"]).assign(a=[0.2, 0.9]), counted(fragile), 1, workers=0
    )
    assert result.designs.error[1, 0] == np.inf and not result.designs.reachable[1]
    assert "every run failed" in repr(result)
    with pytest.raises(bf.InputError, match=r"Every run of .* failed"):
        bf.improve(model, targets[1], counted(fragile), 1, workers=0)


def test_a_broken_simulator_is_not_given_the_whole_budget(model, targets, counted):
    simulator = counted(lambda *design: 1 / 0)
    with pytest.raises(bf.InputError, match="ZeroDivisionError"):
        bf.improve(model, targets, simulator, workers=0)
    assert 2 * len(targets) < len(simulator.designs) <= 3 * len(targets)


def test_a_run_that_is_cut_short_is_one_failure(arm):
    calls = []

    def truncating(x):
        calls.append(x)
        return ARM.simulate(x)[: 1 if len(calls) == 2 else 2]

    problem = load_problem(truncating, arm.x_space.columns)
    result = bf.improve(arm, [1.5, 0.3], problem, workers=0)
    assert result.history.failure[1] == "gave 1 numbers, not 2" and result.met[0]


def test_noise_does_not_derail_the_search(arm):
    targets = ARM.sample(4, seed=3)[1]

    def noisy(x, rng):
        return ARM.simulate(x) + rng.normal(0, 0.002, 2)

    designs = bf.improve(arm, targets, noisy, 10, workers=0).designs
    assert np.median((ARM.simulate(designs.x[:, 0]) - targets) ** 2) < 2 * 0.002**2


def test_workers_stay_between_rounds(arm, tmp_path):
    targets = ARM.sample(4, seed=3)[1]

    def noisy(x, rng):
        (tmp_path / str(os.getpid())).touch()
        return ARM.simulate(x) + rng.normal(0, 0.002, 2)

    assert len(bf.improve(arm, targets[0], noisy, 5, workers=2).runs) == 5
    assert len(list(tmp_path.iterdir())) <= 2


def test_a_run_that_hangs_is_stopped(arm):
    target = ARM.sample(1, seed=4)[1]
    proposed = arm.solve(target).x[0, 0]

    def hangs(x):
        time.sleep(1000 * (x == proposed).all())
        return ARM.simulate(x)

    result = bf.improve(arm, target, hangs, time_limit=1)
    assert "time limit" in result.history.failure[0] and result.met[0]


def test_the_updated_model_has_learned_and_saves(arm, tmp_path):
    x, y = ARM.sample(30, seed=6)
    before, state = arm.predict(x), torch.get_rng_state()
    result = bf.improve(arm, y, "arm")
    result.model.save(tmp_path / "new.safetensors")
    new = bf.load(tmp_path / "new.safetensors")
    old_error, new_error = (np.mean((m.predict(result.designs.x[:, 0]) - y) ** 2) for m in (arm, new))
    assert new_error < 0.7 * old_error
    assert held_out_error(new) < held_out_error(arm)
    assert new.quality.runs == 300 + len(result.runs)
    np.testing.assert_array_equal(arm.predict(x), before)
    assert torch.equal(state, torch.get_rng_state())


def test_runs_that_contradict_the_model_never_make_it_worse(arm):
    result = bf.improve(arm, ARM.sample(10, seed=6)[1], lambda x: ARM.simulate(x) + 0.3, 5, workers=0)
    assert held_out_error(result.model) <= held_out_error(arm)


def held_out_error(model):
    x, y = model.x_space.decode(model.held_out.x.numpy()), model.y_space.decode(model.held_out.y.numpy())
    return np.mean((model.predict(x) - y) ** 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "budget must be"),
        ({"budget": 10**6}, "at most 10,000"),
        ({"good_enough": -1}, "good_enough must be"),
        ({"time_limit": 0}, "time limit"),
        ({"simulator": "shell"}, "differ in x"),
        ({"simulator": None}, "There is no problem"),
        ({"model": "arm.safetensors"}, "needs a model"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_mistakes_are_named(arm, options, message):
    with pytest.raises(bf.InputError, match=message):
        bf.improve(**{"model": arm, "targets": [1, 0.5], "simulator": "arm"} | options)
