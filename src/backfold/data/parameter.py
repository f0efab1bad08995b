"""One parameter of a forward process: its name and the values that it may take."""

import math
from dataclasses import dataclass

import numpy as np

from backfold.data.arrays import Array
from backfold.errors import InputError


@dataclass(frozen=True)
class Parameter:
    """A number in [low, high], optionally in multiples of `step` from `low`, or one of `choices`.

    `log` says that ratios matter rather than differences.

    >>> Parameter("layers", 1, 5, step=1), Parameter("metal", choices=("Ag", "Au"))
    """

    name: str
    low: float = -math.inf
    high: float = math.inf
    step: float | None = None
    log: bool = False
    choices: tuple[str | float, ...] = ()

    def __post_init__(self) -> None:
        if not self.low <= self.high:
            raise InputError(f"The bounds of {self.name} must be low, high; got {self.low}, {self.high}.")
        if self.step is not None and not 0 < self.step < math.inf:
            raise InputError(f"The step of {self.name} must be a positive number, not {self.step}.")
        if self.log and self.low <= 0:
            raise InputError(f"{self.name} is on a log scale, so its lower bound must be above 0.")

    def __str__(self) -> str:
        if self.choices:
            return f"{self.name}: one of {', '.join(c if isinstance(c, str) else f'{c:g}' for c in self.choices)}"
        if self.low == self.high:
            return f"{self.name}: always {self.low:.12g}"
        steps = f" in steps of {self.step:g}" if self.step else ""
        return f"{self.name}: {self.low:.12g} to {self.top:.12g}{steps}{', on a log scale' if self.log else ''}"

    def from_unit(self, unit: Array) -> Array:
        """Values spread evenly over the parameter, from numbers in [0, 1)."""
        if self.choices:
            return np.array(self.choices, dtype=object)[(unit * len(self.choices)).astype(int)]
        # Half a step more at each end gives the end values their full share.
        margin = 0.0 if self.step is None or self.log else self.step / 2
        low, high = self.low - margin, self.top + margin
        return self.snap(low * (high / low) ** unit if self.log else low + (high - low) * unit)

    @property
    def top(self) -> float:
        """The largest allowed value: `high`, or the last step below it."""
        if self.step is None:
            return self.high
        return min(
            self.high,
            round(self.low + self.step * math.floor((self.high - self.low) / self.step + 1e-9), self.digits),
        )

    def snap(self, values: Array) -> Array:
        """The nearest allowed numbers."""
        if self.step is not None:
            values = np.round(self.low + self.step * np.round((values - self.low) / self.step), self.digits)
        return np.clip(values, self.low, self.top)

    @property
    def digits(self) -> int:
        """Decimals that keep the grid and drop rounding noise, so that 30 + 3 * 0.1 is 30.3."""
        return 12 - math.ceil(math.log10(max(abs(self.low), abs(self.high), self.step or 0)))
