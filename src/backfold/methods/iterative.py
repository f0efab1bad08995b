"""What is common to the methods that learn nothing, and search the forward model anew for each target."""

from abc import abstractmethod

import torch
from torch import Tensor

from backfold.errors import InputError, require_count
from backfold.methods.method import Inverse
from backfold.search.query import Query
from backfold.search.ranking import best_distinct, take

CANDIDATES_AT_ONCE = 4096
CELLS_AT_ONCE = 1 << 19
MOST_ROUNDS = 100_000
SHORTLIST = 3  # candidates, beyond those asked for, that the precise forward model compares


class IterativeSearch(Inverse):
    """Works on a block of targets at a time, with `candidates` designs in hand for each."""

    def __init__(self, candidates: int) -> None:
        super().__init__()
        self.candidates = candidates

    @abstractmethod
    def search(self, query: Query, count: int, generator: torch.Generator) -> Tensor:
        """At least `count` candidates. The targets share their random numbers, so that none affects another."""

    def propose(self, query: Query, count: int) -> Tensor:
        at_once = min(CANDIDATES_AT_ONCE, CELLS_AT_ONCE // query.goal.low.shape[1])
        size = max(1, at_once // max(self.candidates, count))
        parts = []
        for start in range(0, len(query.goal), size):
            block, generator = query[start : start + size], torch.Generator().manual_seed(query.setting.seed % 2**63)
            parts.append(best(self.search(block, count, generator), block, count))
        return torch.cat(parts, 1)


def require_rounds(name: str, rounds: int) -> None:
    """Refuse a search that would never end, as a damaged file may ask for."""
    require_count(name, rounds)
    if rounds > MOST_ROUNDS:
        raise InputError(f"{name} can be at most {MOST_ROUNDS:,}, not {rounds:,}.")


def require_room(name: str, candidates: int) -> None:
    """Refuse a search in which a single target would not fit a block."""
    if candidates > CANDIDATES_AT_ONCE:
        raise InputError(f"{name} must be at most {CANDIDATES_AT_ONCE}, not {candidates}.")


def first_guesses(query: Query, count: int) -> Tensor:
    """Of the model's thousands of random designs, those closest to each target; repeated if there are too few.

    Screening them is one matrix product, and stands in for searching from them all.
    """
    nearest = query.neighbours(count)
    return nearest[torch.arange(count) % len(nearest)]


def best(x: Tensor, query: Query, count: int) -> Tensor:
    """The `count` best distinct candidates, as allowed designs."""
    x, categorical = query.setting.region.settle(x), query.setting.region.space.categorical
    if len(x) > count + SHORTLIST:
        x = take(x, best_distinct(x, query.screen(x)[1], count + SHORTLIST, categorical)[0])
    return take(x, best_distinct(x, query.assess(x)[1].score, count, categorical)[0])
