"""Objectives, trade-offs, conditions and formulas, from 500 runs and scored on the true simulators.

    python benchmarks/objectives.py --seeds 5 --keep results
    python benchmarks/objectives.py truss fonseca

It needs neuralfoil and pymoo. Every seed has its own runs. The models are fitted with the method na, which trains
nothing beyond the forward model; objectives use no inverse network.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from optima import CONSTRAINED, FRONTS, Resonator, Tilted
from scipy.optimize import minimize
from scipy.stats import qmc
from seeds import with_range

import backfold as bf
from backfold.notes import quiet

RUNS, POINTS, GENERATIONS = 500, 100, 250


def fitted(problem, seed, keep):
    """The model, and its runs."""
    x = problem.prior(qmc.LatinHypercube(len(problem.parameters), seed=seed).random(RUNS))
    y, path = problem.simulate(x), keep and keep / f"{problem.name}-{seed}.safetensors"
    if path and path.exists():
        return bf.load(path), x, y
    bounds = {parameter.name: (parameter.low, parameter.high) for parameter in problem.parameters}
    model = bf.fit(
        pd.DataFrame(x, columns=problem.x_names),
        pd.DataFrame(y, columns=problem.y_names),
        "na",
        bounds=bounds,
        seed=seed,
    )
    if path:
        keep.mkdir(exist_ok=True)
        model.save(path)
    return model, x, y


def slack(problem, x, y):
    """(rows, limits), below 0 where one is broken."""
    sides = [
        sign * (y[:, index] - end) / (abs(end) or 1)
        for index, ends in enumerate(problem.limits.values(), 1)
        for sign, end in zip((1, -1), ends, strict=True)
        if end is not None
    ]
    return np.column_stack(sides + [x[:, 3] - x[:, 0] for _ in getattr(problem, "constraints", ())])


def optimum(problem):
    """By SLSQP on the true simulator, from the best of many random designs."""
    unit = np.random.default_rng(0).random((5000, len(problem.parameters)))
    y = problem.simulate(problem.prior(unit))
    starts = unit[np.lexsort((-problem.sign * y[:, 0], -slack(problem, problem.prior(unit), y).min(1).clip(max=0)))[:8]]

    def run(unit):
        x = problem.prior(unit[None])
        return x, problem.simulate(x)

    options = {"bounds": [(0, 1)] * unit.shape[1], "method": "SLSQP", "tol": 1e-10}
    options["constraints"] = {"type": "ineq", "fun": lambda unit: slack(problem, *run(unit))[0]}
    ends = [
        run(minimize(lambda unit: -problem.sign * run(unit)[1][0, 0] / y[:, 0].std(), start, **options).x)
        for start in starts
    ]
    return problem.sign * max(problem.sign * y[0, 0] for x, y in ends if slack(problem, x, y).min() > -1e-6)


def constrained(problem, seeds, keep):
    best, rows = optimum(problem), []
    for seed in seeds:
        model, x, y = fitted(problem, seed, keep)
        goal, started = {"maximize" if problem.sign > 0 else "minimize": "objective"}, time.process_time()
        designs = model.solve(problem.limits, constraints=getattr(problem, "constraints", None), **goal)
        seconds, truth = time.process_time() - started, problem.simulate(designs.x[0])
        feasible = y[slack(problem, x, y).min(1) >= 0, 0]
        rows.append(
            {
                "forward, %": 100 * model.quality.relative_error,
                "feasible": slack(problem, designs.x[0], truth).min() >= 0,
                "yes": designs.reachable[0],
                "in its interval": designs.low[0, 0, 0] <= truth[0, 0] <= designs.high[0, 0, 0],
                "gap, %": 100 * problem.sign * (1 - truth[0, 0] / best),
                "best run's gap, %": 100 * abs(feasible / best - 1).min(initial=np.inf),
                "solve, s": seconds,
            }
        )
    table = pd.DataFrame(rows)
    return {"optimum": f"{best:.6g}"} | {
        name: f"{cells.sum()} of {len(cells)}" if cells.dtype == bool else with_range(cells)
        for name, cells in table.items()
    }


def nsga2(problem, function, points, generations, seed):
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.core.problem import Problem
    from pymoo.optimize import minimize

    class Wrapped(Problem):
        def _evaluate(self, x, out):
            out["F"] = function(x)

    low, high = np.array([(parameter.low, parameter.high) for parameter in problem.parameters]).T
    wrapped = Wrapped(n_var=len(low), n_obj=len(problem.y_names), xl=low, xu=high)
    return minimize(wrapped, NSGA2(pop_size=points), ("n_gen", generations), seed=seed).X


def front(problem, seeds, keep):
    """Hypervolumes over that of the whole true front, from a corner one tenth of its extent past its worst ends."""
    from pymoo.indicators.hv import HV

    true, rows = problem.simulate(problem.front()), []
    volume = HV(ref_point=true.max(0) + 0.1 * np.ptp(true, axis=0))
    for seed in seeds:
        model, row = fitted(problem, seed, keep)[0], {}
        searches = {
            "backfold": lambda model=model: model.solve(minimize=problem.y_names, proposals=POINTS).x[0],
            "NSGA-II": lambda model=model, seed=seed: nsga2(problem, model.predict, POINTS, GENERATIONS, seed),
        }
        for who, search in searches.items():
            started = time.process_time()
            x = search()
            row |= {
                f"{who}, s": time.process_time() - started,
                f"{who}, %": 100 * volume(problem.simulate(x)) / volume(true),
            }
        many = model.solve(minimize=problem.y_names, proposals=1000).x[0]
        rows.append(row | {"with 1,000 proposals, %": 100 * volume(problem.simulate(many)) / volume(true)})
    return pd.DataFrame(rows).agg(with_range).to_dict()


def two_angles(seeds, keep):
    """A mirror that reflects at least 62% from 520 to 580 nm, both at 0 and at 30 degrees."""
    problem, met = Tilted(), []
    for seed in seeds:
        designs = fitted(problem, seed, keep)[0].solve({"angle": [0, 30], "R[520:580]": ">=0.62"}, conditions="angle")
        met.append((problem.simulate(designs.x[:, 0])[:, 7:14].min(), designs.verdict[0]))
    return ", ".join(f"{least:.3f} ({verdict})" for least, verdict in met)


def placed_peaks(seeds, keep):
    """Peaks at 50 wavelengths, no wider than 70 nm, found on the true spectrum at a fine grid."""
    problem, fine, held, misses = Resonator(), np.arange(450, 700, 0.002), [], []
    for seed in seeds:
        wanted = np.random.default_rng(seed).uniform(520, 610, 50)
        designs = fitted(problem, seed, keep)[0].solve({"argmax(y[:])": wanted, "fwhm(y[:])": "<=70"})
        stated = designs.requirements().query("requirement == 'argmax(y[:])'")
        peaks = fine[problem.spectrum(designs.x[:, 0], fine).argmax(1)]
        held += [*((stated["low"] <= peaks) & (peaks <= stated["high"]))]
        misses += [*abs(peaks - wanted)]
    return f"{np.mean(held):.0%} of {len(held)} lie in their intervals; the median miss is {np.median(misses):.2g} nm"


def main():
    parts = [*CONSTRAINED, *FRONTS, "angles", "peaks"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the fitted models, which are then not fitted again")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    with quiet(), warnings.catch_warnings(action="ignore", category=bf.BackfoldWarning):
        for problems, measure in (CONSTRAINED, constrained), (FRONTS, front):
            if rows := {
                name: measure(problems[name], seeds, options.keep) for name in options.parts if name in problems
            }:
                print(pd.DataFrame(rows).T.to_string(), end="\n\n")
        if "angles" in options.parts:
            print("The least reflectance at two angles, of 0.62 asked:", two_angles(seeds, options.keep))
        if "peaks" in options.parts:
            print("Placed peaks:", placed_peaks(seeds, options.keep))


if __name__ == "__main__":
    main()
