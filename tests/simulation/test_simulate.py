import io
import shutil
import signal
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import backfold as bf
from backfold.data.declarations import attach_from_journal, declared_parameters
from backfold.data.tables.read import read_table
from backfold.notes import BackfoldWarning
from backfold.simulation import load_problem

SQUARE = {"a": (0, 1), "b": (0, 1)}
COUNTED = """
    def f(a, b):
        with open("calls", "a") as file:
            file.write(".")
        return a * b
"""


def read(path):
    return pd.read_csv(path, engine="pyarrow")


@pytest.fixture
def simulate(cli):
    """Write runs.csv in this process; returns the exit code and the notes."""

    def run(problem, n, *options):
        code, _, notes = cli("simulate", problem, "-n", n, "-o", "runs.csv", "--workers", 0, *options)
        return code, notes

    return run


def test_the_table_has_x_then_the_true_y(cli):
    code, out, _ = cli("simulate", "sine", "-n", 300)
    table = read(io.BytesIO(out.encode()))
    assert (code, list(table), len(table)) == (0, ["x1", "x2", "y1"], 300)
    assert_allclose(table.y1, np.sin(3 * np.pi * table.x1) + np.cos(3 * np.pi * table.x2), atol=1e-14)


def test_the_points_fill_the_space_evenly():
    table = bf.simulate(lambda x: 0, 64, parameters=SQUARE, workers=0)
    assert_array_equal(np.histogram2d(table.a, table.b, 8, [(0, 1), (0, 1)])[0], np.ones((8, 8)))


def test_a_prior_is_followed():
    assert_allclose(bf.simulate("arm", 4096).std()[:4], [0.25, 0.5, 0.5, 0.5], rtol=0.005)


@pytest.mark.parametrize("name", ["arm", "gaussian-mixture", "star-cluster"])
def test_built_in_rows_depend_on_neither_n_nor_workers_nor_an_earlier_table(name, folder):
    workers = 0 if name == "star-cluster" else 2
    whole = bf.simulate(name, 300, workers=workers)
    problem = bf.problems.get(name)
    assert list(whole) == [*problem.x_names, *problem.y_names]
    assert_frame_equal(bf.simulate(name, 1, "runs.csv", workers=0), whole[:1], check_exact=True)
    assert_frame_equal(bf.simulate(name, 300, "runs.csv", workers=0), whole, check_exact=True)
    assert_frame_equal(read("runs.csv"), whole, check_exact=True, check_dtype=False)


def test_star_cluster_rows_are_true_draws(monkeypatch):
    monkeypatch.setattr(type(bf.problems.get("star-cluster")), "forward", None)
    table = bf.simulate("star-cluster", 256, workers=0)
    residual = table.log_halpha - table.log_photon_rate - np.log10(1.37e-12)
    assert residual.std() == pytest.approx(0.03, rel=0.2)
    assert residual.mean() == pytest.approx(0, abs=0.01)


def test_the_neural_metamaterial_gets_its_folder(public_data, simulate, folder):
    networks = public_data / "metamaterial"
    (folder / "networks").mkdir()
    shutil.copy(networks / "tandem_forward.npz", folder / "networks")
    assert simulate("metamaterial-neural", 5, "--folder", "networks")[0] == 0
    problem, table = bf.problems.get("metamaterial-neural", folder="networks"), read("runs.csv")
    assert_allclose(table[list(problem.y_names)], problem.simulate(table[list(problem.x_names)]), atol=1e-4)


def test_choices_and_steps_survive_the_journal(folder):
    parameters = {"layers": {"low": 1, "high": 4, "step": 1}, "metal": ["Ag", "Au"], "k": {"choices": [1, 9]}}
    for n in (8, 16):
        table = bf.simulate(
            lambda layers, metal, k: layers * k + (metal == "Au"),
            n,
            "r.csv",
            parameters=parameters,
            workers=0,
        )
    assert_array_equal(table.y1, table.layers * table.k + (table.metal == "Au"))
    assert table.layers.value_counts().to_dict() == {1: 4, 2: 4, 3: 4, 4: 4}
    assert_frame_equal(read("r.csv"), table, check_dtype=False)


DECLARED = {
    "gap": (160, 320),
    "rate": {"low": 1e-6, "high": 1, "log": True},
    "fins": {"low": 2, "high": 200, "step": 2},
    "order": {"choices": [1, 3, 7]},
    "alloy": ["1.10", "1.1", "NA", "1T"],
}


