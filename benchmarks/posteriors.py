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
from pathlib import Path

import numpy as np
import torch
from posterior_tasks import TASKS, simulations

import backfold as bf
from backfold.methods import as_method
from backfold.model.fitting import prepare
from backfold.notes import quiet
from backfold.spaces.dataset import Declared
from backfold.studies.diagnostics import diagnose

SIMULATIONS = DRAWS = 10_000
OBSERVATIONS = (1, 2, 3)
TEST_RUNS = 2000
ARM_NOISE = 0.05
NETWORKS_ALONE = {"cinn": bf.CINN(likelihood=False), "mdn": bf.MDN(likelihood=False)}


def timed(function, *arguments):
    """The result, CPU seconds and wall seconds."""
    cpu, wall = time.process_time(), time.perf_counter()
    return function(*arguments), time.process_time() - cpu, time.perf_counter() - wall


def train_backfold(method, task, x, y):
    """Default settings, and the prior's bounds, which sbi is given too."""
    bound, settings = TASKS[task][2], {"refine": 0} if method.endswith("-unrefined") else {}
    method = method.removesuffix("-unrefined")
    model = bf.fit(x, y, method, bounds=bound and {"*": (-bound, bound)}, device="cpu")
    return lambda observation: model.sample(observation, DRAWS, **settings).x[0]


def train_sbi(method, task, x, y):
    """sbi's spline NPE with its default settings."""
    from sbi.inference import NPE
    from sbi.utils import BoxUniform

    class NoLogs:
        log_dir = None

        def __getattr__(self, name):
            return lambda *arguments, **options: None

    warnings.filterwarnings("ignore", module="nflows")
    torch.manual_seed(0)
    bound = torch.full((x.shape[1],), float(TASKS[task][2] or 10 * x.max()))  # NPE only rejects draws beyond it
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        inference = NPE(BoxUniform(-bound, bound), "nsf", tracker=NoLogs(), show_progress_bars=False)
        inference.append_simulations(torch.tensor(x).float(), torch.tensor(y).float()).train()
        posterior = inference.build_posterior()
    return lambda seen: posterior.sample((DRAWS,), torch.tensor(seen).float(), show_progress_bars=False).numpy()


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

    print("task, method: mean C2ST (each observation); training CPU s / wall s; 10,000 draws CPU ms / wall ms")
    for task in options.tasks:
        x, y = simulations(task, SIMULATIONS, options.seed)
        for method in options.methods:
            draw, cpu, wall = timed(train_sbi if method == "sbi" else train_backfold, method, task, x, y)
            scores, times = [], []
            for number in OBSERVATIONS:
                folder = options.folder / task / f"num_observation_{number}"
                observation, reference = (
                    np.loadtxt(folder / name, delimiter=",", skiprows=1)
                    for name in ("observation.csv", "reference_posterior_samples.csv.bz2")
                )
                repeats = [timed(draw, observation) for _ in range(2)]
                times += [repeat[1:] for repeat in repeats]
                if method not in options.unscored:
                    scores.append(c2st(reference, repeats[0][0]))
            score = f"{np.mean(scores):.3f} ({', '.join(f'{s:.3f}' for s in scores)})" if scores else "not scored"
            draw_cpu, draw_wall = 1000 * np.median(times, axis=0)
            print(f"{task}, {method}: {score}; {cpu:.1f} / {wall:.1f}; {draw_cpu:.1f} / {draw_wall:.1f}", flush=True)


def calibration(options):
    print("problem, method: calibration error (worst parameter); 68% width over the prior's; re-simulation MSE; CPU s")
    for name in options.problems:
        problem, noise = bf.problems.get(name), ARM_NOISE if name == "arm" else 0
        x, y = problem.sample(TEST_RUNS, seed=options.seed + 1)
        y = np.random.default_rng(options.seed).normal(y, noise)
        runs = problem.sample(SIMULATIONS, seed=options.seed)
        preparation, shared, _ = timed(prepare, *runs, Declared(noise=noise))
        for method in options.methods:
            model, cpu, _ = timed(preparation.fit, NETWORKS_ALONE.get(method) or as_method(method))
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
    first.add_argument("--unscored", nargs="+", default=[], help="methods to time only; C2ST takes minutes")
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
