"""Formulas over parameters, outputs and bands, for targets, constraints and objectives. They are never run as code."""

import ast
import keyword
import math
import operator
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from backfold.data.arrays import Array
from backfold.data.columns import match_name
from backfold.errors import InputError, listing
from backfold.search.functions import BETWEEN_POINTS, ELEMENTWISE, PERIODS, REDUCTIONS, splined
from backfold.spaces.curves import UNNAMED, Curve, named_curves
from backfold.spaces.space import Space

LONGEST = 500
OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
EXTREMES = {"min": torch.minimum, "max": torch.maximum}
FUNCTIONS = (*ELEMENTWISE, *REDUCTIONS)
SPELLINGS = {"^": "**", "≤": "<=", "≥": ">=", "\N{MINUS SIGN}": "-", "\N{MULTIPLICATION SIGN}": "*"}


@dataclass(frozen=True, eq=False)
class Formula:
    """Called with x and y as numbers in the user's units, it gives (..., 1), or a value for each place on `axis`.

    With `fine`, a peak's place or width is read off a spline, which shows how much it owes to the grid.

    `names` are the columns that it uses. It wraps round if it has a `period`. If it is the "min" or the "max" of a
    band, `extreme` says so, and has that band.
    """

    evaluate: Callable[[Tensor, Tensor, bool], Tensor]
    names: frozenset[str] = frozenset()
    axis: Array | None = None
    period: float = 0.0
    extreme: tuple[str, Formula] | None = None
    text: str = field(default="", kw_only=True)

    @property
    def width(self) -> int:
        return 1 if self.axis is None else len(self.axis)

    def __call__(self, x: Tensor, y: Tensor, fine: bool = False) -> Tensor:
        return self.evaluate(x, y, fine).expand(*torch.broadcast_shapes(x.shape[:-1], y.shape[:-1]), self.width)


@dataclass(frozen=True)
class Comparison:
    """smaller <= larger, or < if `strict`, or == if `equal`."""

    text: str
    smaller: Formula
    larger: Formula
    strict: bool = False
    equal: bool = False

    @property
    def difference(self) -> Formula:
        return replace(_combined(operator.sub, self.smaller, self.larger), text=self.text)


def constant(value: float) -> Formula:
    return Formula(lambda x, y, fine: torch.tensor([value], dtype=torch.float64), text=f"{value:g}")


def _combined(function: Callable[..., Tensor], *parts: Formula) -> Formula:
    axes = [part.axis for part in parts if part.axis is not None]
    if len({len(axis) for axis in axes}) > 1:
        raise _Refusal("its bands differ in their numbers of points")
    names = frozenset().union(*(part.names for part in parts))
    return Formula(
        lambda x, y, fine: function(*(part.evaluate(x, y, fine) for part in parts)), names, next(iter(axes), None)
    )


class _Refusal(Exception):
    """Why a text is no formula."""


