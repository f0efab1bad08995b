import numpy as np
import pytest
import torch

import backfold as bf
from backfold.learning import hardware
from backfold.learning.hardware import CPU, coarse_products, pick_device, with_fallback
from backfold.learning.networks import Network, Size
from backfold.learning.runtime import seeded
from backfold.learning.schedule import Schedule
from backfold.learning.training import train

GPU = torch.device("cuda")


def trained(**schedule):
    with seeded(0):
        network, x = Network(2, 1, Size(64, 2)), torch.randn(500, 2)

        def loss(_):
            batch = x[torch.randint(len(x), (32,))]
            return (network(batch)[0] - batch[:, :1].sin() * batch[:, 1:]).square().mean()

        train(network, loss, Schedule(150, 1e-2, **schedule), "")
    return network, float((network(x)[0] - x[:, :1].sin() * x[:, 1:]).square().mean())


@pytest.mark.parametrize("has_bfloat16", [False, True])
def test_coarse_products_follow_the_processor_and_leave_float32_weights(has_bfloat16, monkeypatch):
    monkeypatch.setattr(hardware, "_has_bfloat16", lambda: has_bfloat16)
    (network, error), x = trained(coarse=True), torch.ones(5, 2)
    assert error < 0.1 and all(weight.dtype == torch.float32 for weight in network.parameters())
    with coarse_products(CPU):
        coarse = network(x)
    assert coarse.equal(network(x)) != has_bfloat16
    torch.testing.assert_close(coarse, network(x), atol=0.05, rtol=0)


def test_coarse_training_ends_on_the_exact_products_that_answers_use(monkeypatch):
    monkeypatch.setattr(hardware, "_has_bfloat16", lambda: True)
    network, products = Network(2, 1, Size(64, 2)), []

    def loss(_):
        products.append(hardware.wide_products())
        return network(torch.ones(1, 2)).square().mean()

    train(network, loss, Schedule(300, coarse=True), "")
    assert set(products[:290]) == {torch.bfloat16} and set(products[-3:]) == {None}


def test_tf32_is_switched_off_again():
    matmul = torch.backends.cuda.matmul
    before = matmul.fp32_precision
    with coarse_products(GPU):
        assert matmul.fp32_precision == "tf32"
    assert matmul.fp32_precision == before != "tf32"


def test_a_small_table_stays_on_the_cpu_unless_a_gpu_is_asked_for(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(hardware, "_fault", lambda _: "")
    assert [pick_device(None, is_small=True), pick_device(None), pick_device("cuda", is_small=True)] == [CPU, GPU, GPU]


@pytest.mark.skipif(torch.cuda.is_available(), reason="this GPU works")
@pytest.mark.slow
def test_a_gpu_that_fails_in_training_gives_way_to_the_cpu(monkeypatch, capsys):
    runs = bf.problems.get("sine").sample(30)
    expected = bf.fit(*runs, effort=0.01).solve(0.5, refine=0).x
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(hardware, "_fault", lambda _: "")
    np.testing.assert_array_equal(bf.fit(*runs, effort=0.01, device="cuda").solve(0.5, refine=0).x, expected)
    assert "on the CPU, because the GPU could not do it" in capsys.readouterr().err


def test_a_users_mistake_is_not_blamed_on_the_gpu():
    def work(device):
        raise bf.InputError(str(device))

    with pytest.raises(bf.InputError, match="cuda"):
        with_fallback(work, GPU)
