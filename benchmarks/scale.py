"""CPU seconds of every command and API call at 1, 1,000 and 1,000,000 rows, on one thread.

    python benchmarks/scale.py                         # commands, calls and problems
    python benchmarks/scale.py commands --only solve   # the lines whose label holds a word
    python benchmarks/scale.py large-fit               # 8 parameters and 201 outputs, from Parquet
    python benchmarks/scale.py tenfold tenfold-calls   # small-table work at its usual size and at ten times that

Tables are Arm runs in CSV files. Models are MMN for designs and cINN for posteriors, with quick effort.
Where a million rows would be too slow for a sweep, the cell names the size that was run, or is empty.
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from seeds import with_range

import backfold as bf
from backfold.data.tables.read import read_table
from backfold.data.tables.write import write_table
from backfold.notes import quiet

ONCE, ALL = (1,), (1, 1000, 1_000_000)
HEADINGS = "1", "1,000", "1,000,000"
ARM = bf.problems.get("arm")
TAU, OMEGA = np.linspace(0, 10, 65), np.linspace(-6, 6, 121)
# A process inherits its parent's peak memory, so a small one stands between this one and the command.
LAUNCHER = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
sys.exit(status != 0)
"""


@cache
def runs(rows):
    return pd.DataFrame(np.hstack(ARM.sample(rows, seed=1)), columns=ARM.x_names + ARM.y_names)


def x(rows):
    return runs(rows).iloc[:, :4]


def y(rows):
    return runs(rows).iloc[:, 4:]


def ranges(rows):
    return y(rows).assign(y2=lambda frame: ">=" + frame.y2.astype(str))


def greens(cases):
    """G(tau) of Gaussian peaks, (cases, points), with errors of 0.001."""
    rng = np.random.default_rng(0)
    spectra = np.exp(-((OMEGA - rng.uniform(-1, 1, (cases, 1))) ** 2) / 2) / np.sqrt(2 * np.pi)
    kernel = np.exp(-np.outer(OMEGA, TAU)) / (1 + np.exp(-10 * OMEGA))[:, None]
    return -spectra @ kernel * (OMEGA[1] - OMEGA[0]) + 1e-3 * rng.standard_normal((cases, len(TAU)))


def green(cases):
    """One block of rows for each case."""
    return pd.DataFrame({"tau": np.tile(TAU, cases), "G": greens(cases).ravel(), "error": 1e-3})


def spectra(rows):
    parameters = np.random.default_rng(0).random((rows, 8))
    outputs = np.sin(parameters @ np.cos(np.outer(np.arange(1, 9), np.linspace(0, 3, 201))))
    return pd.DataFrame(np.hstack([parameters, outputs])).add_prefix("c")


def table_file(table, rows, suffix=".csv"):
    path = Path(f"{table.__name__}-{rows}{suffix}").resolve()
    if not path.exists():
        write_table(table(rows), path)
    return path


def model_file(method):
    path = Path(f"{method}.safetensors").resolve()
    if not path.exists():
        bf.fit(*ARM.sample(10_000), method=method, effort="quick").save(path)
    return path


@cache
def model(method="mmn"):
    return bf.load(model_file(method))


def command(line, rows):
    """Seconds and peak bytes of a command, workers included. In `line`, MMN and CINN are models, and Y.csv a table."""
    tables = {table.__name__.upper(): table for table in (runs, x, y, ranges, green, spectra)}

    def spelled(word):
        if (path := Path(word)).stem in tables:
            return table_file(tables[path.stem], rows, path.suffix)
        return model_file(word.lower()) if word in ("MMN", "CINN") else str(rows) if word == "ROWS" else word

    words = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "backfold", *map(spelled, line.split())]
    # In an empty folder, or `simulate` and `improve` would continue an earlier run.
    with tempfile.TemporaryDirectory() as folder:
        result = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(f"backfold {line} failed:\n{result.stderr}")
    return tuple(map(float, result.stdout.split()))


