"""Where the runs vouch for a surrogate: not in a void, not where they fail, and not across a jump."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor

from backfold.learning.coverage import NEIGHBOURS, REACH, Coverage
from backfold.learning.rows import Rows
from backfold.spaces.space import Space
from backfold.surrogates.jumps import CHANGE, SURVEYED, Slopes, has_gap, is_skipped
from backfold.surrogates.surrogate import Surrogate
from backfold.surrogates.validation import Validation

MOST_CELLS = 4_000_000  # of runs that a model keeps
WITNESSES = 5  # the nearest runs, which speak for a design
LEEWAY = 0.05  # the depth in a void that does no harm, in coordinates
SAME = 1e-5  # a design this close to a run is that run
DRIFT = 0.3  # the error to expect for each unit of distance from there, in spreads of y and of x
BEND = 0.08  # the same for the square of the distance from the nearest run
RIPPLE = 0.003  # of y's spread
LEAP = 1.0  # of y's spread: a gap that a few runs of a smooth output hardly leave by chance
RARE = 0.05


class Hazard(IntEnum):
    NONE = 0
    VOID = 1
    JUMP = 2
    FAILURES = 3


class Untested(NamedTuple):
    """For each output (..., y width): the variance of errors that validation cannot show, and the worst `Hazard`."""

    variance: Tensor
    hazards: Tensor


@dataclass(frozen=True, eq=False)
class Support:
    """The runs that a model keeps.

    Attributes
    ----------
    runs
        Runs with their outputs.
    places
        The x of further runs, whose outputs there was no room for.
    failures
        Failed runs that are evidence, with y true for each output that failed.
    noise
        The variance (y width,) of a run that is repeated.
    is_noisy
        Whether the model knows a run's outputs better than the run itself shows them.
    jumps
        For each output, the slope beyond which the surrogate is drawing a jump; 0 if it has none.
    """

    x_space: Space
    y_space: Space
    runs: Rows
    places: Tensor
    failures: Rows
    noise: Tensor
    is_noisy: bool
    jumps: Tensor

    @classmethod
    def of(cls, rows: Rows, failed: Tensor, x_space: Space, y_space: Space, noise: Tensor, is_noisy: bool) -> Self:
        """From all usable runs, and the x of those without any output. Jumps are yet to be looked for."""
        kept, most = (MOST_CELLS // width for width in (x_space.width + y_space.width, 10 * x_space.width))
        runs, places = rows[torch.arange(min(kept, len(rows)))], rows.x[kept:most].clone()
        failures = _evidence(runs, failed[: 1 + len(failed) * len(runs) // len(rows)], x_space)
        return cls(x_space, y_space, runs, places, failures, noise, is_noisy, torch.zeros(y_space.width))

    def with_jumps(self, surrogate: Surrogate, validation: Validation) -> Self:
        x = surrogate.anchors[:SURVEYED]
        jumps = Slopes(surrogate, self.y_space).limits(validation, self.runs.y, x, self._witnesses(x))
        return replace(self, jumps=jumps)

    def clear_of_jumps(self, validation: Validation, surrogate: Surrogate) -> Validation:
        """With blanks for the outputs beside a jump. Their errors say nothing of designs, which keep away."""
        if not self.jumps.any():
            return validation
        hazards = self.untested(validation.x, validation.predicted, surrogate).hazards
        return replace(validation, y=validation.y.masked_fill(hazards == Hazard.JUMP, torch.nan))

    def with_runs(self, new: Rows) -> Self:
        return replace(self, runs=self.runs + new)

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(torch.cat([self.runs.x, self.places]).unique(dim=0), self.x_space)

    @cached_property
    def is_hazardous(self) -> bool:
        """Whether there are hazards that a search would run into unawares; of plain voids, the surrogate warns it."""
        return bool(self.jumps.any()) or len(self.failures) > 0 or self.coverage.is_uneven

    @cached_property
    def usual_outputs(self) -> tuple[Tensor, Tensor]:
        """Beyond these, a search has found what the runs hardly show, and the model's errors lean its way."""
        y = self.runs.y[: MOST_CELLS // 4 // self.y_space.width][:2000]
        low, high = y.nanquantile(torch.tensor([0.01, 0.99]), dim=0).nan_to_num()
        return low, high

    def untested(self, x: Tensor, y: Tensor, surrogate: Surrogate) -> Untested:
        """For designs x, at which the surrogate predicts y."""
        shape, x, y = y.shape, x.reshape(-1, x.shape[-1]), y.reshape(-1, y.shape[-1])
        distance = (self.coverage.void(x) - LEEWAY).relu().maximum(self.coverage.across(x))
        hazards = torch.zeros_like(y, dtype=torch.uint8)
        hazards[distance > 0] = Hazard.VOID
        variance = (DRIFT * distance[:, None]).square()
        if self.coverage.is_uneven:
            variance = variance.maximum(self._of_bends(self.coverage.gap(x)[:, None], surrogate))
        variance = variance * surrogate.varies
        if self.jumps.any():
            jumps = Slopes(surrogate, self.y_space).exceeded(self.jumps, x, self._witnesses(x))
            # Where one output leaps, the regime changes, and the others that can leap may do so by too little to see.
            # A smooth model also rings far from a jump, so its values beyond all the runs' are likely to be ripples.
            is_ripple = (y - y.clamp(*self._extremes)).abs() > RIPPLE
            jumps = (jumps.any(1, keepdim=True) | is_ripple) & (self.jumps > 0)
            hazards[jumps] = Hazard.JUMP
            # Beside a jump, the truth may be what any of the nearest runs gave.
            scatter = (self.runs.y[self._run_tree.nearest(x, WITNESSES)[1]] - y[:, None]).square().nanmean(1)
            variance = variance + scatter.nan_to_num() / 2 * jumps
        if len(self.failures):
            distances, rows = self._failed.nearest(x, WITNESSES)
            near = distances <= 1.1 * self.coverage.nearest(x, WITNESSES)[0][:, -1:]
            hazards[(self.failures.y[rows] & near[..., None]).any(1)] = Hazard.FAILURES
        return Untested(variance.view(shape), hazards.view(shape))

    def _of_bends(self, gap: Tensor, surrogate: Surrogate) -> Tensor:
        """The variance at a distance from uneven runs. Validation had it too easy, and vouches only for the slopes.

        Beyond the gaps that it tried, the error that it found grows as a bend does, with the square of the distance.
        """
        stretch = (gap / max(self.coverage.lonely_gap, SAME)).clamp(1, REACH)
        return (BEND * gap * gap.clamp(max=1)).square() + surrogate.uncertainty_network.typical * (stretch**4 - 1)

    def without_overshoot(self, y: Tensor) -> Tensor:
        """Predictions that, in outputs which leap over a gap, go no further than a little beyond the runs'."""
        if not self._leaping.any():
            return y
        low, high = self._extremes
        return y.clamp(low - CHANGE, high + CHANGE).where(self._leaping, y)

    @cached_property
    def _leaping(self) -> Tensor:
        outputs = zip(self.jumps, self.runs.y.T, strict=True)
        return torch.tensor([bool(jump) and has_gap(y, LEAP) for jump, y in outputs])

    def skips(self, low: Tensor, high: Tensor) -> Tensor:
        """Which ranges (targets, width) a jump leaps over, however gently the surrogate draws it."""
        found = torch.zeros_like(low, dtype=torch.bool)
        for output in self.jumps.nonzero()[:, 0]:
            found[:, output] = is_skipped(self.runs.y[:, output], low[:, output], high[:, output])
        return found

    def bounds_touched(self, x: Tensor) -> Tensor:
        """(..., 1): in how many continuous parameters a design lies on a bound, with runs on one side of it only."""
        space = self.x_space
        lower, upper = torch.from_numpy(space.box).to(x)
        is_open = torch.from_numpy(space.free & ~(space.stepped | space.endless))
        return (((x - lower).minimum(upper - x) < LEEWAY) & is_open).sum(-1, keepdim=True)

    def recorded(self, x: Tensor) -> Tensor:
        """The outputs (..., y width) of the run that each design is; NaN where it is none."""
        distance, row = (part[..., 0] for part in self._run_tree.nearest(x, 1, within=SAME))
        return self.runs.y[row].masked_fill((distance > SAME)[..., None], torch.nan)

    def _witnesses(self, x: Tensor) -> Tensor:
        return self.coverage.x[self.coverage.nearest(x, NEIGHBOURS)[1]]

    @cached_property
    def _extremes(self) -> tuple[Tensor, Tensor]:
        return self.runs.y.nan_to_num(torch.inf).amin(0), self.runs.y.nan_to_num(-torch.inf).amax(0)

    @cached_property
    def _run_tree(self) -> Coverage:
        return Coverage(self.runs.x, self.x_space)

    @cached_property
    def _failed(self) -> Coverage:
        return Coverage(self.failures.x, self.x_space)


def _evidence(runs: Rows, failed: Tensor, space: Space) -> Rows:
    """The failures that say something about their place: those that come in patches, and rare ones of whole runs.

    Outputs that are missing at random, as when not everything was measured, say nothing.
    """
    x = torch.cat([runs.x, failed])
    whole = torch.arange(len(x)) >= len(runs)
    blank = torch.cat(
        [torch.cat([runs.y.isnan(), runs.y.new_zeros(len(failed), runs.y.shape[1]) > 0]), whole[:, None]], 1
    )
    rows = blank.any(1).nonzero()[:, 0]
    if not len(rows):
        return Rows(x[rows], blank[rows, :-1])
    neighbours = Coverage(x, space).nearest(x[rows], NEIGHBOURS + 1)[1][:, 1:]
    company = sum((blank[column] for column in neighbours.T), torch.zeros(())) * blank[rows]
    rate, pairs = blank.float().mean(0), blank.sum(0) * neighbours.shape[1]
    in_patches = company.sum(0) > rate * pairs + 4 * (2 * rate * (1 - rate) * pairs).sqrt() + 1
    evidence = blank[rows] & in_patches & (company >= 1 + (rate > RARE))
    evidence[:, -1] |= whole[rows] & (rate[-1] <= RARE)
    outputs = evidence[:, :-1] | evidence[:, -1:]
    return Rows(x[rows], outputs)[outputs.any(1)]
