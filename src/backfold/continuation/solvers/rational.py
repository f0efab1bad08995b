"""A function given by its poles."""

from dataclasses import dataclass

import numpy as np

from backfold.continuation.data.axis import Axis
from backfold.data.arrays import Array


@dataclass(frozen=True)
class Rational:
    """The sum of residues / (z - poles) above the real axis. Its spectrum is -Im / pi there.

    A real pole is a sharp line. A pole below the axis is a peak, whose half-width is its distance from the axis.
    """

    poles: Array
    residues: Array

    @classmethod
    def of(cls, poles: Array, residues: Array) -> Rational:
        """With the poles from left to right."""
        order = np.argsort(poles.real)
        return cls(poles[order], residues[order])

    def weights(self, edges: Array) -> Array:
        """The spectral weight in each cell of the real axis."""
        return -self.integrals(edges).imag / np.pi

    def data(self, axis: Axis) -> Array:
        """What would be measured on that axis."""
        return axis.response(self.poles, self.residues).sum(axis=1)

    def integrals(self, edges: Array) -> Array:
        """Its integral over each cell of the real axis, which is finite even where the cell holds a line."""
        above = edges[:, None] - self.poles + 1e-12j * np.diff(edges).min()
        return np.diff(np.log(above) @ self.residues)

    def real_part(self, axis: Axis, omega: Array, edges: Array) -> Array:
        """That of `real_axis.retarded`, averaged over each frequency's cell."""
        mean = self.integrals(edges).real / np.diff(edges)
        return mean if axis.statistics == "fermion" else self.residues.sum().real - omega * mean
