"""Built-in simulators, in NumPy. Each imports SciPy only when it runs, so that listing them stays quick."""

from backfold.errors import choose
from backfold.problems.arm import Arm
from backfold.problems.gaussian_mixture import GaussianMixture
from backfold.problems.problem import Problem
from backfold.problems.shell import Shell
from backfold.problems.sine import Sine
from backfold.problems.tissue import Tissue

PROBLEMS: dict[str, type[Problem]] = {
    problem.name: problem for problem in (Sine, Arm, Shell, GaussianMixture, Tissue)
}

__all__ = ["PROBLEMS", "Problem", "get"]


def get(name: str) -> Problem:
    """The built-in problem of that name."""
    return choose(PROBLEMS, name, "problem")()
