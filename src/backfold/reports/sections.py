"""What a report says about a model, its designs and its draws."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from backfold.errors import InputError, listing
from backfold.methods.posterior import Posterior
from backfold.model.designs import Designs
from backfold.model.model import Model
from backfold.posterior.draws import Draws
from backfold.posterior.summary import FEWEST_DRAWS
from backfold.reports.designs import distinct_solutions, examples, target_against_achieved
from backfold.reports.model import error_calibration, forward_accuracy, sensitivity
from backfold.reports.posterior import calibration, corner
from backfold.studies.diagnostics import diagnose

MOST_TABLE_ROWS = 40
MOST_OBSERVATIONS = 3


@dataclass(frozen=True, eq=False)
class Section:
    """A heading, how to read what follows, and its figures, table and fixed-width text."""

    title: str
    text: str
    figures: list[Figure] = field(default_factory=list)
    table: pd.DataFrame | None = None
    printout: str = ""


def sections_about(model: Model, designs: Designs | None, draws: Draws | None) -> list[Section]:
    """The answers come first, and then how far to trust the model."""
    sections = [_overview(model)]
    if designs is not None:
        sections += _about_designs(model, designs)
    if draws is not None:
        sections += _about_draws(model, draws)
    sections += _about_model(model)
    if isinstance(model.inverse, Posterior):
        sections.append(_posterior_calibration(model))
    return sections


def _overview(model: Model) -> Section:
    allowed = [str(column).removeprefix(f"{column.name}: ") for column in model.x_space.columns]
    return Section(
        "Model",
        f"{model.quality} Outputs: {listing(model.y_names)}. "
        f"Method: {model.method}, effort {model.effort:g}, seed {model.seed}.",
        table=pd.DataFrame({"parameter": model.x_names, "allowed values": allowed}),
    )


def _about_designs(model: Model, designs: Designs) -> Iterator[Section]:
    source = "come from the true simulator" if designs.simulated else "are the forward model's predictions"
    shown = examples(designs)
    chosen = "" if len(shown) == len(designs) else " Panels for single targets span the smallest error to the largest."
    yield Section(
        "Target against achieved",
        f"Reachable targets: {designs.reachable.sum():,} of {len(designs):,}. The best designs have a median MSE of "
        f"{np.median(designs.error[:, 0]):.3g}. The achieved values {source}.{chosen}",
        [target_against_achieved(model, designs)],
    )
    table = designs.to_frame()
    more = "Lines that lie apart are different ways to the same target."
    yield Section(
        "Distinct solutions",
        "Each line is one design. Each parameter runs between its bounds; of many, those that differ most are shown. "
        + (more if designs.x.shape[1] > 1 else "Ask for more proposals to see other ways to the same target."),
        [distinct_solutions(model, designs)],
        table if len(table) <= MOST_TABLE_ROWS else table[table["target"].isin(shown + 1)],
    )


def _about_draws(model: Model, draws: Draws) -> Iterator[Section]:
    if draws.x_space.names != model.x_names:
        raise InputError("These draws have other parameters than the model; give the model that made them.")
    count = draws.x.shape[1]
    for index in range(min(len(draws), MOST_OBSERVATIONS)):
        yield Section(
            f"Posterior {index + 1}" if len(draws) > 1 else "Posterior",
            f"{count:,} equally likely sets of parameters behind the observation, over the prior in grey.",
            [corner(draws, index)],
            printout=str(draws.summary(index)) if count >= FEWEST_DRAWS else "",
        )
    if len(draws) > 1:
        unusual = f"{draws.unusual.sum():,} of {len(draws):,} observations are unlike the training runs."
        yield Section("All observations", f"Medians and 90% intervals. {unusual}", table=draws.intervals())


def _posterior_calibration(model: Model) -> Section:
    title = "Calibration of posteriors"
    try:
        found = diagnose(model)
    except InputError as refusal:
        return Section(title, f"Not measured. {refusal}")
    return Section(
        title,
        "How often intervals hold the true parameters of held-out runs, less how often they claim to. "
        "Curves below the grey band mean intervals that are too narrow, and those above it too wide.",
        [calibration(found)],
        printout=str(found),
    )


def _about_model(model: Model) -> Iterator[Section]:
    yield Section(
        "Forward accuracy",
        f"The forward model on {len(model.validation):,} runs, each predicted without its own help. "
        "It ranks and refines the designs, so its error limits theirs. "
        "Among many single outputs, the least accurate are shown.",
        [forward_accuracy(model)],
    )
    yield Section(
        "Sensitivity",
        "How much the outputs change when one parameter is drawn afresh and the others stay. "
        "A parameter near 0% hardly matters, and cannot be told from the outputs. Of many, the strongest are shown.",
        [sensitivity(model)],
    )
    yield Section(
        "Calibration of errors",
        "The error that the forward model expects of each held-out run, against the error that it makes. Groups "
        "above the line are worse than stated. The expected errors were fitted with these runs, which flatters them.",
        [error_calibration(model)],
    )
