import os
import signal

import numpy as np
import pandas as pd
import pytest
import torch

import backfold as bf
from backfold.surrogates import fitted

rng = np.random.default_rng(0)
LINE = rng.random((100, 2))


def test_the_same_seed_gives_the_same_model_and_global_state_is_untouched(tmp_path):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        bf.fit(LINE, LINE.sum(axis=1), effort=0.02, seed=seed).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes() != (tmp_path / "c").read_bytes()
    assert torch.equal(state, torch.get_rng_state())
    assert threads == torch.get_num_threads()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_an_output_over_many_decades_is_solved_at_its_small_end():
    x = rng.uniform(0, 2, 2000)
    model = bf.fit(x, np.exp(10 * x), effort=0.1)
    for form in 3, [3], np.array([3]):
        assert model.solve(form).x.item() == pytest.approx(np.log(3) / 10, abs=0.005)
    assert model.solve(1e7).x.item() == pytest.approx(np.log(1e7) / 10, abs=0.005)
    assert not model.solve(-50).reachable[0]
    assert model.solve(-50).error.item() == pytest.approx(51**2, rel=0.1)


def test_both_roots_are_proposed():
    x = rng.uniform(-1, 1, 1000)
    designs = bf.fit(x, x**2, effort=0.1).solve(0.49, proposals=2)
    np.testing.assert_allclose(np.sort(designs.x.ravel()), [-0.7, 0.7], atol=0.01)


def test_designs_stay_where_the_runs_are():
    angle, radius = rng.uniform(0, 2 * np.pi, 3000), rng.uniform(0.9, 1.1, 3000)
    ring = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
    model = bf.fit(ring, ring, effort=0.2)
    designs = model.solve([[0.6, 0.8], [0, 0], [1.05, 1.05]])
    assert designs.reachable.tolist() == [True, False, False]


def test_noise_is_part_of_the_stated_error():
    x = rng.random((3000, 1))
    model = bf.fit(x, x + 0.05 * rng.standard_normal(x.shape), effort=0.1)
    designs = model.solve(np.linspace(0.2, 0.8, 20))
    np.testing.assert_allclose(designs.error, 0.05**2, rtol=0.7)
    np.testing.assert_allclose(designs.x.ravel(), np.linspace(0.2, 0.8, 20), atol=0.02)


def test_a_wild_learning_rate_leaves_a_finite_model(tmp_path):
    model = bf.fit(LINE, LINE.sum(axis=1), bf.MMN(learning_rate=1e3), effort=0.1)
    model.save(tmp_path / "m")
    assert bf.load(tmp_path / "m").solve(1.0).x.sum() == pytest.approx(1, abs=0.05)


def test_ctrl_c_keeps_a_usable_model_beside_a_finished_one(tmp_path, cli, monkeypatch):
    runs, model = tmp_path / "runs.csv", tmp_path / "m.safetensors"
    pd.DataFrame({"a": LINE[:, 0], "b": LINE[:, 1], "sum": LINE.sum(axis=1)}).to_csv(runs, index=False)
    model.write_text("finished")
    train = fitted.train
    signals = iter([signal.SIGINT])

    def interrupted_train(*arguments, **options):
        for number in signals:
            os.kill(os.getpid(), number)
        return train(*arguments, **options)

    monkeypatch.setattr(fitted, "train", interrupted_train)
    code, _, notes = cli("fit", runs, "-x", "a,b", "-o", model, "--effort", "thorough")
    assert code == 130
    assert "m.interrupted.safetensors" in notes
    assert model.read_text() == "finished"
    assert bf.load(tmp_path / "m.interrupted.safetensors").solve(1.0).x.sum() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (LINE[:3], LINE[:3], {}, "at least 4 complete runs, and there are 3"),
        (LINE, LINE[:50], {}, "100 rows and y 50"),
        (LINE, np.ones(100), {}, "Every output is the same"),
        (LINE * 1j, LINE, {}, "Only outputs can be complex"),
        (LINE, np.full(100, np.nan), {}, "no number in y1"),
        (LINE[..., None], LINE, {}, "shape"),
        ([[1, 2], [3]], LINE, {}, "rows of one length"),
        (np.ones((30, 201)), np.ones(30), {}, "limit is 200"),
        (LINE, ["oops", *LINE[1:, 0]], {}, "mixes numbers with text such as 'oops'"),
        (LINE, LINE, {"method": "magic"}, "no method 'magic'"),
        (LINE, LINE, {"effort": "fast"}, "quick, normal, thorough"),
        (LINE, LINE, {"seed": -1}, "seed"),
        (LINE, LINE, {"device": "abacus"}, "no device"),
        (LINE, LINE, {"bounds": {"x1": (1, 0)}}, "1 is above 0"),
        (LINE, LINE, {"bounds": {"x1": (100, 200)}}, "check the unit"),
        (LINE, LINE, {"bounds": {"gap": (0, 1)}}, "'gap'"),
        (LINE, LINE, {"steps": {"x1": -1}}, "step of x1"),
        (LINE - 0.5, LINE, {"log": ["x1"]}, "log scale"),
        (LINE, LINE, {"noise": -1}, "negative"),
    ],
)
def test_bad_input_is_named(x, y, options, message):
    with pytest.raises(bf.InputError, match=message):
        bf.fit(x, y, **options)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_model_trained_on_a_gpu_loads_on_the_cpu(tmp_path):
    bf.fit(LINE, LINE.sum(axis=1), effort=0.2, device="cuda").save(tmp_path / "m")
    assert bf.load(tmp_path / "m").solve(1.0).x.sum() == pytest.approx(1, abs=0.05)


def test_designs_at_the_edge_of_the_runs_do_not_claim_false_precision():
    arm = bf.problems.get("arm")
    targets = arm.sample(1000, seed=1)[1]
    designs = bf.fit(*arm.sample(2000), effort="quick").solve(targets)
    true_error = ((arm.simulate(designs.x) - targets[:, None]) ** 2).mean(axis=-1)
    understated = np.sqrt(true_error / designs.error)[designs.reachable]  # the true miss over the stated one
    assert designs.reachable.mean() > 0.9
    assert (understated > 3).mean() < 0.01
    assert understated.max() < 10
