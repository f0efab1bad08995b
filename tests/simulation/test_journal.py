import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from backfold import InputError
from backfold.simulation import Journal, Workers, evaluate, load_problem
from backfold.simulation.fingerprint import code_digest

HERE = Workers(0)
LINE = {"a": (0, 10)}
DOUBLE = load_problem(lambda a: 2 * a, LINE)


@pytest.fixture
def path(tmp_path):
    """A journal of three records: one run each, with y = 2, 4 and 6."""
    with Journal(tmp_path / "j", DOUBLE, seed=0) as journal:
        for number in range(3):
            evaluate(DOUBLE, [[number + 1]], first=number, workers=HERE, journal=journal)
    return tmp_path / "j"


def test_a_journal_of_the_first_format_still_reads(tmp_path):
    shutil.copy(Path(__file__).with_name("version-1.journal"), tmp_path / "j")
    parameters = {"a": (0, 10), "metal": ["Ag", "Au"]}
    problem = load_problem(lambda a, metal: 0, parameters, outputs=["p", "q"])
    with Journal(tmp_path / "j", problem, seed=7, same_simulator=True) as journal:
        runs = journal.runs
    assert runs.numbers.tolist() == [0, 1, 2]
    assert runs.x.tolist() == [[0.1, "Ag"], [2.0, "Au"], [9.0, "Ag"]]
    assert_array_equal(runs.y, [[0.2, 1], [4, 2], [np.nan, np.nan]])
    assert runs.reasons.tolist() == ["", "", "gave NaN or infinity"]


def test_a_last_record_cut_at_any_byte_loses_only_itself(path):
    whole = path.read_bytes()
    for end in range(whole.rindex(b"\n", 0, -1) + 1, len(whole)):
        path.write_bytes(whole[:end])
        with Journal(path, DOUBLE, seed=0) as journal:
            assert journal.runs.y.tolist() == [[2], [4]]
            evaluate(DOUBLE, [[1], [2], [3]], workers=HERE, journal=journal)
        assert path.read_bytes() == whole


def test_a_damaged_record_is_named_and_the_later_ones_are_kept(path, capsys):
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([*lines[:2], b"\0\0\xff\n", b'{"runs":[1]}\n', b"5\n", lines[3]]))
    with Journal(path, DOUBLE, seed=0) as journal:
        assert journal.runs.y.tolist() == [[2], [6]]
    assert "3 damaged records" in capsys.readouterr().err


def test_another_x_under_a_known_number_is_run_and_both_are_kept(path):
    with Journal(path, DOUBLE, seed=0) as journal:
        assert evaluate(DOUBLE, [[1], [5]], workers=HERE, journal=journal).y.tolist() == [[2], [10]]
        assert journal.runs.y.tolist() == [[2], [4], [6], [10]]


def test_a_second_writer_is_refused(path):
    with Journal(path, DOUBLE, seed=0), pytest.raises(InputError, match="Another command"):
        Journal(path, DOUBLE, seed=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace('"version":1', '"version":2'), "newer backfold"),
        (lambda text: "my notes", "not a journal"),
        (lambda text: "[1]\n", "not a journal"),
        (lambda text: text[:50], "not a journal"),
    ],
)
def test_a_file_that_cannot_be_continued_is_left_alone(path, change, message):
    path.write_text(text := change(path.read_text()))
    with pytest.raises(InputError, match=message):
        Journal(path, DOUBLE, seed=0)
    assert path.read_text() == text


def test_callables_are_told_apart_by_code_and_by_settings():
    def make(scale):
        return lambda a: scale * a

    class Scaled:
        def __init__(self, scale):
            self.scale = scale

        def __call__(self, a):
            return self.scale * a

    def digests():
        functions = [make(1), make(2), make(np.ones(2)), make(np.zeros(2)), Scaled(1), Scaled(2)]
        functions += [partial(np.multiply, 1), partial(np.multiply, 2), partial(np.add, 2)]
        functions += [lambda a: a + 1, lambda a: a + 2]
        return [code_digest(load_problem(function, LINE)) for function in functions]

    assert digests() == digests()
    assert len(set(digests())) == 11