def call(prepare, rows):
    """The least seconds of the call that `prepare(rows)` returns. Quick calls are repeated, so they are warm."""
    function, times = prepare(rows), []
    while len(times) < 20 and sum(times) < 1:
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times), None


COMMANDS = {
    "`--help`": (ONCE, "--help"),
    "`info`": (ONCE, "info MMN"),
    "`export`": (ONCE, "export MMN -o model.onnx"),
    "`simulate`, runs": (ALL, "simulate arm -n ROWS -o runs.csv"),
    "`fit`, runs": (ALL[1:], "fit RUNS.csv -x 1:4 --effort quick -o model"),
    "`predict`, designs": (ALL, "predict MMN X.csv -o y.csv"),
    "`solve --refine 0`, targets": (ALL, "solve MMN Y.csv --refine 0 -o designs.csv"),
    "`solve`, targets": (ALL, "solve MMN Y.csv -o designs.csv"),
    "`sample`, draws for one observation": (ALL, "sample CINN --observed y1=0 --observed y2=1.5 -n ROWS -o draws.csv"),
    "`sample --intervals`, observations of 1,000 draws": (ALL[:2], "sample CINN Y.csv --intervals -o draws.csv"),
    "`report`, targets": ((1, 1000, 30_000), "report MMN Y.csv -o report.html"),
    "`improve --budget 5`, targets": ((1, 100), "improve MMN Y.csv --simulator arm --budget 5 -o designs.csv"),
    "`compare` MMN and Tandem, runs": ((1000,), "compare RUNS.csv -x 1:4 --methods mmn,tandem --effort quick"),
    "`continue`, cases of 65 points": (ALL[:2], "continue GREEN.csv --kind tau --beta 10 --omega -6:6:121 -o a.csv"),
}

SLOW = 1, 1000, 100_000
CALLS = {
    "`write_table`, CSV of 6 columns": (ALL, lambda n: partial(write_table, runs(n), "written.csv")),
    "`read_table`, CSV of 6 columns": (ALL, lambda n: partial(read_table, table_file(runs, n))),
    "`write_table`, Parquet": (ALL, lambda n: partial(write_table, runs(n), "written.parquet")),
    "`read_table`, Parquet": (ALL, lambda n: partial(read_table, table_file(runs, n, ".parquet"))),
    "`write_table`, Excel": ((1, 1000, 30_000), lambda n: partial(write_table, runs(n), "written.xlsx")),
    "`read_table`, Excel": ((1, 1000, 30_000), lambda n: partial(read_table, table_file(runs, n, ".xlsx"))),
    "`fit`, runs": (ALL[1:], lambda n: partial(bf.fit, x(n), y(n), effort="quick")),
    "`save`": (ONCE, lambda n: partial(model().save, "saved.safetensors")),
    "`load`": (ONCE, lambda n: partial(bf.load, model_file("mmn"))),
    "`predict`, designs": (ALL, lambda n: partial(model().predict, x(n))),
    "`solve`, one pass, targets": (ALL, lambda n: partial(model().solve, y(n), refine=0)),
    "`solve`, refined": (SLOW, lambda n: partial(model().solve, y(n))),
    "`solve`, refined, with a range": (SLOW, lambda n: partial(model().solve, ranges(n))),
    "`solve`, refined, with a constraint": (
        (1, 1000, 10_000),
        lambda n: partial(model().solve, y(n), constraints="x2 + x3 <= 0.5"),
    ),
    "`Designs.to_frame`, targets": (SLOW, lambda n: model().solve(y(n), refine=0).to_frame),
    "`sample`, draws for one observation": (ALL, lambda n: partial(model("cinn").sample, y(1), n)),
    "`sample`, observations of one draw": (SLOW, lambda n: partial(model("cinn").sample, y(n), 1)),
    "`log_density`, pairs": (ALL, lambda n: partial(model("cinn").log_density, x(n), y(n))),
    "`Draws.summary`, draws": (ALL[1:], lambda n: model("cinn").sample(y(1), n).summary),
    "`continue_spectrum`, cases of 65 points": (
        ALL[:2],
        lambda n: partial(bf.continue_spectrum, TAU, greens(n), 1e-3, beta=10, omega=OMEGA),
    ),
    "`problem.simulate`, Arm runs": (ALL, lambda n: partial(ARM.simulate, x(n))),
}

