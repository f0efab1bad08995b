"""The Sine benchmark of Ren, Padilla and Malof (2020)."""

import numpy as np

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.problems.problem import Problem


class Sine(Problem):
    """y = sin(3 pi x1) + cos(3 pi x2), with x uniform on [-1, 1]."""

    name = "sine"
    parameters = (Parameter("x1", -1, 1), Parameter("x2", -1, 1))
    y_names = ("y1",)

    def forward(self, x: Array, rng: np.random.Generator) -> Array:
        return np.sin(3 * np.pi * x[:, :1]) + np.cos(3 * np.pi * x[:, 1:])
