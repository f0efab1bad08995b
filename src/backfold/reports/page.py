"""One self-contained HTML page about a model, its designs and its draws."""

import warnings
from base64 import b64encode
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from html import escape
from io import BytesIO

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.figure import Figure

from backfold.data.files import PathLike, atomic, check_output
from backfold.errors import InputError
from backfold.model.designs import Designs
from backfold.model.model import Model
from backfold.posterior.draws import Draws
from backfold.reports.section import MOST_TABLE_ROWS, Section
from backfold.reports.sections import sections_about
from backfold.reports.style import rounded, spelled


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """What `report` returns. A notebook shows it as the page."""

    title: str
    sections: list[Section]
    _alert: str = ""

    @cached_property
    def html(self) -> str:
        """The page, which loads nothing and runs no script."""
        pages = Environment(loader=PackageLoader("backfold.reports", ""), autoescape=True, undefined=StrictUndefined)
        pages.filters.update(image=_image, rows=_rows)
        return pages.get_template("page.html.jinja").render(report=self, alert=self._alert, most_rows=MOST_TABLE_ROWS)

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
    model.quality.warn_if_failed()
    title = "Design report" if designs is not None else "Model report" if draws is None else "Inference report"
    page = Report(title, sections_about(model, designs, draws), model.quality.failure * model.quality.failed)
    if path is not None:
        page.save(path)
    return page


def check_page_output(path: PathLike | None, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any long work, a page that cannot be written or that would replace another kind of file."""
    if path is not None and not str(path).lower().endswith((".html", ".htm")):
        raise InputError(f"The name of the report {path} must end in .html.")
    check_output(path, inputs)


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
    return rounded(column, 5)
