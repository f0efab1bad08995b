"""Exact Gaussian process regression of any number of outputs, which fall into a few groups with a kernel each."""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from backfold.learning.rows import Rows
from backfold.surrogates.kernel import Kernel, unwarp, warp

FEWEST_GROUPS, MOST_GROUPS = 4, 16
RUNS_TIMES_GROUPS = 2048
OUTPUTS_LEARNED = 8  # of each group


class Regression(nn.Module):
    """Rows of features to y. It holds its runs, with `known` false for a blank."""

    x: Tensor
    y: Tensor
    known: Tensor
    group: Tensor
    weights: Tensor
    x_ends: Tensor
    y_ends: Tensor
    centre: Tensor
    amplitude: Tensor

    def __init__(self, runs: int, features: int, outputs: int, groups: int) -> None:
        super().__init__()
        self.kernel = Kernel(groups, features)
        self.register_buffer("x", torch.zeros(runs, features))
        self.register_buffer("y", torch.zeros(runs, outputs))
        self.register_buffer("known", torch.ones(runs, outputs, dtype=torch.bool))
        self.register_buffer("group", torch.zeros(outputs, dtype=torch.long))
        shapes = {"weights": (runs, outputs), "x_ends": (2, features), "y_ends": (2, outputs)}
        for name, shape in (shapes | {"centre": (outputs,), "amplitude": (outputs,)}).items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))

    @classmethod
    def of(cls, rows: Rows, group: Tensor, like: Regression | None = None) -> Self:
        """Not yet conditioned on the rows; with the hyperparameters of `like`, or those to start from."""
        made = cls(len(rows), rows.x.shape[1], len(group), int(group.max()) + 1)
        made.x, made.y, made.known, made.group = rows.x, rows.y.nan_to_num(), ~rows.y.isnan(), group
        made.x_ends, made.y_ends = _ends(rows.x), _ends(rows.y)
        if like is not None:
            made.kernel.logs = like.kernel.logs.clone()
        else:
            made.kernel.start(torch.tensor([len(values.unique()) for values in rows.x.T]))
        return made

    @property
    def rows(self) -> Rows:
        return Rows(self.x, self.y.where(self.known, torch.nan))

    def with_rows(self, new: Rows) -> Self:
        """Conditioned on further rows, with the same kernel and scales."""
        made = self.of(self.rows + new, self.group, like=self)
        made.x_ends, made.y_ends = self.x_ends, self.y_ends
        return made.condition()

    def learn(self, steps: int, most_rows: int, first_step: float = 0.2) -> Self:
        """Improve the hyperparameters, on the last rows if there are many."""
        rows = self.rows[-most_rows:]
        # A run that was entered twice would pass for proof that there is no noise.
        copies = torch.cat([rows.x, rows.y.nan_to_num()], 1).unique_consecutive(dim=0, return_counts=True)[1]
        rows = rows[copies.cumsum(0) - 1]
        y = _unit(rows.y, self.y_ends).T[self._leaders].mT
        spread = self.y.std(0, correction=0)[self._leaders][:, None].double() + 1e-30
        self.kernel.learn(_unit(rows.x, self.x_ends), y, spread / spread.sum(-1, keepdim=True), steps, first_step)
        return self

    def condition(self) -> Self:
        """Solve for the weights."""
        warped, count = self._warped_y(), self.known.sum(0).clamp(min=1)
        self.centre = warped.sum(0) / count
        centred = (warped - self.centre) * self.known
        self.__dict__.pop("_factors", None)
        for outputs, factor in self._factorisations():
            self.weights[:, outputs] = torch.cholesky_solve(centred[:, outputs], factor)
        self.amplitude = (self.weights * centred).sum(0).clamp(min=0) / count
        return self

    def leave_out(self, rows: slice) -> tuple[Tensor, Tensor]:
        """The mean and the variance of each of these runs, given all runs but itself and its repeats."""
        x, latent = self.x[rows], self._warped_y()[rows] - self.centre
        together, variance = (x[:, None] == x).all(-1), torch.zeros_like(latent)
        chosen = torch.eye(len(self.x), dtype=torch.float64)[:, rows]
        for outputs, factor in self._factorisations():
            root = torch.linalg.solve_triangular(factor, chosen, upper=False)
            covariance = torch.linalg.inv_ex(root.T @ root * together).inverse
            latent[:, outputs] -= covariance @ self.weights[rows, outputs]
            variance[:, outputs] = covariance.diagonal()[:, None].abs()
        y, stretch = self._unwarped(latent)
        return y.float(), (self.amplitude * variance * stretch.square()).float()

    def _factorisations(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Outputs of one group with the same blanks share a Cholesky factor."""
        if self.known.all():
            yield from zip(map(torch.from_numpy, self._members), self._factors, strict=True)
            return
        covariances = self.kernel.noisy(self._runs)
        kinds = torch.cat([self.group[None], self.known]).unique(dim=1, return_inverse=True)[1]
        for kind in range(int(kinds.max()) + 1):
            outputs = (kinds == kind).nonzero()[:, 0]
            yield outputs, self.kernel.factor(covariances[self.group[outputs[:1]]], self.known.T[outputs[:1]])[0]

    def _warped_y(self) -> Tensor:
        return warp(_unit(self.y, self.y_ends), self._bend)[0] * self.known

    def forward(self, features: Tensor) -> Tensor:
        return self._unwarped(self._latent(self.kernel(_unit(features, self.x_ends), self._runs)))[0].float()

    def linearise(self, features: Tensor) -> tuple[Tensor, Tensor]:
        values, slopes = self.kernel.linearise(_unit(features, self.x_ends), self._runs, self._group_weights())
        y, stretch = self._unwarped(self._in_order(values))
        return y.float(), (self._in_order(slopes) * stretch[:, None] / self.x_ends.diff(dim=0).T).float()

    def variances(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """That of the mean, and that of the noise, each (rows, outputs)."""
        return self.predict(features)[1:]

    def predict(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The mean and both `variances`, for little more than the cost of one."""
        x = _unit(features, self.x_ends)
        covariance = self.kernel(x, self._runs)
        latent = (self.kernel.diagonal(x)[..., 0] - self._whitened(covariance).square().sum(1)).clamp(min=0)
        y, stretch = self._unwarped(self._latent(covariance))
        size, noise = self.amplitude * stretch.square(), self.kernel.nugget[self.group, 0, 0]
        return y.float(), (size * latent.T[:, self.group]).float(), (size * noise).float()

    def covariance(self, features: Tensor) -> Tensor:
        """That of each group's mean between these rows, (groups, rows, rows), in the kernel's unit."""
        x = _unit(features, self.x_ends)
        whitened = self._whitened(self.kernel(x, self._runs))
        return self.kernel(x, x).baddbmm_(whitened.mT, whitened, alpha=-1)

    def innovations(self) -> Tensor:
        """(runs, outputs): how each run differs from what those before it predict. The rows are independent."""
        parts = zip(self._factors, self._group_weights(), strict=True)
        return self._in_order([factor.T @ weights for factor, weights in parts]).float()

    def _whitened(self, covariance: Tensor) -> Tensor:
        masked = covariance * self.known.T[self._leaders[:, 0], None]
        return torch.linalg.solve_triangular(self._factors, masked.mT, upper=False)

    def _latent(self, covariance: Tensor) -> Tensor:
        return self._in_order([part @ weights for part, weights in zip(covariance, self._group_weights(), strict=True)])

    def _unwarped(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        unit, stretch = unwarp(latent + self.centre, self._bend)
        low, high = self.y_ends
        return low + unit * (high - low), stretch * (high - low)

    def _group_weights(self) -> list[Tensor]:
        return [self.weights[:, members] for members in self._members]

    def _in_order(self, parts: list[Tensor]) -> Tensor:
        return torch.cat(parts, -1)[..., self._order.tolist()]

    @property
    def _runs(self) -> Tensor:
        return _unit(self.x, self.x_ends)

    @property
    def _bend(self) -> Tensor:
        return self.kernel.hyperparameters.output_warp[self.group, 0, 0]

    @cached_property
    def _members(self) -> list[np.ndarray]:
        group = self.group.cpu().numpy()
        return [np.flatnonzero(group == index) for index in range(len(self.kernel.logs))]

    @cached_property
    def _order(self) -> np.ndarray:
        return np.concatenate(self._members).argsort()

    @cached_property
    def _leaders(self) -> np.ndarray:
        """(groups, few): outputs that speak for their group, spread over those with its fewest and the same blanks."""
        known, leaders = self.known.cpu().numpy(), []
        count = min(max(map(len, self._members)), OUTPUTS_LEARNED)
        for members in self._members:
            fullest = known[:, members[known[:, members].sum(0).argmax()], None]
            alike = members[(known[:, members] == fullest).all(0)]
            leaders.append(alike[np.linspace(0, len(alike) - 1, count).round().astype(int)])
        return np.array(leaders)

    @cached_property
    def _factors(self) -> Tensor:
        return self.kernel.factor(self.kernel.noisy(self._runs), self.known.T[self._leaders[:, 0]])


def group_outputs(y: Tensor, most: int = MOST_GROUPS) -> Tensor:
    """A group for each output: its own where there are few, and otherwise that of the outputs that move with it."""
    count = min(max(RUNS_TIMES_GROUPS // len(y), FEWEST_GROUPS), most)
    if y.shape[1] <= count:
        return torch.arange(y.shape[1])
    centred = (y[:256] - y[:256].nanmean(0)).nan_to_num().T
    shapes = centred / (centred.norm(dim=1, keepdim=True) + 1e-30)
    # k-means on the size of correlations, from the outputs that are least alike.
    centres = shapes[centred.norm(dim=1).argmax(), None]
    for _ in range(count - 1):
        correlation = (shapes @ centres.T).abs().amax(1) + (shapes == 0).all(1)
        centres = torch.cat([centres, shapes[correlation.argmin(), None]])
    for _ in range(10):
        correlations = shapes @ centres.T
        group = correlations.abs().argmax(1)
        centres = torch.nn.functional.normalize((one_hot(group, count) * correlations.sign()).T @ shapes)
    return group.unique(return_inverse=True)[1]


def _ends(values: Tensor) -> Tensor:
    """(2, columns): the least and the greatest value, kept apart for a constant."""
    low, high = values.nan_to_num(torch.inf).amin(0).double(), values.nan_to_num(-torch.inf).amax(0).double()
    low = low.where(low <= high, 0)
    return torch.stack([low, high.where(high > low, low + 1)])


def _unit(values: Tensor, ends: Tensor) -> Tensor:
    return (values - ends[0]) / (ends[1] - ends[0])
