"""From one measurement and a network's guesses to draws from its posterior."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.posterior.annealing import anneal, resample
from backfold.posterior.goodness import LIMIT, Fit, excess, misfit
from backfold.posterior.importance import importance_sample
from backfold.posterior.learned import LearnedLikelihood
from backfold.posterior.least_squares import distinct, laplace, least_squares, proposal_about
from backfold.posterior.likelihood import NormalLikelihood
from backfold.posterior.measurement import Measurement
from backfold.posterior.mixture import GaussianMixture, effective_count
from backfold.posterior.model_error import KnownErrors
from backfold.posterior.prior import Prior

Forward = Callable[[Array], Array]
FEWEST_PARTICLES = 500
POOL, STARTS, GUESSES, STEPS = 2048, 32, 16, 20
THOROUGH = 6  # times as many starts are tried before a measurement is called unusual
MOST_FITS = 32
SIMULATED_STARTS, SIMULATED_STEPS = 4, 5
MUCH_WIDER = 2.0
HOPELESS = 10


class Corrected(NamedTuple):
    """Coordinates (draws, x width), the prior that suits them, and how well they fit."""

    x: Array
    prior: Prior
    fit: Fit
    unusual: bool


@dataclass(frozen=True)
class Correction:
    """`count` draws for a measurement, with at most `moves` Metropolis steps in each stage."""

    errors: KnownErrors
    prior: Prior
    count: int
    moves: int

    def on_surrogate(self, measured: Measurement, guesses: Array | None, rng: np.random.Generator) -> Corrected:
        """Least squares finds the explanations, and annealing weighs them and fills them in."""
        found = self._on_surrogate(measured, guesses, 1, rng)
        return self._on_surrogate(measured, guesses, THOROUGH, rng) if found.unusual else found

    def on_simulator(
        self,
        measured: Measurement,
        first: Corrected,
        run: Forward,
        budget: int,
        rng: np.random.Generator,
    ) -> Corrected:
        """The forward model's draws, corrected with at most `budget` rows of `run`, which maps coordinates."""
        prior, tried, outputs = first.prior, list[Array](), list[Array]()

        def simulate(z: Array) -> Array:
            tried.append(z)
            outputs.append(run(prior.coordinates(z)))
            return outputs[-1]

        def nearest() -> Array:
            y = np.concatenate(outputs)
            return y[likelihood(y).argmax()]

        z = prior.latent(first.x, rng)
        rough = GaussianMixture.fit(z, rng)
        parts = [(0.3, rough.widened(1.2)), (0.05, rough.widened(3))]
        likelihood = NormalLikelihood(measured, np.nan_to_num(measured.space.scaled(first.fit.best)))
        if starts := min(budget // 3 // ((SIMULATED_STEPS + 1) * (z.shape[1] + 1) + 1), SIMULATED_STARTS):
            scales = likelihood.scales(measured.space.scaled(first.fit.best)[None])
            fits, curvature = least_squares(
                lambda z: likelihood.residuals(simulate(z), scales), _apart(z, starts), prior.spacing, SIMULATED_STEPS
            )
            if np.isfinite(heights := likelihood(simulate(fits)) + prior.log_density(fits)).any():
                before, likelihood = likelihood.measurement, NormalLikelihood(measured, nearest())
                sharper = (before.deviation(before.values) / likelihood.measurement.deviation(before.values)).mean()
                parts.append((0.65, laplace(fits, curvature * sharper**2, heights)))
        points, weights = importance_sample(
            lambda z: likelihood(simulate(z)) + prior.log_density(z),
            GaussianMixture.join(*parts),
            budget - sum(map(len, tried)),
            rng,
        )
        if not weights.any():
            raise InputError("The simulator failed wherever the forward model's draws lie; run it there by hand.")
        x = prior.coordinates(points[resample(weights, self.count, rng)])
        effective = min(effective_count(weights), self.count)
        return _judged(x, prior, likelihood, nearest(), _determined(prior.latent(x, rng)), 1.0, effective)

    def on_learned(
        self, learned: LearnedLikelihood, rows: Array, guesses: Array | None, rng: np.random.Generator
    ) -> Corrected:
        """For repeats (rows, y width) in coordinates, whose noise is like the runs'."""
        prior, space = self.prior if guesses is None else self.prior.turned_away(guesses), learned.y_space
        parts = [(0.1, prior.proposal)]
        if guesses is not None:
            parts.append((0.9, GaussianMixture.fit(prior.latent(guesses, rng), rng).widened(1.1)))
        observed = torch.from_numpy(rows)

        def log_likelihood(z: Array) -> Array:
            return learned(torch.from_numpy(prior.coordinates(z)).float(), observed).double().numpy()

        z, effective = self._anneal(log_likelihood, prior, parts, rng)
        best = torch.from_numpy(prior.coordinates(z[log_likelihood(z).argmax(), None])).float()
        residuals = learned.standardised(best, observed).double().numpy()
        chi2, dof = float(residuals @ residuals), len(residuals) - _determined(z)
        unusual, numbers = not misfit(residuals, dof) < LIMIT, np.ma.masked_invalid(space.unscaled(rows))
        y, variance = (part(best)[0].numpy() for part in (self.errors.surrogate, self.errors.surrogate.variance))
        noise = np.sqrt(variance / numbers.count(0).clip(1)) * space.slope(y)
        fit = Fit(numbers.mean(0).filled(np.nan), noise, space.unscaled(y), chi2, dof, 1.0, not unusual, effective)
        return Corrected(prior.coordinates(z[: self.count]), prior, fit, unusual)

    def predict(self, x: Array, rough: bool = False) -> Array:
        return self.errors.surrogate(torch.from_numpy(x).float(), rough).double().numpy()

    def _on_surrogate(
        self, measured: Measurement, guesses: Array | None, breadth: int, rng: np.random.Generator
    ) -> Corrected:
        # The fits shape the likelihood, which must not depend on the seed.
        x, misfits = self._search(measured, guesses, breadth, np.random.default_rng(0))
        likely = x[misfits <= 1.5 * misfits[0] + 10]
        error, y = self.errors.near(likely), self.predict(likely)
        prior, likelihood = self.prior.turned_away(likely), NormalLikelihood(measured, y[0], error)
        scales = likelihood.scales(y)

        def predict(z: Array) -> Array:
            return self.predict(prior.coordinates(z))

        def residuals(z: Array) -> Array:
            return likelihood.residuals(predict(z), scales)

        starts = prior.latent(x[misfits <= 4 * misfits[0] + 25][:MOST_FITS], rng)
        fits, curvature = least_squares(residuals, starts, prior.spacing, STEPS)
        peak = (heights := likelihood(predict(fits))).max()

        def refit(starts: Array, stiffness: float) -> tuple[Array, Array]:
            return least_squares(residuals, starts, prior.spacing, STEPS // 2, stiffness)

        def log_likelihood(z: Array) -> Array:
            return likelihood.tempering(likelihood(predict(z)), peak)

        fitted = proposal_about(fits, curvature, refit, log_likelihood, prior.log_density, rng)
        parts = [(0.75, fitted), (0.1, fitted.widened(2.5)), (0.08, prior.proposal)]
        if guesses is not None:
            parts.append((0.07, GaussianMixture.fit(prior.latent(guesses, rng), rng)))
        # A measurement that is far from any fit gives a needle that is slow to sample, and not worth it.
        residual = likelihood.standardised(predict(fits[heights.argmax(), None])[0])
        effort = self if misfit(residual, measured.count) < HOPELESS * likelihood.limit else replace(self, moves=1)
        z, effective = effort._anneal(log_likelihood, prior, parts, rng)

        some = z[: FEWEST_PARTICLES // 4]
        best = some[likelihood(predict(some)).argmax(), None]
        best = least_squares(lambda z: np.hstack([residuals(z), prior.walls(z)]), best, prior.spacing, 5)[0]
        (curvature,) = least_squares(residuals, best, prior.spacing, 0)[1]
        y = predict(best)
        # Outputs without noise, such as labels, would be infinitely precise, so they keep the model's error.
        is_exact, used = measured.deviation(measured.values) == 0, likelihood.measurement
        own = np.sqrt(error.variance[measured.seen]) * measured.slope(y[0])
        alone = NormalLikelihood(replace(used, absolute=np.where(is_exact, own, used.absolute)), y[0])
        unit = alone.scales(y)
        (sharpest,) = least_squares(lambda z: alone.residuals(predict(z), unit), best, prior.spacing, 0)[1]
        spread = np.linalg.inv(curvature).diagonal()
        widening = float(np.sqrt(spread / np.linalg.inv(sharpest).diagonal()).max())
        widening = 1.0 if is_exact.all() else widening
        x = prior.coordinates(z[: self.count])
        return _judged(x, prior, likelihood, y[0], float((1 - spread).sum()), widening, effective)

    def _search(
        self, measured: Measurement, guesses: Array | None, breadth: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Distinct fits from the guesses and from the best of many prior draws, best first, with their misfits.

        This ignores all correlations, since a plain misfit has the widest basins.
        """
        prior, seen, observed = self.prior, measured.seen, measured.coordinates
        typical = self.errors.validation.variance.median(0).values.numpy()[seen]
        scales = 1 / np.sqrt((measured.deviation(measured.values) / measured.slope(observed)) ** 2 + typical + 1e-12)

        def residuals(z: Array, rough: bool = False) -> Array:
            return (self.predict(prior.coordinates(z), rough) - observed)[:, seen] * scales

        def best_of(z: Array, count: int) -> Array:
            return z[(residuals(z, rough=True) ** 2).sum(1).argsort()[: breadth * count]]

        starts = [best_of(prior.proposal.draw(breadth * POOL, rng), STARTS)]
        if guesses is not None:
            starts.append(prior.latent(guesses[: breadth * GUESSES], rng))
        z, curvature = least_squares(residuals, np.concatenate(starts), prior.spacing, STEPS)
        misfits = (residuals(z) ** 2).sum(1)
        if not measured.is_level_known:
            misfits *= len(scales) / (misfits.min() + 1e-30)
        kept = distinct(z, curvature, misfits)
        return prior.coordinates(z[kept]), misfits[kept]

    def _anneal(
        self,
        log_likelihood: Callable[[Array], Array],
        prior: Prior,
        parts: list[tuple[float, GaussianMixture]],
        rng: np.random.Generator,
    ) -> tuple[Array, float]:
        count, proposal = max(self.count, FEWEST_PARTICLES), GaussianMixture.join(*parts)
        return anneal(log_likelihood, prior.log_density, proposal, count, self.moves, rng)


def _judged(
    x: Array, prior: Prior, likelihood: NormalLikelihood, y: Array, determined: float, widening: float, effective: float
) -> Corrected:
    """The draws with the verdict on their best y; the measurement has `determined` that many parameters."""
    measured, residuals = likelihood.measurement, likelihood.standardised(y)
    chi2, dof = float(residuals @ residuals + measured.scatter), measured.count + measured.repeated - determined
    is_repeatable = excess(measured.scatter, measured.repeated) < LIMIT
    unusual = not (is_repeatable and misfit(residuals, measured.count - determined) < likelihood.limit)
    observed, noise = map(measured.spread_out, (measured.values, measured.deviation(measured.numbers(y))))
    is_close = not unusual and widening < MUCH_WIDER
    fit = Fit(observed, noise, measured.space.unscaled(y), chi2, dof, widening, is_close, effective)
    return Corrected(x, prior, fit, unusual)


def _determined(z: Array) -> float:
    """About how many parameters the measurement has fixed, from how far their draws have shrunk."""
    return float((1 - np.linalg.eigvalsh(np.atleast_2d(np.cov(z.T, ddof=0)))).clip(0).sum())


def _apart(z: Array, count: int) -> Array:
    """Rows that lie far from each other, so that each explanation gets one."""
    chosen = [z[0]]
    while len(chosen) < count:
        chosen.append(z[np.min([((z - row) ** 2).sum(1) for row in chosen], axis=0).argmax()])
    return np.array(chosen)
