"""Accuracy, speed and coverage of the analytic continuation solvers.

    OMP_NUM_THREADS=1 python benchmarks/continuation.py DATA [PART ...]

DATA holds continuation/cases.npz, with the 40 scored spectra, and the folder qmc, with the files of QMC_FILES from
the repositories TRIQS/maxent, CQMP/Maxent and huangli712/ACFlow. The parts are maxent, noise, poles, matrix, real-
axis, som, qmc, inn-family and inn-default; all run if none is named. Times are CPU seconds, so one thread makes
them comparable.

The peers run too, if they are installed. ana_cont's build needs are undeclared and its window toolkit is not needed:

    pip install mini-pole kneed cython setuptools wheel
    pip install --no-deps --no-build-isolation ana_cont==1.1.2
"""

import argparse
import contextlib
import io
import time
import warnings
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.interpolate import AAA
from scipy.signal import find_peaks
from scipy.special import ellipk, wofz

from backfold.continuation import INN, MaxEnt, broad_prior, continue_matrix, continue_spectrum
from backfold.continuation.data.tables import greens_function
from backfold.data.tables.read import read_columns
from backfold.notes import quiet

MATRICES = 12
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
        exact = self.exact(truth, self.tau)
        return truth, exact + sigma * rng.standard_normal(exact.shape)

    def exact(self, truth, tau):
        kernel = np.exp(-np.outer(tau, self.omega) - np.logaddexp(0, -self.beta * self.omega))
        return np.trapezoid(kernel * truth[:, None], self.omega)

    def l1(self, spectra, truth):
        errors = np.trapezoid(np.abs(spectra - truth), self.omega)
        return f"{errors.mean():.3f} +- {errors.std() / np.sqrt(len(errors)):.3f}"


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def installed(peer):
    if find_spec(peer) is None:
        print(f"{peer} is not installed; see the top of this file.")
    return find_spec(peer) is not None


def ana_cont(grid, omega, beta, values, model=None, **options):
    """Its chi2-kink MaxEnt, for imaginary times if the values are real."""
    from ana_cont.continuation import AnalyticContinuationProblem

    mode = "freq_fermionic" if np.iscomplexobj(values) else "time_fermionic"
    if model is None:
        # For times, it scales omega by beta but not the model.
        model = np.full(len(omega), 1 / np.ptp(omega) / (1 if np.iscomplexobj(values) else beta))
    # It calls np.trapz, which NumPy has renamed.
    with patch.object(np, "trapz", np.trapezoid, create=True), contextlib.redirect_stdout(io.StringIO()):
        problem = AnalyticContinuationProblem(im_axis=grid, re_axis=omega, im_data=values, kernel_mode=mode, beta=beta)
        options |= {"alpha_determination": "chi2kink", "optimizer": "newton", "model": model}
        return problem.solve(method="maxent_svd", **options)[0].A_opt


def maxent(folder):
    cases = Cases(folder)
    methods = {
        "maxent": "maxent",
        "maxent without blur": MaxEnt(blur=0),
        "classic": MaxEnt("classic"),
        "bryan": MaxEnt("bryan"),
    }
    methods |= {"tikhonov": "tikhonov", "least-squares": "least-squares"}
    for sigma, values in cases.noisy.items():
        for name, method in methods.items():
            answer, seconds = timed(cases.solve, values, sigma, method)
            error, each = cases.l1(answer.spectrum, cases.truth), 1e3 * seconds / len(values)
            print(f"noise {sigma:g}, {name}: L1 {error}, {each:.1f} ms a spectrum in one call")
        ours = np.median([timed(cases.solve, case, sigma, "maxent")[1] for case in values])
        print(f"noise {sigma:g}, maxent: median {1e3 * ours:.1f} ms with a call for each spectrum")
        if not installed("ana_cont"):
            continue
        peer = partial(ana_cont, cases.tau, cases.omega, cases.beta, stdev=np.full(len(cases.tau), sigma))
        spectra, times = zip(*(timed(peer, case) for case in values), strict=True)
        print(
            f"noise {sigma:g}, ana_cont: L1 {cases.l1(np.array(spectra), cases.truth)}, "
            f"median {1e3 * np.median(times):.0f} ms ({np.median(times) / ours:.0f} times maxent's), "
            f"mean {1e3 * np.mean(times):.0f} ms"
        )


def peak_count(spectrum):
    return len(find_peaks(spectrum, prominence=0.05 * spectrum.max())[0])


