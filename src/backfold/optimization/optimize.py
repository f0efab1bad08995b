"""The loop around a simulator: `optimize` starts it from nothing or from a table, and `improve` from a fitted model."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.files import PathLike
from backfold.data.inputs import aligned, as_interval, as_table, by_column
from backfold.data.parameter import Parameter
from backfold.errors import InputError, require_count, require_positive
from backfold.learning.defaults import default_torch
from backfold.learning.networks import to_arrays
from backfold.model.model import Model
from backfold.model.simulator import Simulator
from backfold.notes import note, quiet, warn
from backfold.optimization.brief import Brief, Formulas
from backfold.optimization.draft import space_within
from backfold.optimization.evidence import Evidence
from backfold.optimization.loop import Loop
from backfold.optimization.numbering import MOST_CALLS
from backfold.optimization.result import Improvement
from backfold.optimization.table import parameter_values, parameters_within
from backfold.optimization.update import fitted, updated
from backfold.problems import Problem
from backfold.simulation import Evaluator, Journal, Runs, Workers, load_problem
from backfold.simulation.description import Outputs, numbered_outputs
from backfold.simulation.run_table import RunFiles, run_table
from backfold.simulation.runs import BLANK

MOST_CELLS = 100_000_000


@default_torch()
def optimize(
    simulator: Any,
    targets: Any = None,
    *,
    bounds: Any = None,
    budget: int = 60,
    maximize: Formulas = None,
    minimize: Formulas = None,
    constraints: Formulas = None,
    fixed: Any = None,
    weights: Any = None,
    outputs: Outputs | None = None,
    x: Any = None,
    y: Any = None,
    runs: PathLike | None = None,
    good_enough: float | None = None,
    seed: int = 0,
    workers: int = 1,
    scheduler: str | None = None,
    time_limit: float | None = None,
    retry_failed: bool = False,
    same_simulator: bool = False,
) -> Improvement:
    """The best design for each target that at most `budget` calls of a simulator can find. It needs no model.

    Parameters
    ----------
    simulator
        A function, or a problem, its name or its file.
    targets, maximize, minimize, constraints, fixed, weights
        As for `Model.solve`.
    bounds
        A function's parameters, as for `simulate`: {"gap": (160, 320), "metal": ["Ag", "Au"]}. They narrow a problem's.
    budget
        The most calls for each target.
    outputs
        The names of the numbers that a function returns; else the keys of its dict, or y1, y2, ...
    x, y
        Runs of the same simulator that have been made already.
    runs
        A table to write all runs to. Each is saved beside it as it finishes, so that the same call continues.
    good_enough
        The mean squared error, in y's units, at which a target stops. By default it stops when every range holds
        and the miss is below 0.01% of y's spread. With an objective, the whole budget is spent.
    seed, workers, scheduler, time_limit, retry_failed, same_simulator
        As for `simulate`.

    >>> optimize(wing, {"moment": ">=-0.08"}, maximize="lift / drag", bounds={"camber": (0, 0.1)}).designs
    """
    if isinstance(simulator, Model):
        raise InputError("optimize takes a simulator; to start from a fitted model, use improve.")
    problem, bounds = problem_of(simulator, bounds, outputs)
    brief = Brief(targets, maximize, minimize, weights, fixed, bounds, constraints, seed)
    _require_settings(brief, budget, good_enough)
    x_space = space_within(_bounded(problem, by_column(bounds, problem.x_names, "bounds")), {})
    if not brief.has_goal(x_space):
        raise InputError("There is nothing to optimize; give targets, or something to maximize or minimize.")
    evidence = Evidence(brief, x_space, good_enough=good_enough)
    evidence.first_runs = min(evidence.first_runs, max(budget // 2, 1))
    if problem.y_names:
        evidence.name_outputs(tuple(map(Parameter, problem.y_names)))
    _require_room(evidence, budget)
    truth = Simulator(problem, list(range(len(problem.parameters))), [])
    loop = Loop(evidence, truth, Evaluator(problem, seed, Workers(workers, scheduler), time_limit), budget)
    if x is not None or y is not None:
        loop.enter(_given(problem, x, y))
    table = _run(loop, runs, retry_failed, same_simulator)
    return _ended(loop, table, partial(fitted, table, x_space.columns, seed))


@default_torch()
def improve(
    model: Model,
    targets: Any,
    simulator: Any,
    budget: int = 30,
    *,
    maximize: Formulas = None,
    minimize: Formulas = None,
    runs: PathLike | None = None,
    good_enough: float | None = None,
    weights: Any = None,
    fixed: Any = None,
    bounds: Any = None,
    constraints: Formulas = None,
    seed: int = 0,
    workers: int = 1,
    scheduler: str | None = None,
    time_limit: float | None = None,
    retry_failed: bool = False,
    same_simulator: bool = False,
) -> Improvement:
    """`optimize`, started from a fitted model and its designs.

    Parameters
    ----------
    targets, maximize, minimize, weights, fixed, bounds, constraints
        As for `Model.solve`. With an objective, the targets may be None.
    simulator
        A problem, its name or file, or a function of the model's parameters.
    budget, runs, good_enough, seed, workers, scheduler, time_limit, retry_failed, same_simulator
        As for `optimize`.

    >>> improve(model, {"cie_x": 0.3, "cie_y": 0.5}, "solver.toml", budget=20, runs="more.csv").designs
    """
    if not isinstance(model, Model):
        raise InputError(f"improve needs a model from fit or load, not a {type(model).__name__}.")
    brief = Brief(targets, maximize, minimize, weights, fixed, bounds, constraints, seed)
    _require_settings(brief, budget, good_enough)
    evidence = Evidence(brief, model.x_space, model, good_enough=good_enough)
    _require_room(evidence, budget)
    truth = Simulator.bind(simulator, model.x_space, model.y_space)
    loop = Loop(evidence, truth, Evaluator(truth.problem, seed, Workers(workers, scheduler), time_limit), budget)
    loop.identity = _identity(model)
    loop.may_be_noisy = model.quality.is_noisy or truth.problem.noisy or getattr(truth.problem, "takes_rng", False)
    with quiet():  # reading the question has said all that there is to say
        loop.first = model.solve(**vars(brief)).x[:, 0]
    table = _run(loop, runs, retry_failed, same_simulator)
    return _ended(loop, table, partial(updated, model, evidence.rows[evidence.worked]))


def problem_of(simulator: Any, bounds: Any, outputs: Outputs | None) -> tuple[Problem, Any]:
    """The simulator as a problem, and the bounds that are left to narrow it. A bare function takes them as its own."""
    script, is_script, _ = simulator.partition(".py:") if isinstance(simulator, str) else ("", "", "")
    is_function = callable(simulator) and not isinstance(simulator, type)
    if not (is_function or (is_script and not Path(f"{script}.toml").exists())):
        return load_problem(simulator, outputs=outputs), bounds
    if bounds is None:
        raise InputError('A function needs its parameters, as in bounds={"gap": (160, 320)} or --bounds gap=160..320.')
    return load_problem(simulator, parameters_within(bounds), outputs=outputs), None


def _require_settings(brief: Brief, budget: int, good_enough: float | None) -> None:
    require_count("budget", budget)
    require_count("seed", brief.seed, least=0)
    if good_enough is not None:
        require_positive("good_enough", good_enough)
        if brief.has_objective:
            raise InputError("good_enough is for targets; with an objective, the budget says when to stop.")


def _require_room(evidence: Evidence, budget: int) -> None:
    count = len(evidence.question.targets) if evidence.has_question else 1
    if budget > (most := min(MOST_CALLS, MOST_CELLS // (count * (evidence.x_space.width + len(evidence.outputs))))):
        raise InputError(f"The budget can be at most {most:,} for {count:,} such targets; ask for less.")


def _run(loop: Loop, runs: PathLike | None, retry_failed: bool, same_simulator: bool) -> pd.DataFrame:
    """Run the loop on from its journal, if it has one, and return the table of all runs."""
    problem, files = loop.simulator.problem, None if runs is None else RunFiles(Path(runs))
    given = list(loop.parts)

    def keep_runs() -> pd.DataFrame:
        found = loop.parts if loop.journal is None else [*given, loop.journal.runs.latest(in_order=False)]
        names = tuple(column.name for column in loop.evidence.outputs)
        table = run_table(problem, Runs.join(found), names)
        if files is not None and loop.journal is not None:
            files.write(table, problem, loop.journal)
        return table

    with ExitStack() as stack:
        stack.enter_context(closing(loop.evaluator))
        if files is not None:
            loop.journal = stack.enter_context(
                Journal(files.journal, problem, loop.evidence.brief.seed, same_simulator)
            )
            files.require_ours(loop.journal)
            loop.evaluator.confirm(loop.journal)
            earlier = loop.journal.runs.latest(in_order=False)
            if len(earlier := earlier[~(earlier.failed & (retry_failed or earlier.failed.all()))]):
                loop.enter(earlier)
        try:
            with closing(loop.evaluator):
                loop.run()
        except KeyboardInterrupt:
            if loop.journal is not None and not loop.journal.runs.failed.all():
                keep_runs()
                note("Repeat the command to continue.")
            raise
        return keep_runs()


def _ended(loop: Loop, table: pd.DataFrame, learn: Callable[[], Model]) -> Improvement:
    result = Improvement.of(loop, table, learn)
    if loop.evidence.is_noisy:
        warn("A repeated run gave other outputs, so the designs' outputs and errors are estimates from all the runs.")
    note(f"{result.summary()} {loop.paid:,} calls were new.")
    return result


def _bounded(problem: Problem, bounds: dict[str, Any]) -> tuple[Parameter, ...]:
    """The parameters, with the user's bounds wherever they have none of their own."""
    columns = []
    for column in problem.parameters:
        if not column.choices and not np.isfinite(column.high - column.low):
            low, high = as_interval(bounds.get(column.name, (None, None)), f"bounds of {column.name}")
            column = replace(column, low=max(low, column.low), high=min(high, column.high))
            if not np.isfinite(column.high - column.low):
                raise InputError(f"{column.name} has no bounds in {problem.name}; give it some.")
        columns.append(column)
    return tuple(columns)


