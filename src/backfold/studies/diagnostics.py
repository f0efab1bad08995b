"""How far a model's posteriors can be trusted, measured on runs that it was not trained on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from backfold.data.arrays import Array
from backfold.errors import InputError, require_count
from backfold.model.model import Model
from backfold.model.sampling import complete_rows, posterior_of
from backfold.model.simulator import Simulator
from backfold.simulation import Workers

LEVELS = np.arange(1, 101) / 101
FEWEST_ROWS = 4
RESIMULATED = 4  # draws per row
DRAWS_AT_ONCE = 1 << 16


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics:
    """The calibration, sharpness and consistency of the parameters that vary.

    Attributes
    ----------
    coverage
        (parameters, levels): how often the central interval of each of `levels` held the truth.
    widths, prior_widths
        (parameters,): the median width of the 68% interval in the user's units, and the prior's; NaN for a category.
    resimulation_error
        The mean squared difference between an observation and the y of a draw, noise included.
    simulated
        Whether those y come from the true simulator rather than the forward model.
    """

    names: tuple[str, ...]
    levels: Array
    coverage: Array
    widths: Array
    prior_widths: Array
    resimulation_error: float
    simulated: bool
    rows: int

    @property
    def calibration_errors(self) -> Array:
        """Each parameter's median gap between coverage and level (Ardizzone et al., 2019)."""
        return np.median(abs(self.coverage - self.levels), axis=1)

    @property
    def calibration_error(self) -> float:
        """The mean of `calibration_errors`."""
        return float(self.calibration_errors.mean())

    @property
    def chance_error(self) -> float:
        """About the calibration error that exact posteriors would show on so few rows."""
        return 0.29 / self.rows**0.5

    def to_frame(self) -> pd.DataFrame:
        """One row per parameter."""
        columns = {"calibration error": self.calibration_errors, "68% width": self.widths}
        return pd.DataFrame({"parameter": self.names, **columns, "prior's width": self.prior_widths})

    def __repr__(self) -> str:
        judge = "simulator" if self.simulated else "forward model"
        return (
            f"On {self.rows:,} runs the calibration error is {self.calibration_error:.1%} (chance alone gives about "
            f"{self.chance_error:.1%}), and draws re-simulate with MSE {self.resimulation_error:.3g} on the {judge}.\n"
            + self.to_frame().to_string(index=False, float_format="{:.3g}".format)
        )


def diagnose(
    model: Model, x: Any = None, y: Any = None, *, n: int = 200, simulator: Any = None, seed: int = 0
) -> Diagnostics:
    """Draw `n` times for each run's y and see where its true x falls.

    Without `x` and `y` the runs are those that `fit` held out, with the stated noise added. A given `y` is taken
    as measured. Runs outside the bounds are left out. A `simulator` re-simulates in place of the forward model.

    >>> print(diagnose(model))
    """
    posterior, space = posterior_of(model), model.x_space
    require_count("n", n, least=10)
    require_count("seed", seed, least=0)
    cube, rng = posterior.cube, np.random.default_rng(seed)
    truth, observed = _runs(model, x, y, rng)
    inside = cube.holds(cube.points(truth))
    truth, observed = truth[inside], observed[inside]
    if len(truth) < FEWEST_ROWS:
        raise InputError(f"Diagnostics need {FEWEST_ROWS} complete runs inside the bounds, and there are {len(truth)}.")

    ranks, widths, kept = [], [], []
    for rows in np.array_split(np.arange(len(truth)), min(len(truth), 1 + len(truth) * n // DRAWS_AT_ONCE)):
        # A seed for each block keeps the rows' noise independent.
        draws = posterior.draw(torch.from_numpy(observed[rows]).float(), n, int(rng.integers(2**32)))
        points, true = cube.points(draws), cube.points(truth[rows, None])
        # The truth takes a random place among equal draws, so exact posteriors give uniform ranks, on grids too.
        ranks.append(((points < true).sum(1) + rng.random(true[:, 0].shape) * ((points == true).sum(1) + 1)) / (n + 1))
        widths.append(_width(space.unscaled(draws)))
        kept.append(draws[:, :RESIMULATED].copy())
    coverage = (abs(np.concatenate(ranks) - 0.5)[..., None] < LEVELS / 2).mean(0)
    numeric = np.where(space.categorical, np.nan, 1)
    return Diagnostics(
        tuple(column.name for column, _ in cube.axes),
        LEVELS,
        coverage,
        (np.median(np.concatenate(widths), axis=0) * numeric)[cube.starts],
        (_width(space.unscaled(posterior.prior.numpy())) * numeric)[cube.starts],
        _resimulation_error(model, np.concatenate(kept), observed, simulator, seed),
        simulator is not None,
        len(truth),
    )


def _runs(model: Model, x: Any, y: Any, rng: np.random.Generator) -> tuple[Array, Array]:
    """Coordinates of true x and measured y."""
    if x is None and y is None:
        rows = model.held_out[~model.held_out.y.isnan().any(1)]
        values = model.y_space.unscaled(rows.y.numpy())
        return rows.x.numpy(), model.y_space.scaled(rng.normal(values, model.noise.spread(values)))
    if x is None or y is None:
        raise InputError("Give both x and y, or neither to use the held-out runs.")
    truth = complete_rows(x, model.x_space, "x", model.y_names)
    observed = complete_rows(y, model.y_space, "y", model.x_names)
    if len(truth) != len(observed):
        raise InputError(f"x has {len(truth)} rows and y {len(observed)}; give one row per run in both.")
    return truth, observed


def _width(values: Array) -> Array:
    return np.subtract(*np.quantile(values, [0.84, 0.16], axis=-2))


def _resimulation_error(model: Model, x: Array, observed: Array, simulator: Any, seed: int) -> float:
    outputs = model.y_space
    if simulator is None:
        again = model.surrogate(torch.from_numpy(x).float()).numpy()
    else:
        bound = Simulator.bind(simulator, model.x_space, outputs)
        again = outputs.encode(bound.run(model.x_space.decode(x), seed, Workers()))
    return float(np.nanmean((outputs.unscaled(again) - outputs.unscaled(observed)[:, None]) ** 2))
