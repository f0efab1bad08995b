"""The corrected model and the step, against finite differences and exhaustive search."""

from itertools import product

import numpy as np
import pytest
import torch

from backfold.data.parameter import Parameter
from backfold.optimization.correction import Correction
from backfold.optimization.step import on_grid
from backfold.search.region import Region
from backfold.spaces.space import Space


def test_the_correction_passes_through_its_runs_with_the_slopes_that_it_reports(arm):
    x = np.random.default_rng(0).normal(0, 0.3, (12, 4))
    residuals = np.sin(x[:, :2] + x[:, 2:])
    model = Correction(arm.surrogate, x, residuals, np.full(2, 1e-4))
    np.testing.assert_allclose(model(x) - arm.surrogate(torch.tensor(x).float()).numpy(), residuals, atol=1e-3)
    here, steps = x.mean(0), 1e-2 * np.eye(4)
    np.testing.assert_allclose(model.linearise(here)[1], (model(here + steps) - model(here - steps)) / 2e-2, atol=2e-3)
    assert (100 * model.variance(x[0]) < model.variance(x[0] + 1)).all()


@pytest.mark.parametrize("seed", range(10))
def test_the_best_grid_point_of_a_narrow_valley_is_found(seed):
    rng = np.random.default_rng(seed)
    columns = tuple(Parameter(name, -15, 15, step=1) for name in "abc")
    region = Region(Space.of(columns, np.zeros(3), np.ones(3), np.zeros(3)), np.zeros(3, bool), (), torch.zeros(1, 3))
    slopes = np.linalg.qr(rng.normal(size=(3, 3))).Q * [1, 0.3, 0.05]
    x, grid = rng.uniform(-1, 1, 3), np.array([*product(range(-15, 16), repeat=3)])
    found, best = (
        np.square((points - x) @ slopes).sum(1).min() for points in (on_grid(x, slopes @ slopes.T, region), grid)
    )
    assert found == pytest.approx(best)
