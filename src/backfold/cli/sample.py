"""backfold sample"""

import re
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from backfold.cli.options import Columns, Output, Reading, Repeated, Scheduler, WorkerCount
from backfold.cli.values import pairs, require_apart, rows_to_answer
from backfold.data.tables.layout import AUTOMATIC
from backfold.errors import InputError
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
    noise: Repeated = (),
    errors: Path | None = None,
    covariance: Path | None = None,
    repeats: bool = False,
    prior: Repeated = (),
    refine: int | None = None,
    simulator: str | None = None,
    budget: int | None = None,
    intervals: bool = False,
    plot: Path | None = None,
    truth: Repeated = (),
    fit_plot: Path | None = None,
    seed: int = 0,
    workers: WorkerCount = 1,
    scheduler: Scheduler = None,
    layout: Reading = AUTOMATIC,
) -> None:
    """Draw from the posterior: what a measurement says about the parameters.

    Parameters
    ----------
    model
        A file from `fit`. Unless its method is cinn, mdn, inn or cvae, it needs the noise.
    observations
        A table with one measurement per row. A blank or a missing column was not measured.
    observed
        NAME=VALUE of an output, in place of a file.
    n
        Draws per observation.
    noise
        [NAME=]SD or [NAME=]PERCENT% of the measurement, in place of that given to `fit`; or the word unknown.
    errors
        A table of standard deviations, laid out like the observations.
    covariance
        A table of the noise's covariance between the outputs.
    repeats
        Take all rows as measurements of one sample.
    prior
        NAME=LOW..HIGH, NAME=MEAN+-SD, NAME=VALUE, or NAME=A,B for a category, in place of the runs' spread.
    refine
        The most steps in a stage of the correction, 100 if left out; 0 gives the network's own draws.
    simulator
        A built-in name, file.py:function or TOML file, without noise, that makes the draws exact.
    budget
        The most calls of the simulator for each observation, 2,000 if left out.
    intervals
        Write each parameter's median and 90% interval in place of the draws.
    plot
        A corner plot of the first observation to write (.png, .pdf, .svg).
    truth
        NAME=VALUE of a parameter, to mark in the corner plot.
    fit_plot
        A figure to write of the first observation, its best fit and the residuals.
    seed
        The same seed gives the same draws.
    """
    from backfold.data.tables.write import check_table_output, write_table

    inputs = [model, observations, errors, covariance]
    check_table_output(output, inputs)
    require_apart(output, plot, fit_plot)
    for path in filter(None, (plot, fit_plot)):
        from backfold.reports.saving import check_figure_output

        check_figure_output(path, inputs)
    if truth and plot is None:
        raise InputError("--truth marks the corner plot; give --plot too.")

    from backfold.data.tables.read import read_table
    from backfold.model.model import load
    from backfold.model.observations import UNKNOWN
    from backfold.model.sampling import DEFAULT_BUDGET, DEFAULT_MOVES
    from backfold.posterior.summary import FEWEST_DRAWS

    fitted = load(model)
    rows = rows_to_answer(observations, observed, "--observed", layout, expected=fitted.y_names)
    bars, matrix = (path and read_table(path, layout, expected=fitted.y_names) for path in (errors, covariance))
    stated = Columns(noise=tuple(item for item in noise if item != UNKNOWN)).declared()
    if bool(stated.noise) + (UNKNOWN in noise) + (errors is not None) > 1:
        raise InputError("Give the noise in one way: as --noise SD, as --noise unknown, or as --errors.")
    draws = fitted.sample(
        rows,
        n,
        noise=UNKNOWN if UNKNOWN in noise else stated.noise or bars,
        relative_noise=stated.relative_noise or None,
        covariance=matrix,
        repeats=repeats,
        prior=_priors(prior, {column.name for column in fitted.x_space.columns if column.choices}) or None,
        refine=DEFAULT_MOVES if refine is None else refine,
        simulator=simulator,
        budget=DEFAULT_BUDGET if budget is None else budget,
        seed=seed,
        workers=workers,
        scheduler=scheduler,
    )
    write_table(draws.intervals() if intervals else draws.to_frame(), output)
    if plot or fit_plot:
        from backfold import reports
        from backfold.reports.saving import save_figure

        if plot:
            save_figure(reports.corner(draws, truth=pairs(truth, "--truth") or None), plot)
        if fit_plot:
            save_figure(reports.measurement_fit(fitted, draws), fit_plot)
    if n >= FEWEST_DRAWS:
        for observation in range(min(len(draws), MOST_SUMMARIES)):
            note(f"{draws.summary(observation)}\n")
    if len(draws) > MOST_SUMMARIES and not intervals:
        note(f"--intervals gives a short table for all {len(draws):,} observations.")


def _priors(items: tuple[str, ...], categories: set[str]) -> dict[str, Any]:
    """As `Model.sample` takes them."""
    from scipy import stats

    from backfold.data.numbers import as_number

    found: dict[str, Any] = {}
    for name, text in pairs(items, "--prior").items():
        if name in categories:
            found[name] = [label.strip() for label in text.split(",")]
        elif len(parts := re.split(r"\+/?-|±", text)) == 2:
            found[name] = stats.norm(*(as_number(part, f"prior of {name}") for part in parts))
        else:
            found[name] = [end.strip() or None for end in text.split("..")] if ".." in text else text
    return found
