"""A Python function as a problem."""

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.errors import InputError, listing
from backfold.problems.problem import Problem
from backfold.simulation.chunk import as_outputs
from backfold.simulation.runs import miscount
from backfold.simulation.script import Script


class FunctionProblem(Problem):
    """Calls a function with the parameters by name if it names them all, and otherwise with one array.

    With `batch`, it gets up to that many rows at once. If it has an argument `rng`, it gets a generator.
    If it returns a dict and no outputs are declared, its keys name them; an array under T gives T_1, T_2, ...
    """

    def __init__(
        self,
        origin: Callable[..., Any] | Script,
        parameters: tuple[Parameter, ...],
        y_names: tuple[str, ...] = (),
        batch: int | None = None,
    ) -> None:
        self.origin, self.parameters, self.y_names, self.batch = origin, parameters, y_names, batch
        self.function = origin.load() if isinstance(origin, Script) else origin
        self.name = origin.name if isinstance(origin, Script) else getattr(origin, "__name__", "simulator")
        self._by_name, self.takes_rng = self._convention()
        self._layout: dict[Any, int] = {}  # of the first dict: each key, and how many numbers it has

    @property
    def returned_names(self) -> tuple[str, ...]:
        return tuple(
            f"{key}_{place + 1}" if count > 1 else str(key)
            for key, count in self._layout.items()
            for place in range(count)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return FunctionProblem, (self.origin, self.parameters, self.y_names, self.batch)

    def forward(self, x: Array, rng: np.random.Generator) -> Array:
        if self.batch:
            return self._call(x, rng)
        outputs = [self._call(row, rng) for row in x]
        return outputs[0] if len(outputs) == 1 else np.concatenate(outputs)

    def _call(self, x: Array, rng: np.random.Generator) -> Array:
        """Outputs (rows, M) for a row (D,) or for rows (rows, D)."""
        rows = len(x) if self.batch else 1
        extra = {"rng": rng} if self.takes_rng else {}
        if not self._by_name:
            result = self.function(x.astype(float) if self._numeric else x.copy(), **extra)
        elif self.batch:
            columns = zip(self.parameters, x.T, strict=True)
            named = {p.name: np.array([plain_value(p, value) for value in column]) for p, column in columns}
            result = self.function(**named, **extra)
        else:
            result = self.function(**named_values(self.parameters, x), **extra)
        if isinstance(result, Mapping):
            if not (self.y_names or self._layout):
                self._layout = {key: as_outputs(value, rows).shape[1] for key, value in result.items()}
            if missing := [key for key in self.y_names or self._layout if key not in result]:
                raise InputError(f"returned a dict of {listing(result)}, without {listing(missing)}")
            result = np.hstack([as_outputs(result[key], rows) for key in self.y_names or self._layout])
            if self._layout and result.shape[1] != sum(self._layout.values()):
                raise InputError(miscount(result.shape[1], sum(self._layout.values())))
        elif self.batch and isinstance(result, tuple):  # `return height, reach` gives columns
            result = np.hstack([as_outputs(column, rows) for column in result])
        return as_outputs(result, rows)

    @cached_property
    def _numeric(self) -> bool:
        return not any(isinstance(choice, str) for p in self.parameters for choice in p.choices)

    def _convention(self) -> tuple[bool, bool]:
        """Whether the function takes the parameters by name, and whether it takes `rng`."""
        try:
            signature = inspect.signature(self.function)
        except ValueError:  # compiled code
            return False, False
        extra = {"rng": None} if "rng" in signature.parameters else {}
        named = dict.fromkeys(self.x_names)
        ways: list[tuple[tuple[None, ...], dict[str, None]]] = [((None,), {}), ((), named)]
        for positional, keywords in reversed(ways) if named.keys() <= signature.parameters.keys() else ways:
            try:
                signature.bind(*positional, **keywords, **extra)
            except TypeError:
                continue
            return not positional, bool(extra)
        raise InputError(f"{self.name}{signature} must take one array, or the parameters {listing(named)}.")


def named_values(parameters: tuple[Parameter, ...], row: Array) -> dict[str, Any]:
    return {p.name: plain_value(p, value) for p, value in zip(parameters, row, strict=True)}


def plain_value(parameter: Parameter, value: Any) -> Any:
    """A choice as it was listed, an int for a parameter in whole steps, and otherwise a float."""
    if parameter.choices:
        return next((choice for choice in parameter.choices if choice == value), value)
    number = float(value)
    whole = parameter.step is not None and parameter.step % 1 == 0 and parameter.low % 1 == 0
    return int(number) if whole and number.is_integer() else number
