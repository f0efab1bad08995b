"""Workbooks and binary files, and the writer."""

import io
import struct
import warnings
import zipfile
from decimal import Decimal
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from backfold.data.tables.layout import Layout
from backfold.data.tables.matlab import matrices
from backfold.data.tables.read import read_table
from backfold.data.tables.runs import read_runs
from backfold.data.tables.write import check_table_output, write_table
from backfold.errors import InputError

NAN = np.nan
SUFFIXES = [".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".npz"]
MATRIX = np.random.default_rng(0).normal(size=(6, 3))
NAMES = ["gap (nm)", "S(1,1)", "=1+1", "@x", "-y", "'=q", "#n", "%T", 'a"b', "λ;µ", "file", "m", "x_1", "400"]
LABELS = ["Ag", "gold, thin", "=cmd|x", "+x", "@a", "'-b", "#red", "none at all", "two\nlines", "é"]
LABELS += ["1.10", "1.1", "007", "NA", "nan", "1T", "2j", "1,800", "none", "-", "<10", "mean", "'5", "'t", "# 1", "n=2"]


@st.composite
def tables(draw):
    rows = draw(st.integers(1, 6))
    cells = st.lists(st.floats(), min_size=rows, max_size=rows)
    names = draw(st.lists(st.sampled_from(NAMES), max_size=4, unique=True))
    columns = {name: draw(cells) for name in [*names, "t"]}
    if draw(st.booleans()):
        parts = st.lists(st.floats(allow_nan=False), min_size=2 * rows, max_size=2 * rows)
        columns["S21"] = np.array(draw(parts)).view(complex)
    if draw(st.booleans()):
        columns["metal"] = draw(st.lists(st.sampled_from(LABELS), min_size=rows, max_size=rows))
    return pd.DataFrame(columns)[draw(st.permutations(list(columns)))]


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(frame=tables())
def test_writing_and_reading_returns_the_table(tmp_path_factory, suffix, frame):
    path = tmp_path_factory.getbasetemp() / f"round{suffix}"
    write_table(frame, path)
    pd.testing.assert_frame_equal(read_table(path), frame, check_exact=True)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_each_label_reads_back_alone_and_among_the_others(tmp_path, suffix):
    path = tmp_path / f"t{suffix}"
    for labels in LABELS, ["1.10", "1.1"], ["Ag", "Au", "Cu", "Total"], *([label, None, label] for label in LABELS):
        frame = pd.DataFrame({"m": labels, "Q": np.resize([1.891, 522], len(labels))})
        write_table(frame, path)
        pd.testing.assert_frame_equal(read_table(path), frame, check_exact=True)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_complex_spectra_and_failed_runs_read_back(tmp_path, suffix):
    frame = pd.DataFrame(MATRIX + 1j * MATRIX[::-1], columns=["2", "2.5", "3"]).reindex([0, 1, 9, 3])
    write_table(frame, tmp_path / f"t{suffix}")
    pd.testing.assert_frame_equal(read_table(tmp_path / f"t{suffix}"), frame.reset_index(drop=True), check_exact=True)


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


def test_formatting_far_away_is_no_data_and_merged_labels_hold_for_their_rows(tmp_path):
    for left in 0, 2:
        with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
            sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
            sheet.merge_range(1, left, 1, left + 3, "Second try")
            sheet.merge_range(3, left, 4, left, "metal")
            sheet.merge_range(3, left + 1, 4, left + 1, "gap")
            sheet.merge_range(3, left + 2, 3, left + 3, "R")
            sheet.write_row(4, left + 2, ["TE", "TM"])
            sheet.merge_range(5, left, 7, left, "Ag")
            sheet.merge_range(8, left, 9, left, "Au")
            sheet.merge_range(5, left + 1, 6, left + 1, 100)
            sheet.write_column(7, left + 1, [200, 100, 200])
            sheet.write_column(5, left + 2, [0.1, 0.2, 0.3, 0.4, 0.5])
            sheet.write_column(5, left + 3, [0.6, 0.7, 0.8, 0.9, 0.25])
            sheet.write_blank("XFD1048576", None, bold)
        assert read_table(tmp_path / "t.xlsx").to_dict("list") == {
            "metal": ["Ag", "Ag", "Ag", "Au", "Au"],
            "gap": [100, 100, 200, 100, 200],
            "TE": [0.1, 0.2, 0.3, 0.4, 0.5],
            "TM": [0.6, 0.7, 0.8, 0.9, 0.25],
        }


def test_parquet_lists_may_be_missing(tmp_path):
    path = tmp_path / "t.parquet"
    spectra = [None, [3, None], [], [5, 6]]
    for kind in pa.list_(pa.int32()), pa.large_list(pa.float32()):
        pq.write_table(pa.table({"t": [1, 2, 3, 4], "R": pa.array(spectra, kind)}), path, row_group_size=3)
        np.testing.assert_array_equal(read_table(path), [[1, NAN, NAN], [2, 3, NAN], [3, NAN, NAN], [4, 5, 6]])
    fixed = pa.array([[3, 4], None, [5, 6]], pa.list_(pa.float64(), 2))
    pq.write_table(pa.table({"t": [Decimal("1.5"), None, Decimal(2)], "R": fixed}), path)
    np.testing.assert_array_equal(read_table(path), [[1.5, 3, 4], [NAN, NAN, NAN], [2, 5, 6]])
    pq.write_table(pa.table({"t": [1, 2], "R": [[1], [2, 3]]}), path)
    with pytest.raises(InputError, match="'R' differ in length"):
        read_table(path)


def test_outputs_that_are_stored_as_text_are_still_numbers(tmp_path):
    pd.DataFrame({"a": [1, 2, 3], "R": ["0.5", "N/A", "1e-3"], "note": "ok"}).to_parquet(tmp_path / "t.parquet")
    np.testing.assert_array_equal(read_runs(tmp_path / "t.parquet", "a")[1], [[0.5], [NAN], [0.001]])


def matlab_object(name, kind):
    """A variable of one of MATLAB's newer classes, which a MAT file stores as an opaque reference (class 17)."""

    def element(code, data):
        return struct.pack("<II", code, len(data)) + data + bytes(-len(data) % 8)

    flags = [element(6, struct.pack("<II", code, 0)) for code in (17, 13)]
    reference = flags[1] + element(5, struct.pack("<ii", 6, 1)) + element(1, b"") + element(6, bytes(24))
    return element(14, flags[0] + b"".join(element(1, text) for text in (name, b"MCOS", kind)) + element(14, reference))


@pytest.mark.parametrize("compressed", [False, True])
def test_matlab_objects_beside_the_matrices_are_passed_over(tmp_path, compressed):
    saved, path = io.BytesIO(), tmp_path / "t.mat"
    savemat(saved, {"data": MATRIX, "about": "text", "cells": np.array(["a", 1], object)}, do_compression=compressed)
    start, variables = saved.getvalue()[:128], saved.getvalue()[128:]
    path.write_bytes(start + matlab_object(b"title", b"string") + variables + matlab_object(b"T", b"table"))
    np.testing.assert_array_equal(read_table(path), MATRIX)
    path.write_bytes(start + matlab_object(b"T", b"table"))
    with pytest.raises(InputError, match="writetable"):
        read_table(path)
    savemat(path, {"data": MATRIX, "beta": 10}, format="4")
    np.testing.assert_array_equal(read_table(path), MATRIX)


def test_matrices_agree_with_scipy_on_the_files_that_matlab_wrote_for_it():
    compared = 0
    for path in sorted(Path(scipy.io.matlab.__file__).parent.glob("tests/data/test*_[67].*_*.mat")):
        if "hdf5" not in path.name:
            stored = scipy.io.loadmat(path, spmatrix=False)
            for name, _, load in matrices(path.read_bytes()):
                variable, _, field = name.partition("/")
                np.testing.assert_array_equal(load(), stored[variable][0, 0][field] if field else stored[variable])
                compared += 1
    if not compared:
        pytest.skip("this SciPy has no test data")
    assert compared > 30


def test_a_damaged_or_cut_mat_file_is_refused(tmp_path):
    savemat(path := tmp_path / "t.mat", {"a": MATRIX, "b": MATRIX})
    whole = path.read_bytes()
    for data in whole[:176] + b"\xee" + whole[177:], whole[:-8], whole[:-170]:
        path.write_bytes(data)
        with pytest.raises(InputError, match="cannot be read"):
            read_table(path)


@pytest.mark.parametrize("mode", ["r", "a"])
def test_hdf5_that_is_open_and_has_labels_of_fixed_length(tmp_path, mode):
    labels = ["µ-Si", "Ag", "Größe"]
    encoded = np.char.encode(labels)
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file["plain"], file["typed"] = encoded, encoded.astype(h5py.string_dtype("utf-8", 12))
        file["records"] = np.array([(label, 1j) for label in encoded], [("m", "S8"), ("z", complex)])
    with h5py.File(tmp_path / "t.h5", mode) as file:
        found = read_table(tmp_path / "t.h5").to_dict("list")
        assert found == {"plain": labels, "m": labels, "z": [1j] * 3, "typed": labels} and len(file["plain"]) == 3


def test_hdf5_records_whose_fields_overlap_are_refused(tmp_path):
    wide = h5py.h5t.IEEE_F64LE.copy()
    wide.set_ebias(5000)  # which h5py reads as a float of 16 bytes
    record = h5py.h5t.create(h5py.h5t.COMPOUND, 16)
    record.insert(b"a", 0, wide)
    record.insert(b"b", 8, h5py.h5t.IEEE_F64LE)
    with h5py.File(tmp_path / "t.h5", "w") as file:
        dataset = h5py.h5d.create(file.id, b"z", record, h5py.h5s.create_simple((8,)))
        dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, np.zeros(8, complex), mtype=record)
    with pytest.raises(InputError, match=r"overlap|cannot be read"):
        read_table(tmp_path / "t.h5")


@pytest.mark.parametrize("fields", [700, 3000])
def test_records_with_many_fields(tmp_path, fields):
    frame = pd.DataFrame(np.random.default_rng(0).random((4, fields))).add_prefix("reflectance_")
    with warnings.catch_warnings(action="ignore"):  # NumPy mentions that a long header needs its format 2
        np.save(tmp_path / "t.npy", frame.to_records(index=False))
    np.testing.assert_array_equal(found := read_table(tmp_path / "t.npy"), frame)
    assert list(found) == list(frame)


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
    assert frame.to_dict("list") == {"w": [1, 2], "G": [1 + 2j, 3 + 4j]}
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
    assert list(gold.columns) == ["epsilon_gold", "omega_gold"] and len(gold) == 49
    cases = public_data / "continuation" / "cases.npz"
    np.testing.assert_array_equal(read_table(cases, Layout(sheet="G_exact")), np.load(cases)["G_exact"])
