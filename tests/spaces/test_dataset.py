import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backfold.data.parameter import Parameter
from backfold.errors import InputError
from backfold.notes import BackfoldWarning
from backfold.search.formulas import Language
from backfold.search.targets import read_targets
from backfold.spaces.dataset import Declared, prepare_dataset
from backfold.spaces.parameter_survey import row_ranks
from backfold.spaces.screening import wild_cells

rng = np.random.default_rng(0)
X = rng.random((400, 2))
GRID = np.linspace(0, 1, 60)
PEAKS = (1 + X[:, 1:]) * np.exp(-(((GRID - 0.4 - 0.2 * X[:, :1]) / 0.05) ** 2))


def prepared(x, y, **declared):
    return prepare_dataset(x, y, Declared(**declared), seed=0)


@pytest.mark.parametrize("spectrum", [PEAKS, PEAKS.round(4), PEAKS + 1e-3 * rng.standard_normal(PEAKS.shape)])
def test_a_spectrum_shares_one_linear_scale_and_keeps_its_tails(spectrum):
    data = prepared(X, spectrum)
    assert len(set(data.y_space.scale)) == 1
    assert not data.y_space.knee.any()
    assert not np.isnan(data.y).any()


@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_a_second_quantity_beside_a_spectrum_has_its_own_scale(unit):
    wave = np.sin(3 * GRID + 6 * X[:, :1])
    data = prepared(X, np.column_stack([wave, unit * X[:, 1]]))
    assert len(set(data.y_space.scale[:-1])) == 1
    assert data.y[data.held_out :, -1].std() == pytest.approx(1, abs=1e-3)


def test_many_correlated_columns_in_their_own_units_are_no_spectrum():
    y = (X[:, :1] + 0.2 * rng.random((400, 20))) * 10 ** rng.uniform(-6, 6, 20)
    data = prepared(X, y)
    np.testing.assert_allclose(data.y[data.held_out :].std(axis=0), 1, rtol=1e-3)


@given(st.lists(st.integers(-15, 15), min_size=5, max_size=5), st.permutations(range(3)))
def test_units_and_column_order_do_not_change_the_coordinates(powers, order):
    y = np.column_stack([X.sum(axis=1), np.exp(12 * X[:, 0]), X[:, 1] - 0.5])
    units = 10.0 ** np.array(powers)
    plain, other = prepared(X, y), prepared(X * units[:2], (y * units[2:])[:, order])
    np.testing.assert_allclose(other.x, plain.x, atol=1e-6)
    np.testing.assert_allclose(other.y, plain.y[:, order], atol=1e-6)


def test_held_out_rows_do_not_reach_the_scaling():
    y = X @ [[1.0], [2.0]]
    first = prepared(X, y)
    held = np.isclose(X[:, :1], first.x_space.decode(first.x[: first.held_out])[:, 0], atol=1e-6, rtol=0).any(axis=1)
    assert held.sum() == first.held_out == 80
    second = prepared(X, y + 3 * held[:, None])
    assert second.y_space.describe() == first.y_space.describe()


def test_repeats_of_a_run_stay_on_one_side_of_the_split():
    data = prepared(X.repeat(3, axis=0), X.repeat(3, axis=0))
    assert not set(data.x[: data.held_out, 0]) & set(data.x[data.held_out :, 0])


def test_wild_values_are_found_and_long_tails_are_not():
    values = np.column_stack([X[:, 0], X[:, 1], np.exp(20 * X[:, 0]), rng.standard_cauchy(400)])
    values[5, 0], values[:90, 1] = 1e30, -9999
    assert [(column, rows.tolist()) for column, rows in wild_cells(values)] == [(0, [5]), (1, list(range(90)))]


def test_masked_cells_are_blank():
    assert np.isnan(prepared(X, np.ma.masked_array(X, mask=[[0, 1]] * 7 + [[0, 0]] * 393)).y).sum() == 7


