"""NA and GA on forward models whose inverse is known."""

import numpy as np
import pytest
import torch

import backfold as bf
from backfold.data.parameter import Parameter
from backfold.learning.networks import Size
from backfold.learning.runtime import seeded
from backfold.methods import iterative
from backfold.search.formulas import Language
from backfold.search.goal import Goal
from backfold.search.narrowing import narrowed
from backfold.search.query import Query, Setting
from backfold.search.region import Region
from backfold.spaces.space import Space
from backfold.surrogates.network import NetworkSurrogate

pytestmark = pytest.mark.parametrize("method", [bf.NA(), bf.GA()], ids=["na", "ga"])
COLUMNS = Parameter("a", -2, 2), Parameter("b", -2, 2), Parameter("metal", choices=("Ag", "Au"))
SPACE = Space.of(COLUMNS, np.zeros(3), np.ones(3), np.zeros(3))


class Known(NetworkSurrogate):
    """y = (a^2, b + 5 if gold). With a `bias`, the rough model is off by that much."""

    def __init__(self, bias=0.0):
        with seeded(0):
            super().__init__(SPACE, 2, 1, Size())
            self.anchors = 4 * torch.rand(400, 4) - 2
        self.uncertainty_network.typical *= 1e-8
        self.bias, self.most_rows = bias, 0
        self.requires_grad_(False)

    @property
    def cost(self):
        return 2 if self.bias else 1

    def forward(self, x, rough=False):
        self.most_rows = max(self.most_rows, x[..., 0].numel())
        return torch.stack([x[..., 0] ** 2, x[..., 1] + 5 * x[..., 3]], -1) + rough * self.bias


def solve(method, goal, count=1, forward=None, fixed=None, constraints=(), seed=0):
    forward = forward or Known()
    region = Region(*narrowed(SPACE, fixed, None), Language(SPACE, SPACE).comparisons(constraints), forward.anchors)
    goal = goal if isinstance(goal, Goal) else Goal.exactly(torch.as_tensor(goal).float())
    return method.build(SPACE, SPACE).propose(Query(goal, Setting(forward, region, 1.0, seed=seed)), count).numpy()


def test_both_roots_and_the_right_category_are_found(method):
    method = bf.GA(islands=6) if isinstance(method, bf.GA) else method
    x = solve(method, [[1.44, 5.5], [0.25, -1]], count=2)
    expected = [[[-1.2, 0.5, 0, 1], [1.2, 0.5, 0, 1]], [[-0.5, -1, 1, 0], [0.5, -1, 1, 0]]]
    np.testing.assert_allclose([sorted(designs) for designs in x.swapaxes(0, 1).tolist()], expected, atol=3e-3)


def test_the_precise_model_has_the_last_word(method):
    x = solve(method, [[1.44, 0.5]], forward=Known(bias=0.05))
    np.testing.assert_allclose(abs(x[0, 0]), [1.2, 0.5, 1, 0], atol=5e-3)


def test_bounds_fixed_values_constraints_and_ranges_hold(method):
    np.testing.assert_allclose(abs(solve(method, [[9, 9]])[0, 0]), [2, 2, 0, 1], atol=1e-2)
    np.testing.assert_allclose(
        solve(method, [[1, 6]], fixed={"a": 0.5, "metal": "Ag"})[0, 0], [0.5, 2, 1, 0], atol=1e-2
    )
    a, b = solve(method, [[1, 1]], constraints=["a >= 0", "a + b <= 1"])[0, 0, :2]
    # On a + b = 1 the misfit (a^2 - 1)^2 + a^2 is least at a^2 = 1/2.
    assert a + b <= 1 + 1e-6
    assert (a**2 - 1) ** 2 + (b - 1) ** 2 == pytest.approx(0.75, abs=0.02)
    band = Goal(torch.tensor([[3, 4.0]]), torch.tensor([[3.01, 4.01]]), torch.tensor([[0.5, 0.5]]))
    a, b, _, gold = solve(method, band)[0, 0]
    np.testing.assert_allclose([a**2, b + 5 * gold], [3.005, 4.005], atol=5.1e-3)


def test_blocks_bound_the_memory_and_change_no_design(method, monkeypatch):
    targets = np.random.default_rng(0).uniform(0, 2, (30, 2))
    together, forward = solve(method, targets), Known()
    np.testing.assert_allclose(solve(method, targets[7:8]), together[:, 7:8], atol=1e-5)
    monkeypatch.setattr(iterative, "CANDIDATES_AT_ONCE", 400)
    np.testing.assert_allclose(solve(method, np.tile(targets, (3, 1)), forward=forward)[:, 60:], together, atol=1e-5)
    assert forward.most_rows <= 400


def test_the_seed_alone_decides(method):
    before = torch.get_rng_state()
    first, again, other = (solve(method, [[1, 1]], count=3, seed=seed) for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()
    assert torch.equal(before, torch.get_rng_state())


def test_any_number_of_proposals_is_given_and_a_huge_search_is_refused(method):
    assert solve(method, [[1, 1]], count=450).shape == (450, 1, 4)
    with pytest.raises(bf.InputError, match="at most 4096"):
        type(method)(10**6)
