"""`optimize` and `suggest` beside DFO-LS, SciPy's least_squares and BoTorch, scored on the true simulators.

    python benchmarks/next_runs.py --keep results --plot docs/figures/next-runs.png
    python benchmarks/next_runs.py smooth --seeds 1 --peers DFO-LS

It needs dfo-ls, botorch and neuralfoil. Every seed has its own targets. A miss is a root mean square, as a share of
y's spread. DFO-LS and least_squares run with six settings each, and every table shows the one that did best in it.
"""

import argparse
import json
import tempfile
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import optimisers
import pandas as pd
from engineering import STACK_4, Decays, Peaks, Resonance, SmallArm, Spill, Stack
from later import LATER_CONSTRAINED, LATER_RUGGED, LATER_SMOOTH
from objectives import optimum, slack
from optima import CONSTRAINED
from small_tables import spread_of

import backfold as bf
from backfold.notes import quiet
from backfold.simulation import Evaluator
from backfold.simulation.sampling import space_filling

SMOOTH = Spill(), Peaks(), Decays()
RUGGED = STACK_4, Stack(6, (20, 150), range(400, 801, 10))
BUDGET, BOTORCH_SMOOTH_BUDGET, CONSTRAINED_BUDGET = 150, 100, 80
WORKERS, TABLE = 8, 128
SOLVERS = {
    "DFO-LS": [
        partial(optimisers.dfols, radius=radius, tolerance=tolerance, own_restarts=own)
        for radius, (tolerance, own) in product((0.1, 0.3), ((1e-2, False), (1e-4, False), (1e-3, True)))
    ],
    "least_squares": [
        partial(optimisers.scipy_least_squares, method=method, tolerance=tolerance)
        for method, tolerance in product(("trf", "dogbox"), (1e-1, 1e-2, 1e-4))
    ],
    "BoTorch": [optimisers.botorch_misfit],
}


@dataclass
class Bench:
    seeds: range
    folder: Path
    peers: list[str]

    def kept(self, name, measure):
        """The result from the folder, measured first if it is not there."""
        if not (file := self.folder / f"{name}.json").exists():
            started = time.process_time()
            file.write_text(json.dumps({"result": measure(), "seconds": time.process_time() - started}))
        return json.loads(file.read_text())["result"]

    def misses(self, problem, close, seeds):
        """For each entrant, the miss of every call of every seed, with the setting that met most targets soonest."""
        found = {
            "backfold": [self.kept(f"backfold-{problem.name}-{s}", partial(ours, problem, s, close)) for s in seeds]
        }
        for who in self.peers:
            budget = BOTORCH_SMOOTH_BUDGET if who == "BoTorch" and close < 0.01 else BUDGET
            tries = [
                [
                    self.kept(
                        f"{who}-{index}-{problem.name}-{seed}",
                        partial(peer, solver, problem, targets_of(problem, seed)[0], seed, budget, close),
                    )
                    for seed in seeds
                ]
                for index, solver in enumerate(SOLVERS[who])
            ]
            found[who] = min(
                tries, key=lambda runs: (np.isinf(n := calls_to(close, runs)).sum(), np.median(n), n.sum())
            )
        return found


@cache
def spread(problem):
    return spread_of(problem.sample(2000, seed=1)[1])


def targets_of(problem, seed, count=1):
    return problem.sample(count, seed=10_000 + seed)[1]


def calls_to(close, runs):
    return np.array([np.append(np.flatnonzero(np.array(misses) <= close) + 1, np.inf)[0] for misses in runs])


def scatter(values):
    """The median, and the quartiles."""
    low, middle, high = np.nan_to_num(np.quantile(np.minimum(values, 1e300), [0.25, 0.5, 0.75]))
    return "not reached" if middle > 1e200 else f"{middle:.3g} ({low:.3g} to {high if high < 1e200 else np.inf:.3g})"


def true_misses(problem, seed, close, count=1):
    """(calls, targets), by simulating every design of `optimize` again."""
    targets, good_enough = targets_of(problem, seed, count), float((close * spread(problem)) ** 2)
    runs = bf.optimize(problem, targets, budget=BUDGET, good_enough=good_enough, seed=seed, workers=0).runs
    y = problem.simulate(runs[list(problem.x_names)])
    return np.sqrt(np.square((y[:, None] - targets) / spread(problem)).mean(-1))


def ours(problem, seed, close):
    return true_misses(problem, seed, close)[:, 0].tolist()


def peer(solver, problem, target, seed, budget, close):
    misses = []

    def residuals(unit):
        miss = (problem.simulate(problem.prior(unit[None]))[0] - target) / spread(problem)
        misses.append(float(np.sqrt(np.mean(miss**2))))
        if len(misses) == budget or misses[-1] <= close:
            raise optimisers.Done
        return miss

    with suppress(optimisers.Done):
        solver(residuals, len(problem.parameters), seed)
    return misses


