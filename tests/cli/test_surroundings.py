"""Pipes, settings and hardware that a user's machine brings along."""

import os
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
import torch

import backfold as bf
from backfold.learning.hardware import pick_device

MODEL = Path(__file__).parents[1] / "model" / "format-1" / "mmn.safetensors"


def unread(*arguments, folder):
    """The exit code of Python when the reader of its output and of its notes has left."""
    reading, writing = os.pipe()
    os.close(reading)
    try:
        return subprocess.run([sys.executable, *arguments], stdout=writing, stderr=writing, cwd=folder).returncode
    finally:
        os.close(writing)


def test_a_model_is_written_though_nobody_reads_the_notes(tmp_path):
    np.savetxt(tmp_path / "runs.txt", np.hstack(bf.problems.get("sine").sample(40)))
    command = "-m backfold fit runs.txt -x 1:2 --method na --effort 0.01 -o m.safetensors"
    assert unread(*command.split(), folder=tmp_path) == 0
    assert len(bf.load(tmp_path / "m.safetensors").x_names) == 2


def test_runs_that_print_succeed_and_mistakes_keep_their_exit_code(tmp_path):
    (tmp_path / "sim.py").write_text("def f(a):\n    print('meshing')\n    return a")
    (tmp_path / "sim.toml").write_text("[parameters]\na = [0, 1]")
    assert unread(*["-m", "backfold", "simulate", "sim.py:f", "-n", "4", "-o", "runs.csv"], folder=tmp_path) == 0
    assert pd.read_csv(tmp_path / "runs.csv").y1.notna().sum() == 4
    assert unread(*["-m", "backfold", "simulate", "sine", "-n", "5000"], folder=tmp_path) == 0
    assert unread(*["-m", "backfold", "simulate", "sine", "-n", "0"], folder=tmp_path) == 2
    assert unread("-c", "from backfold.notes import note; note('a'); note('b')", folder=tmp_path) == 0


@pytest.mark.parametrize("constraint", ["-0.1 <= x2", "-x2<=0.1", "-(x2 + .1) <= 0"])
def test_a_value_may_start_with_a_minus_sign(constraint, cli, tmp_path):
    x, y = bf.problems.get("arm").sample(60)
    bf.fit(x, y, "na", effort=0.01).save(tmp_path / "m")
    code, _, notes = cli(
        "solve", tmp_path / "m", "--target", "y2=-1", "--constraint", constraint, "-o", tmp_path / "d.csv"
    )
    assert code == 0, notes
    assert pd.read_csv(tmp_path / "d.csv").x2[0] >= -0.1


def test_an_option_is_not_taken_for_a_missing_value(cli):
    code, _, notes = cli("solve", MODEL, "--constraint", "-o", "d.csv")
    assert code == 2 and "--constraint requires" in notes


@pytest.mark.parametrize("suffix", ["png", "pdf", "svg"])
def test_figures_need_no_latex(suffix, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with matplotlib.rc_context({"text.usetex": True}):
        figure = bf.reports.plot_improvement({"R_400 & 5% #1": np.array([[1, 1e-3, 1e-6]])}, tmp_path / f"f.{suffix}")
        assert figure._repr_png_().startswith(b"\x89PNG")
        assert matplotlib.rcParams["text.usetex"]
    assert (tmp_path / f"f.{suffix}").stat().st_size > 1000


@pytest.mark.skipif(torch.cuda.is_available(), reason="this GPU works")
def test_a_gpu_that_is_counted_but_unusable_gives_way_to_the_cpu(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert pick_device(None).type == "cpu"
    assert "on the CPU, because PyTorch cannot use the GPU" in capsys.readouterr().err
    with pytest.raises(bf.InputError, match=r"cannot use the device cuda:1 .*choose cpu"):
        pick_device("cuda:1")
