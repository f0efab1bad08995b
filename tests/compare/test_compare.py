from dataclasses import asdict, dataclass
from inspect import signature

import numpy as np
import pandas as pd
import pytest
import torch

import backfold as bf
from backfold.methods.method import Inverse, Method
from backfold.spaces.dataset import Declared
from backfold.studies.compare.split import set_aside


@dataclass(frozen=True)
class Middle(Method):
    """Always proposes the mean of the runs, so its one-pass error is known."""

    name = "middle"

    def build(self, x_space, y_space):
        return _Middle()


class _Middle(Inverse):
    def propose(self, query, count):
        return torch.zeros(1, len(query.goal), query.setting.region.space.width)


@dataclass(frozen=True)
class Picky(Middle):
    name = "picky"

    def build(self, x_space, y_space):
        raise bf.InputError("It needs other runs.")


def line(a, b):
    return 100 * (a + b)


@pytest.fixture(scope="module")
def runs():
    x = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (400, 2)), columns=["a", "b"])
    return x, pd.DataFrame({"sum": line(x.a, x.b)})


def test_errors_on_a_simulator_match_the_closed_form(runs, capsys):
    board = bf.compare(
        *runs, [Middle(), Picky(), bf.MMN(manifolds=2)], simulator=line, targets=30, effort=0.02, workers=0
    )
    table = board.to_frame().set_index(["mode", "method"])
    wanted, total = board.targets["sum"], runs[1]["sum"]
    middle = (total.sum() - wanted.sum()) / (len(total) - 30)
    # The mean of the training rows is near, not at, that of all the other runs.
    assert table.mse["one pass", "middle"] == pytest.approx(((wanted - middle) ** 2).mean(), rel=0.05)
    assert table["rank"]["one pass"].to_dict() == {"mmn(manifolds=2)": 1, "middle": 2}
    assert table.mse["refined", "middle"] < 0.01 * table.mse["one pass", "middle"]
    assert table.weights["one pass", "middle"] == 0 < table.weights["one pass", "mmn(manifolds=2)"]
    assert board.simulated
    assert board.judge_mse < 1e-8
    assert "Left out picky: It needs other runs." in capsys.readouterr().err


def test_a_separate_judge_sees_the_error_that_refinement_hides(runs, cli, tmp_path):
    pd.concat(runs, axis=1).to_csv(tmp_path / "runs.csv", index=False)
    options = "-x", "a,b", "--methods", "tandem", "--effort", "0.02", "-o", tmp_path / "board.csv"
    code, out, _ = cli("compare", tmp_path / "runs.csv", *options)
    assert code == 0
    assert "a separate forward model, trained apart" in out
    judge_mse = float(out.split("Its own MSE is ")[1].split(";")[0])
    table = pd.read_csv(tmp_path / "board.csv").set_index("mode")
    assert list(table.index) == ["one pass", "refined"]
    # By its own forward model a refined design's error is nearly nil; another's errors do not cancel.
    assert 0.05 * judge_mse < table.mse["refined"] < 20 * judge_mse < runs[1]["sum"].var()


def test_no_repeat_of_a_target_is_fitted(runs):
    x, y = (pd.concat([part[:100]] * 3, ignore_index=True) for part in runs)
    split = set_aside(x, y, Declared(), 10, seed=0)
    assert len(split.targets) == 10
    assert np.abs(split.x.to_numpy()[:, None] - split.target_x).max(axis=2).min() > 1e-4
    assert len(split.x) == 300 - 3 * len(np.unique(split.target_x, axis=0))
    np.testing.assert_allclose(split.targets["sum"], line(*split.target_x.T), atol=1e-4)


def test_scores_skip_blanks_count_failures_and_take_labels(runs):
    x = runs[0].assign(metal=["Ag", "Au"] * 200)
    y = runs[1].assign(sign=np.where(x.a > 0, "up", "down"), b2=x.b * 2)
    y.loc[::3, "sign"], y.loc[1::3, "b2"] = None, np.nan
    split = set_aside(x, y, Declared(), 40, seed=0)
    assert split.targets.sign.isna().any()
    achieved = split.targets.fillna({"sign": "up", "b2": 1e3})
    assert split.score(achieved.to_numpy())["mse"] == 0
    achieved["sum"] += 6
    achieved.loc[0, "sum"] = np.nan
    cells = 1 + 2 * split.targets.sign.notna() + split.targets.b2.notna()
    score = split.score(achieved.to_numpy())
    assert (score["failed"], score["mse"]) == (1, pytest.approx((36 / cells[1:]).mean()))


def test_a_label_that_only_a_target_has_is_not_asked_for(runs):
    x, y = runs
    first = set_aside(x, y, Declared(), 40, seed=0).target_x[0]
    row = np.abs(x.to_numpy() - first).sum(axis=1).argmin()
    split = set_aside(
        x, y.assign(kind=np.where(x.index == row, "rare", np.where(x.a > 0, "p", "n"))), Declared(), 40, 0
    )
    assert set(split.targets.kind) == {"p", "n"}


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (22, {}, "runs are left once the targets are set aside"),
        (400, {"methods": ["mnm"]}, "There is no method 'mnm'"),
        (400, {"methods": []}, "at least one"),
        (400, {"targets": 0}, "targets must be a whole number"),
        (400, {"simulator": "arm"}, "The model and the simulator differ"),
    ],
)
def test_mistakes_are_refused(runs, rows, options, message):
    with pytest.raises(bf.InputError, match=message):
        bf.compare(runs[0][:rows], runs[1][:rows], **options)


@pytest.mark.parametrize("function", [bf.fit, bf.compare])
def test_everything_that_can_be_declared_is_a_keyword_that_arrives(function, runs, monkeypatch):
    defaults = asdict(Declared())
    assert {name: signature(function).parameters[name].default for name in defaults} == defaults

    def stop(x, y, declared, seed):
        raise LookupError(asdict(declared))

    for module in "backfold.model.fitting", "backfold.studies.compare.split":
        monkeypatch.setattr(f"{module}.prepare_dataset", stop)
    given = {name: name for name in defaults}
    with pytest.raises(LookupError) as arrived:
        function(*runs, **given)
    assert arrived.value.args == (given,)
