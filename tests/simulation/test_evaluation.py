import os
import random
import signal
import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from backfold import InputError, problems
from backfold.simulation import Workers, evaluate, load_problem

HERE = Workers(0)
LINE = {"a": (0, 100)}


def column(count):
    return np.arange(count, dtype=float)[:, None]


def test_a_built_in_problem_gives_its_own_outputs():
    arm = problems.get("arm")
    x, y = arm.sample(600)
    runs = evaluate(arm, x)
    assert_array_equal(runs.x, x)
    assert_array_equal(runs.y, y)
    assert not runs.failed.any()
    assert evaluate(arm, x[:0]).y.shape == (0, 2)


def test_each_kind_of_failure_has_its_reason_and_spares_the_other_runs():
    def fragile(a):
        match a:
            case 3:
                raise ArithmeticError("the mesh\nbroke")
            case 5:
                return a, np.nan
            case 7:
                sys.exit(4)
            case 9:
                return None
            case 11:
                return a, 1j
            case 13:
                return a, a, a
            case 20:
                os.kill(os.getpid(), signal.SIGKILL)
        return a, -a

    runs = evaluate(load_problem(fragile, LINE), column(30))
    expected = {
        3: "ArithmeticError: the mesh broke",
        5: "gave NaN",
        7: "SystemExit: 4",
        9: "returned nothing",
        11: "returned complex",
        13: "gave 3 numbers, not 2",
        20: "the process crashed (signal 9",
    }
    assert list(np.flatnonzero(runs.failed)) == list(expected)
    assert {row: runs.reasons[row][: len(text)] for row, text in expected.items()} == expected
    assert_array_equal(runs.y, np.where(runs.failed[:, None], np.nan, column(30) * [1, -1]))


def test_a_run_that_hangs_is_stopped():
    problem = load_problem(lambda a: time.sleep(1e4) if a == 1 else a, LINE)
    runs = evaluate(problem, column(3), time_limit=1)
    assert list(runs.reasons) == ["", "exceeded the time limit of 1 s", ""]
    assert_array_equal(runs.y[:, 0], [0, np.nan, 2])


def test_a_run_that_returns_late_has_failed_too():
    runs = evaluate(load_problem(lambda a: time.sleep(0.05) or a, LINE), column(1), time_limit=0.01)
    assert list(runs.reasons) == ["exceeded the time limit of 0.01 s"]


def test_a_crash_that_does_not_repeat_costs_nothing(tmp_path):
    def once(a):
        if not (tmp_path / "crashed").exists():
            (tmp_path / "crashed").touch()
            os._exit(1)
        return a

    assert_array_equal(evaluate(load_problem(once, LINE), column(4)).y, column(4))


def test_one_bad_row_does_not_fail_its_batch():
    sizes = []

    def batched(x):
        sizes.append(len(x))
        if 13 in x:
            raise ValueError("unlucky")
        return np.where(x == 22, np.inf, 2 * x)

    runs = evaluate(load_problem(batched, LINE, batch=10), column(35), workers=HERE)
    assert list(np.flatnonzero(runs.failed)) == [13, 22]
    assert_array_equal(runs.y[~runs.failed], 2 * column(35)[~runs.failed])
    assert sorted(sizes) == [1] * 10 + [5, 10, 10, 10]


@pytest.mark.parametrize("batch", [None, 16])
def test_noise_from_any_generator_is_the_same_on_any_workers_and_never_repeats(script, batch):
    spec = script(
        """
        import random
        import numpy as np

        own, old = np.random.default_rng(0), np.random.RandomState(0)

        def f(a, b, rng):
            python = np.reshape([random.random() for _ in np.ravel(a)], np.shape(a))
            return python, *(source.random(np.shape(a)) for source in (rng, np.random, own, old))
        """
    )
    problem, x = load_problem(spec, batch=batch), np.zeros((200, 2))
    here, two = (evaluate(problem, x, workers=Workers(count)).y for count in (0, 2))
    assert_array_equal(here, two)
    others = [evaluate(problem, x, seed=1, workers=HERE).y, evaluate(problem, x, first=200, workers=HERE).y]
    assert len(np.unique([here, *others])) == 3 * 200 * 5
    assert here.mean() == pytest.approx(0.5, abs=0.04)


def test_generators_are_left_as_they_were_found():
    own = np.random.default_rng(3)
    problem = load_problem(lambda a: [own.random(), np.random.random(), random.random()], LINE)  # noqa: NPY002

    def states():
        return str([own.bit_generator.state, np.random.get_state(), random.getstate()])  # noqa: NPY002

    before = states()
    first, second = (evaluate(problem, column(3), workers=HERE).y for _ in range(2))
    assert states() == before
    assert_array_equal(first, second)


def test_a_simulator_that_changes_its_input_does_not_change_x():
    def careless(x):
        x *= 2
        return x

    runs = evaluate(load_problem(careless, LINE, batch=2), column(5), workers=HERE)
    assert_array_equal(runs.x, column(5))
    assert_array_equal(runs.y, 2 * column(5))


@pytest.mark.parametrize("limit", [0, -1, float("nan"), float("inf"), "1"])
def test_a_senseless_time_limit_is_refused(limit):
    with pytest.raises(InputError, match="in seconds must be a positive number"):
        evaluate(problems.get("sine"), [[0, 0]], time_limit=limit)


def test_other_mistakes_are_refused():
    with pytest.raises(InputError, match="at least 1 worker"):
        evaluate(problems.get("sine"), [[0, 0]], time_limit=1, workers=HERE)
    with pytest.raises(InputError, match=r"shape \(rows, 2\)"):
        evaluate(problems.get("sine"), [0, 0])
