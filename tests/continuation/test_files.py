"""Files as solvers write them, through the command."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from backfold import InputError
from backfold.continuation import continue_matrix, continue_spectrum
from backfold.continuation.data.tables import greens_function
from backfold.reports import plot_spectra

HERE = Path(__file__).parent


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Write g.dat, and return the table that the command makes of it."""
    monkeypatch.chdir(tmp_path)

    def run(columns, options, header=""):
        np.savetxt("g.dat", np.column_stack(columns), header=header)
        code, out, err = cli("continue", "g.dat", "--omega", "-6:6:81", *options.split())
        assert code == 0, err
        return pd.read_csv(io.StringIO(out))

    return run


def test_sigma_is_a_self_energy_or_an_error_bar_as_its_numbers_say(model):
    g, sigma = model.g_frequency, 2 + 0.1 * model.g_frequency
    both = pd.DataFrame(
        {"wn": model.frequency, "ReG": g.real, "ImG": g.imag, "ReSigma": sigma.real, "ImSigma": sigma.imag}
    )
    given = greens_function(both, "matsubara")
    np.testing.assert_array_equal(given.values, [g, sigma])
    assert (given.errors, given.labels.column.tolist()) == (None, ["G", "Sigma"])
    np.testing.assert_array_equal(greens_function(both.drop(columns=["ReG", "ImG"]), "matsubara").values, [sigma])
    assert np.all(greens_function(both.assign(ReSigma=1e-4, ImSigma=2e-4), "matsubara").errors == 1e-4 + 2e-4j)


@pytest.mark.parametrize(("header", "name"), [("k tau G error", "k"), ("", "label")])
@pytest.mark.parametrize("interleaved", [False, True])
def test_k_labels_the_cases_and_keeps_its_values(run, model, header, name, interleaved):
    columns = np.array(
        [np.repeat([0.25, -1.5], 65), np.tile(model.tau, 2), [*model.g_tau, *model.g_tau[::-1]], [1e-4] * 130]
    )
    order = np.argsort(columns[1], kind="stable") if interleaved else slice(None)
    table = run(list(columns[:, order]), "--kind tau", header)
    tops = table.loc[table.groupby(name).spectrum.idxmax()]
    np.testing.assert_allclose(tops[[name, "omega"]], [[-1.5, -1.5], [0.25, 1.5]], atol=0.2)


def test_text_labels_stay_text(model):
    frame = pd.DataFrame(
        {"band": np.repeat(["xy", "007"], 65), "tau": np.tile(model.tau, 2), "G": np.tile(model.g_tau, 2)}
    )
    given = greens_function(frame, "tau")
    np.testing.assert_array_equal(given.values, [model.g_tau] * 2)
    assert given.labels.band.tolist() == ["xy", "007"]


@pytest.mark.parametrize(("kind", "header"), [("tau", ""), ("tau", "tau G"), ("matsubara", ""), ("matsubara", "wn G")])
@pytest.mark.parametrize("unit", [1, 1j])
def test_complex_columns(run, model, kind, header, unit):
    data = (model.tau, model.g_tau + 0j) if kind == "tau" else (unit * model.frequency, model.g_frequency)
    expected = continue_spectrum(*data, kind=kind, omega=model.omega)
    np.testing.assert_allclose(run(data, f"--kind {kind}", header).spectrum, expected.spectrum, atol=1e-5)


@pytest.mark.parametrize("header", ["", "tau ReG ImG error"])
def test_an_imaginary_part_of_zero_is_ignored(run, model, header):
    table = run([model.tau, model.g_tau, np.zeros(65), np.full(65, 1e-4)], "--kind tau", header)
    expected = continue_spectrum(model.tau, model.g_tau, 1e-4, omega=model.omega)
    np.testing.assert_allclose(table.spectrum, expected.spectrum, atol=1e-5)


def test_a_covariance_of_triplets(cli):
    code, out, err = cli("continue", HERE / "cov_g.dat", "--kind", "tau", "--covariance", HERE / "cov_triplets.dat")
    assert code == 0, err
    tau, values = np.loadtxt(HERE / "cov_g.dat").T
    expected = continue_spectrum(tau, values, covariance=1e-8 * np.exp(-np.abs(tau[:, None] - tau)))
    np.testing.assert_allclose(pd.read_csv(io.StringIO(out)).spectrum, expected.spectrum, atol=1e-3)
    upper = [(i + 1, j + 1, 1e-8 * np.exp(i - j)) for i, j in zip(*np.triu_indices(11), strict=True)]
    np.testing.assert_allclose(continue_spectrum(tau, values, covariance=upper).spectrum, expected.spectrum, atol=1e-6)


