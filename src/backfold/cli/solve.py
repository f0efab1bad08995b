"""backfold solve"""

from pathlib import Path

from backfold.cli.options import (
    NO_DEMANDS,
    Demands,
    ModelFile,
    Output,
    QuerySeed,
    Reading,
    Repeated,
    Scheduler,
    WorkerCount,
)
from backfold.cli.values import pairs, rows_to_answer
from backfold.data.tables.layout import AUTOMATIC
from backfold.notes import note


def solve(
    model: ModelFile,
    targets: Path | None = None,
    /,
    *,
    output: Output = None,
    target: Repeated = (),
    proposals: int = 1,
    refine: int | None = None,
    demands: Demands = NO_DEMANDS,
    tolerance: Repeated = (),
    simulator: str | None = None,
    seed: QuerySeed = 0,
    workers: WorkerCount = 1,
    scheduler: Scheduler = None,
    layout: Reading = AUTOMATIC,
) -> None:
    """Find designs that give each target.

    Parameters
    ----------
    targets
        A table with one target per row. A blank or missing column means any value.
    target
        NAME=VALUE, 'NAME>=VALUE' or NAME=LOW..HIGH, in place of a file. NAME may be a band, such as 500:600.
    proposals
        Designs per target.
    refine
        The most refinement steps, 10 if left out; 0 gives the method's one-pass answer.
    tolerance
        NAME=SD of a parameter in fabrication. Errors and ranks are then those expected under it.
    simulator
        A built-in name, file.py:function or TOML file. It runs each design, to rank by the true error.
    """
    from backfold.data.tables.write import check_table_output, write_table

    check_table_output(output, [model, targets])

    from backfold.model.model import load
    from backfold.search.solver import DEFAULT_STEPS

    fitted = load(model)
    designs = fitted.solve(
        rows_to_answer(targets, target, "--target", layout, ranges=True, expected=fitted.y_names),
        proposals,
        refine=DEFAULT_STEPS if refine is None else refine,
        **demands.arguments(),
        tolerance=pairs(tolerance, "--tolerance") or None,
        simulator=simulator,
        seed=seed,
        workers=workers,
        scheduler=scheduler,
    )
    write_table(designs.to_frame(), output)
    missed = "" if designs.reachable.all() else " The others get the closest designs found."
    note(f"Reachable targets: {designs.reachable.sum():,} of {len(designs):,}.{missed}")
