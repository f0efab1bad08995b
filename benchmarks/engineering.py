"""Cheap simulators of the kind that users can afford only tens or hundreds of runs of."""

import numpy as np

from backfold.data.parameter import Parameter
from backfold.problems import Problem
from backfold.problems.arm import Arm


def between(**bounds):
    return tuple(Parameter(name, *ends) for name, ends in bounds.items())


def numbered(letter, lows, highs):
    return between(**{f"{letter}{index}": ends for index, ends in enumerate(zip(lows, highs, strict=True), 1)})


class Spill(Problem):
    """A pollutant's concentration at three places and four times after two spills (Bliznyuk et al., 2008)."""

    name = "spill"
    parameters = between(M=(7, 13), D=(0.02, 0.12), L=(0.01, 3), tau=(30.01, 30.295))
    place, time = np.repeat([0, 1, 2.5], 4), np.tile([15, 30, 45, 60], 3)
    y_names = tuple(f"s{s:g}_t{t}" for s, t in zip(place, time, strict=True))

    def forward(self, x, rng):
        mass, diffusion, place, time = x.T[..., None]

        def plume(s, t):
            return mass / np.sqrt(4 * np.pi * diffusion * t) * np.exp(-(s**2) / (4 * diffusion * t))

        return plume(self.place, self.time) + (self.time > time) * plume(self.place - place, abs(self.time - time))


class Peaks(Problem):
    """Two Gaussian peaks on a decaying background, at 250 times."""

    name = "peaks"
    parameters = numbered("b", (90, 0.005, 90, 100, 15, 70, 140, 17), (110, 0.05, 110, 120, 30, 80, 150, 22))
    time = np.arange(1, 251)
    y_names = tuple(map(str, time))

    def forward(self, x, rng):
        b, t = x.T[..., None], self.time
        first, second = (height * np.exp(-(((t - centre) / width) ** 2)) for height, centre, width in (b[2:5], b[5:]))
        return b[0] * np.exp(-b[1] * t) + first + second


class Decays(Problem):
    """Two exponential decays and a constant, at 33 times (Osborne, 1972)."""

    name = "decays"
    parameters = numbered("b", (0, 0.1, -4, 0.05, 0.05), (10, 4, -0.1, 1, 1))
    time = np.arange(33)
    y_names = tuple(map(str, time))

    def forward(self, x, rng):
        b = x.T[..., None]
        return b[0] + b[1] * np.exp(-b[3] * self.time) + b[2] * np.exp(-b[4] * self.time)


class Resonance(Problem):
    """The swing of a driven pendulum, which is large only in a narrow band where the drive matches its length."""

    name, y_names = "resonance", ("swing",)
    parameters = between(length=(0.6, 1.4), drive=(1.5, 5.5))

    def forward(self, x, rng):
        ratio = x[:, 1:] / np.sqrt(9.81 / x[:, :1])
        return 1 / np.hypot(1 - ratio**2, 0.08 * ratio)


class Wing(Problem):
    """The weight of a light aircraft's wing (Forrester et al., 2008)."""

    name = "wing"
    parameters = between(
        area=(150, 200),
        fuel=(220, 300),
        aspect=(6, 10),
        sweep=(-10, 10),
        pressure=(16, 45),
        taper=(0.5, 1),
        thickness=(0.08, 0.18),
        load=(2.5, 6),
        gross=(1700, 2500),
        paint=(0.025, 0.08),
    )
    y_names = ("weight",)

    def forward(self, x, rng):
        area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint = x.T[..., None]
        cosine = np.cos(np.radians(sweep))
        shape = (aspect / cosine**2) ** 0.6 * taper**0.04 * (100 * thickness / cosine) ** -0.3
        return 0.036 * area**0.758 * fuel**0.0035 * pressure**0.006 * shape * (load * gross) ** 0.49 + area * paint


class SmallArm(Problem):
    """The arm, uniform within 0.5 on the rail and 1 in each angle."""

    name = "small-arm"
    parameters = numbered("x", (-0.5, -1, -1, -1), (0.5, 1, 1, 1))
    y_names = Arm.y_names
    forward = Arm.forward


