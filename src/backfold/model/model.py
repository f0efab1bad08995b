"""The fitted model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from backfold.data.arrays import Array
from backfold.data.files import PathLike
from backfold.data.inputs import aligned, as_table, by_column, numbers_by_column
from backfold.data.space import Space
from backfold.data.targets import read_targets
from backfold.errors import InputError, listing, require_count
from backfold.learning.forward import ForwardModel
from backfold.learning.rows import Rows
from backfold.learning.task import Noise
from backfold.methods.method import Inverse, Method
from backfold.model.designs import Designs
from backfold.model.quality import Quality
from backfold.model.simulator import Simulator
from backfold.model.solving import Request
from backfold.notes import note
from backfold.search.calibration import Calibration
from backfold.search.constraints import parse_constraints
from backfold.search.narrowing import narrowed
from backfold.search.query import Setting
from backfold.search.region import Region
from backfold.search.solver import DEFAULT_STEPS, Solver
from backfold.simulation import Workers

if TYPE_CHECKING:
    from backfold.model.draws import Draws

CELLS_PER_BLOCK = 1 << 20


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `fit` and `load` return. `held_out` keeps a few runs that were not trained on, for reports."""

    method: Method
    x_space: Space
    y_space: Space
    forward: ForwardModel
    inverse: Inverse
    calibration: Calibration
    quality: Quality
    noise: Noise
    held_out: Rows
    effort: float
    seed: int

    @property
    def x_names(self) -> tuple[str, ...]:
        return self.x_space.names

    @property
    def y_names(self) -> tuple[str, ...]:
        return self.y_space.names

    def solve(
        self,
        targets: Any,
        proposals: int = 1,
        *,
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
        proposals
            Designs per target; they are distinct where distinct ones exist.
        refine
            The most refinement steps. 0 is the method as published.
        weights
            How much each output matters: a list, or {output: weight} where the rest weigh 1.
        fixed, bounds
            {parameter: value} and {parameter: (low, high)}; a category takes a list of choices as its bounds.
        constraints
            Formulas such as "gap + diameter <= period".
        tolerance
            {parameter: standard deviation in fabrication}. Errors and ranks are then those expected under it.
        simulator
            A problem, or its name or file. It runs each design, and errors and ranks are then the true ones.
        seed
            For methods that draw at random, and for a noisy simulator.
        workers, scheduler
            Local processes, or a Dask scheduler's address, for many targets or a slow simulator.

        >>> model.solve({"cie_x": 0.3, "cie_y": 0.5}, proposals=3, fixed={"period": 500})
        """
        require_count("seed", seed, least=0)
        crew, scatter = Workers(workers, scheduler), None
        if tolerance is not None:
            if simulator is not None:
                raise InputError("A simulator runs the exact design; give a tolerance or a simulator, not both.")
            scatter = self.x_space.per_coordinate(numbers_by_column(tolerance, self.x_names, "tolerance", default=0))
            scatter = scatter * (~self.x_space.categorical & (self.x_space.box[1] > self.x_space.box[0]))
        request = Request(
            Solver(self.inverse.propose, proposals, refine, scatter),
            self.setting(fixed, bounds, constraints, seed),
            self.calibration,
            self.y_space,
            np.ones(len(self.y_names)) if weights is None else numbers_by_column(weights, self.y_names, "weight", 1),
            self.inverse.may_differentiate,
        )
        truth = None if simulator is None else Simulator.bind(simulator, self.x_space, self.y_space)
        designs = request.answer(read_targets(targets, self.y_space, self.x_names), crew)
        return designs if truth is None else request.verify(designs, truth, crew)

    def setting(
        self,
        fixed: Any = None,
        bounds: Any = None,
        constraints: str | Sequence[str] | None = None,
        seed: int = 0,
    ) -> Setting:
        """The allowed designs and their judge, for the searches in `backfold.search`."""
        if not (
            by_column(fixed, self.x_names, "fixed") or by_column(bounds, self.x_names, "bounds") or constraints or seed
        ):
            return self._unrestricted
        space, banned = narrowed(self.x_space, fixed, bounds)
        rules = parse_constraints(constraints or (), self.x_space)
        region = Region(space, banned, rules, self.forward.anchors)
        return Setting(
            self.forward, region, self.calibration.carry_over, bool(rules) or space is not self.x_space, seed
        )

    @cached_property
    def _unrestricted(self) -> Setting:
        """Kept, with its anchors' predictions, so that single targets are answered quickly."""
        region = Region(self.x_space, np.zeros(self.x_space.width, bool), (), self.forward.anchors)
        return Setting(self.forward, region, self.calibration.carry_over)

    def predict(self, x: Any) -> Array:
        """The forward model's y (rows, M) for x: an array, a DataFrame or a dict."""
        values = aligned(as_table(x, "x", len(self.x_names)), self.x_names, "x", self.y_names)
        coordinates = self.x_space.encode(values)
        if (blank := np.isnan(coordinates).any(axis=1)).any():
            raise InputError(f"Row {blank.argmax() + 1} of x has a blank; every parameter needs a value.")
        lower, upper = self.x_space.box
        slack = 0.02 * (upper - lower) + 1e-9
        if (outside := (coordinates < lower - slack) | (coordinates > upper + slack)).any():
            names = dict.fromkeys(self.x_space.per_coordinate(self.x_names)[outside.any(axis=0)])
            note(f"{outside.any(axis=1).sum():,} rows lie beyond the runs in {listing(names)}; their y is a guess.")
        coordinates = np.where(upper > lower, coordinates, lower).astype(np.float32)
        blocks = torch.from_numpy(coordinates).split(max(1, CELLS_PER_BLOCK // self.y_space.width))
        return np.concatenate([self.y_space.decode(self.forward(block).numpy()) for block in blocks])

    def sample(self, y: Any, n: int = 1000, *, seed: int = 0) -> "Draws":
        """`n` draws from the posterior p(x | y) for each observation; for cinn, mdn, inn and cvae."""
        from backfold.model.sampling import sample

        return sample(self, y, n, seed)

    def log_density(self, x: Any, y: Any) -> Array:
        """log p(x | y) for each row of x, in the user's units, given one y or one per row; for cinn and mdn."""
        from backfold.model.sampling import log_density

        return log_density(self, x, y)

    def export(self, path: PathLike, proposals: int = 1) -> None:
        """Write one ONNX file that turns targets into one-pass designs; needs the `onnx` extra."""
        from backfold.model.export import export

        export(self, path, proposals)

    def save(self, path: PathLike) -> None:
        """Write the model to one safetensors file, which `backfold.load` opens."""
        from backfold.model.file import save

        save(self, path)

    def __repr__(self) -> str:
        lines = [f"Method: {self.method}, effort {self.effort:g}, seed {self.seed}", "Parameters:"]
        lines += [f"  {column}" for column in self.x_space.columns]
        return "\n".join([*lines, f"Outputs: {listing(self.y_names)}", str(self.quality)])
