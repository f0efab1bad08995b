"""A true simulator, spoken to in a model's own columns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from backfold.data.arrays import Array
from backfold.data.columns import match_name
from backfold.errors import InputError, listing
from backfold.problems import Problem
from backfold.simulation import Workers, evaluate, load_problem
from backfold.spaces.space import Space


@dataclass(frozen=True)
class Simulator:
    """`x_order` lists the model's columns in the problem's order, and `y_order` the problem's in the model's."""

    problem: Problem
    x_order: list[int]
    y_order: list[int]

    @classmethod
    def bind(cls, given: Any, x_space: Space, y_space: Space) -> Self:
        """From anything that `load_problem` takes. A bare function gets the model's parameters."""
        is_function = callable(given) and not isinstance(given, type)
        problem = load_problem(given, x_space.columns, outputs=y_space.names) if is_function else load_problem(given)
        x_order = _positions(problem.x_names, x_space.names, "x")
        return cls(problem, x_order, _positions(y_space.names, problem.y_names or y_space.names, "y"))

    def run(self, x: Array, seed: int, workers: Workers) -> Array:
        """y (..., M) for x (..., D); a failed run gives NaN."""
        runs = evaluate(self.problem, x.reshape(-1, x.shape[-1])[:, self.x_order], seed=seed, workers=workers)
        return self.outputs(runs.y).reshape(*x.shape[:-1], -1)

    def outputs(self, y: Array) -> Array:
        """The problem's outputs (rows, ...) as the model's."""
        if np.isnan(y).all():
            return np.full((len(y), len(self.y_order)), np.nan)
        if not self.problem.y_names and y.shape[1] != len(self.y_order):
            raise InputError(
                f"The simulator gives {y.shape[1]} numbers, but the model has {len(self.y_order)} outputs."
            )
        return y[:, self.y_order]


def _positions(wanted: tuple[str, ...], offered: tuple[str, ...], letter: str) -> list[int]:
    """Where each wanted column is among those offered: by name, or in order if one side has no names."""
    matches = [match_name(name, offered) for name in wanted]
    if all(matches) and (letter == "y" or len(wanted) == len(offered)):
        return [offered.index(str(name)) for name in matches]
    unnamed = tuple(f"{letter}{index + 1}" for index in range(len(wanted)))
    if len(wanted) == len(offered) and unnamed in (wanted, offered):
        return list(range(len(wanted)))
    raise InputError(f"The model and the simulator differ in {letter}: {listing(wanted)} against {listing(offered)}.")
