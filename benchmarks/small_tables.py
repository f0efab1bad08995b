"""Forward models and designs from tables of 32 to 1,024 runs, beside scikit-learn's Matern Gaussian process.

    python benchmarks/small_tables.py
    python benchmarks/small_tables.py wing --runs 64 --seeds 3 --release ../backfold-0.2.0/src

Errors are root mean squares on the true simulator, in % of y's spread, for fresh designs and fresh targets.
`--release` adds an earlier release's source folder as a second peer. With `--keep`, finished cells are not run again.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from engineering import ENGINEERING
from scipy.optimize import least_squares
from scipy.stats import gmean, qmc
from seeds import with_range

import backfold as bf
from backfold.notes import quiet

FRESH, TARGETS, FRESH_SEED = 2000, 100, 7000
PEER_STARTS, PEER_OUTPUTS = 3, 12
PEER_LENGTHS = 1.0, 0.3, 3.0  # to start from; one start can end on calling everything noise


class Peer:
    """A Matern 5/2 process with a length for each parameter and a fitted noise; least squares on it gives designs."""

    def __init__(self, x, y):
        from sklearn.gaussian_process import GaussianProcessRegressor as Process
        from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

        self.low, self.range, self.y, self.spread = x.min(0), np.ptp(x, axis=0), y, spread_of(y)
        self.unit = (x - self.low) / self.range
        # Its gradient takes memory for runs x runs x outputs, so a long curve's kernel is fitted on a few points.
        some = y[:, :: -(-y.shape[1] // PEER_OUTPUTS)]
        fits = []
        for length in PEER_LENGTHS[: None if len(x) <= 256 else 1]:
            kernel = ConstantKernel(1, (1e-3, 1e7)) * Matern(np.full(x.shape[1], length), (5e-2, 1e4), nu=2.5)
            fits.append(Process(kernel + WhiteKernel(1e-4, (1e-10, 1)), normalize_y=True).fit(self.unit, some))
        kernel = max(fits, key=lambda fit: fit.log_marginal_likelihood_value_).kernel_
        self.process = Process(kernel, normalize_y=True, optimizer=None).fit(self.unit, y)

    def predict(self, x):
        return self._mean((x - self.low) / self.range)

    def _mean(self, unit):
        return self.process.predict(unit).reshape(len(unit), -1)

    def design(self, target):
        step = 1e-4 * np.eye(self.unit.shape[1])

        def miss(unit):
            return (self._mean(unit[None])[0] - target) / self.spread

        def slopes(unit):
            return (np.subtract(*np.split(self._mean(np.vstack([unit + step, unit - step])), 2)) / 2e-4 / self.spread).T

        starts = self.unit[np.square((self.y - target) / self.spread).sum(1).argsort()[:PEER_STARTS]]
        fits = [least_squares(miss, start, slopes, bounds=(0, 1), max_nfev=25) for start in starts]
        return self.low + self.range * min(fits, key=lambda fit: fit.cost).x


def spread_of(y):
    """One spread for the points of a curve, and one each for a few outputs in their own units."""
    return np.sqrt(y.var(0).mean()) if y.shape[1] >= 12 else y.std(0)


def measure(who, problem, runs, seed):
    x = problem.prior(qmc.Sobol(len(problem.parameters), seed=seed).random(runs))
    y = problem.simulate(x, seed=seed)
    fresh, measured = problem.sample(FRESH, seed=FRESH_SEED + seed)
    exact = getattr(problem, "exact", problem.simulate)
    truth = exact(fresh)
    targets, spread, cell = truth[:TARGETS], spread_of(truth), {}

    def percent(misses):
        return 100 * np.sqrt(np.square(misses / spread).mean())

    started = time.process_time()
    model = Peer(x, y) if who == "peer" else bf.fit(x, y, seed=seed)
    cell["fit, s"] = time.process_time() - started
    designs = np.array([*map(model.design, targets)]) if who == "peer" else model.solve(targets).x[:, 0]
    if who == "backfold":
        predicted, deviation = model.predict(fresh, return_std=True)
        cell["90% holds"] = 100 * (abs(predicted - measured) <= 1.645 * deviation).mean()
        cell["stated"], cell["kind"] = 100 * model.quality.model_error, model.quality.surrogate
    return cell | {"forward": percent(model.predict(fresh) - truth), "miss": percent(exact(designs) - targets)}


def cell_of(who, name, runs, seed, options):
    """A cell from the folder, measured first if it is not there. An earlier release runs in a process of its own."""
    file = options.keep / f"{who}-{name}-{runs}-{seed}.json"
    if not file.exists() and who == "release" and options.only != who:
        words = [name, "--runs", runs, "--first-seed", seed, "--keep", options.keep, "--only", who]
        environment = os.environ | {"PYTHONPATH": str(options.release)}
        subprocess.run([sys.executable, __file__, *map(str, words)], env=environment, check=True)
    elif not file.exists():
        with quiet(), warnings.catch_warnings(action="ignore"):
            file.write_text(json.dumps(measure(who, ENGINEERING[name], runs, seed)))
    return {"who": who, "problem": name, "runs": runs, **json.loads(file.read_text())}


def show(cells):
    groups = cells.groupby(["problem", "runs", "who"], sort=False)[["forward", "miss", "stated", "90% holds", "fit, s"]]
    numbers, table = groups.median().unstack("who"), groups.agg(with_range).unstack("who")
    table["kind", ""] = cells.dropna().groupby(["problem", "runs"])["kind"].agg(lambda kinds: "/".join(set(kinds)))
    print(table.loc[:, (table != "").any()].to_string())
    for error in "forward", "miss":
        ours, others = numbers[error, "backfold"], numbers[error].drop(columns="backfold")
        print(
            f"{error}: {gmean(ours / others['peer']):.3f} of the peer's in the geometric mean, "
            f"and at worst {(ours / others.min(axis=1)).max():.2f} times the best of {' and '.join(others)}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("problems", nargs="*", default=list(ENGINEERING), help=", ".join(ENGINEERING))
    parser.add_argument("--runs", type=int, nargs="+", default=[32, 64, 256, 1024])
    parser.add_argument("--seeds", type=int, default=1, help="the median and the range over this many are shown")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--release", type=Path, help="the source folder of an earlier release")
    parser.add_argument("--keep", type=Path, help="a folder for finished cells")
    parser.add_argument("--only", choices=["backfold", "peer", "release"], help="fill its cells, and show nothing")
    options = parser.parse_args()
    entrants = [options.only] if options.only else ["backfold", "peer", *["release"] * bool(options.release)]
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    with tempfile.TemporaryDirectory() as scratch:
        options.keep = options.keep or Path(scratch)
        options.keep.mkdir(parents=True, exist_ok=True)
        cells = [cell_of(*cell, options) for cell in product(entrants, options.problems, options.runs, seeds)]
    if not options.only:
        show(pd.DataFrame(cells))


if __name__ == "__main__":
    main()