PROBLEMS = {
    f"`problem.sample`, {name}": (
        ALL if name in ("sine", "arm", "gaussian-mixture") else ALL[:2],
        lambda n, problem=problem: partial(problem().sample, n),
    )
    for name, problem in bf.problems.PROBLEMS.items()
    if not problem.needs_folder
}

LARGE_FITS = {
    f"`fit`, {rows:,} x 209": ((rows,), "fit SPECTRA.parquet -x 1:8 --effort quick -o model")
    for rows in (50_000, 500_000)
}

ARM_BOUNDS = " ".join(f"--bounds {name}=-1..1" for name in ARM.x_names)
TENFOLD = {
    "`fit` a Gaussian process, runs": ((100, 1000), "fit RUNS.csv -x 1:4 --surrogate gp -o model"),
    "`suggest` for a target, runs": ((50, 500), "suggest RUNS.csv -x 1:4 --target y1=0 --target y2=1.5 -o next.csv"),
    "`suggest` without a goal, runs": ((50, 500), "suggest RUNS.csv -x 1:4 -o next.csv"),
    "`optimize`, budget": ((30, 300), f"optimize arm {ARM_BOUNDS} --maximize y1*y2 --budget ROWS"),
    "`solve --maximize`, proposals": ((3, 30), "solve MMN --maximize y1*y2 --proposals ROWS -o designs.csv"),
    "`solve`, designs on a Pareto front": (
        (20, 200),
        "solve MMN --maximize y1 --maximize y2 --proposals ROWS -o d.csv",
    ),
    "`sample --noise`, draws": (
        (1000, 10_000),
        "sample MMN --observed y1=0 --observed y2=1.5 --noise 0.02 -n ROWS -o d.csv",
    ),
    "`solve --requirements`, targets": ((100, 1000), "solve MMN Y.csv --requirements r.csv -o designs.csv"),
    "`solve --tolerance`, targets": ((100, 1000), "solve MMN RANGES.csv --tolerance 0.02 -o designs.csv"),
    "`predict --std`, designs": ((10_000, 100_000), "predict MMN X.csv --std -o y.csv"),
    "`continue --method poles`, cases": ((1, 10), "continue GREEN.csv --kind tau --beta 10 --method poles -o a.csv"),
}


@cache
def small_model():
    return bf.fit(x(200), y(200), surrogate="gp")


def solving(targets=lambda n: None, **options):
    """A solve on a small table's model, with its verdicts. An option that is a function is given the size."""

    def prepare(n):
        given = {name: value(n) if callable(value) else value for name, value in options.items()}
        solve = partial(small_model().solve, targets(n), **given)
        return lambda: solve().requirements()

    return prepare


def sampling(observations, draws, **options):
    return partial(small_model().sample, y(observations), draws, noise=0.02, **options)


def orbitals(points):
    """G(tau) of two hybridised levels, with errors of 0.001."""
    tau, (levels, states) = np.linspace(0, 10, points), np.linalg.eigh([[-0.5, 0.4], [0.4, 0.8]])
    exact = -np.einsum("ia,ta,ja->tij", states, np.exp(-np.outer(tau, levels)) / (1 + np.exp(-10 * levels)), states)
    return tau, np.random.default_rng(0).normal(exact, 1e-3), 1e-3


def binned(count):
    return np.random.default_rng(0).normal(greens(1), 0.01, (count, len(TAU)))


