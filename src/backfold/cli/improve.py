"""backfold improve"""

from pathlib import Path

from backfold.cli.optimize import NO_RESULTS, Results
from backfold.cli.options import (
    NO_DEMANDS,
    Demands,
    Folder,
    ModelFile,
    ParametersFile,
    QuerySeed,
    Reading,
    SameSimulator,
    Scheduler,
    TimeLimit,
    WorkerCount,
)
from backfold.cli.suggest import NO_GOAL, Goal
from backfold.data.tables.layout import AUTOMATIC


def improve(
    model: ModelFile,
    targets: Path | None = None,
    /,
    *,
    simulator: str,
    budget: int = 30,
    good_enough: float | None = None,
    goal: Goal = NO_GOAL,
    demands: Demands = NO_DEMANDS,
    results: Results = NO_RESULTS,
    parameters: ParametersFile = None,
    folder: Folder = None,
    seed: QuerySeed = 0,
    workers: WorkerCount = 1,
    scheduler: Scheduler = None,
    time_limit: TimeLimit = None,
    retry_failed: bool = False,
    same_simulator: SameSimulator = False,
    layout: Reading = AUTOMATIC,
) -> None:
    """Improve a model's designs with a few runs of the true simulator.

    Parameters
    ----------
    targets
        A table with one target per row, as for `solve`.
    simulator
        A built-in name, file.py:function or TOML file.
    budget
        The most simulator calls for each target. A larger budget continues an earlier search.
    good_enough
        The mean squared error at which a target stops; else a miss of 0.01% of y's spread.
    retry_failed
        Give the calls of failed runs back to their targets.
    """
    runs = results.checked(model.stem, [model, targets, parameters])

    from backfold import optimization
    from backfold.model.model import load
    from backfold.simulation import load_problem

    fitted = load(model)
    result = optimization.improve(
        fitted,
        **goal.arguments(targets, layout, fitted.y_names),
        simulator=load_problem(simulator, parameters, folder=folder),
        budget=budget,
        runs=runs,
        good_enough=good_enough,
        **demands.arguments(),
        seed=seed,
        workers=workers,
        scheduler=scheduler,
        time_limit=time_limit,
        retry_failed=retry_failed,
        same_simulator=same_simulator,
    )
    results.write(result)
