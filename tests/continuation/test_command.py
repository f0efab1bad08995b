import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from backfold import InputError
from backfold.continuation import METHODS, SOM, MaxEnt, TrainedINN, continue_spectrum
from backfold.continuation.data.tables import greens_function
from backfold.reports.spectra import plot_spectra

STORED = Path(__file__).with_name("network-1.safetensors")


@pytest.fixture
def file(model, tmp_path):
    np.savetxt(tmp_path / "g.dat", np.column_stack([model.tau, -model.g_tau, np.full(65, 1e-4)]))
    return tmp_path / "g.dat"


def table(text):
    return pd.read_csv(io.StringIO(text))


@pytest.mark.parametrize(
    "order",
    ["w re im a b", "w re a im b", "n w re im a b", "w re im a", "w re im", "w im b", "w im"],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_matsubara_columns_are_told_apart(model, order, sign):
    values, names = sign * model.g_frequency, order.split()
    columns = {"n": np.arange(60), "w": model.frequency, "re": values.real, "im": values.imag, "a": 1e-4, "b": 2e-4}
    given = greens_function(pd.DataFrame(columns)[names].set_axis(range(len(names)), axis=1), "matsubara")
    np.testing.assert_array_equal(given.grid, model.frequency)
    np.testing.assert_array_equal(given.values, [values if "re" in names else values.imag])
    errors = {"ab": 1e-4 + 2e-4j, "a": 1e-4 + 1e-4j, "b": 2e-4, "": None}
    assert np.all(given.errors == errors["".join(name for name in names if name in "ab")])


def test_cases_may_be_blocks_or_columns(model):
    tau, first, second, bars = model.tau, model.g_tau, model.g_tau[::-1], np.full(65, 1e-4)
    stacked = np.column_stack([np.tile(tau, 2), np.append(first, second), np.tile(bars, 2)])
    labelled = np.column_stack([np.repeat([1, 2], 65), stacked])
    layouts = stacked, labelled, labelled[np.argsort(labelled[:, 1], kind="stable")]
    for layout in *layouts, np.column_stack([tau, first, bars, second, bars]):
        given = greens_function(pd.DataFrame(layout), "tau")
        np.testing.assert_array_equal([given.values, given.errors], [[first, second], [bars, bars]])


def test_a_header_or_the_option_settles_the_order(model):
    frame = pd.DataFrame({"Error": 1e-4, "G(tau)": model.g_tau, "tau": model.tau})
    np.testing.assert_array_equal(greens_function(frame, "tau").values, [model.g_tau])
    noted = frame.set_axis(list("abc"), axis=1).assign(remark="fine")
    np.testing.assert_array_equal(greens_function(noted, "tau", "error,value,grid,skip").values, [model.g_tau])
    np.testing.assert_array_equal(greens_function(frame.assign(by="me", x=np.nan), "tau").values, [model.g_tau])
    with pytest.raises(InputError, match="row 3 has no number in column 2"):
        greens_function(frame.assign(**{"G(tau)": np.where(np.arange(65) == 2, np.nan, 1)}), "tau")
    with pytest.raises(InputError, match="neither values nor error bars"):
        greens_function(pd.DataFrame(np.column_stack([model.tau, model.g_tau, model.noise(65)])), "tau")


def test_the_command_gives_the_library_s_spectrum_without_torch(model, file):
    script = "import sys; from backfold.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    command = [sys.executable, "-c", script, "continue", file, "--kind", "tau", "--omega", "-6:6:81"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    written = table(done.stdout)
    assert list(written) == ["omega", "spectrum", "low", "high", "green_re", "green_im"]
    expected = continue_spectrum(model.tau, model.g_tau, 1e-4, omega=model.omega)
    np.testing.assert_allclose(written.spectrum, expected.spectrum, atol=1e-6)
    np.testing.assert_allclose(written.green_re + 1j * written.green_im, expected.green, atol=1e-5)
    assert f"chi2 = {expected.chi2:.1f} for 65 points" in done.stderr


def test_a_covariance_and_a_default_model_come_from_files(cli, model, file, tmp_path):
    covariance, default = 1e-8 * (np.eye(65) + 0.5), 1 / (1 + model.omega**2)
    np.savetxt(tmp_path / "c.dat", covariance)
    np.savetxt(tmp_path / "m.dat", np.column_stack([model.omega, default]))
    files = "--covariance", tmp_path / "c.dat", "--default-model", tmp_path / "m.dat"
    _, out, _ = cli("continue", file, "--kind", "tau", "--omega", "-6:6:81", "--alpha", "bryan", *files)
    method = MaxEnt("bryan", default)
    expected = continue_spectrum(model.tau, model.g_tau, covariance=covariance, omega=model.omega, method=method)
    np.testing.assert_allclose(table(out).spectrum, expected.spectrum, atol=1e-6)


def test_all_methods_share_a_table_and_a_plot(cli, model, tmp_path, monkeypatch):
    monkeypatch.setitem(METHODS, "som", SOM(10, 5))
    tau = model.tau[::2]
    values = model.in_tau(tau) + model.noise((2, 33), 1e-2)
    np.savetxt(tmp_path / "g.dat", np.column_stack([tau, *values, np.full(33, 1e-2)]))
    files = "--network", STORED, "--save-network", tmp_path / "copy", "--plot", tmp_path / "all.svg"
    code, out, _ = cli("continue", tmp_path / "g.dat", "--kind", "tau", "--method", "all", *files)
    assert code == 0
    norms = table(out).groupby(["method", "case"]).apply(lambda rows: np.trapezoid(rows.spectrum, rows.omega))
    assert norms.to_dict() == pytest.approx({(name, case): 1 for name in METHODS for case in (1, 2)})
    assert all(name in (tmp_path / "all.svg").read_text() for name in METHODS)
    assert TrainedINN.load(tmp_path / "copy").axis.beta == 10


def test_the_plot_shows_the_spectrum_and_both_parts_of_the_residuals(model):
    answer = continue_spectrum(model.frequency, model.g_frequency, 1e-4, kind="matsubara")
    left, right = plot_spectra(answer).axes
    np.testing.assert_array_equal(left.lines[0].get_ydata(), answer.spectrum)
    np.testing.assert_array_equal(np.concatenate([line.get_ydata() for line in right.lines]), answer.residuals)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--omega 8", "LOW:HIGH"),
        ("--omega -8:8:999999999999", "2,001"),
        ("--columns grid,value", "names 2 columns"),
        ("--columns grid,value,eror", "no column 'eror'"),
        ("--columns grid,error,error", "do not pair up"),
        ("--method som --alpha bryan", "belong to --method maxent"),
        ("--method som --save-network n", "belong to --method inn"),
        ("--method som --poles p.csv", "belongs to --method poles"),
        ("--blur -1", "positive number"),
        ("--matrix --method som", "its own maximum entropy"),
        ("--bins", "cannot show their noise"),
        ("--bins --errors e.dat", "noise once"),
        ("--max-frequency 5", "give omega"),
        ("--off-diagonal --method som", "Only maxent"),
        ("--plot a.txt", "must end in"),
        ("--plot a.png --save-network a.png", "written twice"),
        ("--save-network g.dat", "is an input"),
    ],
)
def test_mistakes_end_in_one_line(cli, file, monkeypatch, options, message):
    monkeypatch.chdir(file.parent)
    code, out, err = cli("continue", file, "--kind", "tau", *options.split())
    assert (code, out) == (2, "")
    assert message in err.splitlines()[-1]


