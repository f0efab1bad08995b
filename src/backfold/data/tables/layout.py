"""The options that settle an ambiguous file. The command line imports this, so it stays light."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Layout:
    """How a file is laid out. Most files need none of this; a message names the option when one does.

    Parameters
    ----------
    sheet
        The sheet of a workbook, or the arrays of an npz, MATLAB or HDF5 file (a comma list).
    header
        Whether the first row names the columns. Needed only where that row is all numbers.
    decimal
        The decimal mark, where 1,234 could be read in two ways.
    runs_in
        Whether each run is a row or a column of the file.
    axis
        For a sweep with one row per run and wavelength (or time, or angle): the column that holds it.
    """

    sheet: str | None = None
    header: Literal["yes", "no"] | None = None
    decimal: Literal["point", "comma"] | None = None
    runs_in: Literal["rows", "columns"] | None = None
    axis: str | None = None


AUTOMATIC = Layout()
