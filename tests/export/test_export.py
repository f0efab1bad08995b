import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import backfold as bf
from backfold.learning.networks import Size
from backfold.learning.patches import PatchNetwork
from backfold.learning.runtime import seeded

onnxruntime = pytest.importorskip("onnxruntime")
ROOT = Path(__file__).parents[2]
METALS = ["Ag", "Al", "Au"]


def device_runs(count, seed):
    """Every kind of column: a large offset, a grid, a log scale, a constant, and labels as words and as numbers."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(
        {
            "carrier": 1e9 + rng.random(count),
            "gap": rng.integers(300, 340, count) / 10,
            "doping": 10 ** rng.uniform(15, 19, count),
            "metal": rng.choice(METALS, count),
            "order": rng.choice([1, 3, 7], count),
            "height": 5.0,
        }
    )
    y = pd.DataFrame(
        {
            "line": 2e12 + (x.carrier - 1e9) + x.gap / 10,
            "current": x.doping**2 * 1e-30,
            "loss": x.gap / 4 + x.metal.map(METALS.index) + x.order / 3,
            "colour": np.where(x.metal == "Au", "gold", "grey"),
        }
    )
    return x, y


@pytest.fixture(scope="module")
def device(tmp_path_factory):
    model = bf.fit(*device_runs(600, 0), steps={"gap": 0.1}, categorical=["order"], effort=0.02)
    path = tmp_path_factory.mktemp("export") / "device.onnx"
    model.export(path, proposals=3)
    return model, path


def run(path, targets):
    return onnxruntime.InferenceSession(path).run(["designs"], {"targets": np.asarray(targets, float)})[0]


def coded(targets):
    return targets.assign(colour=targets.colour.map(["gold", "grey"].index))


def test_every_kind_of_column_matches_the_library(device):
    model, path = device
    targets = device_runs(200, 1)[1]
    assert model.x_space.knee.any()
    assert model.y_space.knee.any()
    expected = model.solve(targets, 3, refine=0).x
    expected[..., 3] = np.vectorize(METALS.index)(expected[..., 3])
    designs, expected = run(path, coded(targets)), expected.astype(float)
    assert designs.shape == (200, 3, 6)
    assert designs.dtype == np.float64
    same = (
        (abs(designs[..., 0] - expected[..., 0]) < 1e-4)  # float32 would be off by 64
        & np.isclose(designs[..., 2], expected[..., 2], rtol=1e-4)
        & (designs[..., [1, 3, 4, 5]] == expected[..., [1, 3, 4, 5]]).all(-1)
    )
    assert same.all(axis=1).mean() >= 0.99  # rounding may break a tie the other way


def test_wild_targets_get_allowed_designs(device):
    model, path = device
    designs = run(path, [[0, 0, 0, 0], [1e100, -1e100, 1e30, 1], [2e12, 1e8, -50, 0]]).reshape(-1, 6)
    for index in (0, 1, 2, 5):
        column = model.x_space.columns[index]
        assert (column.low <= designs[:, index]).all()
        assert (designs[:, index] <= column.high).all()
    assert set(designs[:, 1]) <= set(np.arange(300, 340) / 10)
    assert set(designs[:, 3]) <= {0, 1, 2}
    assert set(designs[:, 4]) <= {1, 3, 7}


def test_a_bad_target_gets_nan_and_leaves_the_others_alone(device):
    _, path = device
    targets = coded(device_runs(5, 2)[1]).to_numpy(float, copy=True)
    targets[1, 0], targets[2, 2], targets[3, 3] = np.nan, np.inf, 2
    designs = run(path, targets)
    assert np.isnan(designs[1:4]).all()
    np.testing.assert_allclose(designs[4], run(path, targets[4:])[0], rtol=1e-4)


def test_the_file_stands_alone_and_holds_no_path(device):
    _, path = device
    assert list(path.parent.iterdir()) == [path]
    assert str(ROOT).encode() not in path.read_bytes()


def test_the_example_names_its_designs_without_torch(device):
    model, path = device
    target = device_runs(1, 3)[1].iloc[0].to_dict()
    example = ROOT / "examples" / "exported_model.py"
    script = (
        f"import runpy, sys; sys.modules['torch'] = sys.modules['backfold'] = None; runpy.run_path({str(example)!r})"
    )
    pairs = [f"{name}={value}" for name, value in target.items()]
    done = subprocess.run([sys.executable, "-c", script, path, *pairs], capture_output=True, text=True, check=True)
    designs = [json.loads(line) for line in done.stdout.splitlines()]
    for design, expected in zip(designs, model.solve(target, 3, refine=0).x[0], strict=True):
        assert tuple(design) == model.x_names
        assert design.pop("metal") == expected[3]
        assert list(design.values()) == pytest.approx(list(np.delete(expected, 3)), rel=1e-4)


@pytest.mark.slow
def test_tandem_from_the_command_line(cli, tmp_path):
    x = np.linspace(0, 2, 200)
    model = bf.fit(x, 3 * x + 1, "tandem", effort=0.4)
    model.save(tmp_path / "m.safetensors")
    code, out, err = cli("export", tmp_path / "m.safetensors", "-o", tmp_path / "m.onnx")
    assert (code, out, err.count("\n")) == (0, "", 1)
    designs = run(tmp_path / "m.onnx", [[2.5], [4], [5.5]])
    np.testing.assert_allclose(designs.ravel(), [0.5, 1, 1.5], atol=0.03)
    np.testing.assert_allclose(designs, model.solve([2.5, 4, 5.5], refine=0).x, atol=1e-5)
    assert "is an input" in cli("export", tmp_path / "m.safetensors", "-o", tmp_path / "m.safetensors")[2]


@pytest.mark.slow
def test_a_spectrum_with_a_detail_network(tmp_path):
    x = np.random.default_rng(0).uniform(0.2, 0.8, (300, 2))
    y = x[:, 1:] / (1 + (20 * (np.linspace(0, 1, 35) - x[:, :1])) ** 2)
    model = bf.fit(x, y, bf.MMN(manifolds=3), effort=0.01, surrogate="network")
    with seeded(0):
        model.surrogate.detail = PatchNetwork(2, 35, Size(16, 2, sines=2), True, True).requires_grad_(False)
    model.export(tmp_path / "m.onnx", proposals=2)
    same = abs(run(tmp_path / "m.onnx", y) - model.solve(y, 2, refine=0).x).max(axis=(1, 2)) < 1e-4
    assert same.mean() >= 0.99


def test_refusals_name_the_cure_and_write_nothing(device, tmp_path):
    model, _ = device
    with pytest.raises(bf.InputError, match="Only mmn and tandem models can be exported, not na"):
        replace(model, method=bf.NA()).export(tmp_path / "m.onnx")
    with pytest.raises(bf.InputError, match="fewer proposals"):
        model.export(tmp_path / "m.onnx", proposals=50)
    with pytest.raises(bf.InputError, match="whole number"):
        model.export(tmp_path / "m.onnx", proposals=0)
    assert not list(tmp_path.iterdir())
