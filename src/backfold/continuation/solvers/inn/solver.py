"""Training a network for a problem, and turning its proposal into an answer that can be trusted."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from backfold.continuation.data.axis import Axis
from backfold.continuation.data.inversion import Inversion
from backfold.continuation.data.judgement import has_sharp_lines
from backfold.continuation.data.measurement import numbers
from backfold.continuation.data.misfit import Misfit, normalised
from backfold.continuation.data.wording import which
from backfold.continuation.solvers.entropy import EntropyPath
from backfold.continuation.solvers.inn.encoding import Encoding
from backfold.continuation.solvers.inn.prior import Prior, broad_prior
from backfold.continuation.solvers.maxent import MaxEnt, chi2_kink
from backfold.continuation.solvers.solver import Estimate
from backfold.data.archive import read_archive, write_archive
from backfold.data.arrays import Array
from backfold.data.files import PathLike
from backfold.errors import InputError, require_count
from backfold.notes import note, warn

if TYPE_CHECKING:
    from backfold.continuation.solvers.inn.networks import SpectrumNetworks

_KIND, _FORMAT = "continuation network", 2
_BANK_NUMBERS = 40_000_000
_CALIBRATION_CASES = 1000
_DRAWN_AT_ONCE = 2000


@dataclass(frozen=True)
class INN:
    """A network to be trained for the data's own grid, temperature and noise.

    `prior(omega, count, rng)` returns `count` plausible spectra as rows, at any scale.
    `effort` is "quick", "normal", "thorough", or a multiple of the normal training time.
    `units` is the width of a hidden layer.
    """

    prior: Prior = broad_prior
    effort: str | float = "normal"
    units: int = 96
    name: ClassVar[str] = "inn"

    def __post_init__(self) -> None:
        require_count("units", self.units, least=3)

    def train(self, problem: Inversion, seed: int = 0) -> TrainedINN:
        """Train on spectra from the prior, then calibrate on others."""
        from backfold.continuation.solvers.inn.networks import SpectrumNetworks
        from backfold.learning.training import effort_factor

        effort, rng = effort_factor(self.effort), np.random.default_rng([seed, 1])
        note("Training a network for this grid and noise.")
        bank = self._draw(problem, int(_BANK_NUMBERS * min(effort, 2) / max(len(problem.omega), 200)), rng)
        encoding = Encoding.of(problem, bank[:10_000].astype(float))
        posterior = SpectrumNetworks.trained(encoding, bank, problem.widths, self.units, effort, seed)

        truth = self._draw(problem, int(_CALIBRATION_CASES * np.clip(effort, 0.2, 1)), rng).astype(float)
        signals, levels = encoding.simulated(truth, rng)
        median, below, above = posterior.predict(encoding.features(signals, levels), seed)
        misfit = encoding.misfit(signals, levels)
        weights, shift = _corrected(median, misfit, misfit.least_chi2(unit_sum=True), np.ones(len(truth)))
        miss = np.sqrt(truth) - np.sqrt(weights)
        needed, bright = np.abs(miss) / (np.where(miss > 0, above, below) + 1e-12), _bright(weights, problem)
        stretch = [np.quantile(needed[part] if part.any() else needed, 0.9) for part in (~bright, bright)]
        limit = float(np.quantile(shift, 0.99))
        return TrainedINN(problem.measurement.axis, problem.omega, encoding, posterior, np.array(stretch), limit)

    def _draw(self, problem: Inversion, count: int, rng: np.random.Generator) -> Array:
        """About `count` spectra of the prior, as weights; any with no weight in the window are left out."""
        chunks, size = [], min(max(count, 100), _DRAWN_AT_ONCE)
        for _ in range(max(count // size, 1)):
            spectra = numbers("the prior's spectra", self.prior(problem.omega, size, rng))
            if spectra.shape != (size, len(problem.omega)) or spectra.min() < 0 or not spectra.any():
                raise InputError(
                    "prior(omega, count, rng) must return non-negative spectra of shape (count, len(omega))."
                )
            weights = normalised(spectra[spectra.any(axis=1)] * problem.widths)
            chunks.append(np.where(weights > 1e-20, problem.symmetrised(weights), 0).astype(np.float32))
        return np.vstack(chunks)


@dataclass(frozen=True, eq=False, repr=False)
class TrainedINN:
    """A network for one axis, frequency mesh and noise level. Pass it as `method` to use it again.

    `stretch` scales the flow's band to cover 90% of the faint and of the bright parts of spectra from the
    prior. Of those spectra, 99% need a correction of less than `shift_limit` to fit their data.
    """

    axis: Axis
    omega: Array
    encoding: Encoding
    posterior: SpectrumNetworks
    stretch: Array
    shift_limit: float
    name: ClassVar[str] = "inn"

    def solve(self, problem: Inversion, seed: int = 0) -> Estimate:
        """The network's median, moved just enough to fit; MaxEnt for data that the prior does not explain."""
        self._check(problem)
        signals, levels, unfamiliar = self.encoding.measured(problem)
        features = self.encoding.features(signals, levels)
        median, below, above = self.posterior.predict(features, seed)
        weights, shift = _corrected(median, problem.misfit, problem.least_chi2, problem.variance)
        stretch = self.stretch[_bright(weights, problem).astype(int)]
        low = np.maximum(np.sqrt(weights) - stretch * below, 0) ** 2
        high = (np.sqrt(weights) + stretch * above) ** 2
        foreign, sharp = unfamiliar | (shift > self.shift_limit), has_sharp_lines(problem)
        if foreign.any():
            warn(f"The network's prior does not explain {which(foreign)}, so the spectrum is maxent's and has no band.")
            weights[foreign] = MaxEnt().solve(problem[foreign]).weights
        if sharp.any():
            warn(f"There seem to be sharp lines in {which(sharp)}, so there is no band; try the method poles.")
        if not (foreign | sharp).all():
            note("The band is for spectra like the prior's. Sharp lines could give the same data, and lie outside it.")
        low[foreign | sharp] = high[foreign | sharp] = np.nan
        return Estimate(weights, problem.symmetrised(low), problem.symmetrised(high))

    def _check(self, problem: Inversion) -> None:
        axis = self.axis
        if not axis.matches(problem.measurement.axis):
            raise InputError(
                f"The network was trained for another grid ({len(axis.grid)} {axis.kind} points, "
                f"{axis.statistics}s, beta = {axis.beta:g}); train one for these data."
            )
        if self.omega.shape != problem.omega.shape or not np.allclose(self.omega, problem.omega):
            raise InputError("The network was trained for other frequencies; leave omega out to use its own.")

    def save(self, path: PathLike) -> None:
        """Write the network to a safetensors file."""
        from backfold.learning.networks import to_arrays

        axis = asdict(self.axis)
        arrays = {"grid": axis.pop("grid"), "omega": self.omega, "stretch": self.stretch, **asdict(self.encoding)}
        arrays |= {f"posterior.{name}": array for name, array in to_arrays(self.posterior).items()}
        description = {"axis": axis, "units": self.posterior.units, "shift_limit": self.shift_limit}
        write_archive(path, _KIND, _FORMAT, description, arrays)

    @classmethod
    def load(cls, path: PathLike) -> TrainedINN:
        """The network in a file."""
        from backfold.continuation.solvers.inn.networks import SpectrumNetworks

        with read_archive(path, _KIND, _FORMAT) as (description, arrays):
            axis = Axis(**description["axis"] | {"parts": tuple(description["axis"]["parts"])}, grid=arrays.pop("grid"))
            omega, stretch = arrays.pop("omega"), arrays.pop("stretch")
            weights = {name.removeprefix("posterior."): arrays.pop(name) for name in list(arrays) if "." in name}
            encoding = Encoding(**arrays)
            posterior = SpectrumNetworks.restored(len(encoding.mean) + 1, description["units"], weights)
            return cls(axis, omega, encoding, posterior, stretch, float(description["shift_limit"]))


def _corrected(median: Array, misfit: Misfit, least_chi2: Array, variance: Array) -> tuple[Array, Array]:
    """MaxEnt with the median as its default model, and the L1 distance that it had to move."""
    # The floor lets the data put weight where the network has none.
    model = normalised(median + 1e-5 / median.shape[1])
    batches = (slice(start, start + 64) for start in range(0, len(model), 64))
    weights = np.vstack(
        [chi2_kink(EntropyPath(misfit[part], model[part]), least_chi2[part], variance[part]) for part in batches]
    )
    return weights, np.abs(weights - median).sum(axis=1)


def _bright(weights: Array, problem: Inversion) -> Array:
    density = weights / problem.widths
    return density > 0.01 * density.max(axis=1, keepdims=True)
