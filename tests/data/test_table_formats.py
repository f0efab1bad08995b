"""Workbooks and binary files, and the writer."""

import io
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from backfold.data.tables.layout import Layout
from backfold.data.tables.read import read_table
from backfold.data.tables.write import check_table_output, write_table
from backfold.errors import InputError

SUFFIXES = [".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".npz"]
MATRIX = np.random.default_rng(0).normal(size=(6, 3))
NAMES = ["gap (nm)", "S(1,1)", "=1+1", "@x", "-y", "'=q", "#n", "%T", 'a"b', "λ;µ", "file", "m", "x_1", "400"]
LABELS = ["Ag", "gold, thin", "=cmd|x", "+x", "@a", "'-b", "#red", "none at all", "two\nlines", "é"]


@st.composite
def tables(draw):
    rows = draw(st.integers(1, 6))
    cells = st.lists(st.floats(), min_size=rows, max_size=rows)
    names = draw(st.lists(st.sampled_from(NAMES), max_size=4, unique=True))
    columns = {name: draw(cells) for name in [*names, "t"]}
    if draw(st.booleans()):
        columns["metal"] = draw(st.lists(st.sampled_from(LABELS), min_size=rows, max_size=rows))
    return pd.DataFrame(columns)[draw(st.permutations(list(columns)))]


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(frame=tables())
def test_writing_and_reading_returns_the_table(tmp_path_factory, suffix, frame):
    path = tmp_path_factory.getbasetemp() / f"round{suffix}"
    write_table(frame, path)
    pd.testing.assert_frame_equal(read_table(path), frame, check_exact=True)


@given(seed=st.integers(0, 10**6), power=st.integers(-15, 15), separator=st.sampled_from(",;\t "))
def test_units_and_column_order_change_nothing(tmp_path_factory, seed, power, separator):
    rng = np.random.default_rng(seed)
    values = rng.permutation(rng.uniform(1, 2, (30, 4)) * [1, 10, 100, 1000], axis=1) * 10.0**power
    path = tmp_path_factory.getbasetemp() / "bare.txt"
    np.savetxt(path, values, delimiter=separator)
    np.testing.assert_array_equal(read_table(path), values)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_no_header_and_ranges_come_back(tmp_path, suffix):
    path = tmp_path / f"t{suffix}"
    write_table(pd.DataFrame(MATRIX), path)
    pd.testing.assert_frame_equal(read_table(path), pd.DataFrame(MATRIX), check_exact=True)
    write_table(pd.DataFrame({"a": [0.5, "-1..2", ">=3"], "n": [1, 2, 3]}), path)
    assert read_table(path, ranges=True).to_dict("list") == {"a": [0.5, "-1..2", ">=3"], "n": [1, 2, 3]}


def test_text_cannot_become_a_formula(tmp_path, capsys):
    frame = pd.DataFrame({"=a": ["@b", " =c"], "-0.5": [-1.5, np.nan], "ok": [True, False]})
    write_table(frame, None)
    assert capsys.readouterr().out == "'=a,-0.5,ok\n'@b,-1.5,True\n\"' =c\",,False\n"
    write_table(frame, tmp_path / "t.xlsx")
    sheet = zipfile.ZipFile(tmp_path / "t.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"=a" in sheet and b"<f>" not in sheet


def test_bad_outputs_leave_everything_as_it_was(tmp_path):
    path = tmp_path / "t.xlsx"
    path.write_text("earlier")
    with pytest.raises(InputError, match="format"):
        check_table_output(tmp_path / "t.json")
    with pytest.raises(InputError, match="input"):
        check_table_output(path, [path])
    with pytest.raises(InputError, match="A sheet holds"):
        write_table(pd.DataFrame(np.zeros((1, 20_000))), path)
    assert path.read_text() == "earlier" and list(tmp_path.iterdir()) == [path]


def test_sheets(tmp_path):
    path = tmp_path / "t.xlsx"

    def save(*sheets):
        with xlsxwriter.Workbook(path) as book:
            book.add_worksheet("Notes").write("A1", "Read me")
            for name, last in sheets:
                sheet = book.add_worksheet(name)
                sheet.write("B2", "A title")
                for i, row in enumerate([["t", 400, 402], ["nm"], [1, 2, "3.5"], [4, 5, last]]):
                    sheet.write_row(3 + i, 1, row)

    save(("Runs", 6))
    assert read_table(path).to_dict("list") == {"t": [1, 4], "400": [2, 5], "402": [3.5, 6]}
    save(("Runs", 6), ("Bad", "oops"))
    with pytest.raises(InputError, match="--sheet: Runs, Bad"):
        read_table(path)
    assert read_table(path, Layout(sheet="runs")).shape == (2, 3)
    with pytest.raises(InputError, match="Line 7 has 'oops'"):
        read_table(path, Layout(sheet="Bad"))


def test_a_stray_far_cell_claims_no_memory(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 1)
    with pytest.raises(InputError, match="limit"):
        read_table(tmp_path / "t.xlsx")


def test_one_matrix_in_each_binary_format(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(MATRIX))
    np.savez(tmp_path / "a.npz", data=MATRIX, beta=10)
    savemat(tmp_path / "a.mat", {"data": MATRIX, "about": "text"})
    savemat(tmp_path / "struct.mat", {"s": {"data": MATRIX}})
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["group/data"] = MATRIX
    with h5py.File(tmp_path / "v73.mat", "w", userblock_size=512) as file:
        file["data"] = MATRIX.T
        file["data"].attrs["MATLAB_class"] = np.bytes_("double")
    for path in tmp_path.iterdir():
        pd.testing.assert_frame_equal(read_table(path), pd.DataFrame(MATRIX), check_exact=True)


def test_vectors_records_and_complex_numbers_become_columns(tmp_path):
    savemat(tmp_path / "g.mat", {"w": [1.0, 2], "G": [1 + 2j, 3 + 4j], "other": np.arange(5)})
    with pytest.raises(InputError, match=r"--sheet from w \(1 x 2\)"):
        read_table(tmp_path / "g.mat")
    frame = read_table(tmp_path / "g.mat", Layout(sheet="w,G"))
    assert frame.to_dict("list") == {"w": [1, 2], "G_re": [1, 3], "G_im": [2, 4]}
    np.save(tmp_path / "r.npy", np.array([(1, "Ag"), (2, "Au")], dtype=[("t", int), ("m", "S2")]))
    assert read_table(tmp_path / "r.npy").to_dict("list") == {"t": [1, 2], "m": ["Ag", "Au"]}
    pd.DataFrame({"t": [1, 2], "R": [[3, 4], [5, 6]]}, index=[7, 3]).to_parquet(tmp_path / "l.parquet")
    assert read_table(tmp_path / "l.parquet").to_dict("list") == {"t": [1, 2], "R_1": [3, 5], "R_2": [4, 6]}


def test_numpy_files_run_no_code_and_claim_no_memory(tmp_path):
    path = tmp_path / "t.npy"
    np.save(path, np.array([{}, {}]))
    with pytest.raises(InputError, match="pickled"):
        read_table(path)
    for shape, message in ((10**6, 500), "shorter"), ((10**7, 10**5), "limit"):
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": shape})
        path.write_bytes(header.getvalue())
        with pytest.raises(InputError, match=message):
            read_table(path)


def test_hdf5_reads_no_other_file_and_claims_no_memory(tmp_path):
    path, other = tmp_path / "t.h5", tmp_path / "other.h5"
    with h5py.File(other, "w") as file:
        file["data"] = MATRIX
    with h5py.File(path, "w") as file:
        file["link"] = h5py.ExternalLink(other, "data")
        file.create_dataset("outside", (6, 3), "f8", external=[(other, 0, 144)])
        file.create_dataset("hollow", (10**6, 500), "f8", chunks=True)
    for name, message in ("link", "no .*'link'"), ("outside", "other files"), ("hollow", "never written"):
        with pytest.raises(InputError, match=message):
            read_table(path, Layout(sheet=name))


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".npz", ".npy", ".mat", ".h5", ".csv.gz"])
def test_a_foreign_or_missing_file_is_refused_in_one_line(tmp_path, suffix):
    path = tmp_path / f"t{suffix}"
    with pytest.raises(InputError, match="no such file"):
        read_table(path)
    path.write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=r"^.*cannot be read.*$"):
        read_table(path)


def test_public_binary_files(public_data):
    folder = public_data / "silicon_colour"
    np.testing.assert_allclose(read_table(folder / "RCWA_xyY_all.mat"), read_table(folder / "colours.csv"), 1e-5)
    gold = read_table(public_data / "core_shell" / "permittivities.mat", Layout(sheet="*_gold"))
    assert list(gold.columns) == ["epsilon_gold_re", "epsilon_gold_im", "omega_gold"] and len(gold) == 49
    cases = public_data / "continuation" / "cases.npz"
    np.testing.assert_array_equal(read_table(cases, Layout(sheet="G_exact")), np.load(cases)["G_exact"])
