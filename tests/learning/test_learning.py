import numpy as np
import pytest
import torch

from backfold.errors import InputError
from backfold.learning.networks import Network, Size
from backfold.learning.runtime import seeded
from backfold.learning.sampler import Sampler
from backfold.learning.schedule import Schedule
from backfold.learning.training import train
from backfold.spaces.dataset import Declared, prepare_dataset


def test_the_optimiser_solves_a_badly_conditioned_regression():
    with seeded(0):
        rotation = torch.linalg.qr(torch.randn(6, 6)).Q
        hidden = torch.randn(200, 6)
        x, y = hidden * torch.logspace(0, -1, 6) @ rotation, 0.1 * hidden[:, 5:]
        layer = torch.nn.Linear(6, 1)
        loss = train(layer, lambda _: (layer(x) - y).square().mean(), Schedule(600, rate=2e-2), "")
    assert loss < 1e-4 * y.var()
    torch.testing.assert_close(layer.weight[0], rotation[5], atol=0.02, rtol=0)


def test_the_best_checkpoint_is_kept():
    with seeded(0):
        network, x = Network(1, 1, Size(4, 1)), torch.zeros(1, 1)
    score = train(network, lambda _: -network(x).sum(), Schedule(300), "", lambda: network(x).abs().sum())
    assert network(x).abs().item() == score < 0.5


def test_a_loss_that_is_never_finite_is_an_error():
    network = Network(1, 1, Size(4, 1))
    with pytest.raises(InputError, match="diverged"):
        train(network, lambda _: network(torch.zeros(1, 1)).sum() * torch.inf, Schedule(50), "Learning")
    assert all(weight.isfinite().all() for weight in network.parameters())


def test_generated_x_follows_correlated_skewed_runs():
    rng = np.random.default_rng(0)
    first = rng.gamma(4, size=3000)
    x = np.column_stack([first, first + 0.2 * rng.standard_normal(3000)])
    data = prepare_dataset(x, x.sum(axis=1), Declared(), seed=0)
    with seeded(0):
        draws = data.x_space.decode(Sampler(torch.from_numpy(data.x), data.x_space).draw(5000).numpy())
    assert len(np.unique(draws[:, 0])) > 4900
    assert np.diff(draws).std() == pytest.approx(0.2, rel=0.4)
    assert np.median(draws[:, 0]) == pytest.approx(np.median(first), rel=0.15)
    assert (draws >= x.min(axis=0)).all()


def test_a_small_network_trains_on_one_thread():
    network, before, seen = Network(201, 8, Size(96, 3), copies=6), torch.get_num_threads(), set()

    def loss(_):
        seen.add(torch.get_num_threads())
        return network(torch.zeros(1, 201)).sum()

    torch.set_num_threads(2)
    try:
        train(network, loss, Schedule(2), "")
        assert (seen, torch.get_num_threads()) == ({1}, 2)
    finally:
        torch.set_num_threads(before)