@dataclass(frozen=True, eq=False)
class Language:
    """The formulas over one model's columns."""

    x_space: Space
    y_space: Space

    def formula(self, text: str, what: str = "formula") -> Formula:
        """A real number, or a band of them."""
        try:
            return replace(self._real(self._tree(text)), text=text.strip())
        except _Refusal as refusal:
            raise InputError(f"Cannot use the {what} {text!r}: {refusal}.") from None

    def column(self, name: str) -> Formula:
        """One output, whatever its name looks like."""
        return replace(self._columns(self.y_space, np.array([self.y_space.names.index(name)])), text=name)

    def comparisons(self, texts: str | Sequence[str]) -> list[Comparison]:
        """One for each comparison; `a < b < c` holds two."""
        found = []
        for text in [texts] if isinstance(texts, str) else texts:
            try:
                found += self._comparisons(text)
            except _Refusal as refusal:
                raise InputError(f"Cannot use the constraint {text!r}: {refusal}.") from None
        return found

    def _comparisons(self, text: str) -> list[Comparison]:
        if not isinstance(tree := self._tree(text), ast.Compare):
            raise _Refusal("it needs a comparison, with <=, <, >=, > or ==; give several constraints as a list")
        sides = [replace(self._real(side), text=self._spelled(side)) for side in (tree.left, *tree.comparators)]
        found = []
        for relation, pair in zip(tree.ops, pairwise(sides), strict=True):
            if not isinstance(relation, ast.Lt | ast.LtE | ast.Gt | ast.GtE | ast.Eq):
                raise _Refusal("the comparisons are <=, <, >=, > and ==")
            smaller, larger = pair[::-1] if isinstance(relation, ast.Gt | ast.GtE) else pair
            _combined(operator.sub, smaller, larger)
            found.append(
                Comparison(text, smaller, larger, isinstance(relation, ast.Lt | ast.Gt), isinstance(relation, ast.Eq))
            )
        return found

    @cached_property
    def curves(self) -> dict[str, Curve]:
        curves = {curve.name: curve for curve in reversed(named_curves(self.y_space))}
        return curves | {UNNAMED: next(iter(curves.values()))} if len(curves) == 1 else curves

    @cached_property
    def _aliases(self) -> dict[str, str]:
        """A plain stand-in for each name, as Python cannot parse `gap (nm)` or `lambda`."""
        names = dict.fromkeys([*self.x_space.names, *self.y_space.names, *self.curves])
        names |= dict.fromkeys(word for word in keyword.kwlist if match_name(word, names))  # yield, for YIELD
        return {name: f"_name_{index}_" for index, name in enumerate(names) if not re.fullmatch(r"[-+\d.eE]*\d|", name)}

    def _tree(self, text: str) -> ast.expr:
        if not isinstance(text, str) or len(text) > LONGEST:
            raise _Refusal(f"it must be text of at most {LONGEST} characters, such as 'a + b <= 2 * c'")
        names = sorted((name for name in self._aliases if name in text), key=len, reverse=True)
        # A column may share its name with a function, as `angle` often does.
        options = [re.escape(name) + r"(?!\s*\()" * (name.lower() in FUNCTIONS) for name in names]
        source = re.sub(
            rf"(?<![\w.])`?({'|'.join(options) or '(?!)'})`?(?![\w.])",
            lambda found: self._aliases[found[1]],
            text.strip(),
        )
        try:
            source = re.sub(r"(?<![<>=!])=(?!=)", "==", source.translate(str.maketrans(SPELLINGS)))
            with warnings.catch_warnings(action="ignore"):  # Python's advice on its own syntax
                return ast.parse(source, mode="eval").body
        except SyntaxError, ValueError, RecursionError, MemoryError:
            raise _Refusal("it is not a formula") from None

    def _spelled(self, node: ast.expr) -> str:
        names = {alias: name for name, alias in self._aliases.items()}
        return re.sub(r"_name_\d+_", lambda found: names.get(found[0], found[0]), ast.unparse(node))

    def _real(self, node: ast.expr) -> Formula:
        """Trying it once finds the complex values that no function has made real."""
        try:
            formula = self._parsed(node)
            x, y = (torch.ones(space.width, dtype=torch.float64) for space in (self.x_space, self.y_space))
            trial = formula(x, y)
        except RecursionError:
            raise _Refusal("it is nested too deeply") from None
        except RuntimeError:
            trial = torch.tensor(1j)
        if trial.is_complex():
            raise _Refusal("complex values have no order; take their abs, db, phase, angle, real or imag")
        return formula

    def _parsed(self, node: ast.expr) -> Formula:
        match node:
            case ast.Constant(int() | float() as value) if abs(value) < 1e300:
                return constant(float(value))
            case ast.Name():
                return self._variable(self._spelled(node))
            case ast.Subscript(ast.Name() as name, places):
                return self._band(self._spelled(name), places)
            case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
                return _combined(OPERATORS[type(sign)], self._parsed(left), self._parsed(right))
            case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
                return _combined(OPERATORS[type(sign)], self._parsed(operand))
            case ast.Call(ast.Name(name), [argument], []) if name.lower() in ELEMENTWISE:
                return replace(
                    _combined(ELEMENTWISE[name.lower()], self._parsed(argument)), period=PERIODS.get(name.lower(), 0.0)
                )
            case ast.Call(ast.Name(name), [argument], []) if name.lower() in REDUCTIONS:
                return self._reduction(name.lower(), self._parsed(argument))
            case ast.Call(ast.Name(name), [_, _, *_] as arguments, []) if name in EXTREMES:
                return _combined(lambda *parts: reduce(EXTREMES[name], parts), *map(self._parsed, arguments))
        raise _Refusal(f"only numbers, parameters, outputs, bands, + - * / ^ and {listing(FUNCTIONS, 30)} may appear")

    def _reduction(self, name: str, band: Formula) -> Formula:
        if (axis := band.axis) is None:
            raise _Refusal(f"{name} needs a band, as in {name}(y[400:500])")

        def evaluate(x: Tensor, y: Tensor, fine: bool) -> Tensor:
            points = band.evaluate(x, y, fine), torch.tensor(axis, dtype=torch.float64)
            return REDUCTIONS[name](*(splined(*points) if fine and name in BETWEEN_POINTS else points))

        return Formula(evaluate, band.names, extreme=(name, band) if name in EXTREMES else None)

    def _variable(self, given: str) -> Formula:
        name = match_name(given, [*self.x_space.names, *self.y_space.names])
        if name is None and given == "pi":
            return constant(math.pi)
        if name is None and given in self.curves:
            return self._band(given, ast.Slice())
        if name is None:
            known = f"the parameters {listing(self.x_space.names, 20)} or the outputs {listing(self.y_space.names)}"
            raise _Refusal(f"{given} is not one of {known}")
        space = self.x_space if name in self.x_space.names else self.y_space
        if space.columns[index := space.names.index(name)].choices:
            raise _Refusal(f"{name} is a category, so fix it or list its choices instead")
        return self._columns(space, np.array([index]))

    def _band(self, name: str, places: ast.expr) -> Formula:
        if (curve := self.curves.get(match_name(name, self.curves) or "")) is None:
            raise _Refusal(f"there is no curve {name}" + f", only {listing(self.curves)}" * bool(self.curves))
        columns, axis = np.arange(len(self.y_space.names))[curve.columns], curve.axis
        span = f"{name} runs from {axis.min():g} to {axis.max():g}"
        if isinstance(places, ast.Slice) and places.step is None:
            low, high = self._place(places.lower, -math.inf), self._place(places.upper, math.inf)
            low, high, step = min(low, high), max(low, high), abs(np.diff(axis)).max()
            if -math.inf < low <= axis.min() - step or axis.max() + step <= high < math.inf:
                raise _Refusal(f"its band reaches beyond the runs; {span}")
            if not (inside := (axis >= low) & (axis <= high)).any():
                raise _Refusal(f"no point lies in its band; {span}")
            return replace(self._columns(self.y_space, columns[inside]), axis=axis[inside])
        if not axis.min() <= (place := self._place(places, math.nan)) <= axis.max():
            raise _Refusal(span)
        order = axis.argsort()
        pair = order[np.searchsorted(axis[order], place).clip(1) + np.array([-1, 0])]
        share, ends = (
            float((place - axis[pair[0]]) / np.diff(axis[pair])[0]),
            self._columns(self.y_space, columns[pair]),
        )
        mix = torch.tensor([1 - share, share], dtype=torch.float64)
        return Formula(lambda x, y, fine: (ends.evaluate(x, y, fine) * mix).sum(-1, keepdim=True), ends.names)

    def _place(self, node: ast.expr | None, default: float) -> float:
        try:
            return default if node is None else float(ast.literal_eval(node))
        except ValueError, TypeError, OverflowError:
            raise _Refusal("a band is written with plain numbers, as in y[400:500]") from None

    def _columns(self, space: Space, columns: Array) -> Formula:
        """The values of columns of one kind."""
        starts, first = space.starts[columns].tolist(), space.columns[columns[0]]
        period, is_output = space.periods.get(first.name, 0.0), space is self.y_space
        planar = torch.from_numpy(space.paired[starts])

        def evaluate(x: Tensor, y: Tensor, fine: bool) -> Tensor:
            values = (y if is_output else x)[..., starts]
            if not planar.any():
                return values
            values = torch.complex(values, y[..., (space.starts[columns] + planar.numpy()).tolist()] * planar)
            return (values.angle() * period / math.tau - first.low) % period + first.low if period else values

        return Formula(evaluate, frozenset(space.names[index] for index in columns), period=period)
