"""The layout that docs/architecture.md lists, checked against every import, those inside functions too."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "backfold"
OVERVIEW = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8").split("\n## ")[0]
LAYERS = re.findall(r"^\| `([\w.]+)` \|", OVERVIEW, re.MULTILINE)


def imported(source, package):
    """The full name of everything that the source imports."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def imports_of(layer):
    for file in [SOURCE / layer] if layer.endswith(".py") else (SOURCE / layer).rglob("*.py"):
        package = ".".join(file.parent.relative_to(SOURCE.parent).parts)
        for name in imported(file.read_text(encoding="utf-8"), package):
            yield file.relative_to(SOURCE).as_posix(), name


def points_up(name, layer):
    """`backfold` itself and its own names, such as `fit`, are above every layer."""
    top, inside, *_ = *name.split("."), None
    return top == "backfold" and inside not in [Path(lower).stem for lower in LAYERS[LAYERS.index(layer) :]]


def test_the_layout_lists_the_whole_package():
    found = {file.relative_to(SOURCE).parts[0] for file in SOURCE.rglob("*.py")}
    assert found - {"__init__.py", "__main__.py"} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    assert [(file, name) for file, name in imports_of(layer) if points_up(name, layer)] == []


@pytest.mark.parametrize(
    "source",
    [
        "import backfold.model.file",
        "import backfold as bf",
        "from backfold import fit",
        "from ..search import goal",
        "def late():\n    from backfold.problems import get",
    ],
)
def test_every_form_of_upward_import_is_seen(source):
    assert [points_up(name, "data") for name in imported(source, "backfold.data")] == [True]


def test_simulating_and_reading_tables_need_no_torch():
    imports = (each for layer in LAYERS[LAYERS.index("simulation") :] for each in imports_of(layer))
    # This one reads networks in PyTorch's own format, and imports it only on meeting such a file.
    assert {file for file, name in imports if name.split(".")[0] == "torch"} <= {"problems/metamaterial_neural.py"}


def test_no_modules_import_each_other_in_a_circle():
    files = {".".join(file.relative_to(SOURCE.parent).with_suffix("").parts): file for file in SOURCE.rglob("*.py")}
    modules = {name: file for name, file in files.items() if file.stem != "__init__"}
    graph = {
        name: {
            found.rpartition(".")[0] for found in imported(file.read_text(encoding="utf-8"), name.rpartition(".")[0])
        }
        for name, file in modules.items()
    }
    assert len([name for name in TopologicalSorter(graph).static_order() if name in modules]) == len(modules)
