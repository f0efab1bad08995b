"""A designer's queries on real tables.

    python benchmarks/designer.py colours --data DATA
    python benchmarks/designer.py few-colours --data DATA
    python benchmarks/designer.py core-shell --data DATA
    python benchmarks/designer.py band --model results/shell.safetensors

DATA holds silicon_colour (Ma et al., 2022) and core_shell (Peurifoy et al., 2018). The Shell model comes from
`python benchmarks/main_job.py shell --keep results`.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import backfold as bf
from backfold.data.tables.runs import read_runs

HELD_OUT = 500
CONSTRAINT = "gap + diameter <= period"


def command(*arguments):
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "backfold", *map(str, arguments)], check=True)
    print(f"backfold {arguments[0]}: {time.perf_counter() - started:.1f} s")


def colours(options):
    """From the command line: fit with rows held out and solve for them. Then random colours, constrained."""
    runs = pd.read_csv(options.data / "silicon_colour/colours.csv").sample(frac=1, random_state=0)
    x, y = runs.columns[:4], runs.columns[4:]
    with tempfile.TemporaryDirectory() as folder:
        table, targets, model, result = (Path(folder, name) for name in ("runs.csv", "t.csv", "m", "designs.csv"))
        runs[HELD_OUT:].to_csv(table, index=False)
        runs[:HELD_OUT][y].to_csv(targets, index=False)
        command("fit", table, "-x", ",".join(x), "--step", "*=1", "-o", model)
        command("solve", model, targets, "-o", result)
        designs, model = pd.read_csv(result), bf.load(model)
    errors = (model.predict(runs[:HELD_OUT]) - runs[:HELD_OUT][y]) ** 2
    print(f"Forward MSE on the {HELD_OUT}: {errors.mean(axis=None):.3g}")
    print(f"Reachable: {designs.reachable.mean():.1%}; median stated error {designs.error.median():.3g}")
    print(f"Obey {CONSTRAINT} unasked: {designs.eval(CONSTRAINT).mean():.1%}")

    random = np.random.default_rng(0).uniform(0, [0.75, 0.85, 0.7], (1000, 3))
    started = time.perf_counter()
    designs = model.solve(random, constraints=CONSTRAINT).to_frame()
    allowed = designs.eval(CONSTRAINT) & (designs[x] % 1 == 0).all(axis=1)
    print(f"1,000 random colours in {time.perf_counter() - started:.1f} s: {allowed.sum()} obey it on a 1 nm grid")
    distance = np.linalg.norm(random[:, None] - runs[y].to_numpy(), axis=-1).min(axis=1)
    for label, rows in ("farther than 0.05 from", distance > 0.05), ("within 0.01 of", distance < 0.01):
        print(f"  {label} any run: {(~designs.reachable[rows]).sum()} of {rows.sum()} flagged")


def few_colours(options):
    """From the command line: fit 60 rows, predict all the others, and solve for 200 of their colours."""
    runs = pd.read_csv(options.data / "silicon_colour/colours.csv").sample(frac=1, random_state=0)
    x, y, others = runs.columns[:4], runs.columns[4:], runs[60:]
    with tempfile.TemporaryDirectory() as folder:
        table, targets, model, result = (Path(folder, name) for name in ("runs.csv", "t.csv", "m", "designs.csv"))
        runs[:60].to_csv(table, index=False)
        others[y][:200].to_csv(targets, index=False)
        command("fit", table, "-x", ",".join(x), "-o", model)
        command("solve", model, targets, "--constraint", CONSTRAINT, "-o", result)
        errors = bf.load(model).predict(others[x]) - others[y]
    relative = np.sqrt(((errors / others[y].std()) ** 2).mean(axis=None))
    print(f"On the other {len(others):,} rows: MSE {(errors**2).mean(axis=None):.3g}, {relative:.1%} of the spread")


def core_shell(options):
    """Recover the materials from held-out spectra."""
    x, y = read_runs([options.data / "core_shell" / name for name in ("params.csv", "spectra.csv")])
    order = np.random.default_rng(0).permutation(len(x))
    held, kept = order[:HELD_OUT], order[HELD_OUT:]
    model = bf.fit(x.iloc[kept], y.iloc[kept], categorical=["x2", "x4"])
    truth, designs = x.to_numpy()[held], model.solve(y.iloc[held], proposals=3).x
    right, thickness = designs[:, 0] == truth, truth[:, 2]
    print(f"Shell material right: {right[:, 3].mean():.1%}")
    print(
        f"Core material right, shells up to 30 nm: {right[thickness <= 30, 1].mean():.1%} of {(thickness <= 30).sum()}"
    )
    both = np.ptp(designs[..., 1], axis=1) > 0
    # Every particle is in the table with both cores, which shows how much its core really matters.
    pairs = y.groupby([x["x1"], x["x3"], x["x4"]])
    effect = np.sqrt(((pairs.transform("max") - pairs.transform("min")) ** 2).mean(axis=1)).to_numpy()[held]
    hidden = effect < 0.02 * np.sqrt(y.var().mean())
    cases = {"shells from 60 nm": thickness >= 60, "the core changes the spectrum by under 2% of its spread": hidden}
    for label, rows in cases.items():
        print(f"Both cores among 3 proposals, {label}: {both[rows].mean():.1%} of {rows.sum()}")


def band(options):
    """Shell with its fourth layer fixed and only 100 nm of the spectrum given, against whole spectra."""
    problem, model = bf.problems.get("shell"), bf.load(options.model)
    x, _ = problem.sample(200, seed=8_000)
    x[:, 3] = 50
    targets = problem.simulate(x)
    whole = (problem.simulate(model.solve(targets).x[:, 0]) - targets) ** 2
    print(f"Whole targets: MSE {whole.mean():.3g}")
    wavelengths = np.array(problem.y_names, float)
    for start in range(400, 800, 100):
        inside = (wavelengths >= start) & (wavelengths <= start + 100)
        designs = model.solve(np.where(inside, targets, np.nan), fixed={model.x_names[3]: 50})
        errors = ((problem.simulate(designs.x[:, 0]) - targets)[:, inside] ** 2).mean(axis=1)
        print(
            f"{start} to {start + 100} nm: MSE {errors.mean():.3g} (median {np.median(errors):.3g}, "
            f"stated {np.median(designs.error):.3g}); whole targets inside that band {whole[:, inside].mean():.3g}"
        )


if __name__ == "__main__":
    parts = {"colours": colours, "few-colours": few_colours, "core-shell": core_shell, "band": band}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
