"""An external program as a problem. It starts without a shell, in an empty folder of its own."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.errors import InputError, listing
from backfold.problems.problem import Problem
from backfold.simulation.function import named_values
from backfold.simulation.printout import check_complaints, last_numbers
from backfold.simulation.process import ending
from backfold.simulation.script import SCRATCH

RESERVED = ("input", "output", "seed", "here")
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_PATHS = [re.compile(rf"(?:\{{here\}}|(?<![\w.}}]))/{rest}+") for rest in (r"[^\s\"',;:()<>]", r"[^\r\n\"']")]


class ProgramProblem(Problem):
    """Runs `command` for each row, with every {parameter} and each of these filled in:

    {input}, a file of the values: JSON, or else `template` filled in likewise; {output}, a file to read
    instead of standard output; {seed}, a whole number for the run's noise; {here}, `folder`.
    Lines of its output in which `ignore` is found are dropped.
    """

    def __init__(
        self,
        command: Sequence[str],
        folder: Path,
        parameters: tuple[Parameter, ...],
        y_names: tuple[str, ...],
        template: Path | None = None,
        ignore: re.Pattern[str] | None = None,
    ) -> None:
        self.name, self.parameters, self.y_names = Path(command[0]).name, parameters, y_names
        self._folder, self._ignore = folder.resolve(), ignore
        self._input_name = "input.json" if template is None else template.name
        # Bytes that are not UTF-8 pass through unchanged.
        self._template = None if template is None else template.read_bytes().decode(errors="surrogateescape")
        # A run starts elsewhere, so files named beside the description get their whole path.
        self._command = [
            "{here}/" + word if _is_file(folder / word) and not Path(word).is_absolute() else word for word in command
        ]
        self._check()
        self.recipe = (self._command, self._template)

    def files(self) -> list[Path]:
        """The user's files that the command or the template names by a whole path, for every choice."""
        named = self._command[1:] if Path(self._command[0]).is_absolute() else self._command
        # A path may be part of a word, or a word with spaces in it.
        texts = {path for text in (*named, self._template or "") for form in _PATHS for path in form.findall(text)}
        for p in self.parameters:
            texts |= {_fill(text, {p.name: choice}) for text in texts for choice in p.choices}
        paths = {Path(_fill(text, {"here": self._folder})) for text in texts}
        return sorted(path for path in paths if _is_file(path) and path.parts[1] not in ("dev", "proc"))

    def forward(self, x: Array, rng: np.random.Generator) -> Array:
        return np.array([self._run(named_values(self.parameters, row), rng) for row in x])

    def _run(self, values: dict[str, Any], rng: np.random.Generator) -> list[float]:
        with tempfile.TemporaryDirectory(dir=os.environ.get(SCRATCH), ignore_cleanup_errors=True) as folder:
            given, taken = Path(folder, self._input_name), Path(folder, "backfold-output.txt")
            seed = int(rng.integers(1, 2**31))
            fields = {**values, "input": given, "output": taken, "seed": seed, "here": self._folder}
            text = json.dumps(values) if self._template is None else _fill(self._template, fields)
            given.write_bytes(text.encode(errors="surrogateescape"))
            done = subprocess.run(
                [_fill(word, fields) for word in self._command],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
            )
            if done.returncode != 0:
                last_words = (done.stderr.strip() or done.stdout.strip()).splitlines()[-1:]
                raise InputError(": ".join([f"the program ended with {ending(done.returncode)}", *last_words]))
            check_complaints(done.stderr, self._ignore)
            if "output" not in self._fields:
                return last_numbers(done.stdout, self._ignore)
            check_complaints(done.stdout, self._ignore)
            if not taken.exists():
                raise InputError("the program did not write {output}")
            return last_numbers(taken.read_text(encoding="utf-8-sig", errors="replace"), self._ignore)

    def _check(self) -> None:
        if clashes := [name for name in self.x_names if name in RESERVED]:
            raise InputError(f"In a command, {{{clashes[0]}}} has its own meaning; rename that parameter.")
        in_command = {name for word in self._command for name in _PLACEHOLDER.findall(word)}
        self._fields = in_command | set(_PLACEHOLDER.findall(self._template or ""))
        known = [*self.x_names, *RESERVED]
        if unknown := sorted(name for name in in_command.difference(known) if name.isidentifier()):
            raise InputError(f"The command has {{{unknown[0]}}}, which is none of {listing(known, 20)}.")
        all_passed = self._template is None and "input" in self._fields
        if not all_passed and (unused := [name for name in self.x_names if name not in self._fields]):
            raise InputError(f"The program never gets {listing(unused)}; add {{{unused[0]}}} or {{input}}.")


def _fill(text: str, fields: Mapping[str, object]) -> str:
    return _PLACEHOLDER.sub(lambda match: str(fields.get(match[1], match[0])), text)


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  Path.is_file raises on a word too long to be a name