TENFOLD_CALLS = {
    "`fit` a Gaussian process, runs": ((100, 1000), lambda n: partial(bf.fit, x(n), y(n), surrogate="gp")),
    "`predict` with deviations, designs": ((10_000, 100_000), lambda n: partial(small_model().predict, x(n), True)),
    "`solve` with verdicts, targets": ((100, 1000), solving(y)),
    "`solve` for ranges, targets": ((100, 1000), solving(ranges)),
    "`solve` with a tolerance, targets": ((10, 100), solving(ranges, tolerance={"x2": 0.02})),
    "`solve` for a formula, targets": ((100, 1000), solving(lambda n: {"y1 * y2": np.linspace(-1, 1, n)})),
    "`solve` under conditions, conditions": (
        (5, 50),
        solving(lambda n: {"y2": ">=1"}, conditions=lambda n: {"x2": np.linspace(-0.5, 0.5, n)}),
    ),
    "`solve` for an objective, proposals": ((3, 30), solving(maximize="y1 * y2", proposals=int)),
    "`solve` for a Pareto front, proposals": ((20, 200), solving(maximize=["y1", "y2"], proposals=int)),
    "`suggest` for a target, runs": ((50, 500), lambda n: partial(bf.suggest, x(n), y(n), targets=[0, 1.5])),
    "`suggest` for a target, new runs": ((8, 80), lambda n: partial(bf.suggest, x(50), y(50), n, targets=[0, 1.5])),
    "`suggest` without a goal, runs": ((50, 500), lambda n: partial(bf.suggest, x(n), y(n))),
    "`optimize`, budget": (
        (30, 300),
        lambda n: partial(bf.optimize, ARM, maximize="y1 * y2", bounds={"*": (-1, 1)}, budget=n, workers=0),
    ),
    "`sample` with noise, draws": ((1000, 10_000), lambda n: sampling(1, n)),
    "`sample` with noise, observations": ((3, 30), lambda n: sampling(n, 500)),
    "`sample` with a simulator, calls": (
        (2000, 20_000),
        lambda n: sampling(1, 500, simulator=ARM, budget=n, workers=0),
    ),
    "`continue_spectrum`, bins": ((100, 1000), lambda n: partial(bf.continue_spectrum, TAU, bins=binned(n), beta=10)),
    "`continue_spectrum` by poles, cases": (
        (1, 10),
        lambda n: partial(bf.continue_spectrum, TAU, greens(n), 1e-3, beta=10, method="poles"),
    ),
    "`continue_matrix`, points": ((65, 650), lambda n: partial(bf.continue_matrix, *orbitals(n), beta=10)),
}

PARTS = {
    "commands": (command, COMMANDS),
    "calls": (call, CALLS),
    "problems": (call, PROBLEMS),
    "large-fit": (command, LARGE_FITS),
    "tenfold": (command, TENFOLD),
    "tenfold-calls": (call, TENFOLD_CALLS),
}


def sweep(part, only, repeats):
    """Print one Markdown table, a line at a time."""
    measure, jobs = PARTS[part]
    columns = ("Usual", "Ten times") if (is_tenfold := part.startswith("tenfold")) else HEADINGS
    headings = [f"{part.capitalize()}, CPU s", *columns, *["Peak at the largest"] * (measure is command)]
    print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for label, (sizes, job) in jobs.items():
        if only not in label:
            continue
        cells = [""] * len(columns)
        for rows in sizes:
            seconds, peaks = zip(*(measure(job, rows) for _ in range(repeats)), strict=True)
            figure, peak = with_range(seconds), peaks[0]
            column = sizes.index(rows) if is_tenfold else np.searchsorted(ALL, rows)
            cells[column] = figure if rows in ALL and not is_tenfold else f"{figure} for {rows:,}"
        print(f"| {' | '.join([label, *cells, *([f'{peak / 1e9:.2f} GB'] if peak else [])])} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS)[:3], help=", ".join(PARTS))
    parser.add_argument("--only", default="", help="run the lines whose label holds this text")
    parser.add_argument("--repeats", type=int, default=1, help="the median and the range of this many are shown")
    parser.add_argument("--keep", type=Path, help="a folder in which models and tables are kept for the next run")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    with tempfile.TemporaryDirectory() as scratch, quiet():
        (folder := options.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        with chdir(folder):
            for part in options.parts:
                sweep(part, options.only, options.repeats)
    print(f"\nThe sweep took {sum(os.times()[:4]):.0f} CPU s.")
