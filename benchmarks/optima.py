"""Constrained problems from the engineering literature, and problems with several objectives."""

import numpy as np
from engineering import Stack, between

from backfold.problems import Problem


class Constrained(Problem):
    """Minimise or maximise the first output, with the others within `limits`, {output: (low, high)}."""

    sign = -1

    @property
    def y_names(self):
        return ("objective", *self.limits)


class Truss(Constrained):
    """The volume of the three-bar truss (Nowacki, 1974), with each stress at most 2. The optimum is 263.896."""

    name, limits = "truss", dict.fromkeys(["stress1", "stress2", "stress3"], (None, 2))
    parameters = between(a1=(0.1, 1), a2=(0.1, 1))

    def forward(self, x, rng):
        a1, a2 = x.T
        shared = np.sqrt(2) * a1**2 + 2 * a1 * a2
        stresses = (np.sqrt(2) * a1 + a2) / shared, a2 / shared, 1 / (a1 + np.sqrt(2) * a2)
        return np.column_stack([100 * (2 * np.sqrt(2) * a1 + a2), *2 * np.array(stresses)])


class Vessel(Constrained):
    """The cost of a pressure vessel (Sandgren, 1990), with plates of any thickness. The optimum is 5885.33."""

    name, limits = "vessel", {"shell": (0, None), "head": (0, None), "volume": (1_296_000, None)}
    parameters = between(ts=(0.5, 2), th=(0.25, 1), radius=(30, 70), length=(50, 200))

    def forward(self, x, rng):
        ts, th, r, length = x.T
        cost = 0.6224 * ts * r * length + 1.7781 * th * r**2 + 3.1661 * ts**2 * length + 19.84 * ts**2 * r
        return np.column_stack([cost, ts - 0.0193 * r, th - 0.00954 * r, np.pi * r**2 * (length + 4 / 3 * r)])


class Spring(Constrained):
    """The weight of a coil spring (Arora, 1989). The optimum is 0.012665."""

    name, limits = "spring", {"deflection": (1, None), "shear": (None, 1), "surge": (1, None)}
    parameters = between(wire=(0.05, 0.1), coil=(0.25, 1), turns=(2, 15))

    def forward(self, x, rng):
        d, coil, turns = x.T
        shear = (4 * coil**2 - d * coil) / (12566 * (coil * d**3 - d**4)) + 1 / (5108 * d**2)
        return np.column_stack(
            [(turns + 2) * coil * d**2, coil**3 * turns / (71785 * d**4), shear, 140.45 * d / (coil**2 * turns)]
        )


class WeldedBeam(Constrained):
    """The cost of a welded beam (Ragsdell and Phillips, 1976, in Coello's form). The optimum is 1.7249."""

    name, constraints = "welded beam", ("weld <= width",)
    limits = {"shear": (None, 13_600), "bending": (None, 30_000), "deflection": (None, 0.25), "buckling": (6000, None)}  # noqa: RUF012
    parameters = between(weld=(0.125, 1), length=(1, 10), height=(3, 10), width=(0.125, 1))

    def forward(self, x, rng):
        h, length, t, b = x.T
        radius, direct = np.hypot(length, h + t) / 2, 6000 / (np.sqrt(2) * h * length)
        twist = (
            6000 * (14 + length / 2) * radius / (2 * np.sqrt(2) * h * length * (length**2 / 12 + ((h + t) / 2) ** 2))
        )
        shear = np.sqrt(direct**2 + direct * twist * length / radius + twist**2)
        buckling = 4.013 * 30e6 * t * b**3 / 6 / 196 * (1 - t / 28 * np.sqrt(30 / 48))
        cost = 1.10471 * h**2 * length + 0.04811 * t * b * (14 + length)
        return np.column_stack([cost, shear, 504_000 / (b * t**2), 2.1952 / (t**3 * b), buckling])


class Mirror(Constrained):
    """Three layers that reflect the most at 600 nm, while they reflect at most 15% at 420 nm."""

    name, sign, limits = "stack", 1, {"blue": (None, 0.15)}
    stack = Stack(3, wavelengths=(600, 420))
    parameters, forward = stack.parameters, stack.forward


