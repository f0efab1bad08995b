"""Built-in simulators, in NumPy. Each imports SciPy only when it runs, so that listing them stays quick."""

from backfold.data.files import PathLike
from backfold.errors import InputError, choose
from backfold.problems.antireflection import Antireflection
from backfold.problems.arm import Arm
from backfold.problems.gaussian_mixture import GaussianMixture
from backfold.problems.metamaterial_dipole import DipoleMetamaterial
from backfold.problems.metamaterial_neural import NeuralMetamaterial
from backfold.problems.problem import Problem
from backfold.problems.shell import Shell
from backfold.problems.sine import Sine
from backfold.problems.star_cluster import StarCluster
from backfold.problems.tissue import Tissue

PROBLEMS: dict[str, type[Problem]] = {
    problem.name: problem
    for problem in (
        Antireflection,
        Sine,
        Arm,
        Shell,
        NeuralMetamaterial,
        DipoleMetamaterial,
        GaussianMixture,
        Tissue,
        StarCluster,
    )
}

__all__ = ["PROBLEMS", "Problem", "get"]


def get(name: str, folder: PathLike | None = None) -> Problem:
    """The built-in problem of that name. `folder` holds the files of a problem that `needs_folder`."""
    problem = choose(PROBLEMS, name, "problem")
    if problem.needs_folder and folder is None:
        raise InputError(f"{name} is built from files that are not part of backfold; name their folder.")
    if folder is not None and not problem.needs_folder:
        raise InputError(f"{name} reads no files; leave out the folder.")
    return problem() if folder is None else problem(folder)  # type: ignore[call-arg]
