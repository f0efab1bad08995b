"""One call of `solve`, read and checked: what is asked of which designs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from backfold.data.arrays import Array
from backfold.data.columns import select_columns
from backfold.data.inputs import by_column, numbers_by_column
from backfold.data.numbers import parse_range, range_ends
from backfold.errors import InputError, listing
from backfold.model.parts import Parts
from backfold.search.formulas import Comparison, Formula
from backfold.search.query import Setting
from backfold.search.response import Response
from backfold.search.specification import Objective, Specification, with_constraints
from backfold.search.targets import Targets, no_targets, read_targets

CELLS_PER_BLOCK = 1 << 21
MOST_PER_BLOCK = 8192
MOST_CONDITIONS = 100


@dataclass(frozen=True, eq=False)
class Question:
    """`constraints` are those on parameters alone; the others have become requirements of the targets."""

    model: Parts
    targets: Targets
    specification: Specification
    fixed: dict[str, Any]
    bounds: dict[str, Any]
    constraints: Sequence[Comparison]
    conditions: Sequence[str]
    refined: bool
    seed: int
    tolerance: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        model: Parts,
        targets: Any,
        *,
        weights: Any = None,
        fixed: Any = None,
        bounds: Any = None,
        constraints: str | Sequence[str] | None = None,
        maximize: str | Sequence[str] | None = None,
        minimize: str | Sequence[str] | None = None,
        conditions: Any = (),
        tolerance: Any = None,
        refined: bool = True,
        seed: int = 0,
    ) -> Self:
        language, names = model.language, model.x_names
        objectives, comparisons = (
            Objective.all_of(maximize, minimize, language),
            language.comparisons(constraints or ()),
        )
        varied = [
            name
            for spec in ([conditions] if isinstance(conditions, str) else conditions)
            for name in select_columns(names, spec)
        ]
        steady = set(names) - set(varied)
        predicted = [each for each in comparisons if not each.difference.names <= steady]
        if targets is None and not (objectives or predicted):
            raise InputError("There is nothing to solve for; give targets, or something to maximize or minimize.")
        wanted = (
            no_targets(model.y_space)
            if targets is None
            else read_targets(targets, language, bool(objectives or predicted))
        )
        if isinstance(conditions, Mapping) and (given := by_column(conditions, names, "conditions")):
            if twice := {name for name, values in given.items() if values is not None} & wanted.settings.keys():
                raise InputError(
                    f"{listing(sorted(twice))} has values both in conditions and in the targets; give them once."
                )
            wanted = wanted.under({name: values for name, values in given.items() if values is not None})
        wanted, fixed = with_constraints(wanted, predicted), by_column(fixed, names, "fixed")
        if twice := fixed.keys() & wanted.settings.keys():
            raise InputError(f"{listing(sorted(twice))} is both fixed and a column of the targets; give it once.")
        if missing := [name for name in varied if name not in wanted.settings or pd.isna(wanted.settings[name]).any()]:
            raise InputError(f"Every row of the targets needs a value for the condition {listing(missing)}.")
        if varied and len(wanted) > MOST_CONDITIONS:
            raise InputError(f"One design can be asked to meet at most {MOST_CONDITIONS} rows; give fewer.")
        formulas = [*wanted.formulas, *(objective.points for objective in objectives)]
        columns = [*model.y_names, *(formula.text for formula in wanted.formulas)]
        shares = np.ones(len(columns)) if weights is None else _weights(weights, columns, len(model.y_names))
        response = _response(model, formulas) if formulas or varied else None
        on_parameters = [each for each in comparisons if each not in predicted]
        specification = Specification(model.y_space, response, shares, objectives)
        scatter = np.zeros(0) if tolerance is None else numbers_by_column(tolerance, names, "tolerance", default=0)
        return cls(
            model,
            wanted,
            specification,
            fixed,
            by_column(bounds, names, "bounds"),
            on_parameters,
            varied,
            refined,
            seed,
            {name: float(each) for name, each in zip(names, scatter, strict=False) if each},
        )

    @cached_property
    def groups(self) -> list[Array]:
        """The rows of targets that fix the parameters alike, their conditions aside."""
        cells = {name: cells for name, cells in self.targets.settings.items() if name not in self.conditions}
        if not cells:
            return [np.arange(len(self.targets))]
        groups = pd.DataFrame(cells).astype(str).fillna("").groupby(list(cells), sort=False)
        return [np.asarray(rows) for rows in groups.indices.values()]

    def blocks(self, proposals: int) -> Iterator[Array]:
        """Rows of targets to take at once: few enough for the memory, and all from one group."""
        width = len(self.specification.quantity) + self.model.x_space.width
        size = min(max(CELLS_PER_BLOCK // ((proposals + 7) * width), 1), MOST_PER_BLOCK)
        for rows in self.groups:
            yield from [rows] if self.conditions else np.split(rows, range(size, len(rows), size))

    def setting(self, row: int) -> Setting:
        """The designs that this row of the targets allows."""
        if not self.targets.settings:
            return self._common
        fixed, bounds = dict(self.fixed), dict(self.bounds)
        for name, cells in self.targets.settings.items():
            if isinstance(cell := cells[row], str) and range_ends(cell) and name not in self.conditions:
                bounds[name] = parse_range(cell, name)
            elif not pd.isna(cell):
                fixed[name] = cell
        return self._setting(fixed, bounds)

    def under_conditions(self, rows: Array) -> Setting:
        """The setting in which one design is judged under the conditions of all these rows."""
        space, regions = self.model.x_space, [self.setting(row).region for row in rows]
        values = np.array([np.where(space.categorical, ~region.banned, region.space.box[0]) for region in regions])
        is_varied = space.per_coordinate([name in self.conditions for name in space.names])
        conditions = torch.from_numpy(np.where(is_varied, values, np.nan)).float()
        assert self.specification.response is not None
        return replace(
            self.setting(rows[0]), response=_response(self.model, self.specification.response.formulas, conditions)
        )

    @cached_property
    def _common(self) -> Setting:
        return self._setting(self.fixed, self.bounds)

    def _setting(self, fixed: dict[str, Any], bounds: dict[str, Any]) -> Setting:
        setting, response = self.model.narrowed(fixed, bounds, self.constraints, self.seed), self.specification.response
        return setting if response is None else replace(setting, response=response)


def _response(model: Parts, formulas: Sequence[Formula], conditions: torch.Tensor | None = None) -> Response:
    return Response(model.surrogate, model.y_space, model.validation, formulas, conditions)


def _weights(given: Any, columns: list[str], outputs: int) -> Array:
    """A dict may name the formulas of the targets too; a list has one weight for each output."""
    if not isinstance(given, dict):
        return np.append(numbers_by_column(given, columns[:outputs], "weight", 1), [1] * (len(columns) - outputs))
    distinct = list(dict.fromkeys(columns))
    return numbers_by_column(given, distinct, "weight", 1)[[*map(distinct.index, columns)]]
