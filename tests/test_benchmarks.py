"""Every benchmark script runs to its end, at a tiny size and without the peers. The figures then mean nothing."""

import ast
import importlib
import re
import sys
from pathlib import Path
from types import ModuleType

import pytest
import torch

import backfold as bf
from backfold.learning.training import EFFORTS

FOLDER = Path(__file__).parents[1] / "benchmarks"
GUARD = 'if __name__ == "__main__":'
MOST_ROWS, EFFORT = 24, 0.003
SLOW = "accuracy", "arithmetic", "posterior_widths", "sharing", "verdicts"


def once(call, *_):
    call()
    return 1.0


def briefly(train):
    return lambda *given, **options: train(*given, **options | {"effort": EFFORT, "surrogate": "network"})


# A script and its arguments, with values for those of its globals that would still make it slow.
TINY = {
    "accuracy arm --keep results": {},
    "arithmetic MODELS": {"rate": once},
    "continuation . matrix": {"MATRICES": 1},
    "designer band --model MODELS/shell.safetensors": {},
    "dispatch": {"SLOW_RUNS": 2, "MEDIUM_RUNS": 2, "FAST_RUNS": 2},
    "export --model MODELS/arm.safetensors": {"ROUNDS": 1},
    "improve --model MODELS/shell.safetensors --targets 1 --budget 2": {"evolution": lambda call, x, **_: call(x)},
    "main_job arm": {"fastest": once},
    "next_runs smooth --seeds 1 --peers": {"BUDGET": 8},
    "objectives truss": {"RUNS": 20},
    "posterior_widths widths --problems dose --count 2 --compared 2": {"STEPS": 70},
    "posteriors calibration --problems arm --methods mdn": {},
    "scale calls --only load": {},
    "sharing": {},
    "small_tables wing --runs 16": {"TARGETS": 2},
    "tables --rows 100 --columns 5": {},
    "verdicts plain": {"TARGETS": 12, "DIRECTIONS": 2},
}


@pytest.fixture(scope="module")
def tiny():
    """No problem gives more than a few rows, and training is brief."""
    sample, threads = bf.problems.Problem.sample, torch.get_num_threads()
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(FOLDER)
        patch.setattr(bf.problems.Problem, "sample", lambda self, n, seed=0: sample(self, min(n, MOST_ROWS), seed))
        for name in "fit", "compare":
            patch.setattr(bf, name, briefly(getattr(bf, name)))
        patch.setitem(sys.modules, "cma", ModuleType("cma"))  # the one peer that a script imports at once
        patch.setitem(EFFORTS, "normal", EFFORT)
        yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def models(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in "arm", "shell":
        bf.fit(*bf.problems.get(name).sample(MOST_ROWS)).save(folder / f"{name}.safetensors")
    return folder


def test_every_script_has_a_tiny_run():
    scripts = {path.stem for path in FOLDER.glob("*.py") if GUARD in path.read_text(encoding="utf-8")}
    assert scripts == {command.split()[0] for command in TINY}


@pytest.mark.parametrize(
    "command", [pytest.param(c, marks=pytest.mark.slow if c.startswith(SLOW) else ()) for c in TINY]
)
def test_a_script_runs_and_prints_figures(command, models, tmp_path, monkeypatch, capsys):
    words = [word.replace("MODELS", str(models)) for word in command.split()]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", words)
    script = importlib.import_module(words[0])
    for name, value in TINY[command].items():
        monkeypatch.setattr(script, name, value)
    main = ast.parse(Path(script.__file__).read_text(encoding="utf-8")).body[-1].body  # what the guard holds
    exec(compile(ast.Module(main, []), script.__file__, "exec"), vars(script))
    assert re.search(r"\d\.\d", capsys.readouterr().out)
