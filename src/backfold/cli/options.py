"""Options that several commands share, and the NAME=VALUE form of their values."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from cyclopts import Parameter

from backfold.data.tables.layout import Layout
from backfold.errors import InputError

if TYPE_CHECKING:
    from backfold.data.dataset import Declared

Reading: TypeAlias = Annotated[Layout, Parameter(name="*", group="Reading files")]
Output: TypeAlias = Annotated[
    Path | None,
    Parameter(alias="-o", help="The table to write (.csv, .xlsx, .parquet, .npz); else standard output."),
]
Repeated: TypeAlias = Annotated[tuple[str, ...], Parameter(json_list=False, show_default=False)]
Effort: TypeAlias = Annotated[
    str, Parameter(help="quick, normal, thorough, or a multiple of the normal training time.")
]


@Parameter(name="*", group="Columns")
@dataclass(frozen=True)
class Columns:
    """What the columns of a table of runs are.

    Parameters
    ----------
    x
        The parameters: names, globs (t*) or ranges (t1:t8, 1:8), separated by commas.
    y
        The outputs, if not all the other columns.
    bounds
        NAME=LOW..HIGH, where designs may lie if not over the runs' range.
    step
        NAME=SPACING of the values that can be made: 1 for whole numbers, 0 for any value.
    log
        Parameters on a logarithmic scale.
    categorical
        Columns whose numbers are labels.
    noise
        [NAME=]SD or [NAME=]PERCENT% of measurement noise that the runs lack, for posteriors.
    """

    x: Annotated[str | None, Parameter(name="-x")] = None
    y: Annotated[str | None, Parameter(name="-y")] = None
    bounds: Repeated = ()
    step: Repeated = ()
    log: Repeated = ()
    categorical: Repeated = ()
    noise: Repeated = ()

    def declared(self) -> "Declared":
        from backfold.data.dataset import Declared
        from backfold.data.inputs import as_number

        noise = pairs(tuple(item if "=" in item else f"*={item}" for item in self.noise if item[-1:] != "%"), "--noise")
        percent = pairs(
            tuple(item if "=" in item else f"*={item}" for item in self.noise if item[-1:] == "%"), "--noise"
        )
        relative = {name: as_number(value[:-1], f"noise of {name}") / 100 for name, value in percent.items()}
        return Declared(intervals(self.bounds), pairs(self.step, "--step"), self.log, self.categorical, noise, relative)


NO_COLUMNS = Columns()


def pairs(items: tuple[str, ...], option: str) -> dict[str, str]:
    """{name: value} from NAME=VALUE items. NAME>=VALUE and the like keep their sign in the value."""
    found = {}
    for item in items:
        parts = re.fullmatch(r"(.+?)(?:=|(?=[<>]))([<>]?=?[^=<>]+)", item)
        if parts is None:
            raise InputError(f"{option} takes NAME=VALUE, not {item!r}.")
        name = parts[1].strip()
        if name in found:
            raise InputError(f"{option} names {name} twice; give it once, and write a range as LOW..HIGH.")
        found[name] = parts[2].strip()
    return found


def intervals(items: tuple[str, ...]) -> dict[str, Any]:
    """{name: [low, high]} from NAME=LOW..HIGH, or {name: choices} from NAME=A,B."""
    return {
        name: [part.strip() or None for part in re.split(r"\.\.|[:,]", value)]
        for name, value in pairs(items, "--bounds").items()
    }


def as_effort(text: str) -> str | float:
    """A name, or a number."""
    return float(text) if re.fullmatch(r"\d*\.?\d+", text) else text


def rows_to_answer(
    file: Path | None,
    items: tuple[str, ...],
    option: str,
    layout: Layout,
    ranges: bool = False,
    expected: tuple[str, ...] = (),
) -> Any:
    """A table from a file, or one row from NAME=VALUE options. `expected` names tell a header from data."""
    from backfold.data.tables.read import read_table

    if (file is None) == (not items):
        raise InputError(f"Give either a file or {option} NAME=VALUE.")
    return pairs(items, option) if file is None else read_table(file, layout, ranges=ranges, expected=expected)
