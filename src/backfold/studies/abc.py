"""Rejection ABC: a posterior that needs no network, only very many runs. It is the reference for the others."""

from typing import Any

import numpy as np

from backfold.errors import InputError, require_count
from backfold.methods.examples import PRIOR_ROWS
from backfold.model.observations import coordinates_of
from backfold.posterior.draws import Draws
from backfold.spaces.dataset import Declared, prepare_dataset

MOST_ACCEPTED = 0.1
FARTHER = 2.0  # than any run is from its nearest neighbours: then an observation is unusual
RUNS_PROBED = 100


def rejection_abc(x: Any, y: Any, observed: Any, n: int = 500) -> Draws:
    """For each observation, the x of the `n` runs whose y are nearest, with y scaled as `fit` scales it.

    The runs must be draws from the prior, and y must carry the measurement's noise. The result is too wide
    by however far those y are from the observation; more runs, or a smaller `n`, narrow that gap.

    >>> rejection_abc(*problem.sample(200_000), observed).summary()
    """
    require_count("n", n)
    data = prepare_dataset(x, y, Declared(), seed=0)
    complete = ~np.isnan(data.y).any(axis=1)
    runs, outputs = data.x[complete], data.y[complete]
    if n > MOST_ACCEPTED * len(runs):
        raise InputError(f"Keeping {n:,} of {len(runs):,} runs rejects too few; add runs, or ask for fewer draws.")
    rng = np.random.default_rng(0)

    def distances(target: np.ndarray) -> np.ndarray:
        # Ties, as between runs of one label, are broken by the runs' order, which is random.
        return np.linalg.norm(outputs - target.astype(np.float32), axis=1)

    usual = max(np.partition(distances(run), 1)[1] for run in outputs[:RUNS_PROBED])
    accepted, unusual = [], []
    for target in coordinates_of(observed, data.y_space, "The observation", data.x_space.names):
        distance = distances(target)
        accepted.append(rng.permutation(distance.argsort(kind="stable")[:n]))
        unusual.append(distance.min() > FARTHER * usual + 0.1)
    space = data.x_space
    return Draws(space.decode(runs[np.array(accepted)]), np.array(unusual), space.decode(runs[:PRIOR_ROWS]), space)