class Airfoil(Constrained):
    """Lift over drag at 4 degrees and a Reynolds number of a million, by NeuralFoil, of six Kulfan weights."""

    name, sign, limits = "airfoil", 1, {"moment": (-0.08, None), "thickness": (0.12, None)}
    parameters = between(**{f"upper{i}": (0.1, 0.3) for i in range(3)}, **{f"lower{i}": (-0.2, 0.05) for i in range(3)})

    def forward(self, x, rng):
        from neuralfoil import get_aero_from_kulfan_parameters as aerodynamics

        # NeuralFoil takes eight weights a side, which follow from three by raising the polynomial's degree.
        t, places = np.linspace(0, 1, 8), np.linspace(0, 1, 101)
        raised = np.array([(1 - t) * (6 - 7 * t), 14 * t * (1 - t), t * (7 * t - 1)]) / 6
        sides = {"upper_weights": (x[:, :3] @ raised).T, "lower_weights": (x[:, 3:] @ raised).T}
        found = aerodynamics(sides | {"leading_edge_weight": 0, "TE_thickness": 0}, alpha=4, Re=1e6)
        shapes = np.sqrt(places) * (1 - places) * np.array([(1 - places) ** 2, 2 * places * (1 - places), places**2])
        return np.column_stack([found["CL"] / found["CD"], found["CM"], ((x[:, :3] - x[:, 3:]) @ shapes).max(1)])


class FourBar(Problem):
    """A four-bar truss's volume against its deflection (Cheng and Li, 1999)."""

    name, y_names = "four-bar truss", ("volume", "deflection")
    parameters = between(a1=(1, 3), a2=(2**0.5, 3), a3=(2**0.5, 3), a4=(1, 3))

    def forward(self, x, rng):
        volume = 200 * x @ [2, 2**0.5, 2**0.5, 1]
        return np.column_stack([volume, 0.01 / x @ [2, 8**0.5, -(8**0.5), 2]])

    def front(self):
        """Where a weighted sum is least, each area goes with the root of its coefficients' ratio."""
        ratios = np.geomspace(0.7, 3.1, 5000)[:, None] * [1, 2**0.5, 0, 2**0.5]
        return ratios.clip([parameter.low for parameter in self.parameters], 3)


class Fonseca(Problem):
    """Fonseca and Fleming's two objectives, whose front is concave."""

    name, y_names = "fonseca", ("f1", "f2")
    parameters = between(x1=(-1, 1), x2=(-1, 1), x3=(-1, 1))

    def forward(self, x, rng):
        return np.column_stack([1 - np.exp(-np.square(x + sign / 3**0.5).sum(1)) for sign in (-1, 1)])

    def front(self):
        return np.linspace(-1, 1, 5000)[:, None].repeat(3, 1) / 3**0.5


class Sphere(Problem):
    """DTLZ2 with three objectives and five parameters: the front is an eighth of a sphere."""

    name, y_names = "dtlz2", ("f1", "f2", "f3")
    parameters = between(**{f"x{index}": (0, 1) for index in range(1, 6)})

    def forward(self, x, rng):
        (up, around), radius = x[:, :2].T * np.pi / 2, 1 + np.square(x[:, 2:] - 0.5).sum(1)
        return radius[:, None] * np.column_stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])

    def front(self):
        return np.column_stack([np.indices((150, 150)).reshape(2, -1).T / 149, np.full((150**2, 3), 0.5)])


class Tilted(Problem):
    """Three layers on glass, lit at an angle in s polarisation."""

    name, wavelengths = "tilted", np.arange(450, 651, 10)
    parameters = between(d1=(20, 120), d2=(20, 140), d3=(20, 120), angle=(0, 40))
    y_names = tuple(f"R_{wavelength}" for wavelength in wavelengths)

    def forward(self, x, rng):
        def tilted(index):
            return np.sqrt(index**2 - np.sin(np.radians(x[:, 3:])) ** 2)

        admittance = tilted(1.52)
        for index, thickness in zip(map(tilted, (2.35, 1.46, 2.35)), x.T[2::-1], strict=True):
            turn = 1j * np.tan(2 * np.pi * index * thickness[:, None] / self.wavelengths)
            admittance = index * (admittance + index * turn) / (index + admittance * turn)
        return abs((tilted(1) - admittance) / (tilted(1) + admittance)) ** 2


class Resonator(Problem):
    """A resonance on a sloping background, sampled every 5 nm."""

    name, wavelengths = "resonator", np.arange(450, 701, 5)
    parameters = between(length=(100, 160), width=(30, 70), gap=(10, 40))
    y_names = tuple(map(str, wavelengths))

    def spectrum(self, x, wavelengths):
        length, width, gap = x.T[..., None]
        centre, breadth = 330 + 1.9 * length - 0.5 * width + 300 / gap, 10 + 0.4 * width + 100 / gap
        return (0.5 + width / 140) / (1 + ((wavelengths - centre) / breadth) ** 2) + wavelengths / 7000

    def forward(self, x, rng):
        return self.spectrum(x, self.wavelengths)


CONSTRAINED = {problem.name: problem for problem in (Airfoil(), Mirror(), Truss(), Vessel(), Spring(), WeldedBeam())}
FRONTS = {problem.name: problem for problem in (FourBar(), Fonseca(), Sphere())}
