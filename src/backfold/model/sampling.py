"""Posterior draws and densities, from the user's columns and back to them."""

from typing import Any

import numpy as np
import torch

from backfold.data.arrays import Array
from backfold.data.inputs import aligned, as_table
from backfold.errors import InputError, listing, require_count
from backfold.methods.likelihood import Density
from backfold.methods.posterior import Posterior
from backfold.model.parts import Parts
from backfold.notes import warn
from backfold.posterior.draws import Draws
from backfold.spaces.space import Space

MOST_NUMBERS = 100_000_000


def posterior_of(model: Parts) -> Posterior:
    """The model's inverse, if it is one that draws."""
    if not isinstance(model.inverse, Posterior):
        raise InputError(f"{model.method.name} gives designs, not posteriors; fit with the method cinn.")
    return model.inverse


def sample(model: Parts, y: Any, n: int, seed: int) -> Draws:
    """See `Model.sample`."""
    posterior, space = posterior_of(model), model.x_space
    require_count("The number of draws", n)
    require_count("seed", seed, least=0)
    observed = torch.from_numpy(complete_rows(y, model.y_space, "y", model.x_names)).float()
    if len(observed) * int(n) * space.width > MOST_NUMBERS:
        raise InputError(
            f"{n:,} draws for {len(observed):,} observations exceed the limit of {MOST_NUMBERS:,} numbers; "
            "ask for fewer draws, or fewer observations at a time."
        )
    unusual = posterior.unusual(observed, model.surrogate)
    if unusual.any():
        rows = listing(np.flatnonzero(unusual) + 1)
        warn(f"Unlike the training runs: observation {rows}. Do not trust those draws; check the units and the model.")
    x = space.decode(posterior.draw(observed, int(n), int(seed)))
    return Draws(x, unusual, space.decode(posterior.prior.numpy()), space)


def log_density(model: Parts, x: Any, y: Any) -> Array:
    """See `Model.log_density`."""
    if not isinstance(model.inverse, Density):
        raise InputError(f"{model.method.name} has no density; fit with the method cinn or mdn.")
    space = model.x_space
    coordinates = complete_rows(x, space, "x", model.y_names)
    observed = torch.from_numpy(complete_rows(y, model.y_space, "y", model.x_names)).float()
    if len(observed) not in (1, len(coordinates)):
        raise InputError(f"x has {len(coordinates)} rows and y {len(observed)}; give one y, or one for each x.")
    density = model.inverse.log_density(coordinates, observed.expand(len(coordinates), -1))
    # A value off its grid, or other than a constant parameter's, cannot occur.
    allowed = np.isclose(space.encode(space.decode(coordinates)), coordinates, rtol=1e-5, atol=1e-5).all(axis=1)
    return np.where(allowed, density, -np.inf)


def complete_rows(given: Any, space: Space, what: str, others: tuple[str, ...]) -> Array:
    """Coordinates of rows that need a value in every column. Columns named in `others` are passed over."""
    values = aligned(as_table(given, what, len(space.names)), space.names, what, others)
    coordinates = space.encode(values)
    unusable = np.isnan(coordinates) | space.per_coordinate((values == np.inf) | (values == -np.inf))
    if unusable.any():
        row, coordinate = np.argwhere(unusable)[0]
        name = space.per_coordinate(space.names)[coordinate]
        raise InputError(f"Row {row + 1} of {what} has no finite {name}; fill it in, or fit a model without it.")
    return coordinates
