"""Fit with default settings, solve fresh targets, and score the designs on the true simulator.

    python benchmarks/main_job.py sine arm --seeds 3
    python benchmarks/main_job.py shell --keep results

Beside accuracy it measures the verdicts, the stated errors and, in the same run, the speed of the paper's
networks (untrained, which costs the same).
"""

import argparse
import resource
import time
from pathlib import Path
from timeit import timeit

import numpy as np
import pandas as pd
import torch
from unseen import UNSEEN

import backfold as bf
from backfold.methods.paper import PaperManifolds

RUNS = {"shell": 50_000}
TARGETS = {"shell": 500}
IN_THE_PAPER = "sine", "arm", "shell"
TARGET_SEED = 7_000


def impossible(name, y, rng):
    """Targets that clearly lie outside what the system can do."""
    if name == "sine":
        return rng.choice([-1, 1], y.shape) * rng.uniform(2.2, 4, y.shape)
    if name == "arm":  # longer than the stretched arm
        return np.column_stack([y[:, 0], rng.uniform(2.2, 3, len(y))])
    above = y + 1.1 * np.ptp(y, axis=0)
    if y.shape[1] < 32:
        return above
    kinds = np.stack([above, 2 * y.mean(axis=0) - 2 * y, rng.permuted(y, axis=1)])
    return kinds[np.arange(len(y)) % 3, np.arange(len(y))]


def measure(name, problem, seed, effort):
    x, y = problem.sample(RUNS.get(name, 10_000), seed=seed)
    started, cpu = time.perf_counter(), time.process_time()
    model = bf.fit(x, y, effort=effort, seed=seed)
    row = {"fit, s": time.perf_counter() - started, "fit, CPU s": time.process_time() - cpu}
    row["peak, GB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    row["forward MSE"] = model.quality.forward_mse
    _, targets = problem.sample(TARGETS.get(name, 1000), seed=TARGET_SEED + seed)
    outside = impossible(name, targets, np.random.default_rng(seed))
    for label, options in ("one pass", {"refine": 0}), ("refined", {}):
        designs = model.solve(targets, **options)
        errors = ((problem.simulate(designs.x[:, 0]) - targets) ** 2).mean(axis=1)
        row |= {
            f"{label}: MSE": errors.mean(),
            f"{label}: median": np.median(errors),
            f"{label}: stated / true": np.median(designs.error) / np.median(errors),
            f"{label}: reachable pass, %": 100 * designs.reachable.mean(),
            f"{label}: impossible flagged, %": 100 * (~model.solve(outside, **options).reachable).mean(),
        }
    return model, row


def fastest(call, seconds=2):
    """The best time of as many calls as fit into the seconds, and of two at least."""
    times = []
    while len(times) < 2 or sum(times) < seconds:
        times.append(timeit(call, number=1))
    return min(times)


def speed(name, problem, model):
    _, targets = problem.sample(1000, seed=TARGET_SEED)
    one_pass, refined = fastest(lambda: model.solve(targets, refine=0)), fastest(lambda: model.solve(targets))
    row = {"1,000 targets: one pass, ms": 1e3 * one_pass, "1,000 targets: refined, ms": 1e3 * refined}
    if name not in IN_THE_PAPER:
        return row
    paper = PaperManifolds(len(model.x_names), len(model.y_names), 6, None, 1).eval().requires_grad_(False)
    y = torch.tensor(targets, dtype=torch.float32)
    theirs = fastest(lambda: paper(y))
    return row | {"paper's networks, ms": 1e3 * theirs, "one pass is faster by": theirs / one_pass}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("problems", nargs="+", help=f"built-in names, or {', '.join(UNSEEN)}")
    parser.add_argument("--seeds", type=int, default=1, help="the median over this many is shown")
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--data", type=Path, help="the folder of metamaterial-neural's networks")
    parser.add_argument("--keep", type=Path, help="a folder for the fitted models")
    options = parser.parse_args()
    columns = {}
    for name in options.problems:
        problem = UNSEEN.get(name) or bf.problems.get(name, options.data if name == "metamaterial-neural" else None)
        models, rows = zip(
            *(measure(name, problem, seed, options.effort) for seed in range(options.seeds)), strict=True
        )
        if options.keep:
            options.keep.mkdir(exist_ok=True)
            models[0].save(options.keep / f"{name}.safetensors")
        columns[name] = pd.DataFrame(rows).median().to_dict() | speed(name, problem, models[0])
    print(pd.DataFrame(columns).to_string(float_format="{:.3g}".format, na_rep=""))


if __name__ == "__main__":
    main()
