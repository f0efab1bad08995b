"""Telling whether two simulators are the same, so that one table never mixes them."""

import ast
import hashlib
import inspect
from dataclasses import asdict
from functools import cached_property, partial
from numbers import Number
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from backfold.problems.problem import Problem
from backfold.simulation.seeding import closure_of
from backfold.simulation.traits import is_built_in

DEPTH = 5


def outline(problem: Problem) -> dict[str, Any]:
    """A problem's columns, as JSON holds them."""
    parameters = [
        {"name": p.name, "choices": list(p.choices)}
        if p.choices
        else {**asdict(p), "low": str(float(p.low)), "high": str(float(p.high)), "choices": None}
        for p in problem.parameters
    ]
    return {"parameters": parameters, "outputs": list(problem.y_names)}


def code_digest(problem: Problem) -> str:
    """Changes with the simulator's code and settings, but not with its comments, layout or folder."""
    if hasattr(problem, "code"):
        essence = problem.code
    elif is_built_in(problem):
        essence = [problem.name, _attributes(problem)]
    else:
        essence = problem
    return hashlib.sha256(_describe(essence, DEPTH).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def plain_source(source: str) -> str:
    """Python source without comments, in one layout."""
    return ast.unparse(ast.parse(source))


def _describe(value: Any, depth: int) -> str:
    """Text that is the same in every Python session, which neither a pickle nor a repr is."""
    if value is None or isinstance(value, Number | str | bytes):
        return repr(value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return hashlib.sha256(value.tobytes()).hexdigest()
    if depth == 0 or inspect.ismodule(value) or inspect.isclass(value):
        return ""
    return f"[{', '.join(_describe(part, depth - 1) for part in _parts(value))}]"


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict):
        return [part for pair in value.items() for part in pair]
    if isinstance(value, partial):
        return [value.func, *value.args, *_parts(value.keywords)]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if inspect.isfunction(value):
        used = [value.__globals__.get(name) for name in sorted(_names(value.__code__))]
        used += closure_of(value).values()
        return [_instructions(value.__code__), value.__defaults__, value.__kwdefaults__, *used]
    if isinstance(value, Problem) or callable(value):
        methods = [method for method in vars(type(value)).values() if inspect.isfunction(method)]
        return [getattr(value, "__name__", None), *methods, *_attributes(value)]
    return _attributes(value)


def _attributes(value: Any) -> list[Any]:
    found = getattr(value, "__dict__", {})
    return [found[n] for n in sorted(found) if not isinstance(getattr(type(value), n, None), cached_property)]


def _instructions(code: CodeType) -> str:
    """Bytecode rather than source, which a prompt does not keep and an editor may have changed since."""
    constants = [
        _instructions(c) if inspect.iscode(c) else repr(sorted(map(repr, c)) if type(c) is frozenset else c)
        for c in code.co_consts
    ]
    return repr([code.co_code, code.co_names, constants])


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(c) for c in code.co_consts if inspect.iscode(c)))
