import os
import subprocess
import sys
import textwrap
import time

import psutil
import pytest

BOUNDS = "[parameters]\na = [0, 1]\nb = [0, 1]\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


@pytest.fixture
def script(folder):
    """Write sim.py and its description; returns the name of its function `f` as a problem."""

    def write(source, description=BOUNDS):
        (folder / "sim.py").write_text(textwrap.dedent(source))
        (folder / "sim.toml").write_text(textwrap.dedent(description))
        return "sim.py:f"

    return write


@pytest.fixture
def gated(script, folder):
    """A noisy simulator that logs its runs, and from the 9th on waits for the file `open` to exist."""
    (folder / "log").mkdir()
    return script(
        """
        import os, pathlib, time
        import numpy as np

        HERE = pathlib.Path(__file__).parent

        def f(a, b, rng):
            late = len(os.listdir(HERE / "log")) >= 8
            (HERE / "log" / f"{a!r} {os.getpid()} {time.time_ns()}").touch()
            while late and not (HERE / "open").exists():
                (HERE / f"waiting {os.getpid()}").touch()
                time.sleep(0.02)
            time.sleep(0 if (HERE / "open").exists() else 0.11)  # too slow to share a chunk
            return a + np.random.normal(), b + rng.normal()
        """
    )


@pytest.fixture
def wait_for():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not (value := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.02)
        return value

    return wait


@pytest.fixture
def waiting(folder, wait_for):
    """The processes that wait at the gate, once there are `count`."""

    def processes(count):
        wait_for(lambda: len(list(folder.glob("waiting *"))) >= count)
        return [psutil.Process(int(path.name.split()[1])) for path in folder.glob("waiting *")]

    return processes


@pytest.fixture
def has_ended():
    def ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return ended


@pytest.fixture
def launch(folder):
    """Start a command in a process of its own, which ends with the test."""
    started = []

    def start(*arguments, stderr=None):
        command = [sys.executable, "-m", "backfold", *map(str, arguments)]
        started.append(subprocess.Popen(command, stderr=stderr, env={**os.environ, "OMP_NUM_THREADS": "1"}))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
