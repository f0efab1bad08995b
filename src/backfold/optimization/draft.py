"""A model of the runs so far, however few, in which questions can be read and answers judged. Nothing is trained."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.learning.rows import Rows
from backfold.methods.na import NA
from backfold.methods.task import Noise
from backfold.model.parts import Parts
from backfold.model.quality import Quality
from backfold.optimization.forecast import Forecast
from backfold.search.calibration import Calibration
from backfold.search.query import Setting
from backfold.search.region import Region
from backfold.simulation.sampling import space_filling
from backfold.spaces.output_scaling import output_space
from backfold.spaces.parameter_survey import parameter_space
from backfold.spaces.space import Space
from backfold.surrogates.support import Support
from backfold.surrogates.surrogate import ROUNDING
from backfold.surrogates.validation import Validation

ANCHORS = 2048
APART = 0.25  # in coordinates
DECADES = 1e3
UNSEEN = 1e-3, 1e-9  # the spread of an output that has not moved yet: a share of its size, and at least this


def space_within(columns: tuple[Parameter, ...], periods: Mapping[str, float]) -> Space:
    """The space in which designs from all over the bounds have mean 0 and spread 1."""
    unit = (np.arange(256) + 0.5) / 256
    return parameter_space(
        columns, np.column_stack([unit if c.choices else c.from_unit(unit) for c in columns]), periods
    )


def sobol_anchors(space: Space, seed: int) -> Tensor:
    """The designs that `simulate` would run, as coordinates."""
    unit = space_filling(ANCHORS, len(space.columns), seed)
    return torch.from_numpy(
        space.encode(np.column_stack([*map(Parameter.from_unit, space.columns, unit.T, strict=True)]))
    ).float()


def outputs_of(columns: tuple[Parameter, ...], x: Array, y: Array, periods: Mapping[str, float], to_hit: bool) -> Space:
    """The space of outputs, from runs that lie apart: those that crowd round a solution say little about spreads."""
    rest, rows = np.arange(len(x))[:ANCHORS], []
    while len(rest):
        rows.append(int(rest[0]))
        rest = rest[np.linalg.norm(x[rest] - x[rest[0]], axis=1) > APART]
    if are_constant(y[rows]).sum() > are_constant(y).sum():
        rows = list(range(len(y)))
    # A value `to_hit` of an output that spans decades would be lost in its spread, but for a logarithmic scale.
    least, most = np.fmin.reduce(y[rows].real), np.fmax.reduce(y[rows].real)
    space = output_space(
        columns, y, np.array(rows), periods, np.outer([0, 1], to_hit & (least > 0) & (most > DECADES * least))
    )
    # A spread that was made up must not let a run pass for a hit.
    is_alone = np.isin(space.scale, [1, *abs(space.centre)]) & ~space.categorical
    unseen = space.per_coordinate(are_constant(y)) & is_alone
    space.scale[unseen] = (UNSEEN[0] * abs(space.centre[unseen])).clip(min=UNSEEN[1])
    return space


def are_constant(y: Array) -> Array:
    """Which columns have no two values that differ."""
    first = y[(~np.isnan(y)).argmax(0), np.arange(y.shape[1])]
    return ((y == first) | np.isnan(y)).all(0)


@dataclass(frozen=True, eq=False, repr=False)
class Draft(Parts):
    @classmethod
    def of(cls, forecast: Forecast, y_space: Space, runs: Rows, anchors: Tensor, seed: int) -> Draft:
        """`runs` are those of the forecast."""
        x_space, method, silent = forecast.x_space, NA(), torch.zeros(y_space.width)
        forecast.anchors = anchors
        predicted, variance = forecast.regression.leave_out(slice(None))
        validation = Validation(runs.x, runs.y, predicted, variance + ROUNDING)
        error = float(validation.residuals.square().nanmean().sqrt())
        return cls(
            method,
            x_space,
            y_space,
            forecast,
            method.build(x_space, y_space),
            Calibration(carry_over=1, one_pass_limit=0),
            Quality(len(runs), len(runs), np.nan, error, surrogate=forecast.kind),
            Noise(silent.numpy(), silent.numpy()),
            runs,
            validation,
            Support.of(runs, runs.x[:0], x_space, y_space, silent, is_noisy=False),
            effort=0,
            seed=seed,
        )

    @cached_property
    def _unrestricted(self) -> Setting:
        return Setting(self.surrogate, Region.whole(self.x_space, self.surrogate.anchors), 1.0)
