"""The paper's preset: its sizes against the appendix, and its training."""

import numpy as np
import pytest
import torch

import backfold as bf
from backfold.learning.runtime import seeded
from backfold.learning.schedule import Schedule
from backfold.learning.training import train
from backfold.methods.paper import PaperManifolds
from backfold.search.goal import Goal
from backfold.search.query import Query


def shapes(network, kind):
    return [tuple(layer.weight.shape) for layer in network if isinstance(layer, kind)]


@pytest.mark.parametrize(
    ("x_width", "y_width", "forward", "backward", "generated"),
    [
        (2, 1, [500, 500, 500, 1], [500, 500, 500, 2], 40_000),
        (4, 2, [500, 500, 500, 2], [500, 500, 500, 4], 40_000),
        (8, 300, [1000] * 4 + [150], [250] * 4 + [8], 40_000),
        (8, 201, [1700] * 15 + [201], [2000] * 14 + [8], 250_000),
    ],
)
def test_sizes_are_those_of_the_appendix(x_width, y_width, forward, backward, generated):
    with torch.device("meta"):
        paper = PaperManifolds(x_width, y_width)
    assert (len(paper.manifolds), paper.generated, paper.epochs) == (6, generated, 500)
    for network, widths in (paper.surrogate, forward), (paper.manifolds[0], backward):
        assert [shape[0] for shape in shapes(network, torch.nn.Linear)] == widths
        assert [shape[0] for shape in shapes(network, torch.nn.BatchNorm1d)] == widths[:-1]
    convolutions = [(1, 4, 8), (4, 4, 5), (4, 4, 5)] if y_width == 300 else []
    assert shapes(paper.surrogate, torch.nn.ConvTranspose1d) == convolutions


@pytest.mark.parametrize("y_width", [2, 300])
def test_the_forward_network_chooses_among_the_manifolds(y_width):
    with seeded(0):
        paper, y = PaperManifolds(3, y_width, manifolds=3), torch.randn(20, y_width)
    designs = torch.stack([manifold(y) for manifold in paper.manifolds])
    errors = torch.stack([(paper.surrogate(x) - y).square().mean(1) for x in designs])
    assert torch.equal(paper(y), designs[errors.argmin(0), torch.arange(20)])


def test_adam_keeps_its_rate_and_halves_it_at_each_plateau_of_the_training_loss():
    module, places = torch.nn.Linear(1, 1, bias=False), []

    def loss(_):
        places.append(module.weight.item())
        # On a constant slope, each Adam step is as long as the rate. The value never improves.
        return (module.weight - module.weight.detach()).sum()

    train(module, loss, Schedule(16, rate=0.1, patience=2, epoch=2), "", lambda: module.weight.sum())
    np.testing.assert_allclose(-np.diff(places), [0.1] * 6 + [0.05] * 4 + [0.025] * 4 + [0.0125], rtol=1e-3)


@pytest.mark.parametrize(
    "method", [bf.MMN(manifolds=2, generated=60, preset="paper", epochs=40), bf.Tandem(preset="paper", epochs=40)]
)
@pytest.mark.slow
def test_the_preset_learns_an_inverse_and_survives_saving(method, tmp_path):
    x = np.random.default_rng(0).uniform(-1, 1, (60, 2))
    model = bf.fit(x, x.sum(axis=1), method, effort=0.02)
    targets = np.linspace(-1, 1, 21)[:, None]
    designs = model.solve(targets, refine=0).x
    assert np.mean((designs.sum(axis=2) - targets) ** 2) < 0.1 * targets.var()

    # Where bounds move the designs, the paper's forward network judges them as they are returned.
    narrow = {"bounds": {"x1": (-0.1, 0)}, "fixed": {"x2": 0.1}}
    query = Query(Goal.exactly(torch.from_numpy(model.y_space.encode(targets)).float()), model.setting(**narrow))
    ranked = model.inverse.propose(query, 2)
    assert torch.equal(ranked, query.setting.region.settle(ranked))
    errors = torch.stack([(model.inverse.surrogate(x) - query.targets).square().mean(1) for x in ranked])
    assert (errors.diff(dim=0) >= -1e-6).all()

    model.save(tmp_path / "m.safetensors")
    assert (bf.load(tmp_path / "m.safetensors").solve(targets, refine=0).x == designs).all()
