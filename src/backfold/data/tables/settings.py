"""The settings, name=value, with which a sweep heads its blocks or its columns."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal

import pandas as pd

from backfold.data.numbers import NUMBER, as_number, plain
from backfold.data.tables.spelling import UNIT
from backfold.errors import InputError, listing

_SETTING = re.compile(
    r"(?<![^\W_])(?:(?P<before>[^\W\d_]\w{0,40}) )??(?P<name>[^\W\d_][\w.]{0,80}(?: ?[(\[][^()\[\]=]{0,20}[)\]])?)"
    r" {0,40}(?:=|:(?=\s*[+-]?[\d.]+[\w+-]*(?:[\s,;)]|$)))\s*"  # after a colon, only a number
    rf"""(?P<value>'[^']*'|"[^"]*"|[^\s,;(){{}}\[\]'"=]+(?:,\d+\w*)?"""
    rf"""(?: ?\[[^\]=]*\]| {UNIT}(?=[,;)}}]|\s+\S+=|\s*$))?)"""
)
_QUANTITY = re.compile(rf"({NUMBER['comma']}|{NUMBER['point']}) ?\[?([^\d\s\[\].+-][^\]]*)?\]?")
# Under SPICE's own heading a letter multiplies, and M is milli. Elsewhere it is a unit: 300K is a temperature.
_SPICE = re.compile(r"\s*(?:step information|\.step)\b", re.I)
_POWERS = {"meg": 6, "t": 12, "g": 9, "k": 3, "m": -3, "u": -6, "µ": -6, "μ": -6, "n": -9, "p": -12, "f": -15}


def settings_in(text: str) -> dict[str, str]:
    """The settings in a line such as "Parameters = {len=4; slot=0.3}", or in a name such as "S21 (len=4)"."""
    found = list(_SETTING.finditer(text)) if "=" in text or ":" in text else []
    # "rib width" and "slot width" need both their words.
    names = [match["name"] for match in found]
    unique = len(set(names)) == len(names)
    settings = {m["name"] if unique else f"{m['before'] or ''} {m['name']}".strip(): m["value"] for m in found}
    return {name: _multiplied(value) if _SPICE.match(text) else value.strip("'\"") for name, value in settings.items()}


def without_settings(name: str) -> str:
    """A column's name without its settings."""
    marked = _SETTING.sub(lambda match: f"{match['before'] or ''}\0", name)
    return re.sub(r"[\s_@:,;-]*(?:[(\[{][\0\s,;]+[)\]}]|\0[\0\s,;]*)", "", marked).strip()


def varying(headings: Sequence[Mapping[str, str]], decimal: str | None = None) -> pd.DataFrame:
    """A column for each setting of the first heading that later changes. A setting holds until it is set again."""
    table = pd.DataFrame(list(headings), columns=list(headings[0]), dtype=object).ffill()
    return pd.DataFrame(
        {name: _typed(str(name), texts, decimal) for name, texts in table.items() if texts.nunique() > 1}
    )


def _multiplied(value: str) -> str:
    parts = re.fullmatch(rf"({NUMBER['point']})({'|'.join(_POWERS)})[a-zΩω]*", value.lower())
    return str(Decimal(plain(parts[1]) or "nan").scaleb(_POWERS[parts[2]])) if parts else value


def _typed(name: str, texts: pd.Series, decimal: str | None) -> pd.Series:
    """Numbers, if all the values are numbers in one unit; else labels."""
    parts = [match for text in texts if (match := _QUANTITY.fullmatch(text))]
    if len(parts) < len(texts):
        return texts.astype("str")
    if len({match[2] for match in parts}) > 1:
        raise InputError(
            f"The values of {name}, {listing(texts.unique())}, differ in their unit; give them all in one."
        )
    return pd.Series(
        [as_number(plain(match[1], decimal) if decimal else match[1], f"value of {name}") for match in parts]
    )
