"""Splitting many lines at once gives the table, the note and the error that reading line by line gives."""

import numpy as np
import pandas as pd
import pytest

from backfold.data.tables import text
from backfold.data.tables.read import read_table
from backfold.data.tables.text import split_at_once
from backfold.errors import InputError

VALUES = np.random.default_rng(0).normal(size=(600, 3)).round(4)
ODD_LINES = [
    *["", "  ", ",,", "a,b,c", "# 1,2,3", "% 1,2,3", "!1,2,3", "//1,2,3", "sep=,", "1,2", "1,2,3,", "1,2,3,4", ",2,3"],
    *["1,,3", " 1, 2, 3 ", '"1",2,3', '1,"2\n",3', '1,"2,3', "1,x,3", "1,#N/A,3", "1,2,3 # why", "1,2,3\x1a"],
    *["1,>= 2,3", "1,2 .. 4,3", "1,>=2,3", "1,\u22122,3", "1,2\u00a0,3", "NaN,NaN,NaN", "total,2,3"],
]


def lines(separator):
    return [separator.join(map(str, row)) for row in ["abc", *VALUES.tolist()]]


@pytest.fixture
def outcome(tmp_path, capsys, monkeypatch):
    """What reading gives, and how many cells were split at once."""
    monkeypatch.setattr(text, "_PIECE", 2000)

    def outcome(content, split=split_at_once):
        stretches = []
        monkeypatch.setattr(text, "split_at_once", lambda *given: stretches.append(split(*given)) or stretches[-1])
        (tmp_path / "table.txt").write_text(content, encoding="utf-8")
        try:
            result = read_table(tmp_path / "table.txt", ranges=True).to_csv(index=False)
        except InputError as error:
            result = str(error)
        return (result, capsys.readouterr().err), sum(len(cells) for cells in stretches if cells is not None)

    return outcome


@pytest.mark.parametrize("separator", [",", ";", "\t", ", ", " ", "   "])
def test_plain_lines_are_split_at_once_and_exactly(outcome, separator):
    (table, _), at_once = outcome("\n".join(lines(separator)) + "\n")
    assert table == pd.DataFrame(VALUES, columns=list("abc")).to_csv(index=False)
    assert at_once > VALUES.size / 3


@pytest.mark.parametrize("separator", [",", " "])
@pytest.mark.parametrize("odd", ODD_LINES)
def test_an_odd_line_means_the_same_anywhere(outcome, separator, odd):
    for place in 330, 400, 601:
        content = lines(separator)
        content.insert(place, odd.replace(",", separator))
        found, at_once = outcome("\n".join(content))
        assert at_once and found == outcome("\n".join(content), split=lambda *_: None)[0]


def test_a_quote_may_close_in_the_next_piece(outcome):
    (table, _), _ = outcome("a,b\n" + '1,"two\nlines"\n' * 600)
    assert table == "a,b\n" + '1.0,"two\nlines"\n' * 600


def test_a_cut_last_number_is_noticed_after_a_stretch(outcome):
    (message, _), at_once = outcome("a,b\n" + "1,1.25e-03\n" * 500 + "1,1.25e-0")
    assert at_once and "Line 502 seems cut off" in message
