"""Posteriors against exact ones."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from backfold import InputError
from backfold.studies.abc import rejection_abc
from backfold.studies.diagnostics import diagnose

OBSERVED = np.array([[1.0, 0.5], [-1.5, -1.0], [0.0, 0.3]])
exact_density = pytest.mark.parametrize("method", ["cinn", "mdn"])


def test_linear_gaussian_mean_and_covariance(linear, method):
    tolerance = 0.08 if method in ("cinn", "mdn") else 0.2
    draws = linear[method].sample(OBSERVED, 10_000, refine=0).x
    np.testing.assert_allclose(draws.mean(1), OBSERVED @ linear.gain.T, atol=1.5 * tolerance)
    # The observations share one covariance.
    covariance = np.mean([np.cov(each.T) for each in draws], axis=0)
    np.testing.assert_allclose(covariance, linear.covariance, atol=0.8 * tolerance, rtol=0.8 * tolerance)


@exact_density
def test_linear_gaussian_density(linear, method):
    exact = stats.multivariate_normal(linear.gain @ OBSERVED[0], linear.covariance)
    x = exact.rvs(1000, random_state=0).clip(-3.3, 3.3)
    gap = exact.logpdf(x) - linear[method].log_density(x, OBSERVED[0])
    assert -0.02 < gap.mean() < 0.05  # a Kullback-Leibler divergence, so a density that is too high fails too
    assert linear[method].log_density([9.0, 0, 0], OBSERVED[0]) == -np.inf


@exact_density
def test_density_over_categories_grids_and_a_log_scale_sums_to_the_draws_shares(mixed, method):
    model, seen = mixed[method], {"colour": "grey", "mass": 2.5}
    edges = np.geomspace(mixed.x["$rate^{"].min(), mixed.x["$rate^{"].max(), 21)
    levels = [["Ag", "Au", "$x_"], range(1, 6), np.sqrt(edges[1:] * edges[:-1]), [0.3]]
    grid = pd.MultiIndex.from_product(levels, names=model.x_names).to_frame(index=False)
    mass = np.exp(model.log_density(grid, seen)).reshape(3, 5, -1) @ np.diff(edges)
    draws = model.sample(seen, 4000, refine=0).to_frame()
    shares = [[((draws.metal == metal) & (draws.layers == count)).mean() for count in levels[1]] for metal in levels[0]]
    np.testing.assert_allclose(mass, shares, atol=0.04)
    impossible = [["Ag", 2.5, 0.1, 0.3], ["Ag", 2, 0.1, 0.4], ["Ag", 6, 0.1, 0.3]]
    assert (model.log_density(impossible, seen) == -np.inf).all()


def test_summary_of_the_linear_gaussian(linear):
    summary = linear["cinn"].sample(OBSERVED[0], 4000).summary()
    mean, spread = linear.gain @ OBSERVED[0], np.sqrt(np.diag(linear.covariance))
    assert len(summary.modes) == 1 and summary.unrecovered == ["c"]
    np.testing.assert_allclose(list(summary.map.values()), mean, atol=0.5)
    np.testing.assert_allclose(summary.intervals["a"], mean[0] + 1.645 * spread[0] * np.array([-1, 1]), atol=0.15)
    assert summary.correlations == [("a", "b", pytest.approx(linear.covariance[0, 1] / spread[:2].prod(), abs=0.06))]


def test_diagnostics_pass_a_right_model_and_catch_understated_noise(linear):
    model = linear["cinn"]
    found = diagnose(model, n=50, refine=0)
    assert found.calibration_error < 0.03
    np.testing.assert_allclose(found.widths, 2 * np.sqrt(np.diag(linear.covariance)), rtol=0.12)
    np.testing.assert_allclose(found.prior_widths, 2, rtol=0.1)
    # An exact draw misses the observation as the truth does: by the noise.
    assert found.resimulation_error == pytest.approx(np.mean(linear.noise**2), rel=0.25)

    x = np.random.default_rng(1).standard_normal((500, 3))
    y = np.random.default_rng(2).normal(x @ linear.matrix.T, 3 * linear.noise)
    noisy = diagnose(model, x, y, n=50, refine=0, simulator=partial(np.dot, linear.matrix))
    assert (noisy.coverage[0] - noisy.levels)[67] < -0.15 and noisy.calibration_errors[2] < 0.06
    assert noisy.resimulation_error > 2 * found.resimulation_error and "simulator" in str(noisy)
    with pytest.raises(InputError, match="both x and y"):
        diagnose(model, x)


def test_diagnostics_on_grids_and_categories(mixed):
    found = diagnose(mixed["mdn"], n=50, refine=0)
    assert found.names == ("metal", "layers", "$rate^{") and found.calibration_error < 0.05


def test_rejection_abc(linear):
    rng = np.random.default_rng(3)
    x = rng.standard_normal((100_000, 3))
    y = rng.normal(x @ linear.matrix.T, linear.noise)
    draws = rejection_abc(x, y, [OBSERVED[0], [30, 0]], n=1000)
    np.testing.assert_allclose(draws.x[0].mean(0), linear.gain @ OBSERVED[0], atol=0.08)
    np.testing.assert_allclose(np.cov(draws.x[0].T), linear.covariance, atol=0.1)
    assert draws.unusual.tolist() == [False, True]
    with pytest.raises(InputError, match="rejects too few"):
        rejection_abc(x[:100], y[:100], OBSERVED)
