"""The linear problem that every solver is given."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from backfold.continuation.data.measurement import Measurement
from backfold.continuation.data.misfit import Misfit, scatter
from backfold.data.arrays import Array


@dataclass(frozen=True)
class Inversion:
    """Find weights on `omega` that are non-negative, sum to 1 and have a low `misfit`.

    `best` holds the weights with the least chi2. The spectrum is weights * norm / widths. If `signed`, the weights
    of a positive part are followed by those of a negative part, and the spectrum is their difference.
    """

    measurement: Measurement
    omega: Array
    norm: Array
    misfit: Misfit
    best: Array
    signed: bool = False

    @classmethod
    def of(cls, measurement: Measurement, omega: Array, norm: Array, misfit: Misfit, signed: bool) -> Inversion:
        """From the misfit of weights in the user's units."""
        misfit = (misfit.signed() if signed else misfit).scaled(norm)
        return cls(measurement, omega, norm, misfit, misfit.best_fit(unit_sum=True), signed)

    def __getitem__(self, cases: slice | Array) -> Inversion:
        return replace(self, **{name: getattr(self, name)[cases] for name in ("measurement", "norm", "misfit", "best")})

    def __len__(self) -> int:
        return len(self.norm)

    def batches(self, size: int) -> Iterator[Inversion]:
        """A few cases at a time, which keeps a solver's arrays in the cache."""
        return (self[start : start + size] for start in range(0, len(self), size))

    @property
    def widths(self) -> Array:
        """The trapezoid rule's share of the axis for each frequency."""
        return np.diff(self.edges)

    @property
    def edges(self) -> Array:
        return cell_edges(self.omega)

    @property
    def least_chi2(self) -> Array:
        return self.misfit.chi2(self.best)

    @property
    def variance(self) -> Array:
        """The variance of the noise in units of the error bars; 1 when they are right.

        Too little scatter may mean generous error bars, but also correlated noise, so it counts half.
        A cautious correlation leaves too little by design.
        """
        seen = scatter(self.least_chi2, self.best, self.measurement.points)
        cautious = [each is not None and each.cautious for each in self.measurement.correlations]
        return np.maximum(seen, np.where(cautious, 1, np.sqrt(seen)))

    def without_constant(self) -> Array:
        """The values (cases, rows) less the Hartree term of the best fit."""
        data = self.measurement
        fit = (self.net(self.best) * self.norm[:, None]) @ data.axis.kernel(self.omega).T
        return data.values - data.constants(fit)[:, None] * data.axis.constant

    def net(self, weights: Array) -> Array:
        """A solver's weights as those of the spectrum."""
        return np.subtract(*np.split(weights, 2, axis=-1)) if self.signed else weights

    def symmetrised(self, weights: Array) -> Array:
        """The even part of (..., frequencies), when that is all that the data can see."""
        mirrored = np.allclose(self.omega, -self.omega[::-1], atol=1e-9 * self.omega[-1])
        if self.measurement.axis.sees_only_even_part and mirrored:
            return (weights + weights[..., ::-1]) / 2
        return weights


def cell_edges(omega: Array) -> Array:
    """Each frequency's cell reaches halfway to its neighbours."""
    return np.concatenate([omega[:1], (omega[1:] + omega[:-1]) / 2, omega[-1:]])
