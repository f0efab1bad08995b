"""`improve` on Shell, beside two optimisers that get the same number of true simulator calls.

    python benchmarks/improve.py [--model FILE] [--targets 100] [--budget 30] [--plot FILE]

Without --model it first fits one with the default settings to 50,000 runs. Needs `pip install cma`.

Every call counts, those for finite differences too, and a method's score is the best design that it has simulated.
The optimisers start once from the middle of the bounds, and once from the first design of `improve`. Each runs with
several settings, and the table shows the one that did best on these very targets.
"""

import argparse
import time
from contextlib import suppress
from functools import partial

import cma
import numpy as np
from scipy.optimize import least_squares

import backfold as bf
from backfold.reports.improvement import plot_improvement

SHELL = bf.problems.get("shell")
LOW, HIGH = 30, 70


class Spent(Exception):
    pass


def best_errors(optimise, start, target, budget):
    """The lowest true error after 1, 2, ... calls."""
    errors = []

    def residuals(x):
        if len(errors) == budget:
            raise Spent
        miss = SHELL.simulate(x) - target
        errors.append(np.mean(miss**2))
        return miss

    with suppress(Spent):
        optimise(residuals, start)
    return np.pad(np.minimum.accumulate(errors), (0, budget - len(errors)), mode="edge")


def gauss_newton(residuals, start, method, loss):
    least_squares(residuals, start, bounds=(LOW, HIGH), method=method, loss=loss, f_scale=0.01)


def evolution(residuals, start, sigma, popsize):
    options = {"bounds": [LOW, HIGH], "popsize": popsize, "seed": 1, "verbose": -9}
    residuals(start)
    strategy = cma.CMAEvolutionStrategy(start, sigma, options)
    while not strategy.stop():
        designs = strategy.ask()
        strategy.tell(designs, [np.mean(residuals(x) ** 2) for x in designs])


def rivals(first):
    """Each one's name, starts, optimiser and settings to choose from."""
    middle = np.full_like(first, (LOW + HIGH) / 2)
    newton = [{"method": "trf", "loss": "linear"}, {"method": "dogbox", "loss": "linear"}]
    robust = [*newton, {"method": "trf", "loss": "soft_l1"}]
    yield "least_squares, cold", middle, gauss_newton, newton
    yield "least_squares, from our first design", first, gauss_newton, robust
    yield "CMA-ES, cold", middle, evolution, [{"sigma": sigma, "popsize": 5} for sigma in (5, 10)]
    yield "CMA-ES, from our first design", first, evolution, [{"sigma": s, "popsize": 5} for s in (0.01, 0.03, 0.1)]


def ours(model, targets, budget, good_enough):
    """The lowest true error after 1, 2, ... calls, simulated afresh, and the first designs."""
    started = time.process_time()
    result = bf.improve(model, targets, SHELL, budget, good_enough=good_enough)
    print(f"{result.summary()} {1000 * (time.process_time() - started) / result.calls.sum():.0f} ms of CPU a call.")
    target, call = (result.history[name].to_numpy() - 1 for name in ("target", "call"))
    x = result.history[list(model.x_names)].to_numpy()
    errors = np.full((len(targets), budget), np.inf)
    errors[target, call] = np.mean((SHELL.simulate(x) - targets[target]) ** 2, axis=1)
    return np.minimum.accumulate(errors, axis=1), x[call == 0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", help="a model of Shell, in place of fitting one")
    parser.add_argument("--targets", type=int, default=100)
    parser.add_argument("--budget", type=int, default=30)
    parser.add_argument("--seed", type=int, default=2024, help="of the targets")
    parser.add_argument("--plot", help="a figure to write")
    arguments = parser.parse_args()
    budget = arguments.budget
    model = bf.load(arguments.model) if arguments.model else bf.fit(*SHELL.sample(50_000, seed=0))
    print(model.quality)
    targets = SHELL.sample(arguments.targets, seed=arguments.seed)[1]

    curves, chosen = {}, {}
    curves["improve"], first = ours(model, targets, budget, good_enough=None)
    curves["improve, no early stop"], _ = ours(model, targets, budget, good_enough=1e-30)
    for name, starts, optimise, settings in rivals(first):
        cases = list(zip(starts, targets, strict=True))
        tries = [np.array([best_errors(partial(optimise, **s), *case, budget) for case in cases]) for s in settings]
        best = np.median([errors[:, -1] for errors in tries], axis=1).argmin()
        curves[name], chosen[name] = tries[best], settings[best]

    calls = sorted({min(call, budget) for call in (1, 5, 10, budget)})
    print("\n| Method", *calls, "90th percentile", "10 times below our first design |", sep=" | ")
    print("|---" * (len(calls) + 3) + "|")
    for name, errors in curves.items():
        figures = [*(np.median(errors[:, call - 1]) for call in calls), np.quantile(errors[:, -1], 0.9)]
        share = np.mean(errors[:, -1] <= curves["improve"][:, 0] / 10)
        print(f"| {name}", *(f"{figure:.1e}" for figure in figures), f"{share:.0%} |", sep=" | ")
    print("\nBest settings:", *(f"{name}: {settings}" for name, settings in chosen.items()), sep="\n")
    if arguments.plot:
        plot_improvement(curves, arguments.plot)


if __name__ == "__main__":
    main()
