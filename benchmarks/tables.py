"""Time and peak memory of writing and reading a table of runs.

python benchmarks/tables.py --rows 100000 --columns 209 --suffix .csv

To compare with another release, run it again with that release's `src` on PYTHONPATH.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from backfold.data.tables.runs import read_runs
from backfold.data.tables.write import write_table
from backfold.notes import quiet


def random_runs(rows: int, columns: int) -> pd.DataFrame:
    values = np.random.default_rng(0).random((rows, columns))
    return pd.DataFrame(values, columns=[f"c{j}" for j in range(columns)], copy=False)


def write(path: Path, rows: int, columns: int) -> str:
    frame = random_runs(rows, columns)
    start = time.process_time()
    write_table(frame, path)
    return f"write {time.process_time() - start:.1f} CPU s, file {path.stat().st_size / 1e6:,.0f} MB"


def read(path: Path, rows: int, columns: int) -> str:
    start = time.process_time()
    with quiet():
        x, y = read_runs([path], "1:2")
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts in KiB
    exact = pd.concat([x, y], axis=1).equals(random_runs(rows, columns))
    return f"read {seconds:.2f} CPU s, peak memory {peak / 1e6:,.0f} MB, exact: {exact}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--columns", type=int, default=209)
    parser.add_argument("--suffix", default=".csv")
    options = parser.parse_args()
    print(f"{options.rows:,} x {options.columns}: {options.rows * options.columns * 8 / 1e6:,.0f} MB as float64")
    # A fresh process for each step, so that the peak is that step's own.
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, pool:
        for step in write, read:
            print(pool.submit(step, Path(folder, f"runs{options.suffix}"), options.rows, options.columns).result())


if __name__ == "__main__":
    main()