def noise(folder):
    """The 40 spectra on 101 times. A case has a false peak if it has more peaks than the truth."""
    cases, tau, rng = Cases(folder), np.linspace(0, 10, 101), np.random.default_rng(2028)
    exact, solve = cases.exact(cases.truth, tau), partial(continue_spectrum, tau, beta=10, omega=cases.omega)
    peer = partial(ana_cont, tau, cases.omega, 10)

    def report(name, spectra):
        false = np.mean([peak_count(a) > peak_count(b) for a, b in zip(spectra, cases.truth, strict=True)])
        print(f"  {name}: L1 {cases.l1(np.array(spectra), cases.truth)}, false peaks in {false:.1%}", flush=True)

    colouring = np.linalg.cholesky(np.exp(-np.abs(tau[:, None] - tau) / 0.5))
    for sigma in cases.noisy:
        print(f"noise {sigma:g}, correlated over 0.5 in tau")
        bins = exact[:, None] + sigma * np.sqrt(120) * rng.standard_normal((40, 120, 101)) @ colouring.T
        means, pairs = bins.mean(axis=1), [(each.mean(axis=0), np.cov(each.T) / 120) for each in bins]
        report("error bars", solve(means, sigma).spectrum)
        report("covariance of 120 bins", [solve(mean, covariance=matrix).spectrum for mean, matrix in pairs])
        binned = solve(bins=bins)
        report(f"120 bins ({band(binned, cases.truth)})", binned.spectrum)
        if installed("ana_cont"):
            report("ana_cont, error bars", [peer(mean, stdev=np.full(101, sigma)) for mean in means])
            report("ana_cont, covariance of 120 bins", [peer(mean, cov=matrix) for mean, matrix in pairs])
    shapes = {"even": np.full(101, 0.5), "rising 50-fold": tau / 10, "50-fold larger at the ends": np.abs(tau / 5 - 1)}
    for name, shape in shapes.items():
        print(f"independent noise, {name}")
        errors = 2e-5 * 50**shape
        values = exact + errors * rng.standard_normal(exact.shape)
        report("with error bars", solve(values, errors).spectrum)
        report("without", solve(values).spectrum)


def complex_noise(rng, sigma, shape):
    return sigma * (rng.standard_normal(shape) + 1j * rng.standard_normal(shape))


def matsubara(beta, count):
    return (2 * np.arange(count) + 1) * np.pi / beta


def aaa_poles(frequency, values, sigma):
    """At each degree, from the data as they are and with their mirror image."""
    both = np.append(frequency, -frequency), np.append(values, values.conj())
    for points, data in (frequency, values), both:
        yield from (AAA(1j * points, data, rtol=0, max_terms=terms).poles() for terms in range(4, 11))


def mini_poles(frequency, values, sigma):
    """At two tolerances, and told that there are seven poles."""
    from mini_pole import MiniPole

    least = max(sigma, 1e-13)
    for options in {"err": 10 * least}, {"err": 10 * least, "n0": 0}, {"err": 100 * least, "n0": 0}, {"n0": 0, "M": 7}:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(Exception):
            yield MiniPole(values, frequency, **{"err": 5 * least} | options).pole_location


def poles(folder):
    """Seven lines. The error is the mean distance of a true pole from the nearest one found.

    Each peer runs at several settings and is scored on its best, which only the truth can pick.
    """
    frequency, rng = matsubara(20, 200), np.random.default_rng(2029)
    peers = {"AAA": aaa_poles} | ({"mini-pole": mini_poles} if installed("mini_pole") else {})
    for sigma in 0, 1e-6, 1e-4:
        errors, times, counts = {name: [] for name in ("poles", *peers)}, [], []
        for _ in range(10):
            truth, weights = np.linspace(-3, 3, 7) + rng.uniform(-0.35, 0.35, 7), rng.dirichlet(np.full(7, 5))
            values = (weights / (1j * frequency[:, None] - truth)).sum(axis=1) + complex_noise(rng, sigma, 200)
            solve = partial(continue_spectrum, kind="matsubara", method="poles")
            answer, seconds = timed(solve, frequency, values, sigma or None)
            times.append(seconds)
            counts.append(len(answer.poles))
            found = {"poles": [answer.poles]} | {
                name: list(run(frequency, values, sigma)) for name, run in peers.items()
            }
            for name, sets in found.items():
                errors[name].append(min(np.abs(truth[:, None] - each).min(axis=1).mean() for each in sets if len(each)))
        scores = ", ".join(f"{name} {np.median(each):.1e} (worst {max(each):.1e})" for name, each in errors.items())
        print(
            f"noise {sigma:g}: {scores}; {min(counts)} to {max(counts)} poles in {np.median(times):.2f} s", flush=True
        )


