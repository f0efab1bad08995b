"""backfold bench: what it scores, what it writes, and how it continues."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import backfold as bf
from backfold.model.fitting import prepare
from backfold.reports.study import plot_proposals, plot_surface, plot_sweep, save_figures
from backfold.simulation import Workers
from backfold.spaces.dataset import Declared
from backfold.studies.bench import Results, Study, markdown, run_study
from backfold.studies.bench.results import Result
from backfold.studies.bench.scoring import score
from backfold.studies.bench.shared import Shared

STUDY = Study(("sine",), ("mdn", "tandem", "mmn"), effort=0.01, quick=True)
COMMAND = "bench", "sine", "--effort", 0.01, "--quick"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    return folder, run_study(STUDY, folder, device="cpu")


@pytest.fixture
def results(finished):
    return finished[1]


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "study")


@pytest.fixture(scope="module")
def preparation():
    return prepare(*bf.problems.get("sine").sample(5000, seed=0), Declared(), 0.01, device="cpu")


def sine(x):
    return np.sin(3 * np.pi * x[..., 0]) + np.cos(3 * np.pi * x[..., 1])


@pytest.mark.parametrize(("method", "refine"), [(bf.MDN(), 0), (bf.MMN(), 0), (bf.MMN(), 10)])
@pytest.mark.slow
def test_scores_are_those_of_a_plain_fit_on_the_true_function(results, preparation, method, refine):
    model = preparation.fit(method)
    _, targets = bf.problems.get("sine").sample(200, seed=1)
    for proposals in 1, 6:
        errors = (sine(model.solve(targets, proposals, refine=refine).x) - targets) ** 2
        scored = results.errors("sine", method.name, refined=bool(refine))[proposals]
        assert scored == pytest.approx(errors.min(axis=1).mean(), rel=1e-5)


def test_tandem_has_one_design_at_any_number_of_proposals(results):
    errors = results.errors("sine", "tandem")
    assert list(errors) == [1, 3, 6, 12]
    assert len(set(errors.values())) == 1


def test_a_noisy_simulator_gives_a_repeated_design_no_second_chance(preparation):
    class Noisy(type(bf.problems.get("sine"))):
        def forward(self, x, rng):
            return super().forward(x, rng) + rng.normal(size=(len(x), 1))

    model, targets = preparation.fit(bf.Tandem()), np.linspace(-1, 1, 30)[:, None]
    assert score(model, Noisy(), targets, 6, False).mean == score(model, Noisy(), targets, 1, False).mean


def test_each_point_of_a_sweep_is_trained_on_its_own(results):
    points = [(cell.settings["manifolds"], cell.settings["generated"]) for cell in results.cells if cell.sweep]
    assert [manifolds for manifolds, _ in points[:4]] == [1, 2, 3, 6]
    assert points[4:] == [(1, 0), (1, 1000), (1, 5000), (1, 25_000)]
    assert len({cell.forward_mse for cell in results.cells}) == 1


def test_only_missing_cells_run_and_the_forward_model_is_not_trained_again(folder, results, monkeypatch):
    monkeypatch.setattr(Shared, "make", lambda trial, device: pytest.fail("the forward model was trained again"))
    next(folder.glob("cells/*/tandem.json")).unlink()
    again = run_study(STUDY, folder, device="cpu")
    for old, new in zip(results.cells, again.cells, strict=True):
        assert (old == new) == (old.method != "tandem")  # a cell that ran again took another time
        assert old.scores[0].mean == new.scores[0].mean


def test_workers_give_the_same_scores(folder, results):
    next(folder.glob("cells/*/tandem.json")).unlink()
    again = run_study(STUDY, folder, Workers(2), device="cpu")
    assert again.errors("sine", "tandem") == pytest.approx(results.errors("sine", "tandem"), rel=1e-2)


def test_other_conditions_never_reuse_a_trial(tmp_path):
    (trial,) = STUDY.trials()
    changes = {"seed": 1}, {"effort": 1.0}, {"rows": 5}, {"targets": 5}, {"problem": bf.problems.get("arm")}
    keys = {trial.key, *(replace(trial, **change).key for change in changes)}
    problem = bf.problems.get("sine")
    problem.files = [tmp_path / "network"]
    for content in b"one", b"another":
        problem.files[0].write_bytes(content)
        keys.add(replace(trial, problem=problem).key)
    assert len(keys) == 8
    cells = [Study(methods=("mmn-paper",), epochs=epochs).cells(trial)[0] for epochs in (1, 2)]
    assert cells[0].key != cells[1].key


def test_the_default_study_is_the_papers():
    trials = Study().trials()
    assert [(trial.problem.name, trial.rows, trial.targets) for trial in trials] == [
        ("sine", 10_000, 1000),
        ("arm", 10_000, 1000),
        ("metamaterial-dipole", 10_000, 1000),
        ("shell", 50_000, 500),
    ]
    assert sum(not cell.sweep for cell in Study().cells(trials[0])) == 8


def test_the_command_writes_json_tables_and_figures(cli, folder, results):
    code, out, err = cli(*COMMAND, "--methods", "mdn,tandem", "MMN", "-o", folder)
    assert code == 0
    assert "0 cells to run" in err
    assert out == (folder / "tables.md").read_text() == markdown(results)
    assert len(json.loads((folder / "results.json").read_text())["cells"]) == 11
    assert len(list(folder.glob("study-*.png"))) == 4

    save_figures(Results(results.cells[:1]), folder)
    assert [path.name for path in folder.glob("*.png")] == ["study-proposals.png"]


def test_tables_average_the_seeds_and_quote_only_figures_that_were_published():
    stored = Result.load(Path(__file__).with_name("cell-1.json"))

    def cell(problem, seed, error):
        return replace(stored, problem=problem, seed=seed, scores=[replace(s, mean=error) for s in stored.scores])

    problems = "metamaterial-neural", "metamaterial-dipole"
    text = markdown(Results([cell(problem, seed, 1e-4 + 2e-4 * seed) for problem in problems for seed in (0, 1)]))
    assert "| mmn | 2.00e-4 (3.50e-4) | 2.00e-4 |" in text
    assert "| mmn | 2.00e-4 (2.82e-4) | 2.00e-4 |" in text
    assert "| mmn, refined | 2.00e-4 | 2.00e-4 |" in text
    assert "| Seeds averaged | 2 | 2 |" in text


def test_figures_draw_the_results(results):
    lines = {line.get_label(): line for line in plot_proposals(results).axes[0].lines}
    assert list(lines["mdn"].get_ydata()) == list(results.errors("sine", "mdn").values())

    errors = results.sweep("sine", "generated")
    x, y = plot_sweep(results, "generated").axes[0].lines[-1].get_data()
    np.testing.assert_allclose([x, y], [[0.2, 1, 5], [errors[times] / errors[0] for times in (0.2, 1, 5)]])

    lines = plot_surface(results).axes[0].lines
    assert len(lines) == 12
    assert sum(len(dots.get_xdata()) for dots in lines[1::2]) == len(lines[0].get_xdata())


@pytest.mark.slow
def test_shells_designs_are_not_rounded_to_the_grid_of_its_runs():
    (trial,) = Study(("shell",), quick=True, effort=0.001).trials()
    before = torch.get_rng_state()
    assert not Shared.make(replace(trial, rows=300), "cpu").model.x_space.stepped.any()
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nope"], "no problem 'nope'"),
        (["--methods", "mmn", "nope"], "no method 'nope'"),
        (["metamaterial-neural"], "name their folder"),
        (["sine", "--folder", "."], "leave out the folder"),
        (["--seeds", 0], "seeds must be"),
        (["--effort", 0], "no effort"),
        (["--methods", "mmn-paper", "--epochs", 0], "epochs must be"),
        (["--device", "tpu"], "no device"),
    ],
)
def test_mistakes_are_refused_before_any_work(cli, tmp_path, arguments, cause):
    code, _, err = cli("bench", *arguments, "-o", tmp_path / "out")
    assert code == 2
    assert cause in err
    assert not (tmp_path / "out").exists()


def test_a_damaged_cell_and_a_file_as_output_are_named(cli, folder):
    damaged = next(folder.glob("cells/*/mdn.json"))
    damaged.write_text("{")
    for output, cause in (folder, "mdn.json is damaged"), (damaged, "is a file"):
        code, _, err = cli(*COMMAND, "-o", output)
        assert code == 2
        assert cause in err
