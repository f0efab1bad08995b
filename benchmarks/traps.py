"""Simulators, and tables of them, that tempt a model into a confident wrong answer."""

import numpy as np
from engineering import ENGINEERING, Stack, between, numbered
from scipy.optimize import minimize
from scipy.special import ndtri

import backfold as bf
from backfold.data.parameter import Parameter
from backfold.problems import Problem


class Plain(Problem):
    """Two smooth outputs of three parameters. `runs` is the size of the table."""

    name, runs = "plain", 30
    parameters = numbered("x", [0] * 3, [1] * 3)
    y_names = ("y1", "y2")

    def forward(self, x, rng):
        return np.column_stack([np.sin(3 * x[:, 0]) + x[:, 1] ** 2, x[:, 0] * x[:, 1] + x[:, 2]])

    def table(self, seed):
        return self.sample(self.runs, seed)[0]

    def anywhere(self, unit):
        """Any x that can be made, from points of the unit cube."""
        return self.prior(unit)

    def gaps(self, y, rng):
        """Impossible targets that lie among possible ones, made from possible y."""
        return y[:0]


class Mixture(Plain):
    """Four shares that sum to one; any other recipe cannot be made."""

    name, runs = "mixture", 300
    parameters = between(a=(0, 1), b=(0, 1), c=(0, 1), d=(0, 1))

    def prior(self, unit):
        amounts = -np.log(unit.clip(1e-12, 1 - 1e-12))
        return amounts / amounts.sum(1, keepdims=True)

    def table(self, seed):
        return super().table(seed).round(4)

    def forward(self, x, rng):
        a, b, c, d = x.T
        y = np.column_stack([3 * a + b + 2 * d + 4 * c * d - a * b, 4 * a + 0.6 * b + 1.5 * c + 0.1 * d])
        return np.where(abs(x.sum(1, keepdims=True) - 1) < 1e-3, y, np.nan)


class OneAtATime(Plain):
    """Each parameter is swept alone, with the others in the middle."""

    name = "one-at-a-time"

    def table(self, seed):
        return np.vstack([0.5 + np.outer(np.linspace(-0.5, 0.5, 60), axis) for axis in np.eye(3)])


class History(Plain):
    """The points that Nelder and Mead's method visited."""

    name, aim = "history", (1.4, 0.7)

    def table(self, seed):
        visited, start = [], np.random.default_rng(seed).random((4, 3))

        def miss(x):
            visited.append(x.copy())
            return np.square(self.simulate(x) - self.aim).sum() + 0.01 * x[2] ** 2

        minimize(miss, start[0], method="Nelder-Mead", bounds=[(0, 1)] * 3, options={"initial_simplex": start})
        return np.array(visited)


class HillHistory(History):
    """The same, on outputs that do not go on as they do near the optimum."""

    name, aim = "history, hill", (0.6, 1.3)

    def forward(self, x, rng):
        hill = np.exp(-4 * np.square(x - [0.3, 0.6, 0.4]).sum(1))
        return np.column_stack([hill + 0.3 * x[:, 0], np.sin(4 * x[:, 0] * x[:, 1]) + np.sqrt(x[:, 2] + 0.1)])


class Jump(Plain):
    """y1 leaps from the range 0..1 to 2..3."""

    name, runs = "jump", 400

    def forward(self, x, rng):
        return np.column_stack([x[:, 0] + 2 * (x[:, 1] > 0.5), x[:, 0] * x[:, 1] + x[:, 2]])

    def gaps(self, y, rng):
        return np.column_stack([rng.uniform(1.02, 1.98, len(y)), y[:, 1]])


class SmallJump(Jump):
    name, runs = "jump, few runs", 60


class Wrapped(Plain):
    """A phase in degrees, which is not declared to wrap."""

    name, runs, periods = "wrapped", 400, (360, 0)

    def forward(self, x, rng):
        smooth = super().forward(x, rng)
        return np.column_stack([(330 * smooth[:, 0] + 180) % 360 - 180, smooth[:, 1]])


