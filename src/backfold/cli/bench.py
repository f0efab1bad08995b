"""backfold bench"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from backfold.cli.options import Scheduler, WorkerCount
from backfold.cli.values import as_effort, words


def bench(
    *problems: str,
    methods: Annotated[tuple[str, ...], Parameter(consume_multiple=True, json_list=False, show_default=False)] = (),
    output: Annotated[Path, Parameter(alias="-o")] = Path("bench"),
    folder: Path | None = None,
    seeds: int = 1,
    effort: str | None = None,
    quick: bool = False,
    skip_sweeps: bool = False,
    epochs: int = 500,
    device: str | None = None,
    workers: WorkerCount = 1,
    scheduler: Scheduler = None,
) -> None:
    """Repeat the study of the Mixture Manifold Networks paper.

    Parameters
    ----------
    problems
        Built-in problems; else sine, arm, Meta-Material (neural with --folder, else dipole) and shell.
    methods
        Any of mdn, inn, cinn, cvae, tandem, ga, na and mmn; else all. mmn-paper and tandem-paper have the
        paper's networks and training.
    output
        The folder for the results, tables and figures. The same command continues an unfinished study.
    folder
        The networks of metamaterial-neural.
    seeds
        How many times to repeat everything, on new runs and targets.
    effort
        quick, normal (the default), thorough, or a multiple of the normal training time.
    quick
        Quick effort, 5,000 runs and 200 targets, and just sine and arm unless problems are named.
    skip_sweeps
        Leave out the sweeps over MMN's manifolds and generated points.
    epochs
        For mmn-paper and tandem-paper.
    device
        cpu or cuda, for training; a GPU is used where there is one.
    """
    from backfold.data.files import atomic
    from backfold.notes import note
    from backfold.reports.study import save_figures
    from backfold.simulation import Workers
    from backfold.studies.bench import Study, markdown, run_study

    factor = None if effort is None else as_effort(effort)
    study = Study(words(*problems), words(*methods), seeds, factor, quick, not skip_sweeps, epochs, folder)
    results = run_study(study, output, Workers(workers, scheduler), device)
    tables = markdown(results)
    with atomic(output / "tables.md") as scratch:
        scratch.write_text(tables)
    save_figures(results, output)
    print(tables, end="")
    note(f"Saved the results, tables and figures in {output}.")
