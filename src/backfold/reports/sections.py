"""What a report says about a model, its designs and its draws."""

from collections.abc import Iterator

import pandas as pd

from backfold.errors import InputError, listing
from backfold.methods.posterior import Posterior
from backfold.model.designs import Designs
from backfold.model.model import Model
from backfold.posterior.draws import Draws
from backfold.posterior.summary import FEWEST_DRAWS
from backfold.reports.answer import Answer
from backfold.reports.model import error_calibration, forward_accuracy, sensitivity
from backfold.reports.posterior import corner
from backfold.reports.posterior_checks import calibration, measurement_fit
from backfold.reports.section import Section
from backfold.studies.diagnostics import diagnose

MOST_OBSERVATIONS = 3


def sections_about(model: Model, designs: Designs | None, draws: Draws | None) -> list[Section]:
    """The answers come first, then how far to trust the model, and its settings last."""
    sections = [] if designs is None else list(Answer(model, designs).sections())
    if draws is not None:
        sections += _about_draws(model, draws)
    sections += _about_model(model)
    if isinstance(model.inverse, Posterior):
        sections.append(_posterior_calibration(model))
    return [*sections, _settings(model)]


def _settings(model: Model) -> Section:
    space = model.x_space
    allowed = [
        str(column).removeprefix(f"{column.name}: ") + ", periodic" * (column.name in space.periods)
        for column in space.columns
    ]
    return Section(
        "Model",
        f"Outputs: {listing(model.y_names)}. Method: {model.method}, effort {model.effort:g}, seed {model.seed}.",
        table=pd.DataFrame({"parameter": model.x_names, "allowed values": allowed}),
        points=[f"Always {relation}" for relation in space.relations],
    )


def _about_draws(model: Model, draws: Draws) -> Iterator[Section]:
    if draws.x_space.names != model.x_names:
        raise InputError("These draws have other parameters than the model; give the model that made them.")
    count = draws.x.shape[1]
    for index in range(min(len(draws), MOST_OBSERVATIONS)):
        yield Section(
            f"Posterior {index + 1}" if len(draws) > 1 else "Posterior",
            f"{count:,} equally likely sets of parameters behind the observation, with their 68% and 95% regions.",
            [corner(draws, index), *([] if draws.fit is None else [measurement_fit(model, draws, index)])],
            printout=str(draws.summary(index)) if count >= FEWEST_DRAWS else "",
        )
    if len(draws) > 1:
        unusual = f"{draws.unusual.sum():,} of {len(draws):,} observations fit no parameters."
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
        "Sensitivity",
        "How much the outputs change when one parameter is drawn afresh and the others stay. "
        "A parameter near 0% hardly matters, and cannot be told from the outputs. Of many, the strongest are shown.",
        [sensitivity(model)],
    )
    yield Section(
        "Forward accuracy",
        f"{model.quality} The figure has {len(model.validation):,} runs, each predicted without its own help. "
        "Among many single outputs, the least accurate are shown.",
        [forward_accuracy(model)],
    )
    yield Section(
        "Calibration of errors",
        "The error that the forward model expects of each held-out run, against the error that it makes. Groups "
        "above the line are worse than stated. The expected errors were fitted with these runs, which flatters them.",
        [error_calibration(model)],
    )
