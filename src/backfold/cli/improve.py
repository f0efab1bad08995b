"""backfold improve"""

from pathlib import Path

from backfold.cli.options import (
    NO_DEMANDS,
    Demands,
    Folder,
    ModelFile,
    Output,
    ParametersFile,
    QuerySeed,
    Reading,
    Repeated,
    SameSimulator,
    Scheduler,
    TimeLimit,
    WorkerCount,
)
from backfold.cli.values import require_apart, rows_to_answer
from backfold.data.tables.layout import AUTOMATIC


def improve(
    model: ModelFile,
    targets: Path | None = None,
    /,
    *,
    simulator: str,
    budget: int = 30,
    output: Output = None,
    runs: Path | None = None,
    history: Path | None = None,
    plot: Path | None = None,
    save_model: Path | None = None,
    good_enough: float | None = None,
    target: Repeated = (),
    demands: Demands = NO_DEMANDS,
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
    """Improve designs with a few runs of the true simulator.

    Parameters
    ----------
    targets
        A table with one target per row, as for `solve`.
    simulator
        A built-in name, file.py:function or TOML file.
    budget
        The most simulator calls for each target. A larger budget continues an earlier search.
    runs
        The table that keeps every run; else NAME.runs.csv, after the output or the model. The same command continues.
    history
        A table of every call: its target, design and true error.
    plot
        A figure of the true error against calls (.png, .pdf, .svg).
    save_model
        A file for the model after it has learned from the runs.
    good_enough
        The mean squared error at which a target stops; else a miss of 0.01% of y's spread.
    target
        NAME=VALUE, 'NAME>=VALUE' or NAME=LOW..HIGH, in place of a file.
    retry_failed
        Give the calls of failed runs back to their targets.
    """
    from backfold.data.files import check_output
    from backfold.data.tables.write import check_table_output, write_table
    from backfold.simulation import load_problem
    from backfold.simulation.run_table import companions

    runs = runs or (output.parent / f"{output.stem}.runs.csv" if output else Path(f"{model.stem}.runs.csv"))
    inputs = [model, targets, parameters]
    for table in (output, runs, history):
        check_table_output(table, inputs)
    check_output(save_model, inputs)
    if plot is not None:
        from backfold.reports.improvement import plot_improvement
        from backfold.reports.saving import check_figure_output

        check_figure_output(plot, inputs)
    require_apart(runs, *companions(runs), output, history, plot, save_model)

    from backfold import optimization
    from backfold.model.model import load

    fitted = load(model)
    result = optimization.improve(
        fitted,
        rows_to_answer(targets, target, "--target", layout, ranges=True, expected=fitted.y_names),
        load_problem(simulator, parameters, folder=folder),
        budget,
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
    write_table(result.to_frame(), output)
    if history is not None:
        write_table(result.history, history)
    if plot is not None:
        plot_improvement({"improve": result.errors}, plot)
    if save_model is not None:
        result.model.save(save_model)
