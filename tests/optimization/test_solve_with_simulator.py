"""`solve` with a true simulator, and on several workers. tests/simulation/test_cluster.py has it on Dask."""

import numpy as np
import pytest

import backfold as bf

ARM = bf.problems.get("arm")
TARGETS = ARM.sample(25, seed=2)[1]


@pytest.mark.parametrize("simulator", ["arm", lambda x: ARM.simulate(x)], ids=["name", "function"])
def test_the_same_proposals_are_ranked_by_their_true_error(arm, simulator):
    proposed, checked = arm.solve(TARGETS, 4), arm.solve(TARGETS, 4, simulator=simulator)
    misses = ARM.simulate(proposed.x) - TARGETS[:, None]
    errors, order = np.mean(misses**2, axis=2), np.mean((misses / arm.y_space.scale) ** 2, axis=2).argsort(axis=1)
    assert checked.simulated and order[:, 0].any()
    np.testing.assert_array_equal(checked.x, np.take_along_axis(proposed.x, order[..., None], 1))
    np.testing.assert_allclose(checked.y, ARM.simulate(checked.x))
    np.testing.assert_allclose(checked.error, np.take_along_axis(errors, order, 1), rtol=1e-7)


def test_a_simulated_verdict_names_the_simulator_and_not_the_model(arm):
    found = arm.solve({"y1": "<=9", "y2": ">=3"}, simulator="arm", workers=0).requirements()  # the arm is 2 long
    assert found["verdict"].tolist() == ["yes", "no"]
    assert found["reason"].tolist() == ["the simulator shows it", "the simulator shows a miss"]


def test_failed_runs_come_last(arm):
    checked = arm.solve(TARGETS, 3, simulator=lambda x: ARM.simulate(x) if x[1] < 0 else None, workers=0)
    failed = checked.x[..., 1] >= 0
    assert (failed.any(1) & ~failed.all(1)).any()
    np.testing.assert_array_equal(np.isinf(checked.error), failed)
    np.testing.assert_array_equal(failed, np.sort(failed))
    assert np.isnan(checked.y[failed]).all() and not checked.reachable[failed.all(1)].any()


def test_a_simulator_that_never_works_is_an_error(arm):
    with pytest.raises(bf.InputError, match="failed on every design"):
        arm.solve(TARGETS[:2], simulator=lambda x: None, workers=0)


def test_a_design_that_works_makes_its_target_reachable_whatever_else_fails(model, targets, truth, counted):
    best = tuple(model.solve(targets[0], 3).x[0, 0])
    simulator = counted(lambda *design: targets[0] if design == best else None)
    assert model.solve(targets[0], 3, simulator=simulator, workers=0).reachable[0]


@pytest.mark.slow
def test_two_workers_give_the_local_designs(arm, monkeypatch):
    monkeypatch.setattr("backfold.model.question.MOST_PER_BLOCK", 6)
    local, spread = (arm.solve(TARGETS, 2, constraints="x1 + x2 <= 0.5", workers=workers) for workers in (1, 2))
    assert spread.to_frame().equals(local.to_frame())
    np.testing.assert_array_equal(spread.y, local.y)
