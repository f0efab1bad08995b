"""Delimited text: each form gives the right numbers, or a message that names the cause."""

import gzip

import numpy as np
import pandas as pd
import pytest

from backfold.data.tables import grid, limits
from backfold.data.tables.layout import Layout
from backfold.data.tables.read import read_table
from backfold.errors import InputError

NAN = np.nan
ROWS = [[46, 0.5, -0.002], [98, 1.25, 3000], [12, 0.75, 4]]
BODY = "46,0.5,-0.002\n98,1.25,3000\n12,0.75,4\n"
CLEAN = "a,b,c\n" + BODY
SPACED = BODY.replace(",", "   ")


@pytest.fixture
def read(tmp_path):
    def read(text, ranges=False, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, Layout(**options), ranges=ranges)

    return read


def check(frame, names, rows):
    pd.testing.assert_frame_equal(frame, pd.DataFrame(rows, columns=names, dtype=float), check_exact=True)


NAMED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "comma and tab": CLEAN.replace(",", ",\t"),
    "comma and space": CLEAN.replace(",", ", "),
    "aligned": "  a b   c\n" + SPACED,
    "tabs and spaces": "a b\tc\n46 0.5\t-0.002\n98 1.25\t3000\n12 0.75\t4\n",
    "aligned by tabs": "a\t\tb\tc\n46\t\t0.5\t-0.002\n98\t1.25\t3000\n12\t\t0.75\t\t4\n",
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": 'a,b,c\n46,"0,5","-0,002"\n98,"1,25",3000\n12,"0,75",4\n',
    "thousands": CLEAN.replace("3000", '"3,000.0"'),
    "title": "Sweep 3, second try\n\n" + CLEAN,
    "padded details": "Sweep,,\nRuns,3,\nDate,2024-01-05,\n,,\n" + CLEAN,
    "comments": "# by me\n% beta = 10\n" + CLEAN + "# end\n",
    "savetxt": "# a b c\n" + BODY,
    "comsol": "% Model: m.mph\n% Dimension: 3\n% a   b   c\n" + SPACED,
    "commented units": "# a b c\n# nm s K\n" + SPACED,
    "units": "a,b,c\nnm,[s],1\n" + BODY,
    "units in words": "a,b,c\nnanometres,seconds,dimensionless\n" + BODY,
    "units with blanks": "a,b,c\n,nm,\n" + BODY,
    "units, tabs": "a\tb\tc\nnm\t-\tcm-1/M\n" + BODY.replace(",", "\t"),
    "no units": "a,b,c\n-,-,-\n" + BODY,
    "groups": "in,,out\n" + CLEAN,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the body": "a,b,c\n" + BODY.replace("\n", ",\n"),
    "trailing separator in the header": "a,b,c,\n" + BODY,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "fortran": "a b c\n4.6D+01 5.0d-01 -2.0D-03\n98 1.25 3.0D3\n12 .75 +4. # good\n",
    "pandas index": ",a,b,c\n0,46,0.5,-0.002\n1,98,1.25,3000\n7,12,0.75,4\n",
    "pandas index twice": ",Unnamed: 0,a,b,c\n0,0,46,0.5,-0.002\n1,1,98,1.25,3000\n2,2,12,0.75,4\n",
    "joined files": "a,b,c\n46,0.5,-0.002\na,b,c\n98,1.25,3000\n12,0.75,4\n",
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "no final line end": CLEAN[:-1],
    "cut off": CLEAN + "13,0.",
}
BARE = {
    "clean": BODY,
    "title": "Results of the first sweep\n" + SPACED,
    "settings": "# beta = 10\nbeta 10\n" + SPACED,
    "count": "3 3\n" + SPACED,
    "blocks": SPACED.replace("\n", "\n\n\n"),
    "repeated names in a comment": "# w err err\n" + SPACED,
    "pandas labels": "0,1,2\n" + BODY,
    "pandas labels and index": ",0,1,2\n0,46,0.5,-0.002\n1,98,1.25,3000\n2,12,0.75,4\n",
    "trailing separator": BODY.replace("\n", ",\n"),
}


@pytest.mark.parametrize("form", NAMED)
def test_forms_with_a_header(read, form):
    check(read(NAMED[form]), ["a", "b", "c"], ROWS)


