"""Running a study. Each cell is saved as it finishes, so the same call continues where it stopped."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from backfold.data.files import PathLike, check_output
from backfold.errors import InputError
from backfold.learning.hardware import pick_device
from backfold.notes import note
from backfold.simulation import Workers, map_items
from backfold.simulation.workers import ONE_WORKER
from backfold.studies.bench.plan import Cell, Study, Trial
from backfold.studies.bench.results import Result, Results
from backfold.studies.bench.scoring import run_cell
from backfold.studies.bench.shared import Shared


def run_study(study: Study, output: PathLike, workers: Workers = ONE_WORKER, device: str | None = None) -> Results:
    """Run the cells that the folder `output` lacks, and write all of the study's to results.json there.

    Only this process touches the folder, so workers need not see it.
    """
    output, device = Path(output), str(pick_device(device))
    folders = {trial: output / "cells" / trial.key for trial in study.trials()}
    paths = {(trial, cell): folders[trial] / f"{cell.key}.json" for trial in folders for cell in study.cells(trial)}
    if output.is_file():
        raise InputError(f"{output} is a file; name a folder for the results.")
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    check_output(output / "results.json")

    done = {place: Result.load(path) for place, path in paths.items() if path.exists()}
    missing = [place for place in paths if place not in done]
    note(f"{len(missing)} cells to run; {len(done)} are already in {output}.")
    trials = list(dict.fromkeys(trial for trial, _ in missing))

    new = [trial for trial in trials if not Shared.is_in(folders[trial])]
    for index, shared in map_items(partial(Shared.make, device=device), new, workers):
        trial = new[index]
        shared.save(folders[trial])
        note(f"{trial.problem.name}, seed {trial.seed}: forward model, MSE {shared.model.quality.forward_mse:.2e}")

    def work() -> Iterator[tuple[Trial, Shared, Cell]]:
        for trial in trials:
            shared = Shared.load(folders[trial])
            yield from ((trial, shared, cell) for owner, cell in missing if owner is trial)

    for index, result in map_items(partial(run_cell, device), work(), workers):
        place = missing[index]
        result.save(paths[place])
        done[place] = result
        name = f"{result.problem}, seed {result.seed}: {place[1].key}"
        note(f"{name}, MSE {result.scores[0].mean:.2e} ({len(done)} of {len(paths)})")

    results = Results([done[place] for place in paths])
    results.save(output / "results.json")
    return results
