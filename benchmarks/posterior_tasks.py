"""Three tasks of the simulation-based inference benchmark (Lueckmann et al., 2021), each with a uniform prior."""

import numpy as np


def two_moons(x, rng):
    angle, radius = rng.uniform(-np.pi / 2, np.pi / 2, len(x)), rng.normal(0.1, 0.01, len(x))
    along, across = abs(x[:, 0] + x[:, 1]) / np.sqrt(2), (x[:, 1] - x[:, 0]) / np.sqrt(2)
    return np.column_stack([radius * np.cos(angle) + 0.25 - along, radius * np.sin(angle) + across])


def gaussian_mixture(x, rng):
    return x + rng.choice([1.0, 0.1], (len(x), 1)) * rng.standard_normal(x.shape)


def slcp(x, rng):
    first, second = x[:, 2] ** 2, x[:, 3] ** 2
    shared = np.tanh(x[:, 4]) * first * second
    covariance = np.array([[first**2 + 1e-6, shared], [shared, second**2 + 1e-6]]).transpose(2, 0, 1)
    scatter = rng.standard_normal((len(x), 4, 2)) @ np.linalg.cholesky(covariance).mT
    return (x[:, None, :2] + scatter).reshape(len(x), 8)


# name: simulator, parameters, and the prior's bound on each side of zero
TASKS = {"two_moons": (two_moons, 2, 1), "gaussian_mixture": (gaussian_mixture, 2, 10), "slcp": (slcp, 5, 3)}


def simulations(task, count, seed):
    """Draws x from the prior and their outputs y."""
    simulator, parameters, bound = TASKS[task]
    rng = np.random.default_rng(seed)
    x = rng.uniform(-bound, bound, (count, parameters))
    return x, simulator(x, rng)
