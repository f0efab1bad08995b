"""The robotic arm of Ardizzone et al. (2019), by the formula in the MMN paper's appendix."""

import numpy as np

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.problems.problem import Problem

LENGTHS = np.array([0.5, 0.5, 1.0])
PRIOR_WIDTHS = np.array([0.25, 0.5, 0.5, 0.5])


class Arm(Problem):
    """The height y1 and reach y2 of a three-joint arm on a rail: x1 is the rail's height, the rest angles."""

    name = "arm"
    parameters = tuple(Parameter(f"x{i}") for i in range(1, 5))
    y_names = ("y1", "y2")

    def prior(self, unit: Array) -> Array:
        from scipy.special import ndtri

        return PRIOR_WIDTHS * ndtri(unit)

    def forward(self, x: Array, rng: np.random.Generator) -> Array:
        angles = np.cumsum(x[:, 1:], axis=1)
        height = x[:, 0] + (LENGTHS * np.sin(angles)).sum(axis=1)
        return np.column_stack([height, (LENGTHS * np.cos(angles)).sum(axis=1)])
