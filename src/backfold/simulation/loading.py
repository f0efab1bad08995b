"""From the way a user names a simulator to a Problem."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from backfold import problems
from backfold.data.files import PathLike
from backfold.data.parameter import Parameter
from backfold.errors import InputError, listing, require_count
from backfold.problems.problem import Problem
from backfold.simulation.description import Outputs, Parameters, read_description, to_parameters, to_y_names
from backfold.simulation.function import FunctionProblem
from backfold.simulation.program import ProgramProblem
from backfold.simulation.script import Script
from backfold.simulation.traits import DEFAULT_BATCH

type ProblemLike = PathLike | Problem | Callable[..., Any]


def load_problem(
    spec: ProblemLike,
    parameters: Parameters | PathLike | None = None,
    *,
    outputs: Outputs | None = None,
    batch: int | None = None,
    folder: PathLike | None = None,
) -> Problem:
    """The problem that `spec` names: a built-in name, "file.py:function", a TOML file, or a callable.

    A function needs `parameters`: a dict like {"gap": (160, 320)}, or a TOML file, by default file.toml
    beside file.py. Without `outputs`, its `y_names` stay empty. `folder` holds a built-in problem's data.
    Only the simulator that `spec` names is run, never one that a file of parameters mentions.
    """
    given = {key: value for key, value in {"outputs": outputs, "batch": batch}.items() if value is not None}
    if isinstance(spec, type) and issubclass(spec, Problem):
        spec = spec()
    named = isinstance(spec, str) and spec in problems.PROBLEMS
    if folder is not None and not named:
        raise InputError("Only a built-in problem reads a folder; leave it out.")
    if named or isinstance(spec, Problem):
        if given or parameters is not None:
            raise InputError("This problem has its own parameters and outputs; leave them out.")
        return spec if isinstance(spec, Problem) else problems.get(str(spec), folder)
    if callable(spec):
        return _function(spec, _described(parameters) | given)
    text = os.fspath(spec) if isinstance(spec, str | os.PathLike) else repr(spec)
    if text.lower().endswith(".toml"):
        if parameters is not None:
            raise InputError(f"{text} has its own parameters; leave the others out.")
        return _from_file(Path(text), read_description(Path(text)) | given)
    if ".py:" not in text:
        raise InputError(
            f"There is no problem {text!r}; give file.py:function, a .toml file, "
            f"or one of {listing(problems.PROBLEMS, most=20)}."
        )
    script = _script(text, Path())
    beside = script.path.with_suffix(".toml")
    return _function(script, _described(beside if parameters is None and beside.exists() else parameters) | given)


def _described(parameters: Parameters | PathLike | None) -> dict[str, Any]:
    if parameters is None:
        raise InputError(
            "A function needs its parameters' bounds: name a TOML file with --parameters, "
            'or in Python give parameters={"gap": (160, 320)}.'
        )
    if isinstance(parameters, str | os.PathLike):
        return read_description(Path(parameters))
    return {"parameters": parameters}


def _from_file(path: Path, description: dict[str, Any]) -> Problem:
    keys = description.keys() - {"parameters", "outputs"}
    if "function" in keys and keys <= {"function", "batch"}:
        return _function(_script(str(description["function"]), path.parent), description)
    if "command" not in keys or not keys <= {"command", "template", "ignore"}:
        raise InputError(
            f"{path} needs either function (and perhaps batch) or command (and perhaps template and ignore)."
        )
    command = description["command"]
    if not command or not isinstance(command, list) or not all(isinstance(word, str) for word in command):
        raise InputError(f'In {path}, command must be a list of quoted words, like ["./solver", "{{input}}"].')
    if "outputs" not in description:
        raise InputError(f"{path} needs outputs: the names or the count of the numbers the program gives.")
    template = path.parent / str(description["template"]) if "template" in description else None
    if template is not None and not template.is_file():
        raise InputError(f"{path} names the template {template}, which is not a file.")
    try:
        ignore = re.compile(description["ignore"]) if "ignore" in description else None
    except (re.error, TypeError) as error:
        raise InputError(f"In {path}, ignore must be a regular expression in quotes ({error}).") from error
    return ProgramProblem(command, path.parent, *_columns(description), template, ignore)


def _script(text: str, folder: Path) -> Script:
    file, _, name = text.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"Name a function as file.py:function, not {text!r}.")
    return Script.read(folder / file, name)


def _function(origin: Callable[..., Any] | Script, description: dict[str, Any]) -> Problem:
    if (batch := description.get("batch")) is not None:
        require_count("batch", batch)
    return FunctionProblem(origin, *_columns(description), DEFAULT_BATCH if batch is True else batch)


def _columns(description: dict[str, Any]) -> tuple[tuple[Parameter, ...], tuple[str, ...]]:
    parameters = to_parameters(description["parameters"])
    return parameters, to_y_names(description.get("outputs"), (p.name for p in parameters))
