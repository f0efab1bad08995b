"""Accuracy, speed and coverage of the analytic continuation solvers.

    OMP_NUM_THREADS=1 python benchmarks/continuation.py DATA [PART ...]

DATA holds the folders `continuation` and `qmc`. The parts are maxent, som, qmc, inn-family and inn-default;
all run if none is named. Times are CPU seconds, so one thread makes them comparable.

The maxent part also runs ana_cont, if it is installed. Its build needs are undeclared and its window
toolkit is not needed here:

    pip install cython setuptools wheel
    pip install --no-deps --no-build-isolation ana_cont==1.1.2
"""

import argparse
import contextlib
import io
import time
import warnings
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.signal import find_peaks
from scipy.special import ellipk

from backfold.continuation import INN, MaxEnt, broad_prior, continue_spectrum
from backfold.continuation.columns import greens_function
from backfold.data.tables.read import read_table
from backfold.notes import quiet

QMC_FILES = {
    "srvo3_G_tau.dat": "tau",
    "U0_G_tau.dat": "tau",
    "U2_G_tau.dat": "tau",
    "U0_G_im.dat": "matsubara",
    "U2_G_iw.dat": "matsubara",
    "solver.grn.dat": "matsubara",
}


def features(rng, count, most):
    """Weights (count, most, 1) of one to `most` features."""
    present = np.arange(most)[:, None] < rng.integers(1, most + 1, (count, 1, 1))
    return present * rng.uniform(0.2, 1, (count, most, 1))


def gaussians(omega, count, rng):
    """The family of the 40 cases."""
    weight = features(rng, count, 4)
    centre, width = rng.uniform(-4, 4, weight.shape), rng.uniform(0.2, 1, weight.shape)
    return (weight / width * np.exp(-np.minimum(((omega - centre) / width) ** 2 / 2, 60))).sum(axis=1)


def van_hove(omega, count, rng):
    """The square lattice: a logarithmic peak between two steps."""
    energy = (omega - rng.uniform(-1.5, 1.5, (count, 1))) / rng.uniform(1.5, 5, (count, 1))
    return np.where(np.abs(energy) < 1, ellipk(1 - np.clip(energy**2, 1e-4, 1)), 0)


def thresholds(omega, count, rng):
    """A square-root onset with an exponential tail."""
    weight = features(rng, count, 3)
    width, side = rng.uniform(0.3, 1.2, weight.shape), rng.choice([-1, 1], weight.shape)
    beyond = np.maximum(side * (omega - rng.uniform(-3, 3, weight.shape)) / width, 0)
    return (weight / width * np.sqrt(beyond) * np.exp(-beyond)).sum(axis=1)


def triangles(omega, count, rng):
    weight = features(rng, count, 3)
    centre, width = rng.uniform(-4, 4, weight.shape), rng.uniform(0.5, 2.5, weight.shape)
    return (weight / width * np.maximum(1 - np.abs(omega - centre) / width, 0)).sum(axis=1)


def sharp_lines(omega, count, rng):
    """Six lines as narrow as the mesh, which no method can resolve."""
    weight, centre = rng.uniform(0.2, 1, (count, 6, 1)), rng.uniform(-6, 6, (count, 6, 1))
    return (weight * np.exp(-np.minimum(((omega - centre) / 0.08) ** 2 / 2, 60))).sum(axis=1)


