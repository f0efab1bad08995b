"""backfold simulate"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from backfold.cli.options import Folder, ParametersFile, SameSimulator, Scheduler, TimeLimit, WorkerCount


def simulate(
    problem: str,
    /,
    *,
    n: Annotated[int, Parameter(name=("--runs", "-n"))],
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    parameters: ParametersFile = None,
    folder: Folder = None,
    seed: int = 0,
    workers: WorkerCount = 1,
    scheduler: Scheduler = None,
    time_limit: TimeLimit = None,
    retry_failed: bool = False,
    same_simulator: SameSimulator = False,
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
    seed
        Decides the points and the noise.
    retry_failed
        Run the failed runs again.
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
