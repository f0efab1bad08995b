"""One table never holds two simulators, and an unchanged one always continues."""

import json
import linecache
import shutil
import sys
import textwrap
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import backfold as bf
from backfold.notes import BackfoldWarning
from backfold.simulation import load_problem
from backfold.simulation.fingerprint import fingerprint

LINE = {"a": (0, 1)}
BOUNDS = "[parameters]\na = [0, 1]\n"


def simulate(problem, n, **options):
    parameters = LINE if callable(problem) else None
    return bf.simulate(problem, n, "runs.csv", parameters=parameters, **{"workers": 0} | options)


def assert_refused(problem, folder, evidence=""):
    before = {path: path.read_bytes() for path in folder.glob("runs.*")}
    for n in 4, 8:
        with pytest.raises(bf.InputError, match=f"simulator has changed.*{evidence}"):
            simulate(problem, n)
    assert before == {path: path.read_bytes() for path in folder.glob("runs.*")}


@pytest.fixture
def notebook(monkeypatch):
    """Run a cell as a notebook does, and return its `f`."""

    def run(cell):
        source = "import numpy as np, pandas as pd\n" + textwrap.dedent(cell)
        monkeypatch.setitem(linecache.cache, "<cell>", (len(source), None, source.splitlines(True), "<cell>"))
        exec(compile(source, "<cell>", "exec"), variables := {"__name__": "__main__"})
        return variables["f"]

    return run


# In each, the digit at @ changes. From the fifth on, no finished run would show it.
CELLS = [
    "class S:\n    scale = @\n    def __call__(self, a): return self.scale * a\nf = S()",
    "class B:\n    def g(self, a): return @ * a\nclass S(B):\n    def __call__(self, a): return self.g(a)\nf = S()",
    "nk = pd.DataFrame({'n': [@, 5]})\nf = lambda a: a * nk.n[0]",
    "f = lambda a: a * (1 + @e-5)",
    "nk = pd.DataFrame({'n': [1.5, @], 'name': ['x', 'y']})\nf = lambda a: a * nk.n[int(a > 0.999)]",
    "INDEX = {False: {'n': 1.5}, True: {'n': @.5}}\nf = lambda a: a * INDEX[a > 0.999]['n']",
    "def edge(a):\n    return @ if a > 0.999 else a\ndef f(a):\n    return [edge(b) for b in (a, a)]",
    "from scipy.interpolate import interp1d\ng = interp1d([0, 0.999, 1], [1, 5, @])\nf = lambda a: g(a)",
]


@pytest.mark.parametrize("cell", CELLS)
def test_a_change_in_a_notebook_is_refused_and_a_restart_is_not(cell, notebook, folder):
    simulate(notebook(cell.replace("@", "2")), 2)
    simulate(notebook(f"unrelated = 0.7\n{cell.replace('@', '2')}  # a comment"), 4)
    assert_refused(notebook(cell.replace("@", "3")), folder)


@pytest.mark.parametrize(
    ("source", "file", "content"),
    [
        ("from tools import g", "tools.py", "def g(a): return @ if a > 0.999 else a"),
        (
            "def g(a):\n    from lab.optics import g\n    return g(a)",
            "lab/units/si.py",
            "TOP = @",
        ),
        (
            "import numpy as np\nT = np.loadtxt('nk.txt')\ndef g(a): return a * T[int(a > 0.999)]",
            "nk.txt",
            "1 @",
        ),
        ("import pathlib\ndef g(a): return a * int(pathlib.Path('k.txt').read_text())", "k.txt", "@"),
    ],
)
def test_a_change_beside_the_functions_file_is_refused(source, file, content, script, folder):
    (folder / "lab" / "units").mkdir(parents=True)
    (folder / "lab" / "optics.py").write_text("from .units.si import TOP\ndef g(a): return TOP if a > 0.999 else a")
    problem = script(f"{source}\ndef f(a): return g(a)", BOUNDS)
    (folder / file).write_text(content.replace("@", "2"))
    simulate(problem, 2, workers=1)
    (folder / "plots.py").write_text("import sim")
    simulate(problem, 4, workers=1)
    (folder / file).write_text(content.replace("@", "30"))
    assert_refused(problem, folder)
    simulate(problem, 5, same_simulator=True, workers=1)
    assert len(simulate(problem, 6, workers=1)) == 6


