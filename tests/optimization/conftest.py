import sys
from dataclasses import replace

import numpy as np
import pytest

import backfold as bf
from backfold.notes import quiet

PARAMETERS = {"a": (0, 1), "b": (0, 1), "layers": {"low": 1, "high": 6, "step": 1}, "metal": ["Ag", "Au"]}


def device(a, b, layers, metal):
    return a + 0.3 * b**2, np.sin(2 * b) - 0.2 * a + 0.1 * layers, 0.2 * layers + (metal == "Au") * 0.5 + 0.1 * a * b


def biased(model):
    """Off by 5% of y's spread, so that there is something to improve however well `fit` does."""
    space, held_out = model.y_space, model.held_out
    space = replace(space, centre=space.centre + 0.05 * space.scale)
    return replace(model, y_space=space, held_out=replace(held_out, y=held_out.y - 0.05))


class Counted:
    """A simulator that remembers its designs, on its class so that a journal does not take them for its code."""

    designs: list

    def __init__(self, function):
        self.function = function

    def __call__(self, a, b, layers, metal):
        self.designs.append((a, b, layers, metal))
        return self.function(a, b, layers, metal)


@pytest.fixture(scope="session")
def truth():
    """The simulator behind `model`, on rows of designs."""
    return lambda x: np.array([device(*row) for row in x])


@pytest.fixture
def counted():
    Counted.designs = []
    return lambda function=device: Counted(function)


@pytest.fixture(scope="session")
def model():
    """A biased model, with continuous, stepped and categorical parameters."""
    with quiet():
        table = bf.simulate(device, 300, parameters=PARAMETERS, outputs=["p", "q", "r"], workers=0)
        return biased(bf.fit(table.iloc[:, :4], table.iloc[:, 4:], effort=0.05, bounds={"a": (0, 1), "b": (0, 1)}))


@pytest.fixture(scope="session")
def arm():
    with quiet():
        return biased(bf.fit(*bf.problems.get("arm").sample(300), effort=0.05, surrogate="network"))


@pytest.fixture(scope="session")
def targets(truth):
    """Away from b = 0.8, where the device folds over and designs that nearly work abound."""
    rng = np.random.default_rng(5)
    return truth([(*rng.uniform(0.1, [0.9, 0.5]), 1 + k % 6, ["Ag", "Au"][k // 3 % 2]) for k in range(8)])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path
