"""Everything that a question judges a design by: its outputs and formulas of them, under each operating condition."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from backfold.search.formulas import Formula
from backfold.spaces.space import Space
from backfold.surrogates.surrogate import ROUNDING, Prediction, Surrogate
from backfold.surrogates.uncertainty import SMALLEST_ERROR, Uncertainty
from backfold.surrogates.validation import LEVEL, NORMAL_QUANTILE, Validation

MOST_ERRORS, QUICK_ERRORS = 64, 8
SCALED_ON = 512
STEP = 1e-6
UNDEFINED = 1e4  # the variance of a formula that has no value, as the logarithm of a negative number has none
CELLS_AT_ONCE = 1 << 21


class Response:
    """Answers as a surrogate does, with a scaled coordinate for each formula's value after those of y.

    With `conditions` (conditions, x width), which are NaN where the design decides, all that repeats for each.
    A formula's variance comes from putting the errors of validated runs through it, which keeps their correlation.
    """

    def __init__(
        self,
        surrogate: Surrogate,
        y_space: Space,
        validation: Validation,
        formulas: Sequence[Formula],
        conditions: Tensor | None = None,
    ) -> None:
        self.surrogate, self.y_space, self.formulas = surrogate, y_space, formulas
        self.conditions = torch.full((1, surrogate.x_space.width), torch.nan) if conditions is None else conditions
        self.is_sketch_precise = surrogate.is_sketch_precise
        edges = accumulate((formula.width for formula in formulas), initial=y_space.width)
        self.spans = [slice(*ends) for ends in pairwise(edges)]
        errors = (validation.residuals / validation.variance.sqrt())[:MOST_ERRORS].nan_to_num(0, 0, 0)
        self._errors = torch.stack([errors, -errors], 1).flatten(0, 1)
        periods = [formula.period for formula in formulas for _ in range(formula.width)]
        self.centre, self.scale = _scaling(
            self.values(x := surrogate.anchors[:SCALED_ON], surrogate(x, rough=True)), formulas
        )
        self.period = (torch.tensor(periods, dtype=torch.float64) / self.scale).float()

    def values(self, x: Tensor, y: Tensor, fine: bool = False) -> Tensor:
        """The formulas in the user's units, from coordinates."""
        numbers = self.surrogate.x_space.unscaled(x), self.y_space.unscaled(y)
        return torch.cat([numbers[1][..., :0], *(formula(*numbers, fine) for formula in self.formulas)], -1)

    def extend(self, x: Tensor, y: Tensor, variance: Tensor, errors: int = 2 * MOST_ERRORS) -> tuple[Tensor, Tensor]:
        """y and its variance for designs x under one condition, with those of the formulas appended."""
        parts, size = [], max(CELLS_AT_ONCE // self._errors[:errors].numel(), 1)
        for rows in zip(*(part.reshape(-1, part.shape[-1]).split(size) for part in (x, y, variance)), strict=True):
            value = self.scaled(*rows[:2])
            others = self.scaled(rows[0], torch.addcmul(rows[1], rows[2].sqrt(), self._errors[:errors, None]))
            changes = self._wrapped(others - value).abs().nan_to_num(UNDEFINED, UNDEFINED)
            reach = changes.kthvalue(max(round(LEVEL * len(changes)), 1), 0).values / NORMAL_QUANTILE
            reach = reach.masked_fill(~value.isfinite(), UNDEFINED)
            if errors > QUICK_ERRORS:
                reach = reach.hypot(_defined(self._wrapped(self.scaled(rows[0], rows[1], fine=True) - value)))
            parts.append(torch.stack([_defined(value), reach.square().clamp(max=UNDEFINED)]).to(y.dtype))
        value, spread = torch.cat(parts, 1).view(2, *y.shape[:-1], len(self.scale))
        return torch.cat([y, value], -1), torch.cat([variance, spread], -1)

    def __call__(self, x: Tensor, rough: bool = False) -> Tensor:
        y = self.surrogate(x := self.each(x), rough)
        return torch.cat([y, _defined(self.scaled(x, y)).float()], -1).flatten(-2)

    def linearise(self, x: Tensor, rough: bool = False) -> tuple[Tensor, Tensor]:
        y, slopes = self.surrogate.linearise(x := self.each(x), rough)
        value, steps = self.scaled(x, y), STEP * torch.eye(x.shape[-1], dtype=torch.float64)
        moved = self.scaled(x[..., None, :] + steps, y[..., None, :] + STEP * slopes.double())
        rises = _defined(self._wrapped(moved - value[..., None, :]) / STEP)
        slopes = torch.cat([slopes, rises.float()], -1) * self.conditions.isnan()[..., None]
        return torch.cat([y, _defined(value).float()], -1).flatten(-2), slopes.transpose(-3, -2).flatten(-2)

    def uncertainty(self, x: Tensor, overall: bool = False) -> Uncertainty:
        variance, extrapolation = self.surrogate.uncertainty(x := self.each(x), overall)
        if self.formulas and not overall:
            variance = self.extend(x, self.surrogate(x, rough=True), variance, QUICK_ERRORS)[1] + SMALLEST_ERROR**2
        return Uncertainty(variance.mean(-2) if overall else variance.flatten(-2), extrapolation.amax(-1))

    def predict(self, x: Tensor, quick: bool = True) -> Prediction:
        y, variance, extrapolation = self.surrogate.predict(x := self.each(x), quick)
        y, variance = self.extend(x, y, variance, QUICK_ERRORS if quick else 2 * MOST_ERRORS)
        return Prediction(y.flatten(-2), variance.flatten(-2).clamp(min=ROUNDING), extrapolation.amax(-1))

    def each(self, x: Tensor) -> Tensor:
        """Designs under each condition, (..., conditions, x width)."""
        return torch.where(self.conditions.isnan(), x[..., None, :], self.conditions)

    def worst(self, grades: Tensor) -> Tensor:
        """Grades (..., y width) of the outputs, and after them for each formula the worst among those that it uses."""
        parts, space = [grades], self.y_space
        for formula in self.formulas:
            used = torch.from_numpy(space.per_coordinate([name in formula.names for name in space.names]))
            parts.append((grades * used).amax(-1, keepdim=True).expand(*grades.shape[:-1], formula.width))
        return torch.cat(parts, -1)

    def scaled(self, x: Tensor, y: Tensor, fine: bool = False) -> Tensor:
        """The formulas' coordinates, in float64."""
        return (self.values(x, y, fine) - self.centre) / self.scale

    def _wrapped(self, change: Tensor) -> Tensor:
        if not self.period.any():
            return change
        return change - self.period * (change / torch.where(self.period > 0, self.period, 1)).round()


type Forward = Surrogate | Response


def _defined(values: Tensor) -> Tensor:
    return values.nan_to_num(0, 0, 0).clamp(-1e6, 1e6)


def _scaling(values: Tensor, formulas: Sequence[Formula]) -> tuple[Tensor, Tensor]:
    """The middle and the spread of each formula, which a few poles of a ratio do not decide. A band has one spread."""
    values = values.where(values.isfinite(), torch.nan)
    centre = values.nanmedian(0).values.nan_to_num()
    squares = (values - centre).square()
    squares = squares.minimum(squares.nanquantile(0.98, dim=0)).nanmean(0).nan_to_num() if formulas else centre
    spreads = [part.mean().sqrt().expand_as(part) for part in squares.split([formula.width for formula in formulas])]
    scale = torch.cat([centre[:0], *spreads])
    return centre, torch.where(scale > 1e-12 * centre.abs(), scale, centre.abs() + (centre == 0))
