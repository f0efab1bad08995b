"""What a study consists of: trials, each with its own data and forward model, and the cells that share them."""

import zlib
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from backfold import problems
from backfold.errors import InputError, choose, require_count
from backfold.learning.training import effort_factor
from backfold.methods import METHODS
from backfold.methods.cvae import CVAE
from backfold.methods.inn import INN
from backfold.methods.method import Method
from backfold.methods.mmn import MMN
from backfold.methods.paper import EPOCHS
from backfold.methods.tandem import Tandem
from backfold.problems import PROBLEMS, Problem
from backfold.studies.bench.published import sizes

PAPERS_ORDER = ("mdn", "inn", "cinn", "cvae", "tandem", "ga", "na", "mmn")
PRESETS: dict[str, type[MMN]] = {"tandem-paper": Tandem, "mmn-paper": MMN}
# The study scores designs, so these two get the loss that sharpens their draws on every problem.
SHARPENED: dict[str, Method] = {"inn": INN(resimulation=1), "cvae": CVAE(resimulation=1)}
MANIFOLDS = (1, 2, 3, 6)
GENERATED = (0, 0.2, 1, 5)  # as multiples of the runs; 0 trains on the runs themselves
SWEEP_EFFORT = 0.5  # as a share of the study's effort
QUICK_ROWS, QUICK_TARGETS = 5000, 200


@dataclass(frozen=True)
class Trial:
    """One draw of a problem's runs and targets, and the forward model fitted to those runs."""

    problem: Problem
    rows: int
    targets: int
    effort: float
    seed: int

    @property
    def key(self) -> str:
        """A file name that changes with anything that the results depend on, a simulator's files included."""
        digest = zlib.crc32(repr((version("backfold"), self.rows, self.targets, self.effort)).encode())
        for path in getattr(self.problem, "files", ()):
            digest = zlib.crc32(path.read_bytes(), digest)
        return f"{self.problem.name}-seed{self.seed}-{digest:08x}"


@dataclass(frozen=True)
class Cell:
    """One method to train and score: a row of the tables, or a point of a sweep.

    `value` tells apart cells of one name: it is the point of the sweep, or a preset's epochs.
    """

    name: str
    method: Method
    sweep: Literal["manifolds", "generated"] | None = None
    value: float | None = None

    @property
    def key(self) -> str:
        return "-".join(str(part) for part in (self.name, self.sweep, self.value) if part is not None)


@dataclass(frozen=True)
class Study:
    """Which problems and methods to run, and how.

    Parameters
    ----------
    problems
        Built-in problems. The default is the paper's four, with the neural Meta-Material if there is a folder.
    methods
        The default is the paper's eight. mmn-paper and tandem-paper have the paper's networks and training.
    seeds
        How many times to repeat everything, on new runs and targets.
    effort
        "quick", "normal", "thorough", or a multiple of the normal training time.
    quick
        Quick effort, 5,000 runs and 200 targets, and just sine and arm unless problems are named.
    sweeps
        Whether to vary MMN's manifolds and generated points, if mmn is among the methods.
    epochs
        For mmn-paper and tandem-paper.
    folder
        The networks of metamaterial-neural.
    """

    problems: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()
    seeds: int = 1
    effort: str | float | None = None
    quick: bool = False
    sweeps: bool = True
    epochs: int = EPOCHS
    folder: Path | None = None

    def trials(self) -> list[Trial]:
        require_count("seeds", self.seeds)
        metamaterial = "metamaterial-dipole" if self.folder is None else "metamaterial-neural"
        usual = ("sine", "arm") if self.quick else ("sine", "arm", metamaterial, "shell")
        names = dict.fromkeys(name.lower() for name in self.problems or usual)
        reading = [name for name in names if choose(PROBLEMS, name, "problem").needs_folder]
        if self.folder is not None and not reading:
            raise InputError("None of these problems reads files; leave out the folder, or add metamaterial-neural.")
        effort = effort_factor(("quick" if self.quick else "normal") if self.effort is None else self.effort)
        trials = []
        for name in names:
            problem = problems.get(name, self.folder if name in reading else None)
            rows, targets = (QUICK_ROWS, QUICK_TARGETS) if self.quick else sizes(name)
            trials += [Trial(problem, rows, targets, effort, seed) for seed in range(self.seeds)]
        return trials

    def cells(self, trial: Trial) -> list[Cell]:
        names = dict.fromkeys(name.lower() for name in self.methods or PAPERS_ORDER)
        cells = [self._cell(name) for name in names]
        if self.sweeps and "mmn" in names:
            single = MMN(manifolds=1)
            cells += [Cell("mmn", MMN(manifolds=count), "manifolds", count) for count in MANIFOLDS]
            cells += [
                Cell("mmn", replace(single, generated=round(times * trial.rows)), "generated", times)
                for times in GENERATED
            ]
        return cells

    def _cell(self, name: str) -> Cell:
        if name in PRESETS:
            return Cell(name, PRESETS[name](preset="paper", epochs=self.epochs), value=self.epochs)
        if name in SHARPENED:
            return Cell(name, SHARPENED[name])
        return Cell(name, choose(METHODS | PRESETS, name, "method")())
