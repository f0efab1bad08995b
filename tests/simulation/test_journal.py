import errno
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from backfold import InputError
from backfold.notes import BackfoldWarning
from backfold.simulation import Journal, Workers, evaluate, load_problem, lock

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


@pytest.mark.parametrize("version", [1, 2])
def test_a_journal_of_any_format_opens_whole_and_continues(tmp_path, version):
    path = Path(shutil.copy(Path(__file__).with_name(f"version-{version}.journal"), tmp_path / "j"))
    stored, parameters = path.read_bytes(), {"a": (0, 10), "metal": ["Ag", "Au"]}
    same, other = (
        load_problem(function, parameters, outputs=["p", "q"])
        for function in (lambda a, metal: (2 * a, 1 + (metal == "Au")), lambda a, metal: (3 * a, 1))
    )
    with pytest.raises(InputError, match="has changed"), Journal(path, other, seed=7) as journal:
        evaluate(other, [[5, "Au"]], first=3, workers=HERE, journal=journal)
    assert path.read_bytes() == stored
    with Journal(path, same, seed=7) as journal:
        evaluate(same, [[5, "Au"]], first=3, workers=HERE, journal=journal)
    with Journal(path, same, seed=7) as journal:
        runs = journal.runs
    assert runs.numbers.tolist() == [0, 1, 2, 3]
    assert runs.x.tolist() == [[0.1, "Ag"], [2.0, "Au"], [9.0, "Ag"], [5.0, "Au"]]
    assert_array_equal(runs.y, [[0.2, 1], [4, 2], [np.nan, np.nan], [10, 2]])
    assert runs.reasons.tolist() == ["", "", "gave NaN or infinity", ""]
    assert b'"version":2' in path.read_bytes()


def test_every_changed_character_is_detected(path):
    whole = path.read_bytes()
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << place % 4]) + whole[place + 1 :])
        if place <= whole.index(b"\n"):
            with pytest.raises(InputError, match="damaged"):
                Journal(path, DOUBLE, seed=0)
            continue
        with pytest.warns(BackfoldWarning, match="damaged|cut off"), Journal(path, DOUBLE, seed=0) as journal:
            assert 1 <= len(journal.runs) <= 2
            assert_array_equal(journal.runs.y, 2 * journal.runs.x)


def test_line_ends_may_change_in_a_copy(path):
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    with Journal(path, DOUBLE, seed=0) as journal:
        assert journal.runs.y.tolist() == [[2], [4], [6]]


def test_a_last_record_cut_at_any_byte_loses_only_itself(path):
    whole = path.read_bytes()
    for end in range(whole.rindex(b"\n", 0, -1) + 1, len(whole)):
        path.write_bytes(whole[:end])
        with Journal(path, DOUBLE, seed=0) as journal:
            assert journal.runs.y.tolist() == [[2], [4]]
            evaluate(DOUBLE, [[1], [2], [3]], workers=HERE, journal=journal)
        assert path.read_bytes() == whole


def test_a_damaged_record_is_named_and_the_later_ones_are_kept(path):
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([*lines[:2], b"\0\0\xff\n", b'{"runs":[1]}\n', b"5\n", lines[3]]))
    with pytest.warns(BackfoldWarning, match="3 damaged records"), Journal(path, DOUBLE, seed=0) as journal:
        assert journal.runs.y.tolist() == [[2], [6]]


def test_another_x_under_a_known_number_is_run_and_both_are_kept(path):
    with Journal(path, DOUBLE, seed=0) as journal:
        assert evaluate(DOUBLE, [[1], [5]], workers=HERE, journal=journal).y.tolist() == [[2], [10]]
        assert journal.runs.y.tolist() == [[2], [4], [6], [10]]


@pytest.fixture
def brisk(monkeypatch):
    monkeypatch.setattr(lock, "BEAT_SECONDS", 0.02)


@pytest.mark.parametrize("code", [524, errno.ENOLCK, errno.ENOSYS])
def test_a_second_writer_is_refused_also_without_flock(path, code, brisk, monkeypatch):
    def unsupported(*_):
        raise OSError(code, "no locks here")

    monkeypatch.setattr("fcntl.flock", unsupported)
    with Journal(path, DOUBLE, seed=0), pytest.raises(InputError, match="Another command"):
        Journal(path, DOUBLE, seed=0)
    assert list(path.parent.iterdir()) == [path]


def test_the_lock_of_a_command_killed_on_another_machine_runs_out(path, brisk, monkeypatch, capsys):
    monkeypatch.setattr(lock, "SILENT_SECONDS", 1.0)
    holder = (
        "import os, socket; socket.gethostname = lambda: 'node-17'; import filelock; "
        f"(lease := filelock.SoftFileLease({f'{path}.lock'!r}, lease_duration=1.0)).acquire(); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", holder], check=True)
    with Journal(path, DOUBLE, seed=0) as journal:
        assert len(journal.runs) == 3
    assert "Waiting 1 s" in capsys.readouterr().err


def test_a_writer_that_has_lost_its_lock_stops(path, brisk, wait_for):
    def is_refused():
        try:
            journal.add(journal.runs[:1])
        except InputError as error:
            return "lost its lock" in str(error)

    with Journal(path, DOUBLE, seed=0) as journal:
        Path(f"{path}.lock").unlink()
        wait_for(is_refused)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace('"version":2', '"version":3'), "newer backfold"),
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
