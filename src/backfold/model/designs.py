"""Ranked designs: the result of `solve`, and how it is put together."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.spaces.space import Space
from backfold.spaces.targets import Targets


@dataclass(frozen=True, repr=False)
class Designs:
    """For each target, designs in the user's units, best first.

    Attributes
    ----------
    x
        (targets, proposals, D), always within the bounds, grids and constraints.
    y
        (targets, proposals, M), what the forward model predicts for them, or what the simulator gave.
    error
        (targets, proposals), the mean squared error to expect from the simulator, in y's units.
    reachable
        (targets,), whether a design that meets the target was found.
    simulated
        Whether `y` and `error` come from the true simulator.
    """

    x: Array
    y: Array
    error: Array
    reachable: Array
    targets: Targets = field(compare=False)
    x_space: Space = field(compare=False)
    simulated: bool = False

    def __len__(self) -> int:
        return len(self.x)

    def to_frame(self) -> pd.DataFrame:
        """One row per design: target, rank, the parameters, error, reachable. Targets and ranks count from 1."""
        targets, proposals = self.error.shape
        place = {
            "target": np.arange(1, targets + 1).repeat(proposals),
            "rank": np.tile(np.arange(1, proposals + 1), targets),
        }
        verdict = {"error": self.error.ravel(), "reachable": self.reachable.repeat(proposals)}
        x = self.x_space.to_frame(self.x.reshape(targets * proposals, -1))
        x = x.rename(columns=lambda name: f"{name} (parameter)" if name in place or name in verdict else name)
        return pd.concat([pd.DataFrame(place), x, pd.DataFrame(verdict)], axis=1)

    def __repr__(self) -> str:
        return self.to_frame().to_string(index=False, max_rows=20)

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(index=False, max_rows=20, float_format="{:.6g}".format)
