"""What running a problem needs to know about it."""

from backfold.problems import PROBLEMS, Problem

DEFAULT_BATCH = 256


def is_built_in(problem: object) -> bool:
    return type(problem) in PROBLEMS.values()


def batch_size(problem: Problem) -> int:
    """Rows for one call of `forward`. A user's problem may be slow, so it gets 1 unless it sets `batch`."""
    return problem.batch or (DEFAULT_BATCH if is_built_in(problem) else 1)
