"""Are the verdicts and the intervals honest? Each problem is fitted with default settings and scored on its simulator.

    python benchmarks/verdicts.py --keep results
    python benchmarks/verdicts.py jump failing --seeds 3 4 5

Attainable targets are the outputs of fresh designs, as values and as ranges around them. Impossible ones lie beyond
the true extreme in some direction, four in five of them by only 1 to 5% of y's spread, or in a gap that y jumps over,
or are curves bent 1 to 7% away from the nearest that can be made.
For stack-10, nine hand-drawn spectra are also solved beside SciPy on `predict`. All figures are in %.
"""

import argparse
import itertools
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from seeds import with_range
from small_tables import spread_of
from traps import TRAPS

import backfold as bf
from backfold.notes import quiet

TARGETS, DIRECTIONS, FRESH_SEED = 150, 25, 7000
CURVE = 12  # outputs


def fitted(problem, seed, keep):
    path = keep and keep / f"{problem.name}-{seed}.safetensors"
    if path and path.exists():
        return bf.load(path)
    x = problem.table(seed)
    model = bf.fit(
        pd.DataFrame(x, columns=problem.x_names),
        pd.DataFrame(problem.simulate(x, seed), columns=problem.y_names),
        seed=seed,
    )
    if path:
        keep.mkdir(exist_ok=True)
        model.save(path)
    return model


def extremes(problem, exact, directions, rng):
    """The y that lies farthest along each direction, by a dense sample and then a shrinking random search."""
    unit = rng.random((20_000, len(problem.parameters)))
    unit = unit[np.nan_to_num(exact(problem.anywhere(unit)) @ directions.T, nan=-np.inf).argmax(0)]
    for reach in np.geomspace(0.3, 1e-3, 120):
        steps = reach * rng.standard_normal((20, *unit.shape)) * (rng.random((20, *unit.shape)) < 0.5)
        options = np.concatenate([unit[None], (unit + steps).clip(0, 1 - 1e-12)])
        y = exact(problem.anywhere(options.reshape(-1, unit.shape[1]))).reshape(*options.shape[:2], -1)
        unit = options[np.nan_to_num((y * directions).sum(-1), nan=-np.inf).argmax(0), np.arange(len(unit))]
    return exact(problem.anywhere(unit))


def as_ranges(low, high, names):
    def cell(low, high):
        text = f"{low!r}..{high!r}".replace("-inf", "").replace("inf", "")
        return np.nan if text == ".." else text

    return pd.DataFrame(
        [[*map(cell, *row, strict=True)] for row in zip(low.tolist(), high.tolist(), strict=True)], columns=names
    )


def ranges_around(y, spread, rng):
    """Each holds its y with 5 to 30% of the spread to spare. A curve gets a floor and a ceiling, on two bands."""
    low, high = (y + sign * spread * rng.uniform(0.05, 0.3, y.shape) for sign in (-1, 1))
    if y.shape[1] < CURVE:
        side = rng.integers(4, size=y.shape)
        return np.where(side == 0, -np.inf, low), np.where(side == 1, np.inf, high)
    floor, ceiling, width = np.full_like(y, -np.inf), np.full_like(y, np.inf), y.shape[1] // 8
    for row in range(len(y)):
        first, second = (slice(start * width, (start + 1) * width) for start in rng.choice(8, 2, replace=False))
        floor[row, first], ceiling[row, second] = low[row, first].min(), high[row, second].max()
    return floor, ceiling


def bent(problem, exact, x, offsets, spread):
    """The curves of x plus the offsets, where least squares on the simulator still misses them by 1% or more."""
    bounds, targets = np.array([(each.low, each.high) for each in problem.parameters]).T, exact(x) + offsets
    fits = [
        least_squares(lambda x, y: (exact(x[None])[0] - y) / spread, start, bounds=bounds, args=(y,), x_scale="jac")
        for start, y in zip(x, targets, strict=True)
    ]
    return targets[[np.sqrt(np.square(fit.fun).mean()) >= 0.01 for fit in fits]]


def impossible(problem, exact, x, spread, rng):
    """Tables of targets: values, and one-sided ranges. A periodic output has no extreme."""
    y = exact(x)
    linear = np.equal(getattr(problem, "periods", np.zeros(y.shape[1])), 0)
    beyond = np.where(rng.random((2, DIRECTIONS, 4)) < 0.8, 1, 10) * rng.uniform(0.01, 0.05, (2, DIRECTIONS, 4))
    directions = rng.standard_normal((DIRECTIONS, y.shape[1])) * linear
    if y.shape[1] >= CURVE:  # a smooth change, by that share of the spread in the root mean square
        directions = directions.cumsum(1) - rng.random((DIRECTIONS, 1)) * directions.sum(1, keepdims=True)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    step = directions * spread * (np.sqrt(y.shape[1]) if y.shape[1] >= CURVE else 1)
    values = extremes(problem, exact, directions / spread, rng)[:, None] + beyond[0, ..., None] * step[:, None]
    axes = np.eye(y.shape[1])[rng.choice(np.flatnonzero(linear), DIRECTIONS)] * rng.choice([-1, 1], (DIRECTIONS, 1))
    limits = (extremes(problem, exact, axes, rng)[:, None] + beyond[1, ..., None] * (axes * spread)[:, None]).reshape(
        -1, y.shape[1]
    )
    low, high = np.where(axes.repeat(4, 0) > 0, limits, -np.inf), np.where(axes.repeat(4, 0) < 0, limits, np.inf)
    among = problem.gaps(y[:50], rng)
    if y.shape[1] >= CURVE:
        offsets = rng.uniform(0.015, 0.07, (2 * DIRECTIONS, 1)) * step.repeat(2, 0)
        among = bent(problem, exact, x[: len(offsets)], offsets, spread)
    return np.vstack([*values, among]), low, high


