"""Five tasks of the simulation-based inference benchmark (Lueckmann et al., 2021)."""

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


def integrated(rates, state, times, steps):
    """The state (rows, times, 2) at evenly spaced times, by `steps` Runge-Kutta steps from each to the next."""
    states, step = [state], (times[1] - times[0]) / steps
    for _ in times[1:]:
        for _ in range(steps):
            a = rates(state)
            b = rates(state + step / 2 * a)
            c = rates(state + step / 2 * b)
            state = state + step / 6 * (a + 2 * b + 2 * c + rates(state + step * c))
        states.append(state)
    return np.transpose(states, (2, 0, 1))


def sir(x, rng):
    """In logarithms of the susceptible and the infected shares, as are the populations below."""
    contact, recovery = x.T

    def rates(logs):
        susceptible, infected = np.exp(logs)
        return np.array([-contact * infected, contact * susceptible - recovery])

    start = np.log([[1 - 1e-6], [1e-6]]).repeat(len(x), axis=1)
    return rng.binomial(1000, np.exp(integrated(rates, start, 17 * np.arange(10), 100)[..., 1])).astype(float)


def lotka_volterra(x, rng):
    a, b, c, d = x.T

    def rates(logs):
        prey, predators = np.exp(logs)
        return np.array([a - b * predators, d * prey - c])

    start = np.log([[30.0], [1]]).repeat(len(x), axis=1)
    populations = np.exp(integrated(rates, start, 2.1 * np.arange(10), 100)).mT.reshape(len(x), 20)
    return rng.lognormal(np.log(populations.clip(1e-10, 1e4)), 0.1)


def uniform(bound, parameters):
    return lambda rng, count: rng.uniform(-bound, bound, (count, parameters))


def lognormal(means, deviations):
    return lambda rng, count: rng.lognormal(means, deviations, (count, len(means)))


# name: simulator, prior, and the prior's bound on each side of zero if it has one
TASKS = {
    "two_moons": (two_moons, uniform(1, 2), 1),
    "gaussian_mixture": (gaussian_mixture, uniform(10, 2), 10),
    "slcp": (slcp, uniform(3, 5), 3),
    "sir": (sir, lognormal(np.log([0.4, 0.125]), [0.5, 0.2]), None),
    "lotka_volterra": (lotka_volterra, lognormal([-0.125, -3, -0.125, -3], 0.5), None),
}


def simulations(task, count, seed):
    """Draws x from the prior and their outputs y."""
    simulator, prior, _ = TASKS[task]
    rng = np.random.default_rng(seed)
    x = prior(rng, count)
    return x, simulator(x, rng)
