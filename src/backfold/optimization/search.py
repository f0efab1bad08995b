"""The search for one target: descend from a proposal, and turn to other proposals when that stalls."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.distance import cdist

from backfold.data.arrays import Array
from backfold.optimization.aim import Aim
from backfold.optimization.correction import Correction
from backfold.optimization.ledger import Run, design_key
from backfold.optimization.step import step
from backfold.search.query import Query
from backfold.search.ranking import DISTINCT
from backfold.search.solver import Solver

FIRST_RADIUS, LARGEST_RADIUS = 0.5, 2.0  # in coordinates
PROGRESS = 0.7  # a basin has stalled when its misfit has not fallen to this share...
PATIENCE = 5  # ...within this many runs
NEGLIGIBLE = 1e-4  # a promised gain, as a share of the cost
NEAREST_RUNS = 40
OTHER_ANCHORS = 64


@dataclass(frozen=True)
class _Point:
    """A run in coordinates, with the network's error there."""

    x: Array
    y: Array
    residual: Array
    misfit: float


@dataclass
class _Basin:
    centre: _Point
    lowest: float
    radius: float = FIRST_RADIUS


class Search:
    """`ask` for a design, `tell` its run, and repeat. No step depends on the budget or on other targets."""

    def __init__(self, aim: Aim, query: Query, solver: Solver, first: Array) -> None:
        """`first` is the design to try first, in the user's units, and `solver` proposes others when needed."""
        self.aim, self._query, self._solver = aim, query, solver
        self._surrogate, self._region = query.setting.surrogate, query.setting.region
        self.runs: list[Run] = []
        self.points: list[_Point] = []
        self.errors: list[float] = []
        self.leaders: list[int] = []  # the best run after each call
        self._tried: set[tuple[str | float, ...]] = set()
        self._designs = self._plan(first)

    @property
    def best(self) -> int:
        return self.leaders[-1]

    @property
    def is_met(self) -> bool:
        return bool(self.points) and self.aim.is_met(self.points[self.best].y)

    def ask(self) -> Array | None:
        """The next design in the user's units; None when the target is met or nothing is left to try."""
        return None if self.is_met else next(self._designs, None)

    def tell(self, run: Run) -> None:
        x, y = self._region.space.encode(run.x), self.aim.space.encode(run.y)
        point = _Point(x, y, y - self._surrogate(torch.from_numpy(x).float()).numpy(), self.aim.misfit(y))
        leads = not self.points or point.misfit < self.points[self.best].misfit or self.aim.is_met(y)
        self.leaders.append(len(self.points) if leads else self.best)
        self.errors.append(self.aim.error(y))
        self.runs.append(run)
        self.points.append(point)
        self._tried.add(design_key(run.x))

    def _plan(self, first: Array) -> Iterator[Array]:
        """Each design's run is the last of `points` when the generator resumes."""
        basins = []
        for start in self._starts(first):
            yield start
            if (point := self.points[-1]).misfit == np.inf:
                continue
            basins.append(_Basin(point, point.misfit))
            yield from self._descend(basins[-1], rival=self.points[self.best].misfit)
            if (best := min(basins, key=lambda basin: basin.lowest)) is not basins[-1]:
                yield from self._descend(best, rival=np.inf)

    def _descend(self, basin: _Basin, rival: float) -> Iterator[Array]:
        """Step until the basin stalls, or promises little while its misfit is above `rival`."""
        mark, idle = basin.lowest, 0
        while idle < PATIENCE:
            centre, model = basin.centre, self._corrected(basin.centre.x)
            designs, cost = step(model, self.aim, self._region, centre.x, basin.radius)
            designs = designs[[design_key(design) not in self._tried for design in designs]]
            if not len(designs):
                return
            x = self._region.space.encode(designs)
            expected = cost(model(x))
            promise = cost(centre.y) - expected.min()
            if basin.lowest > rival and promise < (1 - PROGRESS) * cost(centre.y):
                return
            if promise <= NEGLIGIBLE * cost(centre.y):
                # The model may be wrong about a grid point that has not been seen.
                expected[self._familiar(x, self._region.space.stepped)] = np.inf
                if expected.min() == np.inf:
                    return
            yield designs[expected.argmin()]

            point = self.points[-1]
            gain, length = cost(centre.y) - cost(point.y), float(np.linalg.norm(point.x - centre.x))
            if gain > 0 or point.misfit < basin.lowest:
                basin.centre = point
                if gain > 0.5 * promise:
                    basin.radius = min(max(basin.radius, 2 * length), LARGEST_RADIUS)
            else:
                basin.radius = max(0.5 * length, 0.1 * basin.radius)
            basin.lowest = min(basin.lowest, point.misfit)
            mark, idle = (basin.lowest, 0) if basin.lowest < PROGRESS * mark else (mark, idle + 1)

    def _familiar(self, x: Array, coordinates: Array) -> Array:
        """Which rows of x agree with some run in all these coordinates."""
        return (x[:, None, coordinates] == [point.x[coordinates] for point in self.points]).all(-1).any(1)

    def _corrected(self, centre: Array) -> Correction:
        points = [point for point in self.points if point.misfit < np.inf]
        points = sorted(points, key=lambda point: np.square(point.x - centre).sum())[:NEAREST_RUNS]
        prior = self._surrogate.uncertainty(torch.from_numpy(centre).float()).variance.numpy()
        return Correction(
            self._surrogate, np.array([p.x for p in points]), np.array([p.residual for p in points]), prior
        )

    def _starts(self, first: Array) -> Iterator[Array]:
        """The model's proposals in order, but those away from all runs and with untried categories come first."""
        yield first
        proposals = torch.cat([self._solver.solve(self._query)[0], self._query.neighbours(OTHER_ANCHORS)])
        designs = self._region.values(proposals[:, 0])
        x = self._region.space.encode(designs)
        for _ in designs:
            distance = cdist(x, [point.x for point in self.points])
            # Failures come in patches, so each one widens the berth that all of them get.
            failed = np.array([point.misfit == np.inf for point in self.points])
            berth = DISTINCT * np.where(failed, failed.sum(), 1)
            crowding = (1 - distance / berth).max(1).clip(min=0)
            familiar = self._familiar(x, self._region.space.categorical)
            fresh = (designs[i] for i in np.lexsort((familiar, crowding)) if design_key(designs[i]) not in self._tried)
            if (start := next(fresh, None)) is None:
                return
            yield start
