"""backfold optimize"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from backfold.cli.options import (
    NO_DEMANDS,
    Demands,
    Folder,
    Output,
    ParametersFile,
    QuerySeed,
    Reading,
    SameSimulator,
    Scheduler,
    TimeLimit,
    WorkerCount,
)
from backfold.cli.suggest import NO_GOAL, Goal
from backfold.cli.values import require_apart, words
from backfold.data.tables.layout import AUTOMATIC

if TYPE_CHECKING:
    from backfold.optimization import Improvement


@Parameter(name="*", group="Results")
@dataclass(frozen=True)
class Results:
    """The files that a search writes.

    Parameters
    ----------
    runs
        The table that keeps every run; else NAME.runs.csv, after any output. The same command continues.
    history
        A table of every call: its target, design and true error.
    plot
        A figure of the true error, or of the objective, against calls (.png, .pdf, .svg).
    save_model
        A file for a model that has learned from the runs.
    """

    output: Output = None
    runs: Path | None = None
    history: Path | None = None
    plot: Path | None = None
    save_model: Path | None = None

    def checked(self, name: str, inputs: Sequence[Path | None]) -> Path:
        """The table of runs, once it is known that every file can be written."""
        from backfold.data.files import check_output
        from backfold.data.tables.write import check_table_output
        from backfold.simulation.run_table import companions

        output = self.output
        runs = self.runs or (output.parent / f"{output.stem}.runs.csv" if output else Path(f"{name}.runs.csv"))
        for table in (output, runs, self.history):
            check_table_output(table, inputs)
        check_output(self.save_model, inputs)
        if self.plot is not None:
            from backfold.reports.saving import check_figure_output

            check_figure_output(self.plot, inputs)
        require_apart(runs, *companions(runs), output, self.history, self.plot, self.save_model)
        return runs

    def write(self, result: Improvement) -> None:
        from backfold.data.tables.write import write_table

        write_table(result.to_frame(), self.output)
        if self.history is not None:
            write_table(result.history, self.history)
        if self.plot is not None:
            from backfold.reports.improvement import plot_search

            plot_search(result, self.plot)
        if self.save_model is not None:
            result.model.save(self.save_model)


NO_RESULTS = Results()


def optimize(
    simulator: str,
    targets: Path | None = None,
    /,
    *,
    budget: int = 60,
    good_enough: float | None = None,
    goal: Goal = NO_GOAL,
    demands: Demands = NO_DEMANDS,
    results: Results = NO_RESULTS,
    start: Path | None = None,
    outputs: Annotated[str | None, Parameter(name="-y")] = None,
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
    """Find a design with few runs of a simulator, and without a model.

    Parameters
    ----------
    simulator
        A built-in name, file.py:function or TOML file. Without a TOML file, --bounds gives a function's parameters.
    targets
        A table with one target per row, as for `solve`.
    budget
        The most simulator calls for each target. A larger budget continues an earlier search.
    good_enough
        The mean squared error at which a target stops; else a miss of 0.01% of y's spread.
    start
        A table of runs of this simulator to start from.
    outputs
        Names for the numbers that a function returns, separated by commas.
    retry_failed
        Give the calls of failed runs back to their targets.
    """
    runs = results.checked(Path(simulator.partition(".py:")[0]).stem, [targets, start, parameters])

    from backfold import optimization
    from backfold.data.tables.runs import read_runs
    from backfold.optimization.optimize import problem_of
    from backfold.simulation import load_problem

    arguments, names = demands.arguments(), words(outputs) if outputs else None
    if parameters or folder:
        problem = load_problem(simulator, parameters, outputs=names, folder=folder)
    else:
        problem, arguments["bounds"] = problem_of(simulator, arguments["bounds"] or None, names)
    if start is not None:
        arguments["x"], arguments["y"] = read_runs(start, ",".join(problem.x_names), layout=layout)
    result = optimization.optimize(
        problem,
        **goal.arguments(targets, layout, problem.y_names),
        budget=budget,
        runs=runs,
        good_enough=good_enough,
        **arguments,
        seed=seed,
        workers=workers,
        scheduler=scheduler,
        time_limit=time_limit,
        retry_failed=retry_failed,
        same_simulator=same_simulator,
    )
    results.write(result)
