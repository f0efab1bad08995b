"""Targets and objectives in the user's terms, as a goal in coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.search.assessment import ON_TARGET
from backfold.search.formulas import Comparison, Formula, Language
from backfold.search.goal import Aims, Goal
from backfold.search.response import Response
from backfold.search.targets import Targets
from backfold.spaces.curves import quantities
from backfold.spaces.space import Space

MOST_OBJECTIVES = 4


@dataclass(frozen=True)
class Objective:
    """A formula to raise if `sign` is 1, and to lower if it is -1."""

    formula: Formula
    sign: int

    def __str__(self) -> str:
        return f"{'maximize' if self.sign > 0 else 'minimize'} {self.formula.text}"

    @classmethod
    def all_of(
        cls, maximize: str | Sequence[str] | None, minimize: str | Sequence[str] | None, language: Language
    ) -> list[Self]:
        """Those to maximize come first."""
        found: list[Self] = []
        for sign, texts in (1, maximize), (-1, minimize):
            for text in [texts] if isinstance(texts, str) else texts or ():
                is_output = text in language.y_space.names and text not in language.y_space.planar
                is_output = is_output and not language.y_space.columns[language.y_space.names.index(text)].choices
                formula = language.column(text) if is_output else language.formula(text, "objective")
                if formula.axis is not None or not formula.names:
                    raise InputError(
                        f"The objective {text!r} must be one number that depends on the design, as mean(y[:]) is."
                    )
                if formula.period:
                    raise InputError(
                        f"The objective {text!r} wraps round, so it has no extreme; give it a target instead."
                    )
                if formula.text in [other.formula.text for other in found]:
                    raise InputError(f"{text!r} is an objective twice; give it once.")
                found.append(cls(formula, sign))
        if len(found) > MOST_OBJECTIVES:
            raise InputError(f"There can be at most {MOST_OBJECTIVES} objectives; turn the others into ranges.")
        return found

    @property
    def points(self) -> Formula:
        """What to raise or lower. For the worst point of a band it is all its points, which is far easier to climb."""
        how, band = self.formula.extreme or ("", self.formula)
        return band if how == ("min" if self.sign > 0 else "max") else self.formula


def with_constraints(targets: Targets, constraints: Sequence[Comparison]) -> Targets:
    """Constraints that the model has to predict are requirements of every target."""
    for each in constraints:
        if each.smaller.names and each.larger.names:
            formula = replace(each.difference, text=f"{each.smaller.text} - ({each.larger.text})")
            targets = targets.asking(formula, 0 if each.equal else np.nan, 0)
        else:
            formula, other = (each.smaller, each.larger) if each.smaller.names else (each.larger, each.smaller)
            limit = float(other(torch.zeros(0), torch.zeros(0)))
            if not np.isfinite(limit):
                raise InputError(f"The limit in the constraint {each.text!r} is no finite number.")
            low, high = (
                (limit, limit) if each.equal else (np.nan, limit) if formula is each.smaller else (limit, np.nan)
            )
            targets = targets.asking(formula, low, high)
    return targets


@dataclass(frozen=True, eq=False)
class Specification:
    """The coordinates that targets are stated in: those of y, then the targets' formulas, then the objectives'.

    `weights` has one for each output, and then one for each of the targets' formulas.
    """

    y_space: Space
    response: Response | None
    weights: Array
    objectives: Sequence[Objective] = ()

    def goal(self, targets: Targets, dtype: torch.dtype = torch.float32) -> Goal:
        low = torch.from_numpy(self.y_space.encode(targets.low)).to(dtype)
        high = low if targets.high is targets.low else torch.from_numpy(self.y_space.encode(targets.high)).to(dtype)
        shares = self.weights / (self.weights.max() or 1)
        if (response := self.response) is None:
            return Goal.between(low, high, torch.from_numpy(self.y_space.per_coordinate(shares)).to(dtype))
        widths = np.array([formula.width for formula in response.formulas], int)
        ends = ((torch.from_numpy(self._formula_ends(targets)) - response.centre) / response.scale).to(dtype)
        outputs = len(self.y_space.names)
        shares = np.append(shares, [0] * len(self.objectives))
        shares = np.concatenate([self.y_space.per_coordinate(shares[:outputs]), shares[outputs:].repeat(widths)])
        goal = Goal.between(
            torch.cat([low, ends[0]], 1), torch.cat([high, ends[1]], 1), torch.from_numpy(shares).to(dtype)
        )
        period = torch.cat([torch.zeros(self.y_space.width), response.period]) if response.period.any() else None
        return replace(goal, period=period, aims=self._aims)

    @cached_property
    def objective_spans(self) -> list[slice]:
        return self.response.spans[len(self.response.spans) - len(self.objectives) :] if self.response else []

    @cached_property
    def _aims(self) -> Aims | None:
        if not self.objectives:
            return None
        coordinates = [torch.arange(span.start, span.stop) for span in self.objective_spans]
        which = torch.arange(len(coordinates)).repeat_interleave(torch.tensor([*map(len, coordinates)]))
        signs = torch.tensor([float(objective.sign) for objective in self.objectives])[which]
        # A band's points have centres of their own, which must not decide which of them is the worst.
        assert self.response is not None
        offsets = (self.response.centre / self.response.scale)[
            torch.cat(coordinates) - self.y_space.width
        ].float() * signs
        least = torch.stack([offsets[which == index].min() for index in range(len(coordinates))])
        return Aims(torch.cat(coordinates), which, signs, least[which] - offsets)

    @cached_property
    def quantity(self) -> Tensor:
        """For each coordinate, a number that it shares with the other points of its curve or its formula."""
        of_outputs = self.y_space.per_coordinate(quantities(self.y_space))
        widths = [formula.width for formula in self.response.formulas] if self.response else []
        return torch.from_numpy(
            np.append(of_outputs, (len(of_outputs) + np.arange(len(widths))).repeat(np.array(widths, int)))
        )

    @cached_property
    def exact(self) -> Tensor:
        """The miss of each coordinate that counts as none: a share of its spread or, on a log scale, of its value."""
        shares = np.where(self.y_space.knee > 0, 1 / self.y_space.scale.clip(min=1), 1)
        return ON_TARGET * torch.from_numpy(np.append(shares, [1] * (len(self.quantity) - len(shares)))).float()

    @cached_property
    def labels(self) -> list[tuple[str, str]]:
        """For each coordinate, the name of its output or formula, and that of its point."""
        labels = [(name, name) for name in self.y_space.per_coordinate(np.array(self.y_space.names, object))]
        for formula in self.response.formulas if self.response else ():
            labels += [(formula.text, f"[{place:g}]") for place in ([0] if formula.axis is None else formula.axis)]
        return labels

    def ends(self, targets: Targets) -> Array:
        """The ends of ranges (2, targets, width) in the user's units, infinite where there is none."""
        is_number = ~(self.y_space.categorical | self.y_space.paired)[self.y_space.starts]
        outputs = np.where(is_number, [targets.low, targets.high], np.nan).astype(complex).real
        ends = np.concatenate([self.y_space.per_coordinate(outputs), self._formula_ends(targets)], -1)
        return np.where(np.isnan(ends), [[[-np.inf]], [[np.inf]]], ends)

    def _formula_ends(self, targets: Targets) -> Array:
        blank = [np.full((2, len(targets)), np.nan)] * len(self.objectives)
        widths = np.array([formula.width for formula in self.response.formulas] if self.response else [], int)
        return (
            np.reshape([*targets.formulas.values(), *blank], (-1, 2, len(targets))).repeat(widths, 0).transpose(1, 2, 0)
        )

    def unscaled(self, y: Tensor) -> Array:
        """All coordinates in the user's units."""
        numbers, derived = y.tensor_split([self.y_space.width], -1)
        numbers = self.y_space.unscaled(numbers)
        if self.response is not None:
            numbers = torch.cat([numbers, derived * self.response.scale + self.response.centre], -1)
        return numbers.numpy()

    def slope(self, y: Tensor) -> Array:
        """The user's units per unit of each coordinate there."""
        slope = self.y_space.slope(y[..., : self.y_space.width].numpy())
        if self.response is None:
            return slope
        return np.concatenate(
            [slope, np.broadcast_to(self.response.scale, (*slope.shape[:-1], len(self.response.scale)))], -1
        )


def joined(goal: Goal) -> Goal:
    """One target that asks for all the rows, whose coordinates follow each other as a response's conditions do."""
    rows, width = goal.low.shape
    low, high, weights = (part.reshape(1, -1).clone() for part in (goal.low, goal.high, goal.weights / rows))
    aims = goal.aims
    if aims is not None:
        coordinates = (aims.coordinates + width * torch.arange(rows)[:, None]).flatten()
        aims = Aims(coordinates, *(part.repeat(rows) for part in (aims.objective, aims.gain, aims.reference)))
    return Goal(low, high, weights, None if goal.period is None else goal.period.repeat(rows), aims)
