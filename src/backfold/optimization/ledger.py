"""Every run that has been paid for, so that none is paid for twice."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from backfold.data.arrays import Array
from backfold.model.simulator import Simulator
from backfold.simulation import Evaluator, Journal, Runs
from backfold.spaces.space import as_choice

MOST_CALLS = 10_000


@dataclass(frozen=True)
class Run:
    """A design and its outputs, in the model's columns and the user's units. A failed run has NaN and a reason."""

    x: Array
    y: Array
    reason: str


def design_key(values: Iterable[object]) -> tuple[str | float, ...]:
    return tuple(map(as_choice, values))


def first_number(question: object) -> int:
    """Where the numbers of one target's runs start.

    They follow from what is asked and of which model, so a target finds its own runs again whichever other targets
    come with it.
    """
    digest = hashlib.blake2b(repr(question).encode(), digest_size=6).digest()
    return (int.from_bytes(digest) + 1) * MOST_CALLS


class Ledger:
    """The runs of one simulator, by number and by design. `paid` counts those that were not in the journal."""

    def __init__(self, simulator: Simulator, evaluator: Evaluator, journal: Journal | None) -> None:
        self._simulator, self._evaluator, self._journal = simulator, evaluator, journal
        self._parts: list[Runs] = []
        self._by_number: dict[int, Run] = {}
        self._by_design: dict[tuple[str | float, ...], Run] = {}
        self.paid, self.has_worked = 0, False
        if journal is not None:
            evaluator.confirm(journal)
            runs = journal.runs.latest()
            self._enter(runs[~(runs.failed & (journal.retry_failed or runs.failed.all()))])

    def run(self, designs: Mapping[int, Array]) -> dict[int, Run]:
        """A run for each numbered design.

        A number that has been run keeps its design: another machine's rounding must not make a user pay again.
        """
        unknown = {design_key(x): number for number, x in sorted(designs.items()) if number not in self._by_number}
        if numbers := sorted(number for key, number in unknown.items() if key not in self._by_design):
            x = np.array([designs[number] for number in numbers])[:, self._simulator.x_order]
            self._enter(
                self._evaluator.run(np.array(numbers), x.astype(self._simulator.problem.x_dtype), self._journal)
            )
            self.paid += len(numbers)
        return {number: self._by_number.get(number) or self._by_design[design_key(x)] for number, x in designs.items()}

    def before(self, firsts: Collection[int]) -> list[Run]:
        """The successful runs that the journal had before the searches with these first numbers began."""
        numbers = [] if self._journal is None else self._journal.runs.numbers.tolist()
        earlier = takewhile(lambda number: number - number % MOST_CALLS not in firsts, numbers)
        return [run for number in earlier if (run := self._by_number.get(number)) and not run.reason]

    @property
    def runs(self) -> Runs:
        """In the simulator's own columns."""
        return (Runs.join(self._parts) if self._journal is None else self._journal.runs).latest()

    def _enter(self, runs: Runs) -> None:
        if self.has_worked and not self._simulator.problem.y_names:
            runs = runs.with_width(len(self._simulator.y_order))  # by now, another count is one run's failure
        self.has_worked |= not runs.failed.all()
        self._parts.append(runs)
        x, y = runs.x[:, np.argsort(self._simulator.x_order)], self._simulator.outputs(runs.y)
        for number, run in zip(runs.numbers.tolist(), map(Run, x, y, runs.reasons), strict=True):
            self._by_number[number] = self._by_design[design_key(run.x)] = run
