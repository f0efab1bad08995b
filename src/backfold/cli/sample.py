"""backfold sample"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from backfold.cli.options import Output, Reading, Repeated
from backfold.cli.values import rows_to_answer
from backfold.data.tables.layout import AUTOMATIC
from backfold.notes import note

MOST_SUMMARIES = 3


def sample(
    model: Path,
    observations: Path | None = None,
    /,
    *,
    output: Output = None,
    observed: Repeated = (),
    n: Annotated[int, Parameter(name=["--draws", "-n"])] = 1000,
    intervals: bool = False,
    plot: Path | None = None,
    seed: int = 0,
    layout: Reading = AUTOMATIC,
) -> None:
    """Draw from the posterior: what a measurement says about the parameters.

    Parameters
    ----------
    model
        A file from `fit --method cinn`, or mdn, inn or cvae.
    observations
        A table with one measurement per row.
    observed
        NAME=VALUE of an output, in place of a file.
    n
        Draws per observation.
    intervals
        Write each parameter's median and 90% interval in place of the draws.
    plot
        A corner plot of the first observation to write (.png, .pdf, .svg).
    seed
        The same seed gives the same draws.
    """
    from backfold.data.tables.write import check_table_output, write_table

    check_table_output(output, [model, observations])
    if plot is not None:
        from backfold.reports.saving import check_figure_output

        check_figure_output(plot, [model, observations])

    from backfold.model.model import load
    from backfold.posterior.summary import FEWEST_DRAWS

    fitted = load(model)
    rows = rows_to_answer(observations, observed, "--observed", layout, expected=fitted.y_names)
    draws = fitted.sample(rows, n, seed=seed)
    if plot is not None:
        from backfold.reports.posterior import corner
        from backfold.reports.saving import save_figure

        save_figure(corner(draws), plot)
    write_table(draws.intervals() if intervals else draws.to_frame(), output)
    if n >= FEWEST_DRAWS:
        for observation in range(min(len(draws), MOST_SUMMARIES)):
            note(f"{draws.summary(observation)}\n")
    if len(draws) > MOST_SUMMARIES and not intervals:
        note(f"--intervals gives a short table for all {len(draws):,} observations.")
