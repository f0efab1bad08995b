"""What a fitted model consists of, apart from what it can be asked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from backfold.errors import InputError
from backfold.learning.rows import Rows
from backfold.methods.method import Inverse, Method
from backfold.methods.task import Noise
from backfold.model.quality import Quality
from backfold.search.calibration import Calibration
from backfold.search.formulas import Comparison, Language
from backfold.search.narrowing import narrowed
from backfold.search.query import Setting
from backfold.search.region import Region, relation_constraints
from backfold.spaces.space import Space
from backfold.surrogates.support import Support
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
    support: Support
    effort: float
    seed: int

    @property
    def x_names(self) -> tuple[str, ...]:
        return self.x_space.names

    @property
    def y_names(self) -> tuple[str, ...]:
        return self.y_space.names

    @cached_property
    def language(self) -> Language:
        return Language(self.x_space, self.y_space)

    def setting(
        self, fixed: Any = None, bounds: Any = None, constraints: str | Sequence[str] | None = None, seed: int = 0
    ) -> Setting:
        """The allowed designs and their judge, for the searches in `backfold.search`."""
        comparisons = self.language.comparisons(constraints or ())
        if outputs := [each.text for each in comparisons if not each.difference.names <= set(self.x_names)]:
            raise InputError(f"The constraint {outputs[0]!r} names an output, which only solve can take.")
        return self.narrowed(fixed, bounds, comparisons, seed)

    def narrowed(self, fixed: Any, bounds: Any, constraints: Sequence[Comparison], seed: int) -> Setting:
        """The same, for constraints on parameters that are parsed already."""
        space, banned = narrowed(self.x_space, fixed, bounds)
        if not (restricted := bool(constraints) or space is not self.x_space) and not seed:
            return self._unrestricted
        region = Region(space, banned, [*constraints, *relation_constraints(space)], self.surrogate.anchors)
        return replace(self._unrestricted, region=region, restricted=restricted, seed=seed)

    @cached_property
    def _unrestricted(self) -> Setting:
        """Kept, with its anchors' predictions, so that single targets are answered quickly."""
        return Setting(
            self.surrogate,
            Region.whole(self.x_space, self.surrogate.anchors),
            self.calibration.carry_over,
            support=self.support,
            inflation=self.calibration.inflation,
            explained=self.calibration.explained,
        )
