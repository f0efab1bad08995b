"""The result of `compare`."""

from dataclasses import dataclass
from html import escape

import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Leaderboard:
    """One row for each method and mode, best first within a mode.

    Attributes
    ----------
    targets
        The y that every method was asked for.
    simulated
        Whether the judge was the true simulator, rather than a forward model trained apart.
    judge_mse
        The judge's own error on the runs that the targets come from.
    """

    table: pd.DataFrame
    targets: pd.DataFrame
    simulated: bool
    judge_mse: float

    def to_frame(self) -> pd.DataFrame:
        """The columns are explained in docs/methods.md."""
        return self.table.copy()

    @property
    def scoring(self) -> str:
        """How the errors were measured, in words."""
        start = f"The {len(self.targets):,} targets are runs that were set aside before any fitting."
        if self.simulated:
            return f"{start} Scored on the simulator, which repeats those runs with MSE {self.judge_mse:.3g}."
        return (
            f"{start} With no simulator, a separate forward model, trained apart, scored the designs. "
            f"Its own MSE is {self.judge_mse:.3g}; it cannot tell apart errors of that size or less, "
            "and it can misjudge designs that lie far from the runs."
        )

    def __repr__(self) -> str:
        return f"{self.table.to_string(index=False, float_format='{:.3g}'.format)}\n{self.scoring}"

    def _repr_html_(self) -> str:
        return f"{self.table.to_html(index=False, float_format='{:.3g}'.format)}<p>{escape(self.scoring)}</p>"


def ranked(table: pd.DataFrame) -> pd.DataFrame:
    """A design that the simulator cannot run is worse than any that it can."""
    table = table.sort_values(["mode", "failed", "relative_error"], ignore_index=True)
    table["rank"] = table.groupby("mode").cumcount() + 1
    errors = ["relative_error", "mse", "mse_se", *(["failed"] if table["failed"].any() else [])]
    return table[["mode", "rank", "method", *errors, "ms_per_target", "fit_s", "weights"]]
