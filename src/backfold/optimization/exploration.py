"""Runs that serve no target: the first ones, and those that most improve the model."""

import numpy as np
import torch
from torch import Tensor

from backfold.optimization.forecast import Forecast
from backfold.optimization.visits import Visits, distances, nearest
from backfold.search.region import Region

ARM = 0.25  # of each parameter's range
PLACES, NEIGHBOURS = 1024, 3


def star(region: Region) -> Tensor:
    """The middle of the bounds, and a step from it in each parameter. It shows every slope with the fewest runs."""
    space = region.space
    middle = region.settle((region.lower + region.upper)[None] / 2)
    steps = torch.diag(ARM * (region.upper - region.lower))[region.free]
    if space.stepped.any():  # a step that rounds to nothing is a whole step of the grid
        grid = torch.from_numpy(region.grid_neighbours(middle.double().numpy())[:, 0]).float() - middle
        up, down = grid.chunk(2)
        stepped = torch.from_numpy(space.stepped[region.free])
        steps[stepped] = torch.where(up.any(1, keepdim=True), steps[stepped].maximum(up), down)
    choices = [
        span.start + np.flatnonzero(~region.banned[span])[:2] for span in space.spans if space.categorical[span.start]
    ]
    switches = [2 * torch.eye(space.width)[pair[1:]] for pair in choices]
    return torch.cat([middle, region.settle(middle + torch.cat([steps, *switches]))])


def filling(region: Region, visits: Visits) -> Tensor | None:
    """The first of the region's space-filling designs that lies in a gap, (1, x width); None if all have been run."""
    x = region.anchors[visits.are_open(region.anchors)]
    x = x if len(x) else region.anchors[visits.are_new(region.anchors)]
    if not len(x):
        return None
    gaps = nearest(x, visits.x)
    return x[(gaps >= gaps.max() / 2).int().argmax(), None]


def informative(forecast: Forecast, x: Tensor, region: Region, visits: Visits, count: int) -> Tensor:
    """Up to `count` designs that, one by one, remove the most variance from the whole region (Cohn, 1996).

    One kernel expects the same roughness everywhere. So the variance is scaled, place by place, by how far it
    fell short of the errors in predicting the nearest of the forecast's runs x from the others.
    """
    regression = forecast.regression
    places = region.anchors[torch.randperm(len(region.anchors))[: max(PLACES, 2 * count)]]
    places = torch.cat([visits.pending, places[visits.are_open(places)].unique(dim=0)])
    if len(places) == len(visits.pending):
        return places[:0]
    predicted, variance = regression.leave_out(slice(None))
    ratios = ((regression.rows.y - predicted).square() / (variance + 1e-30)).nan_to_num(1).clamp(min=1e-12)
    near = distances(places, x).topk(min(NEIGHBOURS, len(x)), largest=False).indices
    variance = forecast.variance(places) * (ratios[near].mean(1) + 0.1 * ratios.mean(0))
    covariance = regression.covariance(forecast.embedding(places))
    own = covariance.diagonal(dim1=1, dim2=2)
    weights = torch.zeros_like(own).index_add(0, regression.group, variance.T.double()) / own.clamp(min=1e-15)
    noise, is_left, chosen = regression.kernel.nugget[:, 0] + 1e-13, torch.ones(len(places), dtype=torch.bool), []
    for turn in range(min(len(visits.pending) + count, len(places))):
        gains = ((weights[:, None] @ covariance.square())[:, 0] / (own.clamp(min=0) + noise)).sum(0)
        chosen.append(row := turn if turn < len(visits.pending) else int(gains.where(is_left, -1).argmax()))
        is_left[row] = False
        column = covariance[:, row] / (own[:, row, None].clamp(min=0) + noise).sqrt()
        covariance.baddbmm_(column[..., None], column[:, None], alpha=-1)
    return places[chosen[len(visits.pending) :]]
