"""What every simulator offers."""

from abc import ABC, abstractmethod
from typing import final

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
    noisy: bool = False  # whether `forward` draws on its `rng`
    needs_folder: bool = False  # whether it is built from the user's files
    batch: int | None = None  # the most rows that `backfold.simulation` gives one call of `forward`

    @abstractmethod
    def forward(self, x: Array, rng: np.random.Generator) -> Array:
        """Outputs (rows, M) for parameters (rows, D). Any noise comes from `rng`."""

    def prior(self, unit: Array) -> Array:
        """Parameters (rows, D) from points of the unit cube; uniform over the bounds unless overridden."""
        return np.column_stack([p.from_unit(u) for p, u in zip(self.parameters, unit.T, strict=True)])

    @property
    def x_names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    @property
    def x_dtype(self) -> type:
        """The type of an array of x: a category's choices may be words."""
        return object if any(parameter.choices for parameter in self.parameters) else float

    @property
    def draws_jointly(self) -> bool:
        """Whether y depends on more than x, so that a true row can only be drawn whole."""
        return type(self)._draw is not Problem._draw

    def simulate(self, x: ArrayLike, seed: int = 0) -> Array:
        """Outputs (..., M) for parameters (..., D), so that `simulate(designs.x)` works."""
        count = len(self.parameters)
        require_count("seed", seed, least=0)
        if hasattr(x, "columns") and set(self.x_names) <= set(x.columns):
            x = x[list(self.x_names)]  # type: ignore[index]
        try:
            values: Array = np.asarray(x, dtype=self.x_dtype)
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.name} takes rows of {count} numbers, but x is not that: {error}") from error
        if values.shape[-1:] != (count,):
            raise InputError(f"{self.name} takes {count} parameters a row, but x has shape {values.shape}.")
        rows = values.reshape(-1, count)
        if self.x_dtype is float:
            self._require(rows, np.isfinite(rows), "finite numbers")
        y = _blanked(self.forward(rows, np.random.default_rng(seed)))
        return y.reshape(*values.shape[:-1], y.shape[-1])

    def sample(self, n: int, seed: int = 0) -> tuple[Array, Array]:
        """`n` independent draws x from the prior, and their outputs y."""
        require_count("n", n)
        require_count("seed", seed, least=0)
        rng = np.random.default_rng(seed)
        return self.sample_at(rng.random((n, len(self.parameters))), rng)

    @final
    def sample_at(self, unit: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """x and y for these points (rows, D) of the unit cube."""
        x, y = self._draw(unit, rng)
        return x, _blanked(y)

    def _draw(self, unit: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """For a subclass to override where y depends on something that x leaves out."""
        x = self.prior(unit)
        return x, self.forward(x, rng)

    def _require(self, x: Array, valid: Array, needs: str) -> None:
        """Refuse values that mean nothing. Merely leaving the prior's bounds is allowed."""
        if not valid.all():
            row, column = np.argwhere(~valid)[0]
            raise InputError(f"{self.name} needs {needs}, but {self.x_names[column]} is {x[row, column]:g}.")


def _blanked(y: Array) -> Array:
    """The numbers under a mask are not results."""
    return np.ma.filled(y.astype(float), np.nan) if np.ma.isMaskedArray(y) else y