class Cases:
    """The 40 scored spectra, and fresh ones on the same grids."""

    def __init__(self, folder):
        with np.load(folder / "continuation" / "cases.npz") as file:
            self.omega, self.tau, self.beta = file["omega"], file["tau"], float(file["beta"])
            self.truth, self.noisy = file["A"], dict(zip(file["sigma"], file["G_noisy"], strict=True))

    def solve(self, values, sigma, method):
        return continue_spectrum(self.tau, values, sigma, beta=self.beta, omega=self.omega, method=method)

    def fresh(self, family, count, sigma):
        rng = np.random.default_rng(2027)
        truth = np.asarray(family(self.omega, count, rng), dtype=float)
        truth /= np.trapezoid(truth, self.omega)[:, None]
        kernel = np.exp(-np.outer(self.tau, self.omega) - np.logaddexp(0, -self.beta * self.omega))
        exact = np.trapezoid(kernel * truth[:, None], self.omega)
        return truth, exact + sigma * rng.standard_normal(exact.shape)

    def l1(self, spectra, truth):
        errors = np.trapezoid(np.abs(spectra - truth), self.omega)
        return f"{errors.mean():.3f} +- {errors.std() / np.sqrt(len(errors)):.3f}"


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def ana_cont(cases, values, sigma):
    from ana_cont.continuation import AnalyticContinuationProblem

    # It calls np.trapz, which NumPy has renamed, and it scales omega by beta but not the model.
    model = np.full(len(cases.omega), 1 / (np.ptp(cases.omega) * cases.beta))
    with (
        patch.object(np, "trapz", np.trapezoid, create=True),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        problem = AnalyticContinuationProblem(
            im_axis=cases.tau, re_axis=cases.omega, im_data=values, kernel_mode="time_fermionic", beta=cases.beta
        )
        solution, _ = problem.solve(
            method="maxent_svd",
            alpha_determination="chi2kink",
            optimizer="newton",
            model=model,
            stdev=np.full(len(values), sigma),
        )
    return solution.A_opt


def maxent(folder):
    cases = Cases(folder)
    methods = {"maxent": "maxent", "classic": MaxEnt("classic"), "bryan": MaxEnt("bryan")}
    methods |= {"tikhonov": "tikhonov", "least-squares": "least-squares"}
    for sigma, values in cases.noisy.items():
        for name, method in methods.items():
            answer, seconds = timed(cases.solve, values, sigma, method)
            error, each = cases.l1(answer.spectrum, cases.truth), 1e3 * seconds / len(values)
            print(f"noise {sigma:g}, {name}: L1 {error}, {each:.1f} ms a spectrum in one call")
        ours = np.median([timed(cases.solve, case, sigma, "maxent")[1] for case in values])
        print(f"noise {sigma:g}, maxent: median {1e3 * ours:.1f} ms with a call for each spectrum")
        if find_spec("ana_cont") is None:
            print("ana_cont is not installed; see the top of this file.")
            continue
        spectra, times = zip(*(timed(ana_cont, cases, case, sigma) for case in values), strict=True)
        print(
            f"noise {sigma:g}, ana_cont: L1 {cases.l1(np.array(spectra), cases.truth)}, "
            f"median {1e3 * np.median(times):.0f} ms ({np.median(times) / ours:.0f} times maxent's), "
            f"mean {1e3 * np.mean(times):.0f} ms"
        )


def som(folder):
    cases = Cases(folder)

    def two_peaks(omega, count, rng):
        return [np.exp(-(((omega + 2) / 0.5) ** 2) / 2) + np.exp(-(((omega - 1.5) / 0.5) ** 2) / 2)]

    for sigma in cases.noisy:
        truth, values = cases.fresh(two_peaks, 1, sigma)
        answer, seconds = timed(cases.solve, values[0], sigma, "som")
        spectrum = answer.spectrum / answer.spectrum.max()
        peaks = cases.omega[find_peaks(spectrum, prominence=0.25)[0]]
        print(
            f"noise {sigma:g}, som: peaks at {peaks.round(2)} (true -2, 1.5), dip to "
            f"{np.interp(-0.25, cases.omega, spectrum):.1%} of the top, "
            f"L1 {np.trapezoid(np.abs(answer.spectrum - truth[0]), cases.omega):.3f}, {seconds:.1f} s"
        )


def qmc(folder):
    for name, kind in QMC_FILES.items():
        grid, values, errors, _ = greens_function(read_table(folder / "qmc" / name), kind)
        answer = continue_spectrum(grid, values, errors, kind=kind)
        print(
            f"{name}: beta {answer.beta:.4g}, window +-{answer.omega[-1]:g}, norm {answer.norm}, "
            f"chi2 {answer.chi2.round(1)} for {answer.points} points"
        )
        if name.startswith("srvo3"):
            omega, alps, _ = np.loadtxt(folder / "qmc" / "srvo3_mesh_and_ALPS_maxspec.dat").T
            for rule, each in ("chi2-kink", answer), ("classic", answer.using(MaxEnt("classic"))):
                ours = np.interp(omega, each.omega, each.spectrum[0], left=0, right=0)
                print(f"  L1 from the ALPS spectrum, {rule}: {np.trapezoid(np.abs(ours - alps), omega):.3f}")


def band(answer, truth):
    """Coverage at all frequencies, and at those where the truth is above 1% of its top."""
    banded = np.isfinite(answer.low[:, 0])
    inside = ((answer.low <= truth) & (truth <= answer.high))[banded]
    bright = (truth > 0.01 * truth.max(axis=1, keepdims=True))[banded]
    coverage = f"band covers {inside.mean():.1%} ({inside[bright].mean():.1%} under peaks), " if banded.any() else ""
    return f"{coverage}{1 - banded.mean():.1%} handed to maxent"


def inn(folder, prior, outside):
    cases = Cases(folder)
    for sigma, values in cases.noisy.items():
        answer, seconds = timed(cases.solve, values, sigma, INN(prior))
        print(
            f"noise {sigma:g}, inn on {prior.__name__}: L1 {cases.l1(answer.spectrum, cases.truth)}, "
            f"median chi2 {np.median(answer.chi2):.0f}, {band(answer, cases.truth)}, trained in {seconds:.0f} s"
        )
        for family in (prior, *outside):
            count = 500 if family is prior else 200
            truth, fresh = cases.fresh(family, count, sigma)
            again, seconds = timed(cases.solve, fresh, sigma, answer.method)
            print(
                f"  {count} of {family.__name__}: L1 {cases.l1(again.spectrum, truth)} "
                f"(maxent {cases.l1(again.using('maxent').spectrum, truth)}), {band(again, truth)}, "
                f"{1e3 * seconds / count:.0f} ms each",
                flush=True,
            )


PARTS = {
    "maxent": maxent,
    "som": som,
    "qmc": qmc,
    "inn-family": lambda folder: inn(folder, gaussians, (van_hove, thresholds)),
    "inn-default": lambda folder: inn(folder, broad_prior, (van_hove, thresholds, triangles, sharp_lines)),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="part")
    options = parser.parse_args()
    if not set(options.parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    with quiet():
        for part in options.parts or PARTS:
            PARTS[part](options.data)
