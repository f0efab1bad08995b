"""Damaged tables must end in a result or an InputError, within a cap on memory and time.

    python tests/fuzz_tables.py --cases 20000 [--first 0] [text typed sheet binary]

Each case follows from its number alone, so `--first N --cases 1` repeats one. It needs Linux.
"""

import faulthandler
import io
import re
import sys
import tempfile
import warnings
import zipfile
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from fuzz import main, scramble
from scipy.io import savemat

from backfold.data.tables.layout import Layout
from backfold.data.tables.read import read_table
from backfold.data.tables.runs import read_runs
from backfold.data.tables.write import write_table
from backfold.errors import InputError

EXPORTS = sorted((Path(__file__).parent / "data" / "exports").iterdir())
CELLS = ["", "0", "1", "2", "400", "-3.5", "1e999", "1e-320", "inf", "nan", "NA", "-", "1,800", "1.891", "0,4", "1+2i"]
CELLS += [
    ">=1",
    "1..2",
    "5 nm",
    "(1dB,2°)",
    "a",
    "a",
    "id",
    "time",
    "block",
    "Mean",
    "Ag",
    "'1",
    "w=1",
    "w=2K",
    "R (w=3)",
]
SCRAPS = [*CELLS, *'\n\n\n\t,;| "#%=:()[\0\r\ufeff', "\n# w=", "\n\n", "----", "Step Information: ", "9" * 400]
OPTIONS = {"header": ["yes", "no"], "decimal": ["point", "comma"], "runs_in": ["rows", "columns"], "axis": ["1", "2"]}


def read(rng, *paths, plain=False):
    """Read in one of the ways that the commands do. For `plain` text no library is to blame, so nothing is wrapped."""
    layout = Layout(**{name: rng.choice(values) for name, values in OPTIONS.items() if rng.random() < 0.12})
    try:
        if len(paths) == 1 and rng.random() < 0.4:
            expected = rng.choice([[], ["2", "3", "4"], ["a_1", "a_2", "R"]])
            assert len(read_table(paths[0], layout, ranges=rng.random() < 0.5, expected=expected))
        else:
            x, y = read_runs(paths, rng.choice([None, None, "1", "1:2", "w"]), rng.choice([None] * 4 + ["3"]), layout)
            assert len(x) == len(y) and all(dtype.kind in "fc" for dtype in y.dtypes)
    except InputError as error:
        if plain and re.search("cannot be read|fit in memory", str(error)):
            raise error.__cause__ from None
        raise


def text(rng, folder):
    """Real exports, with lines moved and scraps put in."""
    lines = rng.choice(EXPORTS).read_text().splitlines(keepends=True)[: rng.choice([3, 12, 40, 200])]
    for _ in range(rng.choice([1, 1, 2, 6])):
        row, other = rng.randrange(len(lines)), rng.choice(lines)
        line, at = lines[row], rng.randrange(len(lines[row]) + 1)
        scrap = rng.choice(SCRAPS) * rng.choice([1] * 8 + [3, 20_000])
        lines[row] = rng.choice(["", other, line + other, line[:at] + scrap + line[at + rng.choice([0, 1, 9]) :]])
    data = "".join(lines).encode(rng.choice(["utf-8"] * 4 + ["utf-16", "cp1252"]), "replace")
    (folder / "t.txt").write_bytes(scramble(data, rng) if rng.random() < 0.15 else data)
    read(rng, folder / "t.txt", plain=True)


def typed(rng, folder):
    """One or two small tables of odd cells."""
    paths = [folder / "x.csv", folder / "y.csv"][: rng.choice([1, 1, 2])]
    count = rng.choice([1, 2, 3, 8, 25])
    for path in paths:
        separator, width = rng.choice(",;\t "), rng.choice([1, 2, 3, 4])
        columns = [
            rng.choice([range(count), range(count), CELLS, CELLS[:5], rng.sample(CELLS, 2)]) for _ in range(width)
        ]
        lines = [separator.join(rng.sample(CELLS, width)) for _ in range(rng.choice([0, 1, 1, 1, 2]))]
        for row in range(count):
            lines += [rng.choice(["", f"# w={row}", f"w={row % 3}", *lines[:1]])] * (rng.random() < 0.15)
            lines.append(separator.join(str(row % 4 if type(c) is range else rng.choice(c)) for c in columns))
        path.write_text("\n".join(lines) + "\n" * (rng.random() < 0.9))
    read(rng, *paths, plain=True)


@cache
def samples():
    """The bytes of one table in each binary format."""
    frame = pd.DataFrame(np.arange(24.0).reshape(8, 3) / 4, columns=["w", "a", "R"]).assign(m="Ag", z=1j)
    arrays = {name: frame[name].to_numpy() for name in ["w", "R", "z"]} | {"y": np.ones((8, 3))}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for suffix in "xlsx", "parquet", "npz":
            write_table(frame, folder / f"t.{suffix}")
        pd.DataFrame({"w": range(8), "R": list(arrays["y"])}).to_parquet(folder / "lists.parquet")
        frame.to_csv(folder / "t.csv.gz", compression={"method": "gzip", "mtime": 0})
        np.save(folder / "t.npy", frame.drop(columns="m").to_records(index=False))
        savemat(folder / "t.mat", arrays | {"s": {"v": arrays["w"]}})
        savemat(folder / "compressed.mat", arrays, do_compression=True)
        with h5py.File(folder / "t.h5", "w") as file:
            file.update(arrays | {"m": np.array([b"Ag"] * 8)})
        return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def sheet(rng, folder):
    """A workbook that is damaged inside a sound archive."""
    with zipfile.ZipFile(io.BytesIO(samples()["t.xlsx"])) as source, zipfile.ZipFile(folder / "t.xlsx", "w") as target:
        for name in source.namelist():
            data = source.read(name)
            if "sheet1" in name or ("workbook.xml" in name and rng.random() < 0.1):
                merged = f'<mergeCells><mergeCell ref="A{rng.randrange(9)}:B{rng.randrange(12)}"/></mergeCells>'
                data = data.replace(b"</sheetData>", b"</sheetData>" + merged.encode())
                odd = rng.choice([b"0", b"A0", b"A9999", b"XFD1", b"ZZZZZZZ99999999999", b"xfd1048576", b"B2:A1", b""])
                cell = rng.choice(list(re.finditer(rb'(?<=")[A-Z]*\d+|(?<=:)[A-Z]\d+', data)))
                data = scramble(data, rng) if rng.random() < 0.5 else data[: cell.start()] + odd + data[cell.end() :]
            target.writestr(name, data)
    read(rng, folder / "t.xlsx")


def binary(rng, folder):
    name, data = rng.choice(list(samples().items()))
    (folder / name).write_bytes(scramble(data, rng))
    read(rng, folder / name)


if __name__ == "__main__":
    faulthandler.enable()
    warnings.simplefilter("error")
    sys.exit(main(__doc__, samples, text, typed, sheet, binary))
