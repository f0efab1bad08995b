"""A Gaussian process as the surrogate. It is far more accurate than a network where runs are few and y is smooth."""

import copy
import math
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from backfold.errors import InputError
from backfold.learning.networks import Size
from backfold.learning.rows import Rows
from backfold.spaces.space import Space
from backfold.surrogates.regression import Regression, group_outputs
from backfold.surrogates.sketching import fit_sketch
from backfold.surrogates.surrogate import ROUNDING, Candidate, Surrogate, draw_anchors
from backfold.surrogates.training_set import SMALL, TrainingSet
from backfold.surrogates.validation import Validation

MOST_RUNS, MOST_CELLS = 5000, 20_000_000
CONTRADICTION = 20  # standard deviations
STEPS = 40
FIRST_ROWS, LAST_ROWS = 256, 768  # that hyperparameters are learned on, as a step's cost grows with their cube


class GaussianProcess(Surrogate):
    """Exact regression in float64, with a sketch that is trained on its answers."""

    kind: ClassVar[str] = "gp"

    def __init__(self, x_space: Space, y_width: int, anchors: int, sketch: Size, runs: int, groups: int) -> None:
        super().__init__(x_space, y_width, anchors, sketch)
        self.regression = Regression(runs, self.embedding.width, y_width, groups)

    @classmethod
    def is_worth_trying(cls, runs: TrainingSet) -> bool:
        return len(runs) <= SMALL * min(max(runs.effort**0.5, 0.25), 1)

    @classmethod
    def candidate(cls, runs: TrainingSet, to_beat: Tensor | None) -> Candidate | None:
        if len(runs) > MOST_RUNS or runs.rows.y.numel() > MOST_CELLS:
            raise InputError(
                f"A Gaussian process takes at most {MOST_RUNS:,} runs and {MOST_CELLS:,} outputs in all; "
                "leave the choice of surrogate to fit."
            )
        group = group_outputs(runs.rows.y)
        # Each fold learns afresh, since hyperparameters that had seen its rows would flatter it.
        learned = [_learned(runs.split(fold)[0], group, runs.effort) for fold in runs.folds]
        checks = [
            Regression.of(runs.features, group, like).condition().leave_out(fold)
            for like, fold in zip(learned, runs.folds, strict=True)
        ]
        predicted, variance = map(torch.cat, zip(*checks, strict=True))
        if to_beat is not None and runs.error(predicted) >= runs.error(to_beat):
            return None

        def finish() -> tuple[Surrogate, Validation]:
            made = cls(runs.sampler.space, len(group), 0, Size(), 0, 0)
            made.regression = _learned(runs.features, group, runs.effort, like=learned[0]).condition()
            made._adopt(fit_sketch(made, runs), draw_anchors(runs.sampler, runs.effort), runs.rows.y)
            validation = made._calibrate(runs, predicted, variance)
            made.noise = made.regression.variances(runs.features.x[:FIRST_ROWS])[1].mean(0) * made.calibration
            # The last hyperparameters have seen every run, so they are surer than the folds', at times by far.
            rows, (mean, spread) = runs.rows[:FIRST_ROWS], made.regression.leave_out(slice(FIRST_ROWS))
            own = Validation(rows.x, rows.y, mean * made.varies, spread + ROUNDING).calibration()
            made.calibration = own.maximum(made.calibration * (1 + 2 * made.embedding.width / len(runs)))
            made.uncertainty_network.imitate(made.variance, runs)
            return made, validation

        return Candidate(predicted, finish)

    def with_runs(self, new: Rows, known: Rows, count: int) -> Self:
        """Unless they contradict the old ones, which would make it swing wildly between the two."""
        if ((self(new.x) - new.y).square() / self.variance(new.x)).nanmedian() > CONTRADICTION**2:
            return self
        old, pupil = self.regression, copy.deepcopy(self)
        rows = (old.rows + Rows(self.embedding(new.x), new.y))[-MOST_RUNS:]
        pupil.regression = Regression.of(rows, old.group, like=old).condition()
        return pupil

    def settings(self) -> dict[str, Any]:
        return {"runs": len(self.regression.x), "groups": len(self.regression.kernel.logs)}

    @property
    def cost(self) -> int:
        return max(math.prod(self.settings().values()) // 40, 2)

    def _mean(self, features: Tensor) -> Tensor:
        # An exported file must not hold the user's runs, so its designs are ranked by the sketch alone.
        return self.sketch(features)[0] if torch.compiler.is_exporting() else self.regression(features)

    def _linearise(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.regression.linearise(features)

    def _variance(self, features: Tensor) -> Tensor:
        return torch.add(*self.regression.variances(features))


def _learned(rows: Rows, group: Tensor, effort: float, like: Regression | None = None) -> Regression:
    steps = round(STEPS * min(max(effort, 0.25), 4) ** 0.5)
    regression = Regression.of(rows, group, like)
    if like is None or len(rows) <= 1.25 * FIRST_ROWS:
        regression.learn(steps if like is None else steps // 2, FIRST_ROWS if like is None else LAST_ROWS)
    if len(rows) > 1.25 * FIRST_ROWS:
        regression.learn(steps // 4, round(LAST_ROWS * min(max(effort, 0.25), 4) ** 0.5), first_step=0.1)
    return regression
