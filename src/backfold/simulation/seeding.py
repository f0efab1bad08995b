"""Noise that depends on the seed and the run alone, whichever generator a simulator draws from."""

import hashlib
import inspect
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from backfold.problems.problem import Problem

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


class Seeder:
    """Seeds the global generators of NumPy, Python and PyTorch, and those that a simulator keeps at hand.

    A module's own `rng = np.random.default_rng(0)` would otherwise repeat its noise on every worker.
    """

    def __init__(self, problem: Problem, seed: int) -> None:
        self._seed = seed
        # The two modules have the methods of the generators that they hide.
        self._generators: dict[str, Any] = {"numpy.random": np.random, "random.random": random}
        for name, value in sorted(_at_hand(problem).items()):
            if isinstance(value, GENERATORS) and not isinstance(value, random.SystemRandom):
                self._generators[name] = value
        if hasattr(sys.modules.get("torch"), "default_generator"):
            self._generators["torch.random"] = sys.modules["torch"].default_generator

    def start(self, number: int, batched: bool) -> np.random.Generator:
        """Seed everything for the call that begins with run `number`, and give that call's own generator."""
        for name, generator in self._generators.items():
            _seed(generator, self._entropy(f"{number} {batched} {name}"))
        return np.random.Generator(np.random.PCG64(self._entropy(f"{number} {batched}")))

    @contextmanager
    def restoring(self) -> Iterator[None]:
        """Leave every generator as it was found."""
        with ExitStack() as stack:
            for generator in self._generators.values():
                if isinstance(generator, np.random.Generator):
                    stack.callback(setattr, generator.bit_generator, "state", generator.bit_generator.state)
                elif hasattr(generator, "getstate"):
                    stack.callback(generator.setstate, generator.getstate())
                else:
                    stack.callback(generator.set_state, generator.get_state())
            yield

    def _entropy(self, label: str) -> Any:
        # 128 bits: 32-bit seeds would repeat within 100,000 runs.
        digest = hashlib.blake2b(f"{self._seed} {label}".encode(), digest_size=16).digest()
        return np.frombuffer(digest, dtype="<u4")


def _seed(generator: Any, words: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(words).state
    elif hasattr(generator, "manual_seed"):
        generator.manual_seed(int(words.view("<u8")[0]))
    elif hasattr(generator, "getstate"):
        generator.seed(int.from_bytes(words.tobytes(), "little"))
    else:
        generator.seed(words)


def _at_hand(problem: Problem) -> dict[str, Any]:
    """The variables of a simulator: its attributes, bound arguments, module and closure."""
    function: Any = getattr(problem, "function", problem.forward)
    found: dict[str, Any] = {}
    if isinstance(function, partial):
        found |= {str(position): value for position, value in enumerate(function.args)} | function.keywords
        function = function.func
    found |= getattr(getattr(function, "__self__", function), "__dict__", {})
    function = inspect.unwrap(function if inspect.isroutine(function) else function.__call__)
    return found | getattr(function, "__globals__", {}) | _closure(function)


def _closure(function: Any) -> dict[str, Any]:
    """The variables that a nested function takes from the functions around it."""
    found = {}
    for position, cell in enumerate(getattr(function, "__closure__", None) or ()):
        with suppress(ValueError):  # not assigned yet
            found[function.__code__.co_freevars[position]] = cell.cell_contents
    return found