class Stack(Problem):
    """The reflectance, or the transmittance, of alternating layers of index 2.35 and 1.46 on glass."""

    def __init__(self, layers, thickness=(10, 150), wavelengths=range(400, 701, 5), transmit=False):
        self.name, self.wavelengths, self.transmit = f"stack-{layers}", np.array(wavelengths), transmit
        self.parameters = numbered("d", *([end] * layers for end in thickness))
        self.y_names = tuple(map(str, wavelengths))

    def forward(self, x, rng):
        admittance = 1.52
        for layer in reversed(range(x.shape[1])):
            index = (2.35, 1.46)[layer % 2]
            turn = 1j * np.tan(2 * np.pi * index * x[:, layer, None] / self.wavelengths)
            admittance = index * (admittance + index * turn) / (index + admittance * turn)
        reflectance = abs((1 - admittance) / (1 + admittance)) ** 2
        return 1 - reflectance if self.transmit else reflectance


class Amplifier(Problem):
    """The gain in decibels of a two-stage amplifier with feedback, at 40 frequencies."""

    name, frequencies = "amplifier", np.geomspace(1e3, 1e8, 40)
    parameters = between(gain=(300, 3000), pole1=(2e3, 2e4), pole2=(1e6, 8e6), zero=(1e7, 6e7), feedback=(0.02, 0.2))
    y_names = tuple(f"{frequency:.4g}" for frequency in frequencies)

    def forward(self, x, rng):
        (gain, first, second, zero, feedback), s = x.T[..., None], 1j * self.frequencies
        loop = gain * (1 - s / zero) / ((1 + s / first) * (1 + s / second))
        return 20 * np.log10(abs(loop / (1 + feedback * loop)))


class Exchanger(Problem):
    """The duty, outlet temperature and pumping power of a counterflow heat exchanger."""

    name, y_names = "exchanger", ("duty", "outlet", "pumping")
    parameters = between(hot=(0.2, 2), cold=(0.2, 2), bore=(0.012, 0.03), length=(2, 12), tubes=(8, 40), inlet=(60, 95))

    def forward(self, x, rng):
        hot, cold, bore, length, tubes, inlet = x.T
        reynolds = 4 * hot / (np.pi * bore * tubes * 4e-4)
        film = 1 / (bore / (0.65 * (3.66**3 + (0.033 * reynolds**0.8) ** 3) ** (1 / 3)) + 1 / (2500 * cold**0.6))
        least, ratio = 4180 * np.minimum(hot, cold), np.minimum(hot, cold) / np.maximum(hot, cold) * (1 - 1e-9)
        decay = np.exp(-film * np.pi * bore * length * tubes / least * (1 - ratio))
        duty, speed = (1 - decay) / (1 - ratio * decay) * least * (inlet - 15), reynolds * 4e-7 / bore
        return np.column_stack(
            [duty, inlet - duty / (4180 * hot), 0.158 * reynolds**-0.25 * length / bore * speed**2 * hot]
        )


class Reactor(Problem):
    """The yield and the waste of A -> B -> C in a batch, measured with a noise of 0.01."""

    name, y_names, noisy = "reactor", ("yield", "waste"), True
    parameters = between(temperature=(320, 380), time=(0.5, 5), catalyst=(0.2, 1.5), stirring=(100, 800))

    def exact(self, x):
        temperature, time, catalyst, stirring = x.T
        first = catalyst * np.exp(6000 * (1 / 350 - 1 / temperature)) * stirring / (stirring + 150)
        second = 0.2 * np.exp(9000 * (1 / 350 - 1 / temperature))
        made = first * (np.exp(-first * time) - np.exp(-second * time)) / (second - first)
        return np.column_stack([made, 1 - np.exp(-first * time) - made])

    def forward(self, x, rng):
        return self.exact(x) + rng.normal(0, 0.01, (len(x), 2))


STACK_4 = Stack(4, (20, 200), range(400, 801, 10))
ENGINEERING = {
    problem.name: problem
    for problem in (Spill(), Peaks(), Wing(), SmallArm(), STACK_4, Amplifier(), Exchanger(), Reactor())
}