@pytest.mark.parametrize(
    ("word", "file"),
    [
        ("--config={here}/cfg.txt", "cfg.txt"),
        ("-Dfiles={here}/a.txt,{here}/cfg.txt", "cfg.txt"),
        ("--config={here}/my settings.txt", "my settings.txt"),
        ("{here}/nk_{metal}.txt", "nk_Au.txt"),
        ("--config=FOLDER/cfg.txt", "cfg.txt"),
        ("{input}", "included.txt"),
        ("{input}", "solver_tools.py"),
    ],
)
def test_a_change_to_a_programs_file_is_refused_even_if_no_run_shows_it(word, file, folder):
    (folder / file).write_text("x = 1")
    (folder / "solver.py").write_text(
        "if 0: import solver_tools\nopen(__import__('sys').argv[2], 'a').write('.')\nprint(1)"
    )
    (folder / "deck.in").write_text("include '{here}/included.txt'\n{a} {metal}")
    command = [sys.executable, "-S", "solver.py", word.replace("FOLDER", str(folder)), "{here}/log.txt"]
    (folder / "p.toml").write_text(
        f"command = {json.dumps(command)}\ntemplate = 'deck.in'\noutputs = 1\n{BOUNDS}metal = ['Ag', 'Au']"
    )
    for n in 1, 2, 3:
        simulate("p.toml", n)
    (folder / file).write_text("x = 2")
    assert_refused("p.toml", folder, file)


def test_a_folder_may_move(script, folder, monkeypatch, tmp_path_factory):
    (folder / "tools.py").write_text("SCALE = 2.5")
    simulate(script("from tools import SCALE\ndef f(a): return SCALE * a", BOUNDS), 2)
    monkeypatch.chdir(shutil.copytree(folder, tmp_path_factory.mktemp("elsewhere") / "moved"))
    assert len(simulate("sim.py:f", 4)) == 4


def test_caches_logs_and_generators_are_no_change(notebook, folder):
    cell = """
        from functools import cached_property
        class S:
            def __init__(self):
                self.calls, self.seen, self.rng = 0, [], np.random.RandomState()
            @cached_property
            def mesh(self):
                return np.arange(3.0)
            def __call__(self, a):
                self.calls += 1
                self.seen.append(np.array([a]))
                return a * self.mesh + self.rng.normal()
        f = S()
    """
    warm = notebook(cell)
    assert warm.mesh.size
    for function, n in (warm, 2), (warm, 3), (notebook(cell), 4):
        assert len(simulate(function, n)) == n


@pytest.mark.parametrize("fails", [False, True])
def test_the_noise_of_a_batch_is_repeated_as_it_was(folder, fails):
    def noisy(scale, x, rng):
        assert not fails or x.max() < 0.7
        return scale * x + rng.normal(size=x.shape)

    first = simulate(partial(noisy, 1), 16, batch=8)
    assert_array_equal(simulate(partial(noisy, 1), 24, batch=8)[:16], first)
    with pytest.raises(bf.InputError, match="now gives"):
        simulate(partial(noisy, 2), 32, batch=8)


def test_noise_that_no_seed_reaches_is_told_from_a_change(folder):
    draws = iter(np.random.default_rng(0).normal(size=99).tolist())

    def noisy(offset, a):
        return offset + a + 0.01 * next(draws)

    simulate(partial(noisy, 0), 2)
    with pytest.warns(BackfoldWarning, match="other numbers each time"):
        simulate(partial(noisy, 0), 4)
    assert_refused(partial(noisy, 5), folder, "now gives")


def test_a_simulator_that_has_stopped_working_is_named(folder):
    def licensed(a):
        return a + int((folder / "licence").read_text())

    (folder / "licence").write_text("1")
    simulate(licensed, 4)
    (folder / "licence").unlink()
    assert_refused(licensed, folder, "now fails: FileNotFoundError")
    assert len(simulate(licensed, 4, same_simulator=True)) == 4


def test_digests_stay_as_stored_journals_have_them(script, folder):
    (folder / "tools.py").write_text("SCALE = 2")
    problem = script("import numpy, tools\nGRID = numpy.arange(3.0)\ndef f(a): return a", BOUNDS)
    assert fingerprint(load_problem(problem)) == {
        "3c481030e1d60a06": "sim.py",
        "04d574f471e36a12": "tools.py",
        "75664b4da1c08de9": "the content of GRID",
    }
