"""The file that keeps every finished run.

It is JSON, a record a line, and only grows. The first record names the format, the problem and the seed.
Each later one holds `runs`, or the digest of a `table` written from them, or the simulator's new `code`.
"""

import base64
import json
import math
import os
import time
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np

from backfold.data.arrays import Array
from backfold.data.declarations import describe
from backfold.data.files import PathLike, atomic
from backfold.data.records import DAMAGE, from_line, sealed, to_line
from backfold.errors import InputError, listing
from backfold.notes import note, warn
from backfold.problems.problem import Problem
from backfold.simulation.fingerprint import fingerprint
from backfold.simulation.lock import sole_writer
from backfold.simulation.repeat import changed
from backfold.simulation.runs import Runs
from backfold.simulation.sources import file_digest

FORMAT = "backfold journal"
VERSION = 2
MOST_PARTS = 2000  # of a fingerprint
# A record is safe from a kill once it is written. Forcing it to the disk is slow, so fast runs share that.
SYNC_SECONDS = 0.5


class Journal:
    """The runs of one problem and seed, opened for one writer: `with Journal(path, problem, seed) as j`.

    `same_simulator` vouches that the simulator gives the results that it gave, so nothing checks that.
    """

    def __init__(self, path: PathLike, problem: Problem, seed: int, same_simulator: bool = False) -> None:
        self.path = Path(path)
        self.retry_failed = False  # whether `find` passes over failed runs, so that they run again
        parts = fingerprint(problem)
        self._header: dict[str, Any] = {
            "format": FORMAT,
            "version": VERSION,
            "problem": problem.name,
            "seed": int(seed),
            "code": dict(islice(parts.items(), MOST_PARTS)),
            "parameters": describe(problem.parameters),
            "outputs": list(problem.y_names),
        }
        self._none = Runs.failures(np.arange(0), np.empty((0, len(problem.parameters)), problem.x_dtype), "")
        self._parts: list[Runs] = []
        self._tables: set[str] = set()
        self._synced = -float("inf")
        self._witness: Runs | None = None
        self._file: BinaryIO | None = None
        with ExitStack() as stack:
            self._require_lock = stack.enter_context(sole_writer(self.path))
            self._stored, damaged = self._read() if self.path.exists() else ({}, 0)
            if self._witness is None and not damaged and self._stored != self._header:
                # With no result to protect, a simulator that has just been mended starts afresh.
                self._parts.clear()
                self._stored = dict(self._header)
                with atomic(self.path) as scratch:
                    scratch.write_bytes(to_line(self._header))
            self._check_columns()
            self._cleanup = stack
            if same_simulator:
                self.accept()
                if self._stored["code"] != self._header["code"]:
                    self._append({"code": self._header["code"]})
            elif self._stored["version"] > 1:
                self._check_code(parts)
            self._cleanup = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    @property
    def runs(self) -> Runs:
        """Every run so far, in the order in which they finished."""
        return self._joined().with_width(len(self._header["outputs"]))

    def to_repeat(self) -> Runs | None:
        """Runs that finished together and that the simulator has yet to reproduce, if there are any."""
        return self._witness if self._file is None else None

    def accept(self) -> None:
        """Take the simulator for the one that made these runs. Until now, the file is as it was found."""
        if self._file is not None:
            return
        if self._stored["version"] == 1:
            self._upgrade()
        self._file = self._cleanup.enter_context(self.path.open("ab"))
        self._cleanup.callback(os.fsync, self._file.fileno())

    def add(self, runs: Runs) -> None:
        y = base64.b64encode(runs.y.astype("<f8").tobytes()).decode()
        reasons = {str(row): runs.reasons[row] for row in np.flatnonzero(runs.failed)}
        names = {"names": runs.names} if runs.names else {}
        self._append({"runs": runs.numbers.tolist(), "x": runs.x.tolist(), "y": y, "reasons": reasons} | names)
        self._parts.append(runs)

    def find(self, x: Array, first: int) -> Runs:
        """Those runs, numbered from `first`, that were made at these rows of x."""
        runs = self._joined().latest()
        runs = runs[(first <= runs.numbers) & (runs.numbers < first + len(x))]
        same = (runs.x == x[runs.numbers - first]).all(axis=1)
        return runs[same & ~(runs.failed & self.retry_failed)]

    def vouch(self, table: Path) -> None:
        """Remember that a file with this content came from these runs, so that it may be replaced."""
        if (digest := file_digest(table)) not in self._tables:
            self._tables.add(digest)
            self._append({"table": digest}, urgent=True)

    def wrote(self, table: Path) -> bool:
        return file_digest(table) in self._tables

    def _joined(self) -> Runs:
        if len(self._parts) != 1:
            self._parts = [Runs.join([self._none, *self._parts])]
        return self._parts[0]

    def _append(self, record: dict[str, Any], urgent: bool = False) -> None:
        self._require_lock()
        self.accept()
        assert self._file is not None
        self._file.write(to_line(record))
        self._file.flush()
        if urgent or time.monotonic() > self._synced + SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def _upgrade(self) -> None:
        """Give each record of version 1 its checksum. Its digest of bytecode means nothing now."""
        with atomic(self.path) as scratch, self.path.open("rb") as old, scratch.open("wb") as new:
            new.write(to_line(self._header))
            for line in islice(old, 1, None):
                if not line.startswith(b'{"code":'):
                    new.write(sealed(line.rstrip()))
        self._stored = dict(self._header)
        note(f"{self.path} now has format {VERSION}. The earlier one could not show whether files had changed.")

    def _read(self) -> tuple[dict[str, Any], int]:
        """Load the records, and return the header and the count of damaged records."""
        with self.path.open("rb+") as file:
            header = self._read_header(file.readline())
            damaged = 0
            for line in file:
                if not line.endswith(b"\n"):  # the writer died in this record
                    file.truncate(file.tell() - len(line))
                    warn(f"The last record of {self.path} was cut off; runs that are missing will be repeated.")
                    break
                try:
                    self._load(from_line(line, header["version"]), header)
                except DAMAGE:
                    damaged += 1
        if damaged:
            warn(f"{self.path} has {damaged} damaged records; runs that are missing will be repeated.")
        return header, damaged

    def _read_header(self, line: bytes) -> dict[str, Any]:
        try:
            header = json.loads(line)
            newer = header["format"] == FORMAT and header["version"] > VERSION
            header = header if newer else from_line(line, header["version"])
            known = header["format"] == FORMAT and header["version"] >= 1 and header.keys() == self._header.keys()
        except DAMAGE:
            known = newer = False
        if newer:
            raise InputError(f"{self.path} comes from a newer backfold, or is damaged; upgrade to continue it.")
        if not known or not line.endswith(b"\n"):
            raise InputError(f"{self.path} is damaged or is not a journal of runs; choose another output name.")
        return header

    def _load(self, record: dict[str, Any], header: dict[str, Any]) -> None:
        if "table" in record:
            self._tables.add(record["table"])
        elif "code" in record:
            header["code"] = record["code"]
        else:
            self._parts.append(runs := _runs(record, header["parameters"]))
            if not runs.failed.all():
                self._witness = min(runs, self._witness or runs, key=_drawbacks)

    def _check_columns(self) -> None:
        differences = {
            "problem": f"the problem {self._stored['problem']}",
            "parameters": "other parameters or bounds",
            "outputs": "other outputs",
            "seed": f"seed {self._stored['seed']}",
        }
        for key, text in differences.items():
            if self._stored[key] != self._header[key]:
                raise InputError(f"{self.path} holds runs with {text}; use that, or another output name.")

    def _check_code(self, parts: dict[str, str]) -> None:
        if not isinstance(stored := self._stored["code"], dict):
            raise changed(self.path, "the record of its code is damaged")
        if gone := [str(name) for digest, name in stored.items() if digest not in parts]:
            raise changed(self.path, f"see {listing(dict.fromkeys(gone), 3)}")


