import numpy as np
from scipy.stats import kstest

from backfold import problems

MIXTURE = problems.get("gaussian-mixture")


def test_the_centres_form_an_octagon_of_side_two_and_carry_their_labels():
    sides = np.linalg.norm(MIXTURE.centres - np.roll(MIXTURE.centres, 1, axis=0), axis=1)
    np.testing.assert_allclose(sides, 2)
    np.testing.assert_allclose(np.linalg.norm(MIXTURE.centres, axis=1), 2.613, atol=1e-3)
    assert MIXTURE.simulate(MIXTURE.centres)[:, 0].tolist() == [0, 0, 0, 0, 1, 1, 2, 3]


def test_draws_are_an_equal_mixture_of_round_gaussians():
    x, y = MIXTURE.sample(16_000)
    nearest = np.linalg.norm(x[:, None] - MIXTURE.centres, axis=2).argmin(axis=1)
    np.testing.assert_array_equal(MIXTURE.component(x), nearest)
    np.testing.assert_allclose(np.bincount(nearest) / len(x), 1 / 8, atol=0.01)
    np.testing.assert_allclose(np.bincount(y[:, 0].astype(int)) / len(x), [1 / 2, 1 / 4, 1 / 8, 1 / 8], atol=0.015)
    for component, centre in enumerate(MIXTURE.centres):
        for offsets in (x[nearest == component] - centre).T:
            assert kstest(offsets / 0.2, "norm").pvalue > 1e-3
