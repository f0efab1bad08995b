"""Answering any number of targets in bounded memory, here or on workers, and checking them on a simulator."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.model.designs import Designs
from backfold.model.simulator import Simulator
from backfold.notes import progress
from backfold.search.assessment import Assessment
from backfold.search.calibration import Calibration
from backfold.search.goal import Goal
from backfold.search.query import Query, Setting
from backfold.search.solver import Solver
from backfold.simulation import Workers, map_items
from backfold.spaces.space import Space
from backfold.spaces.targets import Targets

CELLS_PER_BLOCK = 1 << 21
MOST_PER_BLOCK = 8192


@dataclass(frozen=True)
class Request:
    """Everything about one call of `solve` but its targets."""

    solver: Solver
    setting: Setting
    calibration: Calibration
    y_space: Space
    weights: Array
    may_differentiate: bool

    def answer(self, targets: Targets, workers: Workers) -> Designs:
        """Solve block by block."""
        cells = (self.solver.proposals + 7) * (self.y_space.width + self.setting.region.space.width)
        size = min(max(CELLS_PER_BLOCK // cells, 1), MOST_PER_BLOCK)
        if len(targets) <= size:
            return self._block(targets)
        blocks = [targets[start : start + size] for start in range(0, len(targets), size)]
        parts = {}
        with progress("Solving", len(blocks)) as advance:
            for index, part in map_items(self._block, blocks, workers):
                parts[index] = part
                advance(1)
        pieces = ((part.x, part.y, part.error, part.reachable) for _, part in sorted(parts.items()))
        x, y, error, reachable = map(np.concatenate, zip(*pieces, strict=True))
        return Designs(x, y, error, reachable, targets, self.setting.region.space)

    def _block(self, targets: Targets) -> Designs:
        with torch.inference_mode(not self.may_differentiate), torch.no_grad():
            return self._designs(targets)

    def _designs(self, targets: Targets) -> Designs:
        region = self.setting.region
        x, y, assessment = self.solver.solve(Query(Goal.of(targets, self.weights, self.y_space), self.setting))
        # Ranks are free of units. Where columns differ in unit, a lower rank never claims a smaller error.
        error = np.maximum.accumulate(self._in_users_units(assessment, y), axis=0)
        reachable = self.calibration.reachable(assessment, refined=self.solver.steps > 0).numpy()
        x_values, y_values = region.values(x.transpose(0, 1)), self.y_space.decode(y.transpose(0, 1).numpy())
        return Designs(x_values, y_values, error.T, reachable, targets, region.space)

    def _in_users_units(self, assessment: Assessment, y: torch.Tensor) -> Array:
        goal = assessment.goal
        slope = self.y_space.slope(y.numpy())
        miss_slope = slope
        if self.y_space.knee.any():
            ends = np.broadcast_arrays(y.numpy(), goal.nearest(y).numpy())
            rise, run = np.subtract(*map(self.y_space.unscaled, ends)), np.subtract(*ends)
            miss_slope = np.divide(rise, run, out=slope.copy(), where=abs(run) > 1e-3)
        variance = assessment.variance + assessment.extrapolation[..., None]
        weighted_miss, weighted_variance = ((squares * goal.weights).numpy() for squares in (assessment.miss, variance))
        return np.vecdot(weighted_miss, miss_slope**2) + np.vecdot(weighted_variance, slope**2)

    def verify(self, designs: Designs, simulator: Simulator, workers: Workers) -> Designs:
        """Run the designs on the true simulator, and rank them by their true error. A failed run comes last."""
        y = simulator.run(designs.x, self.setting.seed, workers)
        if np.isnan(y).all():
            raise InputError("The simulator failed on every design; mend it, or solve without it.")
        goal = Goal.of(designs.targets, self.weights, self.y_space, torch.float64)
        coordinates = torch.from_numpy(self.y_space.encode(y)).transpose(0, 1)
        truth = Assessment.certain(goal, (coordinates - goal.nearest(coordinates)).square())
        error = np.nan_to_num(self._in_users_units(truth, coordinates).T, nan=np.inf, posinf=np.inf)
        order = np.arange(len(designs))[:, None], error.argsort(axis=1, kind="stable")
        reachable = self.calibration.reachable(truth, refined=self.solver.steps > 0).numpy()
        return replace(designs, x=designs.x[order], y=y[order], error=error[order], reachable=reachable, simulated=True)