@pytest.mark.parametrize("form", BARE)
def test_forms_without_a_header(read, form):
    frame = read(BARE[form])
    assert isinstance(frame.columns, pd.RangeIndex)
    check(frame, None, ROWS)


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("peak height\n1\n2.5\n", ["peak height"], [[1], [2.5]]),
        ("0.5\n", None, [[0.5]]),
        ("1,2,3\n", None, [[1, 2, 3]]),
        ("a,b\n20,1\n20,2\n", ["a", "b"], [[20, 1], [20, 2]]),
        ("gap (nm) R\n1 2\n", ["gap (nm)", "R"], [[1, 2]]),
        ("gap (µm);T (°C)\n1;2\n".encode("cp1252"), ["gap (µm)", "T (°C)"], [[1, 2]]),
        ('a,b\n"1,281","2,065.5"\n', ["a", "b"], [[1281, 2065.5]]),
        ("a;b\n1.281;2.065,5\n", ["a", "b"], [[1281, 2065.5]]),
        ("400nm,402 nm\n0.1,0.2\n", ["400nm", "402 nm"], [[0.1, 0.2]]),
        ("%T,%R\n1,2\n", ["%T", "%R"], [[1, 2]]),
        ("| a | b |\n|---|---|\n| 1 | 2.5 |\n", ["a", "b"], [[1, 2.5]]),
        ("a,b,c\n0,1,2\n0.5,0.3,0.1\n", ["a", "b", "c"], [[0, 1, 2], [0.5, 0.3, 0.1]]),
        ("E(x=0) E(x=1)\n1 2\n", ["E(x=0)", "E(x=1)"], [[1, 2]]),
        ("m,s\n1,2\n", ["m", "s"], [[1, 2]]),
        ("400,402,404\n0.1,0.5,0.2\n", ["400", "402", "404"], [[0.1, 0.5, 0.2]]),
        (",400,402\n0,0.1,0.5\n", ["400", "402"], [[0.1, 0.5]]),
        ("t,400.0,402.5\n30,0.1,0.5\n", ["t", "400.0", "402.5"], [[30, 0.1, 0.5]]),
        ("10,20,30\n10,20,35\n", None, [[10, 20, 30], [10, 20, 35]]),
        ("0.1,0.2,0.3\n0.3,0.5,0.9\n", None, [[0.1, 0.2, 0.3], [0.3, 0.5, 0.9]]),
        ("0 1\n0.1 0.9\n0.2 0.8\n0.3 0.7\n", None, [[0, 1], [0.1, 0.9], [0.2, 0.8], [0.3, 0.7]]),
        ("a,b\n#N/A,1\n2,\n-,N/A\n3,#DIV/0!\n", ["a", "b"], [[NAN, 1], [2, NAN], [NAN, NAN], [3, NAN]]),
        ("a b\n0.12345-100 -Inf\n", ["a", "b"], [[0.12345e-100, -np.inf]]),
        ("a;b\n1,234;0,5\n", ["a", "b"], [[1.234, 0.5]]),
    ],
)
def test_edges(read, text, names, rows):
    check(read(text), names, rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no table"),
        ("a,b\n", "no rows"),
        (CLEAN.replace("1.25", "about 1"), "Line 3 has 'about 1' in column 'b'"),
        (CLEAN.replace("46", "oops"), "Line 2 has 'oops'"),
        ("46,oops,3\n" + BODY, "Line 1 has 'oops'"),
        ("a,b\n1,failed\n2,failed\n3,0.5\n", "Line 2 has 'failed'"),
        ("a,b\n10 nm,1\n20 nm,2\n", "Line 2 has '10 nm'"),
        ("a,b\n1,10²\n2,3\n", "Line 2"),
        ("a,b\n1,>=2\n2,3\n", "Line 2 has '>=2'"),
        (CLEAN.replace("1.25,", ""), "Line 3 has 2 cells"),
        (CLEAN.replace("3000", "3,000"), "Line 3 has 4 cells"),
        ("a,b\n0,5,1,5\n0,7,2,5\n", "Line 1 has 2 names"),
        ("  a b\n0 46 0.5\n1 98 1.25\n2 12 0.75\n", "Line 1 has 2 names"),
        ("metal,1,2\n" + "Ag,1.5,2\nAu,0.5,3\n" * 10, "--header"),
        ("R1,R2,R3\n400,402,404\n0.1,0.2,0.4\n", "Line 2 reads like a second header"),
        ("name,a\n#1,0.5\nb,0.7\n", "Line 2 starts like a comment"),
        ("m,n,a\nAg,Au,err\nAu,Ag,1\nAu,Cu,2\n", "Line 2 has 'err'"),
        ("a\tb\n1 234,5\t2\n", "Line 2 has '1 234,5'"),
        ("0.1 0.2-0.3\n0.2 0.3-0.4\n", "has '0.3-0.4'"),
        ("a,b,a\n" + BODY, "named a"),
        (CLEAN.replace("98", "w=98"), "Line 3 has 'w=98'"),
        ("a,E(x=0)\n" + BODY, "Line 1 has 2 names"),
        ("a;b\n1,234;5\n", "Line 2 has 1,234.*--decimal"),
        ("a;b\n1.234;0,5\n", "Line 2 has 1.234.*--decimal"),
        ("y\n0,5\n0,7\n", "--decimal"),
        ("450,532,633\n0.1,0.5,0.2\n", "--header"),
        ("0,0.25,0.5,0.75,1\n0.1,0.5,0.2,0.9,0.3\n", "--header"),
        ('a,b\n1,"x\n2,y\n', "Line 2 opens a quote"),
        ("a,b\n1,1.5e-05\n2,2.5e-05\n3,3.5e-0", "Line 4 seems cut off"),
        (bytes(range(256)), "not text"),
    ],
)
def test_refusals_name_the_cause(read, text, message):
    with pytest.raises(InputError, match=f"^.*table.csv: .*{message}.*$"):
        read(text)


