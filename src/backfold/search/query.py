"""One question to a model: the goal, the allowed designs and the forward model that judges them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import one_hot
from torch.quasirandom import SobolEngine

from backfold.learning.patches import SPECTRUM_WIDTH
from backfold.search.assessment import Assessment, assess
from backfold.search.goal import Goal
from backfold.search.region import Region
from backfold.search.response import Forward, Response
from backfold.surrogates.support import Support
from backfold.surrogates.surrogate import ROUNDING, Prediction, Surrogate

CELLS_AT_ONCE = 1 << 21
BIN, MOST_BINS = 4, 128
PROBES = 64
LEAST_VARIANCE = 5e-11  # below which the rounding of a design, and of the model itself, takes over
RECORD = 0.12  # of y's spread: going so far beyond the runs doubles the variance
PER_BOUND = 3  # how many times the least variance each bound adds, since a network's errors grow towards corners
PRICE = 10  # spreads of an objective that missing the goal by one spread is worth, in choosing where to start


@dataclass(frozen=True)
class Setting:
    """What all targets of a query share. `restricted` says that the region is smaller than the one trained on.

    `carry_over`, `inflation` and `explained` are measured in `calibration`.
    """

    surrogate: Surrogate
    region: Region
    carry_over: float
    restricted: bool = False
    seed: int = 0
    support: Support | None = None
    response: Response | None = None
    inflation: float = 1.0
    explained: float = 3.0

    @property
    def forward(self) -> Forward:
        """What gives the goal's coordinates."""
        return self.response or self.surrogate

    @cached_property
    def anchor_outputs(self) -> Tensor:
        return self.forward(self.region.anchors, rough=True)

    @cached_property
    def runs(self) -> tuple[Tensor, Tensor]:
        """The x of the allowed runs, and their recorded values in the goal's coordinates."""
        if self.support is None or (self.response and not self.response.conditions.isnan().all()):
            return self.region.anchors[:0], self.anchor_outputs[:0]
        runs = self.support.runs[self.region.holds(self.support.runs.x)]
        y = runs.y.where(~runs.y.isnan(), self.surrogate(runs.x, rough=True)) if runs.y.isnan().any() else runs.y
        return runs.x, self.response.extend(runs.x, y, torch.zeros_like(y), 1)[0] if self.response and len(y) else y

    def predict(self, x: Tensor, quick: bool = False, recall: bool = True, records: Tensor | None = None) -> Prediction:
        """The forward model's prediction, but with `recall`, what a run gave if the design is that run.

        `records` (targets,) says for which targets going beyond the runs' outputs widens it, if not for all.
        """
        if quick or self.support is None:
            return self.forward.predict(x, quick)
        x = self._each(x)
        return self._in_goals_terms(x, self._for_designs(x, records), recall)

    def wary(self, x: Tensor) -> tuple[Prediction, Tensor]:
        """The same, allowing for what validation has not tested, and the `Hazard` of each of the goal's coordinates."""
        assert self.support is not None
        y, variance, extrapolation = self._for_designs(x := self._each(x))
        untested, hazards = self.support.untested(x, y, self.surrogate)
        if self.response:
            hazards = self.response.worst(hazards)
        return self._in_goals_terms(x, Prediction(y, variance + untested, extrapolation)), hazards.flatten(-2)

    def _each(self, x: Tensor) -> Tensor:
        return self.response.each(x) if self.response else x[..., None, :]

    def _for_designs(self, x: Tensor, records: Tensor | None = None) -> Prediction:
        """The surrogate's prediction, with the variance of a design and not that of a random run."""
        assert self.support is not None
        y, variance, extrapolation = self.surrogate.predict(x, quick=False)
        beyond = (y - y.clamp(*self.support.usual_outputs)) / RECORD
        beyond = beyond if records is None else beyond * records[:, None, None]
        variance = variance + self.surrogate.least_variance * (1 + PER_BOUND * self.support.bounds_touched(x))
        return Prediction(y, variance * self.inflation * (1 + beyond.square()) + LEAST_VARIANCE, extrapolation)

    def _in_goals_terms(self, x: Tensor, prediction: Prediction, recall: bool = True) -> Prediction:
        assert self.support is not None
        y, variance, extrapolation = prediction
        if recall and not self.support.is_noisy and (known := ~(recorded := self.support.recorded(x)).isnan()).any():
            # There is noise in the run that was recorded, and again in the next.
            y, variance = recorded.where(known, y), (2 * self.support.noise).where(known, variance)
            extrapolation = extrapolation * ~known.all(-1)
        if self.response:
            y, variance = self.response.extend(x, y, variance)
        return Prediction(y.flatten(-2), variance.flatten(-2).clamp(min=ROUNDING), extrapolation.amax(-1))

    @cached_property
    def variance_elsewhere(self) -> Tensor:
        """That of each of the goal's coordinates for a typical design, or where runs are uneven, in the worst void."""
        assert self.support is not None
        if not self.support.coverage.is_uneven:
            return self._typical_variance
        x = self.region.lower.lerp(self.region.upper, SobolEngine(len(self.region.lower)).draw(PROBES))
        return self.wary(self.region.settle(x))[0].variance.amax(0)

    @cached_property
    def usual_range(self) -> Tensor:
        """(2, width): what all but the most extreme allowed designs give in each of the goal's coordinates."""
        return self.anchor_outputs[: CELLS_AT_ONCE // self.anchor_outputs.shape[1]].quantile(
            torch.tensor([0.01, 0.99]), dim=0
        )

    def usual_miss(self, goal: Goal) -> Tensor:
        """The squared miss that reachable targets stay under, where the model is as good as it typically is."""
        if self.support is None:
            return torch.tensor(math.inf)
        return 2 * (self.support.noise.mean() + self.explained**2 * goal.mean(self._typical_variance))

    @cached_property
    def _typical_variance(self) -> Tensor:
        return self.predict(self.surrogate.anchors[:PROBES], recall=False).variance.median(0).values

    def is_run(self, x: Tensor) -> Tensor:
        """For which designs `predict` gives what a run gave."""
        assert self.support is not None
        return ~self.support.recorded(x).isnan().any(-1) & (not self.support.is_noisy)

    @property
    def is_hazardous(self) -> bool:
        return self.support is not None and self.support.is_hazardous


