"""What a column is for, where the user does not say: bookkeeping, an axis, a parameter or an output."""

import re
from collections.abc import Collection
from contextlib import suppress
from unicodedata import normalize

import pandas as pd

from backfold.data.tables.grid import gather
from backfold.data.tables.spelling import is_value, to_name
from backfold.errors import InputError, listing
from backfold.notes import note, warn

_THING = r"(?:run|case|sample|trial|row|job|task|eval(?:uation)?|sim(?:ulation)?|design|point|exp(?:eriment)?|block)"
_NUMBER = r"(?:id|no|nr|num|number|index|idx|#)"
_RUN_NUMBER = re.compile(rf"(?:(?:design )?{_THING} ?{_NUMBER}?|{_NUMBER}|(?:\w+ )*(?:seed|random state))")
# These name results too, such as a count of iterations or a mode's ID, so their values must also count up or differ.
_COUNTER = re.compile(rf"(?:iter(?:ation)?|step|epoch|generation)(?: ?{_NUMBER})?|.+ id")
_CLOCK = re.compile(r"(?:\w+ )*(?:time ?stamp|date ?time|date|unix ?time|(?:created|started|finished) at)(?: .*)?")


def _words(name: object) -> str:
    return " ".join(re.findall(r"[^\W_]+|#", re.sub("(?<=[a-z])(?=[A-Z])", " ", str(name)).lower()))


def names_runs(name: str) -> bool:
    """Whether a column's name, such as id or Run No., says that it labels the runs."""
    return bool(_RUN_NUMBER.fullmatch(_words(name)))


def is_bookkeeping(column: pd.Series) -> bool:
    """Whether a column only says which run a row is, or when it was made."""
    if _CLOCK.fullmatch(name := _words(column.name)):
        return True
    counter = _COUNTER.fullmatch(name)
    if (
        column.dtype != float
        or not (counter or _RUN_NUMBER.fullmatch(name))
        or ((column := column.dropna()) % 1 != 0).any()
    ):
        return False
    steps = column.diff().iloc[1:]
    return (
        not counter or column.is_unique or bool(((steps == 0) | (steps == 1) | (column == column.min())).iloc[1:].all())
    )


def remaining(frame: pd.DataFrame, taken: Collection[str], parameters: bool) -> list[str]:
    """The other columns, but for those that cannot be meant: empty ones, bookkeeping, and text among outputs."""

    def useless(column: pd.Series) -> bool:
        if column.dtype.kind == "O" and not parameters:
            return _numbers(column) is None
        if column.dtype.kind == "O":
            return is_bookkeeping(column) or (len(column) > 20 and column.is_unique)
        # Among parameters, a "case" or a "step" that recurs is a setting.
        may_be_set = parameters and not re.search("seed|iter|date|stamp", str(column.name), re.I)
        counts = is_bookkeeping(column) and (not may_be_set or column.is_unique)
        return counts or bool(pd.isna(column.iloc[0]) and column.isna().all())

    others = frame.columns.difference(list(taken), sort=False)
    if left_out := [name for name in others if useless(frame[name])]:
        note(f"Left out, as labels, bookkeeping or empty columns: {listing(left_out, most=20)}.")
    return list(others.difference(left_out, sort=False))


def as_outputs(y: pd.DataFrame) -> pd.DataFrame:
    """Columns of numbers, or an error."""
    if y.columns.empty:
        raise InputError("No column of numbers is left for the outputs; check -x and -y.")
    text = {name: _numbers(y[name]) for name in y.select_dtypes(exclude="number").columns}
    if wrong := [name for name, numbers in text.items() if numbers is None]:
        raise InputError(f"Outputs must be numbers, but there is text in {listing(wrong)}; check -y.")
    return y.assign(**text) if text else y


def numbered(frame: pd.DataFrame, letter: str) -> pd.DataFrame:
    """The columns under the names x1, x2, ... or y1, y2, ..."""
    return frame.set_axis([f"{letter}{j + 1}" for j in range(frame.shape[1])], axis=1)


def _numbers(texts: pd.Series) -> pd.Series | None:
    """The numbers in a column that a binary file stores as text."""
    if (first := texts.first_valid_index()) is not None and is_value(str(texts[first])):
        with suppress(InputError):
            cells = enumerate(([cell] for cell in texts.fillna("")), start=1)
            numbers = gather(cells, 1, None).to_frame(None, False)[0].set_axis(texts.index)
            return None if numbers.dtype.kind == "O" else numbers
    return None


def as_parameters(x: pd.DataFrame) -> pd.DataFrame:
    """The same columns, once they are known to hold no slip and no parameter that applies to only some runs."""
    if len(complex_columns := x.select_dtypes(complex).columns):
        raise InputError(f"Parameters must be real; give {listing(complex_columns)} as two columns, one for each part.")
    for name in x.select_dtypes(exclude="number").columns:
        counts, spellings = x[name].value_counts(), dict[str, str]()
        for label in map(str, counts.index):
            other = spellings.setdefault(normalize("NFKC", label).casefold().rstrip("."), label)
            # A rare AU among many Au is a slip, but Co and CO may be two materials.
            if other != label and 4 * counts[label] <= max(counts[other], 4):
                raise InputError(f"Column {name!r} has {other!r} and {label!r}; spell them alike, or further apart.")
            if other != label:
                warn(f"Column {name!r} has {other!r} and {label!r}, which were taken for two categories.")
    refuse_conditional(x)
    return x


def refuse_conditional(x: pd.DataFrame) -> None:
    """Runs with a blank parameter are left out, which here would silently lose a whole kind of design."""
    for name in x.columns[x.isna().any() & x.notna().any()]:
        for other in x.columns.drop(name):
            blank = x[name].isna().groupby(x[other]).agg(["mean", "size"])
            if blank["mean"].isin([0, 1]).all() and blank["mean"].nunique() == 2 and blank["size"].min() >= 3:
                levels = listing(map(to_name, blank.index[blank["mean"] == 1]))
                raise InputError(
                    f"{name} is blank wherever {other} is {levels}, and every run needs every parameter; fit one "
                    f"model for each {other}, or fill those blanks with any values in the range of {name}."
                )
