"""Default fits of large tables, beside an earlier release: their time, and their errors on the true simulator.

    python benchmarks/accuracy.py sine arm shell --seeds 3 --release ../backfold-0.2.0/src --keep results
    python benchmarks/accuracy.py x-ray stack-10 --keep results
    python benchmarks/accuracy.py arm shell --device cuda --keep on-gpu

Each fit has a process of its own, and fresh runs and targets for its seed. Finished cells are not run again.
`--side-by-side` runs two fits at once, to see whether they stall each other.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from engineering import Stack
from main_job import RUNS, TARGET_SEED, TARGETS
from measurements import XRay
from seeds import with_range
from unseen import UNSEEN

import backfold as bf

# It uses only what every release offers.
FIT = """
import resource, sys, time, numpy as np, backfold as bf
runs, seed, answers, method, device = np.load(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:]
x, y, targets, fit = runs["x"], runs["y"], runs["targets"], bf.fit
wall, cpu = time.perf_counter(), time.process_time()
model = fit(x, y, method, seed=seed, device=device)
cost = [time.perf_counter() - wall, time.process_time() - cpu, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6]
designs = []
for options in ({"refine": 0}, {}) if method == "mmn" else ():
    wall = time.perf_counter()
    designs.append(model.solve(targets, **options).x[:, 0])
    cost.append(time.perf_counter() - wall)
np.savez(answers, cost=cost, predicted=model.predict(runs["true_x"]), designs=designs)
model.save(answers.replace(".npz", ".safetensors"))
"""


class LogXRay(XRay):
    def forward(self, x, rng):
        return np.log(super().forward(x, rng))


FRINGES = {"x-ray": LogXRay(), "stack-10": Stack(10, transmit=True)}  # of these, only the forward model is measured
PROBLEMS = UNSEEN | FRINGES


def problem_named(name, options):
    return PROBLEMS.get(name) or bf.problems.get(name, options.data if name == "metamaterial-neural" else None)


def runs_file(name, seed, options):
    if not (file := options.keep / f"{name}-{seed}-runs.npz").exists():
        problem = problem_named(name, options)
        x, y = problem.sample(RUNS.get(name, 10_000), seed=seed)
        true_x, targets = problem.sample(TARGETS.get(name, 1000), seed=TARGET_SEED + seed)
        np.savez(file, x=x, y=y, true_x=true_x, targets=targets)
    return file


def cell(options, who, name, seed):
    if not (file := options.keep / f"{name}-{seed}-{who}.json").exists():
        runs, answers, environment = runs_file(name, seed, options), file.with_suffix(".npz"), dict(os.environ)
        environment |= {"PYTHONPATH": str(options.release)} if who == "release" else {}
        method = "na" if name in FRINGES else "mmn"  # which has nothing to train beside the forward model
        command = [sys.executable, "-c", FIT, runs, str(seed), answers, method, options.device]
        subprocess.run(command, env=environment, check=True)
        targets, answers, problem = np.load(runs)["targets"], np.load(answers), problem_named(name, options)
        row = dict(
            zip(["fit, s", "fit, CPU s", "peak, GB", "one pass, s", "refined, s"], answers["cost"], strict=False)
        )
        row["forward, %"] = 100 * np.sqrt(np.mean((answers["predicted"] - targets) ** 2) / targets.var(0).mean())
        for label, designs in zip(["one pass", "refined"], answers["designs"], strict=False):
            row[label] = np.mean((problem.simulate(designs) - targets) ** 2)
        file.write_text(json.dumps(row))
    return {"problem": name, "who": who} | json.loads(file.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("problems", nargs="+", help=f"built-in names, or {', '.join(PROBLEMS)}")
    parser.add_argument("--keep", type=Path, required=True, help="a folder for the runs, the models and the figures")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--data", type=Path, help="the folder of metamaterial-neural's networks")
    parser.add_argument("--release", type=Path, help="the source folder of an earlier release")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--side-by-side", action="store_true")
    options = parser.parse_args()
    options.keep.mkdir(exist_ok=True)
    tables = list(product(options.problems, range(options.seeds)))
    for name, seed in tables:
        runs_file(name, seed, options)
    cells = [(who, *table) for table in tables for who in ["backfold", *["release"] * bool(options.release)]]
    with ThreadPoolExecutor(2 if options.side_by_side else 1) as pool:
        rows = list(pool.map(lambda which: cell(options, *which), cells))
    print(pd.DataFrame(rows).groupby(["problem", "who"]).agg(with_range).to_string())


if __name__ == "__main__":
    main()
