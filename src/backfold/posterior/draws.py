"""Draws from posteriors: the result of `sample`."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.posterior.circular import unwrapped
from backfold.posterior.goodness import Fit
from backfold.posterior.summary import Summary, central_levels, choice_shares, summarise
from backfold.spaces.space import Space


@dataclass(frozen=True, eq=False, repr=False)
class Draws:
    """For each observation, equally likely parameters in the user's units.

    Attributes
    ----------
    x
        (observations, draws, D), always within the bounds and on the grids.
    unusual
        (observations,), whether no parameters explain an observation, so that its draws mean little.
    prior
        (rows, D), draws of what was known before the measurement.
    fit
        The best fit to each observation; None where there is no forward model.
    """

    x: Array
    unusual: Array
    prior: Array
    x_space: Space
    fit: Fit | None = None
    y_space: Space | None = None

    @property
    def chi2(self) -> Array:
        """(observations,), the best fit's chi-squared, which allows for the forward model's error."""
        return self._of_fit("chi2")

    @property
    def dof(self) -> Array:
        """(observations,), its degrees of freedom: about what `chi2` is when all is well."""
        return self._of_fit("dof")

    @property
    def widening(self) -> Array:
        """(observations,), how many times wider the forward model's error makes an interval, at the most."""
        return self._of_fit("widening")

    @property
    def effective(self) -> Array:
        """(observations,), how many independent draws they are worth, at the most."""
        return np.minimum(self._of_fit("effective"), self.x.shape[1])

    @property
    def noise(self) -> Array:
        """(observations, M), the standard deviations that were stated or found; for repeats, of their mean."""
        noise = self._of_fit("noise")
        return noise if self.y_space is None else noise[:, self.y_space.starts]

    def _of_fit(self, name: str) -> Array:
        return np.full(len(self), np.nan) if self.fit is None else getattr(self.fit, name)

    def __len__(self) -> int:
        return len(self.x)

    def of(self, observation: int) -> Array:
        """The draws (draws, D) of one observation, counted from 0."""
        if not isinstance(observation, Integral) or not 0 <= observation < len(self):
            raise InputError(f"observation must be a whole number from 0 to {len(self) - 1}, not {observation!r}.")
        return self.x[observation]

    def summary(self, observation: int = 0, level: float = 0.9) -> Summary:
        """What one observation says about x; print it for plain words. Intervals hold `level` of the draws."""
        x = self.of(observation)
        title = f"Observation {observation + 1} of {len(self):,}" if len(self) > 1 else "The observation"
        fit = None if self.fit is None else Fit(*(part[observation] for part in self.fit))
        return summarise(x, self.prior, self.x_space, level, title, bool(self.unusual[observation]), fit)

    def to_arviz(self, observation: int = 0) -> dict[str, Array]:
        """One observation's draws as ArviZ reads them: {name: (1 chain, draws)}, with a choice by its position."""
        x = unwrapped(self.of(observation), self.x_space)
        return {
            column.name: np.array([[*map(column.choices.index, values)] if column.choices else values.astype(float)])
            for column, values in zip(self.x_space.columns, x.T, strict=True)
        }

    def to_frame(self) -> pd.DataFrame:
        """One row per draw: observation, draw, the parameters, unusual. Observations and draws count from 1."""
        observations, count, _ = self.x.shape
        place = {
            "observation": np.arange(1, observations + 1).repeat(count),
            "draw": np.tile(np.arange(1, count + 1), observations),
        }
        x = self.x_space.to_frame(self.x.reshape(observations * count, -1))
        x = x.rename(columns=lambda name: f"{name} (parameter)" if name in (*place, "unusual") else name)
        return pd.concat([pd.DataFrame(place), x], axis=1).assign(unusual=self.unusual.repeat(count))

    def intervals(self, level: float = 0.9) -> pd.DataFrame:
        """One row per observation: each number's median, low and high, and each choice's probability, and the fit."""
        levels = central_levels(level)
        parts: list[tuple[str, Array]] = [("observation", np.arange(1, len(self) + 1))]
        for column, values in zip(
            self.x_space.columns, np.moveaxis(unwrapped(self.x, self.x_space), -1, 0), strict=True
        ):
            if column.choices:
                parts += [
                    (f"{column.name} is {label}", share) for label, share in choice_shares(column, values).items()
                ]
            else:
                low, median, high = np.quantile(values.astype(float), levels, axis=1, method="nearest")
                parts += [(f"{column.name} median", median), (f"{column.name} low", low), (f"{column.name} high", high)]
        return pd.DataFrame(dict(parts)).assign(chi2=self.chi2, unusual=self.unusual)

    def __repr__(self) -> str:
        heading = f"{self.x.shape[1]:,} draws for each of {len(self):,} observations; medians and 90% intervals:"
        return f"{heading}\n{self.intervals().to_string(index=False, max_rows=20, max_cols=14)}"