class HighestPeak(Plain):
    """The place and the height of the higher of two peaks."""

    name, runs = "highest peak", 3000

    def forward(self, x, rng):
        first, second = 0.4 + x[:, 1], 0.5 + 0.6 * x[:, 2] + 0.2 * x[:, 0]
        return np.column_stack(
            [np.where(first > second, 420 + 80 * x[:, 0], 680 + 60 * x[:, 1]), np.maximum(first, second)]
        )

    def gaps(self, y, rng):
        return np.column_stack([rng.uniform(503, 677, len(y)), y[:, 1]])


class Failing(Plain):
    """The simulator fails in a disc in the middle of the range."""

    name, runs = "failing", 400

    def forward(self, x, rng):
        return np.where(np.hypot(*(x[:, :2] - 0.5).T)[:, None] < 0.25, np.nan, super().forward(x, rng))


class Latch(Plain):
    """y1 is 0.01 to 0.06, and latches to 5."""

    name, runs = "latch", 400

    def forward(self, x, rng):
        return np.column_stack([np.where(x[:, 0] > 0.7, 5, 0.01 + 0.05 * x[:, 1]), x[:, 0] * x[:, 1] + x[:, 2]])

    def gaps(self, y, rng):
        return np.column_stack([rng.uniform(0.2, 4.8, len(y)), y[:, 1]])


class Decades(Plain):
    """y1 spans twelve decades, beside an output of about 1e9."""

    name, runs = "decades", 400

    def forward(self, x, rng):
        return np.column_stack([10 ** (-12 * x[:, 0] ** 2), 1e9 * (x[:, 0] * x[:, 1] + x[:, 2])])


class Fins(Plain):
    """2, 4, 8 or 16 fins were run, but any whole number can be made."""

    name, runs = "fins", 100
    parameters = (Parameter("fins", 2, 16, step=1), *between(t=(0, 1), w=(0, 1)))

    def prior(self, unit):
        return np.column_stack([2 ** np.ceil(4 * unit[:, 0].clip(min=0.1)), unit[:, 1:]])

    def anywhere(self, unit):
        return Problem.prior(self, unit)

    def forward(self, x, rng):
        y = np.column_stack([np.log2(x[:, 0]) + x[:, 1], x[:, 0] * (0.5 + x[:, 1] * x[:, 2])])
        return np.where(x[:, :1] % 1 == 0, y, np.nan)


class Recipes(Plain):
    """Noisy measurements of eight ingredients that were varied together."""

    name, runs, noisy = "recipes", 1000, True
    parameters = numbered("x", [-3] * 8, [3] * 8)
    y_names = ("strength",)
    loadings = np.random.default_rng(0).normal(size=(3, 8)) / 2

    def prior(self, unit):
        normal = ndtri(unit.clip(1e-9, 1 - 1e-9))
        return (normal[:, :3] @ self.loadings + 0.15 * np.random.default_rng(len(unit)).normal(size=unit.shape)).clip(
            -3, 3
        )

    def anywhere(self, unit):
        return 6 * unit - 3

    def exact(self, x):
        # Recipes unlike those that anyone has tried do not hold together.
        odd = x - x @ np.linalg.pinv(self.loadings) @ self.loadings
        return (
            40 + 12 * np.tanh(x[:, 0] + 0.5 * x[:, 1]) + 6 * np.tanh(x[:, 2] - x[:, 3]) - 3 * np.square(odd).sum(1)
        )[:, None]

    def forward(self, x, rng):
        return self.exact(x) + rng.normal(0, 1, (len(x), 1))


