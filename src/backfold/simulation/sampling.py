"""Where to run a simulator."""

import numpy as np

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.problems.problem import Problem
from backfold.simulation.traits import batch_size

_BITS = 30


def space_filling(n: int, dimensions: int, seed: int) -> Array:
    """The first n points of a scrambled Sobol sequence, strictly inside the unit cube."""
    from scipy.stats.qmc import Sobol

    sequence = Sobol(dimensions, bits=_BITS, rng=np.random.default_rng(seed))
    # SciPy warns unless the first draw is a power of two, but any prefix fills the space well.
    points = np.vstack([sequence.random(1), sequence.random(n - 1)])
    return points + 0.5 ** (_BITS + 1)


class JointDraws(Problem):
    """A problem that `draws_jointly`, as a map from the unit cube to whole rows: its x, then its y."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.name, self.batch = problem.name, batch_size(problem)
        self.parameters = tuple(Parameter(f"unit_{name}", 0, 1) for name in problem.x_names)
        self.y_names = (*problem.x_names, *problem.y_names)

    def forward(self, x: Array, rng: np.random.Generator) -> Array:
        return np.hstack(self._problem.sample_at(x, rng))
