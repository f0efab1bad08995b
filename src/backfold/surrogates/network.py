"""Networks as the surrogate. They suit many runs, jumps, and spectra whose features move."""

import copy
import math
from typing import Any, ClassVar, Self

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from backfold.learning.networks import Size
from backfold.learning.patches import PatchNetwork
from backfold.learning.rows import Rows
from backfold.learning.sampler import Sampler
from backfold.learning.schedule import Schedule
from backfold.learning.training import train
from backfold.spaces.space import Space
from backfold.surrogates.fitted import predictions
from backfold.surrogates.network_training import Networks, choose_networks
from backfold.surrogates.surrogate import ROUNDING, Candidate, Surrogate, draw_anchors
from backfold.surrogates.training_set import TrainingSet
from backfold.surrogates.validation import Validation

MOST_RESIDUALS = 16_000
CLEARLY = 0.95  # the share of a rival's error to get below; the first fold also chose the network, which flatters it
NORMAL_MEDIAN = 0.6745  # of the absolute value of a standard normal number
UNSEEN = 1.3  # a margin on the variance of runs that were learned, since new ones fare worse
# Learning new runs
STEPS, FASTEST_RATE, BATCH, REHEARSED = 300, 1e-3, 48, 2048
NEAR = 0.1  # runs this close, in coordinates, teach about the same thing
SHARES = (1.0, 0.5, 0.25, 0.1)


class NetworkSurrogate(Surrogate):
    """The sketch is the model, unless a `detail` network predicts a spectrum better."""

    kind: ClassVar[str] = "network"

    def __init__(
        self,
        x_space: Space,
        y_width: int,
        anchors: int,
        sketch: Size,
        detail: dict[str, Any] | None = None,
        **features: bool,
    ) -> None:
        super().__init__(x_space, y_width, anchors, sketch)
        self.detail = PatchNetwork(self.embedding.width, y_width, Size(**detail), **features) if detail else None

    @classmethod
    def candidate(cls, runs: TrainingSet, to_beat: Tensor | None) -> Candidate | None:
        def limit(rows: int) -> float:
            return math.inf if to_beat is None else CLEARLY * runs.error(to_beat[:rows])

        training, held_out = runs.split(runs.folds[0])
        if (networks := choose_networks(training, held_out, runs.effort, limit(len(held_out)))) is None:
            return None
        predicted = predictions(networks.best.network, held_out.x)
        for fold in runs.folds[1:]:
            if runs.error(predicted) > limit(len(predicted)):
                return None
            training, checks = runs.split(fold)
            predicted = torch.cat([predicted, predictions(networks.best.again(training).network, checks.x)])
        if runs.error(predicted) > limit(len(predicted)):
            return None
        return Candidate(predicted, lambda: cls._finished(networks, runs, predicted))

    @classmethod
    def _finished(cls, networks: Networks, runs: TrainingSet, predicted: Tensor) -> tuple[Self, Validation]:
        whole, detail, (training, _) = networks.whole, networks.detail, runs.split(runs.folds[0])
        if runs.is_small:
            whole, detail = whole.again(runs.features), detail and detail.again(runs.features)
        anchors = draw_anchors(runs.sampler, runs.effort)
        made = cls(runs.sampler.space, predicted.shape[1], 0, whole.network.size)
        made._adopt(whole.network, anchors, runs.rows.y)
        made.detail = detail.network if detail else None

        def disagreement(features: Tensor) -> Tensor:
            return made.sketch(features)[0] * made.varies - networks.second(features)[0]

        seen, checked = runs.rows[runs.held_out :][:MOST_RESIDUALS], runs.features[: len(predicted)]
        unseen, recalled = Rows(checked.x, predicted * made.varies - checked.y), made(seen.x)
        made.uncertainty_network.fit(Rows(training.x[: len(seen)], recalled - seen.y), unseen, disagreement, runs)
        validation = made._calibrate(runs, predicted, made._variance(checked.x))
        if runs.is_small:
            # The last network may have come out worse than the folds', which its own runs show, though too mildly.
            own = Validation(seen.x, seen.y, recalled, made._variance(made.embedding(seen.x)) + ROUNDING)
            made.calibration = made.calibration.maximum(UNSEEN * own.calibration())
        made.noise = _noise(unseen.y, disagreement(checked.x))
        return made, validation

    def with_runs(self, new: Rows, known: Rows, count: int) -> Self:
        """With as much of the lesson as leaves it no worse on the known runs."""
        taught, before = self._taught(new, count), (self(known.x) - known.y).square().nanmean()
        for share in SHARES:
            pupil = copy.deepcopy(self)
            for old, learned in zip(pupil.parameters(), taught.parameters(), strict=True):
                old.lerp_(learned, share)
            if (pupil(known.x) - known.y).square().nanmean() <= before:
                return pupil
        return self

    def _taught(self, new: Rows, count: int) -> Self:
        """Train on the new runs, and rehearse the surrogate's own answers in place of the old runs."""
        pupil = copy.deepcopy(self)
        x = Sampler(self.anchors, self.x_space).draw(REHEARSED)
        old = Rows(x, self(x))
        novelty = torch.cat([1 / (torch.cdist(part, new.x) < NEAR).sum(1) for part in new.x.split(256)])
        weight = float(novelty.sum() / count) ** 0.5
        # Errors far above the usual ones are beyond the network, and must not bend it.
        usual = 3 * float(self.uncertainty(x).variance.median().sqrt())

        def loss(_: Tensor) -> Tensor:
            rows = old.batch(BATCH) + new[torch.multinomial(novelty, BATCH // 2, replacement=True)]
            y = pupil(rows.x)
            misses = huber_loss(y, torch.where(rows.y.isnan(), y.detach(), rows.y), reduction="none", delta=usual)
            return (misses[:BATCH].mean() + weight * misses[BATCH:].mean()) / usual**2

        # The better the model, the less shaking it can take.
        schedule = Schedule(STEPS, rate=min(FASTEST_RATE, 0.01 * usual))
        train(pupil.detail or pupil.sketch, loss, schedule, "Learning from the new runs")
        return pupil

    def settings(self) -> dict[str, Any]:
        return self.detail.describe() if self.detail else {}

    @property
    def cost(self) -> int:
        return 1 if self.detail is None else self.detail.patches

    @property
    def least_variance(self) -> Tensor:
        """A learned variance has dips of its own, which say nothing about the error."""
        return (self.uncertainty_network.typical * self.calibration - self.noise).relu() * self.varies / 2

    def _mean(self, features: Tensor) -> Tensor:
        return (self.detail or self.sketch)(features)[0]

    def _linearise(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return (self.detail or self.sketch).linearise(features)

    def _variance(self, features: Tensor) -> Tensor:
        return self.uncertainty_network(features).variance


def _noise(errors: Tensor, disagreement: Tensor) -> Tensor:
    """The variance that two networks' errors share, if they are about equally good: that is a floor which both hit.

    It goes by medians, since noise is in every cell, whereas what networks cannot learn is in a few.
    """
    own, other, apart = (
        (part.abs().nanmedian(0).values.nan_to_num() / NORMAL_MEDIAN).square()
        for part in (errors, errors - disagreement, disagreement)
    )
    return ((own + other - apart) / 2).clamp(torch.zeros(()), own) * (other < 2.5 * own)
