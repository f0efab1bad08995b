"""Which parameters move the outputs."""

import numpy as np
import torch

from backfold.data.arrays import Array
from backfold.spaces.space import Space
from backfold.surrogates.surrogate import Surrogate

SHUFFLED_ROWS = 256


def sensitivities(surrogate: Surrogate, y_space: Space) -> Array:
    """(parameters, outputs): the RMS change in each output when one parameter is redrawn, as a share of its spread.

    Its square is Sobol's total index, by Jansen's estimator. Unlike a slope, it suits categories and oscillations.
    """
    count = min(SHUFFLED_ROWS, len(surrogate.anchors) // 2)
    x, others = surrogate.anchors[:count], surrogate.anchors[count : 2 * count]
    y, squares = surrogate(x), []
    for span in surrogate.x_space.spans:
        redrawn = x.slice_scatter(others[:, span], 1, span.start, span.stop)
        squares.append((surrogate(redrawn) - y).square().mean(0) / 2)
    # Along a curve, the spread is the whole curve's, so that its dark parts do not look sensitive.
    variance = np.where(y_space.categorical, y.var(0).numpy() + 1e-12, 1)
    changes = np.add.reduceat(torch.stack(squares).numpy(), y_space.starts, 1)
    return np.sqrt(changes / np.add.reduceat(variance, y_space.starts))
