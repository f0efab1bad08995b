"""Simulators that start processes of their own, and processes that print."""

import os
import subprocess
import sys
import textwrap

import pytest
from numpy.testing import assert_array_equal

from backfold.simulation import Workers, evaluate, load_problem

LINE = {"a": (0, 1)}
# The tasks need a global that an initializer sets, and return a class of the same file.
POOLED = """
    import collections, multiprocessing

    Part = collections.namedtuple("Part", "value")
    SCALE = 0

    def prepare(scale):
        global SCALE
        SCALE = scale

    def part(a):
        return Part(SCALE * a)

    def f(a):
        with multiprocessing.get_context("METHOD").Pool(1, prepare, [3]) as pool:
            return sum(each.value for each in pool.map(part, [a, a]))
"""
JOBLIB = """
    import threading, joblib

    LOCK = threading.Lock()  # cannot travel, so the task must be imported

    def part(a):
        with LOCK:
            return 3 * a

    def f(a):
        return sum(joblib.Parallel(2)(joblib.delayed(part)(a) for _ in range(2)))
"""


@pytest.mark.parametrize(
    ("source", "workers"),
    [(POOLED.replace("METHOD", "spawn"), 0), (POOLED.replace("METHOD", "forkserver"), 1), (JOBLIB, 1)],
    ids=["spawn", "forkserver", "joblib"],
)
def test_a_file_may_use_a_process_pool_whatever_its_name(source, workers, folder):
    file = folder / "signal.v2 final.py"
    file.write_text(textwrap.dedent(source))
    problem = load_problem(f"{file}:f", LINE)
    file.unlink()
    runs = evaluate(problem, [[1], [2]], workers=Workers(workers), time_limit=60 if workers else None)
    assert_array_equal(runs.y, [[6], [12]], str(runs.reasons))


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_so_may_a_script_without_a_main_guard(method, folder):
    (folder / "user.py").write_text(
        textwrap.dedent(POOLED.replace("METHOD", method))
        + "from backfold.simulation import evaluate, load_problem\n"
        + "print(evaluate(load_problem(f, {'a': (0, 1)}), [[2]], time_limit=60).y)"
    )
    done = subprocess.run([sys.executable, "user.py"], capture_output=True, text=True)
    assert done.stdout == "[[12.]]\n", done.stderr


@pytest.mark.parametrize(
    "greeting",
    [
        "print('Loading the site modules')",
        "import os; os.write(1, bytes(range(256)) * 999)",
        "import subprocess; subprocess.Popen('for i in 1 2 3 4 5 6; do echo B; sleep 0.1; done', shell=True)",
    ],
)
def test_a_worker_may_print_before_it_has_started(greeting, folder, monkeypatch):
    (folder / "sitecustomize.py").write_text(greeting)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    assert evaluate(load_problem(lambda a: print(a) or 2 * a, LINE), [[2]], time_limit=60).y.item() == 4
