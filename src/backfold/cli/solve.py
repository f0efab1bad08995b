"""backfold solve"""

from pathlib import Path

from backfold.cli.options import (
    NO_DEMANDS,
    NO_WISHES,
    Demands,
    ModelFile,
    Output,
    QuerySeed,
    Reading,
    Repeated,
    Scheduler,
    Wishes,
    WorkerCount,
)
from backfold.cli.values import require_apart, rows_to_answer
from backfold.data.tables.layout import AUTOMATIC
from backfold.notes import note


def solve(
    model: ModelFile,
    targets: Path | None = None,
    /,
    *,
    output: Output = None,
    target: Repeated = (),
    proposals: int | None = None,
    refine: int | None = None,
    demands: Demands = NO_DEMANDS,
    wishes: Wishes = NO_WISHES,
    requirements: Path | None = None,
    plot: Path | None = None,
    simulator: str | None = None,
    seed: QuerySeed = 0,
    workers: WorkerCount = 1,
    scheduler: Scheduler = None,
    layout: Reading = AUTOMATIC,
) -> None:
    """Find designs that give each target, or that do best under it.

    Parameters
    ----------
    targets
        A table with one target per row. A blank or missing column means any value.
    target
        NAME=VALUE, 'NAME>=VALUE' or NAME=LOW..HIGH, in place of a file. NAME may be a band or a formula.
    proposals
        Designs per target; 1 if left out, or 20 on a Pareto front.
    refine
        The most refinement steps, 10 if left out; 0 gives the method's one-pass answer.
    requirements
        A table to write each design's requirements to, with their intervals, verdicts and reasons.
    plot
        A figure (.png, .pdf, .svg) of the Pareto front, or else of the targets against what is achieved.
    simulator
        A built-in name, file.py:function or TOML file. It runs each design, to rank by the true error.
    """
    from backfold.data.tables.write import check_table_output, write_table

    for path in output, requirements:
        check_table_output(path, [model, targets])
    if plot:
        from backfold.reports.saving import check_figure_output

        check_figure_output(plot, [model, targets])
    require_apart(output, requirements, plot)

    from backfold.model.model import load
    from backfold.search.solver import DEFAULT_STEPS

    fitted = load(model)
    has_targets = targets or target or not (wishes.maximize or wishes.minimize or demands.constraint)
    designs = fitted.solve(
        rows_to_answer(targets, target, "--target", layout, ranges=True, expected=fitted.y_names)
        if has_targets
        else None,
        proposals,
        refine=DEFAULT_STEPS if refine is None else refine,
        **demands.arguments(),
        **wishes.arguments(),
        simulator=simulator,
        seed=seed,
        workers=workers,
        scheduler=scheduler,
    )
    write_table(designs.to_frame(), output)
    if requirements:
        write_table(designs.requirements(), requirements)
    if plot:
        from backfold import reports
        from backfold.reports.saving import save_figure

        draw = reports.pareto_front if designs.objectives.shape[-1] > 1 else reports.target_against_achieved
        save_figure(draw(fitted, designs), plot)
    note(designs.summary())
