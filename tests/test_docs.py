"""The manual against the product: its examples run, its commands parse, its links resolve, its reference is whole."""

import inspect
import re
import shlex
import tomllib
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from cyclopts import MissingArgumentError

import backfold as bf
from backfold import continuation, simulation
from backfold.cli import app
from backfold.learning.training import EFFORTS
from backfold.optimization import Improvement
from backfold.posterior.summary import Summary
from backfold.studies.compare import Leaderboard
from backfold.studies.diagnostics import Diagnostics

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIAL, REFERENCE = ROOT / "docs" / "tutorial.md", ROOT / "docs" / "reference.md"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
COMMANDS = [name for name in app if not name.startswith("-")]

# Each result: its heading in the reference, and the members that only backfold itself uses.
RESULTS = {
    bf.Model: (
        "model",
        "x_space y_space surrogate inverse calibration noise held_out validation support language narrowed setting",
    ),
    bf.Designs: ("designs", "targets x_space question settled deviation"),
    bf.Draws: ("draws", "x_space y_space fit"),
    Summary: ("summary", ""),
    Diagnostics: ("diagnostics", ""),
    Leaderboard: ("leaderboard", ""),
    Improvement: ("improvement", "of"),
    continuation.Spectrum: ("spectrum", "of problem"),
    continuation.MatrixSpectrum: ("matrixspectrum", "axis"),
    bf.reports.Report: ("report", "title sections"),
    bf.problems.Problem: ("problem", "x_dtype draws_jointly sample_at"),
}


def blocks(page, *languages):
    return [body for language, body in FENCE.findall(page.read_text(encoding="utf-8")) if language in languages]


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def spans(text):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", text)]


def sections(page):
    """The text under each heading, by GitHub's anchor for it."""
    _, *parts = re.split(r"^#+ (.*)$", prose(page), flags=re.MULTILINE)
    anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in parts[::2]]
    return dict(zip(anchors, parts[1::2], strict=True))


def command_lines(page):
    lines = "".join(blocks(page, "", "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("backfold ")]


def arguments(command):
    """The command's arguments and options, without the negative forms that the parser lists but backfold turns off."""
    return {
        tuple(name for name in argument.names if name not in argument.negatives): argument
        for argument in app[command].assemble_argument_collection(parse_docstring=True)
        if not argument.children
    }


def run_python(page):
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {"__name__": "__main__"})


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    """A folder to work in, where every named effort is tiny."""
    monkeypatch.chdir(tmp_path)
    for effort in EFFORTS:
        monkeypatch.setitem(EFFORTS, effort, 0.03)
    return tmp_path


@each_page([page for page in PAGES if blocks(page, "python") and page != TUTORIAL])
def test_the_examples_run(page, empty_folder):
    run_python(page)


def test_the_tutorial_works_from_top_to_bottom_and_gives_what_it_says(empty_folder, cli):
    (targets,) = blocks(TUTORIAL, "csv")
    Path("targets.csv").write_text(targets)
    for words in command_lines(TUTORIAL):
        code, _, notes = cli(*words)
        assert code == 0, (words, notes)
    checked = pd.read_csv("checked.csv").iloc[0]
    assert checked["R_450nm":"R_650nm"].max() <= 0.4
    assert checked["MgF2 + Ta2O5 + Al2O3"] < 275  # the best run has 281
    assert pd.read_csv("several.csv").query("rank == 1")["verdict"].tolist() == ["yes", "no"]
    assert "Pass. This design meets every requirement." in Path("report.html").read_text(encoding="utf-8")
    run_python(TUTORIAL)


@each_page(PAGES)
def test_commands_and_fragments_parse(page):
    for words in command_lines(page):
        app.parse_args(words, exit_on_error=False)
    for span in spans(prose(page)):
        if span.startswith("backfold "):
            with suppress(MissingArgumentError):  # a sentence may name just a part of a command
                app.parse_args(shlex.split(span)[1:], exit_on_error=False)
    for fragment in blocks(page, "py"):
        compile(fragment, page.name, "exec")
    for description in blocks(page, "toml"):
        tomllib.loads(description)


def test_the_options_and_scripts_that_pages_name_exist():
    scripts = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "benchmarks").glob("*.py"))
    known = {name for command in COMMANDS for names in arguments(command) for name in names}
    known |= {"--help", *re.findall(r"--[\w-]+", scripts)}
    for page in PAGES:
        options = {span.split()[0] for span in spans(prose(page)) if span.startswith("--")}
        assert options - known == set(), page.name
        files = re.findall(r"\b(?:benchmarks|examples)/[\w/]+\.py", page.read_text(encoding="utf-8"))
        assert [file for file in files if not (ROOT / file).exists()] == [], page.name


@each_page(PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in sections(target), f"{file}#{anchor}"


def test_every_figure_is_shown():
    shown = "".join(map(prose, PAGES))
    assert [file.name for file in (ROOT / "docs" / "figures").iterdir() if f"/{file.name})" not in shown] == []


@each_page(PAGES[1:])
def test_an_index_lists_every_page(page):
    index = next(file for folder in page.parents if (file := folder / "README.md") != page and file.exists())
    assert f"({page.relative_to(index.parent).as_posix()})" in prose(index)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_names_each_command_and_its_help_explains_every_option(command):
    assert command in spans(sections(REFERENCE)["commands"])
    assert [names for names, argument in arguments(command).items() if not argument.parameter.help] == []


def test_every_public_name_is_listed():
    listed = {*spans(prose(REFERENCE)), *spans(prose(ROOT / "docs" / "reports.md"))}
    modules = bf, bf.reports, bf.problems, continuation, simulation
    public = {name: getattr(module, name) for module in modules for name in module.__all__}
    wanted = {name for name, thing in public.items() if not inspect.ismodule(thing) and thing not in list(RESULTS)}
    assert wanted - listed == set()


def test_every_public_signature_can_be_inspected():
    """Annotations are evaluated late, and then fail on a name that is imported only for mypy."""
    modules = bf, bf.reports, continuation, simulation
    public = [getattr(module, name) for module in modules for name in module.__all__]
    methods = [member for result in RESULTS for name, member in vars(result).items() if not name.startswith("_")]
    for function in filter(inspect.isfunction, public + methods):
        assert "return" in inspect.get_annotations(function), function


@pytest.mark.parametrize("result", RESULTS, ids=lambda result: result.__name__)
def test_the_reference_has_every_member_of_a_result(result):
    heading, internal = RESULTS[result]
    members = {name for name in (*dir(result), *inspect.get_annotations(result)) if not name.startswith("_")}
    assert members - {*internal.split(), *spans(sections(REFERENCE)[heading])} == set()
