"""One parameter's prior along its axis of the cube: as the runs show it, or as the user states it."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from scipy.interpolate import BSpline

from backfold.data.arrays import Array
from backfold.data.inputs import as_interval
from backfold.data.numbers import as_number
from backfold.errors import InputError, listing
from backfold.notes import warn
from backfold.posterior.cube import Cube
from backfold.posterior.mixture import normalised
from backfold.spaces.parameter_survey import MOST_LEVELS
from backfold.spaces.space import as_choice

REACH = 6.0  # standard deviations, or their like, at which a prior is cut off
LEVELS = special.ndtr(np.linspace(-REACH, REACH, 601))
BINS = 128
SPLINES = (1, 0), (2, 0), (3, 1), (3, 3), (3, 6)  # degrees and inner knots
ON_BOUND, PILED = 1e-6, 0.05  # of the axis, and of the runs
CUT_OFF = 0.05  # the share of a stated prior that may lie beyond the bounds without a word


class Marginal(NamedTuple):
    """A cumulative distribution, which is linear between its `edges`."""

    edges: Array
    cumulative: Array

    @classmethod
    def of(cls, edges: Array, masses: Array) -> Marginal:
        return cls(edges, np.append(0, masses.cumsum()) / masses.sum())

    def log_density(self, points: Array) -> Array:
        bins = self.edges[1:-1].searchsorted(points)
        return np.log(np.diff(self.cumulative)[bins] / np.diff(self.edges)[bins] + 1e-300)


UNIFORM = Marginal(np.array([0.0, 1]), np.array([0.0, 1]))


def learned_marginal(points: Array, cells: int) -> Marginal:
    """A bound that many runs lie on, such as none of an additive, keeps their share for that exact value."""
    if cells:
        return _simplest(points, cells)
    if len(np.unique(points)) <= min(MOST_LEVELS, len(points) / 2):
        return UNIFORM  # a sweep, whose levels stand for what lies between them too
    on_bounds = abs(points - [[0], [1]]) < ON_BOUND
    on_bounds &= on_bounds.sum(1, keepdims=True) >= max(PILED * len(points), 5)
    rest, (first, last) = _simplest(points[~on_bounds.any(0)], 0), on_bounds.mean(1)
    # Such a value is a sliver beyond the bound, from which draws are clipped onto it.
    edges = np.concatenate([[-2 * ON_BOUND] * bool(first), rest.edges, [1 + 2 * ON_BOUND] * bool(last)])
    masses = [first] * bool(first), (1 - first - last) * np.diff(rest.cumulative), [last] * bool(last)
    return Marginal.of(edges, np.concatenate(masses))


def _simplest(points: Array, cells: int) -> Marginal:
    """Uniform, unless a smooth density or each cell's own share is better by the Bayesian information criterion."""
    if 0 < cells <= BINS:
        edges = np.linspace(0, 1, cells + 1)
    else:
        edges = np.unique(np.append(np.arange(BINS + 1), np.quantile(points * BINS, LEVELS[::2]).round(2)) / BINS)
    counts, widths = np.histogram(points, edges)[0], np.diff(edges)
    options = [(widths, 0), *([(counts + 0.5, cells - 1)] if 0 < cells <= BINS else [])]
    for degree, inner in SPLINES if not 0 < cells < 8 else ():
        inside = np.unique(np.quantile(points, np.linspace(0, 1, inner + 2)[1:-1]).clip(1e-3, 1 - 1e-3))
        knots = np.concatenate([np.zeros(degree + 1), inside, np.ones(degree + 1)])
        basis = BSpline.design_matrix(edges[:-1] + widths / 2, knots, degree).toarray()
        options.append((_log_spline(basis, counts, widths), degree + len(inside)))
    # Each number costs twice the usual price, since uniform is by far the likeliest beforehand.
    scores = [counts @ np.log(masses / masses.sum()) - size * math.log(len(points)) for masses, size in options]
    return Marginal.of(edges, options[best][0]) if (best := int(np.argmax(scores))) else UNIFORM


def _log_spline(basis: Array, counts: Array, widths: Array) -> Array:
    """The likeliest masses of the bins, where the log density is a sum of the basis (Lindsey, 1974)."""
    weights, ridge, total = np.zeros(basis.shape[1]), 1e-3, counts.sum()
    for _ in range(40):
        masses = normalised(basis @ weights + np.log(widths))
        centred = basis - masses @ basis
        curvature = total * (centred.T * masses) @ centred + ridge * np.eye(len(weights))
        move = np.linalg.solve(curvature, centred.T @ counts - ridge * weights)
        if abs(move).max() < 1e-2:
            break
        weights += move / max(abs(move).max() / 3, 1)
    return masses


def stated_marginal(cube: Cube, axis: int, given: Any) -> Marginal:
    """From (low, high), one value, a distribution of `scipy.stats`, some choices, or their probabilities."""
    column, cells = cube.axes[axis][0], cube.cells[axis]
    if column.choices:
        return Marginal.of(np.linspace(0, 1, cells + 1), _chances(column.name, column.choices, given))
    what, margin = f"prior of {column.name}", (column.step or 0) / 2
    low, high = column.low - margin, column.top + margin
    is_endless = cube.space.endless[cube.starts[axis]] and not cells
    if hasattr(given, "cdf"):
        cdf, inverse = given.cdf, given.ppf if hasattr(given, "ppf") else given.icdf
        first, last = (0, 1) if is_endless else cdf(np.array([low, high]))
        inside, values = last - first, np.array(inverse(first + (last - first) * LEVELS), float)
        if cells:
            values = np.unique(column.snap(values)[:, None] + [-margin, margin])
        levels = cdf(values) if cells else LEVELS
    else:
        ends = as_interval(given, what) if np.ndim(given) else (as_number(given, what),) * 2
        ends = (low if math.isinf(ends[0]) else ends[0]), (high if math.isinf(ends[1]) else ends[1])
        values = np.array(ends) if is_endless else np.clip(ends, low, high)
        inside = np.ptp(values) / np.ptp(ends) if ends[0] < ends[1] else float(values[0] == ends[0])
        if cells:
            first, last = (values - column.low) / (2 * margin)
            steps = math.ceil(first - 1e-9), math.floor(last + 1e-9)
            values, inside = column.low + 2 * margin * np.add(steps, [-0.5, 0.5]), inside * (steps[0] <= steps[1])
        levels = np.array([0.0, 1])
    bounds = f"the model's bounds, {column.low:g} to {column.top:g}"
    if not inside > 1e-9:
        raise InputError(f"The {what} allows no value within {bounds}; check its unit.")
    if inside < 1 - CUT_OFF:
        warn(f"{1 - inside:.0%} of the {what} lies beyond {bounds}, and is left out.")
    return Marginal.of(cube.along(axis, values), np.diff(levels))


def _chances(name: str, choices: tuple[str | float, ...], given: Any) -> Array:
    if not isinstance(given, Mapping):
        given = dict.fromkeys(given if np.ndim(given) else [given], 1)
    chances = {as_choice(label, choices): as_number(chance, f"prior of {name}") for label, chance in given.items()}
    if set(chances) - set(choices) or min(chances.values(), default=0) < 0 or not any(chances.values()):
        raise InputError(f"The prior of {name} must be some of {listing(choices)}, or their probabilities.")
    return np.array([chances.get(choice, 0) for choice in choices], float)
