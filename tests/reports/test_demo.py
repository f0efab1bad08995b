import shlex

import numpy as np
import pandas as pd

import backfold as bf
from backfold.reports import demo


def test_the_demo_keeps_what_is_there_and_its_next_steps_work(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "EFFORT", 0.05)
    (tmp_path / "backfold-demo").mkdir()
    (tmp_path / "backfold-demo" / "runs.csv").write_text("mine")
    code, out, _ = cli("demo")
    assert code == 0
    assert [path.read_text() for path in (tmp_path / "backfold-demo").iterdir()] == ["mine"]

    folder = tmp_path / "backfold-demo-2"
    assert {path.name for path in folder.iterdir()} == {"runs.csv", "model.safetensors", "designs.csv", "demo.png"}
    designs = pd.read_csv(folder / "designs.csv")[demo.PARAMETERS].to_numpy()
    np.testing.assert_allclose(bf.problems.get("arm").simulate(designs) - [0, 1.6], 0, atol=0.06)
    assert np.ptp(designs, axis=0).max() > 0.1

    commands = [shlex.split(line)[1:] for line in out.splitlines() if line.startswith("  backfold ")]
    assert [cli(*command)[0] for command in commands] == [0, 0]
    assert (folder / "report.html").exists()
