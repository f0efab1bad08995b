"""One cell: train a method, and score its designs for fresh targets on the true simulator."""

from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from backfold.data.arrays import Array
from backfold.model.model import Model
from backfold.notes import quiet
from backfold.problems import Problem
from backfold.search.goal import Goal
from backfold.search.query import Query
from backfold.search.solver import DEFAULT_STEPS
from backfold.studies.bench.plan import SWEEP_EFFORT, Cell, Trial
from backfold.studies.bench.published import ERRORS
from backfold.studies.bench.results import Result, Score, timed
from backfold.studies.bench.shared import Shared

PROPOSALS = (1, 3, 6, 12)
TRACED_TARGETS = 120


def run_cell(device: str, work: tuple[Trial, Shared, Cell]) -> Result:
    trial, shared, cell = work
    effort = trial.effort * (SWEEP_EFFORT if cell.sweep else 1)
    preparation = shared.preparation(effort, device)
    _, targets = trial.problem.sample(trial.targets, seed=2 * trial.seed + 1)
    is_main = cell.name == "mmn" and not cell.sweep
    questions = [(proposals, False) for proposals in ((1,) if cell.sweep else PROPOSALS)]
    questions += [(proposals, True) for proposals in ERRORS if is_main]
    with quiet():
        model, training = timed(lambda: preparation.fit(cell.method))
        model.solve(targets[:1], refine=0)  # the first call sets up what later ones reuse
        scores = [score(model, trial.problem, targets, proposals, refined) for proposals, refined in questions]
    can_be_drawn = (model.x_space.width, model.y_space.width) == (2, 1) and not trial.problem.noisy
    return Result(
        problem=trial.problem.name,
        method=cell.name,
        sweep=cell.sweep,
        value=cell.value,
        seed=trial.seed,
        rows=trial.rows,
        targets=trial.targets,
        effort=effort,
        settings=asdict(model.method),
        forward_mse=model.quality.forward_mse,
        forward_training=shared.seconds,
        training=training,
        scores=scores,
        manifolds=trace_manifolds(model, targets) if is_main and can_be_drawn else None,
    )


def score(model: Model, problem: Problem, targets: Array, proposals: int, refined: bool) -> Score:
    """Each number of proposals is a call of its own: the first of T sorted draws is better than one draw."""
    steps = DEFAULT_STEPS if refined else 0
    designs, seconds = timed(lambda: model.solve(targets, proposals, refine=steps, seed=model.seed))
    # A method with fewer designs than proposals repeats them; each is simulated once.
    distinct, index = np.unique(designs.x.reshape(-1, designs.x.shape[-1]), axis=0, return_inverse=True)
    y = problem.simulate(distinct, seed=model.seed)[index.reshape(len(targets), proposals)]
    errors = np.square(y - targets[:, None]).mean(-1).min(1)
    return Score(proposals, refined, float(errors.mean()), float(np.median(errors)), seconds)


def trace_manifolds(model: Model, targets: Array) -> dict[str, Any]:
    """Every manifold's design x as the one output y sweeps the targets' range, and which manifold is `chosen`."""
    y = np.linspace(targets.min(), targets.max(), TRACED_TARGETS)
    query = Query(Goal.exactly(torch.from_numpy(model.y_space.encode(y[:, None])).float()), model.setting())
    x = query.setting.region.settle(model.inverse.propose(query, 1))
    designs = model.x_space.decode(x.numpy()).round(4)
    return {"y": y.round(4).tolist(), "x": designs.tolist(), "chosen": query.screen(x)[1].argmin(0).tolist()}
