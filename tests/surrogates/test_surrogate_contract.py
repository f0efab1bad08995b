"""What every kind of surrogate promises, on a table with a category, an angle, a constant and blanks."""

import numpy as np
import pandas as pd
import pytest
import torch

import backfold as bf
from backfold.learning.networks import Size
from backfold.learning.rows import Rows
from backfold.learning.runtime import seeded
from backfold.surrogates import SURROGATES
from backfold.surrogates.network import NetworkSurrogate

NOISE = 0.05


def draw(count, seed, reach=1.0):
    rng = np.random.default_rng(seed)
    columns = {"a": reach * rng.random(count), "turn": rng.uniform(0, 360, count), "idle": rng.random(count)}
    return pd.DataFrame(columns | {"metal": rng.choice(["Ag", "Au"], count)})


def simulate(x, rng=None):
    wave = np.cos(np.radians(x["turn"] - 20)) + 2 * x["a"] ** 2
    noisy = x["a"] + 0.5 * (x["metal"] == "Au") + (rng.normal(0, NOISE, len(x)) if rng else 0)
    return pd.DataFrame({"wave": wave, "still": 3.0, "noisy": noisy})


@pytest.fixture(scope="module", params=SURROGATES)
def model(request):
    x, rng = draw(300, 0), np.random.default_rng(0)
    y = simulate(x, rng)
    y.loc[::7, "wave"] = np.nan
    return bf.fit(x, y, periodic={"turn": 360}, bounds={"a": (0, 1.5)}, surrogate=request.param, effort=0.3)


def coordinates(model, x):
    return torch.from_numpy(model.x_space.encode(x.to_numpy())).float()


def test_the_mean_is_close_and_has_no_seam(model):
    x = draw(200, 1)
    errors = np.sqrt(np.square(model.predict(x) - simulate(x)).mean())
    assert errors["wave"] < 0.05 and errors["noisy"] < NOISE and errors["still"] == 0
    ends = [model.predict(x.assign(turn=turn)) for turn in (0, 359.999, -720)]
    np.testing.assert_allclose(ends[1:], [ends[0]] * 2, atol=1e-3)


def test_the_jacobian_is_the_means(model):
    x = coordinates(model, draw(5, 2))
    for rough in False, True:
        y, slopes = model.surrogate.linearise(x, rough)
        expected = torch.autograd.functional.jacobian(lambda x, rough=rough: model.surrogate(x, rough).sum(0), x)
        torch.testing.assert_close(y, model.surrogate(x, rough))
        torch.testing.assert_close(slopes, expected.permute(1, 2, 0), atol=1e-4, rtol=1e-3)


def test_intervals_hold_new_runs_and_widen_beyond_the_runs(model):
    x = draw(1000, 3)
    y, deviation = model.predict(x, return_std=True)
    held = (abs(y - simulate(x, np.random.default_rng(3))) <= 1.645 * deviation).mean()
    assert 0.78 < held["noisy"] < 0.98 and held["wave"] > 0.7  # a network gives 0.79 to 0.9 over eight seeds
    assert (deviation[:, 1] == 0).all()
    assert np.median(deviation[:, 2]) == pytest.approx(NOISE, rel=0.4)
    assert np.median(model.predict(x.assign(a=1.5), return_std=True)[1][:, 0] / deviation[:, 0]) > 1


def test_the_quality_uses_every_run_and_names_what_matters(model):
    quality = model.quality
    assert quality.runs == 300 and quality.held_out >= 100 and quality.surrogate == model.surrogate.kind
    assert list(quality.influence)[-1] == "idle" and quality.influence["idle"] < 0.1 < quality.influence["turn"]


def test_new_runs_are_taken_in_and_the_original_stays(model):
    x = draw(30, 4).assign(a=np.linspace(1.1, 1.3, 30))
    new = Rows(coordinates(model, x), torch.from_numpy(model.y_space.encode(simulate(x).to_numpy())).float())
    before = model.surrogate(new.x)
    with seeded(0):
        taught = model.surrogate.with_runs(new, new, 300)
    assert (taught(new.x) - new.y).abs().mean() < 0.8 * (before - new.y).abs().mean()
    assert model.surrogate(new.x).equal(before)


def test_a_saved_model_gives_the_same_means_and_deviations(model, tmp_path):
    model.save(tmp_path / "m")
    loaded, x = bf.load(tmp_path / "m"), draw(20, 5)
    np.testing.assert_array_equal(loaded.predict(x, return_std=True), model.predict(x, return_std=True))
    assert loaded.quality == model.quality


def test_an_export_designs_well_and_holds_no_runs(model, tmp_path):
    onnx, onnxruntime = map(pytest.importorskip, ["onnx", "onnxruntime"])
    model.export(tmp_path / "m.onnx")
    targets = simulate(draw(100, 6))
    (designs,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"targets": targets.to_numpy()})
    x = pd.DataFrame(designs[:, 0], columns=model.x_names).assign(metal=np.where(designs[:, 0, 3], "Au", "Ag"))
    assert abs(simulate(x) - targets).median().max() < 0.1
    assert not [array.name for array in onnx.load(tmp_path / "m.onnx").graph.initializer if 300 in array.dims]


def test_a_spectrum_networks_shortcuts_give_what_the_full_computation_gives(model):
    with seeded(0):
        surrogate = NetworkSurrogate(model.x_space, 21, 1, Size(16, 2), {"width": 12, "depth": 3})
        x, mix = torch.randn(5, model.x_space.width), torch.randn(21, 4)
    surrogate.varies[7] = 0
    patches = torch.cat([surrogate.detail.patch(surrogate.embedding(x), torch.full((5,), i)) for i in range(3)], 1)
    expected = torch.autograd.functional.jacobian(lambda x: surrogate(x).sum(0), x)
    torch.testing.assert_close(surrogate.linearise(x)[1], expected.permute(1, 2, 0))
    for mode in torch.enable_grad, torch.no_grad:
        with mode():
            torch.testing.assert_close(surrogate(x), patches[:, :21] * surrogate.varies)
            torch.testing.assert_close(surrogate.outline(x, mix), surrogate(x, rough=True) @ mix)
            each, overall = surrogate.uncertainty(x), surrogate.uncertainty(x, overall=True)
            torch.testing.assert_close(overall.variance, each.variance.log().mean(1, keepdim=True).exp())
            torch.testing.assert_close(overall.extrapolation, each.extrapolation)
