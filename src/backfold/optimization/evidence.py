"""The runs so far, and what they say: about any design, about noise, and about each target."""

from collections.abc import Mapping
from contextlib import nullcontext
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.learning.rows import Rows
from backfold.learning.runtime import seeded
from backfold.model.model import Model
from backfold.model.question import Question
from backfold.notes import quiet
from backfold.optimization.brief import Brief
from backfold.optimization.draft import Draft, are_constant, outputs_of, sobol_anchors
from backfold.optimization.forecast import Forecast, Learner
from backfold.optimization.standing import Standing
from backfold.optimization.visits import nearest
from backfold.search.query import Setting
from backfold.spaces.space import Space

MOST_ROWS, MOST_ROWS_ON_A_MODEL = 256, 48  # in one forecast
FEW = 200  # anchors
REACH = 1.0  # in coordinates: how far a run says something about a fitted model's error
REDRAFT = 1.25  # the growth in runs after which the outputs are scaled again
NOISE = 1e-6  # of an output's range: repeats that differ by less are the same


class Evidence:
    """`x` and `y` are in the user's units, with NaN for an output that failed.

    The question is read in the fitted `model`, or else in a draft that follows the runs.
    """

    def __init__(
        self,
        brief: Brief,
        x_space: Space,
        model: Model | None = None,
        periods: Mapping[str, float] | None = None,
        good_enough: float | None = None,
    ) -> None:
        self.brief, self.x_space, self.model, self.periods = brief, x_space, model, periods or {}
        self.anchors = sobol_anchors(x_space, brief.seed) if model is None else model.surrogate.anchors
        self.region = brief.region(x_space, self.anchors)
        if model is None and self.region.constraints and (inside := self.region.holds(self.anchors)).sum() > FEW:
            self.anchors = self.anchors[inside]  # moving the others in would crowd the first runs on the edges
            self.region = brief.region(x_space, self.anchors)
        self.learner = Learner(x_space, self.anchors, None if model is None else model.surrogate)
        self.x, self.y = np.empty((0, len(x_space.columns))), np.empty((0, 0))
        self.coordinates = torch.empty(0, x_space.width, dtype=torch.float64)
        self.outputs: tuple[Parameter, ...] = () if model is None else model.y_space.columns
        self.is_noisy: bool | None = None  # until a repeated run shows it
        self.good_enough = good_enough
        # An objective has no known value to steer by, so a search for it needs a wider view before it settles.
        self.first_runs = 0 if model else (1 + brief.has_objective) * (self._varying + 1)
        self._question = None if model is None else brief.question(model)
        self._drafted = 0
        self._settings: dict[int, tuple[Setting, Tensor]] = {}
        self._forecast: tuple[Tensor, Forecast] | None = None
        self._smoothed: Tensor | None = None

    def name_outputs(self, outputs: tuple[Parameter, ...], is_complex: Array | bool = False) -> None:
        """This reads the question at once, so that a mistake in it costs no run."""
        self.outputs = outputs
        if self.brief.has_goal(self.x_space):
            y = np.real_if_close(np.zeros((1, len(outputs))) + 1j * is_complex)
            self._question = self._read(self.anchors[:1].double().numpy(), y)

    def add(self, x: Array, y: Array) -> None:
        """Runs that failed before any had worked may have no columns in y."""
        width = max(self.y.shape[1], y.shape[1], len(self.outputs))
        old, y = (part if part.shape[1] == width else np.full((len(part), width), np.nan) for part in (self.y, y))
        self.x, self.y = np.concatenate([self.x, x]), np.concatenate([old, y])
        self.coordinates = torch.cat([self.coordinates, torch.from_numpy(self.x_space.encode(x))])
        self._forecast = None
        for name in "worked", "_outputs", "_estimates":
            vars(self).pop(name, None)
        if self.model is None and len(self.worked) and self.has_question:
            self._redraft()
        if not self.is_noisy and len(self.worked) > 1 and (len(x) > 1 or (self.x[:-1] == x).all(1).any()):
            self._compare_repeats()

    @cached_property
    def worked(self) -> Tensor:
        """The runs that gave any output."""
        return torch.from_numpy(np.flatnonzero(~np.isnan(self.y).all(1)))

    @property
    def successes(self) -> tuple[Array, Array]:
        """The coordinates of those runs, and their y."""
        return self.coordinates[self.worked].numpy(), self.y[self.worked.numpy()]

    @property
    def rows(self) -> Rows:
        """All runs, in coordinates."""
        return Rows(self.coordinates.float(), self._outputs.float())

    @property
    def is_informed(self) -> bool:
        """Whether the first runs are in."""
        return len(self.worked) >= self.first_runs

    @property
    def has_question(self) -> bool:
        return self._question is not None

    @property
    def question(self) -> Question:
        assert self._question is not None
        return self._question

    def setting(self, target: int) -> tuple[Setting, Tensor]:
        """The designs that a target allows, and which of the runs are among them."""
        group = next(index for index, rows in enumerate(self.question.groups) if target in rows)
        setting, allowed = self._settings.get(group) or (self.question.setting(target), torch.ones(0, dtype=torch.bool))
        if len(new := self.coordinates[len(allowed) :]):
            lower, upper = setting.region.walls
            inside = ((lower - 1e-9 <= new) & (new <= upper + 1e-9)).all(1)
            if inside.any():
                inside[inside.clone()] = setting.region.holds(new[inside])
            allowed = torch.cat([allowed, inside])
        self._settings[group] = setting, allowed
        return setting, allowed

    def standing(self, target: int) -> Standing:
        specification = self.question.specification
        goal = specification.goal(self.question.targets[target : target + 1], torch.float64)
        return Standing(specification, goal, *self._estimates, self.setting(target)[1], self.good_enough)

    def forecast(self, places: Tensor) -> Forecast:
        """For designs near these places (rows, x width), and above all near the first."""
        rows = torch.cat(self._rows_for(places))
        if self._forecast is None or not torch.equal(rows, self._forecast[0]):
            runs = Rows(self.coordinates[rows].float(), self._outputs[rows].float())
            if self.model is not None and not len(rows):  # nothing corrects the model yet
                runs = Rows(self.anchors[:1], self.model.surrogate(self.anchors[:1]))
            self._forecast = rows, self.learner.forecast(runs, len(self.worked), bool(self.is_noisy))
        return self._forecast[1]

    def _rows_for(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """The runs that matter there or, of very many, a sample of the far ones and then the nearest."""
        rows, most = self.worked, MOST_ROWS
        if self.model is not None:
            rows, most = rows[nearest(self.coordinates[rows], places) < REACH], MOST_ROWS_ON_A_MODEL
        if len(rows) <= most:
            return rows[:0], rows
        rows = rows[(self.coordinates[rows] - places[0]).norm(dim=1).argsort(descending=True)]
        far, near = rows.tensor_split([len(rows) - most * 3 // 4])
        return far[torch.linspace(0, len(far) - 1, most // 4).long()], near

    @cached_property
    def _outputs(self) -> Tensor:
        space = self.question.model.y_space
        return torch.from_numpy(space.encode(self.y.reshape(-1, len(space.columns))))

    @cached_property
    def _estimates(self) -> tuple[Tensor, Tensor]:
        """The runs in the goal's coordinates, and their standard deviations, which are 0 without noise."""
        x, response = self.coordinates, self.question.specification.response
        y, variance = self._without_noise() if self.is_noisy else (self._outputs, torch.zeros_like(self._outputs))
        if response is not None:
            formulas = response.scaled(x, y)
            is_exact = not self.is_noisy
            variance = (
                torch.cat([variance, torch.zeros_like(formulas)], 1) if is_exact else response.extend(x, y, variance)[1]
            )
            y = torch.cat([y, formulas.where(formulas.isfinite() & ~y.isnan().all(1, keepdim=True), torch.nan)], 1)
        return y, variance.sqrt()

    def _without_noise(self) -> tuple[Tensor, Tensor]:
        """What forecasts make of the runs, and the variance of that. Only those near a new run are judged anew."""
        x, found = self.coordinates, torch.stack([self._outputs, torch.zeros_like(self._outputs)])
        is_stale = ~self._outputs.isnan().all(1)
        if self._smoothed is not None and self.model is not None:
            found[:, : (known := self._smoothed.shape[1])] = self._smoothed
            is_stale &= nearest(x, x[known:]) < REACH
        repeats, firsts = self._repeats()
        noise = ((self._outputs[repeats] - self._outputs[firsts]).square().nanmean(0) / 2).nan_to_num().float()
        with seeded(self.brief.seed):
            while is_stale.any():
                place = x[is_stale][-1:]
                rows = (nearest(x, place) == 0).index_fill(0, self._rows_for(place)[1], True) & is_stale
                found[:, rows] = torch.stack(self.forecast(place).estimates(x[rows].float(), noise)).double()
                is_stale &= ~rows
        self._smoothed = found
        return found[0].where(~self._outputs.isnan(), torch.nan), found[1]

    def _redraft(self) -> None:
        """The scales come from the first runs, whose count grows in steps. A search that resumes finds them again."""
        (x, y), count = self.successes, 1
        while (more := max(count + 1, int(REDRAFT * count))) <= len(x):
            count = more
        if are_constant(y[:count]).sum() > are_constant(y).sum():
            count = len(x)
        if count != self._drafted:
            self._question, self._drafted = self._read(x[:count], y[:count]), count
            self._settings.clear()

    def _read(self, x: Array, y: Array) -> Question:
        y_space = outputs_of(self.outputs, x, y, self.periods, to_hit=not self.brief.has_objective)
        rows = np.linspace(0, len(x) - 1, min(len(x), MOST_ROWS)).astype(int)
        runs = Rows(torch.from_numpy(x[rows]).float(), torch.from_numpy(y_space.encode(y[rows])).float())
        with seeded(self.brief.seed), quiet() if self.has_question else nullcontext():
            forecast = self.learner.forecast(runs, len(x) if len(x) >= self.first_runs else 0, bool(self.is_noisy))
            return self.brief.question(Draft.of(forecast, y_space, runs, self.anchors, self.brief.seed))

    def _repeats(self) -> tuple[Array, Array]:
        """The runs that worked at the design of an earlier one, and those earlier ones."""
        rows = self.worked.numpy()
        _, first, kinds = np.unique(self.successes[0], axis=0, return_index=True, return_inverse=True)
        is_repeat = rows != (firsts := rows[first[kinds]])
        return rows[is_repeat], firsts[is_repeat]

    def _compare_repeats(self) -> None:
        repeats, firsts = self._repeats()
        if len(repeats):
            span = np.nan_to_num(np.fmax.reduce(self.y.real) - np.fmin.reduce(self.y.real))
            self.is_noisy = bool((abs(self.y[repeats] - self.y[firsts]) > NOISE * span).any())

    @property
    def _varying(self) -> int:
        """How many parameters are left to choose."""
        region, space = self.region, self.x_space
        choices = np.add.reduceat((space.categorical & ~region.banned).astype(int), space.starts)
        return int(region.free.sum() + (choices > 1).sum())