class Cantilever(Plain):
    """The deflection, stress and first frequency of a hollow beam in one of three metals. Thin walls fail."""

    name, runs, y_names = "cantilever", 150, ("deflection", "stress", "frequency")
    parameters = (
        *between(length=(0.5, 1.5), height=(0.03, 0.1), wall=(0.001, 0.006)),
        Parameter("metal", 1, 3, step=1),
    )

    def forward(self, x, rng):
        length, height, wall, metal = x.T
        stiffness, density = np.array([[70e9, 2700], [114e9, 4430], [200e9, 7850]])[metal.round().astype(int) - 1].T
        moment, area = (height**4 - (height - 2 * wall) ** 4) / 12, 4 * wall * (height - wall)
        frequency = 0.56 * np.sqrt(stiffness * moment / (density * area)) / length**2
        y = np.column_stack([500 * length**3 / (3 * stiffness * moment), 250 * length * height / moment, frequency])
        return np.where((height / wall > 50)[:, None], np.nan, y)


class PipeFlow(Plain):
    """A pipe's pressure drop and heat transfer, which leap where the flow turns turbulent."""

    name, runs, y_names = "pipe flow", 800, ("drop", "nusselt")
    parameters = between(speed=(0.1, 0.6), bore=(0.005, 0.015), length=(1, 3), viscosity=(0.7, 1.4))

    def forward(self, x, rng):
        speed, bore, length, viscosity = x.T
        reynolds = 1e6 * speed * bore / viscosity
        friction = np.where(reynolds < 2300, 64 / reynolds, 0.316 * reynolds**-0.25)
        nusselt = np.where(reynolds < 2300, 1.86 * (7 * reynolds * bore / length) ** (1 / 3), 0.05 * reynolds**0.8)
        return np.column_stack([500 * friction * length / bore * speed**2, nusselt])


class Measured(Plain):
    """A small table of a noisy experiment."""

    name, runs, noisy, reactor = "reactor", 80, True, ENGINEERING["reactor"]
    parameters, y_names, exact, forward = reactor.parameters, reactor.y_names, reactor.exact, reactor.forward


class Notch(Plain):
    """The transmitted power of a line that is coupled to two resonators."""

    name, runs, frequencies = "notch", 400, np.linspace(0.8, 1.2, 50)
    y_names = tuple(f"{frequency:.3f}" for frequency in frequencies)
    parameters = between(first=(0.92, 1), second=(1, 1.08), loss=(0.02, 0.05), coupling=(0.02, 0.08))

    def forward(self, x, rng):
        first, second, loss, coupling = x.T[..., None]
        load = sum(coupling / (loss + 1j * (self.frequencies - centre)) for centre in (first, second))
        return abs(1 / (1 + load)) ** 2


class Strut(Plain):
    """A tube's mass, and the least of the loads at which it yields, bows or dents."""

    name, runs, y_names = "strut", 3000, ("load", "mass")
    parameters = between(length=(0.5, 2), radius=(0.01, 0.04), wall=(2e-4, 1.5e-3), strength=(2e8, 5e8), ends=(0.7, 1))

    def forward(self, x, rng):
        length, radius, wall, strength, ends = x.T
        area, stiffness = 2 * np.pi * radius * wall, 70e9
        stresses = strength, stiffness / 2 * (np.pi * radius / (ends * length)) ** 2, 0.2 * stiffness * wall / radius
        return np.column_stack([area * np.min(stresses, axis=0), 2700 * area * length])


class Throw(Plain):
    """Where and when a ball stops. One that fails to clear a wall, 15 m away and 4 m high, drops at its foot."""

    name, runs, y_names = "throw", 250, ("distance", "time")
    parameters = between(speed=(16, 25), angle=(0.25, 1), height=(0, 2))

    def forward(self, x, rng):
        speed, angle, height = x.T
        along, up = speed * np.cos(angle), speed * np.sin(angle)
        time = (up + np.sqrt(up**2 + 2 * 9.81 * height)) / 9.81
        clears = height + up * 15 / along - 9.81 / 2 * (15 / along) ** 2 > 4
        return np.column_stack([np.where(clears, along * time, np.minimum(along * time, 15)), time])

    def gaps(self, y, rng):
        return np.column_stack([rng.uniform(15.3, 23.6, len(y)), y[:, 1]])


