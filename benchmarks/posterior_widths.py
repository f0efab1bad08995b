"""Corrected draws against MCMC on the true likelihood, for measurements like a laboratory's. On one thread.

python benchmarks/posterior_widths.py widths [--problems film] [--cases plain missing] [--models FOLDER]
python benchmarks/posterior_widths.py misfits [--models FOLDER]
python benchmarks/posterior_widths.py small
python benchmarks/posterior_widths.py speed [--models FOLDER]

Except in `small`, each model is `cinn` on 10,000 runs with default settings; FOLDER keeps them.
emcee comes with the `peers` extra.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from engineering import ENGINEERING
from measurements import MEASUREMENTS
from scipy import stats

import backfold as bf
from backfold.notes import quiet

RUNS, DRAWS, REPEATS, BUDGET = 10_000, 500, 10, 2000
WALKERS, STEPS, BURN_IN = 32, 300, 60
SMALL_TABLES = ("spill", 32), ("spill", 100), ("peaks", 100), ("small-arm", 100), ("stack-4", 100), ("stack-4", 400)
CASES = {
    "film": ["network", "plain", "missing", "repeats"],
    "line": ["network", "plain", "missing", "repeats"],
    "x-ray": ["network", "plain", "simulator"],
}


def fitted(problem, folder):
    path = folder and folder / f"{problem.name}.safetensors"
    if path and path.exists():
        return bf.load(path)
    x, y = problem.sample(RUNS, seed=0)
    model = bf.fit(
        pd.DataFrame(x, columns=problem.x_names),
        pd.DataFrame(y, columns=problem.y_names),
        "cinn",
        bounds={p.name: (p.low, p.high) for p in problem.parameters},
        noise=problem.noise,
        relative_noise=problem.relative_noise,
        device="cpu",
    )
    if path:
        model.save(path)
    return model


def measure(problem, case, count, seed):
    """True x (count, D), and measured y (count, repeats, M)."""
    x, clean = problem.sample(count, seed=seed)
    rng = np.random.default_rng([seed, 1])
    clean = clean[:, None].repeat(REPEATS if case == "repeats" else 1, axis=1)
    y = rng.normal(clean, problem.deviation(clean))
    if case == "missing":
        y[rng.random(y.shape).argsort() < y.shape[-1] / 3] = np.nan
    return x, y


def limits(problem):
    return np.array([(p.low, p.high) for p in problem.parameters]).T


def log_posterior(problem, x, y, forward):
    """For x (measurements, walkers, D) and y (measurements, repeats, M)."""
    low, high = limits(problem)
    clean, repeats = forward(x.clip(low, high)), y.shape[1]
    squares = (y.mean(1, keepdims=True) - clean) ** 2 + y.var(1, keepdims=True)
    deviation = problem.deviation(clean) if problem.relative_noise else problem.noise
    logs = -repeats * np.nansum(squares / deviation**2 / 2 + np.log(deviation), axis=-1)
    return np.where(((x >= low) & (x <= high)).all(-1), logs, -np.inf)


def reference(problem, truth, y, rng):
    """Draws (measurements, many, D) by differential evolution (ter Braak, 2006), from walkers at the truth."""
    (low, high), walkers = limits(problem), truth[:, None].repeat(WALKERS, axis=1)
    walkers = (walkers + 1e-4 * (high - low) * rng.standard_normal(walkers.shape)).clip(low, high)
    logs, kept, half = log_posterior(problem, walkers, y, problem.simulate), [], WALKERS // 2
    for step in range(STEPS):
        for own in 0, 1:
            here, others = walkers[:, own::2], walkers[:, 1 - own :: 2]
            first = rng.integers(half, size=half)
            leaps = others[:, first] - others[:, (first + rng.integers(1, half, size=half)) % half]
            # Long steps spread the walkers at first.
            sizes = [0.8, 1, 3] if step < BURN_IN / 2 else [0.5, 0.8, 1]
            new = here + rng.choice(sizes, (*here.shape[:2], 1)) * leaps
            new_logs = log_posterior(problem, new, y, problem.simulate)
            taken = new_logs - logs[:, own::2] > -rng.exponential(size=new_logs.shape)
            here[taken], logs[:, own::2][taken] = new[taken], new_logs[taken]
        twins, odds = problem.twin(walkers)
        swapped = (rng.random(odds.shape) < odds / (1 + odds)) & ((twins >= low) & (twins <= high)).all(-1)
        walkers[swapped] = twins[swapped]
        kept += [walkers.copy()] * (step >= BURN_IN)
    return np.concatenate(kept, axis=1)


def width(draws):
    return np.subtract(*np.quantile(draws, [0.84, 0.16], axis=1))


def widths(options):
    print("problem, case: median 68% width over the exact one; truths within 90% intervals; unusual; CPU s for each")
    for name in options.problems:
        problem, references = MEASUREMENTS[name], {}
        model = fitted(problem, options.models)
        for case in options.cases or CASES.get(name, ["network", "plain"]):
            truth, y = measure(problem, case, options.count, options.seed)
            settings = {
                "network": {"refine": 0},
                "simulator": {"simulator": problem, "budget": BUDGET, "workers": 0},
            }.get(case, {})
            started = time.process_time()
            results = [model.sample(rows, DRAWS, repeats=True, **settings) for rows in y]
            seconds = (time.process_time() - started) / len(y)
            draws, data = np.concatenate([each.x for each in results]), case if case in ("missing", "repeats") else ""
            if data not in references:
                compared = slice(options.compared)
                references[data] = reference(problem, truth[compared], y[compared], np.random.default_rng(0))
            exact = references[data]
            ratios = np.median(width(draws[: len(exact)]) / width(exact), axis=0)
            low, high = np.quantile(draws, [0.05, 0.95], axis=1)
            held = ((low <= truth) & (truth <= high)).mean(0)
            unusual = np.mean([each.unusual for each in results])
            print(
                f"{name}, {case}: {' '.join(f'{r:.2f}' for r in ratios)}; {held.mean():.1%} "
                f"({' '.join(f'{h:.1%}' for h in held)}); {unusual:.1%}; {seconds:.2f}",
                flush=True,
            )
            if name == "dose":
                ours, right = ((each[..., 0] > each[..., 1]).mean(1) for each in (draws[: len(exact)], exact))
                gaps = abs(ours - right)[(right > 0.05) & (right < 0.95)]
                print(f"  {len(gaps)} have two explanations, weighed to {gaps.mean():.3f}, at most {gaps.max():.3f}")


def misfits(options):
    """The plain test is given the true simulator, the least squares fit nearest the truth, and a level of 1%."""
    from scipy.optimize import least_squares

    problem = MEASUREMENTS["film"]
    model, (truth, clean) = fitted(problem, options.models), problem.sample(options.count, seed=options.seed)
    rng = np.random.default_rng([options.seed, 1])
    noise = problem.noise * rng.standard_normal(clean.shape)
    spikes = np.eye(clean.shape[1])[rng.integers(clean.shape[1], size=len(clean))]
    faults = {
        "none": clean + noise,
        "an offset of 3 sigma": clean + noise + 3 * problem.noise,
        "a gain of 3%": 1.03 * clean + noise,
        "twice the noise": clean + 2 * noise,
        "a spike of 10 sigma": clean + noise + 10 * problem.noise * spikes,
    }

    def chi2(start, y):
        low, high = limits(problem)
        fit = least_squares(
            lambda x: (problem.simulate(x) - y) / problem.noise, start, bounds=(low, high), x_scale=high - low
        )
        return 2 * fit.cost

    print("fault: called unusual; flagged by a chi-squared test")
    for fault, y in faults.items():
        plain = stats.chi2.sf(list(map(chi2, truth, y, strict=True)), y.shape[1] - truth.shape[1]) < 0.01
        print(f"{fault}: {model.sample(y, 1).unusual.mean():.0%}; {plain.mean():.0%}", flush=True)


def small(options):
    """Models of the default method, with noise of 1% of y's spread."""
    print("problem, runs: the forward model's error; median widening; truths within 90% intervals; unusual")
    for name, runs in SMALL_TABLES:
        problem, rng = ENGINEERING[name], np.random.default_rng([options.seed, 1])
        model = bf.fit(*problem.sample(runs, seed=0), bounds=list(limits(problem).T), device="cpu")
        truth, clean = problem.sample(options.count, seed=options.seed)
        noise = 0.01 * np.sqrt(clean.var(0).mean())
        draws = model.sample(rng.normal(clean, noise), DRAWS, noise=noise)
        low, high = np.quantile(draws.x, [0.05, 0.95], axis=1)
        print(
            f"{name}, {runs}: {model.quality.relative_error:.1%}; {np.median(draws.widening):.1f}; "
            f"{((low <= truth) & (truth <= high)).mean():.1%}; {draws.unusual.mean():.0%}",
            flush=True,
        )


