"""backfold solve"""

from pathlib import Path

from backfold.cli.options import Output, Reading, Repeated, intervals, pairs, rows_to_answer
from backfold.cli.workers import SchedulerOption, WorkersOption
from backfold.data.tables.layout import AUTOMATIC
from backfold.notes import note


def solve(
    model: Path,
    targets: Path | None = None,
    /,
    *,
    output: Output = None,
    target: Repeated = (),
    proposals: int = 1,
    refine: int | None = None,
    weight: Repeated = (),
    fixed: Repeated = (),
    bounds: Repeated = (),
    constraint: Repeated = (),
    tolerance: Repeated = (),
    simulator: str | None = None,
    seed: int = 0,
    workers: WorkersOption = 1,
    scheduler: SchedulerOption = None,
    layout: Reading = AUTOMATIC,
) -> None:
    """Find designs that give each target.

    Parameters
    ----------
    model
        A file from `fit`.
    targets
        A table with one target per row. A blank or missing column means any value.
    target
        NAME=VALUE, 'NAME>=VALUE' or NAME=LOW..HIGH, in place of a file. NAME may be a band, such as 500:600.
    proposals
        Designs per target.
    refine
        The most refinement steps; 0 is the method as published.
    weight
        NAME=WEIGHT of an output; the others weigh 1.
    fixed
        NAME=VALUE of a parameter.
    bounds
        NAME=LOW..HIGH for a parameter, or NAME=A,B for a category.
    constraint
        A formula such as 'gap + diameter <= period'.
    tolerance
        NAME=SD of a parameter in fabrication. Errors and ranks are then those expected under it.
    simulator
        A built-in name, file.py:function or TOML file. It runs each design, to rank by the true error.
    seed
        For methods that draw at random, and for a noisy simulator.
    """
    from backfold.data.tables.write import check_table_output, write_table

    check_table_output(output, [model, targets])

    from backfold.model.file import load
    from backfold.search.solver import DEFAULT_STEPS

    fitted = load(model)
    designs = fitted.solve(
        rows_to_answer(targets, target, "--target", layout, ranges=True, expected=fitted.y_names),
        proposals,
        refine=DEFAULT_STEPS if refine is None else refine,
        weights=pairs(weight, "--weight"),
        fixed=pairs(fixed, "--fixed"),
        bounds=intervals(bounds),
        constraints=constraint,
        tolerance=pairs(tolerance, "--tolerance") or None,
        simulator=simulator,
        seed=seed,
        workers=workers,
        scheduler=scheduler,
    )
    write_table(designs.to_frame(), output)
    missed = "" if designs.reachable.all() else " The others get the closest designs found."
    note(f"Reachable targets: {designs.reachable.sum():,} of {len(designs):,}.{missed}")