def test_options_settle_doubts(read):
    check(read("a;b\n1,234;5\n", decimal="point"), ["a", "b"], [[1234, 5]])
    check(read("a;b\n1,234;5.000\n", decimal="comma"), ["a", "b"], [[1.234, 5000]])
    check(read("y\n0,5\n0,7\n", decimal="comma"), ["y"], [[0.5], [0.7]])
    check(read("0,5\n0,7\n", decimal="point"), None, [[0, 5], [0, 7]])
    check(read("450,532,633\n0.1,0.5,0.2\n", header="yes"), ["450", "532", "633"], [[0.1, 0.5, 0.2]])
    check(read("400,402,404\n0.1,0.5,0.2\n", header="no"), None, [[400, 402, 404], [0.1, 0.5, 0.2]])
    check(read("a,9,3,5\n1,2,3,4\n", header="yes"), ["a", "9", "3", "5"], [[1, 2, 3, 4]])
    check(read("a,46,98,12\nb,0.5,1.25,0.75\nc,-0.002,3000,4\n", runs_in="columns"), ["a", "b", "c"], ROWS)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("rows", [1, 3000])
def test_symbols_in_names_survive_each_encoding(read, encoding, rows):
    western = ["gap (µm)", "Größe", "d (Å)", "é", "T ±1 °C"]
    for name in western + ["λ (nm)", "Δn", "R (Ω)", "波长", "Длина"] * (encoding != "cp1252"):
        assert list(read((f"{name},R\n" + "1.5,2e-3\n" * rows).encode(encoding))) == [name, "R"]


@pytest.mark.parametrize(
    "text",
    [
        "f,z\n1,1+2i\n2,3\n3,-0.5i\n4,\n",
        "f;z\n1;1,0+2,0i\n2;3,0\n3;0-0,5i\n4;NaN\n",
        " f z\n 1 (1.0+2.0j)\n 2 (3+0j)\n 3 (0-5e-1j)\n 4 (nan+0j)\n",
        "f z\n1   1.0000 + 2.0000i\n2   3.0000 + 0.0000i\n3   0.0000 - 0.5000i\n4 NaN\n",
        "f z\n1 ( 1.0D0, 2.0D0)\n2 ( 3.0, 0.0)\n3 ( 0.0,-0.5)\n4 NaN\n",
        "f\tz\n1\t1.0e+00,2.0e+00\n2\t3.0e+00,0.0e+00\n3\t0.0e+00,-5.0e-01\n4\t\n",
    ],
)
def test_complex_numbers_are_one_column(read, text):
    expected = pd.DataFrame({"f": [1.0, 2, 3, 4], "z": [1 + 2j, 3, -0.5j, NAN]})
    pd.testing.assert_frame_equal(read(text), expected, check_exact=True)