def test_srvo3_agrees_with_alps(cli, public_data):
    omega, alps, _ = np.loadtxt(public_data / "qmc" / "srvo3_mesh_and_ALPS_maxspec.dat").T
    for options, limit in ((), 0.15), (("--alpha", "classic"), 0.05):
        ours = table(cli("continue", public_data / "qmc" / "srvo3_G_tau.dat", "--kind", "tau", *options)[1])
        assert np.trapezoid(np.abs(np.interp(omega, ours.omega, ours.spectrum) - alps), omega) < limit


@pytest.mark.parametrize(("in_tau", "in_frequency"), [("U0_G_tau", "U0_G_im"), ("U2_G_tau", "U2_G_iw")])
def test_one_hubbard_run_gives_one_spectrum_from_either_axis(cli, public_data, in_tau, in_frequency):
    first, second = (
        table(cli("continue", public_data / "qmc" / f"{name}.dat", "--kind", kind)[1])
        for name, kind in ((in_tau, "tau"), (in_frequency, "matsubara"))
    )
    difference = np.interp(first.omega, second.omega, second.spectrum) - first.spectrum
    assert np.trapezoid(np.abs(difference), first.omega) < 0.1


def test_stacked_orbitals_with_an_analytic_tail(cli, public_data):
    _, out, err = cli("continue", public_data / "qmc" / "solver.grn.dat", "--kind", "matsubara")
    assert "analytic tail" in err
    for _, orbital in table(out).groupby("case"):
        assert np.trapezoid(orbital.spectrum, orbital.omega) == pytest.approx(1)
        assert 0.2 < np.interp(0, orbital.omega, orbital.spectrum) < 0.64
