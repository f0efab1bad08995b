"""The intervals and the verdicts of designs. They cost more than finding the designs, so they wait to be asked for."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.learning.defaults import default_torch
from backfold.model.question import Question
from backfold.search.query import Query, Setting
from backfold.search.reasons import EXPLANATIONS, Reason
from backfold.search.solver import GOOD
from backfold.search.verdict import Judge
from backfold.surrogates.surrogate import ROUNDING, Prediction
from backfold.surrogates.validation import HEAVY_QUANTILE, NORMAL_QUANTILE


def simulated_coordinates(question: Question, x: Array, y: Array) -> Tensor:
    """The goal's coordinates (proposals, targets, width), in float64, of designs whose true y is known."""
    model, response = question.model, question.specification.response
    designs, outputs = (
        torch.from_numpy(part).transpose(0, 1) for part in (model.x_space.encode(x), model.y_space.encode(y))
    )
    return outputs if response is None else torch.cat([outputs, response.scaled(designs, outputs)], -1)


@dataclass(frozen=True, eq=False)
class Judgement:
    """Of the designs x (rows, proposals, D) for these rows of the targets. `true_y` is the simulator's, if it ran.

    With a `deviation` (rows, proposals, width), the verdict on `true_y` allows for that in place of the model's error.
    """

    question: Question
    rows: Array
    x: Array
    true_y: Array | None
    deviation: Array | None = None

    @cached_property
    def _setting(self) -> Setting:
        return self.question.setting(self.rows[0])

    @cached_property
    def _coordinates(self) -> Tensor:
        return torch.from_numpy(self.question.model.x_space.encode(self.x)).float().transpose(0, 1)

    @cached_property
    @default_torch()
    def _predicted(self) -> tuple[Prediction, Tensor]:
        return self._setting.wary(self._coordinates)

    @cached_property
    @default_torch()
    def _expected(self) -> tuple[Tensor, Tensor]:
        """The goal's coordinates (proposals, rows, width), and the model's variance for them."""
        if self.true_y is not None and self.deviation is not None:
            variance = torch.from_numpy(self.deviation).transpose(0, 1).square()
            return simulated_coordinates(self.question, self.x, self.true_y), variance
        y, variance, _ = self._predicted[0]
        if self.true_y is not None:
            return simulated_coordinates(self.question, self.x, self.true_y), variance
        if (response := self.question.specification.response) is not None:  # the search's stand-in for no value
            outputs = y[..., : response.y_space.width]
            y = torch.cat([outputs, response.scaled(self._coordinates, outputs).float()], -1)
        return y, variance

    def _padded(self, of_outputs: Tensor, value: float = 0) -> Tensor:
        """With a value for each formula."""
        formulas = len(self.question.specification.quantity) - len(of_outputs)
        return torch.nn.functional.pad(of_outputs, (0, formulas), value=value)

    @property
    def _unlearned(self) -> Tensor:
        """A fit that failed may still have learned some outputs; a formula is taken to use one that it has not."""
        model, quantity = self.question.model, self.question.specification.quantity
        squares = self._padded(model.validation.mean_squares.nan_to_num(1), 1)
        return (quantity.bincount(squares) / quantity.bincount() > GOOD**2)[quantity] & model.quality.failed

    @cached_property
    @default_torch()
    def _judge(self) -> Judge:
        question, model, specification = self.question, self.question.model, self.question.specification
        targets = question.targets[self.rows]
        goal = specification.goal(targets, torch.float32 if self.true_y is None else torch.float64)
        limit = 0 if question.refined else model.calibration.one_pass_limit
        query = Query(goal, self._setting)
        return Judge(
            query,
            specification.quantity,
            specification.ends(targets),
            specification.exact,
            limit,
            self._padded(model.surrogate.noise),
            self._padded(model.validation.mean_squares.nan_to_num()),
            self._unlearned,
        )

    @cached_property
    @default_torch()
    def reasons(self) -> Tensor:
        """The `Reason` (proposals, rows, width) of each coordinate's requirement."""
        y, variance = self._expected
        if self.true_y is not None:
            return self._judge.of_simulated(y, variance.double(), is_estimate=self.deviation is not None)
        return self._judge.of_predicted(self._coordinates, y, variance, self._predicted[1])

    @cached_property
    def _interval(self) -> Tensor:
        """(3, proposals, rows, width): the coordinates, and the low and the high end of their 90% intervals."""
        (y, variance), space = self._expected, self.question.model.y_space
        noise = variance.minimum(self._padded(self.question.model.surrogate.noise))
        reach = (HEAVY_QUANTILE**2 * (variance - noise) + NORMAL_QUANTILE**2 * noise).sqrt()
        reach = reach * (self.true_y is None or self.deviation is not None)
        reach[..., : space.width] *= torch.from_numpy(~space.categorical) * self.question.model.surrogate.varies
        reach[..., space.width :] *= variance[..., space.width :] > 2 * ROUNDING  # a formula of parameters is exact
        y = y if self.question.specification.response is None else self._judge.query.goal.unwrapped(y)
        return torch.stack([y, y - reach, y + reach])

    @cached_property
    def outputs(self) -> Array:
        """(3, rows, proposals, M): the outputs in the user's units, and the ends of their intervals."""
        space = self.question.model.y_space
        coordinates = self._interval[..., : space.width].transpose(1, 2).numpy()
        values = space.decode(coordinates)
        if (angular := np.array([name in space.periods for name in space.names])).any():
            reach = space.deviation(coordinates[0], np.square(coordinates[2] - coordinates[0]))[..., angular]
            values[1:, ..., angular] = values[0][..., angular] + np.stack([-reach, reach])
        return values

    @cached_property
    def objectives(self) -> Array:
        """(3, rows, proposals, objectives): their values, and the ends of their intervals."""
        specification = self.question.specification
        numbers = specification.unscaled(self._interval).swapaxes(1, 2)
        worst = [
            objective.sign * (objective.sign * numbers[..., span]).min(-1, keepdims=True)
            for objective, span in zip(specification.objectives, specification.objective_spans, strict=True)
        ]
        return np.concatenate([numbers[..., :0], *worst], -1)

    def requirements(self) -> Iterator[dict[str, Any]]:
        """A row for each design and requirement. Of a band or a curve, it shows the point that does worst."""
        specification, judge, space = self.question.specification, self._judge, self.question.model.y_space
        goal, y, numbers = judge.query.goal, self._expected[0], specification.unscaled(self._interval)
        badness = torch.where(goal.valued, (y - goal.nearest(y)).abs(), -goal.room(y)).nan_to_num().numpy()
        column, asked = space.per_coordinate(np.arange(len(space.names))), (goal.weights > 0).numpy()
        for place, (row, index) in enumerate(zip(self.rows, judge.requirements.numpy(), strict=True)):
            members = [np.flatnonzero(index == first) for first in np.unique(index[asked[place]])]
            for rank in range(self.x.shape[1]):
                found = []
                for points in members:
                    worst = int(points[badness[rank, place, points].argmax()])
                    values = (
                        self.outputs[:, place, rank, column[worst]]
                        if worst < space.width
                        else numbers[:, rank, place, worst]
                    )
                    found.append((*self._worded(row, place, points, worst), values, worst))
                for order, (objective, span) in enumerate(
                    zip(specification.objectives, specification.objective_spans, strict=True)
                ):
                    values = self.objectives[:, place, rank, order]
                    found.append((objective.formula.text, str(objective).split()[0], "", values, span.start))
                for name, wanted, point, values, coordinate in found:
                    reason = Reason(int(self.reasons[rank, place, coordinate]))
                    is_plain = reason == Reason.MET and wanted in ("maximize", "minimize")
                    yield {
                        "target": row + 1,
                        "rank": rank + 1,
                        "requirement": name,
                        "asked": wanted,
                        **dict(zip(("expected", "low", "high"), map(_plain, values), strict=True)),
                        "at": point,
                        "verdict": reason.verdict,
                        "reason": "the runs support the prediction here" if is_plain else EXPLANATIONS[reason],
                    }

    def _worded(self, row: int, place: int, points: Array, worst: int) -> tuple[str, str, str]:
        """A requirement's name, what it asks, and the name of its worst point if it has several."""
        labels, space = self.question.specification.labels, self.question.model.y_space
        (first, _), (last, _) = labels[points[0]], labels[points[-1]]
        low, high = self._judge.ends[:, place, worst]
        if worst < space.width and self._judge.query.goal.valued[place, worst]:
            value = _plain(self.question.targets.low[row, space.names.index(labels[worst][0])])
            wanted = f"= {value}" if isinstance(value, str) else f"= {value:.6g}"
        else:
            wanted = _spelled_range(low, high)
        return (
            first if first == last else f"{first}:{last}",
            wanted,
            labels[worst][1] if labels[points[0]] != labels[points[-1]] else "",
        )


def _spelled_range(low: float, high: float) -> str:
    if low == high:
        return f"= {low:.6g}"
    if high == np.inf:
        return f">= {low:.6g}"
    return f"<= {high:.6g}" if low == -np.inf else f"{low:.6g}..{high:.6g}"


def _plain(value: Any) -> Any:
    return value.real if isinstance(value, complex) and not value.imag else value
