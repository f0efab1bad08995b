import shlex

import pandas as pd

import backfold as bf
from backfold.reports import demo


def test_the_demo_meets_its_specification_keeps_what_is_there_and_its_next_steps_work(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "backfold-demo").mkdir()
    (tmp_path / "backfold-demo" / "runs.csv").write_text("mine")
    code, out, _ = cli("demo")
    assert code == 0
    assert [path.read_text() for path in (tmp_path / "backfold-demo").iterdir()] == ["mine"]

    folder, coating = tmp_path / "backfold-demo-2", bf.problems.get("antireflection")
    runs, design = (pd.read_csv(folder / name)[list(coating.x_names)] for name in ("runs.csv", "designs.csv"))
    (true,) = demo.highest_in_band(coating.simulate(design))
    assert true <= demo.LIMIT < demo.highest_in_band(coating.simulate(runs)).min()
    assert out.index("Verdict: yes") < out.index(f"up to {true:.3f}%, so it passes") < out.index("Verdict: no")

    commands = [shlex.split(line)[1:] for line in out.splitlines() if line.startswith("  backfold ")]
    assert [cli(*command)[0] for command in commands] == [0, 0]
    assert (folder / "report.html").exists() and (folder / "demo.png").exists()
