"""Meeting a goal on the forward model, by batched Levenberg-Marquardt steps."""

from dataclasses import dataclass, fields

import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.search.assessment import miss_variance
from backfold.search.goal import Goal
from backfold.search.region import Region
from backfold.search.response import Forward

TAIL = 4.0  # the degrees of freedom of the forward model's errors, as a Student distribution
INSIDE = 0.02  # of y's spread
NEGLIGIBLE = 2e-4  # a gain in cost, whose unit is the forward model's own variance


@dataclass
class _Point:
    """Designs (rows, x width) with what the forward model says about them."""

    x: Tensor
    y: Tensor
    slopes: Tensor
    variance: Tensor
    extrapolation: Tensor

    def __getitem__(self, rows: Tensor) -> _Point:
        return _Point(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __setitem__(self, rows: Tensor, other: _Point) -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)


class _Cost:
    """Weighted least squares about the current designs, in which outputs that the model predicts badly count less.

    Far from the goal the miss outweighs the model's errors, and this becomes the plain misfit.
    """

    def __init__(self, y: Tensor, variance: Tensor, goal: Goal) -> None:
        self.goal, self.margin = goal, 2 * variance.sqrt()
        if not goal.is_exact:  # with no value to pull it off, a design may as well go well inside its ranges
            self.margin = self.margin + (self.margin + INSIDE) * ~goal.valued.any(-1, keepdim=True)
        self.residual = y - goal.nearest(y, self.margin)
        squares = self.residual.square()
        miss = miss_variance(squares, variance, goal)
        self.weights = goal.weights / (miss + variance * (1 + squares / (TAIL * (variance + miss))))

    def __call__(self, y: Tensor, extrapolation: Tensor) -> Tensor:
        return (self.weights * ((y - self.goal.nearest(y, self.margin)).square() + extrapolation[..., None])).sum(-1)


@dataclass(frozen=True)
class Descent:
    forward: Forward
    region: Region
    steps: int
    rough: bool = False
    least_variance: float = 0.0  # so that outputs which the model knows better still count no more

    def run(self, x: Tensor, goal: Goal, movable: Array) -> Tensor:
        """Each row takes a step only where it helps, and stops when no step promises a gain."""
        if not movable.any():
            return x
        x, rows, damping = x.clone(), torch.arange(len(x)), torch.full((len(x),), 1e-3)
        point = self._at(x.clone())
        for _ in range(self.steps):
            cost = _Cost(point.y, point.variance, goal)
            step, promise = self._step(point, cost, damping, movable)
            going = (promise > NEGLIGIBLE).nonzero()[:, 0]
            if not len(going):
                break
            trial = self._at(self.region.relax((point.x + step.float())[going], movable))
            after = cost(
                point.y.index_copy(0, going, trial.y), point.extrapolation.index_copy(0, going, trial.extrapolation)
            )
            better = (after < cost(point.y, point.extrapolation))[going]
            point, goal, rows = point[going], goal[going], rows[going]
            point[better] = trial[better]
            damping = torch.where(better, damping[going] / 8, (damping[going] * 8).clamp(min=1e-3)).clamp(min=1e-7)
            x[rows] = point.x
        return x

    def costs(self, options: Tensor, goal: Goal) -> Tensor:
        y, uncertainty = self.forward(options, self.rough), self.forward.uncertainty(options)
        return _Cost(y[0], uncertainty.variance[0], goal)(y, uncertainty.extrapolation)

    def _at(self, x: Tensor) -> _Point:
        variance, extrapolation = self.forward.uncertainty(x)
        return _Point(x, *self.forward.linearise(x, self.rough), variance + self.least_variance, extrapolation)

    def _step(self, point: _Point, cost: _Cost, damping: Tensor, movable: Array) -> tuple[Tensor, Tensor]:
        """The damped Gauss-Newton step along the bounds and constraints that it would cross, and its promised gain."""
        goal = cost.goal
        weights = cost.weights if goal.is_exact else cost.weights * ((cost.residual != 0) | (goal.low == goal.high))
        columns = torch.from_numpy(movable) if not movable.all() else slice(None)
        slopes = point.slopes[:, columns]
        weighted = slopes * weights[:, None]
        gradient, curvature = (weighted * cost.residual[:, None]).sum(-1).double(), (weighted @ slopes.mT).double()
        return self.region.newton_step(point.x, gradient, curvature, movable, damping)
