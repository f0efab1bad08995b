"""Posterior draws and densities, from the user's columns and back to them."""

import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

from backfold.data.arrays import Array
from backfold.errors import InputError, listing, require_count
from backfold.methods.density import Density
from backfold.methods.examples import PRIOR_ROWS
from backfold.methods.posterior import Posterior
from backfold.model.observations import Observations, coordinates_of
from backfold.model.parts import Parts
from backfold.model.simulator import Simulator
from backfold.notes import note, progress, warn
from backfold.posterior.correction import MUCH_WIDER, Corrected, Correction, Forward
from backfold.posterior.cube import Cube
from backfold.posterior.draws import Draws
from backfold.posterior.goodness import Fit, fit_of_draws
from backfold.posterior.learned import LearnedLikelihood
from backfold.posterior.likelihood import MOST_POINTS
from backfold.posterior.model_error import KnownErrors
from backfold.posterior.prior import Prior
from backfold.simulation import Workers
from backfold.simulation.evaluation import Evaluator

DEFAULT_MOVES, DEFAULT_BUDGET = 100, 2000
MOST_NUMBERS = 100_000_000
GUESSES = 1000
FEWEST_CALLS = 100
FEW_EFFECTIVE = 50
MANY = 500  # observations, whose correction takes a minute or so
_priors: WeakKeyDictionary[Parts, Prior] = WeakKeyDictionary()


@dataclass(frozen=True)
class Sampling:
    """What `Model.sample` is asked, apart from the observations."""

    model: Parts
    count: int
    seed: int
    refine: int = DEFAULT_MOVES
    stated_prior: Any = None
    simulator: Simulator | None = None
    budget: int = DEFAULT_BUDGET
    workers: Workers = Workers()  # noqa: RUF009

    def __post_init__(self) -> None:
        require_count("The number of draws", self.count)
        require_count("seed", self.seed, least=0)
        require_count("refine", self.refine, least=0)
        require_count("budget", self.budget, least=FEWEST_CALLS)

    def answer(self, observations: Observations) -> Draws:
        """The draws, with a warning for whatever makes them less than they seem."""
        space = self.model.x_space
        if len(observations) * int(self.count) * space.width > MOST_NUMBERS:
            raise InputError(
                f"{self.count:,} draws for {len(observations):,} observations exceed the limit of {MOST_NUMBERS:,} "
                "numbers; ask for fewer draws, or fewer observations at a time."
            )
        prior = None if self.stated_prior is None else prior_of(self.model).with_stated(self.stated_prior)
        # Few runs differ from their own distribution by chance, which would pass for something recovered.
        if prior is not None or self.model.quality.runs < PRIOR_ROWS:
            before = (prior or prior_of(self.model)).draw(PRIOR_ROWS, np.random.default_rng(0))
        else:
            before = prior_rows(self.model)
        x, unusual, fit = self.coordinates(observations, prior)
        few = (fit.effective < min(FEW_EFFECTIVE, self.count / 2)) & ~unusual
        wide = (fit.widening >= MUCH_WIDER) & ~unusual
        if unusual.any():
            warn(
                f"No parameters explain observation {_numbered(unusual)}. Do not trust those draws; check the units, "
                "the noise, and whether the runs cover it."
            )
        if wide.any():
            warn(
                f"The forward model's own error makes the draws of observation {_numbered(wide)} up to "
                f"{np.max(fit.widening):.1f} times wider than the noise would; more runs or a simulator would help."
            )
        if few.any():
            cure = "raise refine" if self.simulator is None else "raise the budget"
            warn(f"The draws of observation {_numbered(few)} are worth only {np.min(fit.effective):.0f}; {cure}.")
        return Draws(space.decode(x), unusual, space.decode(before), space, fit, observations.space)

    def coordinates(self, observations: Observations, prior: Prior | None = None) -> tuple[Array, Array, Fit]:
        """Draws (observations, count, x width), which observations are unusual, and their fits."""
        if not self.corrects(observations):
            network, y = posterior_of(self.model), torch.from_numpy(observations.y).float()
            x = network.draw(y, int(self.count), int(self.seed))
            unusual = network.unusual(y, self.model.surrogate)
            numbers = observations.space.unscaled(observations.y)
            fit = fit_of_draws(x, numbers, self.model.noise.spread(numbers), self.model.surrogate, observations.space)
            return x, unusual, fit._replace(is_close=fit.is_close & ~unusual)
        if len(observations) > MANY and isinstance(self.model.inverse, Posterior):
            note(
                f"Correcting {len(observations):,} observations one by one; refine=0 gives the network's draws at once."
            )
        results = []
        with progress("Correcting the draws", len(observations)) as advance, self._simulating() as run:
            for result in self._corrected(observations, prior or prior_of(self.model), run):
                results.append(result)
                advance(1)
        xs, _, fits, flags = zip(*results, strict=True)
        return np.array(xs), np.array(flags), Fit(*map(np.array, zip(*fits, strict=True)))

    def corrects(self, observations: Observations) -> bool:
        """Whether a likelihood corrects the draws. Where the network cannot answer alone, one must."""
        model, network = self.model, self.model.inverse
        beyond = {
            "noise of its own": observations.is_new,
            "repeats": observations.repeats,
            "a new prior": self.stated_prior is not None,
            "a simulator": self.simulator is not None,
            "outputs that were not measured": np.isnan(observations.y).any(),
        }
        needs = [name for name, is_asked in beyond.items() if is_asked]
        if not (isinstance(network, Posterior) or observations.has_noise or observations.is_new):
            raise InputError(f"{model.method.name} needs the measurement's noise to sample; give it, or fit with cinn.")
        if self.simulator is not None and (self.simulator.problem.noisy or not observations.has_noise):
            raise InputError("Correcting on a simulator needs the measurement's noise, and a simulator without any.")
        if not self.refine and needs:
            raise InputError(f"refine=0 gives the network's own draws, which cannot allow for {needs[0]}.")
        if self.refine and (points := (~np.isnan(observations.y)).sum(1).max()) > MOST_POINTS:
            if needs or not isinstance(network, Posterior):
                raise InputError(f"y has {points:,} points, and at most {MOST_POINTS:,} can be corrected; bin them.")
            note(f"These are the network's own draws, since at most {MOST_POINTS:,} points can be corrected.")
            return False
        wins = isinstance(network, Density) and network.is_outdone
        return bool(self.refine and (needs or observations.has_noise or wins))

    def _corrected(self, observations: Observations, prior: Prior, run: Forward | None) -> Iterator[Corrected]:
        model, learned = self.model, self._learned(observations)
        # Noise that is given now is the whole of it, and the residuals of noisy runs hold a part of that already.
        shares_noise = model.quality.is_noisy and (observations.is_new or not model.noise)
        errors = KnownErrors(model.surrogate, model.validation, shares_noise)
        correction = Correction(errors, prior, int(self.count), self.refine)
        measurements = observations.measurements(len(prior.cube))
        for rows in observations.groups:
            y = observations.y[rows]
            # Rounding lets a value that differs in its last digits keep its random numbers.
            rng = np.random.default_rng([self.seed, zlib.crc32(np.nan_to_num(y * 1024).round().astype(np.int64))])
            guesses = self._guesses(y)
            if learned is not None:
                yield correction.on_learned(learned, y, guesses, rng)
                continue
            result = correction.on_surrogate(measured := next(measurements), guesses, rng)
            yield result if run is None else correction.on_simulator(measured, result, run, self.budget, rng)

    def _learned(self, observations: Observations) -> LearnedLikelihood | None:
        network = self.model.inverse
        is_like_the_runs = not observations.is_new and self.simulator is None
        return network.best_likelihood if isinstance(network, Density) and is_like_the_runs else None

    def _guesses(self, y: Array) -> Array | None:
        """The network's draws for the mean of the repeats, if it has seen their like."""
        network = self.model.inverse
        if not isinstance(network, Posterior) or self.stated_prior is not None or np.isnan(y).all(0).any():
            return None
        return network.draw(torch.from_numpy(np.nanmean(y, 0, keepdims=True)).float(), GUESSES, seed=0)[0]

    @contextmanager
    def _simulating(self) -> Iterator[Forward | None]:
        """The simulator as a map of coordinates. Its workers stay from one round to the next."""
        if (simulator := self.simulator) is None:
            yield None
            return

        def run(x: Array) -> Array:
            values: Array = self.model.x_space.decode(x)[:, simulator.x_order].astype(simulator.problem.x_dtype)
            return self.model.y_space.encode(simulator.outputs(evaluator.run(np.arange(len(x)), values).y))

        with closing(Evaluator(simulator.problem, self.seed, self.workers, None)) as evaluator:
            yield run


