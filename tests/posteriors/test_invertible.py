"""The invertible networks against automatic differentiation, and INN's losses."""

import numpy as np
import pytest
import torch
from torch.autograd.functional import jacobian

import backfold as bf
from backfold.learning.coupling import Couplings
from backfold.learning.flow import Flow
from backfold.learning.networks import Size
from backfold.learning.runtime import seeded
from backfold.methods.discrepancy import SCALES, discrepancy


def shaken(module):
    """Untrained blocks are nearly the identity, which would hide mistakes."""
    for weight in module.double().requires_grad_(False).parameters():
        weight += 0.2 * torch.randn_like(weight)
    return module


@pytest.mark.parametrize(("features", "bins", "riffle"), [(1, 8, True), (2, 0, False), (5, 4, True), (6, 8, False)])
def test_a_flows_density_is_that_of_its_draws(features, bins, riffle):
    with seeded(0):
        flow = shaken(Flow(features, 2, Size(8, 1), bins=bins, riffle=riffle))
        context, latents = torch.randn(1, 2).double(), 3 * torch.randn(4, 1, features).double()
    for z in latents:
        slopes = jacobian(lambda z: flow.draw(z, context), z).view(features, features)
        expected = torch.distributions.Normal(0, 1).log_prob(z).sum() - slopes.slogdet().logabsdet
        assert flow.log_density(flow.draw(z, context), context).item() == pytest.approx(expected.item(), abs=1e-5)


@pytest.mark.parametrize("features", [2, 7])
def test_couplings_invert(features):
    with seeded(0):
        network, u = shaken(Couplings(features, 8, 1, 3)), torch.randn(9, features).double()
    assert not torch.allclose(network(u).sort().values, u.sort().values, atol=0.1)
    torch.testing.assert_close(network.inverse(network(u)), u)


def test_the_discrepancy_has_the_gradient_of_its_formula():
    with seeded(0):
        made, true = torch.randn(20, 3).double().requires_grad_(), torch.randn(20, 3).double()

    def kernel(a, b):
        return sum(scale / (scale + (a[:, None] - b).square().sum(-1)) for scale in SCALES)

    formula = ((kernel(made, made) - 2 * kernel(made, true)) * (1 - torch.eye(20))).mean()
    torch.testing.assert_close(*(torch.autograd.grad(value, made) for value in (discrepancy(made, true), formula)))


@pytest.mark.slow
def test_inn_needs_its_loss_on_y_to_follow_y(bench):
    # An untrained network is nearly the identity, so y falls where x rises.
    x = np.random.default_rng(0).standard_normal(2000)
    runs = bench(x, -x, effort=0.2, noise=0.2)  # without loss_x, more noise biases the answer
    exact = -2 / (1 + 0.2**2)
    with_y, without = (
        np.subtract(*runs[method].sample([1, -1], 4000, refine=0).x.mean((1, 2)))
        for method in (bf.INN(loss_x=0), bf.INN(loss_y=0, loss_z=0))
    )
    assert with_y == pytest.approx(exact, rel=0.2) and without > 0.25 * exact


@pytest.mark.parametrize("settings", [bf.INN, bf.CVAE])
@pytest.mark.slow
def test_resimulation_sharpens_noise_free_draws(noise_free, settings):
    def miss(method):
        draws = noise_free[method].sample(noise_free.y[:100], 10, refine=0).x
        return np.mean((draws.prod(-1) - noise_free.y[:100, None]) ** 2)

    assert miss(settings()) < 0.7 * miss(settings(resimulation=0))


@pytest.fixture(scope="module")
def noise_free(bench):
    x = np.random.default_rng(0).uniform(1, 2, (8000, 2))
    return bench(x, x.prod(1), effort=0.015)
