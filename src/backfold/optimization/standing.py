"""How each run does for one target, judged in float64: true errors fall far below what float32 resolves."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.model.solving import in_users_units
from backfold.optimization.acquisition import merits, non_dominated
from backfold.search.assessment import ON_TARGET, SURE, Assessment
from backfold.search.goal import Goal
from backfold.search.specification import Specification

CLOSE = 1e-4  # of y's spread: by default, a smaller root mean square miss meets the target


@dataclass(frozen=True)
class Standing:
    """`y` (runs, width) is in the goal's coordinates. Under noise it is an estimate, with a standard `deviation`."""

    specification: Specification
    goal: Goal
    y: Tensor
    deviation: Tensor
    allowed: Tensor
    good_enough: float | None

    @cached_property
    def usable(self) -> Tensor:
        """Which runs keep to the limits on parameters, and gave all that the target asks about."""
        return self.allowed & ~(self.y.isnan() & self.goal.asked).any(1)

    @cached_property
    def _truth(self) -> Assessment:
        variance = (self.deviation.square() * self.goal.valued)[:, None]
        return replace(Assessment.certain(self.goal, self.y.nan_to_num()[:, None]), variance=variance)

    @cached_property
    def errors(self) -> Array:
        """(runs,), the mean squared error in the user's units."""
        errors = in_users_units(self.specification, self._truth, self.y.nan_to_num()[:, None])[:, 0]
        return np.where(self.usable, errors, np.inf)

    @cached_property
    def objectives(self) -> Array:
        """(runs, objectives), in the user's units."""
        values, specification = self.specification.unscaled(self.y), self.specification
        pairs = zip(specification.objectives, specification.objective_spans, strict=True)
        return np.column_stack(
            [values[:, :0], *(each.sign * (each.sign * values[:, span]).min(1) for each, span in pairs)]
        )

    @cached_property
    def _misfit(self) -> Tensor:
        return self.goal.mean(self._truth.miss + self._truth.variance)[:, 0]

    @cached_property
    def _room(self) -> Tensor:
        return (self.goal.room(self.y.nan_to_num()) - SURE * self.deviation).amin(1)

    @cached_property
    def met(self) -> Tensor:
        """Which runs leave nothing to look for. With an objective none does."""
        if self.goal.aims is not None:
            return torch.zeros_like(self.usable)
        if self.good_enough is None:
            return self.usable & (self._misfit <= CLOSE**2) & (self._room >= 0)
        return torch.from_numpy(self.errors <= self.good_enough) & ((self._room >= 0) | ~self.deviation.any(1))

    @cached_property
    def feasible(self) -> Tensor:
        """Which runs keep every range, and give the values as nearly as a yes demands."""
        return (
            self.usable
            & (self._room >= 0)
            & (self._misfit <= ON_TARGET**2 * (self.goal.weights * self.goal.valued).sum())
        )

    @cached_property
    def ranks(self) -> Array:
        """(runs,), free of units: 0 for the best run, 1 for the next, and so on."""
        shortfall = self._misfit + self._room.clamp(max=0).square() * self.deviation.any(1)
        if self.goal.aims is not None:
            shortfall = shortfall.where(~self.feasible, -self._merits.sum(1))
        order = np.lexsort((shortfall, ~self.feasible, ~self.met, ~self.usable))
        return order.argsort()

    @property
    def best(self) -> int:
        return int(self.ranks.argmin())

    @property
    def is_met(self) -> bool:
        return bool(self.met.any())

    @property
    def is_settled(self) -> bool:
        """Whether the verdict is yes, however far off the values are that the user calls good enough."""
        return self.is_met and bool(self._room[self.best] >= 0)

    def front(self) -> list[int]:
        """The best run; with several objectives, the feasible runs that no other dominates, by the first objective."""
        if self.goal.aims is None or self.goal.aims.count == 1 or not self.feasible.any():
            return [self.best]
        rows = non_dominated(self._merits.masked_fill(~self.feasible[:, None], -torch.inf))
        return rows[self._merits[rows, 0].argsort(descending=True)].tolist()

    @cached_property
    def _merits(self) -> Tensor:
        return merits(self.goal, self.y.nan_to_num())