def test_what_was_set_aside_is_reported(capsys):
    x, y = pd.DataFrame({"a": X[:, 0], "b": 0.5}), pd.DataFrame({"p": X[:, 0], "q": X[:, 1]})
    y.loc[:9], y.loc[20:24, "p"], y.loc[30, "q"] = np.nan, np.nan, 1e30
    with pytest.warns(BackfoldWarning, match=r"in q, such as 1e\+30 in run 31"):
        assert len(prepared(x, y).x) == 390
    notes = capsys.readouterr().err
    for expected in "Left out 10 of 400", "6 output cells", "every run: b":
        assert expected in notes


def test_grids_and_scales_follow_the_runs():
    x = pd.DataFrame(
        {
            "layers": rng.integers(1, 6, 400),
            "thickness": 5e-9 * rng.integers(4, 20, 400),
            "gap": rng.integers(100, 400, 400),
            "doping": 10 ** rng.uniform(15, 19, 400),
        }
    )
    layers, thickness, gap, doping = prepared(x, X).x_space.columns
    assert (layers.step, thickness.step, gap.step, gap.log, doping.log) == (1, 5e-9, None, False, True)
    assert prepared(x, X, steps={"gap": 1, "layers": 0}).x_space.stepped.tolist() == [False, True, True, False]


def test_a_sweep_does_not_confine_designs_to_its_points():
    x = np.stack(np.meshgrid(np.arange(100, 200, 10), np.arange(1, 5), np.linspace(0, 1, 6)), -1).reshape(-1, 3)
    assert [column.step for column in prepared(x, x.sum(axis=1)).x_space.columns] == [None, 1, None]


def test_a_count_stays_whole_in_a_table_too_small_to_show_its_spacing():
    fins, nanometres = np.arange(20) % 8 + 1, np.arange(20) % 17 * 13
    x = np.column_stack([fins, fins + 0.5, nanometres, X[:20, 0]])
    assert [column.step for column in prepared(x, X[:20]).x_space.columns] == [1, None, None, None]


def test_a_declared_grid_holds_round_numbers():
    assert prepared(31 + 40 * X, X, steps={"x1": 5}).x_space.columns[0].low == 35
    assert Parameter("t", 30, 70, step=0.1).snap(np.array([30.29, 99])).tolist() == [30.3, 70]


def test_targets_on_another_grid_are_interpolated_and_bands_spread(capsys):
    data = prepared(X, pd.DataFrame(X[:, :1] + np.arange(6), columns=range(400, 460, 10)))
    language, grid = Language(data.x_space, data.y_space), np.arange(425, 404, -4)
    targets = read_targets(pd.DataFrame([(grid - 395) / 10], columns=grid), language)
    np.testing.assert_allclose(targets.low, [[np.nan, 1.5, 2.5, np.nan, np.nan, np.nan]])
    assert "Interpolated" in capsys.readouterr().err
    band = read_targets({"415:440": ">=0.9", "400": 0.1}, language)
    np.testing.assert_equal(band.low.astype(float), [[0.1, np.nan, 0.9, 0.9, 0.9, np.nan]])
    np.testing.assert_equal(band.high.astype(float), [[0.1, *[np.nan] * 5]])
    with pytest.raises(InputError, match="same unit"):
        read_targets(pd.DataFrame([[1.0, 2.0]], columns=[0.4, 0.45]), language)
    with pytest.raises(InputError, match="between the outputs 420 and 430"):
        read_targets(dict.fromkeys(range(422, 429), 1.0), language)


@pytest.mark.parametrize("digits", [0, 1, 2, 12])
def test_row_ranks_agree_with_numpy(digits):
    values = np.random.default_rng(digits).normal(size=(300, 3)).round(digits)
    np.testing.assert_array_equal(row_ranks(values), np.unique(values, axis=0, return_inverse=True)[1].ravel())
