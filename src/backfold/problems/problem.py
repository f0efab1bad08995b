"""What every simulator offers."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.errors import InputError, require_count


class Problem(ABC):
    """A forward process y = f(x) with a prior over x."""

    name: str
    parameters: tuple[Parameter, ...]
    y_names: tuple[str, ...]

    @abstractmethod
    def forward(self, x: Array, rng: np.random.Generator) -> Array:
        """Outputs (rows, M) for parameters (rows, D). Any noise comes from `rng`."""

    def prior(self, unit: Array) -> Array:
        """Parameters (rows, D) from points of the unit cube; uniform over the bounds unless overridden."""
        return np.column_stack([p.from_unit(u) for p, u in zip(self.parameters, unit.T, strict=True)])

    @property
    def x_names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    def simulate(self, x: ArrayLike, seed: int = 0) -> Array:
        """Outputs (..., M) for parameters (..., D), so that `simulate(designs.x)` works."""
        has_choices = any(parameter.choices for parameter in self.parameters)
        values = np.asarray(x, dtype=object if has_choices else float)
        count = len(self.parameters)
        if values.shape[-1:] != (count,):
            raise InputError(f"{self.name} takes {count} parameters a row, but x has shape {values.shape}.")
        y = self.forward(values.reshape(-1, count), np.random.default_rng(seed))
        return y.reshape(*values.shape[:-1], y.shape[-1])

    def sample(self, n: int, seed: int = 0) -> tuple[Array, Array]:
        """`n` independent draws x from the prior, and their outputs y."""
        require_count("n", n)
        rng = np.random.default_rng(seed)
        x = self.prior(rng.random((n, len(self.parameters))))
        return x, self.forward(x, rng)
