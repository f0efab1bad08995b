"""Exact linear relations among parameters, such as the shares of a recipe that sum to one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from backfold.data.arrays import Array

EXACT = 0.02  # the most scatter about a relation, as a share of the parameters' own: what two printed digits leave
SPARE_RUNS = 4  # beyond the number of parameters, since fewer runs obey some relation by chance
ROWS_SURVEYED = 5000


@dataclass(frozen=True)
class Relation:
    """The sum of each named parameter times its coefficient is `total`, in the user's units."""

    coefficients: Mapping[str, float]
    total: float

    def __str__(self) -> str:
        def side(sign: int) -> list[str]:
            terms = ((name, sign * value) for name, value in self.coefficients.items() if sign * value > 0)
            return [name if value == 1 else f"{value:.6g} * {name}" for name, value in terms]

        right = side(-1) + [f"{self.total:.6g}"] * (self.total != 0 or not side(-1))
        return f"{' + '.join(side(1))} = {' + '.join(right)}".replace("+ -", "- ")


def find_relations(names: Sequence[str], values: Array) -> tuple[Relation, ...]:
    """One relation for each column of values (rows, columns) that earlier columns determine."""
    values = np.unique(values[:ROWS_SURVEYED], axis=0)
    varying = np.flatnonzero(np.ptp(values, axis=0))
    if len(values) < len(varying) + SPARE_RUNS or len(varying) < 2:
        return ()
    standard = (values - values.mean(0)) / np.where(np.ptp(values, axis=0), values.std(0), 1)
    if np.linalg.eigvalsh(np.corrcoef(standard[:, varying].T))[0] > EXACT**2:
        return ()
    free: list[int] = []
    relations = []
    for column in varying.tolist():
        weights = np.linalg.lstsq(standard[:, free], standard[:, column])[0]
        left = standard[:, column] - standard[:, free] @ weights
        # A few runs far off it show that the relation can be broken.
        if abs(left).max() > 3 * EXACT or left @ left > EXACT**2 * (len(values) - len(free) - 1):
            free.append(column)
            continue
        sources = [source for source, weight in zip(free, weights, strict=True) if abs(weight) > left.std() + 1e-9]
        relations.append(_tidy([names[index] for index in (*sources, column)], values[:, sources], values[:, column]))
    return tuple(relations)


def _tidy(names: Sequence[str], sources: Array, values: Array) -> Relation:
    """With the fewest digits that hold about as well as the best fit does."""
    sizes = sources.std(0)
    weights = np.linalg.lstsq((sources - sources.mean(0)) / sizes, values - values.mean())[0] / sizes
    allowed = 1.3 * (values - sources @ weights).std() + 1e-9 * values.std()
    options = (np.array([float(f"{weight:.{digits}e}") for weight in weights]) for digits in range(17))
    weights = next((option for option in options if (values - sources @ option).std() <= allowed), weights)
    totals = values - sources @ weights
    rounded = (0.0, *(float(f"{totals.mean():.{digits}e}") for digits in range(17)))
    total = next((total for total in rounded if abs(total - totals.mean()) <= allowed), float(totals.mean()))
    return Relation(dict(zip(names, [*(-weights).tolist(), 1.0], strict=True)), total)
