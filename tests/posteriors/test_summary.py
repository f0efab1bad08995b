"""Summaries and figures of draws whose shape is known, and the command line."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from backfold.data.parameter import Parameter
from backfold.posterior.draws import Draws
from backfold.posterior.modes import find_modes
from backfold.reports import calibration, corner, measurement_fit
from backfold.spaces.space import Space
from backfold.studies.diagnostics import diagnose


def draws_of(x, prior, columns):
    zeros = np.zeros(len(columns))
    return Draws(x[None], np.array([False]), prior, Space.of(tuple(columns), zeros, zeros + 1, zeros))


@pytest.mark.parametrize("count", [100, 1000, 20_000])
@pytest.mark.parametrize("shape", ["normal", "uniform", "banana", "ring", "heavy"])
def test_one_connected_cloud_is_one_mode(shape, count):
    rng = np.random.default_rng(count)
    z = rng.standard_normal((count, 4))
    ring = np.column_stack([z[:, :2] / np.hypot(*z[:, :2].T)[:, None] + 0.1 * z[:, 2:]])
    banana = np.column_stack([z[:, 0], z[:, 0] ** 2 + 0.1 * z[:, 1]])
    clouds = {"normal": z, "uniform": rng.random((count, 13)), "banana": banana, "ring": ring, "heavy": np.exp(2 * z)}
    assert len(find_modes(clouds[shape])) == 1


def test_modes_that_overlap_in_every_single_parameter():
    rng = np.random.default_rng(0)
    along, across = rng.standard_normal(3000), rng.normal(np.arange(3000) < 900, 0.05)
    modes = find_modes(np.column_stack([along + across / 2, along - across / 2]))
    assert [len(rows) for rows in modes] == [2100, 900]


def test_weights_and_the_highest_peak():
    rng = np.random.default_rng(0)
    centres, spreads = np.array([[-5.0, 0], [5, 0], [5, 6]]), np.array([[1], [0.5], [0.05]])
    which = rng.choice(3, 4000, p=[0.6, 0.3, 0.1])
    x = np.column_stack([rng.normal(centres[which], spreads[which]), rng.random(4000)])
    prior = rng.uniform([-10, -10, 0], [10, 10, 1], (2000, 3))
    summary = draws_of(x, prior, [Parameter(name, -10, 10) for name in "abc"]).summary()
    assert [mode.weight for mode in summary.modes] == pytest.approx([0.6, 0.3, 0.1], abs=0.02)
    assert [summary.map["a"], summary.map["b"]] == pytest.approx([5, 6], abs=0.05)
    assert "3 separate explanations" in str(summary) and "still as in the prior: c." in str(summary)


def test_whole_numbers_are_not_modes():
    rng = np.random.default_rng(0)
    x, prior = rng.binomial(8, 0.5, (2000, 1)).astype(float), rng.integers(0, 9, (2000, 1)).astype(float)
    summary = draws_of(x, prior, [Parameter("layers", 0, 8, step=1)]).summary()
    assert len(summary.modes) == 1 and summary.map == {"layers": 4} and summary.intervals == {"layers": (2, 6)}


def test_categories_alone():
    x, prior = (np.array([["Ag"]] * count + [["Au"]] * 100, object) for count in (25, 100))
    draws = draws_of(x, prior, [Parameter("metal", choices=("Ag", "Au"))])
    assert draws.summary().map == {"metal": "Au"} and "Ag 20%, Au 80%" in str(draws.summary())
    assert draws.intervals()["metal is Au"].tolist() == [0.8]


def test_a_large_offset_keeps_its_digits():
    x = 1e9 + np.linspace(0, 1, 1001)[:, None]
    assert "1000000000.05 to 1000000000.95" in str(draws_of(x, x, [Parameter("f", 1e9, 1e9 + 1)]).summary())


def test_a_corner_plot_zooms_to_the_draws_and_states_their_intervals():
    x = stats.norm.ppf(np.linspace(0.001, 0.999, 999))[:, None] * [0.5, 2e-7] + [231, 3e-6]
    x[:, 1] = np.random.default_rng(0).permutation(x[:, 1])
    draws = draws_of(x, np.array([[100, 0], [600, 1]]), [Parameter("d", 100, 600), Parameter("k", 0, 1)])
    first, pair, second = corner(draws, truth={"d": 235}).axes
    assert first.get_title() == "$231.00^{+0.50}_{-0.50}$"
    assert second.get_title() == r"$3.00^{+0.20}_{-0.20}\times 10^{-6}$"
    assert 228 < pair.get_xlim()[0] < 230 and 235 < pair.get_xlim()[1] < 237
    (regions,) = pair.collections
    inside = [path.contains_points(x).mean() for path in regions.get_paths()]
    assert inside[1] == pytest.approx(0.68, abs=0.03)
    assert {name: values.shape for name, values in draws.to_arviz().items()} == {"d": (1, 999), "k": (1, 999)}


def test_figures_keep_names_as_text(mixed):
    draws = mixed["mdn"].sample(["gold", 3], 200)
    figure = corner(draws, truth={"metal": "Au", "layers": 3})
    assert len(figure.axes) == 6 and figure.axes[-1].get_xlabel() == r"\$rate^{"
    curves = calibration(diagnose(mixed["mdn"], n=10, refine=0))
    assert r"\$rate^{" in [text.get_text() for text in curves.legends[0].get_texts()]
    for drawn in (figure, curves, measurement_fit(mixed["mdn"], draws)):
        drawn.savefig(io.BytesIO(), dpi=20)


def test_command_line(linear, cli, tmp_path):
    model, seen, plot = tmp_path / "m.safetensors", tmp_path / "seen.csv", tmp_path / "corner.png"
    linear["mdn"].save(model)
    code, out, err = cli("sample", model, "--observed", "v=0.5", "--observed", "u=1", "-n", 500, "--plot", plot)
    assert code == 0 and "a and b trade off" in err and plot.read_bytes().startswith(b"\x89PNG")
    np.testing.assert_allclose(pd.read_csv(io.StringIO(out))[["a", "b", "c"]], linear["mdn"].sample([1, 0.5], 500).x[0])

    seen.write_text("v;u\n0,5;1\n0;50\n")
    code, out, err = cli("sample", model, seen, "--intervals")
    table = pd.read_csv(io.StringIO(out))
    assert table.unusual.tolist() == [False, True] and "Observation 2 of 2 fits no" in err
    assert table["a median"][0] == pytest.approx((linear.gain @ [1, 0.5])[0], abs=0.15)
    assert cli("sample", model, seen, "-o", seen)[0] == 2 and seen.read_text().startswith("v;u")