def hybridised(omega, size, rng):
    """Twice as many Gaussian bands as orbitals, each with an orbital character of its own."""
    characters = np.linalg.qr(rng.standard_normal((2 * size, size)))[0]
    centre, width = rng.uniform(-3.5, 3.5, (2 * size, 1)), rng.uniform(0.3, 0.9, (2 * size, 1))
    bands = np.exp(-(((omega - centre) / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))
    return np.einsum("ki,kw,kj->ijw", characters, bands, characters)


def ana_cont_elements(frequency, omega, values, sigma):
    """The elements above the diagonal, each with the geometric mean of its diagonal spectra as the default model."""
    peer = partial(ana_cont, frequency, omega, 10, stdev=np.full(len(frequency), sigma))
    diagonal = [peer(element) for element in values.diagonal(axis1=1, axis2=2).T]
    pairs = zip(*np.triu_indices(len(diagonal), 1), strict=True)
    return [peer(values[:, i, j], np.sqrt(diagonal[i] * diagonal[j]) + 1e-9, offdiag=True) for i, j in pairs]


def matrix(folder):
    """The error is the mean L1 of the elements above the diagonal."""
    frequency, omega, rng = matsubara(10, 60), np.linspace(-8, 8, 201), np.random.default_rng(2030)
    for size, sigma in (2, 1e-3), (2, 1e-4), (3, 1e-3), (3, 1e-4):
        upper, ours, theirs = np.triu_indices(size, 1), [], []
        for _ in range(MATRICES):
            truth, scatter = hybridised(omega, size, rng), complex_noise(rng, sigma, (60, size, size))
            values = np.trapezoid(truth / (1j * frequency[:, None, None, None] - omega), omega)
            values += np.triu(scatter) + np.triu(scatter, 1).mT
            answer, seconds = timed(partial(continue_matrix, kind="matsubara", omega=omega), frequency, values, sigma)
            ours.append([np.trapezoid(np.abs(answer.spectrum[upper] - truth[upper]), omega).mean(), seconds])
            if find_spec("ana_cont"):
                elements, seconds = timed(ana_cont_elements, frequency, omega, values, sigma)
                theirs.append([np.trapezoid(np.abs(elements - truth[upper]), omega).mean(), seconds])
        for name, runs in ("continue_matrix", ours), ("ana_cont", theirs):
            if runs:
                error, seconds = np.mean(runs, axis=0)[0], np.median(runs, axis=0)[1]
                print(f"{size} x {size}, noise {sigma:g}, {name}: L1 {error:.3f}, median {1e3 * seconds:.0f} ms")


def semicircle(z):
    return (z - np.sqrt(z - 2) * np.sqrt(z + 2)) / 2


def peaked_semicircle(z):
    """A fifth of the weight is in a Gaussian, so no single band shape fits."""
    return 0.8 * semicircle(z) - 0.2j * np.sqrt(np.pi / 2) / 0.5 * wofz(z / (0.5 * np.sqrt(2)))


def real_axis(folder):
    """The largest error of Re G more than 0.5 from the edges at +-2, over its top value; and a map of A(k, omega)."""
    rng = np.random.default_rng(2031)
    for green, beta in product((semicircle, peaked_semicircle), (10, 40)):
        z, worst = 1j * matsubara(beta, 200), []
        for values in green(z) + complex_noise(rng, 1e-5, (10, 200)):
            answer = continue_spectrum(z, values, 1e-5, kind="matsubara")
            exact, away = green(answer.omega + 0j).real, np.abs(np.abs(answer.omega) - 2) > 0.5
            worst.append(np.abs(answer.green.real - exact)[away].max() / exact.max())
        print(f"{green.__name__}, beta {beta}: Re G is off by {np.median(worst):.2%}, at worst {max(worst):.2%}")
    z, k = 1j * matsubara(10, 100), np.linspace(0, np.pi, 200)
    errors = 1e-4 * rng.uniform(0.5, 1.5, (200, 1))
    values = 1 / (z + 2 * np.cos(k[:, None]) - 0.75 * semicircle(z / 1.5))
    values += complex_noise(rng, errors, values.shape)
    for name, bars in ("its own error bars", errors), ("no error bars", None):
        answer, seconds = timed(partial(continue_spectrum, kind="matsubara", labels=k), z, values, bars)
        print(
            f"200 k points, each with {name}: {seconds:.1f} s, median chi2 {np.median(answer.chi2):.0f} for 200 points"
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
        grid, values, errors, *_ = greens_function(read_columns(folder / "qmc" / name), kind)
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
    return f"{coverage}{1 - banded.mean():.1%} without a band"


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
    "noise": noise,
    "poles": poles,
    "matrix": matrix,
    "real-axis": real_axis,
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
    with quiet(), warnings.catch_warnings(action="ignore"):
        for part in options.parts or PARTS:
            PARTS[part](options.data)
