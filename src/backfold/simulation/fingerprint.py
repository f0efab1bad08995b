"""What a simulator is made of, so that one table never mixes two of them.

This is half of the check. The other half, in `repeat.py`, runs the simulator.
"""

import ast
import hashlib
import inspect
import sys
import textwrap
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import numpy as np

from backfold.data.parameter import Parameter
from backfold.problems.problem import Problem
from backfold.simulation.function import FunctionProblem
from backfold.simulation.program import ProgramProblem
from backfold.simulation.script import Script
from backfold.simulation.seeding import GENERATORS
from backfold.simulation.sources import contents, is_own
from backfold.simulation.traits import is_built_in


def fingerprint(problem: Problem) -> dict[str, str]:
    """{digest: name} of the user's files and functions behind a simulator, and then of the numbers that it holds.

    The simulator has changed when a part is gone. New parts, such as a cache or a log, do not count.
    """
    walk = _Walk(problem)
    return walk.code | walk.values


class _Walk(cloudpickle.Pickler):  # type: ignore[misc]
    """Looks at each object that would travel to a worker. Those with a persistent id are not entered."""

    def __init__(self, root: object) -> None:
        super().__init__(SimpleNamespace(write=lambda _: None))
        self.code: dict[str, str] = {}
        self.values: dict[str, str] = {}
        self._modules: set[str] = set()
        self._caches: set[int] = set()
        # What cannot be pickled runs with workers=0, and is left to the repeated run.
        with suppress(Exception):
            self.dump(root)

    def persistent_id(self, thing: Any) -> bool | None:
        if id(thing) in self._caches or isinstance(thing, (*GENERATORS, Parameter)) or is_built_in(thing):
            return True
        if isinstance(thing, float):
            self.values[f"{thing:.10g}"] = f"the number {thing:g}"
        elif isinstance(thing, np.ndarray) and not thing.dtype.hasobject:
            self.values[_digest(_rounded(thing).tobytes())] = f"an array or table of shape {thing.shape}"
            return True
        elif isinstance(thing, ProgramProblem):
            self.code[_digest(repr(thing.recipe).encode())] = "its command or template"
            for file in thing.files():
                self._add_file(file)
        elif isinstance(thing, FunctionProblem) and isinstance(thing.origin, Script):
            self._add_file(thing.origin.path, thing.origin.source)
            self._add_tables(getattr(inspect.unwrap(thing.function), "__globals__", {}))
        elif inspect.ismodule(thing):
            self._add_module(thing.__name__)
        elif inspect.isfunction(thing) and thing.__module__ == "__main__":
            self._add_function(thing)
        elif inspect.isfunction(thing) or inspect.isclass(thing):
            self._add_module(thing.__module__)
        else:
            held = getattr(thing, "__dict__", {})
            self._caches |= {id(held[n]) for n in held if isinstance(getattr(type(thing), n, None), cached_property)}
        return None

    def _add_file(self, path: Path, source: str | None = None) -> None:
        for file, content in contents(path, source).items():
            self.code[_digest(f"{file.name} {content}".encode(errors="replace"))] = file.name

    def _add_module(self, name: str) -> None:
        file = getattr(sys.modules.get(name), "__file__", None)
        if file and name != "__main__" and name not in self._modules and is_own(Path(file)):
            self._add_file(Path(file))
        self._modules.add(name)

    def _add_function(self, function: Any) -> None:
        """The script or notebook that calls `simulate` changes for other reasons, so only this part counts."""
        with suppress(OSError, SyntaxError):
            source = ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function))))
            if function.__name__ != "<lambda>":  # whose source is its whole line
                self.code[_digest(source.encode())] = f"the function {function.__name__}"

    def _add_tables(self, variables: dict[str, Any]) -> None:
        """What a file has read while it was imported."""
        for name, value in variables.items():
            if hasattr(type(value), "__array__"):
                self.values |= dict.fromkeys(_Walk(value).values, f"the content of {name}")


def _rounded(array: Any) -> Any:
    """Another processor computes other last digits."""
    with np.errstate(all="ignore"):
        return np.asarray(array).astype({"f": np.float32, "c": np.complex64}.get(array.dtype.kind, array.dtype))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
