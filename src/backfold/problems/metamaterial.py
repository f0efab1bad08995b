"""What the two forms of the Meta-Material benchmark (Nadell et al., 2019) share."""

import numpy as np

from backfold.data.parameter import Parameter
from backfold.problems.problem import Problem

FREQUENCIES = 0.86 + 0.64 * np.arange(300) / 300  # THz


class Metamaterial(Problem):
    """Heights and radii of four cylinders in a repeating 2 x 2 cell, in micrometres, to a transmittance."""

    parameters = (
        *(Parameter(f"h{i}", 30, 55) for i in range(1, 5)),
        *(Parameter(f"r{i}", 42, 52) for i in range(1, 5)),
    )
    y_names = tuple(f"{frequency:.4f}" for frequency in FREQUENCIES)