def smooth(bench, problems=SMOOTH):
    """Calls to a miss of 0.1%"""
    found = {problem.name: bench.misses(problem, 1e-3, bench.seeds) for problem in problems}
    return {name: {who: scatter(calls_to(1e-3, runs)) for who, runs in each.items()} for name, each in found.items()}


def ten(bench):
    """Calls until ten targets on one simulator are all within 0.1%"""

    def together(problem, seed):
        return calls_to(1e-3, true_misses(problem, seed, 1e-3, 10).T).max()

    def apart(solver, problem, seed):
        return sum(len(peer(solver, problem, target, seed, BUDGET, 1e-3)) for target in targets_of(problem, seed, 10))

    rows = {}
    for problem in SMOOTH:
        calls = [bench.kept(f"backfold-ten-{problem.name}-{s}", partial(together, problem, s)) for s in bench.seeds]
        rows[problem.name] = {"backfold": scatter(calls)}
        if "DFO-LS" in bench.peers:
            tries = [
                [
                    bench.kept(f"DFO-LS-{index}-ten-{problem.name}-{s}", partial(apart, solver, problem, s))
                    for s in bench.seeds
                ]
                for index, solver in enumerate(SOLVERS["DFO-LS"])
            ]
            rows[problem.name]["DFO-LS"] = scatter(min(tries, key=np.median))
    return rows


def rugged(bench, problems=RUGGED, targets_per_seed=2):
    """Targets within 1% after 150 calls, and the calls that those took"""
    seeds, rows = range(bench.seeds.start, bench.seeds.start + targets_per_seed * len(bench.seeds)), {}
    for problem in problems:
        calls = {who: calls_to(1e-2, runs) for who, runs in bench.misses(problem, 1e-2, seeds).items()}
        rows[problem.name] = {
            who: f"{(n < np.inf).sum()} of {len(n)}" + (f", in {scatter(n[n < np.inf])}" if n.min() < np.inf else "")
            for who, n in calls.items()
        }
    return rows


