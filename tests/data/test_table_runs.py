"""The same runs, stored in each way, give the same x and y."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from backfold.data.tables.layout import Layout
from backfold.data.tables.runs import read_runs
from backfold.errors import InputError
from backfold.notes import BackfoldWarning

X, Y = np.random.default_rng(0).random((30, 2)), np.random.default_rng(1).random((30, 4))
WAVES = ["400", "450", "532", "633"]
TABLE = pd.DataFrame(np.hstack([X, Y]), columns=["a", "b", *WAVES])
NUMBERED = ["x1", "x2", "y1", "y2", "y3", "y4"]


@pytest.fixture
def save(tmp_path):
    def save(*tables):
        paths = [tmp_path / f"{i}.csv" for i in range(len(tables))]
        for path, table in zip(paths, tables, strict=True):
            pd.DataFrame(table).to_csv(path, index=False, header=isinstance(table, pd.DataFrame))
        return paths

    return save


def check(runs, names, x=X, y=Y):
    np.testing.assert_array_equal(runs[0], x)
    np.testing.assert_array_equal(runs[1], y)
    assert [*runs[0].columns, *runs[1].columns] == names


def test_one_file(save):
    names = list(TABLE)
    check(read_runs(save(TABLE.assign(run=range(30), notes="fine", spare=np.nan)), "a,b"), names)
    check(read_runs(save(TABLE), None, "400:633"), names)
    check(read_runs(save(TABLE), "a,b", "450"), ["a", "b", "450"], y=Y[:, [1]])
    check(read_runs(save(TABLE.to_numpy()), "1:2"), NUMBERED)
    check(read_runs(save(TABLE.to_numpy()), "x1,x2"), NUMBERED)
    check(read_runs(save(TABLE.set_axis(NUMBERED, axis=1))), NUMBERED)
    check(read_runs(save(TABLE.T.reset_index().to_numpy()), "a,b", layout=Layout(runs_in="columns")), names)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [(None, None, "-x"), ("a,b", "b", "Both"), ("*", None, "outputs"), ("a", "m", "text")],
)
def test_bad_choices(save, x, y, message):
    with pytest.raises(InputError, match=message):
        read_runs(save(TABLE.assign(m="Ag")), x, y)


@pytest.mark.parametrize("x", [X, X.T])
@pytest.mark.parametrize("y", [Y, Y.T])
def test_two_files_either_way_round(save, x, y):
    check(read_runs(save(x, y)), NUMBERED)
    if x is not X or y is not Y:
        check(read_runs(save(x, y), layout=Layout(runs_in="columns")), NUMBERED)


def test_the_count_of_runs_settles_a_header_of_numbers(save):
    spectra = TABLE[WAVES]
    by_column = spectra.T.add_prefix("run", axis=1).reset_index(names="wavelength")
    for y in spectra, spectra.T.reset_index().to_numpy(), by_column:
        check(read_runs(save(X, y)), ["x1", "x2", *WAVES])


def test_one_label_spelled_in_two_ways_is_refused(save):
    with pytest.raises(InputError, match="'Au' and 'AU'"):
        read_runs(save(TABLE.assign(m=["Au"] * 29 + ["AU"])), "a,b,m")
    with pytest.warns(BackfoldWarning, match="two categories"):
        assert read_runs(save(TABLE.assign(m=["Co", "CO"] * 15)), "a,b,m")[0]["m"].nunique() == 2


def test_doubtful_shapes(save):
    square = np.random.default_rng(2).random((30, 30))
    with pytest.raises(InputError, match="--runs-in"):
        read_runs(save(X, square))
    np.testing.assert_array_equal(read_runs(save(X, square), layout=Layout(runs_in="columns"))[1], square.T)
    np.testing.assert_array_equal(read_runs(save(X, square), layout=Layout(runs_in="rows"))[1], square)
    for y in Y[:-1], Y[:-1, :2], np.vstack([Y, Y[:1]]):
        with pytest.raises(InputError, match="one row in x and one in y"):
            read_runs(save(X, y))


@pytest.mark.parametrize("width", [1, 4])
def test_failed_runs_keep_their_places(save, width):
    y = Y[:, :width].copy()
    y[[0, 7, 29]] = np.nan
    check(read_runs(save(X, y)), NUMBERED[: 2 + width], y=y)


def test_blank_rows_in_different_places_shift_nothing(save):
    x, y = X.copy(), Y.copy()
    x[3], y[9] = np.nan, np.nan
    check(read_runs(save(x, y)), NUMBERED, x, y)


def test_two_files_that_share_columns(save):
    x = TABLE[["a", "b"]].assign(id=range(30))
    check(read_runs(save(x, TABLE.assign(id=range(30)))), list(TABLE))
    check(read_runs(save(x[["a", "b"]], TABLE[::-1])), list(TABLE))


SHUFFLED = np.random.default_rng(3).permutation(30)


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (("id", "id"), range(30)),
        (("job_id", "job_id"), range(500, 800, 10)),
        (("name", "name"), [f"DP {i}" for i in range(30)]),
        (("design", "file"), [f"r{i}" for i in range(30)]),
        (("", ""), [f"r{i}" for i in range(30)]),
    ],
)
def test_two_files_are_matched_by_their_labels(save, names, labels):
    x, y = (TABLE[columns].set_axis(list(labels)) for columns in (["a", "b"], WAVES))
    x, y = (table.reset_index(names=name or "Unnamed: 0") for table, name in zip((x, y), names, strict=True))
    check(read_runs(save(x, y.iloc[SHUFFLED])), list(TABLE))
    with pytest.warns(BackfoldWarning, match="y lacks 2 runs"):
        runs = read_runs(save(x, y.iloc[SHUFFLED[2:]]))
    check(runs, list(TABLE), y=np.where(np.isin(range(30), SHUFFLED[:2])[:, None], np.nan, Y))


def test_labels_that_disagree_are_refused(save):
    x, y = TABLE[["a", "b"]], TABLE[WAVES]
    with pytest.raises(InputError, match="no run whose id is 30"):
        read_runs(save(x.assign(id=range(30)), y.assign(id=range(1, 31))))
    with pytest.raises(InputError, match="different orders"):
        read_runs(save(x.assign(run=range(30)), y.assign(case=SHUFFLED)))
    with pytest.raises(InputError, match="same order"):
        read_runs(save(x.assign(id=np.arange(30) // 2), y.assign(id=SHUFFLED // 2)))
    with pytest.raises(InputError, match="differ in metal"):
        read_runs(save(x.assign(metal=["Ag", "Au"] * 15), y.assign(metal=["Au", "Ag"] * 15)))
    both = TABLE.assign(metal=["Ag", "Au"] * 15, id=range(30))
    check(read_runs(save(both[["metal", "id", "a", "b"]], both[["metal", "id", *WAVES]][::-1]), "a,b"), list(TABLE))
    check(read_runs(save(x.assign(timestamp=range(30)), y.assign(timestamp=range(50, 80)))), list(TABLE))


def test_arrays(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, Y=Y, waves=np.arange(4))
    check(read_runs([tmp_path / "a.npz"]), NUMBERED)
    savemat(tmp_path / "a.mat", {"a": X[:, 0], "b": X[:, 1], "R": Y.T, "waves": np.arange(4)})
    check(read_runs([tmp_path / "a.mat"], "a,b"), ["a", "b", *NUMBERED[2:]])
    with pytest.raises(InputError, match="-x; the arrays are a, b, R, waves"):
        read_runs([tmp_path / "a.mat"])
    np.savez(tmp_path / "b.npz", **TABLE)
    check(read_runs([tmp_path / "b.npz"], "a:b"), list(TABLE))


def test_long_form(save):
    long = TABLE.melt(["a", "b"], var_name="wavelength", value_name="R")
    check(read_runs(save(long), "a,b"), list(TABLE))
    check(read_runs(save(long), "a,b", "R"), list(TABLE))
    assert read_runs(save(long), "a,b,wavelength")[1].shape == (120, 1)
    two = read_runs(save(long.assign(T=-long["R"], mass=long["a"])), "a,b")
    names = ["a", "b", *(f"{curve}_{wave}" for curve in "RT" for wave in WAVES), "mass"]
    check(two, names, y=np.hstack([Y, -Y, X[:, :1]]))

    paths = save(pd.concat([long, long[:-1]]).rename(columns={"wavelength": "k"}))
    with pytest.raises(InputError, match="--axis 'k'"):
        read_runs(paths, "a,b")
    y = np.vstack([Y, Y])
    y[-1, -1] = np.nan
    check(read_runs(paths, "a,b", layout=Layout(axis="k")), list(TABLE), np.vstack([X, X]), y)


def test_repeated_runs_are_not_a_sweep(save):
    twice = pd.concat([TABLE, TABLE]).assign(modes=np.tile(np.arange(30) % 2, 2))
    assert read_runs(save(twice), "a,b")[1].shape == (60, 5)


def test_core_shell(public_data):
    paths = [public_data / "core_shell" / name for name in ("params.csv", "spectra.csv")]
    x, y = read_runs(paths)
    np.testing.assert_array_equal(x, np.loadtxt(paths[0], delimiter=","))
    np.testing.assert_array_equal(y, np.loadtxt(paths[1], delimiter=",").T)
