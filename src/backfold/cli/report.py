"""backfold report"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from backfold.cli.options import NO_DEMANDS, NO_WISHES, Demands, ModelFile, QuerySeed, Reading, Repeated, Wishes
from backfold.cli.values import pairs
from backfold.data.tables.layout import AUTOMATIC
from backfold.errors import InputError
from backfold.notes import note

ALTERNATIVES = 3


def report(
    model: ModelFile,
    table: Path | None = None,
    designs: Path | None = None,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    target: Repeated = (),
    observed: Repeated = (),
    proposals: int | None = None,
    demands: Demands = NO_DEMANDS,
    wishes: Wishes = NO_WISHES,
    simulator: str | None = None,
    seed: QuerySeed = 0,
    layout: Reading = AUTOMATIC,
) -> None:
    """Write one HTML page about a model, and about its answers to targets or observations.

    Parameters
    ----------
    table
        Targets to solve, observations for a posterior method, or designs from `solve`.
    designs
        Designs from `solve`, to judge by the same targets and options without solving again.
    output
        The page to write, such as report.html.
    target
        NAME=VALUE, 'NAME>=VALUE' or NAME=LOW..HIGH, in place of a file of targets.
    observed
        NAME=VALUE of an output, in place of a file of observations.
    proposals
        Designs per target; 3 if left out, or 20 on a Pareto front.
    simulator
        A built-in name, file.py:function or TOML file that runs each design, to show its true outputs.
    """
    from backfold.data.tables.read import read_table
    from backfold.methods.posterior import Posterior
    from backfold.model.model import load
    from backfold.reports import page
    from backfold.reports.saved_designs import is_designs_table, restore_designs

    page.check_page_output(output, [model, table, designs])
    fitted = load(model)
    files = [read_table(path, layout, ranges=True, expected=fitted.y_names) for path in (table, designs) if path]
    saved = [frame for frame in files if is_designs_table(frame)]
    asked = [frame for frame in files if not is_designs_table(frame)]
    given = [
        *asked,
        *(pairs(items, option) for option, items in (("--target", target), ("--observed", observed)) if items),
    ]
    if len(given) > 1 or len(saved) > 1 or (saved and observed):
        raise InputError(
            "Give targets or observations once, as a file or as options, and at most one table of designs."
        )
    is_solving = bool(simulator) or demands != NO_DEMANDS or wishes != NO_WISHES
    wants_draws = bool(observed or (asked and not saved and not is_solving and isinstance(fitted.inverse, Posterior)))
    if is_solving and observed:
        raise InputError("--simulator, limits and objectives apply to targets; give no observations with them.")
    if saved and (simulator or proposals):
        raise InputError("--simulator and --proposals apply as designs are solved; give no table of designs.")

    found = draws = None
    options = demands.arguments() | wishes.arguments()
    if saved:
        if options["tolerance"] and "yield" not in saved[0]:
            raise InputError("The table of designs has no yields; solve with --tolerance, or leave the table out.")
        found = restore_designs(fitted, saved[0], given[0] if given else None, **options)
    elif wants_draws:
        draws = fitted.sample(given[0], seed=seed)
    elif given or is_solving:
        if proposals is None and len(wishes.maximize + wishes.minimize) < 2:
            proposals = ALTERNATIVES
        found = fitted.solve(given[0] if given else None, proposals, **options, simulator=simulator, seed=seed)
    page.report(fitted, output, designs=found, draws=draws)
    note(f"Saved {output}; open it in a browser.")
