"""Where there are runs, and where the bounds hold a void."""

from functools import cached_property

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from backfold.data.arrays import Array
from backfold.spaces.parameter_survey import MOST_LEVELS
from backfold.spaces.relations import EXACT
from backfold.spaces.space import Space

NEIGHBOURS = 8
VOID = 7  # a ball without runs is a void if evenly spread runs would have put this many in it
THIN = 0.04  # runs whose spread one way is below this share of their spread another way keep to a sheet
LONELY, SURVEYED = 25, 32  # runs
REACH = 2.5  # times the gap of the loneliest runs: the distance that validation speaks for
CROWDED = 0.05  # of the distance that validation speaks for
CORRELATED = 0.1  # a variance, in coordinates, that parameters leave only if they are varied together
MOST_EVEN = 1 << 15


class Coverage:
    """Distances to the runs x (rows, x width), in coordinates."""

    def __init__(self, x: Tensor, space: Space) -> None:
        self.x, self.space, self._tree = x, space, KDTree(x.cpu().numpy())

    def nearest(self, x: Tensor, count: int, within: float = np.inf) -> tuple[Tensor, Tensor]:
        """The distances and the rows (..., count) of the nearest runs, or of all if there are fewer.

        It is far quicker to look only `within` a short distance, beyond which all distances are infinite.
        """
        ranks = np.arange(min(count, len(self.x))) + 1
        distances, rows = self._tree.query(x.cpu().numpy(), ranks, distance_upper_bound=within)
        rows = rows.clip(max=len(self.x) - 1)
        return torch.as_tensor(distances).to(x), torch.as_tensor(rows, device=x.device)

    def beyond(self, x: Tensor) -> Tensor:
        """How much farther points (rows, x width) lie from the runs than the runs there lie from each other."""
        return self._measured(x)[0]

    def _measured(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """`beyond`, and what it follows from: the distance to the nearest run, its row, and the runs' spacing there."""
        distance, row = (part[:, 0] for part in self.nearest(x, 1))
        rows, which = row.unique(return_inverse=True)
        spacing = self.nearest(self.x[rows], NEIGHBOURS + 1)[0][which, -1]
        return distance - 1.1 * spacing, distance, row, spacing

    def void(self, x: Tensor) -> Tensor:
        """How deep points lie in a void; below 0 outside one.

        The corners of a box are far from runs however evenly they are spread, so that distance alone makes no void.
        """
        depth, distance, row, spacing = self._measured(x := self._on_levels(x))
        if (far := depth > 0).any():
            usual, usual_spacing = (
                torch.as_tensor(self._even.query(points.cpu().numpy(), [count])[0][:, 0].clip(max=1e6)).to(x)
                for points, count in ((x[far], VOID), (self.x[row[far]], NEIGHBOURS))
            )
            # Where runs crowd together, validation has tried the model over short distances only.
            allowed = usual * (1.2 * spacing[far] / usual_spacing).clamp(max=1)
            depth[far] = depth[far].minimum((distance[far] - allowed).relu())
        return depth.maximum(distance - self._reach).maximum(self._against_the_grain(x))

    def _against_the_grain(self, x: Tensor) -> Tensor:
        """Where the runs vary parameters together: how much further points break that pattern than runs do."""
        mean, whitening, limit = self._grain
        excess = ((x[:, torch.from_numpy(~self.space.categorical)] - mean) @ whitening).norm(dim=1) - limit
        return excess / 2 if whitening.numel() else torch.full_like(excess, -torch.inf)

    @cached_property
    def _grain(self) -> tuple[Tensor, Tensor, float]:
        x = self.x[:, torch.from_numpy(~self.space.categorical)]
        variances, directions = torch.linalg.eigh((centred := (x - x.mean(0)).double()).T @ centred / len(x))
        is_narrow = (variances < CORRELATED) & (variances > EXACT**2) & (len(x) > 4 * x.shape[1])
        whitening = (directions[:, is_narrow] / variances[is_narrow].sqrt()).to(x)
        return x.mean(0), whitening, float((centred.to(x) @ whitening).norm(dim=1).quantile(0.99))

    def across(self, x: Tensor) -> Tensor:
        """How far points lie off the line or the sheet that the runs beside them keep to, if those do."""
        x, parts = self._on_levels(x), []
        for block in x.split(max(1, (1 << 21) // (self._sheet_runs * x.shape[1]))):
            offsets, spreads, is_thin = self._sheets(block, ~self.space.categorical, self._sheet_runs)
            parts.append(((offsets.abs() - 4 * spreads - 1e-4).relu() * is_thin).norm(dim=1))
        return torch.cat(parts).to(x)

    @cached_property
    def is_uneven(self) -> bool:
        """Whether many runs crowd together, or lie on lines or sheets other than those of relations and sweeps."""
        x = self.x[:: len(self.x) // SURVEYED + 1]
        axes = ~self.space.categorical & ~np.isin(np.arange(x.shape[1]), [*self._levels])
        on_sheets = self._sheets(x, axes, self._sheet_runs)[2].sum(1) > self._sheets(x[:1], axes, MOST_EVEN)[2].sum()
        in_crowds = self.nearest(x, NEIGHBOURS + 1)[0][:, -1] < CROWDED * self._reach
        return bool((on_sheets | in_crowds).float().mean() > 0.2)

    def gap(self, x: Tensor) -> Tensor:
        """The distance to the nearest run, but for that between the levels of a sweep."""
        return self.nearest(self._on_levels(x), 1)[0][:, 0]

    @cached_property
    def lonely_gap(self) -> float:
        """That of the loneliest runs, and so about the longest that validation has tried."""
        gaps = self.nearest(self.x[:MOST_EVEN], 2)[0][:, -1]
        return float(gaps.topk(min(LONELY, 1 + len(gaps) // 8)).values[-1])

    def _sheets(self, x: Tensor, axes: Array, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Along the principal axes of the nearest runs: the points' offsets, the runs' spreads, and which are thin."""
        numeric = torch.from_numpy(axes)
        near = self.x[self.nearest(x, count)[1]][..., numeric].double()
        centred = near - near.mean(1, keepdim=True)
        variances, directions = torch.linalg.eigh(centred.mT @ centred / near.shape[1])
        spreads, offsets = variances.relu().sqrt(), ((x[:, numeric] - near.mean(1))[:, None] @ directions)[:, 0]
        return offsets, spreads, spreads < THIN * spreads[:, -1:]

    @property
    def _sheet_runs(self) -> int:
        return max(12, 2 * int((~self.space.categorical).sum()) + 4)

    def _on_levels(self, x: Tensor) -> Tensor:
        """What lies between the levels of a sweep is as well covered as they are."""
        x = x.clone()
        for axis, levels in self._levels.items():
            nearest = levels[torch.bucketize(x[:, axis].contiguous(), (levels[1:] + levels[:-1]) / 2)]
            x[:, axis] += nearest - x[:, axis].clamp(levels[0], levels[-1])
        return x

    @cached_property
    def _levels(self) -> dict[int, Tensor]:
        """The values of each parameter that has a few, all about as often."""
        found = {axis: values.unique(return_counts=True) for axis, values in enumerate(self.x.T)}
        return {
            axis: levels
            for axis, (levels, counts) in found.items()
            if len(levels) <= min(MOST_LEVELS, len(self.x) / 3)
            and counts.max() <= 4 * counts.median()
            and not self.space.categorical[axis]
        }

    @property
    def _reach(self) -> float:
        return REACH * self.lonely_gap

    @cached_property
    def _even(self) -> KDTree:
        lower, upper = self.space.box
        unit = np.random.default_rng(0).random((min(len(self.x), MOST_EVEN), self.space.width))
        return KDTree(self.space.project(torch.from_numpy(lower + unit * (upper - lower))).numpy())
