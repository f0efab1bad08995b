"""The loop: every open target asks for one design, the simulator runs them all, and each learns from its run."""

import hashlib
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.data.files import PathLike
from backfold.errors import InputError, listing, require_count, require_positive
from backfold.learning.networks import to_arrays
from backfold.learning.runtime import threads
from backfold.model.model import Model
from backfold.model.simulator import Simulator
from backfold.notes import note
from backfold.optimization.aim import Aim
from backfold.optimization.ledger import MOST_CALLS, Ledger, Run, design_key, first_number
from backfold.optimization.result import Improvement
from backfold.optimization.search import Search
from backfold.search.query import Query
from backfold.search.region import Region
from backfold.search.solver import Solver
from backfold.search.targets import Targets, read_targets
from backfold.simulation import Evaluator, Journal, Workers
from backfold.simulation.run_table import RunFiles, run_table
from backfold.spaces.space import Space, as_choice

OTHER_PROPOSALS = 8
HOPELESS = 20  # failed runs without a success, over at least three calls, that show a broken simulator
MOST_CELLS = 100_000_000
SECONDS_BETWEEN_NOTES = 5


def improve(
    model: Model,
    targets: Any,
    simulator: Any,
    budget: int = 30,
    *,
    runs: PathLike | None = None,
    good_enough: float | None = None,
    weights: Any = None,
    fixed: Any = None,
    bounds: Any = None,
    constraints: str | Sequence[str] | None = None,
    seed: int = 0,
    workers: int = 1,
    scheduler: str | None = None,
    time_limit: float | None = None,
    retry_failed: bool = False,
    same_simulator: bool = False,
) -> Improvement:
    """The best design for each target that at most `budget` calls of the true simulator can find.

    Parameters
    ----------
    targets, weights, fixed, bounds, constraints
        As for `Model.solve`.
    simulator
        A problem, its name or file, or a function of the model's parameters.
    budget
        The most calls for each target.
    runs
        A table to write all runs to. Each is saved beside it as it finishes, so that the same call continues.
    good_enough
        The mean squared error, in y's units, at which a target stops. By default it stops when every range holds
        and the miss is below 0.01% of y's spread.
    seed, workers, scheduler, time_limit, retry_failed, same_simulator
        As for `simulate`.

    >>> improve(model, {"cie_x": 0.3, "cie_y": 0.5}, "solver.toml", budget=20, runs="more.csv").designs
    """
    if not isinstance(model, Model):
        raise InputError(f"improve needs a model from fit or load, not a {type(model).__name__}.")
    require_count("budget", budget)
    if good_enough is not None:
        require_positive("good_enough", good_enough)
    wanted = read_targets(targets, model.language)
    if others := [*wanted.settings, *(formula.text for formula in wanted.formulas)]:
        raise InputError(
            f"improve takes targets on outputs only; leave out {listing(others)}, or fix a parameter with fixed."
        )
    if budget > (most := min(MOST_CALLS, MOST_CELLS // (len(wanted) * (model.x_space.width + model.y_space.width)))):
        raise InputError(f"The budget can be at most {most:,} for {len(wanted):,} such targets; ask for less.")
    truth = Simulator.bind(simulator, model.x_space, model.y_space)
    evaluator = Evaluator(truth.problem, seed, Workers(workers, scheduler), time_limit)
    files = None if runs is None else RunFiles(Path(runs))

    setting = model.setting(fixed, bounds, constraints, seed)
    first = model.solve(wanted, weights=weights, fixed=fixed, bounds=bounds, constraints=constraints, seed=seed)
    goal = first.question.specification.goal(wanted)
    solver = Solver(model.inverse.propose, OTHER_PROPOSALS)
    identity = _identity(model)
    numbers: list[int] = []
    starters: dict[int, Callable[[Array], Search]] = {}  # equal targets share one search
    searches: dict[int, Search] = {}
    for row, design in enumerate(first.x[:, 0]):
        target, shares = wanted[row : row + 1], goal.weights[row].double().numpy()
        numbers.append(first_number((identity, _question(target, shares, setting.region))))
        aim = Aim.of(target, shares, model.y_space, good_enough)
        starters[numbers[-1]] = partial(Search, aim, Query(goal[row : row + 1], setting), solver)
        searches.setdefault(numbers[-1], starters[numbers[-1]](design))

    with ExitStack() as stack:
        journal = None
        if files is not None:
            journal = stack.enter_context(Journal(files.journal, truth.problem, seed, same_simulator))
            journal.retry_failed = retry_failed
            files.require_ours(journal)
        ledger = Ledger(truth, stack.enter_context(closing(evaluator)), journal)

        def keep_runs() -> pd.DataFrame:
            table = run_table(truth.problem, ledger.runs, model.y_names)
            if files is not None and journal is not None:
                files.write(table, truth.problem, journal)
            return table

        try:
            with closing(evaluator):
                if earlier := _allowed(ledger.before(searches), setting.region):
                    _take_up(earlier, searches, starters, ledger, model.y_space)
                _run_rounds(searches, ledger, budget)
        except KeyboardInterrupt:
            if journal is not None and not journal.runs.failed.all():
                keep_runs()
                note("Repeat the command to continue.")
            raise
        result = Improvement.of(model, first, [searches[number] for number in numbers], keep_runs())
    note(f"{result.summary()} {ledger.paid:,} calls were new.")
    return result


def _take_up(
    earlier: Sequence[Run],
    searches: dict[int, Search],
    starters: Mapping[int, Callable[[Array], Search]],
    ledger: Ledger,
    y_space: Space,
) -> None:
    """Try the model's designs, and let each search go on from its best earlier run where that is better."""
    y = y_space.encode(np.array([run.y for run in earlier]))
    best = {
        first: int(np.nan_to_num(search.aim.miss(y) ** 2 @ search.aim.weights, nan=np.inf).argmin())
        for first, search in searches.items()
    }
    unmet = {first: search for first, search in searches.items() if not search.aim.is_met(y[best[first]])}
    for first, run in ledger.run({first: x for first in unmet if (x := unmet[first].ask()) is not None}).items():
        searches[first].tell(run)
    for first, row in best.items():
        tried = searches[first]
        if first not in unmet or (not tried.is_met and tried.aim.misfit(y[row]) < tried.points[0].misfit):
            searches[first] = starters[first](earlier[row].x)
            searches[first].ask()
            for run in (*tried.runs, earlier[row]):
                searches[first].tell(run)


def _allowed(runs: Sequence[Run], region: Region) -> list[Run]:
    """The runs that keep to the bounds, steps, choices and constraints."""
    space = region.space
    labelled = [(index, column.choices) for index, column in enumerate(space.columns) if column.choices]
    if not (runs := [run for run in runs if all(as_choice(run.x[index]) in known for index, known in labelled)]):
        return []
    x = space.encode(np.array([run.x for run in runs]))
    allowed = abs(x - space.encode(space.decode(x))).max(axis=1) < 1e-12
    allowed &= ~x[:, region.banned].any(axis=1)
    if region.constraints:
        excess = np.vstack([region.linearise(block)[0] for block in np.array_split(x, 1 + len(x) // 256)])
        allowed &= ~region.broken(excess).any(axis=1)
    return list(compress(runs, allowed))


def _run_rounds(searches: dict[int, Search], ledger: Ledger, budget: int) -> None:
    """`searches` are keyed by the number of their first run."""
    noted, waiting = time.monotonic(), searches
    for call in range(budget):
        with threads(1):
            asked = {first: search.ask() for first, search in waiting.items() if len(search.runs) < budget}
        designs = {first + len(searches[first].runs): x for first, x in asked.items() if x is not None}
        waiting = {first: searches[first] for first, x in asked.items() if x is not None}
        if not waiting or (call >= 3 and ledger.paid >= HOPELESS and not ledger.has_worked):
            return
        for number, run in ledger.run(designs).items():
            waiting[number - number % MOST_CALLS].tell(run)
        if time.monotonic() > noted + SECONDS_BETWEEN_NOTES:
            noted, met = time.monotonic(), sum(search.is_met for search in searches.values())
            error = np.median([search.errors[search.best] for search in searches.values()])
            note(
                f"Call {call + 1} of {budget}: median true error {error:.3g}; {met:,} of {len(searches):,} targets met."
            )


def _identity(model: Model) -> str:
    """The same for a model and for its file, and another after a new fit."""
    digest = hashlib.blake2b(model.y_space.centre.tobytes() + model.y_space.scale.tobytes())
    for network in (model.surrogate, model.inverse):
        for weights in to_arrays(network).values():
            digest.update(weights.tobytes())
    return digest.hexdigest()


def _question(target: Targets, weights: Array, region: Region) -> object:
    """All that makes one target's search differ from another's, as plain values."""
    limits = region.space.limits.tolist(), [column.step and float(column.step) for column in region.space.columns]
    rules = region.banned.tolist(), sorted(constraint.text for constraint in region.constraints)
    return design_key(target.low[0]), design_key(target.high[0]), [f"{w:.3g}" for w in weights], limits, rules
