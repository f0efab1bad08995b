"""Options that several commands share, each with its help."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from backfold.cli.values import intervals, pairs, words
from backfold.data.tables.layout import Layout

if TYPE_CHECKING:
    from backfold.spaces.dataset import Declared

type Reading = Annotated[Layout, Parameter(name="*", group="Reading files")]
type Output = Annotated[
    Path | None,
    Parameter(alias="-o", help="The table to write (.csv, .xlsx, .parquet, .npz); else standard output."),
]
type Repeated = Annotated[tuple[str, ...], Parameter(json_list=False, show_default=False)]

# Fitting
type RunsFile = Annotated[
    Path,
    Parameter(help="A table with one run per row, or with just the parameters if a second file holds the outputs."),
]
type OutputsFile = Annotated[Path | None, Parameter(help="A table of the outputs.")]
type Effort = Annotated[str, Parameter(help="quick, normal, thorough, or a multiple of the normal training time.")]
type SurrogateKind = Annotated[
    str, Parameter(help="The forward model: gp, network, or auto for whichever validates better.")
]
type Device = Annotated[str | None, Parameter(help="cpu or cuda; a GPU is used where there is one.")]

# Asking a model
type ModelFile = Annotated[Path, Parameter(help="A file from `fit`.")]
type QuerySeed = Annotated[int, Parameter(help="For methods that draw at random, and for a noisy simulator.")]

# Running a simulator
type ParametersFile = Annotated[
    Path | None, Parameter(help="The TOML file with a function's parameters, if it is not file.toml beside file.py.")
]
type Folder = Annotated[Path | None, Parameter(help="The files of a built-in problem that needs some.")]
type TimeLimit = Annotated[float | None, Parameter(help="Seconds after which a run is stopped and counts as failed.")]
type SameSimulator = Annotated[
    bool, Parameter(help="Continue although the simulator's code has changed, because its results have not.")
]

# Spreading work
type WorkerCount = Annotated[int, Parameter(help="Worker processes on this machine.")]
type Scheduler = Annotated[str | None, Parameter(help="The address of a Dask scheduler, to use its workers instead.")]


@Parameter(name="*", group="Columns")
@dataclass(frozen=True)
class Columns:
    """What the columns of a table of runs are.

    Parameters
    ----------
    x
        The parameters: names, globs (t*) or ranges (t1:t8, 1:8), separated by commas.
    y
        The outputs, if not all the other columns.
    bounds
        NAME=LOW..HIGH, where designs may lie if not over the runs' range.
    step
        NAME=SPACING of the values that can be made: 1 for whole numbers, 0 for any value.
    log
        Parameters on a logarithmic scale.
    categorical
        Columns whose numbers are labels.
    periodic
        NAME=PERIOD of a parameter or an output that wraps round, such as phase=360.
    keep_wild
        Keep values such as -9999, or a lone far one, that would be set aside.
    noise
        [NAME=]SD or [NAME=]PERCENT% of measurement noise that the runs lack, for posteriors.
    """

    x: Annotated[str | None, Parameter(name="-x")] = None
    y: Annotated[str | None, Parameter(name="-y")] = None
    bounds: Repeated = ()
    step: Repeated = ()
    log: Repeated = ()
    categorical: Repeated = ()
    periodic: Repeated = ()
    keep_wild: bool = False
    noise: Repeated = ()

    def declared(self) -> Declared:
        from backfold.data.numbers import as_number
        from backfold.spaces.dataset import Declared

        named = [item if "=" in item else f"*={item}" for item in self.noise]
        noise = pairs((item for item in named if not item.endswith("%")), "--noise")
        percent = pairs((item for item in named if item.endswith("%")), "--noise")
        relative = {name: as_number(value[:-1], f"noise of {name}") / 100 for name, value in percent.items()}
        steps, periods = pairs(self.step, "--step"), pairs(self.periodic, "--periodic")
        return Declared(
            intervals(self.bounds), steps, self.log, self.categorical, noise, relative, periods, self.keep_wild
        )


@Parameter(name="*")
@dataclass(frozen=True)
class Demands:
    """What is asked of designs, besides their targets.

    Parameters
    ----------
    weight
        NAME=WEIGHT of an output; the others weigh 1.
    fixed
        NAME=VALUE of a parameter.
    bounds
        NAME=LOW..HIGH for a parameter, or NAME=A,B for a category.
    constraint
        A formula such as 'gap + diameter <= period'.
    """

    weight: Repeated = ()
    fixed: Repeated = ()
    bounds: Repeated = ()
    constraint: Repeated = ()

    def arguments(self) -> dict[str, Any]:
        """As `Model.solve` and `improve` name them."""
        return {
            "weights": pairs(self.weight, "--weight"),
            "fixed": pairs(self.fixed, "--fixed"),
            "bounds": intervals(self.bounds),
            "constraints": self.constraint,
        }


@Parameter(name="*", group="Objectives and conditions")
@dataclass(frozen=True)
class Wishes:
    """What only the forward model can be asked.

    Parameters
    ----------
    maximize
        An output, a parameter or a formula, such as 'lift / drag'. Several objectives give their Pareto front.
    minimize
        The same, to be as small as can be.
    condition
        A parameter that the targets' rows set to operating conditions; one design then meets all the rows.
        NAME=A,B repeats the targets for each value.
    tolerance
        NAME=SD of a parameter in fabrication. Errors, yields and ranks then allow for it.
    """

    maximize: Repeated = ()
    minimize: Repeated = ()
    condition: Repeated = ()
    tolerance: Repeated = ()

    def arguments(self) -> dict[str, Any]:
        """As `Model.solve` names them."""
        tolerance = pairs((item if "=" in item else f"*={item}" for item in self.tolerance), "--tolerance") or None
        given = (item.partition("=") for item in self.condition)
        conditions = {name.strip(): words(values) or None for name, _, values in given}
        return {
            "maximize": self.maximize,
            "minimize": self.minimize,
            "conditions": conditions,
            "tolerance": tolerance,
        }


NO_COLUMNS, NO_DEMANDS, NO_WISHES = Columns(), Demands(), Wishes()
