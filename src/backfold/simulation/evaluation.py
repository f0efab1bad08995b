"""Running a problem at given rows, whatever fails."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing

import numpy as np
from numpy.typing import ArrayLike

from backfold.data.arrays import Array
from backfold.errors import InputError, require_count, require_positive
from backfold.notes import note, progress
from backfold.problems.problem import Problem
from backfold.simulation.chunk import CHUNK_SECONDS, Chunk, Runner, too_slow
from backfold.simulation.journal import Journal
from backfold.simulation.pool import Pool
from backfold.simulation.process import Lost
from backfold.simulation.repeat import require_same
from backfold.simulation.runs import Runs
from backfold.simulation.traits import batch_size, is_built_in
from backfold.simulation.workers import ONE_WORKER, Workers

LARGEST_CHUNK = 4096
GRACE = 0.05  # of the time that a run took


def evaluate(
    problem: Problem,
    x: ArrayLike,
    *,
    seed: int = 0,
    first: int = 0,
    workers: Workers = ONE_WORKER,
    time_limit: float | None = None,
    journal: Journal | None = None,
) -> Runs:
    """Run the simulator at each row of x (rows, D). A failed run has NaN for y and a reason.

    The rows are the runs numbered from `first`, and a run's noise follows from `seed` and its number, so
    give later calls later numbers. Runs that `journal` has with the same x are reused; new ones go into it.
    """
    require_count("first", first, least=0)
    with closing(Evaluator(problem, seed, workers, time_limit)) as evaluator:
        rows: Array = np.asarray(x, dtype=problem.x_dtype)
        if rows.ndim != 2 or rows.shape[1] != len(problem.parameters):
            raise InputError(f"x must have shape (rows, {len(problem.parameters)}), not {rows.shape}.")
        known = None if journal is None else journal.find(rows, first)
        return evaluator.run(first + np.arange(len(rows)), rows, journal, known)


class Evaluator:
    """Runs one problem, many rows with `run` or one at a time with `start` and `collect`.

    Its workers start when first needed, and stay until `close`.
    """

    def __init__(self, problem: Problem, seed: int, workers: Workers, time_limit: float | None) -> None:
        require_count("seed", seed, least=0)
        check_time_limit(time_limit, workers)
        self._runner, self._workers = Runner(problem, int(seed), time_limit), workers
        self._pool: Pool | None = None
        self._failed_before = False

    def run(self, numbers: Array, x: Array, journal: Journal | None = None, known: Runs | None = None) -> Runs:
        """The runs with these ascending numbers, at the rows of x. Those among `known` are not repeated."""
        problem = self._runner.problem
        if journal is not None:
            self.confirm(journal)
        parts = [Runs.failures(numbers[:0], x[:0], "") if known is None else known]
        if len(missing := np.flatnonzero(~np.isin(numbers, parts[0].numbers))):
            with progress(f"Simulating {problem.name}", len(missing)) as advance:
                for runs in self._finished(_Plan(numbers, x, missing, batch_size(problem))):
                    parts.append(self._kept(runs, journal))
                    advance(len(runs))
        return Runs.join(parts).latest().with_width(len(problem.y_names))

    @property
    def idle(self) -> int:
        """How many workers have nothing to do."""
        return self._started.idle

    def start(self, number: int, x: Array) -> None:
        """Hand one row to a worker."""
        self._submit(Chunk(np.array([number]), x[None], together=False))

    def collect(self, journal: Journal | None = None) -> Iterator[Runs]:
        """The started runs that finish within a second, and those that follow them closely.

        Waiting a moment costs little, and lets whoever chooses the next runs see all of these first.
        """
        pool, deadline, is_first = self._started, time.monotonic() + 1, True
        while pool.in_flight and (found := next(pool.collect(max(deadline - time.monotonic(), 0)), None)):
            chunk, outcome = found
            runs, seconds = (self._lost(chunk, outcome), 0) if isinstance(outcome, Lost) else outcome
            if is_first:
                deadline, is_first = time.monotonic() + GRACE * seconds, False
            yield self._kept(runs, journal)

    def confirm(self, journal: Journal) -> None:
        """Refuse a journal if this simulator does not give one of its finished runs again."""
        if (finished := journal.to_repeat()) is not None:
            batch = batch_size(self._runner.problem)

            def again(runs: Runs) -> Runs:
                plan = _Plan(runs.numbers, runs.x, np.arange(len(runs)), batch)
                return Runs.join(list(self._finished(plan))).latest()

            note("Repeating one finished run, to see that the simulator is the same.")
            require_same(finished, again, batch > 1, journal.path)
        journal.accept()

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()

    @property
    def _started(self) -> Pool:
        if self._pool is None:
            isolated = self._runner.time_limit is not None or not is_built_in(self._runner.problem)
            self._pool = Pool(self._runner, self._workers, isolated)
        return self._pool

    def _submit(self, chunk: Chunk) -> None:
        limit, rows_at_once = self._runner.time_limit, len(chunk.x) if chunk.together else 1
        # The worker times each row itself; this later limit is for a row that never returns.
        self._started.submit(chunk, chunk, None if limit is None else limit * rows_at_once + 2 * CHUNK_SECONDS)

    def _lost(self, chunk: Chunk, outcome: Lost) -> Runs:
        limit = self._runner.time_limit
        return Runs.failures(chunk.numbers, chunk.x, too_slow(limit) if limit and outcome.late else outcome.reason)

    def _kept(self, runs: Runs, journal: Journal | None) -> Runs:
        if journal is not None:
            journal.add(runs)
        if not self._failed_before and runs.failed.any():
            self._failed_before = True
            note(f"A run failed, and the others go on: {runs.reasons[runs.failed][0]}")
        return runs

    def _finished(self, plan: _Plan) -> Iterator[Runs]:
        pool = self._started
        while plan or pool.in_flight:
            while pool.room and plan:
                self._submit(plan.take())
            for chunk, outcome in pool.collect():
                if not isinstance(outcome, Lost):
                    runs, seconds = outcome
                    plan.returned(chunk, len(runs), seconds)
                    if len(runs):
                        yield runs
                elif len(chunk.x) > 1:
                    plan.lost(chunk)
                else:
                    yield self._lost(chunk, outcome)


def check_time_limit(seconds: float | None, workers: Workers) -> None:
    if seconds is None:
        return
    require_positive("The time limit in seconds", seconds)
    if workers.workers == 0:
        raise InputError("A time limit needs a process that can be stopped; use at least 1 worker.")


class _Plan:
    """The rows still to hand out.

    A batch always covers the same runs, so neither its noise nor its rounding depends on the workers.
    All other rows have seeds of their own, and travel in chunks whose size follows their speed.
    """

    def __init__(self, numbers: Array, x: Array, missing: Array, batch: int) -> None:
        self._numbers, self._x, self._size = numbers, x, 1
        self._suspects: deque[int] = deque()
        self._singles: deque[int] = deque()
        self._batches: deque[Array] = deque()
        if batch == 1:
            self._singles.extend(missing.tolist())
            return
        for rows in np.split(missing, np.flatnonzero(np.diff(missing // batch)) + 1):
            if rows[0] % batch == 0 and len(rows) == min(batch, len(x) - rows[0]) > 1:
                self._batches.append(rows)
            else:
                self._singles.extend(rows.tolist())

    def __bool__(self) -> bool:
        return bool(self._suspects or self._singles or self._batches)

    def take(self) -> Chunk:
        together = not (self._suspects or self._singles)
        if together:
            rows = self._batches.popleft()
        elif self._suspects:
            rows = np.array([self._suspects.popleft()])
        else:
            rows = np.array([self._singles.popleft() for _ in range(min(self._size, len(self._singles)))])
        return Chunk(self._numbers[rows], self._x[rows], together)

    def returned(self, chunk: Chunk, done: int, seconds: float) -> None:
        """Take back the rows that the worker did not finish, and learn how many fit a chunk."""
        self._singles.extendleft(self._numbers.searchsorted(chunk.numbers)[done:][::-1].tolist())
        if not chunk.together:
            fitting = int(0.5 * CHUNK_SECONDS * done / max(seconds, 1e-9))
            self._size = max(1, min(fitting, 4 * done, LARGEST_CHUNK))

    def lost(self, chunk: Chunk) -> None:
        """One row of the chunk hung or crashed; each runs alone to show which."""
        self._suspects.extend(self._numbers.searchsorted(chunk.numbers).tolist())
        self._size = 1
