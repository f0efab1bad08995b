"""Climbing on the forward model: to the widest margin inside some ranges, or to the best objective within them.

Both are the least of several heights. A smooth minimum that hardens step by step makes that a problem for Newton's
method, as in an interior-point solver, and secant updates supply the curvature that the slopes do not show.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.search.assessment import CAUTION, SAFETY
from backfold.search.goal import Goal
from backfold.search.query import Setting
from backfold.search.region import Region
from backfold.search.response import Forward

SOFTEST = 0.1  # in spreads of the outputs
FRACTIONS = torch.tensor([1, 0.3, 0.06, 0], dtype=torch.float64)  # of a step, to try
INNER_STEPS = 3
STEPS_PER_VARIANCE = 4


class _Merit:
    """What to lower, as a function of the predictions (..., rows, width)."""

    def __init__(self, goal: Goal, deviation: Tensor, softness: float, price: Tensor) -> None:
        self.goal, self.softness, self.price = goal, softness, price
        ranged = goal.ranged.any(0).nonzero()[:, 0]
        # Each limit is a height, gain * y + offset, that must not be negative.
        columns, gain = ranged.repeat(2), torch.tensor([1.0, -1.0]).repeat_interleave(len(ranged))
        offset = torch.cat([-goal.low[:, ranged], goal.high[:, ranged]], 1) - SAFETY * deviation[:, columns]
        offset = offset.masked_fill(~goal.ranged[:, columns], torch.inf)
        used = offset.isfinite().any(0)
        self.columns, self.gain, self.offset, self.limits = columns[used], gain[used], offset[:, used].double(), 0
        if (aims := goal.aims) is not None:
            self.limits = len(self.columns)
            self.columns, self.gain = torch.cat([self.columns, aims.coordinates]), torch.cat([self.gain, aims.gain])
            self.offset = torch.cat([self.offset, aims.heights(torch.zeros_like(deviation), CAUTION * deviation)], 1)
        self.valued = goal.valued.any(0).nonzero()[:, 0]
        weights = (goal.weights * goal.valued)[:, self.valued].double()
        self.stiffness = 3 / softness * weights / weights.sum(1, keepdim=True).clamp(min=1e-30)
        self.values = goal.low[:, self.valued].nan_to_num(0, 0, 0)

    def parts(self, y: Tensor, slopes: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The heights and the residuals of values, or their slopes."""
        if slopes is not None:
            return slopes[..., self.columns].double() * self.gain, slopes[..., self.valued].double()
        y = self.goal.unwrapped(y).double()
        return y[..., self.columns] * self.gain + self.offset, y[..., self.valued] - self.values

    def __call__(self, heights: Tensor, residuals: Tensor) -> Tensor:
        limits, raised = self._logits(heights)
        smooth = raised.logsumexp(-1) + self.price * limits.logsumexp(-1)
        return self.softness * smooth + (self.stiffness * residuals.square()).sum(-1)

    def pulls(self, heights: Tensor) -> Tensor:
        """How much the merit falls as each height rises."""
        limits, raised = (part.softmax(-1) for part in self._logits(heights))
        return torch.cat([self.price[:, None] * limits[:, 1:], raised], 1)

    def gradient(self, pulls: Tensor, residuals: Tensor, rises: Tensor, slopes: Tensor) -> Tensor:
        held, raised = self._pulled(rises * pulls[:, None])
        return ((2 * slopes * self.stiffness[:, None]) @ residuals[..., None] - held - raised)[..., 0]

    def curvature(self, pulls: Tensor, rises: Tensor, slopes: Tensor) -> Tensor:
        """The part of the Hessian that the slopes show."""
        held, raised = self._pulled(weighted := rises * pulls[:, None])
        bend = weighted @ rises.mT - held @ held.mT / self.price[:, None, None] - raised @ raised.mT
        return bend / self.softness + (2 * slopes * self.stiffness[:, None]) @ slopes.mT

    def _pulled(self, weighted: Tensor) -> list[Tensor]:
        """The pull on x of all the limits, and that of all that is raised."""
        return [part.sum(-1, keepdim=True) for part in weighted.tensor_split([self.limits], -1)]

    def _logits(self, heights: Tensor) -> tuple[Tensor, Tensor]:
        limits, raised = (heights / -self.softness).tensor_split([self.limits], -1)
        return torch.nn.functional.pad(limits, (1, 0)), raised


