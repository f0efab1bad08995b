"""The one error that a user's mistake raises."""

from collections.abc import Iterable, Mapping
from numbers import Integral, Real


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and the cure."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short where a spectrum would bring hundreds."""
    texts = [str(name) for name in names]
    if len(texts) <= most:
        return ", ".join(texts)
    return f"{', '.join(texts[: most - 2])}, ... {texts[-1]} ({len(texts)} in all)"


def choose[T](options: Mapping[str, T], name: str, kind: str) -> T:
    """The option of that name, or an error that lists the options."""
    if not isinstance(name, str) or name not in options:
        raise InputError(f"There is no {kind} {name!r}; choose from {listing(options, most=20)}.")
    return options[name]


def require_count(name: str, value: object, least: int = 1) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_positive(name: str, value: object) -> None:
    """Refuse anything but a finite number above 0."""
    if not isinstance(value, Real) or not 0 < float(value) < float("inf"):
        raise InputError(f"{name} must be a positive number, not {value!r}.")
