import numpy as np
import pytest

import backfold as bf


def line(x):
    """A peak whose place does not tell the sign of the first parameter."""
    return x[:, 1:] / (1 + ((np.linspace(0, 1, 16) - x[:, :1] ** 2) / 0.4) ** 2)


@pytest.mark.parametrize("shared", [None, False])
@pytest.mark.slow
def test_one_pass_finds_both_solutions_of_a_spectrum(shared):
    x = np.random.default_rng(0).uniform([-1, 1], [1, 2], (1500, 2))
    model = bf.fit(x, line(x), bf.MMN(shared=shared, width=32, depth=3), effort=0.15)
    assert model.method.shared is (shared is None)
    truth = np.column_stack([np.linspace(0.5, 0.9, 9), np.linspace(1.8, 1.2, 9)])
    designs = model.solve(line(truth), proposals=2, refine=0).x
    np.testing.assert_allclose(np.sort(designs[..., 0]), truth[:, :1] * [-1, 1], atol=0.03)
    np.testing.assert_allclose(designs[..., 1], truth[:, 1:] * [1, 1], atol=0.05)