def speed(options):
    """Draws are worth the posterior's variance over that of their mean, between runs with different seeds.

    emcee starts at the truth and evaluates all its walkers in one call. Its burn-in is timed apart.
    """
    import emcee

    problem, seeds = MEASUREMENTS["film"], range(20)
    model = fitted(problem, options.models)
    (truths, ys), (low, high) = measure(problem, "plain", options.count, options.seed), limits(problem)

    def ours(truth, y):
        for seed in seeds:
            yield model.sample(y, 1000, seed=seed).x[0]

    def theirs(truth, y):
        def log_density(x):
            return log_posterior(problem, x[None], y[None], lambda x: model.predict(x[0])[None])[0]

        rng = np.random.default_rng(0)
        sampler = emcee.EnsembleSampler(options.walkers, len(truth), log_density, vectorize=True)
        sampler.random_state = np.random.RandomState(0).get_state()
        sampler.run_mcmc((truth + 1e-4 * (high - low) * rng.standard_normal((options.walkers, 4))).clip(low, high), 200)
        yield None
        for _ in seeds:
            sampler.reset()
            sampler.run_mcmc(None, 300)
            yield sampler.get_chain(flat=True)

    model.sample(ys[0])
    print("sampler: CPU s for a run; what its draws are worth; effective draws a second; the same with burn-in")
    for name, runs in ("backfold", ours), ("emcee", theirs):
        seconds, start_up, errors = 0.0, 0.0, []
        for truth, y in zip(truths, ys, strict=True):
            running, started = runs(truth, y), time.process_time()
            if name == "emcee":
                next(running)
            start_up += (time.process_time() - started) / len(ys)
            started = time.process_time()
            draws = np.array(list(running))
            seconds += (time.process_time() - started) / len(seeds) / len(ys)
            errors.append(draws.mean(1).var(0, ddof=1) / draws.var((0, 1)))
        worth = 1 / np.mean(errors)
        print(f"{name}: {seconds:.3f}; {worth:,.0f}; {worth / seconds:,.0f}; {worth / (seconds + start_up):,.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parts = parser.add_subparsers(required=True)
    for run, count in (widths, 200), (misfits, 50), (small, 50), (speed, 4):
        part = parts.add_parser(run.__name__)
        part.add_argument("--count", type=int, default=count, help="of measurements")
        part.add_argument("--seed", type=int, default=1, help="of the measurements")
        part.add_argument("--models", type=Path, help="a folder that keeps the fitted models")
        part.set_defaults(run=run)
        if run is widths:
            part.add_argument("--problems", nargs="+", choices=list(MEASUREMENTS), default=list(MEASUREMENTS))
            part.add_argument("--cases", nargs="+", choices=[*CASES["film"], "simulator"])
            part.add_argument("--compared", type=int, default=40, help="measurements that also get MCMC")
        if run is speed:
            part.add_argument("--walkers", type=int, default=128)
    options = parser.parse_args()
    torch.set_num_threads(1)
    with quiet(), warnings.catch_warnings(action="ignore", category=bf.BackfoldWarning):
        options.run(options)


if __name__ == "__main__":
    main()
