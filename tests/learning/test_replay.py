"""A GPU replays a recorded step. These tests hold every step to the rules for that, on a CPU."""

from contextlib import contextmanager
from functools import cache
from itertools import islice
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import backfold as bf
from backfold.learning import replay, training
from backfold.learning.networks import Size
from backfold.learning.rows import Rows
from backfold.learning.runtime import seeded
from backfold.methods import METHODS, as_method
from backfold.model.fitting import prepare
from backfold.spaces.dataset import Declared
from backfold.surrogates.detail_training import Recipe, fit_detail

TRANSFERS = {"numpy", "cpu", "item", "tolist", "__bool__", "__float__", "__int__", "__index__", "__array__"}
TRANSFERS |= {"tensor", "as_tensor", "new_tensor", "nonzero", "unique", "multinomial"}
WAITS = {"_local_scalar_dense", "nonzero", "masked_select", "lift_fresh", "_linalg_check_errors"}


class NoTransfers(TorchFunctionMode):
    """Objects to what moves data between host and device, or has a shape that depends on values."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        assert name not in TRANSFERS, name
        assert not any(isinstance(argument, np.ndarray) for argument in tree_leaves((args, kwargs))), name
        if name in ("__getitem__", "__setitem__"):
            for index in args[1] if isinstance(args[1], tuple) else [args[1]]:
                assert not (isinstance(index, list) or (isinstance(index, Tensor) and index.dtype == torch.bool)), name
        return function(*args, **kwargs or {})


class Recording(TorchDispatchMode):
    """The kernels of a step, gradients included, with what a graph would fix: their shapes and plain numbers."""

    def __init__(self):
        super().__init__()
        self.kernels = []

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        assert kernel.overloadpacket.__name__ not in WAITS, kernel
        fixed = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor | int | float)]
        self.kernels.append((kernel, [leaf.shape if isinstance(leaf, Tensor) else leaf for leaf in fixed]))
        return kernel(*args, **kwargs or {})


def check(step):
    """As on a GPU, the first step may bring constants over."""
    step()
    with NoTransfers(), Recording() as first:
        step()
    with NoTransfers(), Recording() as second:
        step()
    assert first.kernels == second.kernels


@pytest.fixture
def checked(monkeypatch):
    """Each training takes three checked steps and skips the rest. Gives the list of those trainings."""
    steps = []

    def repeat(step, _):
        check(step)
        steps.append(step)
        while True:
            yield

    monkeypatch.setattr(training, "repeat", repeat)
    return steps


def table(kind):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.uniform(0.1, 1, (150, 3)), columns=["a", "b", "turn"])
    y = pd.DataFrame({f"y{power}": x["a"] ** power + x["b"] * np.sin(2 * np.pi * x["turn"]) for power in range(1, 4)})
    if kind == "awkward":
        x = x.assign(rest=3 - x["a"] - x["b"], layers=rng.integers(1, 4, 150), metal=rng.choice(["Ag", "Au"], 150))
        y = y.assign(steep=10 ** (-9 * x["a"] ** 2)).mask(rng.random((150, 4)) < 0.1)
        return x, y.assign(grade=np.where(x["a"] > 0.5, "good", "bad")), {"periodic": {"turn": 1}, "noise": 0.01}
    if kind == "noisy":
        return x, y.assign(count=rng.poisson(5 * x["a"])) + [1, 1, 1, 0] * rng.normal(0, 0.2, (150, 4)), {}
    return x, y, {}


@cache
def preparation(kind):
    x, y, declared = table(kind)
    return prepare(x, y, Declared(**declared), 0.01, device="cpu", surrogate="gp" if kind == "exact" else "network")


@pytest.fixture(params=["exact", "noisy", "awkward"])
def task(request):
    return preparation(request.param).task


@pytest.mark.parametrize(
    "method",
    [*map(as_method, METHODS), bf.MMN(shared=True), bf.MMN(manifolds=1, generated=20, preset="paper", epochs=3)],
    ids=str,
)
def test_every_methods_step_can_be_replayed(task, checked, method):
    with seeded(0):
        inverse = method.sized(task).build(task.x_space, task.y_space)
        inverse.learn(task)
    assert bool(checked) == bool(list(inverse.parameters()))


def test_the_forward_networks_steps_can_be_replayed(checked):
    x, y, declared = table("awkward")
    prepare(x, y, Declared(**declared), 0.01, device="cpu", surrogate="network")
    assert len(checked) >= 4

    rows = Rows(torch.rand(20, 2), torch.rand(20, 35).index_fill(1, torch.tensor(3), torch.nan))
    checked.clear()
    fit_detail(Recipe(Size(64, 2), 1, 16, dips=True), rows, rows)
    assert len(checked) == 1


@pytest.mark.parametrize(
    "step",
    [
        lambda x: x[[0, 1]],
        lambda x: x[x > 0],
        lambda x: min(1, x[0]),
        lambda x: x + torch.as_tensor(np.ones(2)),
        lambda x: x.numpy(),
        lambda x: x * np.random.default_rng().random(),
    ],
)
def test_the_check_notices_what_stops_a_replay(step):
    x = torch.ones(2)
    with pytest.raises(AssertionError):
        check(lambda: step(x))


def test_a_gpu_warms_up_on_a_side_stream_and_then_replays(monkeypatch):
    events, cuda = [], MagicMock()

    @contextmanager
    def logged(name):
        events.append(name)
        yield
        events.append("end")

    cuda.stream, cuda.graph = (lambda _: logged("side")), (lambda _: logged("capture"))
    cuda.Stream().wait_stream = lambda _: events.append("side waits")
    cuda.current_stream().wait_stream = lambda _: events.append("main waits")
    cuda.CUDAGraph().replay = lambda: events.append("replay")
    monkeypatch.setattr(torch, "cuda", cuda)
    list(islice(replay.repeat(lambda: events.append("step"), torch.device("cuda")), 5))
    warm_up = ["side waits", "side", "step", "end", "main waits"]
    assert events == [*warm_up * 3, "capture", "step", "end", "replay", "replay"]
    assert [call.args[0] for call in cuda.set_sync_debug_mode.call_args_list[::2]] == ["default", "error", "error"]
