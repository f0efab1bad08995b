"""What a report says about designs: what was asked, what is recommended, whether it passes, and what else there is."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.inputs import as_interval
from backfold.errors import listing
from backfold.model.designs import OWN_COLUMNS, Designs
from backfold.model.model import Model
from backfold.reports.achieved import target_against_achieved
from backfold.reports.cases import MOST_EXAMPLES, WORDS, Case, cases_of, examples, target_name
from backfold.reports.designs import distinct_solutions, pareto_front
from backfold.reports.section import MOST_TABLE_ROWS, Section
from backfold.reports.style import rounded, spelled

MOST_CASES = 12
MOST_WISHES = 12
OBJECTIVES = {"maximize": "as high as can be", "minimize": "as low as can be"}
RELATIONS = {">= ": "at least ", "<= ": "at most ", "= ": "", "..": " to "}
HEADLINES = {
    "yes": "Pass. This design meets every requirement.",
    "unsure": "Unsure. This design may meet the requirements, but that is not shown.",
    "no": "Fail. No design was found that meets every requirement; this one comes closest.",
}
KEY = (
    "A requirement passes if it holds with the model's error allowed for, fails if it is missed by more than that "
    "error, and is unsure otherwise. The interval holds the true value nine times in ten."
)


@dataclass(frozen=True, eq=False)
class Answer:
    model: Model
    designs: Designs

    def sections(self) -> Iterator[Section]:
        yield self._asked()
        yield self._recommended()
        if len(self._requirements):
            yield self._verdicts()
        yield self._achieved()
        if self.designs.x.shape[1] > 1:
            yield self._alternatives()
        if self._cases[0].is_front:
            yield self._trade_off()

    @cached_property
    def _cases(self) -> list[Case]:
        return cases_of(self.model, self.designs)

    @cached_property
    def _listed(self) -> list[Case]:
        """Of too many to list, those that need attention come first."""
        if len(self._cases) <= MOST_CASES:
            return self._cases
        return sorted(self._cases, key=lambda case: -list(WORDS).index(case.verdict))[:MOST_CASES]

    @cached_property
    def _requirements(self) -> pd.DataFrame:
        """Those of the listed targets' recommended designs."""
        best = {row + 1: case.best + 1 for case in self._listed for row in case.rows}
        frame = self.designs.requirements(np.array(list(best)) - 1)
        frame = frame[frame["rank"] == frame["target"].map(best)]
        return frame.sort_values("target", key=lambda targets: targets.map(list(best).index), kind="stable")

    @property
    def _whose(self) -> str:
        return "condition" if self.designs.question.conditions else "target"

    def _asked(self) -> Section:
        designs, question, points = self.designs, self.designs.question, []
        wishes: dict[int, list[str]] = {}
        for row in self._requirements.to_dict("records"):
            if row["asked"] not in OBJECTIVES:
                wishes.setdefault(row["target"] - 1, []).append(f"{_stretch(row)}: {_wish(row)}")
        for place in (row for case in self._listed for row in case.rows):
            for name, cells in designs.targets.settings.items():
                if name not in question.conditions and not pd.isna(cells[place]):
                    wishes.setdefault(place, []).append(f"{name}: {_in_words(spelled(cells[place]))}")
        for parts in wishes.values():
            parts[MOST_WISHES:] = [f"and {len(parts) - MOST_WISHES} more"] * (len(parts) > MOST_WISHES)
        points += wishes.pop(0, []) if len(designs) == 1 else []
        points += [
            f"{each.formula.text}: {OBJECTIVES[str(each).split()[0]]}" for each in question.specification.objectives
        ]
        points += [f"{name}: fixed at {value}" for name, value in question.fixed.items()]
        points += [f"{name}: {self._bounds(name, given)}" for name, given in question.bounds.items()]
        points += [f"{name}: made with a standard deviation of {sd:g}" for name, sd in question.tolerance.items()]
        points += dict.fromkeys(each.text for each in question.constraints)
        rows = [(target_name(designs, row), "; ".join(parts)) for row, parts in wishes.items()]
        table = pd.DataFrame(rows, columns=[self._whose, "asked"]) if rows else None

        if not len(self._requirements):
            text = "The table of designs does not say. Give the targets too, and each requirement will be judged."
        elif question.conditions:
            text = f"One design that holds under each of these conditions of {listing(question.conditions)}."
        elif len(designs) > 1:
            text = f"A design for each of {len(designs):,} targets."
        else:
            text = f"A design{'' if designs.names is None else ' for ' + target_name(designs, 0)} with:"
        if self._listed is not self._cases:
            text += f" The tables list {MOST_CASES} targets, with those that do not pass first."
        text += " Throughout:" * bool(points and len(designs) > 1)
        return Section("What was asked", text, table=table, points=points)

    def _bounds(self, name: str, given: Any) -> str:
        if self.model.x_space.columns[self.model.x_names.index(name)].choices:
            return f"one of {', '.join(map(str, np.atleast_1d(given)))}"
        low, high = as_interval(given, name)
        return (
            f"at most {high:g}" if np.isinf(low) else f"at least {low:g}" if np.isinf(high) else f"{low:g} to {high:g}"
        )

    def _recommended(self) -> Section:
        designs, counts = self.designs, Counter(case.verdict for case in self._cases)
        worst, case = [word for word in WORDS if counts[word]][-1], self._cases[0]
        table, notes = self._table([(case, case.best) for case in self._listed]), []
        if len(self._cases) > 1:
            headline = f"Of {len(self._cases):,} designs: {', '.join(f'{counts[w]:,} {WORDS[w]}' for w in WORDS)}."
        else:
            headline, table = HEADLINES[worst], table.drop(columns=["verdict", "design"])
            doubts = self._requirements.query("verdict != 'yes' and verdict == @worst").drop_duplicates("requirement")
            notes += [f"{_stretch(row)}: {row['reason']}." for row in doubts.head(3).to_dict("records")]
            if "yield" in table and table["yield"][0]:
                headline += f" Its yield is {table['yield'][0]}."
        if case.is_front:
            which = f"This is design {case.best + 1}" if len(self._cases) == 1 else "Each is the design"
            notes.append(f"The objectives compete. {which} of the trade-off, nearest to the best of all objectives.")
        if designs.yields is not None:
            notes.append("The yield is the share of made parts that will meet every range, given the tolerances.")
        if designs.settled is not None:
            notes.append(
                "The designs come from a saved table, whose verdicts stand where they are the worse."
                if len(self._requirements)
                else "The verdicts are those of the saved table, and were not checked."
            )
        source = "come from the true simulator" if designs.simulated else "are predicted by a model of the runs"
        notes.append(f"The outputs on this page {source}.")
        title = "Recommended design" + "s" * (len(self._cases) > 1)
        if len(self._cases) > 1 and not table["design"].ne(1).any():
            table = table.drop(columns="design")
        return Section(title, " ".join(notes), table=table, headline=headline, verdict=WORDS[worst])

    def _table(self, chosen: list[tuple[Case, int]]) -> pd.DataFrame:
        """A row for each of these designs, with its verdict, parameters, objectives and yield."""
        designs, question = self.designs, self.designs.question
        rows, ranks = [case.rows[0] for case, _ in chosen], [rank for _, rank in chosen]
        table: dict[str, Any] = {"target": [case.name for case, _ in chosen]} if len(self._cases) > 1 else {}
        table |= {"design": np.add(ranks, 1), "verdict": [WORDS[word] for word in designs.verdicts[rows, ranks]]}
        for column, values in zip(self.model.x_space.columns, designs.x[rows, ranks].T, strict=True):
            if column.name not in question.conditions:
                name = column.name + " (parameter)" * (column.name in (*OWN_COLUMNS, "design"))
                table[name] = values if column.choices else rounded([column.low, column.top, *values], 6)[2:]
        for index, objective in enumerate(question.specification.objectives):
            if objective.formula.text not in self.model.x_names:
                name = objective.formula.text + ", at worst" * bool(question.conditions)
                name += " (objective)" * (name in table)
                table[name] = [_figures(*case.objectives[:, rank, index])[0] for case, rank in chosen]
        if designs.yields is not None:
            table["yield"] = [_share(share) for share in designs.yields[rows, ranks]]
        return pd.DataFrame(table)

    def _verdicts(self) -> Section:
        designs, rows = self.designs, []
        for row in self._requirements.to_dict("records"):
            expected, low, high = _figures(row["expected"], row["low"], row["high"])
            rows.append(
                ({self._whose: target_name(designs, row["target"] - 1)} if len(designs) > 1 else {})
                | {"requirement": _stretch(row), "asked": _wish(row), "verdict": WORDS[row["verdict"]]}
                | {
                    "simulated" if designs.simulated else "expected": expected
                    + f" at {row['at'].strip('[]')}" * bool(row["at"])
                }
                | ({} if designs.simulated else {"90% interval": f"{low} to {high}" * (low != high)})
                | {"reason": row["reason"]}
            )
        text = "Each requirement is judged on what the simulator gave." if designs.simulated else KEY
        text += " Of a band, the worst point is shown." * bool(self._requirements["at"].any())
        text += " The verdicts are for the design as given, before any scatter." * (designs.yields is not None)
        if len(rows) > MOST_TABLE_ROWS:  # what is cut off must not be what fails
            rows.sort(key=lambda row: row["verdict"] == "pass")
        return Section("Requirements", text, table=pd.DataFrame(rows))

    def _achieved(self) -> Section:
        text = "Ranges that are allowed are green, and values that were asked for are black. "
        text += "The recommended design is blue" + ("." if self.designs.simulated else ", with its 90% interval.")
        if len(self.designs) > MOST_EXAMPLES:
            text += " Curves are drawn for a few of the targets, from the best met to the worst."
        return Section("Target against achieved", text, [target_against_achieved(self.model, self.designs)])

    def _alternatives(self) -> Section:
        chosen = [(case, rank) for case in examples(self._cases) for rank in range(len(case.verdicts))]
        text = (
            "Each line is one design, and each parameter runs between its bounds. Lines that lie apart are different "
            "ways to do the job. Of many parameters, those that differ most are drawn."
        )
        return Section("Alternatives", text, [distinct_solutions(self.model, self.designs)], self._table(chosen))

    def _trade_off(self) -> Section:
        text = (
            "The best compromises that were found: along this Pareto front, one objective gains only as another loses. "
            "The numbers are those of the alternatives above."
        )
        return Section("Trade-off", text, [pareto_front(self.model, self.designs)])


