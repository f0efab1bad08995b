"""The fitted model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np
import torch

from backfold.data.arrays import Array
from backfold.data.files import PathLike
from backfold.data.inputs import aligned, as_table
from backfold.errors import InputError, listing, require_count
from backfold.learning.defaults import default_torch
from backfold.model import sampling
from backfold.model.designs import Designs
from backfold.model.export import export
from backfold.model.file import read_model, write_model
from backfold.model.observations import Observations
from backfold.model.parts import Parts
from backfold.model.question import Question
from backfold.model.simulator import Simulator
from backfold.model.solving import Request
from backfold.notes import warn
from backfold.posterior.draws import Draws
from backfold.search.solver import DEFAULT_STEPS, Solver
from backfold.simulation import Workers

CELLS_PER_BLOCK = 1 << 20
FRONT = 20


@dataclass(frozen=True, eq=False, repr=False)
class Model(Parts):
    """What `fit` and `load` return."""

    @default_torch()
    def solve(
        self,
        targets: Any = None,
        proposals: int | None = None,
        *,
        maximize: str | Sequence[str] | None = None,
        minimize: str | Sequence[str] | None = None,
        conditions: Any = (),
        refine: int = DEFAULT_STEPS,
        weights: Any = None,
        fixed: Any = None,
        bounds: Any = None,
        constraints: str | Sequence[str] | None = None,
        tolerance: Any = None,
        simulator: Any = None,
        seed: int = 0,
        workers: int = 1,
        scheduler: str | None = None,
    ) -> Designs:
        """Designs that give each target, best first.

        Parameters
        ----------
        targets
            One target or rows of them: an array, a DataFrame or a dict. NaN or a missing column means any value,
            and ">=0.9", "<=0.1" and "0.2..0.4" are ranges. A dict key such as "500:600" is a band of columns.
            A column may also be a formula such as "argmax(y[:])", a parameter to fix for that row, or a `name`.
        proposals
            Designs per target; they are distinct where distinct ones exist. By default there is one, or 20 on a front.
        maximize, minimize
            Outputs, parameters or formulas. With several, the proposals are the Pareto front.
        conditions
            Parameters that the targets' rows set to operating conditions. One design then has to meet all the rows.
            {parameter: values} repeats the targets for each.
        refine
            The most refinement steps. 0 is the method as published.
        weights
            How much each output matters: a list, or {output: weight} where the rest weigh 1.
        fixed, bounds
            {parameter: value} and {parameter: (low, high)}; a category takes a list of choices as its bounds.
        constraints
            Formulas such as "gap + diameter <= period". One that names outputs is judged as a range is.
        tolerance
            {parameter: standard deviation in fabrication}. Errors, yields and ranks then allow for it.
        simulator
            A problem, or its name or file. It runs each design, and errors and ranks are then the true ones.
        seed
            For methods that draw at random, and for a noisy simulator.
        workers, scheduler
            Local processes, or a Dask scheduler's address, for many targets or a slow simulator.

        >>> model.solve({"cie_x": 0.3, "cie_y": 0.5}, proposals=3, fixed={"period": 500})
        """
        require_count("seed", seed, least=0)
        pool, scatter = Workers(workers, scheduler), None
        if tolerance is not None and simulator is not None:
            raise InputError("A simulator runs the exact design; give a tolerance or a simulator, not both.")
        question = Question.of(
            self,
            targets,
            weights=weights,
            fixed=fixed,
            bounds=bounds,
            constraints=constraints,
            maximize=maximize,
            minimize=minimize,
            conditions=conditions,
            tolerance=tolerance,
            refined=bool(refine),
            seed=seed,
        )
        if tolerance is not None:
            scatter = self.x_space.per_coordinate([question.tolerance.get(name, 0.0) for name in self.x_names])
            scatter = scatter * self.x_space.free
        if proposals is None:
            proposals = FRONT if len(question.specification.objectives) > 1 else 1
        request = Request(question, Solver(self.inverse.propose, proposals, refine, scatter))
        truth = None if simulator is None else Simulator.bind(simulator, self.x_space, self.y_space)
        self.quality.warn_if_failed()
        designs = request.answer(pool)
        return designs if truth is None else request.verify(designs, truth, pool)

    @overload
    def predict(self, x: Any, return_std: Literal[False] = False) -> Array: ...
    @overload
    def predict(self, x: Any, return_std: Literal[True]) -> tuple[Array, Array]: ...
    @default_torch()
    def predict(self, x: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The forward model's y (rows, M) for x: an array, a DataFrame or a dict.

        `return_std` adds the standard deviation of a new run about it, noise included.
        """
        coordinates = self.x_space.encode(aligned(as_table(x, "x", len(self.x_names)), self.x_names, "x", self.y_names))
        if (blank := np.isnan(coordinates).any(axis=1)).any():
            raise InputError(f"Row {blank.argmax() + 1} of x has a blank; every parameter needs a value.")
        lower, upper = self.x_space.box
        slack = 0.02 * (upper - lower) + 1e-9
        if (outside := (coordinates < lower - slack) | (coordinates > upper + slack)).any():
            names = dict.fromkeys(self.x_space.per_coordinate(self.x_names)[outside.any(axis=0)])
            warn(f"{outside.any(axis=1).sum():,} rows lie beyond the runs in {listing(names)}; their y is a guess.")
        coordinates = np.where(upper > lower, coordinates, lower).astype(np.float32)
        blocks = torch.from_numpy(coordinates).split(max(1, CELLS_PER_BLOCK // self.y_space.width))
        values, deviations = [], []
        for block in blocks:
            y = self.support.without_overshoot(self.surrogate(block))
            values.append(self.y_space.decode(y.numpy()))
            if return_std:
                variance = self.surrogate.variance(block)
                if self.support.is_hazardous:
                    variance = variance + self.support.untested(block, y, self.surrogate).variance
                deviations.append(self.y_space.deviation(y.numpy(), variance.numpy()))
        return (np.concatenate(values), np.concatenate(deviations)) if return_std else np.concatenate(values)

    @default_torch()
    def sample(
        self,
        y: Any,
        n: int = 1000,
        *,
        noise: Any = None,
        relative_noise: Any = None,
        covariance: Any = None,
        repeats: bool = False,
        prior: Any = None,
        refine: int = sampling.DEFAULT_MOVES,
        simulator: Any = None,
        budget: int = sampling.DEFAULT_BUDGET,
        seed: int = 0,
        workers: int = 1,
        scheduler: str | None = None,
    ) -> Draws:
        """`n` draws from the posterior p(x | y) for each observation.

        Parameters
        ----------
        y
            One measurement or rows of them. NaN or a missing column was not measured.
        noise, relative_noise
            Standard deviations, in place of those stated to `fit`: one number, one per output, or like y.
            `noise="unknown"` finds their level from the measurement.
        covariance
            (M, M), for noise that is correlated between outputs.
        repeats
            Whether all rows are measurements of one sample.
        prior
            {parameter: (low, high), a value, or a distribution of `scipy.stats`}, in place of the runs' own.
        refine
            The most Metropolis steps in a stage of the correction. 0 gives the network's own draws.
        simulator, budget
            A noise-free simulator that makes the draws exact, and its most calls for each observation.
        seed
            The same seed gives the same draws.
        workers, scheduler
            Local processes, or a Dask scheduler's address, for a slow simulator.

        >>> model.sample(spectrum, noise=0.002, prior={"d": (200, 260)})
        """
        truth = None if simulator is None else Simulator.bind(simulator, self.x_space, self.y_space)
        request = sampling.Sampling(self, n, seed, refine, prior, truth, budget, Workers(workers, scheduler))
        return request.answer(Observations.read(self, y, noise, relative_noise, covariance, repeats))

    @default_torch()
    def log_density(self, x: Any, y: Any) -> Array:
        """log p(x | y) for each row of x, in the user's units, given one y or one per row; for cinn and mdn."""
        return sampling.log_density(self, x, y)

    @default_torch()
    def export(self, path: PathLike, proposals: int = 1) -> None:
        """Write one ONNX file that turns targets into one-pass designs; needs the `onnx` extra."""
        export(self, path, proposals)

    def save(self, path: PathLike) -> None:
        """Write the model to one safetensors file, which `backfold.load` opens."""
        write_model(self, path)

    def __repr__(self) -> str:
        lines = [f"Method: {self.method}, effort {self.effort:g}, seed {self.seed}", "Parameters:"]
        lines += [
            f"  {column}{', periodic' * (column.name in self.x_space.periods)}" for column in self.x_space.columns
        ]
        lines += [f"  always {relation}" for relation in self.x_space.relations]
        return "\n".join([*lines, f"Outputs: {listing(self.y_names)}", str(self.quality)])


@default_torch()
def load(path: PathLike) -> Model:
    """Open a saved model, on the CPU."""
    return Model(**vars(read_model(path)))