class Lockstep(Evaluator):
    """Eight workers whose runs all take equally long, so that rounds can be counted without a clock."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.waiting = []

    @property
    def idle(self):
        return WORKERS - len(self.waiting)

    def start(self, number, x):
        self.waiting.append((number, x))

    def collect(self, journal=None):
        while self.waiting:
            number, x = self.waiting.pop(0)
            yield self.run(np.array([number]), x[None])


def workers(bench):
    """Rounds to a miss of 0.1%"""

    def in_lockstep(problem, seed):
        with patch.dict(bf.optimize.__wrapped__.__globals__, Evaluator=Lockstep):
            return ours(problem, seed, 1e-3)

    rows = {}
    for problem in SMOOTH:
        one, eight = (
            calls_to(1e-3, [bench.kept(f"{who}-{problem.name}-{s}", partial(run, problem, s)) for s in bench.seeds])
            for who, run in (("backfold", partial(ours, close=1e-3)), ("backfold-eight", in_lockstep))
        )
        eight = np.ceil(eight / WORKERS)
        rows[problem.name] = {
            "1 worker": scatter(one),
            "8 workers": scatter(eight),
            "ratio of sums": f"{eight.sum() / one.sum():.2f}",
        }
    return rows


def constrained(bench, problems=None):
    """The gap to the optimum after 80 calls, in %, and how many answers are feasible"""

    def our_objective(problem, seed):
        asked = {
            "maximize" if problem.sign > 0 else "minimize": "objective",
            "constraints": getattr(problem, "constraints", None),
        }
        x = bf.optimize(problem, problem.limits, budget=CONSTRAINED_BUDGET, seed=seed, workers=0, **asked).designs.x[0]
        y = problem.simulate(x)
        return [y[0, 0] if slack(problem, x, y).min() >= 0 else None]

    rows, entrants = {}, {"backfold": our_objective}
    if "BoTorch" in bench.peers:
        entrants["BoTorch"] = botorch_objectives
    for problem in problems or CONSTRAINED.values():
        best, rows[problem.name] = bench.kept(f"optimum-{problem.name}", partial(optimum, problem)), {}
        for who, run in entrants.items():
            found = [bench.kept(f"{who}-{problem.name}-{seed}", partial(run, problem, seed)) for seed in bench.seeds]
            gaps = np.array(
                [min([100 * abs(v / best - 1) for v in each if v is not None], default=np.inf) for each in found]
            )
            rows[problem.name] |= {who: scatter(gaps), f"{who}, feasible": f"{np.isfinite(gaps).sum()} of {len(gaps)}"}
    return rows


def botorch_objectives(problem, seed):
    """The objective of each call; None where it breaks a limit."""
    found = []

    def outputs(unit):
        x = problem.prior(unit[None])
        y = problem.simulate(x)
        room = slack(problem, x, y)[0]
        found.append(float(y[0, 0]) if room.min() >= 0 else None)
        if len(found) == CONSTRAINED_BUDGET:
            raise optimisers.Done
        return [problem.sign * y[0, 0], *room]

    with suppress(optimisers.Done):
        optimisers.botorch(outputs, len(problem.parameters), seed)
    return found


def choosing(bench):
    """Seconds of CPU to choose one run, from a table of 200 runs with 200 outputs"""
    problem = Stack(6, (20, 150), range(400, 800, 2))

    def seconds(who, seed):
        unit, target = space_filling(200, 6, seed), targets_of(problem, seed)[0]
        y, started = problem.simulate(x := problem.prior(unit)), time.process_time()
        if who == "backfold":
            bf.suggest(x, y, 1, targets=target, bounds=[(20, 150)] * 6, seed=seed)
        elif who == "BoTorch, the misfit alone":
            optimisers.botorch_choice(unit, -np.log(np.square(y - target).sum(1, keepdims=True)))
        else:
            optimisers.botorch_composite_choice(unit, y, target)
        return time.process_time() - started

    entrants = {"backfold": bench.seeds}
    if "BoTorch" in bench.peers:
        entrants |= {"BoTorch, every output": bench.seeds[:1], "BoTorch, the misfit alone": bench.seeds}
    times = {
        who: [bench.kept(f"{who}-choosing-{s}", partial(seconds, who, s)) for s in seeds]
        for who, seeds in entrants.items()
    }
    return {problem.name: {who: scatter(each) for who, each in times.items()}}


def learning(bench):
    """With no goal: the forward error of a fit, in % of y's spread"""

    def errors(problem, seed):
        bounds = {parameter.name: (parameter.low, parameter.high) for parameter in problem.parameters}
        x = bf.suggest(n=16, bounds=bounds, seed=seed)
        while len(x) < TABLE:
            x = pd.concat([x, bf.suggest(x, problem.simulate(x), 16, bounds=bounds, seed=seed)], ignore_index=True)
        sobol = pd.DataFrame(problem.prior(space_filling(TABLE, len(bounds), seed)), columns=x.columns)
        fresh, truth = problem.sample(4000, seed=7000 + seed)
        models = [
            bf.fit(runs, problem.simulate(runs), "na", bounds=bounds, surrogate="gp", seed=seed)
            for runs in (sobol, x[: TABLE * 3 // 4], x)
        ]
        return [100 * np.sqrt(np.square((model.predict(fresh) - truth) / spread(problem)).mean()) for model in models]

    labels, rows = (f"Sobol, {TABLE} runs", f"suggest, {TABLE * 3 // 4}", f"suggest, {TABLE}"), {}
    for problem in Resonance(), SmallArm():
        found = [bench.kept(f"backfold-learning-{problem.name}-{s}", partial(errors, problem, s)) for s in bench.seeds]
        rows[problem.name] = dict(zip(labels, map(scatter, np.transpose(found)), strict=True))
    return rows


def later(bench):
    """Three problems that played no part in choosing the defaults, each scored as in the table of its kind"""
    return smooth(bench, [LATER_SMOOTH]) | rugged(bench, [LATER_RUGGED], 1) | constrained(bench, [LATER_CONSTRAINED])


def plot(bench, path):
    from backfold.reports.saving import save_figure
    from backfold.reports.style import COLOURS, panels

    figure, both = panels(2, size=(4.4, 3.4))
    cases = (
        (SMOOTH[1], 1e-3, 1, 60, "Two peaks, 8 parameters"),
        (RUGGED[1], 1e-2, 2, BUDGET, "Six layers, many local minima"),
    )
    for axes, (problem, close, each, most, title) in zip(both, cases, strict=True):
        seeds, calls = range(bench.seeds.start, bench.seeds.start + each * len(bench.seeds)), np.arange(most + 1)
        for (who, runs), colour in zip(bench.misses(problem, close, seeds).items(), COLOURS, strict=False):
            met = 100 * (calls_to(close, runs) <= calls[:, None]).mean(1)
            axes.step(calls, met, where="post", label=who, color=colour)
        axes.set(xlabel="Simulator calls", ylabel=f"Targets within {100 * close:g}%, in %", xlim=(0, most))
        axes.set_title(title, loc="left", fontsize="medium")
    figure.legend(*both[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    save_figure(figure, path)


def main():
    parts = {part.__name__: part for part in (smooth, ten, rugged, workers, constrained, choosing, learning, later)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=100, help="the defaults were chosen on seeds below 20")
    parser.add_argument("--peers", nargs="*", choices=list(SOLVERS), default=list(SOLVERS))
    parser.add_argument("--keep", type=Path, help="a folder for results, which are then not measured again")
    parser.add_argument("--plot", type=Path, help="a figure to write")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, quiet(), warnings.catch_warnings(action="ignore"):
        seeds = range(options.first_seed, options.first_seed + options.seeds)
        bench = Bench(seeds, options.keep or Path(scratch), options.peers)
        bench.folder.mkdir(parents=True, exist_ok=True)
        for part in map(parts.get, options.parts):
            print(part.__doc__, pd.DataFrame(part(bench)).T.fillna("").to_string(), "", sep="\n", flush=True)
        if options.plot:
            plot(bench, options.plot)


if __name__ == "__main__":
    main()
