"""Flattening a likelihood until it claims no more than held-out runs bear out."""

from typing import NamedTuple, Self

import numpy as np

from backfold.data.arrays import Array
from backfold.posterior.mixture import log_sum_exp, mixing_weights

TEMPERATURES = 2.0 ** np.arange(9)


class Tempering(NamedTuple):
    """The likelihood to the power 1 / T, averaged over temperatures T with these `chances`.

    An error of the forward model that mimics a change of the parameters leaves no residual, so it shows only in how
    far estimates fall from the truth. One temperature is the adjustment of Ribatet, Cooley and Davison (2012);
    several allow for such errors being mostly small and now and then large.
    """

    chances: Array
    determined: float  # how many parameters a measurement fixes

    @classmethod
    def of(cls, leads: Array, determined: float) -> Self:
        """From twice the log likelihood by which best fits beat the truth, which should be T times a chi-squared."""
        determined = max(determined, 1)
        logs = -(leads[:, None] / TEMPERATURES + determined * np.log(TEMPERATURES)) / 2
        return cls(mixing_weights(logs, TEMPERATURES**-7, 60), determined)

    @property
    def typical(self) -> float:
        return float(np.exp(self.chances @ np.log(TEMPERATURES)))

    def __call__(self, logs: Array, peak: float) -> Array:
        """Of log likelihoods whose greatest is about `peak`."""
        kept = self.chances > 0
        heights = np.log(self.chances[kept]) - self.determined * np.log(TEMPERATURES[kept]) / 2
        finite = np.isfinite(logs)
        return np.where(
            finite, log_sum_exp(heights + np.where(finite, logs - peak, 0)[:, None] / TEMPERATURES[kept]), -np.inf
        )


UNTEMPERED = Tempering(np.eye(len(TEMPERATURES))[0], 1)
