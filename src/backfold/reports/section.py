"""One part of a report."""

from dataclasses import dataclass, field

import pandas as pd
from matplotlib.figure import Figure

MOST_TABLE_ROWS = 60


@dataclass(frozen=True, eq=False)
class Section:
    """A heading, how to read what follows, and its figures, table, fixed-width text and list.

    A `headline` stands out above the text, in the colour of its `verdict`: "pass", "unsure" or "fail".
    """

    title: str
    text: str
    figures: list[Figure] = field(default_factory=list)
    table: pd.DataFrame | None = None
    printout: str = ""
    points: list[str] = field(default_factory=list)
    headline: str = ""
    verdict: str = ""
