from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from backfold.methods import as_method
from backfold.model.fitting import prepare
from backfold.spaces.dataset import Declared


class Bench:
    """Runs whose forward model is fitted once, and each method on them once."""

    def __init__(self, x, y, effort, **declared):
        self.x, self.y, self.effort, self.declared = x, y, effort, Declared(**declared)
        self.preparation, self.models = None, {}

    def __getitem__(self, method):
        self.preparation = self.preparation or prepare(self.x, self.y, self.declared, self.effort, device="cpu")
        if method not in self.models:
            # These two learn later, and are a matter of luck until then.
            task = replace(self.preparation.task, effort=self.effort * (2 if method in ("inn", "cvae") else 1))
            self.models[method] = replace(self.preparation, task=task).fit(as_method(method))
        return self.models[method]


@pytest.fixture(scope="session")
def bench():
    return Bench


@pytest.fixture(params=["cinn", "mdn", "inn", "cvae"])
def method(request):
    return request.param


@pytest.fixture(scope="session")
def linear():
    """A standard normal prior and y = A x, with the noise stated at fit time. No output depends on c."""
    matrix, noise = np.array([[1.0, 1.0, 0.0], [1.0, 0.4, 0.0]]), np.array([0.3, 0.5])
    x = np.random.default_rng(0).standard_normal((8000, 3))
    runs = pd.DataFrame(x, columns=["a", "b", "c"]), pd.DataFrame(x @ matrix.T, columns=["u", "v"])
    bench = Bench(*runs, effort=0.1, noise={"u": 0.3, "v": 0.5})
    bench.covariance = np.linalg.inv(np.eye(3) + matrix.T / noise**2 @ matrix)
    bench.gain = bench.covariance @ matrix.T / noise**2
    bench.matrix, bench.noise = matrix, noise
    return bench


@pytest.fixture(scope="session")
def mixed():
    """A category, whole numbers, a log scale and a constant, with a label among the outputs."""
    rng = np.random.default_rng(0)
    metal, layers = rng.choice(["Ag", "Au", "$x_"], 3000), rng.integers(1, 6, 3000)
    rate = 10 ** rng.uniform(-3, 0, 3000)
    x = pd.DataFrame({"metal": metal, "layers": layers, "$rate^{": rate, "fixed": 0.3})
    y = pd.DataFrame({"colour": np.where(metal == "Au", "gold", "grey"), "mass": rng.normal(layers, 0.2)})
    return Bench(x, y, effort=0.1)
