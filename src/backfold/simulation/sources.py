"""The user's own files behind a simulator: Python files, and those that they import."""

import ast
import hashlib
import sysconfig
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

_LIBRARIES = (Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parents[1])


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_own(path: Path) -> bool:
    """Whether a file is the user's, and not part of Python, backfold or an installed library."""
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return not installed and not any(path.resolve().is_relative_to(folder) for folder in _LIBRARIES)


def contents(path: Path, source: str | None = None) -> dict[Path, str]:
    """What matters in a file and, if it is Python, in each own file that it imports. Nothing is run.

    That is Python's code without comments and layout, or the digest of any other file.
    """
    found: dict[Path, str] = {}
    waiting = [path]
    while waiting:
        if (file := waiting.pop()) in found:
            continue
        try:
            text = source if file == path and source is not None else file.read_bytes() if file.suffix == ".py" else ""
            tree = ast.parse(text)
        except SyntaxError, ValueError:
            tree = ast.parse("")
        found[file] = ast.unparse(tree) or file_digest(file)
        waiting += (each for each in _imported(tree, file, path.parent) if each.is_file() and is_own(each))
    return found


def _imported(tree: ast.Module, file: Path, folder: Path) -> Iterator[Path]:
    """The files that any import statement names, also one inside a function."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files(alias.name.split("."), None, folder)
        elif isinstance(node, ast.ImportFrom):
            package = [str(parent) for parent in file.parents[node.level - 1 : node.level]] if node.level else None
            for alias in node.names:
                yield from _files([*filter(None, (node.module or "").split(".")), alias.name], package, folder)


def _files(parts: Sequence[str], package: list[str] | None, folder: Path) -> Iterator[Path]:
    """The files of a, a.b, a.b.c, ..., as far as these are modules."""
    for part in parts:
        spec = _top_level(part, folder) if package is None else PathFinder.find_spec(part, package)
        if spec is None:
            return
        if spec.has_location and spec.origin:
            yield Path(spec.origin)
        package = list(spec.submodule_search_locations or ())


def _top_level(name: str, folder: Path) -> ModuleSpec | None:
    try:
        return PathFinder.find_spec(name, [str(folder)]) or find_spec(name)
    except ValueError:  # a loaded module without a file, such as __main__
        return None
