"""Time and peak memory of whole commands at the usual size and at ten times that.

    python benchmarks/scale.py fit solve

`fit` reads 8 parameters and 201 outputs from Parquet; `solve` reads Arm targets from CSV and writes CSV.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import backfold as bf


def measure(label, cells, *arguments):
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "backfold", *map(str, arguments)])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{label} failed")
    print(
        f"{label}: {time.perf_counter() - started:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} CPU s, "
        f"peak {usage.ru_maxrss / 1e6:.2f} GB, data as float64 {8 * cells / 1e9:.2f} GB",
        flush=True,
    )


def write_spectra(path, rows):
    rng = np.random.default_rng(0)
    x = rng.random((rows, 8))
    y = np.sin(x @ np.cos(np.outer(np.arange(1, 9), np.linspace(0, 3, 201))))
    pd.DataFrame(np.hstack([x, y]), columns=[f"c{index}" for index in range(209)]).to_parquet(path)


def fit(folder, effort):
    for rows in 50_000, 500_000:
        # A child inherits its parent's peak memory, so the table is made in a process of its own.
        writer = multiprocessing.Process(target=write_spectra, args=(folder / "runs.parquet", rows))
        writer.start()
        writer.join()
        options = "-x", "1:8", "--effort", effort, "-o", folder / "m"
        measure(f"fit {rows:,} x 209", rows * 209, "fit", folder / "runs.parquet", *options)


def solve(folder, effort):
    runs, targets, model = folder / "arm.csv", folder / "targets.csv", folder / "arm"
    arm = bf.problems.get("arm")
    pd.DataFrame(np.hstack(arm.sample(10_000)), columns=arm.x_names + arm.y_names).to_csv(runs, index=False)
    measure("fit 10,000 x 6", 60_000, "fit", runs, "-x", "1:4", "-o", model)
    for rows in 1, 1000, 100_000, 1_000_000:
        pd.DataFrame(arm.sample(rows, seed=1)[1], columns=arm.y_names).to_csv(targets, index=False)
        measure(f"solve {rows:,} targets", rows * 2, "solve", model, targets, "-o", folder / "designs.csv")


if __name__ == "__main__":
    parts = {"fit": fit, "solve": solve}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--effort", default="quick", help="of the large fits")
    options = parser.parse_args()
    for part in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch), options.effort)
