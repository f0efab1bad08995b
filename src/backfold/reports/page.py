"""One self-contained HTML page about a model, its designs and its draws."""

import warnings
from base64 import b64encode
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from html import escape
from io import BytesIO

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.figure import Figure

from backfold.data.files import PathLike, atomic, check_output
from backfold.errors import InputError, listing
from backfold.methods.posterior import Posterior
from backfold.model.designs import Designs
from backfold.model.draws import Draws
from backfold.model.model import Model
from backfold.model.summary import FEWEST_DRAWS
from backfold.reports.designs import distinct_solutions, examples, target_against_achieved
from backfold.reports.model import error_calibration, forward_accuracy, sensitivity
from backfold.reports.posterior import calibration, corner
from backfold.reports.style import rounded, spelled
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


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """What `report` returns. A notebook shows it as the page."""

    title: str
    sections: list[Section]

    @cached_property
    def html(self) -> str:
        """The page, which loads nothing and runs no script."""
        pages = Environment(loader=PackageLoader("backfold.reports", ""), autoescape=True, undefined=StrictUndefined)
        pages.filters.update(image=_image, rows=_rows)
        return pages.get_template("page.html.jinja").render(report=self, most_rows=MOST_TABLE_ROWS)

    def save(self, path: PathLike) -> None:
        """Write the page."""
        with atomic(path) as scratch:
            scratch.write_text(self.html, encoding="utf-8")

    def __repr__(self) -> str:
        return f"{self.title}: {', '.join(section.title for section in self.sections)}"

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles away from the notebook's.
        return f'<iframe sandbox srcdoc="{escape(self.html)}" style="width:100%;height:720px;border:0"></iframe>'


def report(
    model: Model, path: PathLike | None = None, *, designs: Designs | None = None, draws: Draws | None = None
) -> Report:
    """A page about a model, and about its designs or draws where given. It is saved if `path` is given.

    >>> report(model, "report.html", designs=model.solve(targets, proposals=3))
    """
    if not isinstance(model, Model):
        raise InputError("report takes the model first, as in report(model, 'report.html', designs=designs).")
    if isinstance(path, Designs | Draws):
        raise InputError("Give results by name, as in report(model, designs=designs) or report(model, draws=draws).")
    check_page_output(path)
    sections = [_overview(model)]
    if designs is not None:
        sections += _about_designs(model, designs)
    if draws is not None:
        sections += _about_draws(model, draws)
    sections += _about_model(model)
    if isinstance(model.inverse, Posterior):
        sections.append(_posterior_calibration(model))
    page = Report(f"Report on a backfold {model.method.name} model", sections)
    if path is not None:
        page.save(path)
    return page


def check_page_output(path: PathLike | None, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any long work, a page that cannot be written or that would replace another kind of file."""
    if path is not None and not str(path).lower().endswith((".html", ".htm")):
        raise InputError(f"The name of the report {path} must end in .html.")
    check_output(path, inputs)


def _overview(model: Model) -> Section:
    settings = ", ".join(f"{key}={value}" for key, value in asdict(model.method).items() if value is not None)
    allowed = [str(column).removeprefix(f"{column.name}: ") for column in model.x_space.columns]
    return Section(
        "Model",
        f"{model.quality} Outputs: {listing(model.y_names)}. "
        f"Method: {model.method.name} ({settings}), effort {model.effort:g}, seed {model.seed}.",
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
        f"The forward model on {len(model.held_out):,} runs that it was not trained on. It ranks and refines the "
        "designs, so its error limits theirs. Among many single outputs, the least accurate are shown.",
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


def _image(figure: Figure) -> str:
    """SVG, whose text the browser sets: it has the letters that matplotlib's font lacks."""
    image = BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "backfold"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        figure.savefig(image, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}"


def _rows(table: pd.DataFrame) -> Iterator[tuple[str, ...]]:
    return zip(*(_cells(column) for _, column in table.head(MOST_TABLE_ROWS).items()), strict=True)


def _cells(column: pd.Series) -> list[str]:
    if column.dtype == bool:
        return ["yes" if value else "no" for value in column]
    if column.dtype != float:
        return [spelled(value) for value in column]
    return [f"{value:.3g}" for value in column] if column.name == "error" else rounded(column, 5)