@dataclass(frozen=True)
class Query:
    """Candidates for it come as (candidates, targets, x width)."""

    goal: Goal
    setting: Setting

    def __getitem__(self, rows: slice | Tensor) -> Query:
        return replace(self, goal=self.goal[rows])

    @property
    def is_plain(self) -> bool:
        """Whether this is the kind of question that the networks were trained on."""
        return self.goal.is_exact and not self.setting.restricted and self.setting.response is None

    @cached_property
    def targets(self) -> Tensor:
        """A full y for each target, for methods that need one: the nearest anchor supplies what is left open."""
        y, outputs = self.goal.low, self.setting.anchor_outputs if not self.goal.is_exact else None
        if outputs is not None:
            y = self.goal.nearest(outputs[self._nearest(outputs, 1)[0]])
        return y if self.setting.response is None else y[:, : self.setting.response.y_space.width]

    def neighbours(self, count: int) -> Tensor:
        """The allowed anchors whose predictions are best for each target."""
        return self.setting.region.anchors[self._nearest(self.setting.anchor_outputs, count)]

    def best_runs(self, count: int) -> Tensor:
        """The allowed runs that are best for each target; fewer if there are not so many."""
        x, y = self.setting.runs
        return x[self._nearest(y, count)] if len(x) else x.new_zeros(0, len(self.goal), x.shape[1])

    def screen(self, x: Tensor) -> tuple[Prediction | None, Tensor]:
        """A quick score (candidates, targets), good for sorting, with the prediction where it is final."""
        forward, goal, carry_over = self.setting.forward, self.goal, self.setting.carry_over
        if not goal.is_exact and goal.climbs.any():
            prediction = Prediction(forward(x, rough=True), *forward.uncertainty(x))
            score = self.assess(x, prediction, is_refined=False)[1].score
            return prediction if forward.is_sketch_precise else None, score
        if forward.is_sketch_precise:
            y, variance, extrapolation = prediction = forward.predict(x)
            squares = (y - goal.nearest(y)).square_().add_(variance, alpha=carry_over)
            return prediction, goal.mean(squares) + extrapolation
        if goal.is_exact and self.setting.response is None and (width := goal.weights.shape[1]) >= SPECTRUM_WIDTH:
            # The rough model draws no narrow features, so the means of a few neighbouring outputs rank as well.
            size = max(BIN, math.ceil(width / MOST_BINS))
            bins = one_hot(torch.arange(width) // size, math.ceil(width / size))
            mix = bins * (goal.weights[0, :, None] / bins.sum(0)).sqrt()
            misfit = self.setting.surrogate.outline(x, mix).sub_(goal.low @ mix).square_().sum(-1)
        else:
            misfit = goal.misfit(forward(x, rough=True))
        variance, extrapolation = forward.uncertainty(x, overall=True)
        return None, misfit + carry_over * variance[..., 0] + extrapolation

    def assess(
        self, x: Tensor, prediction: Prediction | None = None, is_refined: bool = True
    ) -> tuple[Tensor, Assessment]:
        """The predicted y for x, and the careful assessment of it."""
        prediction = prediction or self.setting.forward.predict(x)
        return prediction.y, assess(prediction, self.goal, self.setting.carry_over, is_refined)

    def _nearest(self, outputs: Tensor, count: int) -> Tensor:
        count = min(count, len(outputs))
        parts = torch.arange(len(self.goal)).split(max(1, CELLS_AT_ONCE // len(outputs)))
        return torch.cat([_distances(self.goal[rows], outputs).topk(count, largest=False).indices for rows in parts]).T


def _distances(goal: Goal, y: Tensor) -> Tensor:
    """How badly each of y suits each target, (targets, rows of y). Values need just two products."""
    plain = goal.valued if goal.period is None else goal.valued & (goal.period == 0)
    weights, values = goal.weights * plain, torch.where(plain, goal.low, 0)
    total = weights @ y.square().T - 2 * (weights * values) @ y.T
    if goal.is_exact:
        return total
    others, least_room = goal.weights * ~plain, torch.full_like(total, 1.0)
    for column in others.any(0).nonzero()[:, 0, None].tolist():
        period = None if goal.period is None else goal.period[column]
        part, outputs = Goal(goal.low[:, column], goal.high[:, column], others[:, column], period), y[:, None, column]
        total += part.misfit(outputs).T
        least_room = least_room.minimum(part.room(outputs)[..., 0].T)
    misfit = (total + (weights * values.square()).sum(1, keepdim=True)).relu().sqrt()
    height = (
        least_room if goal.aims is None else goal.aims.heights(y[:, None]).amin(-1).T + PRICE * least_room.clamp(max=0)
    )
    return PRICE * misfit - height
