"""The labelled Gaussian mixture of Ardizzone et al. (2019), whose posteriors are known exactly."""

import math

import numpy as np

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.problems.problem import Problem

FAR = 1 + math.sqrt(2)


class GaussianMixture(Problem):
    """A point from one of eight equally likely Gaussians on an octagon, to that component's label.

    The posterior of a label is the equal mixture of the components that carry it.
    """

    name = "gaussian-mixture"
    parameters = (Parameter("x1"), Parameter("x2"))
    y_names = ("label",)

    centres = np.array([(-FAR, 1), (-1, FAR), (1, FAR), (FAR, 1), (FAR, -1), (1, -FAR), (-1, -FAR), (-FAR, -1)])
    labels = np.array([0, 0, 0, 0, 1, 1, 2, 3])
    width = 0.2

    def component(self, x: Array) -> Array:
        """The index (...) of the centre nearest to each point (..., 2)."""
        # All centres are equally far from the origin.
        return np.argmax(x @ self.centres.T, axis=-1)

    def prior(self, unit: Array) -> Array:
        from scipy.special import ndtri

        # The first coordinate picks the component, and what is left of it is uniform again.
        within, component = np.modf(unit[:, 0] * len(self.centres))
        offsets = np.column_stack([within, unit[:, 1]]).clip(1e-16)
        return self.centres[component.astype(int)] + self.width * ndtri(offsets)

    def forward(self, x: Array, rng: np.random.Generator) -> Array:
        # Neighbours are ten widths apart: under one draw in a million strays nearer to another centre.
        return self.labels[self.component(x), None].astype(float)