def _stretch(row: dict[Any, Any]) -> str:
    """A requirement's name. A stretch of outputs is worded, and a formula's band stays as it was written."""
    name = str(row["requirement"])
    return name.replace(":", " to ") if row["at"] and "[" not in name and name.count(":") == 1 else name


def _wish(row: dict[Any, Any]) -> str:
    asked = str(row["asked"])
    if row["at"] and asked.startswith("="):
        return "the target curve"
    return OBJECTIVES.get(asked) or _in_words(asked)


def _in_words(asked: str) -> str:
    for sign, words in RELATIONS.items():
        if asked.startswith(sign) or (sign == ".." and sign in asked):
            return asked.replace(sign, words, 1)
    return asked


def _figures(value: Any, low: Any, high: Any) -> list[str]:
    """A value and the ends of its interval, with enough digits to tell them apart."""
    if isinstance(value, str):
        return [value, "", ""]
    if pd.isna(value):
        return ["none", "", ""]
    width = abs(high - low)
    digits = int(np.clip(2 + np.log10(abs(value) / width + 1), 3, 7)) if 0 < width < np.inf else 6
    return [f"{each if each.imag else each.real:.{digits}g}" for each in (value, low, high)]


def _share(share: float) -> str:
    """A yield comes from a few hundred trial parts, which cannot show that none fails."""
    return "" if np.isnan(share) else "over 99%" if share > 0.99 else f"{share:.0%}"