def _runs(record: dict[str, Any], parameters: list[dict[str, Any]]) -> Runs:
    numbers = np.array(record["runs"], dtype=int).reshape(len(record["runs"]))
    has_choices = any(parameter["choices"] for parameter in parameters)
    x = np.array(record["x"], dtype=object if has_choices else float).reshape(len(numbers), len(parameters))
    y = np.frombuffer(base64.b64decode(record["y"], validate=True), dtype="<f8").reshape(len(numbers), -1)
    reasons = np.full(len(numbers), "", dtype=object)
    for row, reason in record["reasons"].items():
        reasons[int(row)] = str(reason)
    cells = (zip(row, parameters, strict=True) for row in (x if has_choices else ()))
    is_valid = all(p["choices"] if isinstance(cell, str) else math.isfinite(cell) for row in cells for cell, p in row)
    if numbers.min() < 0 or not is_valid:
        raise ValueError("not runs")
    if len(names := tuple(map(str, record.get("names", ())))) not in (0, y.shape[1]):
        names = ()
    return Runs(numbers, x, y, reasons, names)


def _drawbacks(runs: Runs) -> tuple[bool, int]:
    """As runs to repeat: zeros hide a change of scale, and more runs cost more."""
    return not np.nan_to_num(runs.y).any(), len(runs)
