import ast
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import backfold as bf
from backfold.cli import main
from backfold.cli.options import Columns


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    rng = np.random.default_rng(0)
    runs = pd.DataFrame({"width": rng.uniform(1, 2, 800), "height": rng.uniform(1, 3, 800)})
    runs = runs.assign(area=runs.width * runs.height, aspect=runs.height / runs.width)
    runs.to_csv(folder / "runs.csv", index=False)
    (folder / "targets.csv").write_text("aspect,area\n1.5,3.375\n,>=5\n1,100\n")
    options = ["-x", "width,height", "--effort", "quick", "--set", "manifolds=3", "--bounds", "width=1..2"]
    assert main(["fit", str(folder / "runs.csv"), "-o", str(folder / "m.safetensors"), *options]) == 0
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_solve_writes_ranked_designs_that_predict_reads(cli):
    code, out, notes = cli("solve", "m.safetensors", "targets.csv", "-o", "designs.csv", "--proposals", 2)
    assert (code, out) == (0, "")
    assert "2 yes, 0 unsure, 1 no" in notes
    designs = pd.read_csv("designs.csv")
    assert list(designs) == ["target", "rank", "width", "height", "error", "reachable", "verdict", "area", "aspect"]
    assert designs[["target", "rank"]].values.tolist() == [[1, 1], [1, 2], [2, 1], [2, 2], [3, 1], [3, 2]]
    assert designs["reachable"].tolist() == [True] * 4 + [False] * 2
    np.testing.assert_allclose(designs.loc[0, ["width", "height"]].astype(float), [1.5, 2.25], atol=0.02)
    predicted = pd.read_csv(io.StringIO(cli("predict", "m.safetensors", "designs.csv")[1]))
    np.testing.assert_allclose(predicted["area"], designs["width"] * designs["height"], rtol=0.03)


def test_a_query_can_be_typed(cli):
    query = [
        "--target",
        "area=3",
        "--target",
        "aspect>=1.2",
        "--fixed",
        "width=1.5",
        "--tolerance",
        "height=0.1",
        "--weight",
        "area=2",
    ]
    code, out, _ = cli("solve", "m.safetensors", *query, "--constraint", "height <= 2 * width")
    design = pd.read_csv(io.StringIO(out)).iloc[0]
    assert (code, design["width"]) == (0, 1.5)
    assert design["height"] == pytest.approx(2, abs=0.02)
    assert design["error"] == pytest.approx(2 / 3 * 0.15**2, rel=0.15)


def test_noise_is_absolute_or_in_percent_for_one_output_or_all():
    declared = Columns(noise=("0.1", "area=5%", "aspect=2", "50%")).declared()
    assert (declared.noise, declared.relative_noise) == ({"*": "0.1", "aspect": "2"}, {"area": 0.05, "*": 0.5})


def test_info_describes_the_model(cli):
    out = cli("info", "m.safetensors")[1]
    for expected in "mmn (manifolds=3", "width: 1 to 2\n", "area, aspect", "100 held-out runs of 800":
        assert expected in out


def test_two_files_without_headers(cli):
    x = np.random.default_rng(0).random((60, 2))
    np.savetxt("x.txt", x)
    np.savetxt("y.txt", x.sum(axis=1))
    assert cli("fit", "x.txt", "y.txt", "-o", "plain.safetensors", "--effort", 0.02)[0] == 0
    model = bf.load("plain.safetensors")
    assert (model.x_names, model.y_names) == (("x1", "x2"), ("y1",))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit runs.csv -o new", "-x"),
        ("fit runs.csv -x depth -o new", "depth"),
        ("fit missing.csv -x width -o new", "missing.csv"),
        ("fit runs.csv -x width -o runs.csv", "is an input"),
        ("fit runs.csv -x width -o nowhere/new", "Cannot write"),
        ("fit runs.csv -x width -o new --set colour=red", "no mmn setting 'colour'"),
        ("fit runs.csv -x width -o new --set manifolds=many", "manifolds must be a whole number"),
        ("fit runs.csv -x width -o new --seed soon", "soon"),
        ("solve m.safetensors", "--target"),
        ("solve m.safetensors --target area", "NAME=VALUE"),
        ("solve m.safetensors --target volume=1", "volume"),
        ("solve m.safetensors targets.csv -o m.safetensors", "safetensors"),
        ("solve runs.csv targets.csv", "not a backfold model"),
        ("predict m.safetensors --at width=1", "lacks height"),
        ("info absent", "no model file"),
        ("polish", "polish"),
    ],
)
def test_a_mistake_ends_in_one_line(cli, command, message):
    code, out, notes = cli(*command.split())
    assert (code, out) == (2, "")
    assert notes.splitlines()[-1].startswith("backfold: ")
    assert message in notes.splitlines()[-1]
    assert not Path("new").exists()


def test_help_loads_no_heavy_library():
    script = "import sys; from backfold.cli import main; main(['--help']); print(sorted(sys.modules))"
    lines = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "solve" in lines
    assert not {"torch", "pandas", "scipy", "matplotlib"} & set(ast.literal_eval(lines.splitlines()[-1]))