@dataclass(frozen=True)
class Ascent:
    """Takes `steps` steps, over which the softness falls to `hardest`. `scatter` is the tolerance in fabrication."""

    setting: Setting
    steps: int
    rough: bool
    hardest: float
    softest: float = SOFTEST
    scatter: Array | None = None

    @property
    def forward(self) -> Forward:
        return self.setting.forward

    @property
    def region(self) -> Region:
        return self.setting.region

    def run(self, x: Tensor, goal: Goal, movable: Array) -> Tensor:
        if not movable.any():
            return x
        rows, price = torch.arange(len(x)), torch.full((len(x),), 4.0, dtype=torch.float64)
        secant = torch.eye(x.shape[1], dtype=torch.float64).repeat(len(x), 1, 1) / 2
        y, slopes = self.forward.linearise(x, self.rough)
        for step in range(self.steps):
            if step % STEPS_PER_VARIANCE == 0 or step == self.steps - 1:
                deviation = self._deviation(x, slopes)
            softness = self.softest * (self.hardest / self.softest) ** min(step / (0.8 * self.steps), 1)
            merit = _Merit(goal, deviation, softness, price)
            before = merit.parts(y, slopes)
            move, pulls, residuals = self._move(x, merit, merit.parts(y), before, secant, movable)
            trials = (x + FRACTIONS[:, None, None] * move).float()
            trials = self.region.relax(trials.flatten(0, 1), movable).view_as(trials)
            best = self._merits(trials, torch.cat([self.forward(trials[:-1], self.rough), y[None]]), merit).argmin(0)
            x, moved = trials[best, rows], (trials[best, rows] - x).double()
            y, slopes = self.forward.linearise(x, self.rough)
            old, new = (merit.gradient(pulls, residuals, *parts) for parts in (before, merit.parts(y, slopes)))
            stuck = (best == len(FRACTIONS) - 1)[:, None, None]
            secant = torch.where(stuck, 4 * secant, _updated(secant, moved, new - old))
            # A limit must cost more to break than the objective gains by it, but no more than that needs.
            price = (3 * pulls[:, : merit.limits].sum(1)).clamp(price / 2, 2 * price).clamp(1, 1e3)
        return x

    def costs(self, options: Tensor, goal: Goal) -> Tensor:
        """To choose among options (options, rows, x width), of which the first is the present design."""
        deviation = self._deviation(options[0], self.forward.linearise(options[0], self.rough)[1])
        return self._merits(
            options,
            self.forward(options, self.rough),
            _Merit(goal, deviation, 1e-2 if goal.valued.any() else self.hardest, torch.tensor(1e3)),
        )

    def _merits(self, x: Tensor, y: Tensor, merit: _Merit) -> Tensor:
        extrapolation = self.forward.uncertainty(x, overall=True).extrapolation
        return merit(*merit.parts(y)) + 10 * extrapolation

    def _deviation(self, x: Tensor, slopes: Tensor) -> Tensor:
        variance = self.setting.predict(x, quick=self.rough, recall=False).variance
        if self.scatter is not None:
            spread = torch.from_numpy(self.scatter / self.region.space.slope(x.numpy())).float()
            variance = variance + (slopes * spread[..., None]).square().sum(-2)
        return variance.sqrt()

    def _move(
        self,
        x: Tensor,
        merit: _Merit,
        values: tuple[Tensor, Tensor],
        slopes: tuple[Tensor, Tensor],
        secant: Tensor,
        movable: Array,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The best move if the predictions were linear in x, and the pulls and residuals at its end."""

        def after(move: Tensor) -> list[Tensor]:
            return [
                value + torch.einsum("...rw,rwc->...rc", move, slope)
                for value, slope in zip(values, slopes, strict=True)
            ]

        x, rows, free = x.double(), torch.arange(len(x)), torch.from_numpy(movable)
        lower, upper = (ends - x for ends in self.region.walls)
        move = torch.zeros_like(x)
        for _ in range(INNER_STEPS):
            heights, residuals = after(move)
            pulls = merit.pulls(heights)
            gradient = merit.gradient(pulls, residuals, *slopes) + (secant @ move[..., None])[..., 0]
            curvature = merit.curvature(pulls, *slopes) + secant
            step = self.region.newton_step(x + move, gradient[:, free], curvature[:, free][..., free], movable)[0]
            options = (move + FRACTIONS[:, None, None] * step).clamp(lower, upper)
            bending = torch.einsum("orw,rwv,orv->or", options, secant, options) / 2
            move = options[(merit(*after(options)) + bending).argmin(0), rows]
        heights, residuals = after(move)
        return move, merit.pulls(heights), residuals


def _updated(secant: Tensor, step: Tensor, change: Tensor) -> Tensor:
    """The BFGS update, with Powell's damping to keep it positive definite."""
    expected = (secant @ step[..., None])[..., 0]
    promised, seen = ((step * part).sum(1, keepdim=True) for part in (expected, change))
    change = expected.lerp(change, torch.where(seen < 0.2 * promised, 0.8 * promised / (promised - seen), 1))
    gained, lost = (
        part[..., None] * part[:, None] / (step * part).sum(1)[:, None, None] for part in (change, expected)
    )
    # Over a very short step, the change in the slopes is mostly float32's rounding.
    return torch.where((step.norm(dim=1) > 1e-5)[:, None, None], (secant + gained - lost).nan_to_num(), secant)
