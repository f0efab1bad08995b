"""Constraints between parameters, such as `gap + diameter <= period`. They are parsed and never run as code."""

import ast
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from backfold.data.arrays import Array
from backfold.data.columns import match_name
from backfold.errors import InputError, listing
from backfold.spaces.space import Space

Formula: TypeAlias = Callable[[Array], Any]
LONGEST = 500
OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
FUNCTIONS = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
}
EXTREMES = {"min": np.minimum, "max": np.maximum}
SPELLINGS = {"^": "**", "≤": "<=", "≥": ">=", "\N{MINUS SIGN}": "-", "\N{MULTIPLICATION SIGN}": "*"}


@dataclass(frozen=True)
class Constraint:
    """smaller <= larger, or < if `strict`, or == if `equal`. Formulas take numbers (..., x width)."""

    text: str
    smaller: Formula
    larger: Formula
    strict: bool = False
    equal: bool = False

    def excess(self, numbers: Array) -> Array:
        """smaller - larger, or NaN where a formula is undefined."""
        with np.errstate(all="ignore"):
            return np.broadcast_to(self.smaller(numbers) - self.larger(numbers), numbers.shape[:-1])


def parse_constraints(texts: str | Sequence[str], space: Space) -> list[Constraint]:
    """One constraint per comparison; `a < b < c` holds two."""
    return [found for text in ([texts] if isinstance(texts, str) else texts) for found in _Parser(text, space).parse()]


class _Parser:
    def __init__(self, text: str, space: Space) -> None:
        if not isinstance(text, str) or len(text) > LONGEST:
            raise InputError(f"A constraint is text of at most {LONGEST} characters, such as 'a + b <= 2 * c'.")
        self.text, self.space = text, space
        self.aliases = {f"_parameter_{index}": name for index, name in enumerate(space.names)}

    def parse(self) -> list[Constraint]:
        try:
            tree = ast.parse(self._source(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._refusal("it is not a formula") from None
        if not isinstance(tree, ast.Compare):
            raise self._refusal("it needs a comparison: <=, <, >=, > or ==")
        sides = [self._formula(side) for side in (tree.left, *tree.comparators)]
        constraints = []
        for relation, pair in zip(tree.ops, pairwise(sides), strict=True):
            if not isinstance(relation, ast.Lt | ast.LtE | ast.Gt | ast.GtE | ast.Eq):
                raise self._refusal("the comparisons are <=, <, >=, > and ==")
            smaller, larger = pair[::-1] if isinstance(relation, ast.Gt | ast.GtE) else pair
            strict, equal = isinstance(relation, ast.Lt | ast.Gt), isinstance(relation, ast.Eq)
            constraints.append(Constraint(self.text, smaller, larger, strict, equal))
        return constraints

    def _source(self) -> str:
        """The text in Python's spelling, with names such as `gap (nm)` or `lambda` swapped for plain ones."""
        alias_of = {name: alias for alias, name in self.aliases.items() if not re.fullmatch(r"[\d.]*", name)}
        names = "|".join(map(re.escape, sorted(alias_of, key=len, reverse=True))) or "(?!)"
        source = re.sub(rf"(?<![\w.])`?({names})`?(?![\w.])", lambda found: alias_of[found[1]], self.text.strip())
        source = source.translate(str.maketrans(SPELLINGS))
        return re.sub(r"(?<![<>=!])=(?!=)", "==", source)

    def _formula(self, node: ast.expr) -> Formula:
        match node:
            case ast.Constant(int() | float() as value) if abs(value) < 1e300:
                return lambda _: np.float64(value)
            case ast.Name(name):
                return self._variable(name)
            case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
                first, second = self._formula(left), self._formula(right)
                return lambda numbers: OPERATORS[type(operator)](first(numbers), second(numbers))
            case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
                inner = self._formula(operand)
                return lambda numbers: OPERATORS[type(sign)](inner(numbers))
            case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
                inner = self._formula(argument)
                return lambda numbers: FUNCTIONS[name](inner(numbers))
            case ast.Call(ast.Name(name), [_, _, *_] as arguments, []) if name in EXTREMES:
                parts = [self._formula(argument) for argument in arguments]
                return lambda numbers: reduce(EXTREMES[name], [part(numbers) for part in parts])
        raise self._refusal(
            f"only numbers, parameters, + - * / ^ and {listing([*FUNCTIONS, *EXTREMES], 12)} may appear"
        )

    def _variable(self, given: str) -> Formula:
        name = self.aliases.get(given) or match_name(given, self.space.names)
        if name is None and given == "pi":
            return lambda _: np.float64(math.pi)
        if name is None:
            raise self._refusal(f"{given} is not one of the parameters {listing(self.space.names, 20)}")
        index = self.space.names.index(name)
        if self.space.columns[index].choices:
            raise self._refusal(f"{name} is a category, so fix it or list its choices instead")
        return lambda numbers: numbers[..., self.space.spans[index].start]

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"Cannot use the constraint {self.text!r}: {reason}.")