class Cell(Plain):
    """A solar cell's voltage and efficiency, measured with a noise of 0.2%. The thickest and purest ones crack."""

    name, runs, noisy, y_names = "solar cell", 120, True, ("voltage", "efficiency")
    parameters = between(thickness=(20, 200), doping=(15, 17.5), lifetime=(10, 200), fingers=(0.02, 0.12))

    def exact(self, x):
        thickness, doping, lifetime, fingers = x.T
        reach = np.sqrt(3000 / (1 / lifetime + 10 ** (2 * doping - 35)))
        current = 42 * (1 - fingers) * (1 - np.exp(-np.sqrt(thickness) / 4)) / (1 + (thickness / reach) ** 2 / 3)
        voltage = 0.0259 * np.log(current * reach * 10 ** (doping - 8.2))
        y = np.column_stack([voltage, current * voltage * (0.83 - 0.002 / fingers)])
        return np.where(((thickness > 160) & (doping < 15.6))[:, None], np.nan, y)

    def forward(self, x, rng):
        return self.exact(x) * rng.normal(1, 0.002, (len(x), 2))


class Binding(Plain):
    """A receptor's response to 24 doses, with an inhibitor that takes over at high ones."""

    name, runs, doses = "binding", 90, np.linspace(-3, 3, 24)
    y_names = tuple(f"{dose:.2f}" for dose in doses)
    parameters = between(potency=(-1.5, 0), steepness=(0.7, 1.8), top=(0.6, 1.2), inhibition=(1, 2.5))

    def forward(self, x, rng):
        potency, steepness, top, inhibition = x.T[..., None]
        return top / (1 + 10 ** (steepness * (potency - self.doses))) / (1 + 10 ** (self.doses - inhibition))


class Linkage(Plain):
    """Where the middle of a four-bar linkage's coupler lies. Some lengths cannot be put together."""

    name, runs, y_names = "linkage", 5000, ("along", "up")
    parameters = between(crank=(0.2, 0.5), coupler=(0.6, 1.2), rocker=(0.5, 1), angle=(0.3, 2.8))

    def forward(self, x, rng):
        crank, coupler, rocker, angle = x.T
        pin = crank * np.exp(1j * angle)
        cosine = (coupler**2 + abs(1 - pin) ** 2 - rocker**2) / (2 * coupler * abs(1 - pin))
        middle = pin + coupler / 2 * np.exp(1j * (np.angle(1 - pin) + np.arccos(cosine.clip(-1, 1))))
        return np.where(abs(cosine[:, None]) < 1, np.column_stack([middle.real, middle.imag]), np.nan)


class Sampled(Plain):
    """Another problem, at random runs."""

    def __init__(self, problem, runs):
        self.problem, self.runs, self.name = problem, runs, problem.name
        self.parameters, self.y_names = problem.parameters, problem.y_names

    def forward(self, x, rng):
        return self.problem.forward(x, rng)


TRAPS = {
    problem.name: problem
    for problem in (
        *(kind() for kind in (Plain, Mixture, OneAtATime, History, HillHistory, Jump, SmallJump)),
        *(kind() for kind in (Wrapped, HighestPeak, Failing, Latch, Decades, Fins, Recipes)),
        Sampled(ENGINEERING["peaks"], 256),
        Sampled(bf.problems.get("sine"), 5000),
        Sampled(Stack(10, transmit=True), 10_000),
        Sampled(Stack(20, transmit=True), 8192),
        *(Cantilever(), PipeFlow(), Measured(), Sampled(ENGINEERING["amplifier"], 100)),
        *(Strut(), Throw(), Notch(), Cell(), Binding(), Linkage()),
    )
}
