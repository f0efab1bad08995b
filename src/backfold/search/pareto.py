"""The trade-off between objectives: designs that none other betters in all of them, spread along the front."""

import math
from dataclasses import replace
from functools import reduce

import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.search.ascent import Ascent
from backfold.search.assessment import CAUTION
from backfold.search.goal import Aims, Goal
from backfold.search.query import Query
from backfold.search.refinement import refine

POINTS_PER_PROPOSAL, FEWEST_POINTS = 1.7, 48
TRADE = 0.01
BEYOND = 0.1  # where the hypervolume starts, past the front's worst ends, as a share of its extent
VOLUME_SAMPLES = 1 << 16


def pareto_front(query: Query, count: int, steps: int, scatter: Array | None) -> Tensor:
    """Designs (count, 1, x width) for one target, from the best in the first objective to the worst.

    Each of many climbs raises all objectives evenly from its own point of a plane under the front (Pascoletti and
    Serafini, 1984). The first round finds the front's extent on the rough model, and the second is precise.
    """
    setting, aims = query.setting, query.goal.aims
    assert aims is not None
    x, y = setting.region.anchors, setting.anchor_outputs
    heights, shortfall = _at_face_value(y, query.goal, aims)
    points = max(round(POINTS_PER_PROPOSAL * count), FEWEST_POINTS)
    # Climbs may all leave what the runs vouch for, so the fronts that they set out from stay in.
    known, (runs, recorded) = [x[_front(heights, shortfall)]], setting.runs
    if len(runs):
        known.append(runs[_front(*_at_face_value(recorded, query.goal, aims))])
    for rough in (True, False) if steps else ():
        goal, start = _scalarised(query.goal, aims, heights, shortfall, FEWEST_POINTS if rough else points)
        ascent = Ascent(
            setting,
            math.ceil(steps * (0.8 if rough else 0.5)),
            rough,
            1e-2 if rough else 1e-3,
            0.1 if rough else 0.01,
            scatter,
        )
        climbed = refine(x[start][None], goal, ascent)[0]
        x = torch.cat([climbed, x[start].unique(dim=0), *([] if rough else known)])
        heights, shortfall = _judged(x, query, aims, rough)
    front = _front(heights, shortfall)
    chosen = front[_widest(heights[front], count)]
    return x[chosen[heights[chosen, 0].argsort(descending=True, stable=True)], None]


def _at_face_value(y: Tensor, goal: Goal, aims: Aims) -> tuple[Tensor, Tensor]:
    return aims.per_objective(aims.heights(y)), goal.misfit(y[:, None])[:, 0]


def _judged(x: Tensor, query: Query, aims: Aims, rough: bool) -> tuple[Tensor, Tensor]:
    """Each design's objectives, and by how much it falls short of the rest of the goal."""
    if rough or not query.setting.is_hazardous:
        prediction, is_risky = query.setting.predict(x[:, None], quick=rough), torch.tensor(False)
    else:
        prediction, hazards = query.setting.wary(x[:, None])
        is_risky = (hazards[:, 0] * query.goal.asked).any(-1) & ~query.setting.is_run(x)
    assessment = query.assess(x[:, None], prediction)[1]
    heights = aims.per_objective(aims.heights(prediction.y, CAUTION * prediction.variance.sqrt()))[:, 0]
    if rough:
        return heights, (assessment.shortfall[:, 0] - 1e-3).relu()
    return heights, assessment.score[:, 0].relu().float() + 1e-2 * is_risky


def _front(heights: Tensor, shortfall: Tensor) -> Tensor:
    """Of the designs that meet the goal, or else of those that come nearest, the ones that no other dominates."""
    rows = (shortfall <= shortfall.min() * 1.5).nonzero()[:, 0]
    # A gain that costs a hundred times as much in another objective is no gain.
    heights = heights + TRADE * heights.sum(1, keepdim=True)
    rest, front = rows[heights[rows].sum(1).argsort(descending=True)].numpy(), []
    values = heights.numpy()
    while len(rest):
        front.append(rest[0])
        rest = rest[(values[rest] > values[rest[0]] + 1e-6).any(1)]
    return torch.tensor(front)


def _scalarised(goal: Goal, aims: Aims, heights: Tensor, shortfall: Tensor, points: int) -> tuple[Goal, Tensor]:
    """A goal with one target for each climb, and the design that each starts from."""
    front = _front(heights, shortfall)
    worst, extent = heights[front].amin(0), (heights[front].amax(0) - heights[front].amin(0)).clamp(min=0.05)
    # One climb for each objective cares for that alone.
    plane = torch.cat([_under((heights[front] - worst) / extent, points - aims.count), 3 * torch.eye(aims.count)])
    reference = worst / extent + plane - plane.mean(1, keepdim=True)
    suits = (heights / extent - reference[:, None]).amin(-1) - 30 * shortfall.sqrt()
    scaled = replace(
        aims,
        gain=aims.gain / extent[aims.objective],
        reference=reference[:, aims.objective] + aims.reference / extent[aims.objective],
    )
    return replace(goal[torch.zeros(points, dtype=torch.long)], aims=scaled), suits.argmax(1)


def _under(front: Tensor, count: int) -> Tensor:
    """Points spread evenly over, and a little past, the front's shadow on the plane across the diagonal."""
    basis = torch.linalg.svd(torch.ones(1, front.shape[1])).Vh[1:]
    shadow = front @ basis.T
    low, high = shadow.amin(0) - 0.03, shadow.amax(0) + 0.03
    points = low.lerp(high, torch.quasirandom.SobolEngine(len(basis)).draw(4 * count))
    gaps = torch.cdist(points, shadow).amin(1)
    is_far = gaps > 1.5 * len(front) ** (-1 / len(basis)) / len(basis)
    return points[is_far.argsort(stable=True)[:count]] @ basis


def _widest(heights: Tensor, count: int) -> Tensor:
    """The rows that together dominate the most volume, chosen one by one. They repeat if there are too few."""
    unit = (heights - heights.amin(0)) / (heights.amax(0) - heights.amin(0)).clamp(min=1e-9)
    samples = torch.quasirandom.SobolEngine(heights.shape[1]).draw(VOLUME_SAMPLES) * (1 + BEYOND) - BEYOND
    covers = reduce(torch.logical_and, (samples[:, axis, None] <= unit[:, axis] for axis in range(unit.shape[1])))
    # What many rows dominate will be covered whichever are chosen.
    sharers = covers.sum(1, dtype=torch.int16)
    covers = covers[(sharers > 0) & (sharers <= 6 * len(unit) / count)]
    gains, is_open, chosen = covers.sum(0), torch.ones(len(covers), dtype=torch.bool), []
    ends = [*dict.fromkeys(unit.argmax(0).tolist())] if count > heights.shape[1] else []
    for _ in range(min(count, len(unit))):
        chosen.append(best := ends.pop() if ends else int(gains.argmax()))
        newly = is_open & covers[:, best]
        gains, is_open = gains - covers[newly].sum(0), is_open & ~newly
        gains[best] = -1
    return torch.tensor(chosen)[torch.arange(count) % len(chosen)]
