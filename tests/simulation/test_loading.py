import json
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from backfold import InputError, problems
from backfold.data.parameter import Parameter
from backfold.simulation import Workers, evaluate, load_problem
from backfold.simulation.printout import last_numbers

EXAMPLES = Path(__file__).parents[2] / "examples" / "simulator"
SQUARE = {"a": (0, 1), "b": (0, 1)}
BOUNDS = "[parameters]\na = [0, 1]\n"


def test_names_and_problems_load_as_they_are():
    arm = problems.get("arm")
    assert load_problem(arm) is arm
    assert type(load_problem("arm")) is type(arm)


@pytest.mark.parametrize(
    ("function", "batch"),
    [
        (lambda x: [x[0] + x[1], x[0] - x[1]], None),
        (lambda b, a: (a + b, a - b), None),
        (lambda **values: (values["a"] + values["b"], values["a"] - values["b"]), None),
        (lambda a, b, scale=1: {"minus": a - b, "unused": 0, "plus": a + b}, None),
        (lambda x: x @ [[1, 1], [1, -1]], 5),
        (lambda a, b: (a + b, a - b), 5),
        (lambda a, b: {"minus": a - b, "plus": a + b}, True),
    ],
)
def test_every_way_to_write_a_function_gives_the_same(function, batch):
    problem = load_problem(function, SQUARE, outputs=["plus", "minus"], batch=batch)
    assert_array_equal(problem.simulate([[3, 1], [5, 2]]), [[4, 2], [7, 3]])


def test_each_kind_of_parameter_reaches_the_function_in_its_own_type(script):
    problem = load_problem(
        script(
            """
            def f(gap, layers, rate, metal, size):
                assert [type(v) for v in (gap, layers, rate, metal, size)] == [float, int, float, str, int]
                return len(range(layers)) * {"Ag": 1, "Au": 10}[metal]
            """,
            """
            [parameters]
            gap = [160, 320]
            layers = {low = 1, high = 5, step = 1}
            rate = {low = 1e-3, high = 1, log = true}
            metal = ["Ag", "Au"]
            size = {choices = [2, 8]}
            """,
        )
    )
    assert problem.parameters == (
        Parameter("gap", 160, 320),
        Parameter("layers", 1, 5, step=1),
        Parameter("rate", 1e-3, 1, log=True),
        Parameter("metal", choices=("Ag", "Au")),
        Parameter("size", choices=(2, 8)),
    )
    assert problem.simulate([200, 3.0, 0.1, "Au", 8.0]) == [30]


def test_a_description_finds_its_function_and_that_its_neighbours(folder):
    (folder / "lab").mkdir()
    (folder / "lab" / "lab_constants.py").write_text("SCALE = 3")
    (folder / "lab" / "model.py").write_text("from lab_constants import SCALE\ndef g(a): return SCALE * a")
    (folder / "lab" / "p.toml").write_bytes(f'function = "model.py:g"\n{BOUNDS}'.encode("utf-8-sig"))
    assert_array_equal(evaluate(load_problem("lab/p.toml"), [[2]]).y, [[6]])


def test_a_file_of_parameters_never_runs_code(script, folder):
    (folder / "other.py").write_text("open('ran', 'w').close()\ndef f(a): return 0")
    problem = load_problem(script("def f(a): return a", f'function = "other.py:f"\n{BOUNDS}'))
    assert problem.simulate([0.5]) == [0.5]
    assert not (folder / "ran").exists()


def test_the_example_is_a_quarter_wave_coating_as_a_function_and_as_a_program(folder):
    index = 1.52**0.5
    x = [[550 / 4 / index, index], [550 / 2 / 1.9, 1.9]]
    y = load_problem(f"{EXAMPLES / 'coating.py'}:reflectance").simulate(x)
    assert_allclose(y[:, 1], [0, (0.52 / 2.52) ** 2], atol=1e-12)
    assert_array_equal(load_problem(EXAMPLES / "program.toml").simulate(x), y)


@pytest.fixture
def program(folder):
    def describe(source, arguments, more="", parameters=BOUNDS):
        (folder / "solver.py").write_text(f"import json, os, sys\n{source}")
        command = json.dumps([sys.executable, "-S", "solver.py", *arguments])
        (folder / "p.toml").write_text(f"command = {command}\noutputs = 1\n{more}\n{parameters}")
        return load_problem("p.toml")

    return describe


