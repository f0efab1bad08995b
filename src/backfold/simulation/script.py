"""A function in a Python file, and what it takes for other processes to import it."""

import atexit
import hashlib
import importlib
import inspect
import os
import sys
import tempfile
import tokenize
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from backfold.errors import InputError, listing

# Names a folder that is removed with a worker process, however that ends.
SCRATCH = "BACKFOLD_SCRATCH"
# The folder that the last script added to `sys.path`, and the modules that it imported from there.
_neighbours: dict[str, list[str]] = {}


@dataclass(frozen=True)
class Script:
    """A function in a Python file. It travels as text, so workers need no copy and never see later edits."""

    path: Path
    name: str
    source: str

    @classmethod
    def read(cls, path: Path, name: str) -> Script:
        try:
            with tokenize.open(path) as file:
                return cls(path.resolve(), name, file.read())
        except (OSError, SyntaxError, UnicodeError) as error:
            raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error

    def load(self) -> Callable[..., Any]:
        """Import the file afresh, and return the function."""
        _forget_neighbours()
        folder, before = self.path.parent, set(sys.modules)
        # Its neighbours can be imported, but come last so that they never replace a library.
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
            _neighbours[str(folder)] = []
        try:
            with redirect_stdout(sys.stderr):
                module = self._import()
        except (Exception, SystemExit) as error:
            raise InputError(f"Importing {self.path} failed: {type(error).__name__}: {error}") from error
        finally:
            if str(folder) in _neighbours:
                _neighbours[str(folder)] = [name for name in set(sys.modules) - before if _lies_in(folder, name)]
        if not callable(function := getattr(module, self.name, None)):
            found = listing(name for name, value in vars(module).items() if inspect.isfunction(value))
            raise InputError(f"{self.path.name} has no function {self.name!r}; it has {found or 'none'}.")
        return function

    def _import(self) -> ModuleType:
        """The processes that a simulator spawns import its module by name, so that name gets a file."""
        text = f"__file__ = {str(self.path)!a}\nexec(compile({self.source!a}, __file__, 'exec'))\n"
        name = f"backfold_simulator_{hashlib.sha256(text.encode()).hexdigest()[:12]}"
        Path(_stand_ins().name, f"{name}.py").write_text(text, encoding="ascii")
        if _stand_ins().name not in sys.path:
            sys.path.append(_stand_ins().name)
        sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module(name)


def own_path() -> list[str]:
    """`sys.path` without the folder of a script, which must not lend its modules to another."""
    return [str(entry) for entry in sys.path if entry not in _neighbours]


@cache
def _stand_ins() -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory(prefix="backfold-", dir=os.environ.get(SCRATCH), ignore_cleanup_errors=True)
    atexit.register(folder.cleanup)
    return folder


def _lies_in(folder: Path, name: str) -> bool:
    """Whether a loaded module was found through `folder`. Compiled code cannot be loaded again, and stays."""
    file = Path(getattr(sys.modules[name], "__dict__", {}).get("__file__") or "")
    top = name.partition(".")[0]
    return file.suffix == ".py" and (file == folder / f"{top}.py" or file.is_relative_to(folder / top))


def _forget_neighbours() -> None:
    while _neighbours:
        folder, names = _neighbours.popitem()
        with suppress(ValueError):
            sys.path.remove(folder)
        for name in names:
            sys.modules.pop(name, None)