def test_labels_stay_apart_and_declarations_travel_with_the_table(folder):
    problem = load_problem(lambda **values: DECLARED["alloy"].index(values["alloy"]), DECLARED)
    for n in 8, 24:
        table = bf.simulate(problem, n, "runs.csv", workers=0)
    assert list(table.alloy) == [DECLARED["alloy"][int(y)] for y in table.y1]
    from_file = read_table("runs.csv")
    assert list(from_file.alloy) == list(table.alloy)
    from_file.attrs.clear()
    assert declared_parameters(from_file) == []
    attach_from_journal(from_file, "runs.csv")
    assert declared_parameters(from_file) == declared_parameters(table.iloc[:, :5]) == list(problem.parameters)
    for edited in table.assign(gap=table.gap / 1000), table.assign(gap=table.gap.clip(upper=240)):
        assert declared_parameters(edited) == list(problem.parameters[1:])


def test_failed_runs_are_blank_with_their_reasons_beside_the_table(script, simulate, folder):
    problem = script(
        """
        import os
        def f(a, b):
            print("chatter")
            if a > 0.75 and not os.path.exists("licence"):
                raise OSError("no licence")
            return a, b
        """
    )
    code, notes = simulate(problem, 16)
    table, failures = read("runs.csv"), read("runs.failures.csv")
    assert (code, list(table)) == (0, ["a", "b", "y1", "y2"])
    assert "4 of 16 runs failed" in notes
    assert_array_equal(table.y2.isna(), table.a > 0.75)
    assert_array_equal(failures[["a", "b"]], table.loc[failures.row - 1, ["a", "b"]])
    assert list(failures.reason) == ["OSError: no licence (sim.py, line 6)"] * 4

    (folder / "licence").touch()
    assert simulate(problem, 16)[1].count("chatter") == 1
    assert simulate(problem, 16, "--retry-failed")[1].count("chatter") == 1 + 4
    assert_array_equal(read("runs.csv").y2, table.b)
    assert not (folder / "runs.failures.csv").exists()


def test_python_gets_the_reasons_by_row():
    with pytest.warns(BackfoldWarning, match="4 of 8 runs failed"):
        table = bf.simulate(lambda a, b: a if a < 0.5 else np.nan, 8, parameters=SQUARE, workers=0)
    assert table.attrs["failures"] == dict.fromkeys(np.flatnonzero(table.a > 0.5), "gave NaN or infinity")


@pytest.mark.parametrize(
    ("function", "batch"),
    [
        (lambda a, b: np.ma.masked_greater([a, b], 0.5), None),
        (lambda a, b: [np.ma.masked if a > 0.5 else a, np.ma.masked_greater(np.float32(b), 0.5)], None),
        (lambda a, b: {"p": np.ma.masked_greater(a, 0.5), "q": np.ma.masked_greater(b, 0.5)}, 8),
        (lambda x: np.ma.masked_invalid(np.where(x > 0.5, np.inf, x)), 8),
    ],
)
def test_masked_outputs_are_blank_and_the_rest_of_their_run_is_kept(function, batch, folder):
    for n in 8, 16:
        table = bf.simulate(function, n, "r.csv", parameters=SQUARE, outputs=["p", "q"], batch=batch, workers=0)
    x = table[["a", "b"]].to_numpy()
    assert_allclose(read("r.csv")[["p", "q"]], np.where(x > 0.5, np.nan, x), rtol=1e-6)
    assert table.attrs["failures"] == dict.fromkeys(np.flatnonzero((x > 0.5).all(axis=1)), "gave only masked values")


def test_a_problem_of_ones_own_gives_no_masked_number():
    class Clipped(bf.problems.Problem):
        name, parameters, y_names = "clipped", bf.problems.get("sine").parameters, ("p", "q")

        def forward(self, x, rng):
            return np.ma.masked_less(x, 0)

    assert_array_equal(Clipped().simulate([1, -1]), [1, np.nan])
    x, y = Clipped().sample(20)
    assert_array_equal(y, np.where(x < 0, np.nan, x))


def test_a_simulator_that_never_works_is_an_error_and_may_be_mended(script, simulate, folder):
    code, notes = simulate(script("def f(a, b): return c"), 3)
    assert code == 2
    assert "Every run of f failed, most often with: NameError" in notes
    assert not (folder / "runs.csv").exists()
    assert simulate(script(COUNTED), 3)[0] == 0