def test_text_reaches_a_program_untouched(program, folder):
    text = f"a b; touch {folder}/x $(echo) '{{seed}}' *"
    problem = program(
        f"print(int(sys.argv[1:] == [{'--m=' + text!r}]))",
        ["--m={metal}"],
        parameters=f"[parameters]\nmetal = [{json.dumps(text)}]",
    )
    assert problem.simulate([text]) == [1]
    assert not (folder / "x").exists()


def test_a_program_reads_and_writes_files_in_a_folder_of_its_own(program, folder):
    problem = program(
        "open('scratch', 'x'); print(99); a = json.load(open(sys.argv[1]))['a']\n"
        "open(sys.argv[2], 'w').write(repr(2 * a))",
        ["{input}", "{output}"],
    )
    assert_array_equal(problem.simulate([[0.1 + 0.2], [1e-9]]), [[2 * (0.1 + 0.2)], [2e-9]])
    assert not (folder / "scratch").exists()


def test_a_template_is_filled_in_and_a_seed_is_passed(program, folder):
    (folder / "deck.in").write_text("{a} {seed} {untouched}")
    source = "a, seed, rest = open('deck.in').read().split(); assert rest == '{untouched}'; print(seed + a[1:])"
    problem = program(source, [], 'template = "deck.in"')
    first, second = (evaluate(problem, [[0.25]] * 2, workers=Workers(0)).y[:, 0] for _ in range(2))
    assert_array_equal(first % 1, [0.25, 0.25])
    assert_array_equal(first, second)
    assert first[0] != first[1]


def test_a_program_that_fails_or_hangs_has_a_reason_and_leaves_nothing(program, folder, wait_for, has_ended):
    problem = program(
        f"""
a = float(sys.argv[1])
if a == 0: sys.exit("no licence")
if a == 1: print("diverged")
if a == 2: print(1, 2)
if a == 3:
    open({str(folder / "hung")!r}, "w").write(json.dumps([os.getpid(), os.getcwd()]))
    __import__("time").sleep(1e4)
if a == 4: print(7)
""",
        ["{a}"],
    )
    assert list(evaluate(problem, [[0], [1], [2], [4]], workers=Workers(0)).reasons) == [
        "the program ended with exit code 1: no licence",
        "the program gave no line of numbers: diverged",
        "gave 2 numbers, not 1",
        "",
    ]
    assert list(evaluate(problem, [[3]], time_limit=1.5).reasons) == ["exceeded the time limit of 1.5 s"]
    pid, scratch = json.loads((folder / "hung").read_text())
    assert not Path(scratch).exists()
    for process in (process for process in psutil.process_iter() if process.pid == pid):
        wait_for(lambda process=process: has_ended(process))


@pytest.mark.parametrize(
    "text",
    ["1 0.002", "step 5\n7 7\nresult:\n1,2e-3", "1.0D+00\r\n\r\n2.0d-03\r", "[1, 0.002]", "[\n 1,\n 0.002\n]"],
)
@pytest.mark.parametrize(
    "farewell",
    [
        "",
        "Done in 3 s",
        "==========\nSimulation finished at 2026-03-01 12:30:05 with 0 errors\n\n",
        "Converged after 12 iterations.\nWriting field_07.h5\nCPU time: 1.25E+01",
        " Normal termination\nPeak memory 12.5 MB\nThank you for using EMsolve v3.1",
    ],
)
def test_numbers_are_found_as_programs_print_them(text, farewell):
    assert last_numbers(f"{text}\n{farewell}") == [1, 0.002]


@pytest.mark.parametrize(
    "ending",
    [
        "Result:\n******** 2.5",
        "ERROR: did not converge",
        "********",
        "Result:\n\nDone in 3 s",
        "loss = 0.31 gain = 2.5\nDone",
        "Finished: 0.31 2.5",
        "1.#QNAN0 -1.#IND00",
        "0.31-102 2.5",
        "0.31 dB 2.5 GHz",
        "Keine Konvergenz erreicht",
        "Finished without convergence in 3 s",
        "Abnormal end\nElapsed time 3 s",
        "decay time 3.5 s",
    ],
)
def test_no_line_that_may_have_been_the_result_is_passed_over(ending):
    with pytest.raises(InputError, match="after its last line of numbers"):
        last_numbers(f"Initial guess:\n1.0 1.0\n{ending}\n")


