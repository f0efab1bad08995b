"""What a fitted model consists of, apart from what it can be asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from backfold.data.inputs import by_column
from backfold.learning.rows import Rows
from backfold.methods.method import Inverse, Method
from backfold.methods.task import Noise
from backfold.model.quality import Quality
from backfold.search.calibration import Calibration
from backfold.search.constraints import parse_constraints
from backfold.search.narrowing import narrowed
from backfold.search.query import Setting
from backfold.search.region import Region
from backfold.spaces.space import Space
from backfold.surrogates.surrogate import Surrogate
from backfold.surrogates.validation import Validation


@dataclass(frozen=True, eq=False, repr=False)
class Parts:
    """`held_out` keeps a few runs that the method was not trained on, and `validation` some for the surrogate."""

    method: Method
    x_space: Space
    y_space: Space
    surrogate: Surrogate
    inverse: Inverse
    calibration: Calibration
    quality: Quality
    noise: Noise
    held_out: Rows
    validation: Validation
    effort: float
    seed: int

    @property
    def x_names(self) -> tuple[str, ...]:
        return self.x_space.names

    @property
    def y_names(self) -> tuple[str, ...]:
        return self.y_space.names

    def setting(
        self,
        fixed: Any = None,
        bounds: Any = None,
        constraints: str | Sequence[str] | None = None,
        seed: int = 0,
    ) -> Setting:
        """The allowed designs and their judge, for the searches in `backfold.search`."""
        if not (
            by_column(fixed, self.x_names, "fixed") or by_column(bounds, self.x_names, "bounds") or constraints or seed
        ):
            return self._unrestricted
        space, banned = narrowed(self.x_space, fixed, bounds)
        rules = parse_constraints(constraints or (), self.x_space)
        region = Region(space, banned, rules, self.surrogate.anchors)
        return Setting(
            self.surrogate, region, self.calibration.carry_over, bool(rules) or space is not self.x_space, seed
        )

    @cached_property
    def _unrestricted(self) -> Setting:
        """Kept, with its anchors' predictions, so that single targets are answered quickly."""
        region = Region(self.x_space, np.zeros(self.x_space.width, bool), (), self.surrogate.anchors)
        return Setting(self.surrogate, region, self.calibration.carry_over)
