import itertools
import os
import subprocess
import sys
import threading
from contextlib import closing
from functools import partial

import pytest

from backfold import InputError
from backfold.simulation import Workers, map_items


@pytest.mark.parametrize("count", [0, 1, 2])
def test_every_item_comes_back_with_its_position(count):
    results = dict(map_items(lambda item: (item**2, os.getpid()), range(10, 40), Workers(count)))
    assert {position: square for position, (square, _) in results.items()} == {
        position: (position + 10) ** 2 for position in range(30)
    }
    assert all((pid == os.getpid()) == (count < 2) for _, pid in results.values())


def test_no_items_give_no_results():
    assert list(map_items(abs, [], Workers(2))) == []


def test_a_quick_result_does_not_wait_for_a_slow_one_and_few_items_are_read():
    items = itertools.count()
    with closing(map_items(lambda item: item or threading.Event().wait(), items, Workers(2))) as results:
        assert [next(results) for _ in range(3)] == [(1, 1), (2, 2), (3, 3)]
    assert next(items) <= 3 + 4


def test_a_large_argument_arrives_once_a_worker(tmp_path):
    class Model:
        def __setstate__(self, state):
            with state["log"].open("a") as file:
                print(os.getpid(), file=file)

    model = Model()
    model.log = tmp_path / "arrivals"
    assert len(list(map_items(partial(lambda model, item: item, model), range(50), Workers(2)))) == 50
    arrivals = model.log.read_text().split()
    assert 1 <= len(arrivals) == len(set(arrivals)) <= 2


def test_an_exception_keeps_its_kind_and_message():
    def refuse(item):
        raise InputError(f"no {item}")

    with pytest.raises(InputError, match="no 7"):
        list(map_items(refuse, [7], Workers(2)))


def test_a_task_that_always_crashes_is_named():
    with pytest.raises(InputError, match=r"Task 1 failed.*exit code 3"):
        list(map_items(os._exit, [3], Workers(2)))


def test_what_cannot_travel_is_refused_with_the_cure():
    with pytest.raises(InputError, match="workers=0"):
        list(map_items(threading.Lock().acquire, [True], Workers(2)))


def test_workers_share_the_cores(monkeypatch):
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(13), raising=False)
    limits = map_items(os.getenv, ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], Workers(4))
    assert dict(limits) == {0: "3", 1: "3"}
    assert "OMP_NUM_THREADS" not in os.environ


def test_a_script_needs_no_main_guard_and_neither_dask_nor_torch(tmp_path):
    (tmp_path / "cloudpickle.py").write_text("raise SystemExit('a stray file ran')")
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "user.py").write_text(
        "import sys\n"
        "sys.modules.update(distributed=None, dask=None, torch=None)\n"
        "from backfold.simulation import Workers, map_items\n"
        "OFFSET = 5\n"
        "def f(item):\n"
        "    print('chatter')\n"
        "    return item + OFFSET\n"
        "print(sorted(map_items(f, [1, 2], Workers(2))))\n"
        "try:\n"
        "    list(map_items(f, [1], Workers(scheduler='tcp://127.0.0.1:1')))\n"
        "except ValueError as error:\n"
        "    print(error)\n"
    )
    done = subprocess.run([sys.executable, "work/user.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == [
        "[(0, 6), (1, 7)]",
        'A scheduler needs the cluster extra: pip install "dask[distributed]".',
    ], done.stderr


@pytest.mark.parametrize("settings", [(-1,), (1.5,), (10**6,), (1, ""), (1, 8786), (2, "tcp://127.0.0.1:1")])
def test_impossible_settings_are_refused(settings):
    with pytest.raises(InputError):
        Workers(*settings)