def score(problem, model, seed):
    rng, exact = np.random.default_rng(FRESH_SEED + seed), getattr(problem, "exact", problem.simulate)
    x = problem.sample(3000, seed=FRESH_SEED + seed)[0]
    x = x[np.isfinite(exact(x)).all(1)]
    y, periods = exact(x), np.array(getattr(problem, "periods", 0))
    spread, wanted = spread_of(y), y[:TARGETS]

    def near(values, middle):
        """Turned by whole periods to lie by the middle."""
        with np.errstate(invalid="ignore"):
            return values - periods * np.nan_to_num(
                ((values - middle) / np.where(periods, periods, 1)).round(), posinf=0, neginf=0
            )

    def solved(targets):
        designs = model.solve(targets)
        truth = near(problem.simulate(designs.x[:, 0], seed), designs.y[:, 0])
        return designs, truth

    far_values, *far_ends = impossible(problem, exact, x[TARGETS:], spread, rng)
    values, ends = (
        np.vstack([wanted, far_values]),
        np.concatenate([ranges_around(wanted, spread, rng), far_ends], axis=1),
    )
    (by_value, value_truth), (by_range, range_truth) = solved(values), solved(as_ranges(*ends, problem.y_names))
    inside = near(range_truth, np.where(np.isfinite(ends).all(0), ends, np.inf).mean(0))
    meets = ((inside >= ends[0]) & (inside <= ends[1])).all(1)
    on_value = np.square(near(value_truth, values) - values).mean(1) <= 9 * by_value.error[:, 0]
    held = [
        ((truth >= designs.low[:, 0]) & (truth <= designs.high[:, 0]))[np.isfinite(truth).all(1)].mean()
        for designs, truth in ((by_value, value_truth), (by_range, range_truth))
    ]
    table = problem.table(seed)  # designs keep within its range
    bounded = ((x[:TARGETS] >= table.min(0)) & (x[:TARGETS] <= table.max(0))).all(1)
    return {
        "runs": model.quality.runs,
        "model": model.quality.surrogate,
        "forward": 100 * np.sqrt(np.square((near(model.predict(x), y) - y) / spread).mean()),
        "yes: meets ranges": percent(meets[by_range.reachable]),
        "yes: misses value": percent(~on_value[by_value.reachable]),
        "impossible: yes": percent(np.append(by_value.reachable[TARGETS:], by_range.reachable[TARGETS:])),
        "intervals hold": 100 * np.mean(held),
        "attainable: yes": percent(np.append(by_value.reachable[:TARGETS], by_range.reachable[:TARGETS])),
        "attainable: no": percent(
            np.stack([by_value.verdict[:TARGETS], by_range.verdict[:TARGETS]], 1)[bounded] == "no"
        ),
    }


def percent(flags):
    return 100 * flags.mean() if len(flags) else np.nan


def hand_drawn(problem, model, seed):
    """The true miss and the time of `solve`, and of SciPy's least squares on `predict` from the 20 best runs."""
    t = np.linspace(0, 1, len(problem.y_names))
    bump = np.exp(-(((t - 0.5) / 0.12) ** 2))
    spectra = {
        "flat 0.5": 0.5 + 0 * t,
        "flat 0.8": 0.8 + 0 * t,
        "flat 1": 1 + 0 * t,
        "ramp up": 0.1 + 0.8 * t,
        "ramp down": 0.9 - 0.8 * t,
    }
    spectra |= {"long pass": 1.0 * (t > 0.5), "short pass": 1.0 * (t < 0.5), "band pass": bump, "notch": 1 - bump}
    runs = problem.table(seed)
    y, low, high, rows = problem.simulate(runs), runs.min(0), runs.max(0), {}

    def slopes(x, _):
        steps = 0.05 * np.eye(len(x))
        return np.subtract(*np.split(model.predict(np.vstack([x + steps, x - steps])), 2)).T / 0.1

    def scipy(target):
        starts = runs[np.square(y - target).sum(1).argsort()[:20]]
        fits = [
            least_squares(lambda x, y: model.predict(x)[0] - y, x, slopes, (low, high), args=(target,)) for x in starts
        ]
        return min(fits, key=lambda fit: fit.cost).x

    for name, target in spectra.items():
        for who, search in ("solve", lambda target: model.solve(target).x[0, 0]), ("SciPy", scipy):
            started = time.process_time()
            design = search(target)
            row = {
                f"{who}, s": time.process_time() - started,
                f"{who}: MSE": np.square(problem.simulate(design) - target).mean(),
            }
            rows[name] = rows.get(name, {}) | row
    table = pd.DataFrame(rows).T.assign(ratio=lambda table: table["solve: MSE"] / table["SciPy: MSE"])
    return table.to_string(float_format="{:.3g}".format)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("problems", nargs="*", default=list(TRAPS), help=", ".join(TRAPS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[20, 21, 22])
    parser.add_argument("--keep", type=Path, help="a folder for the fitted models, which are then not fitted again")
    options = parser.parse_args()
    rows = {}
    with quiet(), warnings.catch_warnings(action="ignore", category=bf.BackfoldWarning):
        for name, seed in itertools.product(options.problems, options.seeds):
            model = fitted(TRAPS[name], seed, options.keep)
            rows[name, seed] = score(TRAPS[name], model, seed)
            if name == "stack-10":
                print(hand_drawn(TRAPS[name], model, seed), end="\n\n")
    print(pd.DataFrame(rows).T.drop(columns="model").groupby(level=0, sort=False).agg(with_range).to_string())


if __name__ == "__main__":
    main()
