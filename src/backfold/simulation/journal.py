"""The file that keeps every finished run.

It is JSON, a record a line, and only grows. The first record names the format, the problem and the seed.
Each later one holds `runs`, or the digest of a `table` written from them, or the simulator's new `code`.
"""

import base64
import json
import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock, Timeout

from backfold.data.arrays import Array
from backfold.data.files import PathLike, atomic
from backfold.errors import InputError
from backfold.notes import note
from backfold.problems.problem import Problem
from backfold.simulation.fingerprint import code_digest, file_digest, outline
from backfold.simulation.runs import Runs

FORMAT = "backfold journal"
VERSION = 1
# A record is safe from a kill once it is written. Forcing it to the disk is slow, so fast runs share that.
SYNC_SECONDS = 0.5


class Journal:
    """The runs of one problem and seed, opened for one writer: `with Journal(path, problem, seed) as j`.

    `same_simulator` vouches that the simulator's code has changed but its results have not.
    """

    def __init__(self, path: PathLike, problem: Problem, seed: int, same_simulator: bool = False) -> None:
        self.path = Path(path)
        self.retry_failed = False  # whether `find` passes over failed runs, so that they run again
        self._header = {
            "format": FORMAT,
            "version": VERSION,
            "problem": problem.name,
            "seed": int(seed),
            "code": code_digest(problem),
            **json.loads(json.dumps(outline(problem), default=float)),
        }
        self._none = Runs.failures(np.arange(0), np.empty((0, len(problem.parameters)), problem.x_dtype), "")
        self._parts: list[Runs] = []
        self._tables: set[str] = set()
        self._synced = -float("inf")
        lock = self.path.with_name(f"{self.path.name}.lock")
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(lock, blocking=False))
            except Timeout:
                raise InputError(f"Another command is using {self.path}; let it finish first.") from None
            stack.callback(_tidy, lock)
            stored, damaged = self._read() if self.path.exists() else (None, 0)
            worthless = not damaged and all(part.failed.all() for part in self._parts)
            if stored is None or (worthless and stored != self._header):
                # With no result to protect, a simulator that has just been mended starts afresh.
                self._parts.clear()
                with atomic(self.path) as scratch:
                    scratch.write_bytes(_line(stored := self._header))
            self._check(stored, same_simulator)
            self._file = stack.enter_context(self.path.open("ab"))
            stack.callback(os.fsync, self._file.fileno())
            if stored["code"] != self._header["code"]:
                self._append({"code": self._header["code"]})
            self._cleanup = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    @property
    def runs(self) -> Runs:
        """Every run so far, in the order in which they finished."""
        return self._joined().with_width(len(self._header["outputs"]))

    def add(self, runs: Runs) -> None:
        y = base64.b64encode(runs.y.astype("<f8").tobytes()).decode()
        reasons = {str(row): runs.reasons[row] for row in np.flatnonzero(runs.failed)}
        self._append({"runs": runs.numbers.tolist(), "x": runs.x.tolist(), "y": y, "reasons": reasons})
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
            self._append({"table": digest})
            os.fsync(self._file.fileno())

    def wrote(self, table: Path) -> bool:
        return file_digest(table) in self._tables

    def _joined(self) -> Runs:
        if len(self._parts) != 1:
            self._parts = [Runs.join([self._none, *self._parts])]
        return self._parts[0]

    def _append(self, record: dict[str, Any]) -> None:
        self._file.write(_line(record))
        self._file.flush()
        if time.monotonic() > self._synced + SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def _read(self) -> tuple[dict[str, Any], int]:
        """Load the records, and return the header and the count of damaged records."""
        with self.path.open("rb+") as file:
            header = self._read_header(file.readline())
            damaged = 0
            for line in file:
                if not line.endswith(b"\n"):  # the writer died in this record
                    file.truncate(file.tell() - len(line))
                    break
                try:
                    self._load(json.loads(line), header)
                except (ValueError, LookupError, TypeError, AttributeError):
                    damaged += 1
        if damaged:
            note(f"{self.path} has {damaged} damaged records; runs that are missing will be repeated.")
        return header, damaged

    def _read_header(self, line: bytes) -> dict[str, Any]:
        try:
            header = json.loads(line)
            newer = header["version"] > VERSION
            known = header["format"] == FORMAT and (newer or header.keys() == self._header.keys())
        except (ValueError, LookupError, TypeError):
            known = False
        if not known or not line.endswith(b"\n"):
            raise InputError(f"{self.path} is not a journal of runs; move it, or choose another output name.")
        if newer:
            raise InputError(f"{self.path} comes from a newer backfold; upgrade to continue it.")
        return header

    def _load(self, record: dict[str, Any], header: dict[str, Any]) -> None:
        if "table" in record:
            self._tables.add(record["table"])
        elif "code" in record:
            header["code"] = record["code"]
        else:
            numbers = np.array(record["runs"], dtype=int)
            has_choices = any(parameter["choices"] for parameter in header["parameters"])
            x = np.array(record["x"], dtype=object if has_choices else float)
            y = np.frombuffer(base64.b64decode(record["y"], validate=True), dtype="<f8")
            reasons = np.full(len(numbers), "", dtype=object)
            for row, reason in record["reasons"].items():
                reasons[int(row)] = reason
            x = x.reshape(len(numbers), len(header["parameters"]))
            self._parts.append(Runs(numbers, x, y.reshape(len(numbers), -1), reasons))

    def _check(self, stored: dict[str, Any], same_simulator: bool) -> None:
        differences = {
            "problem": f"the problem {stored['problem']}",
            "parameters": "other parameters or bounds",
            "outputs": "other outputs",
            "seed": f"seed {stored['seed']}",
        }
        for key, text in differences.items():
            if stored[key] != self._header[key]:
                raise InputError(f"{self.path} holds runs with {text}; use that, or another output name.")
        if stored["code"] != self._header["code"] and not same_simulator:
            raise InputError(
                f"The simulator has changed since the runs in {self.path}; choose another output name, "
                "or add --same-simulator if its results are unchanged."
            )


def _line(record: dict[str, Any]) -> bytes:
    return json.dumps(record, separators=(",", ":"), default=float).encode() + b"\n"


def _tidy(lock: Path) -> None:
    with suppress(OSError):
        lock.unlink()
