"""backfold simulate"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from backfold.cli.workers import SchedulerOption, WorkersOption


def simulate(
    problem: str,
    /,
    *,
    n: Annotated[int, Parameter(name=("--runs", "-n"))],
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    parameters: Path | None = None,
    folder: Path | None = None,
    seed: int = 0,
    workers: WorkersOption = 1,
    scheduler: SchedulerOption = None,
    time_limit: float | None = None,
    retry_failed: bool = False,
    same_simulator: bool = False,
) -> None:
    """Run a simulator over its parameters and write the table of runs.

    Parameters
    ----------
    problem
        A built-in name, file.py:function, or a TOML file that describes a function or a program.
    n
        The number of runs. A larger number extends an earlier table.
    output
        The table to write. Runs are saved beside it as they finish, and the same command continues.
    parameters
        The TOML file with a function's parameters, if it is not file.toml beside file.py.
    folder
        The files of a built-in problem that needs some.
    seed
        Decides the points and the noise.
    time_limit
        Seconds after which a run is stopped and counts as failed.
    retry_failed
        Run the failed runs again.
    same_simulator
        Continue although the simulator's code has changed, because its results have not.
    """
    from backfold import simulation
    from backfold.data.tables.write import write_table

    table = simulation.simulate(
        simulation.load_problem(problem, parameters, folder=folder),
        n,
        output,
        seed=seed,
        workers=workers,
        scheduler=scheduler,
        time_limit=time_limit,
        retry_failed=retry_failed,
        same_simulator=same_simulator,
    )
    if output is None:
        write_table(table, None)
