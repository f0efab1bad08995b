"""What the figures share: colours, a figure that shows in notebooks, and names that stay text."""

from collections.abc import Sequence
from io import BytesIO
from math import ceil

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.typing import ArrayLike

from backfold.data.parameter import Parameter

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
INK, FAINT, SHADE = "#222222", "#999999", "#ececec"
LONGEST_NAME = 28


class Picture(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def draw(self, renderer: RendererBase) -> None:
        # Names such as R_400 and signs such as % are not LaTeX, whatever the user's matplotlibrc says.
        with rc_context({"text.usetex": False}):
            for text in self.findobj(Text):
                text.set_usetex(False)
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def panels(count: int, across: int = 3, size: tuple[float, float] = (3.3, 2.9)) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes of this size in inches, in rows."""
    rows = ceil(count / across)
    columns = ceil(count / rows)
    figure = Picture(figsize=(max(size[0] * columns, 5), size[1] * rows + 0.4), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize="small")
    return figure, axes


def legend(figure: Figure) -> None:
    """One legend under the figure, with each of its axes' labels once."""
    handles: dict[str, Artist] = {}
    for axes in figure.axes:
        handles |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    if handles:
        across = min(len(handles), max(int(figure.get_figwidth() / max(0.6 + 0.07 * max(map(len, handles)), 1.4)), 1))
        figure.legend(handles=handles.values(), loc="outside lower center", ncols=across, frameon=False, fontsize=9)


def literal(name: str | float, longest: int = LONGEST_NAME) -> str:
    """A user's name or label, short and on one line, that matplotlib will not read as a formula."""
    text = "".join(letter if letter.isprintable() else " " for letter in spelled(name))
    if len(text) > longest:
        text = f"{text[: longest - 9]}…{text[-8:]}"
    return text.replace("$", r"\$")


def spelled(value: str | float) -> str:
    """A label or a number as text."""
    return value if isinstance(value, str) else f"{value:.12g}"


def rounded(numbers: ArrayLike, digits: int) -> list[str]:
    """Numbers with about this many digits of their spread, so that 1e9 + 1 still differs from 1e9."""
    values = np.asarray(numbers, float)
    finite = values[np.isfinite(values)]
    spread = np.ptp(finite) if len(finite) else 0
    shown = min(digits + max(round(np.log10(abs(finite).max() / spread)), 0), 15) if spread else 12
    return [f"{value:.{shown}g}" for value in values]


def choice_ticks(column: Parameter) -> tuple[range, Sequence[str]]:
    """Ticks for a category that is drawn by the position of each choice."""
    return range(len(column.choices)), [literal(choice) for choice in column.choices]


def rank_colour(order: int) -> str:
    """The recommended design has the first colour. None is the green of a specification."""
    return COLOURS[(0, 1, 3, 4, 5)[order]] if order < 5 else FAINT