def test_labels_stay_text(read):
    assert read("m,a\n1.10,1\nAg,2\n1.1,3\nAu,4\n007,5\nCu,6\nAl,7\nPt,8\n")["m"].tolist()[:5] == [
        "1.10",
        "Ag",
        "1.1",
        "Au",
        "007",
    ]
    assert read("m,a\nAg,-\nAu,1\n")["m"].tolist() == ["Ag", "Au"]
    frame = read('metal,a\nAg,1\n"gold, thin",2\nNa,3\nnone,4\n6061,5\nN/A,6\n Ag ,7\n')
    assert frame["metal"].dtype == "str"
    assert frame["metal"].fillna("?").tolist() == ["Ag", "gold, thin", "Na", "none", "6061", "?", "Ag"]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("a,b,c\n>=0.9,<= 0.1,0.2..0.4\n", [[">=0.9", "<= 0.1", "0.2..0.4"]]),
        ("a b c\n>= 0.9 1 0.2 .. 0.4\n", [[">=0.9", 1, "0.2..0.4"]]),
        ("a;b;c\n>=0,9;;0,5\n", [[">=0.9", None, 0.5]]),
        ("a,b,c\n,,0.3\n", [[None, None, 0.3]]),
        ("a\tb\tc\n\t\t0.3\n", [[None, None, 0.3]]),
        ("a,b,c\n0.3,,\n,,\n>1,any,2\n,,\n", [[0.3, None, None], [None] * 3, [">1", None, 2]]),
        ("Targets,,\nCount,1,\n,,\na,b,c\nnm,,\n0.3,,\n", [[0.3, None, None]]),
    ],
)
def test_targets_keep_their_places(read, text, rows):
    frame = read(text, ranges=True)
    assert list(frame.columns) == ["a", "b", "c"]
    assert frame.astype(object).where(frame.notna(), None).to_numpy().tolist() == rows


@pytest.mark.parametrize(
    "text", ["a,b\nhigh,\n0.3,0.4\n0.5,0.6\n", "a,b,c\n1,2,3\n4,5", "a b c\n1   3\n", "a,b,c\n1,3\n"]
)
def test_a_doubtful_target_is_refused_rather_than_dropped(read, text):
    with pytest.raises(InputError, match="Line"):
        read(text, ranges=True)


def test_targets_under_a_header_of_numbers(read, tmp_path):
    frame = read("400,402,404\n>=0.9,,0.1..0.2\n", ranges=True)
    assert list(frame.columns) == ["400", "402", "404"] and frame["404"].tolist() == ["0.1..0.2"]
    with pytest.raises(InputError, match="--header"):
        read("500,600\n>=0.9,<=0.1\n", ranges=True)
    frame = read_table(tmp_path / "table.csv", ranges=True, expected=["500", "550", "600.0"])
    assert frame.to_dict("list") == {"500": [">=0.9"], "600": ["<=0.1"]}


def test_late_surprises_are_read_across_batches(read, monkeypatch):
    monkeypatch.setattr(grid, "_BATCH_CELLS", 50)
    head = "a;b\n" + "1;2\n" * 1000
    assert read(head + "0,4;0.5\n").iloc[-1].tolist() == [0.4, 0.5]
    assert read(head + "3;1+2i\n" + "1;2\n" * 100)["b"].tolist() == [2] * 1000 + [1 + 2j] + [2] * 100
    with pytest.raises(InputError, match=r"Line 2 has 1\.234.*--decimal"):
        read(head.replace("1;2", "1.234;2", 1) + "0,4;5\n")
    with pytest.raises(InputError, match="Line 1002 has 'x'"):
        read(head + "3;x\n")


def test_limits(read, monkeypatch):
    monkeypatch.setattr(limits, "MOST_CELLS", 8)
    with pytest.raises(InputError, match="9 cells and the limit is 8"):
        read(CLEAN)


def test_compressed_text_and_the_note(tmp_path, capsys):
    path = tmp_path / "runs.csv.gz"
    path.write_bytes(gzip.compress(CLEAN.encode()))
    check(read_table(path), ["a", "b", "c"], ROWS)
    assert capsys.readouterr().err == f"Read {path}: 3 rows, 3 columns (a, b, c); separated by commas.\n"


def test_public_tables_agree_with_numpy(public_data):
    for path in [*public_data.glob("qmc/*.dat"), *public_data.glob("metamaterial/*.txt")]:
        check(read_table(path), None, np.loadtxt(path))
    for path in public_data.rglob("*.csv*"):
        named = path.parent.name != "core_shell"
        frame = read_table(path)
        assert isinstance(frame.columns, pd.RangeIndex) != named
        np.testing.assert_array_equal(frame, np.loadtxt(path, delimiter=",", skiprows=int(named), ndmin=2))
    path = public_data / "tissue" / "haemoglobin.txt"
    check(read_table(path), ["lambda", "Hb02", "Hb"], np.loadtxt(path, skiprows=2))
