"""What a surrogate is fitted to, and how it is split for validation."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from backfold.learning.rows import Rows
from backfold.learning.sampler import Sampler
from backfold.surrogates.embedding import Embedding

VALIDATED = 100  # rows whose errors are enough to choose by and to state
SMALL = 2000  # rows up to which none can be spared from the final fit


@dataclass(frozen=True)
class TrainingSet:
    """Shuffled runs, of which the first `held_out` are the first fold. Repeats of one x are neighbours."""

    rows: Rows
    held_out: int
    sampler: Sampler
    effort: float

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_small(self) -> bool:
        return len(self) <= SMALL

    @cached_property
    def embedding(self) -> Embedding:
        return Embedding(self.sampler.space)

    @cached_property
    def features(self) -> Rows:
        return Rows(self.embedding(self.rows.x), self.rows.y)

    @cached_property
    def folds(self) -> list[slice]:
        """Consecutive blocks of rows, as many as it takes to validate enough of them."""
        folds, x = [slice(0, self.held_out)], self.rows.x
        while (start := folds[-1].stop) < min(VALIDATED, len(self)):
            stop = start + self.held_out if start + 1.5 * self.held_out < len(self) else len(self)
            while stop < len(self) and x[stop].equal(x[stop - 1]):
                stop += 1
            folds.append(slice(start, stop))
        return folds

    def split(self, fold: slice) -> tuple[Rows, Rows]:
        """The features to train on, and those of the fold."""
        rest = self.features[fold.stop :]
        return self.features[: fold.start] + rest if fold.start else rest, self.features[fold]

    def error(self, predicted: Tensor) -> float:
        """The mean absolute error of predictions for the first rows, which a few hard runs do not decide."""
        return float((predicted - self.rows.y[: len(predicted)]).abs().nanmean())
