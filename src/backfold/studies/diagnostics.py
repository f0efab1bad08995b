"""How far a model's posteriors can be trusted, measured on runs that it was not trained on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from backfold.data.arrays import Array
from backfold.errors import InputError, require_count
from backfold.model.model import Model
from backfold.model.observations import Observations, coordinates_of
from backfold.model.sampling import DEFAULT_MOVES, Sampling, prior_rows
from backfold.model.simulator import Simulator
from backfold.posterior.circular import unwrapped
from backfold.posterior.cube import Cube
from backfold.simulation import Workers

LEVELS = np.arange(1, 101) / 101
FEWEST_ROWS, MOST_CORRECTED = 4, 200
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
    model: Model,
    x: Any = None,
    y: Any = None,
    *,
    n: int = 200,
    refine: int = DEFAULT_MOVES,
    simulator: Any = None,
    seed: int = 0,
) -> Diagnostics:
    """Draw `n` times for each run's y and see where its true x falls.

    Without `x` and `y` the runs are those that `fit` held out, with the stated noise added. A given `y` is taken
    as measured. Runs outside the bounds are left out. A `simulator` re-simulates in place of the forward model.
    The draws are those of `sample` with this `refine`; of the held-out runs, at most 200 are corrected.

    >>> print(diagnose(model))
    """
    space = model.x_space
    require_count("n", n, least=10)
    require_count("seed", seed, least=0)
    cube, rng = Cube(space), np.random.default_rng(seed)
    truth, observed = _runs(model, x, y, rng)
    inside = cube.holds(cube.points(truth))
    truth, observed = truth[inside], observed[inside]
    if len(truth) >= FEWEST_ROWS and x is None and Sampling(model, n, seed, refine).corrects(_stated(model, observed)):
        truth, observed = truth[:MOST_CORRECTED], observed[:MOST_CORRECTED]
    if len(truth) < FEWEST_ROWS:
        raise InputError(f"Diagnostics need {FEWEST_ROWS} complete runs inside the bounds, and there are {len(truth)}.")

    ranks, widths, kept = [], [], []
    for rows in np.array_split(np.arange(len(truth)), min(len(truth), 1 + len(truth) * n // DRAWS_AT_ONCE)):
        # A seed for each block keeps the rows' noise independent.
        draws = Sampling(model, n, int(rng.integers(2**32)), refine).coordinates(_stated(model, observed[rows]))[0]
        # A periodic parameter is laid out around its draws, with the truth as one of them.
        together = unwrapped(space.decode(np.concatenate([truth[rows, None], draws], 1)), space)
        laid_out = replace(space, periods={}).encode(together)
        true, points = np.split(cube.points(laid_out), [1], 1)
        # The truth takes a random place among equal draws, so exact posteriors give uniform ranks, on grids too.
        ranks.append(((points < true).sum(1) + rng.random(true[:, 0].shape) * ((points == true).sum(1) + 1)) / (n + 1))
        widths.append(_width(space.unscaled(laid_out[:, 1:])))
        kept.append(draws[:, :RESIMULATED].copy())
    coverage = (abs(np.concatenate(ranks) - 0.5)[..., None] < LEVELS / 2).mean(0)
    numeric = np.where(space.categorical, np.nan, 1)
    return Diagnostics(
        tuple(column.name for column, _ in cube.axes),
        LEVELS,
        coverage,
        (np.median(np.concatenate(widths), axis=0) * numeric)[cube.starts],
        (_width(space.unscaled(prior_rows(model))) * numeric)[cube.starts],
        _resimulation_error(model, np.concatenate(kept), observed, simulator, seed),
        simulator is not None,
        len(truth),
    )


def _runs(model: Model, x: Any, y: Any, rng: np.random.Generator) -> tuple[Array, Array]:
    """Coordinates of true x and measured y."""
    if x is None and y is None:
        rows = model.validation[: len(model.held_out)]
        rows = rows[~rows.y.isnan().any(1)]
        # On a small table the forward model has seen these runs, so they get the error that it made before that.
        y = model.surrogate(rows.x) + rows.residuals
        values = model.y_space.unscaled(torch.where(torch.from_numpy(model.y_space.categorical), rows.y, y).numpy())
        return rows.x.numpy(), model.y_space.scaled(rng.normal(values, model.noise.spread(values)))
    if x is None or y is None:
        raise InputError("Give both x and y, or neither to use the held-out runs.")
    truth = coordinates_of(x, model.x_space, "x", model.y_names)
    observed = coordinates_of(y, model.y_space, "y", model.x_names)
    if len(truth) != len(observed):
        raise InputError(f"x has {len(truth)} rows and y {len(observed)}; give one row per run in both.")
    return truth, observed


def _stated(model: Model, y: Array) -> Observations:
    """With the noise that was stated to `fit`."""
    absolute, relative = (np.broadcast_to(part, y.shape) for part in (model.noise.absolute, model.noise.relative))
    return Observations(model.y_space, y, absolute, relative)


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
