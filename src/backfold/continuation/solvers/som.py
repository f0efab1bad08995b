"""Mishchenko's stochastic optimisation: the average of many independent fits made of rectangles.

Each fit is jagged in its own way, so the average keeps only what the data demand.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from backfold.continuation.data.inversion import Inversion
from backfold.continuation.data.misfit import normalised, simplex_least_squares
from backfold.continuation.solvers.rectangles import AREA, MOVES, Canvas
from backfold.continuation.solvers.solver import Estimate
from backfold.data.arrays import Array
from backfold.errors import require_count
from backfold.notes import progress

_RECTANGLES = 30
_MOVES_IN_AN_UPDATE = 50
# A fit is finished when its chi2 is this close to the least possible; going on would fit the noise.
_EXCESS = 8.0


@dataclass(frozen=True)
class SOM:
    """Average `solutions` fits, each given up to `updates` global updates of 50 elementary moves.

    The band is the central 90% of the fits: the freedom that the data leave, not a calibrated interval.
    """

    solutions: int = 400
    updates: int = 60
    name: ClassVar[str] = "som"

    def __post_init__(self) -> None:
        require_count("solutions", self.solutions)
        require_count("updates", self.updates)

    def solve(self, problem: Inversion, seed: int = 0) -> Estimate:
        answers = []
        with progress("Stochastic optimisation", len(problem)) as advance:
            for case in problem.batches(1):
                fits = problem.symmetrised(self._fits(case, np.random.default_rng(seed)))
                answers.append([fits.mean(axis=0), *np.quantile(fits, [0.05, 0.95], axis=0)])
                advance(1)
        return Estimate(*np.swapaxes(answers, 0, 1))

    def _fits(self, case: Inversion, rng: np.random.Generator) -> Array:
        """The weights (fits, frequencies) of the good fits to one case."""
        canvas, data = Canvas(case.edges, case.misfit.matrix[0]), case.misfit.data[0]
        good = (case.least_chi2 - case.misfit.rest + _EXCESS * case.variance)[0]
        fits = canvas.scatter(rng, (self.solutions, _RECTANGLES))
        fits[AREA] = normalised(rng.exponential(size=fits.shape[1:]))
        misfit = np.full(self.solutions, np.inf)
        for update in range(self.updates):
            going = np.flatnonzero(misfit > good)
            if len(going) <= self.solutions // 10:
                break
            if update % 10 == 9:
                fits[:, going] = _rebalanced(fits[:, going], canvas, data, good)
                misfit = ((canvas.response(fits) - data) ** 2).sum(axis=1)
            trial = fits[:, going]
            reached = _global_update(trial, canvas, data, good, rng)
            better = reached < misfit[going]
            fits[:, going[better]], misfit[going[better]] = trial[:, better], reached[better]
        return canvas.weights(fits[:, misfit <= 2 * max(good, np.median(misfit))])


def _rebalanced(fits: Array, canvas: Canvas, data: Array, good: float) -> Array:
    """Change all areas at once, towards their best values but no further than a good fit needs.

    Moves of two rectangles crawl along the narrow valleys that precise data make.
    """
    shares = 1 - np.geomspace(1, 1e-4, 60)[:, None]
    for areas, responses in zip(fits[AREA], canvas.unit_response(fits), strict=True):
        line = areas + shares * (simplex_least_squares(responses.T, data) - areas)
        areas[:] = line[np.maximum(((line @ responses - data) ** 2).sum(axis=1), good).argmin()]
    return fits


def _global_update(fits: Array, canvas: Canvas, data: Array, good: float, rng: np.random.Generator) -> Array:
    """Move the rectangles in place, loosely at first and then strictly. Returns each fit's misfit."""
    rows = np.arange(fits.shape[1])[:, None]
    residual = canvas.response(fits) - data
    misfit = (residual**2).sum(axis=1)
    loose = rng.integers(_MOVES_IN_AN_UPDATE)
    strictness = 1 + rng.random()
    for count in range(_MOVES_IN_AN_UPDATE):
        move, partner = MOVES[rng.integers(len(MOVES))]
        slots = partner(fits, rng)
        old = fits[:, rows, slots]
        others = residual - canvas.response(old)
        start, step = move(old.copy(), canvas, rng)
        new, trial = _best_along(start, step * 10 ** rng.uniform(-3, 0, rows.shape), others, canvas)
        reached = (trial**2).sum(axis=1)
        # Mishchenko's deviation D grows as the root of chi2, and he accepts with (D_old / D_new)^(1 + d).
        power = (strictness + (count >= loose)) / 2
        taken = (reached * rng.random(len(rows)) ** (1 / power) < misfit) & (misfit > good)
        fits[:, rows[taken], slots[taken]] = new[:, taken]
        residual[taken], misfit[taken] = trial[taken], reached[taken]
    return misfit


def _best_along(start: Array, step: Array, others: Array, canvas: Canvas) -> tuple[Array, Array]:
    """The best of half a step, a step, and the minimum of the parabola through them; and its residual."""
    shares = np.array([0, 0.5, 1])[:, None, None]
    pairs = canvas.confine(start[:, None] + shares * step[:, None])
    residuals = others + canvas.response(pairs)
    none, half, whole = (residuals**2).sum(axis=-1)
    bend = none - 2 * half + whole
    vertex = np.divide(3 * none - 4 * half + whole, 4 * bend, out=np.zeros_like(bend), where=bend > 0)
    pairs[:, 0] = canvas.confine(start + np.clip(vertex, -100, 100)[:, None] * step)
    residuals[0] = others + canvas.response(pairs[:, 0])
    best, fits = np.argmin([(residuals[0] ** 2).sum(axis=-1), half, whole], axis=0), np.arange(len(others))
    return pairs[:, best, fits], residuals[best, fits]
