import numpy as np
import pandas as pd
import pytest

import backfold as bf
from backfold.spaces.dataset import Declared, prepare_dataset
from backfold.spaces.space import Space

X = pd.DataFrame(np.random.default_rng(0).random((150, 2)), columns=["length", "loss"])


def line(x):
    """A lossy line, whose phase goes round one and a half times."""
    length, loss = np.asarray(x, float).T
    s21 = np.exp(-loss - 3j * np.pi * length)
    return pd.DataFrame({"S21": s21, "phase": np.angle(s21, deg=True), "heat": 1 - abs(s21) ** 2})


@pytest.fixture(scope="module")
def model():
    return bf.fit(X, line(X), effort=0.3)


def around(degrees):
    return (degrees + 180) % 360 - 180


def test_values_come_back_from_coordinates_and_from_a_description():
    y = line(X).assign(metal=["Ag", "Au"] * 75)
    space = Space.restore(prepare_dataset(X, y, Declared(), 0).y_space.describe())
    assert space.periods == {"phase": 360} and space.width == 7
    back = space.to_frame(space.decode(space.encode(y.to_numpy())))
    assert back["metal"].tolist() == y["metal"].tolist() and back.dtypes.iloc[:3].tolist() == [complex, float, float]
    np.testing.assert_allclose(back.iloc[:, :3], y.iloc[:, :3], atol=1e-12)


def test_an_output_that_merely_spans_a_turn_is_not_periodic():
    assert not prepare_dataset(X, 360 * X["length"].to_numpy(), Declared(), 0).y_space.periods
    assert not prepare_dataset(X, line(X), Declared(periodic={"phase": 0}), 0).y_space.periods


def test_complex_and_wrapped_outputs_are_predicted_right_up_to_the_seam(model):
    x = np.column_stack([np.linspace(0.05, 0.95, 200), np.full(200, 0.5)])
    y, deviation = model.predict(x, return_std=True)
    got, truth = model.y_space.to_frame(y), line(x)
    assert got.dtypes.tolist() == truth.dtypes.tolist()
    assert abs(got["S21"] - truth["S21"]).max() < 0.01 and abs(around(got["phase"] - truth["phase"])).max() < 1
    assert got["phase"].between(-180, 180).all() and (deviation > 0).all() and deviation[:, 1].max() < 2


def test_270_degrees_is_minus_90_and_a_complex_target_may_be_typed(model):
    for phase in 270, -90:
        assert line(model.solve({"phase": phase}).x[0])["phase"][0] == pytest.approx(-90, abs=1)
    for target in 0.3 - 0.4j, "0.3-0.4j":
        assert line(model.solve({"S21": target}).x[0])["S21"][0] == pytest.approx(0.3 - 0.4j, abs=0.01)
    with pytest.raises(bf.InputError, match="heat must be a real number"):
        model.solve({"heat": 1j})


def test_an_export_takes_a_complex_target_in_two_parts(model, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model.export(tmp_path / "m.onnx")
    session, y = onnxruntime.InferenceSession(tmp_path / "m.onnx"), line(X[:40])
    assert session.get_modelmeta().custom_metadata_map["targets"] == '["re(S21)", "im(S21)", "phase", "heat"]'
    targets = np.column_stack([np.real(y["S21"]), np.imag(y["S21"]), y["phase"], y["heat"]])
    same = abs(session.run(None, {"targets": targets})[0] - model.solve(y, refine=0).x).max(axis=(1, 2)) < 1e-4
    assert same.mean() >= 0.9


def test_a_search_crosses_the_seam_of_a_periodic_parameter():
    turn = np.random.default_rng(0).uniform(0, 360, 40)
    x = pd.DataFrame({"turn": turn})
    model = bf.fit(x, np.exp(1j * np.radians(turn)), "tandem", periodic={"turn": 360}, effort=0.1)
    wanted = np.linspace(-8, 8, 17)
    designs = model.solve(np.exp(1j * np.radians(wanted))).x.ravel()
    assert (designs >= 0).all() and (designs <= 360).all()
    np.testing.assert_allclose(around(designs), wanted, atol=0.1)
    assert model.solve(-1j, fixed={"turn": -90}).x.item() == 270


def test_noisy_counts_from_zero_are_no_angles():
    counts = np.random.default_rng(0).poisson(300 * X["length"].to_numpy() ** 4 / X["length"].max() ** 4)
    assert not prepare_dataset(X, counts - counts.min(), Declared(), 0).y_space.periods
