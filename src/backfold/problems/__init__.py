"""Built-in simulators, one file each, in NumPy."""

from backfold.errors import choose
from backfold.problems.arm import Arm
from backfold.problems.problem import Problem
from backfold.problems.shell import Shell
from backfold.problems.sine import Sine

PROBLEMS: dict[str, type[Problem]] = {problem.name: problem for problem in (Sine, Arm, Shell)}

__all__ = ["PROBLEMS", "Problem", "get"]


def get(name: str) -> Problem:
    """The built-in problem of that name."""
    return choose(PROBLEMS, name, "problem")()
