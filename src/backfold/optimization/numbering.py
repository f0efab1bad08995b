"""Which target paid for a run shows in its number."""

import hashlib
from collections.abc import Iterable

from backfold.model.question import Question
from backfold.spaces.space import as_choice

MOST_CALLS = 10_000


def first_number(question: object) -> int:
    """Where the numbers of one target's runs start.

    They follow from what is asked and of which model, so a target finds its own runs again whichever other targets
    come with it.
    """
    digest = hashlib.blake2b(repr(question).encode(), digest_size=6).digest()
    return (int.from_bytes(digest) + 1) * MOST_CALLS


def first_numbers(question: Question, identity: str) -> list[int]:
    """One for each target. Equal targets get the same."""
    targets, specification, numbers = question.targets, question.specification, [0] * len(question.targets)
    weights = specification.goal(targets).weights.double().numpy()
    for rows in question.groups:
        region = question.setting(rows[0]).region
        limits = region.space.limits.tolist(), [column.step and float(column.step) for column in region.space.columns]
        rules = region.banned.tolist(), sorted(constraint.text for constraint in region.constraints)
        for row in rows:
            asked = _plain(targets.low[row]), _plain(targets.high[row]), [f"{w:.3g}" for w in weights[row]]
            formulas = [(formula.text, _plain(ends[:, row])) for formula, ends in targets.formulas.items()]
            numbers[row] = first_number(
                (identity, (*asked, limits, rules, *formulas, *map(str, specification.objectives)))
            )
    return numbers


def _plain(values: Iterable[object]) -> tuple[str | float, ...]:
    return tuple(map(as_choice, values))
