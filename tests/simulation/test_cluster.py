"""A real Dask scheduler and two worker processes, on loopback."""

import json
import os
import socket
import subprocess
import sys
import time

import pytest

import backfold as bf
from backfold.simulation import Workers, map_items

distributed = pytest.importorskip("distributed")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def start(self, *arguments, prelude=""):
        command = [sys.executable, "-c", f"{prelude}\nfrom dask.__main__ import main; main()", *arguments, *LOOPBACK]
        environment = {**os.environ, "DASK_TEMPORARY_DIRECTORY": str(self.folder)}
        self.processes.append(subprocess.Popen(command, cwd=self.folder, env=environment))

    def start_scheduler(self):
        self.start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        for _ in range(2400):
            try:
                self.address = json.loads((self.folder / "scheduler.json").read_text())["address"]
                return
            except OSError, ValueError:
                time.sleep(0.05)
        pytest.fail("the scheduler did not start")

    def fill_up(self):
        """Start workers until there are two."""
        for _ in range(3 - sum(process.poll() is None for process in self.processes)):
            self.start("worker", self.address, "--nthreads", "1", "--no-nanny")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("dask"))
    try:
        cluster.start_scheduler()
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


def unbroken(problem, folder):
    bf.simulate(problem, 30, "local.csv")
    return (folder / "local.csv").read_bytes()


def test_any_function_maps_and_a_crash_spares_the_workers(cluster):
    cluster.fill_up()
    workers = Workers(scheduler=cluster.address)
    # Dask would run a bare tuple that starts with a function.
    items = [(abs, -number) for number in range(9)]
    assert dict(map_items(lambda item: item[1], items, workers)) == {n: -n for n in range(9)}
    with pytest.raises(ZeroDivisionError):
        list(map_items(lambda item: 1 / item, [0], workers))
    table = bf.simulate(
        lambda a: a if a < 0.75 else os._exit(5), 4, parameters={"a": (0, 1)}, scheduler=cluster.address
    )
    assert list(table.attrs["failures"].values()) == ["the process crashed (exit code 5)"]
    assert all(process.poll() is None for process in cluster.processes)


def test_solve_gives_its_local_result_and_optimize_meets_its_target(cluster, monkeypatch):
    cluster.fill_up()
    x, y = bf.problems.get("arm").sample(100)
    model = bf.fit(x, y, effort=0.01)
    monkeypatch.setattr("backfold.model.question.MOST_PER_BLOCK", 6)
    local, spread = (model.solve(y[:25], 2, simulator="arm", scheduler=where) for where in (None, cluster.address))
    assert spread.to_frame().equals(local.to_frame())
    target = [0.4, 1.5]  # about ten calls meet it, so the order in which runs finish cannot decide
    result = bf.optimize("arm", target, bounds=dict.fromkeys(model.x_names, (-1.5, 1.5)), scheduler=cluster.address)
    assert abs(bf.problems.get("arm").simulate(result.designs.x[0]) - target).max() < 1e-3


@pytest.mark.slow
def test_compare_gives_its_local_result(cluster):
    cluster.fill_up()
    runs = bf.problems.get("arm").sample(100)
    local, spread = (
        bf.compare(*runs, "tandem", simulator="arm", effort=0.001, scheduler=where).to_frame()
        for where in (None, cluster.address)
    )
    assert list(spread.mse) == pytest.approx(list(local.mse), rel=1e-2)


@pytest.mark.slow
def test_bench_gives_its_local_result(cluster, cli, folder, monkeypatch):
    cluster.fill_up()
    monkeypatch.setattr("backfold.studies.bench.plan.QUICK_ROWS", 100)
    errors = []
    for output, where in ("local", []), ("spread", ["--scheduler", cluster.address]):
        assert cli("bench", "sine", "--quick", "--effort", 0.001, "--methods", "tandem", "-o", output, *where)[0] == 0
        (cell,) = json.loads((folder / output / "results.json").read_text())["cells"]
        errors.append(cell["scores"][0]["mean"])
    assert errors[1] == pytest.approx(errors[0], rel=1e-2)


@pytest.mark.slow
def test_killing_the_driver_and_resuming_gives_the_local_table(
    cluster, gated, launch, waiting, wait_for, has_ended, cli, folder
):
    cluster.fill_up()
    command = ["simulate", gated, "-n", 30, "-o", "runs.csv", "--scheduler", cluster.address]
    driver = launch(*command)
    running = waiting(2)
    started = len(list((folder / "log").iterdir()))
    wait_for(lambda: (folder / "runs.csv.journal").read_text().count('"runs"') == started - 2)
    driver.kill()
    driver.wait()
    wait_for(lambda: all(map(has_ended, running)))

    (folder / "open").touch()
    code, _, notes = cli(*command)
    assert code == 0
    assert f"{started - 2} of 30 runs are already" in notes
    assert len(list((folder / "log").iterdir())) == 30 + 2 + 1
    assert (folder / "runs.csv").read_bytes() == unbroken(gated, folder)


@pytest.mark.slow
def test_killing_a_worker_in_a_run_gives_the_local_table(cluster, gated, launch, waiting, wait_for, has_ended, folder):
    cluster.fill_up()
    driver = launch("simulate", gated, "-n", 30, "-o", "runs.csv", "--scheduler", cluster.address)
    running = waiting(2)[0]
    (victim,) = (process for process in cluster.processes if process.pid == running.ppid())
    victim.kill()
    victim.wait()
    wait_for(lambda: has_ended(running))

    (folder / "open").touch()
    assert driver.wait(timeout=120) == 0
    assert len(list((folder / "log").iterdir())) > 30
    assert (folder / "runs.csv").read_bytes() == unbroken(gated, folder)


@pytest.mark.slow
def test_workers_that_leave_or_come_late_without_backfold_are_named(gated, launch, waiting, folder):
    alone = Cluster(folder)
    try:
        alone.start_scheduler()
        driver = launch("simulate", gated, "-n", 30, "--scheduler", alone.address, stderr=subprocess.PIPE)
        assert driver.stderr.readline().startswith(b"Waiting for workers")
        alone.start("worker", alone.address, "--nthreads", "1", "--no-nanny")
        waiting(1)
        alone.processes[1].kill()  # as at a job's wall time
        assert any(b"cluster.adapt" in line for line in driver.stderr)
        alone.start("worker", alone.address, "--no-nanny", prelude="import sys; sys.modules['backfold'] = None")
        _, notes = driver.communicate(timeout=120)
    finally:
        for process in alone.processes:
            process.kill()
            process.wait()
    assert driver.returncode == 2
    assert b"cannot import backfold" in notes


def test_an_address_without_a_scheduler_is_one_line(cli, monkeypatch):
    monkeypatch.setattr("backfold.simulation.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        code, _, notes = cli("simulate", "sine", "-n", 4, "--scheduler", address)
    assert (code, notes.count("\n")) == (2, 1)
    assert "No Dask scheduler answers" in notes


@pytest.mark.slow
def test_losing_the_scheduler_is_one_line(folder, launch):
    alone = Cluster(folder)
    try:
        alone.start_scheduler()
        driver = launch("simulate", "sine", "-n", 4, "--scheduler", alone.address, stderr=subprocess.PIPE)
        assert driver.stderr.readline().startswith(b"Waiting for workers")
    finally:
        alone.processes[0].kill()
        alone.processes[0].wait()
    _, notes = driver.communicate(timeout=120)
    assert (driver.returncode, notes.count(b"\n")) == (2, 1), notes
    assert b"Lost the Dask scheduler" in notes
