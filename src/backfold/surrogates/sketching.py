"""Training a small network to stand in for a surrogate that is slow to evaluate."""

from collections.abc import Callable

from torch import Tensor

from backfold.learning.networks import Network, Size
from backfold.learning.rows import Rows
from backfold.learning.schedule import Schedule
from backfold.surrogates.fitted import FEWEST_STEPS
from backfold.surrogates.network_training import RATE, fit_whole
from backfold.surrogates.training_set import TrainingSet

STEPS = 900
EXAMPLES_PER_STEP = 6
MOST_CELLS = 10_000_000


def fit_sketch(precise: Callable[[Tensor], Tensor], runs: TrainingSet) -> Network:
    """A network of features, trained on the precise answers for x like the runs'."""
    length = max(len(runs) / 256, 1) ** 0.5 * (
        0.7 if runs.rows.y.shape[1] > 100 else 1
    )  # a long curve's steps are slow
    steps = max(round(STEPS * runs.effort * length), 2 * FEWEST_STEPS)
    x = runs.sampler.draw(min(EXAMPLES_PER_STEP * steps, MOST_CELLS // runs.rows.y.shape[1]))
    rows, checks = Rows(runs.embedding(x), precise(x)), min(len(x) // 8, 200)
    return fit_whole(Size(64, 3, periodic=True), rows[checks:], rows[:checks], Schedule(steps, RATE)).network
