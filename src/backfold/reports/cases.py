"""The targets that share a design, and which of their proposals to recommend."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.model.designs import Designs
from backfold.model.judging import Judgement
from backfold.model.model import Model
from backfold.reports.style import spelled

WORDS = {"yes": "pass", "unsure": "unsure", "no": "fail"}
MOST_EXAMPLES = 4


@dataclass(frozen=True, eq=False)
class Case:
    """One target, or the rows that one design has to meet under their conditions."""

    designs: Designs
    rows: Array

    @property
    def name(self) -> str:
        if not self.designs.question.conditions:
            return target_name(self.designs, self.rows[0])
        return _settings(self.designs, self.rows[0], conditions=False) or "All conditions"

    @property
    def needs_title(self) -> bool:
        return len(self.rows) < len(self.designs) or self.designs.names is not None

    @property
    def is_front(self) -> bool:
        return len(self._signs) > 1

    @property
    def verdicts(self) -> Array:
        """(proposals,)."""
        return self.designs.verdicts[self.rows[0]]

    @property
    def verdict(self) -> str:
        return str(self.verdicts[self.best])

    @cached_property
    def judgement(self) -> Judgement:
        designs, rows = self.designs, self.rows
        return Judgement(designs.question, rows, designs.x[rows], designs.y[rows] if designs.simulated else None)

    @cached_property
    def objectives(self) -> Array:
        """(3, proposals, objectives): values and the ends of their intervals, each under its worst condition."""
        values = self.judgement.objectives
        return np.take_along_axis(values, (self._signs * values[:1]).argmin(1, keepdims=True), 1)[:, 0]

    @cached_property
    def best(self) -> int:
        """The first proposal. A front has no first, so there it is the nearest to the best of every objective."""
        if not self.is_front:
            return 0
        soundest = next(np.flatnonzero(self.verdicts == word) for word in WORDS if word in self.verdicts)
        heights = pd.DataFrame(self._signs * self.objectives[0, soundest])
        losses = (heights.max() - heights) / (heights.max() - heights.min())
        return int(soundest[losses.pow(2).sum(axis=1).mask(heights.isna().any(axis=1), np.inf).argmin()])

    @property
    def order(self) -> list[int]:
        """The proposals, with the recommended one first."""
        return sorted(range(len(self.verdicts)), key=lambda rank: rank != self.best)

    @property
    def _signs(self) -> Array:
        return np.array([objective.sign for objective in self.designs.question.specification.objectives])


def cases_of(model: Model, designs: Designs) -> list[Case]:
    if designs.x_space.names != model.x_names or designs.question.model.y_names != model.y_names:
        raise InputError("These designs have other columns than the model; give the model that made them.")
    groups = designs.question.groups if designs.question.conditions else np.arange(len(designs))[:, None]
    return [Case(designs, rows) for rows in groups]


def examples(cases: list[Case]) -> list[Case]:
    """Those that get a panel of their own: evenly spaced from the smallest error to the largest."""
    order = np.argsort([case.designs.error[case.rows, 0].max() for case in cases], kind="stable")
    return [cases[index] for index in np.sort(evenly(order, MOST_EXAMPLES))]


def evenly(items: Array, most: int) -> Array:
    return items[np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)]


def target_name(designs: Designs, row: int) -> str:
    """Its own name or else its number, or its conditions."""
    name, conditions = "" if designs.names is None else str(designs.names[row]), _settings(designs, row, True)
    return f"{name} ({conditions})" if name and conditions else name or conditions or f"Target {row + 1}"


def _settings(designs: Designs, row: int, conditions: bool) -> str:
    return ", ".join(
        f"{name} = {spelled(cells[row])}"
        for name, cells in designs.targets.settings.items()
        if (name in designs.question.conditions) == conditions and not pd.isna(cells[row])
    )
