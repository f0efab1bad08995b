"""Training on a real GPU. Without one, `test_replay.py` holds the same steps to its rules."""

import numpy as np
import pandas as pd
import pytest
import torch

import backfold as bf
from backfold.learning import training
from backfold.learning.hardware import with_fallback
from backfold.learning.replay import repeat
from backfold.methods import METHODS, as_method

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
ARM = bf.problems.get("arm")


@pytest.fixture
def no_fallback(monkeypatch):
    monkeypatch.setattr("backfold.model.fitting.with_fallback", lambda work, device: work(device))


def awkward_runs(count):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.uniform(0.1, 1, (count, 3)), columns=["a", "b", "turn"])
    y = pd.DataFrame({f"y{power}": x["a"] ** power + x["b"] * np.sin(2 * np.pi * x["turn"]) for power in range(1, 4)})
    x = x.assign(rest=3 - x["a"] - x["b"], layers=rng.integers(1, 4, count), metal=rng.choice(["Ag", "Au"], count))
    y = y.assign(steep=10 ** (-9 * x["a"] ** 2)).mask(rng.random((count, 4)) < 0.1)
    return x, y.assign(grade=np.where(x["a"] > 0.5, "good", "bad"))


@pytest.mark.parametrize("surrogate", ["gp", "network"])
@pytest.mark.parametrize(
    "method", [*map(as_method, METHODS), bf.MMN(shared=True), bf.MMN(manifolds=1, preset="paper", epochs=3)], ids=str
)
def test_every_method_trains_there_and_answers_on_the_cpu(method, surrogate, no_fallback, tmp_path):
    x, y = awkward_runs(300)
    model = bf.fit(x, y, method, periodic={"turn": 1}, noise=0.01, surrogate=surrogate, effort=0.05, device="cuda")
    model.save(tmp_path / "model")
    targets = y.dropna()[:5]
    np.testing.assert_array_equal(bf.load(tmp_path / "model").solve(targets).error, model.solve(targets).error)
    assert model.quality.forward_mse < np.nanvar(y[["y1", "y2", "y3"]])


def test_a_spectrum_is_learned_there(no_fallback):
    x = np.random.default_rng(0).random((6000, 2))
    y = 1 / (1 + ((np.linspace(0, 1, 96) - x[:, :1]) / (0.005 + 0.02 * x[:, 1:])) ** 2)
    model = bf.fit(x[100:], y[100:], effort=0.2)
    assert np.mean((model.predict(x[:100]) - y[:100]) ** 2) < 0.01 * y.var(0).mean()


def test_the_same_seed_gives_the_same_accurate_model(no_fallback):
    runs, (_, targets) = ARM.sample(5000, seed=0), ARM.sample(200, seed=1)
    first, second = (bf.fit(*runs, effort="quick").solve(targets, refine=0).x[:, 0] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert np.mean((ARM.simulate(first) - targets) ** 2) < 1e-3


def test_a_step_that_cannot_be_replayed_goes_to_the_cpu_and_leaves_the_gpu_usable(monkeypatch, capsys):
    runs = ARM.sample(3000)
    with monkeypatch.context() as patch:
        patch.setattr(training, "repeat", lambda step, on: repeat(lambda: (step(), torch.ones(1).item()), on))
        model = bf.fit(*runs, effort=0.02)
    assert "on the CPU, because the GPU could not do it" in capsys.readouterr().err
    np.testing.assert_array_equal(model.predict(runs[0]), bf.fit(*runs, effort=0.02, device="cpu").predict(runs[0]))
    bf.fit(*runs, effort=0.02)
    assert "on the CPU" not in capsys.readouterr().err


def test_running_out_of_memory_goes_to_the_cpu():
    def work(device):
        return torch.empty(2**45 if device.type == "cuda" else 1, device=device)

    assert with_fallback(work, torch.device("cuda")).device.type == "cpu"
