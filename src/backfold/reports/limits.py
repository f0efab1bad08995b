"""Where targets and objectives belong in a figure, those given as formulas too."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from backfold.data.arrays import Array
from backfold.errors import InputError
from backfold.model.question import Question
from backfold.reports.outputs import Trace, arrange, numbers
from backfold.search.formulas import Formula, Language
from backfold.search.functions import REDUCTIONS

PROBES = 8


@dataclass(frozen=True)
class Mark:
    """The low and high ends (2, targets) for a function, such as "mean", of these points of a curve."""

    function: str
    points: Array
    ends: Array


@dataclass(eq=False)
class Limits:
    """The low and high ends (2, targets, points) of a trace, NaN where open."""

    trace: Trace
    ends: Array
    marks: list[Mark] = field(default_factory=list)
    has_objective: bool = False

    @property
    def matters(self) -> bool:
        return self.has_objective or bool(self.marks) or not np.isnan(self.ends).all()

    def narrow(self, points: Array, ends: Array) -> None:
        for side, tighter in enumerate((np.fmax, np.fmin)):
            self.ends[side][:, points] = tighter(self.ends[side][:, points], ends[side, :, None])


def limits_of(question: Question, rows: Array) -> list[Limits]:
    """For every output, and for each formula that is no stretch of one."""
    model, targets = question.model, question.targets[rows]
    ends, x = np.stack([numbers(model.y_space, end) for end in (targets.low, targets.high)]), _probes(question)[0][0]
    found = [Limits(trace, trace(x, ends)) for traces in arrange(model.language) for trace in traces]
    for formula, ends in targets.formulas.items():
        function, band = _reduction(formula, model.language)
        limits, points = _place(band, found, question, len(rows))
        # A limit on the highest point from above is one on every point, and likewise from below.
        is_pointwise = np.array([[function in ("", "min")], [function in ("", "max")]])
        is_pointwise = is_pointwise & ((ends[0] != ends[1]) | (not function))
        limits.narrow(points, np.where(is_pointwise, ends, np.nan))
        if not np.isnan(rest := np.where(is_pointwise, np.nan, ends)).all():
            limits.marks.append(Mark(function, points, rest))
            limits, points = _place(formula, found, question, len(rows))
            limits.narrow(points, ends)
    for objective in question.specification.objectives:
        if objective.formula.names & set(model.y_names):
            band = _reduction(objective.formula, model.language)[1]
            _place(band, found, question, len(rows))[0].has_objective = True
    return found


def _reduction(formula: Formula, language: Language) -> tuple[str, Formula]:
    """The function and the band of a formula such as mean(y[1:5]); "" and itself for any other."""
    if (call := re.fullmatch(r"(\w+)\s*\((.*)\)", formula.text)) and call[1].lower() in REDUCTIONS:
        with suppress(InputError):
            return call[1].lower(), language.formula(call[2])
    return "", formula


def _place(formula: Formula, found: list[Limits], question: Question, count: int) -> tuple[Limits, Array]:
    """The trace that has the formula's values, and at which points. If there is none, one is added to `found`."""
    probes, wider = _probes(question), [formula]
    if formula.axis is not None:
        with suppress(InputError):  # db(S[2:3]) is drawn along the whole of S
            wider.insert(0, question.model.language.formula(re.sub(r"\[[^]]*:[^]]*]", "[:]", formula.text)))
    label = next((each.trace.axis_label for each in found if each.trace.formula.names & formula.names), "")
    fresh = [Limits(Trace(each, axis_label=label), np.full((2, count, each.width), np.nan)) for each in wider]
    values = Trace(formula)(*probes)
    for limits in found + fresh:
        own = limits.trace.formula
        if not formula.names <= own.names or (own.axis is None) != (formula.axis is None):
            continue
        points = np.array([0]) if formula.axis is None else np.flatnonzero(np.isin(limits.trace.axis, formula.axis))
        if len(points) == formula.width and np.allclose(limits.trace(*probes)[:, points], values, 1e-9, 0, True):
            break
    if limits in fresh:
        found.append(limits)
    return limits, points


def _probes(question: Question) -> tuple[Array, Array]:
    """The numbers of a few designs, on which two spellings of one quantity agree."""
    model = question.model
    x = model.surrogate.anchors[:PROBES]
    return model.x_space.unscaled(x.numpy()), model.y_space.unscaled(model.surrogate(x).numpy())