@pytest.mark.parametrize("with_grid", [False, True])
def test_errors_in_a_second_file(run, model, with_grid):
    np.savetxt("e.dat", np.column_stack([model.frequency, np.full(60, 1e-4), np.full(60, 2e-4)])[:, 1 - with_grid :])
    values = model.g_frequency
    table = run([model.frequency, values.real, values.imag], "--kind matsubara --errors e.dat --max-frequency 30")
    expected = continue_spectrum(model.frequency[:48], values[:48], 1e-4 + 2e-4j, kind="matsubara", omega=model.omega)
    np.testing.assert_allclose(table.spectrum, expected.spectrum, atol=1e-5)


def test_errors_on_another_grid_are_refused(model):
    data = pd.DataFrame({"tau": model.tau, "G": model.g_tau})
    for errors in data.assign(tau=2 * model.tau, G=1e-4), data[:60]:
        with pytest.raises(InputError, match="file of errors"):
            greens_function(data, "tau", errors=errors)


@pytest.mark.parametrize(
    "layout", ["columns", "rows", "rows under a header", "rows alone", "blocks", "numbered blocks"]
)
def test_bins_in_any_layout(run, model, layout):
    bins = model.in_tau(model.tau) + model.noise((20, 65), 1e-3)
    stacked = [np.tile(model.tau, 20), bins.ravel()]
    columns = {
        "columns": [model.tau, *bins],
        "rows": list(np.vstack([model.tau, bins]).T),
        "rows under a header": list(bins.T),
        "rows alone": list(bins.T),
        "blocks": stacked,
        "numbered blocks": [np.repeat(np.arange(20), 65), *stacked],
    }
    table = run(
        columns[layout], "--kind tau --bins --beta 10", " ".join(map(str, model.tau)) if "header" in layout else ""
    )
    expected = continue_spectrum(model.tau, bins=bins, omega=model.omega)
    np.testing.assert_allclose([table.spectrum, table.high], [expected.spectrum, expected.high], atol=1e-4)


@pytest.mark.parametrize("layout", ["columns", "blocks", "upper triangle"])
def test_a_matrix_in_any_layout(run, model, layout):
    off = 0.1 * (model.g_tau - model.g_tau[::-1])
    values = np.array([[model.g_tau, off], [off, model.g_tau[::-1]]])
    np.savetxt("e.dat", np.full(65, 1e-4))
    pairs = [(0, 0), (0, 1), (1, 1)] if layout == "upper triangle" else [(0, 0), (1, 0), (0, 1), (1, 1)]
    rows = [(i, j, tau, value, 1e-4) for i, j in pairs for tau, value in zip(model.tau, values[i, j], strict=True)]
    if layout == "columns":
        table = run([model.tau, *values.reshape(4, 65)], "--kind tau --matrix --errors e.dat --plot m.svg")
        assert "Element 1, 2" in Path("m.svg").read_text()
    else:
        table = run(list(np.transpose(rows)), "--kind tau --matrix")
    expected = continue_matrix(model.tau, values.T, 1e-4, omega=model.omega)
    np.testing.assert_allclose(table.spectrum_re, expected.spectrum.ravel(), atol=1e-5)


def test_poles_are_written(run, model):
    values = 0.25 / (1j * model.frequency + 1) + 0.75 / (1j * model.frequency - 2)
    run(
        [np.arange(1, 61), values.real, values.imag],
        "--kind matsubara --beta 10 --statistics fermion --first-index 1 --poles p.csv",
    )
    np.testing.assert_allclose(pd.read_csv("p.csv"), [[1, -1, 0, 0.25, 0], [1, 2, 0, 0.75, 0]], atol=1e-8)


def test_many_cases_make_a_map_over_their_labels_that_is_zoomed(model):
    k, omega = np.linspace(0, 3, 12) ** 2 / 3, np.linspace(-20, 20, 201)
    truth = model.bump(omega, -2 * np.cos(k[:, None]), 0.5)
    values = np.trapezoid(truth[:, None] / (1j * model.frequency[:, None] - omega), omega) + model.noise((12, 60))
    answer = continue_spectrum(
        model.frequency, values, 1e-4, kind="matsubara", omega=omega, labels=pd.Series(k, name="k")
    )
    axes, bar = plot_spectra(answer).axes
    assert (axes.get_xlabel(), axes.get_xlim(), bar.get_ylabel()) == ("k", (0, 3), r"$A(\omega)$")
    assert 3 < axes.get_ylim()[1] < 6
    np.testing.assert_allclose(omega[axes.collections[0].get_array().argmax(axis=0)], -2 * np.cos(k), atol=0.25)
