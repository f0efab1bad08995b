"""Ranked designs: the result of `solve`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from backfold.data.arrays import Array
from backfold.model.judging import Judgement
from backfold.model.question import Question
from backfold.search.reasons import Reason
from backfold.search.targets import Targets
from backfold.spaces.space import Space

VERDICTS = np.array([reason.verdict for reason in Reason])
OWN_COLUMNS = "target", "name", "rank", "error", "reachable", "verdict", "yield"
MOST_SHOWN = 8  # outputs, in a printed table


@dataclass(frozen=True, eq=False, repr=False)
class Designs:
    """For each target, designs in the user's units, best first.

    Attributes
    ----------
    x
        (targets, proposals, D), always within the bounds, grids and constraints on parameters.
    y
        (targets, proposals, M), what the forward model predicts for them, or what the simulator gave.
    error
        (targets, proposals), the mean squared error to expect from the simulator, in y's units.
    simulated
        Whether `y`, `error` and the verdicts come from the true simulator.
    yields
        (targets, proposals), under a tolerance: the share of made parts that will meet all ranges.
    deviation
        (targets, proposals, coordinates), if simulated: the standard deviation of y as an estimate from noisy runs.
    """

    x: Array
    y: Array
    error: Array
    question: Question
    simulated: bool = False
    yields: Array | None = None
    deviation: Array | None = field(default=None, kw_only=True)
    settled: Array | None = field(
        default=None, kw_only=True
    )  # (targets, proposals): verdicts known from elsewhere, or ""

    def __len__(self) -> int:
        return len(self.x)

    @property
    def targets(self) -> Targets:
        return self.question.targets

    @property
    def x_space(self) -> Space:
        return self.question.model.x_space

    @property
    def names(self) -> Array | None:
        """(targets,), if the targets have names."""
        return self.targets.names

    @cached_property
    def verdicts(self) -> Array:
        """(targets, proposals): "yes", "unsure" or "no", the worst of each design's requirements and conditions."""
        worst = np.zeros(self.error.shape, int)
        for judgement in self._judgements():
            worst[judgement.rows] = judgement.reasons.amax(-1).numpy().T
        for rows in self.question.groups if self.question.conditions else ():
            worst[rows] = worst[rows].max(0)
        return VERDICTS[worst] if self.settled is None else np.where(self.settled == "", VERDICTS[worst], self.settled)

    @property
    def verdict(self) -> Array:
        """(targets,), that of each target's best design."""
        return self.verdicts[:, 0]

    @property
    def reachable(self) -> Array:
        """(targets,), whether the verdict is yes."""
        return self.verdict == "yes"

    @property
    def low(self) -> Array:
        """(targets, proposals, M), the low end of a 90% interval for what each design will really give."""
        return self._intervals[0]

    @property
    def high(self) -> Array:
        """The high end of that interval."""
        return self._intervals[1]

    @cached_property
    def objectives(self) -> Array:
        """(targets, proposals, objectives), with those to maximize first."""
        values = np.empty((*self.error.shape, len(self.question.specification.objectives)))
        for judgement in self._judgements() if values.size else ():
            values[judgement.rows] = judgement.objectives[0]
        return values

    def requirements(self, targets: Array | None = None) -> pd.DataFrame:
        """For each design and requirement: what was asked, what is expected, its interval, the verdict, and why.

        `targets` picks some of them, counted from 0.
        """
        columns = ["target", "rank", "requirement", "asked", "expected", "low", "high", "at", "verdict", "reason"]
        rows = [row for judgement in self._judgements(targets) for row in judgement.requirements()]
        frame = pd.DataFrame(rows, columns=columns, dtype=object).sort_values(
            "target", kind="stable", ignore_index=True
        )
        # One complex requirement must not make the others look so.
        frame = frame.astype(
            {name: cells.dtype for name, cells in frame.infer_objects().items() if cells.dtype != complex}
        )
        if self.names is not None:
            frame.insert(1, "name", self.names[frame["target"].to_numpy(int) - 1])
        return frame

    def to_frame(self) -> pd.DataFrame:
        """One row per design, with its parameters, verdict, objectives and outputs. Targets and ranks count from 1."""
        count, proposals = self.error.shape
        place: dict[str, Array] = {"target": np.arange(1, count + 1).repeat(proposals)}
        place |= {} if self.names is None else {"name": self.names.repeat(proposals)}
        place["rank"] = np.tile(np.arange(1, proposals + 1), count)
        answer = {
            "error": self.error.ravel(),
            "reachable": self.reachable.repeat(proposals),
            "verdict": self.verdicts.ravel(),
        }
        answer |= {} if self.yields is None else {"yield": self.yields.ravel()}
        model = self.question.model
        for objective, values in zip(self.question.specification.objectives, self.objectives.T, strict=True):
            if objective.formula.text not in (*model.x_names, *model.y_names):
                answer[objective.formula.text] = values.T.ravel()
        x, y = (
            space.to_frame(values.reshape(count * proposals, -1)).rename(
                columns={name: f"{name} ({kind})" for name in OWN_COLUMNS}
            )
            for space, values, kind in ((model.x_space, self.x, "parameter"), (model.y_space, self.y, "output"))
        )
        return pd.concat([pd.DataFrame(place), x, pd.DataFrame(answer), y], axis=1)

    def summary(self) -> str:
        """How many targets got each verdict, and for a few targets, why a design did not get a yes."""
        counts = ", ".join(f"{(self.verdict == word).sum():,} {word}" for word in dict.fromkeys(VERDICTS))
        lines = [f"Verdicts: {counts}." if len(self) > 1 else f"Verdict: {self.verdict[0]}."]
        objectives = self.question.specification.objectives
        if len(objectives) == 1 and (len(self) == 1 or self.question.conditions):
            values = objectives[0].sign * self.objectives[:, 0, 0]
            lines[0] += f" The best design has {objectives[0].formula.text} = {objectives[0].sign * values.min():.5g}."
        if self.yields is not None and len(self) == 1:
            lines[0] += f" Of the parts made, {self.yields[0, 0]:.0%} will meet the ranges."
        doubts = self.requirements(np.flatnonzero(~self.reachable)[:5]).query("rank == 1 and verdict != 'yes'")
        for row in doubts.head(10).to_dict("records"):
            whose = f"Target {row.get('name') or row['target']}, " * (len(self) > 1)
            lines.append(f"  {whose}{row['requirement']} {row['asked']}: {row['verdict']}, as {row['reason']}.")
        return "\n".join(lines)

    @cached_property
    def _intervals(self) -> Array:
        ends = np.stack([self.y, self.y])
        for judgement in () if self.simulated and self.deviation is None else self._judgements():
            ends[:, judgement.rows] = judgement.outputs[1:]
        return ends

    def _judgements(self, chosen: Array | None = None) -> Iterator[Judgement]:
        for rows in self.question.blocks(self.x.shape[1]):
            if len(rows := rows if chosen is None else rows[np.isin(rows, chosen)]):
                y, deviation = self.y[rows] if self.simulated else None, self.deviation
                yield Judgement(self.question, rows, self.x[rows], y, None if deviation is None else deviation[rows])

    def _shown(self) -> pd.DataFrame:
        outputs = self.y.shape[-1]
        return self.to_frame().iloc[:, : -outputs if outputs > MOST_SHOWN else None].drop(columns="reachable")

    def __repr__(self) -> str:
        return f"{self._shown().to_string(index=False, max_rows=20)}\n{self.summary()}"

    def _repr_html_(self) -> str:
        return self._shown().to_html(index=False, max_rows=20, float_format="{:.6g}".format)
