"""Reading a simulator's description: its parameters and outputs, from TOML or from Python."""

import math
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from backfold.data.parameter import Parameter
from backfold.errors import InputError, listing

type Parameters = Mapping[str, Any] | Sequence[Parameter]
type Outputs = Sequence[str] | int

KEYS = ("parameters", "outputs", "function", "batch", "command", "template", "ignore")
MOST_OUTPUTS = 1_000_000
_FORMS = '[low, high], {low = 1, high = 5, step = 1}, {low = 1, high = 1e3, log = true} or ["Ag", "Au"]'


def read_description(path: Path) -> dict[str, Any]:
    try:
        description = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from error
    if unknown := [key for key in description if key not in KEYS]:
        raise InputError(f"{path} has the unknown key {unknown[0]!r}; the keys are {listing(KEYS)}.")
    if not isinstance(parameters := description.get("parameters"), dict):
        raise InputError(f"{path} needs a [parameters] section, with lines such as gap = [160, 320].")
    for key in KEYS:
        if key in parameters and (key == "outputs" or not _is_range(parameters[key])):
            raise InputError(f"In {path}, move {key} above the line [parameters].")
    return description


def to_parameters(given: Parameters) -> tuple[Parameter, ...]:
    if isinstance(given, Mapping):
        parameters = tuple(_parameter(str(name), value) for name, value in given.items())
    else:
        parameters = tuple(given) if isinstance(given, Iterable) else ()
    if not parameters or not all(isinstance(parameter, Parameter) for parameter in parameters):
        raise InputError('Name the parameters and their bounds, as in {"gap": (160, 320)}.')
    for p in parameters:
        if not p.choices and not math.isfinite(p.high - p.low):
            raise InputError(f"{p.name} needs a finite low and high.")
    return parameters


def to_y_names(given: Outputs | None, x_names: Iterable[str]) -> tuple[str, ...]:
    """The outputs' names; none if the first results are to tell how many there are."""
    if given is None:
        names: tuple[str, ...] = ()
    elif isinstance(given, Integral) and 1 <= int(given) <= MOST_OUTPUTS:
        names = numbered_outputs(int(given))
    elif isinstance(given, str):
        names = (given,)
    elif isinstance(given, Iterable) and (listed := list(given)) and all(_is_cell(name) for name in listed):
        names = tuple(str(name) for name in listed)
    else:
        raise InputError(f"outputs must be a list of names, or a count from 1 to {MOST_OUTPUTS:,}.")
    for name, count in Counter([*x_names, *names]).items():
        if count > 1 or not name.strip():
            raise InputError(f"Every parameter and output needs a name of its own, unlike {name!r}.")
    return names


def numbered_outputs(count: int) -> tuple[str, ...]:
    return tuple(f"y{number}" for number in range(1, count + 1))


def _parameter(name: str, value: Any) -> Parameter:
    match value.tolist() if hasattr(value, "tolist") else value:
        case [low, high] if _is_number(low) and _is_number(high):
            return Parameter(name, float(low), float(high))
        case [*choices] if choices and all(isinstance(choice, str) and choice for choice in choices):
            return Parameter(name, choices=tuple(choices))
        case {"choices": [*choices], **rest} if choices and not rest and all(map(_is_cell, choices)):
            return Parameter(name, choices=tuple(choices))
        case {"low": low, "high": high, **rest} if _is_number(low) and _is_number(high):
            step: Any = rest.pop("step", None)
            log = rest.pop("log", False)
            if not rest and (step is None or _is_number(step)) and isinstance(log, bool):
                return Parameter(name, float(low), float(high), step and float(step), log)
    raise InputError(f"Cannot read the parameter {name} = {value!r}; write {_FORMS}.")


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_cell(value: Any) -> bool:
    return bool(value) if isinstance(value, str) else _is_number(value) and math.isfinite(value)


def _is_range(value: object) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and all(map(_is_number, value)))