def posterior_of(model: Parts) -> Posterior:
    """The model's inverse, if it is one that draws."""
    if not isinstance(model.inverse, Posterior):
        raise InputError(f"{model.method.name} has no posterior network; fit with the method cinn.")
    return model.inverse


def prior_rows(model: Parts) -> Array:
    """Coordinates of the runs that the model keeps."""
    if isinstance(model.inverse, Posterior):
        return model.inverse.prior.numpy()
    return model.support.runs.x[:PRIOR_ROWS].numpy()


def prior_of(model: Parts) -> Prior:
    """The density that the runs' x were drawn from, estimated once."""
    if model not in _priors:
        # A network fills up its rows by repeating them.
        _priors[model] = Prior.of(Cube(model.x_space), prior_rows(model)[: model.quality.runs])
    return _priors[model]


def log_density(model: Parts, x: Any, y: Any) -> Array:
    """See `Model.log_density`."""
    if not isinstance(model.inverse, Density):
        raise InputError(f"{model.method.name} has no density; fit with the method cinn or mdn.")
    space = model.x_space
    coordinates = coordinates_of(x, space, "x", model.y_names)
    observed = torch.from_numpy(coordinates_of(y, model.y_space, "y", model.x_names)).float()
    if len(observed) not in (1, len(coordinates)):
        raise InputError(f"x has {len(coordinates)} rows and y {len(observed)}; give one y, or one for each x.")
    density = model.inverse.log_density(coordinates, observed.expand(len(coordinates), -1))
    # A value off its grid, or other than a constant parameter's, cannot occur.
    allowed = np.isclose(space.encode(space.decode(coordinates)), coordinates, rtol=1e-5, atol=1e-5).all(axis=1)
    return np.where(allowed, density, -np.inf)


def _numbered(flags: Array) -> str:
    return listing(np.flatnonzero(flags) + 1)
