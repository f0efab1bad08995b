"""What every kind of surrogate offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn

from backfold.learning.networks import Network, Size
from backfold.learning.rows import Rows
from backfold.learning.sampler import Sampler
from backfold.spaces.space import Space
from backfold.surrogates.embedding import Embedding
from backfold.surrogates.training_set import TrainingSet
from backfold.surrogates.uncertainty import Uncertainty, UncertaintyNetwork
from backfold.surrogates.validation import Validation

ROWS_PER_THREAD = 3072
MOST_ANCHORS = 4096
ROUNDING = 1e-13  # the variance that float32 adds


class Prediction(NamedTuple):
    """y (..., y width), with its `Uncertainty`."""

    y: Tensor
    variance: Tensor
    extrapolation: Tensor


@dataclass(frozen=True)
class Candidate:
    """A kind's predictions for the validated rows. `finish` fits it in full, and calibrates it."""

    predicted: Tensor
    finish: Callable[[], tuple[Surrogate, Validation]]


class Surrogate(nn.Module, ABC):
    """y from x, in coordinates, for any leading axes.

    Training an inverse and sorting candidates take millions of answers, so every kind carries two small networks:
    the `sketch` gives a rough y, and another a quick estimate of the variance. A kind supplies the precise answers,
    for rows of features.
    """

    kind: ClassVar[str]
    varies: Tensor
    anchors: Tensor
    noise: Tensor
    calibration: Tensor

    def __init__(self, x_space: Space, y_width: int, anchors: int, sketch: Size) -> None:
        super().__init__()
        self.x_space, self.embedding = x_space, Embedding(x_space)
        self.sketch = Network(self.embedding.width, y_width, sketch)
        self.uncertainty_network = UncertaintyNetwork(self.embedding.width, y_width)
        self.register_buffer("varies", torch.ones(y_width))  # 0 keeps a constant output exact
        self.register_buffer("anchors", torch.zeros(anchors, x_space.width))  # x like the runs', to start searches from
        self.register_buffer("noise", torch.zeros(y_width))  # the part of the variance that is in the runs themselves
        self.register_buffer("calibration", torch.ones(y_width))

    # What a kind supplies.

    @classmethod
    def is_worth_trying(cls, runs: TrainingSet) -> bool:
        """Whether to enter this kind when the user names none."""
        return True

    @classmethod
    @abstractmethod
    def candidate(cls, runs: TrainingSet, to_beat: Tensor | None) -> Candidate | None:
        """Cross-validate this kind; None if it does not beat these predictions for the same rows."""

    @abstractmethod
    def with_runs(self, new: Rows, known: Rows, count: int) -> Self:
        """A copy that has learned new runs. `known` are some of the `count` runs that it was fitted to."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The further arguments that rebuild it around its stored arrays, as plain data."""

    @property
    @abstractmethod
    def cost(self) -> int:
        """About how many of the sketch's answers one precise answer costs; 1 where the sketch is precise."""

    @abstractmethod
    def _mean(self, features: Tensor) -> Tensor:
        """y (rows, y width)."""

    @abstractmethod
    def _linearise(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """y and its slopes (rows, features, y width)."""

    @abstractmethod
    def _variance(self, features: Tensor) -> Tensor:
        """The expected squared error (rows, y width) against a new run, before calibration."""

    # What the rest of backfold calls.

    @property
    def least_variance(self) -> Tensor | float:
        """What to add to the variance of a design, since a search seeks out places where that is put too low."""
        return 0.0

    @property
    def is_sketch_precise(self) -> bool:
        return self.cost == 1

    def forward(self, x: Tensor, rough: bool = False) -> Tensor:
        mean = (lambda features: self.sketch(features)[0]) if rough else self._mean
        (y,) = self._in_blocks(lambda block: (mean(block),), x, 1 if rough else self.cost)
        return y * self.varies if y.requires_grad else y.mul_(self.varies)

    def linearise(self, x: Tensor, rough: bool = False) -> tuple[Tensor, Tensor]:
        """y (..., y width) and its Jacobian (..., x width, y width)."""
        width = self.embedding.width
        linearise = self.sketch.linearise if rough else self._linearise
        y, slopes = self._in_blocks(linearise, x, (1 if rough else self.cost) * width / 2)
        return y * self.varies, self.embedding.pull_back(x, slopes) * self.varies

    def variance(self, x: Tensor) -> Tensor:
        """The calibrated variance (..., y width) of a new run about the mean, noise included."""
        (variance,) = self._in_blocks(lambda block: (self._variance(block),), x, self.cost / 8)
        return (variance * self.calibration + ROUNDING) * self.varies

    def uncertainty(self, x: Tensor, overall: bool = False) -> Uncertainty:
        """The quick estimate; `overall` asks for one variance (..., 1) for all outputs, which is cheaper still."""
        return (self.uncertainty_network.overall if overall else self.uncertainty_network)(self.embedding(x))

    def predict(self, x: Tensor, quick: bool = True) -> Prediction:
        """y and how far to trust it, by the quick estimate or by the calibrated variance."""
        variance, extrapolation = self.uncertainty(x)
        return Prediction(self(x), variance if quick else self.variance(x).clamp(min=ROUNDING), extrapolation)

    def outline(self, x: Tensor, mix: Tensor) -> Tensor:
        """The rough y times `mix` (y width, fewer), without the cost of y itself."""
        mix = self.varies[:, None] * mix
        return self._in_blocks(lambda block: (self.sketch(block, mix)[0],), x, 1)[0]

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, "sketch": asdict(self.sketch.size), **self.settings()}

    def _adopt(self, sketch: Network, anchors: Tensor, y: Tensor) -> None:
        self.sketch, self.anchors, self.varies = sketch, anchors, (y.gt(0) | y.lt(0)).any(0).float()

    def _calibrate(self, runs: TrainingSet, predicted: Tensor, variance: Tensor) -> Validation:
        """Scale the variance to the errors of these predictions for the first rows."""
        rows = runs.rows[: len(predicted)]
        predicted, variance = predicted * self.varies, variance + ROUNDING
        self.calibration = Validation(rows.x, rows.y, predicted, variance).calibration()
        return Validation(rows.x, rows.y, predicted, variance * self.calibration)

    def _in_blocks(self, function: Callable[[Tensor], tuple[Tensor, ...]], x: Tensor, cost: float) -> list[Tensor]:
        flat = self.embedding(x).reshape(-1, self.embedding.width)
        rows = max(round(ROWS_PER_THREAD * torch.get_num_threads() / max(cost, 0.5)), 1)
        if torch.compiler.is_exporting() or len(flat) <= rows:
            results = function(flat)
        else:
            results = tuple(map(torch.cat, zip(*map(function, flat.split(rows)), strict=True)))
        return [result.reshape(*x.shape[:-1], *result.shape[1:]) for result in results]


def draw_anchors(sampler: Sampler, effort: float) -> Tensor:
    return sampler.draw(round(MOST_ANCHORS * min(max(effort, 0.1), 1)))
