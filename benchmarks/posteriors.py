"""The accuracy, speed and calibration of posteriors. Each part runs alone, on one thread.

python benchmarks/posteriors.py c2st FOLDER [--tasks slcp] [--methods cinn cinn-unrefined mdn sbi]
python benchmarks/posteriors.py calibration [--problems tissue arm] [--methods cinn]
python benchmarks/posteriors.py mixture

FOLDER holds TASK/num_observation_N/ as in sbi-benchmark/sbibm. sbi comes with the `peers` extra.
"""

import argparse
import contextlib
import io
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import torch
from posterior_tasks import TASKS, simulations
from seeds import with_range

import backfold as bf
from backfold.methods import as_method
from backfold.model.fitting import prepare
from backfold.notes import quiet
from backfold.spaces.dataset import Declared
from backfold.studies.diagnostics import diagnose

SIMULATIONS = DRAWS = 10_000
OBSERVATIONS = (1, 2, 3)
FRESH, FRESH_SEED, FEW_DRAWS = 30, 7000, 500
TEST_RUNS = 2000
ARM_NOISE = 0.05
NETWORKS_ALONE = {"cinn": bf.CINN(likelihood=False), "mdn": bf.MDN(likelihood=False)}


def timed(function, *arguments):
    """The result, and CPU seconds."""
    started = time.process_time()
    return function(*arguments), time.process_time() - started


def train_backfold(method, task, x, y, seed):
    """Default settings, and the prior's bounds, which sbi is given too."""
    bound, settings = TASKS[task][2], {"refine": 0} if method.endswith("-unrefined") else {}
    method = method.removesuffix("-unrefined")
    model = bf.fit(x, y, method, bounds=bound and {"*": (-bound, bound)}, seed=seed, device="cpu")
    return lambda observation, count: model.sample(observation, count, **settings).x[0]


def train_sbi(method, task, x, y, seed):
    """sbi's spline NPE with its default settings."""
    from sbi.inference import NPE
    from sbi.utils import BoxUniform

    class NoLogs:
        log_dir = None

        def __getattr__(self, name):
            return lambda *arguments, **options: None

    warnings.filterwarnings("ignore", module="nflows")
    torch.manual_seed(seed)
    bound = torch.full((x.shape[1],), float(TASKS[task][2] or 10 * x.max()))  # NPE only rejects draws beyond it
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        inference = NPE(BoxUniform(-bound, bound), "nsf", tracker=NoLogs(), show_progress_bars=False)
        inference.append_simulations(torch.tensor(x).float(), torch.tensor(y).float()).train()
        posterior = inference.build_posterior()
    return lambda y, count: posterior.sample((count,), torch.tensor(y).float(), show_progress_bars=False).numpy()


def c2st(reference, draws):
    """How often a classifier tells the draws from the reference, as sbibm scores it. 0.5 is perfect."""
    from sklearn.model_selection import KFold, cross_val_score
    from sklearn.neural_network import MLPClassifier

    points = (np.vstack([reference, draws]) - reference.mean(0)) / reference.std(0, ddof=1)
    classifier = MLPClassifier((10 * points.shape[1],) * 2, max_iter=10_000, random_state=1)
    labels, folds = np.repeat([0, 1], [len(reference), len(draws)]), KFold(5, shuffle=True, random_state=1)
    return cross_val_score(classifier, points.astype(np.float32), labels, cv=folds).mean()


def accuracy(options):
    if "sbi" in options.methods:
        import sbi.inference  # noqa: F401  Its import is no part of its training time.

    print("task, method: C2ST; fresh truths within 90% intervals, %; training, CPU s; 10,000 draws, CPU s")
    for task, method in product(options.tasks, options.methods):
        rows = [scored(task, method, number, options) for number in OBSERVATIONS]
        print(f"{task}, {method}: {'; '.join(map(with_range, np.transpose(rows)))}", flush=True)


def scored(task, method, number, options):
    """Each observation has a seed of its own, for the simulations and for the training."""
    folder, seed = options.folder / task / f"num_observation_{number}", options.seed + number
    observation, reference = (
        np.loadtxt(folder / name, delimiter=",", skiprows=1)
        for name in ("observation.csv", "reference_posterior_samples.csv.bz2")
    )
    train = train_sbi if method == "sbi" else train_backfold
    draw, training = timed(train, method, task, *simulations(task, SIMULATIONS, seed), seed)
    draws, drawing = timed(draw, observation, DRAWS)
    truths, fresh = simulations(task, FRESH, FRESH_SEED + seed)
    low, high = np.quantile([draw(y, FEW_DRAWS) for y in fresh], [0.05, 0.95], axis=1)
    return c2st(reference, draws), 100 * np.mean((low <= truths) & (truths <= high)), training, drawing


def calibration(options):
    print("problem, method: calibration error (worst parameter); 68% width over the prior's; re-simulation MSE; CPU s")
    for name in options.problems:
        problem, noise = bf.problems.get(name), ARM_NOISE if name == "arm" else 0
        x, y = problem.sample(TEST_RUNS, seed=options.seed + 1)
        y = np.random.default_rng(options.seed).normal(y, noise)
        runs = problem.sample(SIMULATIONS, seed=options.seed)
        preparation, shared = timed(prepare, *runs, Declared(noise=noise))
        for method in options.methods:
            model, cpu = timed(preparation.fit, NETWORKS_ALONE.get(method) or as_method(method))
            found = diagnose(model, x, y, n=100, refine=0, simulator=problem)
            print(
                f"{name}, {method}: {found.calibration_error:.2%} ({found.calibration_errors.max():.2%}); "
                f"{np.mean(found.widths / found.prior_widths):.2f}; {found.resimulation_error:.3g}; "
                f"{cpu:.0f} + {shared:.0f} for the forward model",
                flush=True,
            )
    print(f"Exact posteriors would show a calibration error of about {found.chance_error:.2%}.")


def mixture(options):
    problem = bf.problems.get("gaussian-mixture")
    model = bf.fit(*problem.sample(SIMULATIONS, seed=options.seed), "inn", categorical=["y1"])
    labels = np.unique(problem.labels)
    for label, draws in zip(labels, model.sample(labels, DRAWS).x, strict=True):
        nearest = problem.component(draws)
        # Four widths hold all but 0.03% of a true component.
        inside = np.linalg.norm(draws - problem.centres[nearest], axis=1) < 4 * problem.width
        shares = np.bincount(nearest[inside], minlength=8)[problem.labels == label] / DRAWS
        print(f"label {label}: {shares.sum():.1%} in its modes; shares {', '.join(f'{s:.1%}' for s in shares)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parts = parser.add_subparsers(required=True)
    first, second, third = (parts.add_parser(name) for name in ("c2st", "calibration", "mixture"))
    first.add_argument("folder", type=Path)
    first.add_argument("--tasks", nargs="+", choices=list(TASKS), default=list(TASKS))
    first.add_argument("--methods", nargs="+", default=["cinn"])
    second.add_argument("--problems", nargs="+", choices=["tissue", "arm"], default=["tissue", "arm"])
    second.add_argument("--methods", nargs="+", default=["cinn", "mdn", "inn", "cvae"])
    for part, run in ((first, accuracy), (second, calibration), (third, mixture)):
        part.add_argument("--seed", type=int, default=0, help="of the simulations")
        part.set_defaults(run=run)
    options = parser.parse_args()
    torch.set_num_threads(1)
    with quiet():
        options.run(options)


if __name__ == "__main__":
    main()
