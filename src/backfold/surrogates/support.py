"""Where the runs vouch for a surrogate: not in a void, not where they fail, and not across a jump."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from backfold.learning.coverage import NEIGHBOURS, Coverage
from backfold.learning.rows import Rows
from backfold.spaces.space import Space
from backfold.surrogates.jumps import SURVEYED, Slopes
from backfold.surrogates.surrogate import Surrogate
from backfold.surrogates.validation import Validation

MOST_CELLS = 4_000_000  # of runs that a model keeps
WITNESSES = 5  # the nearest runs, which speak for a design
LEEWAY = 0.05  # the depth in a void that does no harm, in coordinates
SAME = 1e-5  # a design this close to a run is that run
DRIFT = 0.3  # the error to expect for each unit of distance from there, in spreads of y and of x
RARE = 0.05


class Hazard(IntEnum):
    NONE = 0
    VOID = 1
    JUMP = 2
    FAILURES = 3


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
        return replace(self, jumps=Slopes(surrogate, self.y_space).limits(validation, x, self._witnesses(x)))

    def with_runs(self, new: Rows) -> Self:
        return replace(self, runs=self.runs + new)

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(torch.cat([self.runs.x, self.places]).unique(dim=0), self.x_space)

    def hazards(self, x: Tensor, surrogate: Surrogate, voids: bool = True) -> Tensor:
        """The worst `Hazard` (..., y width) for each output of designs x."""
        flat = x.reshape(-1, x.shape[-1])
        found = torch.zeros(len(flat), self.y_space.width, dtype=torch.uint8)
        if voids:
            found[self._distance(flat) > 0] = Hazard.VOID
        if self.jumps.any():
            found[Slopes(surrogate, self.y_space).exceeded(self.jumps, flat, self._witnesses(flat))] = Hazard.JUMP
        if len(self.failures):
            distances, rows = self._failed.nearest(flat, WITNESSES)
            near = distances <= 1.1 * self.coverage.nearest(flat, WITNESSES)[0][:, -1:]
            found[(self.failures.y[rows] & near[..., None]).any(1)] = Hazard.FAILURES
        return found.view(*x.shape[:-1], -1)

    def untested_variance(self, x: Tensor, y: Tensor, surrogate: Surrogate) -> Tensor:
        """What to add to the variance of predictions y (..., y width), for the errors that validation cannot show.

        Beside a jump, the truth may be what any of the nearest runs gave.
        """
        flat = x.reshape(-1, x.shape[-1])
        variance = (DRIFT * self._distance(flat)).square().view(*x.shape[:-1], 1) * surrogate.varies
        if not self.jumps.any():
            return variance
        scatter = (self.runs.y[self._run_tree.nearest(x, WITNESSES)[1]] - y[..., None, :]).square().nanmean(-2)
        return variance + scatter.nan_to_num() / 2 * (self.hazards(x, surrogate, voids=False) == Hazard.JUMP)

    def recorded(self, x: Tensor) -> Tensor:
        """The outputs (..., y width) of the run that each design is; NaN where it is none."""
        distance, row = (part[..., 0] for part in self._run_tree.nearest(x, 1))
        return self.runs.y[row].masked_fill((distance > SAME)[..., None], torch.nan)

    def _distance(self, x: Tensor) -> Tensor:
        """How far designs (rows, x width) lie from where the runs have tried the model."""
        return (self.coverage.void(x) - LEEWAY).relu().maximum(self.coverage.across(x))

    def _witnesses(self, x: Tensor) -> Tensor:
        return self.coverage.x[self.coverage.nearest(x, NEIGHBOURS)[1]]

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
