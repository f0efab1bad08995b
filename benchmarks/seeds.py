"""How the benchmarks state a figure that varies from seed to seed."""

import numpy as np


def with_range(values):
    """The median, and the lowest and highest figure."""
    values = np.asarray(values, float)
    if not len(values := values[~np.isnan(values)]):
        return ""
    middle, low, high = (f"{value:.3g}" for value in np.quantile(values, [0.5, 0, 1]))
    return middle if low == high else f"{middle} ({low} to {high})"