def test_only_one_run_is_repeated_whatever_n_does(script, simulate, folder):
    problem, tables = script(COUNTED), {}
    for n, calls in [(10, 10), (10, 11), (25, 27), (5, 28), (25, 29)]:
        assert simulate(problem, n)[0] == 0
        assert len((folder / "calls").read_text()) == calls
        tables[n] = read("runs.csv")
        assert len(tables[n]) == n
    assert_frame_equal(tables[25][:10], tables[10], check_exact=True)


def test_another_problem_or_seed_is_refused(script, simulate, folder):
    problem = script(COUNTED)
    simulate(problem, 4)
    before = {path: path.read_bytes() for path in folder.glob("runs.*")}

    def refusal(*arguments):
        code, notes = simulate(*arguments)
        assert code == 2
        assert before == {path: path.read_bytes() for path in folder.glob("runs.*")}
        return notes

    assert "seed 0" in refusal(problem, 8, "--seed", 1)
    assert "the problem f" in refusal("sine", 8)
    wider = script(COUNTED, "[parameters]\na = [0, 2]\nb = [0, 1]")
    assert "other parameters" in refusal(wider, 8, "--same-simulator")
    assert simulate(script(COUNTED.replace("a * b", "(a*b)  # a comment")), 4)[0] == 0
    assert "simulator has changed" in refusal(script(COUNTED.replace("a * b", "b * a")), 8)
    assert simulate(problem, 8, "--same-simulator")[0] == simulate(problem, 9)[0] == 0


@pytest.mark.parametrize(("name", "earlier"), [("runs.csv", 0), ("runs.csv", 4), ("runs.failures.csv", 4)])
def test_a_table_that_is_not_ours_is_never_overwritten(simulate, folder, name, earlier):
    if earlier:
        simulate("sine", earlier)
    (folder / name).write_text("my,data\n1,2\n")
    before = sorted(folder.iterdir())
    code, notes = simulate("sine", 8)
    assert (code, (folder / name).read_text(), sorted(folder.iterdir())) == (2, "my,data\n1,2\n", before)
    assert f"{name} exists" in notes


@pytest.mark.parametrize(
    "arguments",
    [
        "sine -n 0",
        "sine -n 1000000000",
        "sine -n 4 --seed -1",
        "sine -n 4 --workers -1",
        "sine -n 4 --time-limit 0",
        "sine -n 4 -o absent/runs.csv",
        "sine -n 4 --folder .",
        "metamaterial-neural -n 4 --folder absent",
        "sim.py -n 4",
    ],
)
def test_a_mistake_is_one_line(cli, folder, arguments):
    code, out, notes = cli("simulate", *arguments.split())
    assert (code, out, notes.count("\n"), list(folder.iterdir())) == (2, "", 1, [])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_command_leaves_no_workers_and_continues(
    stop, gated, launch, waiting, wait_for, has_ended, simulate, folder
):
    driver = launch("simulate", gated, "-n", 30, "-o", "runs.csv", "--workers", 2)
    workers = waiting(2)
    started = len(list((folder / "log").iterdir()))
    wait_for(lambda: (folder / "runs.csv.journal").read_text().count('"runs"') == started - 2)
    driver.send_signal(stop)
    assert driver.wait() == (130 if stop == signal.SIGINT else -stop)
    wait_for(lambda: all(map(has_ended, workers)))
    if stop == signal.SIGINT:
        assert len(read("runs.csv").dropna()) == started - 2

    (folder / "open").touch()
    assert simulate(gated, 30)[0] == 0
    assert len(list((folder / "log").iterdir())) == 30 + 2 + 1
    assert_frame_equal(read("runs.csv"), bf.simulate(gated, 30, workers=0), check_exact=True)


def test_fit_reads_the_declared_parameters_back(cli, folder):
    declared = {name: DECLARED[name] for name in ("gap", "rate", "fins", "order")}
    problem = load_problem(lambda x: x[0] + x[2], declared)
    table = bf.simulate(problem, 32, "runs.csv", workers=0)
    assert cli("fit", "runs.csv", "-x", "1:4", "--method", "na", "--effort", 0.01, "-o", "m")[0] == 0
    assert bf.load("m").x_space.columns == problem.parameters
    model = bf.fit(table.iloc[:, :4], table.y1, "na", effort=0.01, bounds={"gap": (200, 300)})
    assert model.x_space.columns == (replace(problem.parameters[0], low=200, high=300), *problem.parameters[1:])