def test_a_program_that_ends_with_a_complaint_has_failed_whatever_its_exit_code(program):
    source = """
a = float(sys.argv[1])
print(4096)
if a == 0: print("ERROR: did not converge")
if a == 1: print("forrtl: error: mesh too fine", file=sys.stderr)
if a == 2: print("error: 1e-9", file=sys.stderr)
print("-- brought to you by Acme 7 --")
"""
    x = [[0], [1], [2]]
    assert all(evaluate(program(source, ["{a}"]), x, workers=Workers(0)).failed)
    runs = evaluate(program(source, ["{a}"], "ignore = 'Acme'"), x, workers=Workers(0))
    assert "did not converge" in runs.reasons[0] and "mesh too fine" in runs.reasons[1]
    assert_array_equal(runs.y[:, 0], [np.nan, np.nan, 4096])


def test_files_in_two_folders_each_get_their_own_neighbours(folder):
    for scale in 2, 3:
        (folder / f"v{scale}").mkdir()
        (folder / f"v{scale}" / "settings.py").write_text(f"SCALE = {scale}")
        (folder / f"v{scale}" / "code.py").write_text("from settings import SCALE\ndef f(a): return SCALE * a")
    problems = [load_problem(f"v{scale}/code.py:f", {"a": (0, 1)}) for scale in (2, 3)]
    for count in 0, 1:
        assert [evaluate(problem, [[1]], workers=Workers(count)).y.item() for problem in problems] == [2, 3]


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ("function = ", "not valid TOML"),
        ('function = "sim.py:f"', r"needs a \[parameters\]"),
        (f'functoin = "sim.py:f"\n{BOUNDS}', "unknown key 'functoin'"),
        (BOUNDS, "needs either function"),
        (f'{BOUNDS}function = "sim.py:f"', "move function above"),
        (f'function = "sim.py:f"\n{BOUNDS}outputs = ["p", "q"]', "move outputs above"),
        (f'function = "sim.py:g"\n{BOUNDS}', "no function 'g'; it has f"),
        (f'function = "none.py:f"\n{BOUNDS}', "Cannot read"),
        (f'function = "os:system"\n{BOUNDS}', "file.py:function"),
        (f'function = "sim.py:f"\nbatch = 0\n{BOUNDS}', "batch must be"),
        (f'function = "sim.py:f"\noutputs = ["a"]\n{BOUNDS}', "name of its own"),
        (f'function = "sim.py:f"\noutputs = []\n{BOUNDS}', "outputs must be"),
        ('function = "sim.py:f"\n[parameters]\na = [1, 0]', "low, high"),
        ('function = "sim.py:f"\n[parameters]\na = [0, inf]', "finite"),
        ('function = "sim.py:f"\n[parameters]\na = [1, 2, 3]', "Cannot read the parameter a"),
        ('function = "sim.py:f"\n[parameters]\na = {low = 0, high = 1, stp = 1}', "Cannot read the"),
        ('function = "sim.py:two"\n[parameters]\na = [0, 1]', "must take one array, or the parameters a"),
        (f'command = "solver {{a}}"\noutputs = 1\n{BOUNDS}', "list of quoted words"),
        (f'command = ["solver", "{{a}}"]\n{BOUNDS}', "needs outputs"),
        (f'command = ["solver", "{{b}}"]\noutputs = 1\n{BOUNDS}', "has {b}"),
        (f'command = ["solver"]\noutputs = 1\n{BOUNDS}', "never gets a"),
        (f'command = ["solver", "{{a}}"]\nignore = "("\noutputs = 1\n{BOUNDS}', "regular expression"),
        (f'command = ["solver"]\ntemplate = "no.in"\noutputs = 1\n{BOUNDS}', "not a file"),
    ],
)
def test_a_faulty_description_is_refused_with_its_cause(script, description, message):
    script("def f(a): return a\ndef two(p, q): return p", description)
    with pytest.raises(InputError, match=message):
        load_problem("sim.toml")


def test_other_mistakes_are_refused(script):
    for arguments, message in [
        (["shel"], "file.py:function.*shell"),
        (["absent.toml"], "Cannot read"),
        ([np.sin], "needs its parameters"),
        (["arm", SQUARE], "its own parameters"),
        ([script("import absent_library")], "Importing .*absent_library"),
    ]:
        with pytest.raises(InputError, match=message):
            load_problem(*arguments)


@pytest.mark.parametrize("spec", ["arm", "sim.py:f", "sim.toml", problems.get("arm")])
def test_a_folder_that_nothing_would_read_is_refused(script, spec):
    script("def f(a): return a", f'function = "sim.py:f"\n{BOUNDS}')
    with pytest.raises(InputError, match="folder"):
        load_problem(spec, folder=".")