def _given(problem: Problem, x: Any, y: Any) -> Runs:
    """A user's table as runs. They have no number, since no target paid for them."""
    if x is None or y is None:
        raise InputError("Runs to start from need both x and y.")
    x_table, y_table = as_table(x, "x", len(problem.x_names)), as_table(y, "y")
    names = problem.y_names or y_table.names or numbered_outputs(y_table.values.shape[1])
    designs = parameter_values(problem.parameters, aligned(x_table, problem.x_names, "x"), "x")
    try:
        outputs = aligned(y_table, names, "y").astype(float)
    except ValueError as error:
        raise InputError(f"y must hold numbers, as the simulator's outputs do ({error}).") from None
    if len(designs) != len(outputs):
        raise InputError(f"x has {len(designs)} rows and y {len(outputs)}; give one row per run in both.")
    outputs = np.where(np.isfinite(outputs), outputs, BLANK)
    reasons = np.where(np.isnan(outputs).all(1), "had no outputs in the table", "").astype(object)
    return Runs(np.full(len(designs), -1), designs, outputs, reasons, () if problem.y_names else names)


def _identity(model: Model) -> str:
    """The same for a model and for its file, and another after a new fit."""
    digest = hashlib.blake2b(model.y_space.centre.tobytes() + model.y_space.scale.tobytes())
    for network in (model.surrogate, model.inverse):
        for weights in to_arrays(network).values():
            digest.update(weights.tobytes())
    return digest.hexdigest()
