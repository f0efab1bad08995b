"""Corrected draws against posteriors that are known exactly."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import backfold as bf
from backfold.posterior.annealing import anneal
from backfold.posterior.cube import Cube
from backfold.posterior.mixture import GaussianMixture
from backfold.posterior.prior import Prior
from backfold.spaces.dataset import Declared, prepare_dataset
from backfold.studies.diagnostics import diagnose
from backfold.surrogates.validation import Validation

T = np.linspace(0, 1, 40)
BASIS = np.array([np.ones(40), T, np.sin(6 * T)])
TRUE, SD = np.array([0.2, -0.3, 0.4]), 0.02
NAMES = [f"{place:g}" for place in range(400, 800, 10)]


@pytest.fixture(scope="module")
def curve(bench):
    """A design method on 60 runs of a curve that is linear in three parameters, and on which a fourth has no effect."""
    x = np.random.default_rng(0).uniform(-1, 1, (60, 4))
    runs = pd.DataFrame(x, columns=list("abcd")), pd.DataFrame(x[:, :3] @ BASIS, columns=NAMES)
    return bench(*runs, effort=0.05, bounds={"*": (-1, 1)})["na"]


def measured(rows=None, sd=SD):
    return TRUE @ BASIS + sd * np.random.default_rng(1).standard_normal((rows, 40) if rows else 40)


def assert_normal(draws, y, covariance, basis=BASIS, prior_precision=0, prior_mean=0):
    """The first three parameters against generalised least squares."""
    weighted = basis @ np.linalg.inv(covariance)
    precision = weighted @ basis.T + np.diag(prior_precision * np.ones(3))
    mean = np.linalg.solve(precision, weighted @ y + np.multiply(prior_precision, prior_mean))
    white = (draws.x[0, :, :3] - mean) @ np.linalg.cholesky(precision)
    np.testing.assert_allclose(white.mean(0), 0, atol=0.15)
    np.testing.assert_allclose(np.cov(white.T), np.eye(3), atol=0.2)
    assert not draws.unusual[0]
    return mean


def test_any_model_samples_once_it_is_given_the_noise(curve):
    draws = curve.sample(y := measured(), 2000, noise=SD)
    mean = assert_normal(draws, y, SD**2 * np.eye(40))
    assert draws.chi2[0] == pytest.approx((((y - mean @ BASIS) / SD) ** 2).sum(), rel=0.02)
    assert draws.dof[0] == pytest.approx(37, abs=0.2) and draws.widening[0] < 1.05
    assert draws.summary().unrecovered == ["d"] and stats.kstest(draws.x[0, :, 3], "uniform", (-1, 2))[0] < 0.06


def test_error_bars_and_missing_points(curve):
    bars, seen = SD * (0.2 + 3 * T), T % 0.3 < 0.2
    y = np.where(seen, measured(sd=bars), np.nan)
    draws = curve.sample(y, 2000, noise=np.where(seen, bars, np.nan))
    assert_normal(draws, y[seen], np.diag(bars[seen] ** 2), BASIS[:, seen])
    frame = pd.DataFrame([y, bars], columns=NAMES).iloc[:, seen].iloc[:, ::-1]
    np.testing.assert_array_equal(curve.sample(frame[:1], 2000, noise=frame[1:]).x, draws.x)


def test_a_covariance_with_repeats(curve):
    covariance = SD**2 * np.exp(-abs(T - T[:, None]) / 0.2) * np.outer(1 + T, 1 + T)
    rows = np.random.default_rng(0).multivariate_normal(TRUE @ BASIS, covariance, 4, method="cholesky")
    backwards = pd.DataFrame(covariance, columns=NAMES).iloc[::-1, ::-1]
    draws = curve.sample(rows, 2000, covariance=backwards, repeats=True)
    mean = assert_normal(draws, rows.mean(0), covariance / 4)
    misses = rows - mean @ BASIS
    assert draws.chi2[0] == pytest.approx((misses @ np.linalg.inv(covariance) * misses).sum(), rel=0.02)


def test_repeats_count_by_their_error_bars(curve):
    bars = SD * np.array([[1], [1], [4]]) * np.ones(40)
    rows = measured(3, bars)
    rows[0, :20] = np.nan
    precision = np.where(np.isnan(rows), 0, bars**-2)
    draws = curve.sample(rows, 2000, noise=bars, repeats=True)
    assert_normal(draws, np.nansum(precision * rows, 0) / precision.sum(0), np.diag(1 / precision.sum(0)))
    assert curve.sample(rows + [[0], [0.1], [0]], 1, noise=bars, repeats=True).unusual[0]  # noqa: RUF005


@pytest.mark.parametrize("rows", [1, 5])
def test_an_unknown_level_of_noise(curve, rows):
    y = measured(rows, sd=0.05)
    fitted = np.linalg.lstsq(BASIS.T, y.mean(0))[0] @ BASIS
    variance = ((y - fitted) ** 2).sum() / (y.size - 5)  # of Student's t with 3 fewer degrees of freedom
    draws = curve.sample(y, 2000, noise="unknown", repeats=True)
    assert_normal(draws, y.mean(0), variance / rows * np.eye(40))
    np.testing.assert_allclose(draws.noise, np.sqrt(variance / rows), rtol=0.1)


def test_large_relative_noise_is_skewed_as_it_should_be(curve):
    draws = curve.sample({"400": 0.4}, 4000, relative_noise=0.3, prior={"a": (0, 1)})
    grid = np.linspace(1e-3, 1, 1000)
    exact = stats.norm.pdf(0.4, grid, 0.3 * grid).cumsum()
    assert stats.kstest(draws.x[0, :, 0], lambda a: np.interp(a, grid, exact / exact[-1]))[0] < 0.04


def test_a_new_prior(curve):
    draws = curve.sample(y := measured(), 2000, noise=SD, prior={"b": stats.norm(-0.29, 0.01), "d": (0.2, 0.3)})
    assert_normal(draws, y, SD**2 * np.eye(40), prior_precision=[0, 1e4, 0], prior_mean=[0, -0.29, 0])
    np.testing.assert_allclose(np.quantile(draws.x[0, :, 3], [0, 0.5, 1]), [0.2, 0.25, 0.3], atol=0.006)
    assert draws.summary().prior_intervals["d"] == pytest.approx((0.205, 0.295), abs=0.003)
    np.testing.assert_allclose(curve.sample(y, 9, noise=SD, prior={"c": 0.4}).x[..., 2], 0.4)
    assert curve.sample(y, 9, noise=SD, prior={"a": (0.5, 1)}).unusual[0]
    with pytest.warns(bf.BackfoldWarning, match="50% of the prior of d lies beyond"):
        curve.sample(y, 9, noise=SD, prior={"d": stats.norm(1, 0.1)})


@pytest.mark.parametrize(
    "fault", [SD * np.cos(14 * T) * 1.5, 8 * SD * (T == 1), 1.2 * SD * (-1) ** np.arange(40) * 1.5]
)
def test_a_misfit_is_flagged_and_nothing_is_called_unrecovered(curve, fault):
    with pytest.warns(bf.BackfoldWarning, match="No parameters explain observation 1"):
        draws = curve.sample(measured() + fault, 200, noise=SD)
    assert draws.unusual[0] and draws.summary().unrecovered == []


def test_the_command_line_takes_what_python_does(curve, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    curve.save("m")
    rows, bars = measured(2), np.tile(SD * (1 + T), (2, 1))
    for name, values in {"y": rows, "bars": bars, "covariance": np.diag(bars[0] ** 2)}.items():
        pd.DataFrame(values, columns=NAMES).to_csv(f"{name}.csv", index=False)
    priors = {"a": stats.norm(0.2, 0.1), "b": (-0.5, 0), "d": 0.5}
    for words, settings in [
        ("--errors bars.csv --prior a=0.2+-0.1 --prior b=-0.5..0 --prior d=0.5", {"noise": bars, "prior": priors}),
        ("--covariance covariance.csv", {"covariance": np.diag(bars[0] ** 2)}),
        ("--noise 0.02 --noise 1% --refine 3", {"noise": 0.02, "relative_noise": 0.01, "refine": 3}),
        ("--noise unknown --plot c.png --truth a=0.2 --fit-plot f.png", {"noise": "unknown"}),
    ]:
        code, out, err = cli("sample", "m", "y.csv", "--repeats", "-n", 100, *words.split())
        assert code == 0 and "chi-squared" in err, err
        expected = curve.sample(rows, 100, repeats=True, **settings).x[0]
        np.testing.assert_allclose(pd.read_csv(io.StringIO(out))[list("abcd")], expected, atol=1e-6)
    assert Path("c.png").exists() and Path("f.png").exists()


def ripple(x):
    return np.sin(x[..., :1] * (2 + 9 * T)) * np.exp(-x[..., 1:] * 3 * T) + np.abs(x[..., :1] - 2 * T) / 3


@pytest.fixture(scope="module")
def poor(bench):
    """A model whose error is well above the noise of 0.001."""
    x = np.random.default_rng(0).uniform(0.5, 1.5, (24, 2))
    return bench(x, ripple(x), effort=0.05, noise=0.001, bounds={"*": (0.5, 1.5)})["mdn"]


def test_a_poor_model_gives_wider_draws_that_hold_the_truth_and_says_so(poor):
    rng = np.random.default_rng(1)
    x = rng.uniform(0.6, 1.4, (40, 2))
    with pytest.warns(bf.BackfoldWarning, match="own error makes the draws"):
        draws = poor.sample(rng.normal(ripple(x), 0.001), 200)
    low, high = np.quantile(draws.x, [0.05, 0.95], axis=1)
    assert ((low < x) & (x < high)).mean() > 0.75 and np.median(draws.widening) > 1.5
    assert "times wider" in str(draws.summary(int((draws.widening * ~draws.unusual).argmax())))
    assert np.median(high - low) < 0.1


@pytest.mark.parametrize("noise", [0.001, "unknown"])
def test_the_simulator_makes_a_poor_model_exact_within_its_budget(poor, noise):
    calls, truth = [], np.array([0.93, 1.21])
    y = np.random.default_rng(2).normal(ripple(truth), 0.001)
    draws = poor.sample(
        y, noise=noise, simulator=lambda x: calls.append(x) or ripple(np.asarray(x)), budget=900, workers=0
    )
    grid = truth + np.stack(np.meshgrid(*np.linspace(-1, 1, 101) * np.array([[0.002], [0.01]])), -1).reshape(-1, 2)
    squares = ((ripple(grid) - y) ** 2).sum(1)
    weights = (squares / squares.min()) ** -20 if noise == "unknown" else np.exp(-squares / 2e-6)
    mean, spread = np.average(grid, 0, weights), np.sqrt(np.cov(grid.T, aweights=weights).diagonal())
    np.testing.assert_allclose((draws.x[0].mean(0) - mean) / spread, 0, atol=0.2)
    np.testing.assert_allclose(draws.x[0].std(0), spread, rtol=0.12)
    assert len(calls) <= 900 and draws.effective[0] > 300 and not draws.unusual[0]


def test_a_network_on_a_small_table_learns_from_generated_runs(poor):
    found = diagnose(poor, x := np.random.default_rng(3).uniform(0.6, 1.4, (100, 2)), ripple(x), n=50, refine=0)
    assert found.widths[0] < 0.1 * found.prior_widths[0] and found.coverage[:, 90].mean() > 0.75


def test_explanations_are_weighed_by_their_widths(bench):
    x = np.linspace(-1, 1, 80)[:, None]
    runs = bench(x, (x + 0.5) * (x - 0.5) * np.exp(x * np.log(3)), effort=0.05)  # slopes 1 to 3 at its two zeros
    draws = runs["na"].sample(0, 2000, noise=0.001)
    modes = draws.summary().modes
    assert [mode.x["x1"] for mode in modes] == pytest.approx([-0.5, 0.5], abs=0.005)
    assert modes[0].weight == pytest.approx(0.75, abs=0.04)


@pytest.mark.parametrize("periodic", [None, {"phase": 360}])
def test_a_phase_at_the_seam(bench, periodic):
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"phase": rng.uniform(0, 360, 120), "amp": rng.uniform(0.5, 1.5, 120)})
    z = x.amp * np.exp(1j * np.radians(x.phase))
    y = pd.DataFrame({"I": z.to_numpy().real, "Q": z.to_numpy().imag})
    model = bench(x, y, effort=0.05, noise=0.05, bounds={"phase": (0, 360)}, periodic=periodic)["mdn"]
    draws = model.sample({"I": 1, "Q": 0}, 2000)
    phase, end = draws.x[0, :, 0], 1.645 * np.degrees(0.05)
    assert phase.min() >= 0 and phase.max() <= 360
    np.testing.assert_allclose(np.quantile((phase + 180) % 360 - 180, [0.05, 0.95]), [-end, end], atol=0.8)
    if periodic:
        summary, table = draws.summary(), draws.intervals()
        assert len(summary.modes) == 1 and np.ptp(summary.intervals["phase"]) == pytest.approx(2 * end, abs=1)
        assert (table["phase high"] - table["phase low"]).item() == pytest.approx(2 * end, abs=1)
        across = model.sample({"I": 1, "Q": 0}, 500, prior={"phase": (-2, 1)}).x[0, :, 0]
        assert ((across >= 358) | (across <= 1)).all() and 0.55 < (across > 180).mean() < 0.75
        bf.reports.corner(draws, truth=[359, 1]).savefig(io.BytesIO(), dpi=20)


def test_grids_and_categories(mixed):
    model, seen = mixed["mdn"], {"colour": "grey", "mass": 2.48}
    draws = model.sample(seen, 2000, prior={"metal": {"Ag": 3, "Au": 1, "$x_": 1}, "layers": (3, 5)}).to_frame()
    assert (draws.metal == "Ag").mean() == pytest.approx(0.75, abs=0.08) and (draws.layers == 3).mean() > 0.97
    draws = model.sample({"mass": 2.0}, 2000, noise=1).to_frame()
    exact = stats.norm.pdf(np.arange(1, 6), 2)
    np.testing.assert_allclose(np.bincount(draws.layers.astype(int))[1:] / 2000, exact / exact.sum(), atol=0.05)


@pytest.fixture(scope="module")
def counting(bench):
    """A count, and two readings that share their noise."""
    rng = np.random.default_rng(0)
    x, shared = rng.uniform([1, -1], [20, 1], (5000, 2)), rng.normal(0, 0.1, 5000)
    y = np.column_stack([rng.poisson(x[:, 0]), x[:, 1] + shared, shared + rng.normal(0, 0.03, 5000)])
    return bench(x, y, effort=0.2)[bf.MDN(components=1, width=2, depth=1)]


def test_a_learned_likelihood_corrects_a_weak_network_and_takes_gaps_and_repeats(counting, tmp_path):
    counting.save(tmp_path / "m")
    model = bf.load(tmp_path / "m")
    assert model.inverse.is_outdone and model.inverse.best_likelihood is not None
    for rows, rate, place, spread in [
        ([[8, 0.3, 0.1]], stats.gamma(9), 0.208, 0.0287),
        ([[8, 0.3, np.nan]], stats.gamma(9), 0.3, 0.1),
        ([[8, 0.3, np.nan], [5, 0.1, np.nan], [9, np.nan, np.nan]], stats.gamma(23, scale=1 / 3), 0.2, 0.0707),
    ]:
        draws = model.sample(rows, 2000, repeats=True)
        np.testing.assert_allclose((draws.x[0].mean(0) - [rate.mean(), place]) / [rate.std(), spread], 0, atol=0.5)
        np.testing.assert_allclose(draws.x[0].std(0), [rate.std(), spread], rtol=0.25)
        assert not draws.unusual[0]
    assert model.sample([8, 0.3, 0.9], 9).unusual[0]


def test_a_likelihood_that_lost_leaves_the_draws_alone(counting):
    loser = replace(counting, inverse=type(counting.inverse)(counting.method, counting.x_space, counting.y_space))
    loser.inverse.requires_grad_(False).load_state_dict(counting.inverse.state_dict())
    loser.inverse.gains[:] = -0.1
    np.testing.assert_array_equal(loser.sample([8, 0.3, 0.1], 9).x, counting.sample([8, 0.3, 0.1], 9, refine=0).x)


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("model/format-*/*.safetensors")), ids=str)
def test_stored_models_of_any_format_sample(path):
    model = bf.load(path)
    y = model.predict(model.x_space.decode(model.held_out.x[:1].numpy()))
    draws = model.sample(y, 100, noise=0.05)
    assert not draws.unusual[0] and np.isfinite(draws.chi2).all()


def test_the_prior_is_the_distribution_of_the_runs():
    def draw(rng):
        z = rng.standard_normal((2000, 2))
        return np.column_stack([np.exp(z[:, 0] / 2), z @ [0.8, 0.6], rng.random(2000), rng.binomial(3, 0.2, 2000)])

    x = draw(np.random.default_rng(0))
    data = prepare_dataset(x, x.sum(1), Declared(), 0)
    drawn = data.x_space.decode(Prior.of(Cube(data.x_space), data.x).draw(20_000, np.random.default_rng(1)))
    assert max(stats.ks_2samp(*pair, method="asymp")[0] for pair in zip(drawn.T, x.T, strict=True)) < 0.03
    np.testing.assert_allclose(np.corrcoef(drawn.T), np.corrcoef(x.T), atol=0.05)


def test_annealing_weighs_narrow_modes_from_a_broad_start():
    target = GaussianMixture(
        np.array([0.7, 0.3]), np.array([[1.0, 1, 0], [-1, 0, 1]]), np.array([1e-4 * np.eye(3), 2e-4 * np.eye(3)])
    )
    flat, start = lambda z: np.zeros(len(z)), GaussianMixture.standard(3)
    z, effective = anneal(target.log_density, flat, start, 2000, 20, np.random.default_rng(0))
    assert (z[:, 0] > 0).mean() == pytest.approx(0.7, abs=0.05) and effective > 1000
    np.testing.assert_allclose(z[z[:, 0] > 0].std(0), 0.01, rtol=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_annealing_fills_the_far_side_of_a_thin_curved_sheet(seed):
    def on_a_sphere(z):
        return -(((np.linalg.norm(z, axis=1) - 1.5) / 0.002) ** 2) / 2

    prior = GaussianMixture.standard(3)
    near_side = GaussianMixture(np.ones(1), np.array([[1.3, 0, 0]]), np.eye(3)[None] / 8)
    start = GaussianMixture.join((0.9, near_side), (0.1, prior))
    z, _ = anneal(on_a_sphere, prior.log_density, start, 1000, 20, np.random.default_rng(seed))
    assert (z[:, 0] < 0).mean() == pytest.approx(0.5, abs=0.1)
    with pytest.warns(bf.BackfoldWarning, match="thin curved sheet.*raise refine"):
        anneal(on_a_sphere, prior.log_density, start, 500, 2, np.random.default_rng(seed))


def test_draws_keep_the_sum_of_a_recipe(bench):
    x = pd.DataFrame(np.random.default_rng(0).dirichlet(np.ones(3), 500), columns=list("abc"))
    model = bench(x, x.c.to_numpy(), effort=0.03, noise=0.05, bounds={"*": (0, 1)})["mdn"]
    for refine in 0, 20:
        draws = model.sample(0.0, 2000, refine=refine)
        assert draws.x.min() >= 0 and abs(draws.x.sum(-1) - 1).max() < 1e-6
    a, _, c = draws.x[0].T
    assert stats.kstest(c, stats.halfnorm(0, 0.05).cdf)[0] < 0.15 and a.std() == pytest.approx(0.28, abs=0.06)
    assert not draws.unusual[0] and model.sample(-0.3, 9).unusual[0]
    with pytest.raises(bf.InputError, match="follows from other parameters"):
        model.sample(0.1, prior={"c": (0, 0.5)})


def test_an_additive_that_many_runs_lack_can_be_absent(bench):
    x = np.random.default_rng(0).random((200, 2))
    x[:100, 0] = 0
    model = bench(x, x @ [[1, 0], [0, 1]], effort=0.05)["na"]
    absent, present = model.sample([[0, 0.5], [0.5, 0.5]], 2000, noise=0.1).x[..., 0]
    # Half of the prior lies on 0, against the other half times the likelihood's integral of 0.125.
    assert (absent == 0).mean() == pytest.approx(1 / 1.125, abs=0.05) and (present > 0).all()


def test_errors_that_lie_where_a_moving_peak_is_steep_widen_its_place():
    """A stand-in puts each peak 0.02 off, either way, and knows that its errors lie beside the peak."""
    rng, grid = np.random.default_rng(0), np.linspace(-1, 1, 100)

    def peak(x):
        return np.exp(-np.square((grid - x) / 0.05))

    x = rng.uniform(-0.8, 0.8, (300, 1))
    model = bf.fit(x, peak(x), "na", effort=0.02, surrogate="network")
    surrogate, scale = model.surrogate, model.y_space.slope(np.zeros(100))

    def scaled(places):
        return torch.from_numpy(model.y_space.encode(peak(places))).float()

    def places(features):
        return model.x_space.unscaled(features.double().numpy())

    def variance(features):
        return torch.from_numpy((0.2 * peak(places(features)) ** 0.5 / scale + 1e-3) ** 2).float()

    def linearise(features):
        ahead, behind = (scaled(places(features + step)) for step in (1e-3, -1e-3))
        return scaled(places(features)), ((ahead - behind) / 2e-3)[:, None]

    surrogate._mean, surrogate._linearise = lambda features: scaled(places(features)), linearise
    surrogate._variance, surrogate.calibration = variance, torch.ones(100)
    coordinates = torch.from_numpy(model.x_space.encode(x)).float()
    validation = Validation(
        coordinates, scaled(x + rng.choice([-0.02, 0.02], x.shape)), scaled(x), variance(coordinates)
    )
    draws = replace(model, validation=validation).sample(peak(0.12), noise=0.002)
    assert 0.005 < draws.x.std() < 0.05  # the noise alone would leave 0.00005
