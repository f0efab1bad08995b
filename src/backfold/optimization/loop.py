"""The loop: whenever a worker is free, the target with the fewest calls gets its next run."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.errors import InputError
from backfold.learning.runtime import threads
from backfold.model.simulator import Simulator
from backfold.notes import note, progress, warn
from backfold.optimization.evidence import Evidence
from backfold.optimization.numbering import MOST_CALLS, first_number, first_numbers
from backfold.optimization.planner import Planner
from backfold.optimization.standing import Standing
from backfold.simulation import Evaluator, Journal, Runs
from backfold.simulation.description import to_y_names
from backfold.spaces.screening import FAILURE_CODES
from backfold.spaces.space import as_choice

HOPELESS = 20  # failed runs without a success that show a broken simulator
SECONDS_BETWEEN_NOTES = 5


@dataclass
class Loop:
    """`identity` stands for the fitted model, if there is one, and `first` (targets, D) are its designs.

    `numbers` and `reasons` have an entry for each of the evidence's runs; a run from a table has the number -1.
    """

    evidence: Evidence
    simulator: Simulator
    evaluator: Evaluator
    budget: int
    journal: Journal | None = None
    identity: str = ""
    first: Array | None = None
    may_be_noisy: bool = True
    parts: list[Runs] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    paid: int = 0
    accounts: list[int] = field(init=False)  # each target's first number
    _taken: set[int] = field(default_factory=set)
    _calls: Counter[int] = field(default_factory=Counter)
    _pending: dict[int, Array] = field(default_factory=dict)
    _resting: set[int] = field(default_factory=set)
    _view: object = None

    def __post_init__(self) -> None:
        # The targets cannot be read until the outputs have names. The first one pays for the runs until then.
        brief = self.evidence.brief
        self._unread = first_number((str(brief.targets), brief.maximize, brief.minimize))
        self.accounts, self._planner = [self._unread], Planner(self.evidence)

    def enter(self, runs: Runs) -> None:
        """Take in runs in the simulator's columns."""
        evidence, problem = self.evidence, self.simulator.problem
        if len(evidence.worked) and not problem.y_names:  # by now, other outputs are one run's failure
            runs = runs.named(tuple(column.name for column in evidence.outputs)).with_width(len(evidence.outputs))
        self.parts.append(runs)
        if not evidence.outputs and not runs.failed.all():
            self._name_outputs(runs)
        x = runs.x[:, np.argsort(self.simulator.x_order)]
        y = runs.y if evidence.model is None else self.simulator.outputs(runs.y)
        if (is_code := np.isin(y, FAILURE_CODES)).any():
            warn(f"The simulator gave {y[is_code][0]:g}, which was taken to mean that the output failed.")
            y = np.where(is_code, np.nan, y)
        known = np.ones(len(x), bool)
        for column, cells in zip(evidence.x_space.columns, x.T, strict=True):
            known &= [not column.choices or as_choice(cell, column.choices) in column.choices for cell in cells]
        if known.any():
            evidence.add(x[known], y[known])
        self.numbers += runs.numbers[known].tolist()
        self.reasons += runs.reasons[known].tolist()
        for number in set(runs.numbers.tolist()) - self._taken - {-1}:
            self._take(number)

    def run(self) -> None:
        """Until every target is met, has spent its budget, or has nothing left to try."""
        noted, count = time.monotonic(), len(self.evidence.question.targets) if self.evidence.has_question else 1
        with progress(f"Simulating {self.simulator.problem.name}", self.budget * count) as advance:
            while self._fill() or self._pending:
                for runs in self.evaluator.collect(self.journal):
                    del self._pending[int(runs.numbers[0])]
                    self.paid += 1
                    self.enter(runs)
                    advance(1)
                if time.monotonic() > noted + SECONDS_BETWEEN_NOTES and self.evidence.has_question and self.numbers:
                    note(self._progress())
                    noted = time.monotonic()

    def owner(self, number: int) -> int:
        """The first number of the target that paid for a run."""
        first = number - number % MOST_CALLS
        return self.accounts[0] if first == self._unread else first

    def _name_outputs(self, runs: Runs) -> None:
        names = to_y_names(runs.names or runs.y.shape[1], self.simulator.problem.x_names)
        try:
            self.evidence.name_outputs(tuple(map(Parameter, names)))
        except InputError as error:
            if runs.names:
                raise
            raise InputError(f"{error} To name a function's outputs, return a dict, or give outputs or -y.") from None

    def _fill(self) -> bool:
        """Give every idle worker a run, and say whether any was started."""
        if self.accounts == [self._unread] and self.evidence.has_question:
            self.accounts = first_numbers(self.evidence.question, self.identity)
            self._calls = Counter(map(self.owner, self._taken))
        if self.paid >= HOPELESS and not len(self.evidence.worked):
            return False
        if (view := (self.evidence.has_question and self.evidence.question, self.evidence.is_noisy)) != self._view:
            self._view, self._resting = view, set()  # a new scale, or noise, may undo a hit
        targets = {account: target for target, account in reversed(list(enumerate(self.accounts)))}
        started = False
        while self.evaluator.idle and (
            waiting := [a for a in targets if a not in self._resting and self._calls[a] < self.budget]
        ):
            account = min(waiting, key=lambda account: (self._calls[account], targets[account]))
            with threads(1):
                x = self._design(targets[account], self._calls[account])
            if x is None:
                self._resting.add(account)
                continue
            number = next(number for number in range(account, account + MOST_CALLS) if number not in self._taken)
            self._take(number)
            self._pending[number], started = x, True
            self.evaluator.start(number, x[self.simulator.x_order].astype(self.simulator.problem.x_dtype))
        return started

    def _design(self, target: int, calls: int) -> Array | None:
        evidence, pending = self.evidence, list(self._pending.values())
        standing = evidence.standing(target) if evidence.has_question and self.numbers else None
        is_met = standing is not None and evidence.is_informed and standing.is_met
        if self.first is not None and not (calls or is_met or _is_among(self.first[target], evidence.x, pending)):
            return self.first[target]
        if standing is not None and self._needs_repeat(standing, is_met or calls == self.budget - 1):
            return evidence.x[standing.best]
        if is_met:
            return None
        return self._planner.next(target, pending, from_the_middle=not evidence.brief.has_objective)

    def _needs_repeat(self, standing: Standing, is_ending: bool) -> bool:
        """One repeated run shows whether the simulator is noisy, and so whether a good run was merely lucky."""
        evidence = self.evidence
        if not self.may_be_noisy or evidence.is_noisy is not None or not standing.usable.any():
            return False
        if standing.is_met and standing.feasible[standing.best] and standing.goal.valued.sum() > 1:
            return False  # noise does not hit several values at once
        tried = [*self._pending.values(), *evidence.x[np.array(self.reasons) != ""]]
        if any(_is_among(x, evidence.x) for x in self._pending.values()) or _is_among(evidence.x[standing.best], tried):
            return False
        return is_ending or (evidence.brief.has_objective and evidence.is_informed)

    def _take(self, number: int) -> None:
        self._taken.add(number)
        self._calls[self.owner(number)] += 1

    def _progress(self) -> str:
        standings = [self.evidence.standing(target) for target in range(min(len(self.accounts), 100))]
        first, text = standings[0], f"{self.paid:,} new calls"
        if len(standings) == first.objectives.shape[1] == 1 and first.feasible.any():
            name = first.specification.objectives[0].formula.text
            return f"{text}; the best design has {name} = {first.objectives[first.best, 0]:.5g}."
        error = np.median([standing.errors[standing.best] for standing in standings])
        return f"{text}; the {'median ' * (len(standings) > 1)}true error is {error:.3g}."


def _is_among(x: Array, *tables: Any) -> bool:
    return any(len(designs) and (np.asarray(designs) == x).all(1).any() for designs in tables)
