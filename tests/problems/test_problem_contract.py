"""What holds for every built-in problem."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from backfold import InputError, problems


@pytest.fixture(scope="module", params=problems.PROBLEMS)
def problem(request, tmp_path_factory, make_network):
    if not problems.PROBLEMS[request.param].needs_folder:
        return problems.get(request.param)
    folder = tmp_path_factory.mktemp("networks")
    np.savez(folder / "a.npz", **{name: values.numpy() for name, values in make_network(0)[0].items()})
    return problems.get(request.param, folder=folder)


def test_samples_are_finite_named_and_inside_the_bounds(problem):
    x, y = problem.sample(40)
    assert x.shape == (40, len(set(problem.x_names)))
    assert y.shape == (40, len(set(problem.y_names) - set(problem.x_names)))
    assert x.dtype == y.dtype == float
    assert np.isfinite(x).all() and np.isfinite(y).all()
    for values, parameter in zip(x.T, problem.parameters, strict=True):
        assert parameter.low <= values.min() < values.max() <= parameter.high


def test_the_corners_of_the_prior_can_be_simulated(problem):
    corners = np.random.default_rng(0).choice([1e-12, 1 - 1e-12], (30, len(problem.parameters)))
    assert np.isfinite(problem.simulate(problem.prior(corners))).all()


def test_the_seed_decides_everything(problem):
    x, y = problem.sample(12, seed=1)
    np.testing.assert_equal(problem.sample(12, seed=1), (x, y))
    assert not np.array_equal(problem.sample(12, seed=2)[0], x)
    np.testing.assert_array_equal(problem.simulate(x, seed=3), problem.simulate(x, seed=3))
    if not problem.noisy:
        np.testing.assert_array_equal(problem.simulate(x), y)


def test_noisy_tells_whether_the_generator_is_used(problem):
    rng = np.random.default_rng(0)
    before = rng.bit_generator.state
    problem.forward(problem.sample(3)[0], rng)
    assert (rng.bit_generator.state != before) == type(problem).noisy


def test_a_row_does_not_depend_on_its_batch(problem):
    unit = np.random.default_rng(0).random((70, len(problem.parameters)))
    x = problem.prior(unit)
    np.testing.assert_allclose([problem.prior(row[None])[0] for row in unit[-5:]], x[-5:], rtol=1e-9)
    rng = np.random.default_rng(5)
    alone = [problem.forward(row[None], rng)[0] for row in x]
    np.testing.assert_allclose(alone, problem.simulate(x, seed=5), atol=1e-5)


def test_any_shape_and_container_of_rows(problem):
    x, _ = problem.sample(6)
    x.flags.writeable = False
    y = problem.simulate(x)
    np.testing.assert_array_equal(problem.simulate(x.reshape(2, 3, -1)), y.reshape(2, 3, -1))
    np.testing.assert_array_equal(problem.simulate(x.tolist()), y)
    np.testing.assert_array_equal(problem.simulate(pd.DataFrame(x, columns=problem.x_names).iloc[:, ::-1]), y)
    assert problem.simulate(x[0]).shape == y[0].shape
    assert problem.simulate(x[:0]).shape == y[:0].shape


def test_bad_input_is_refused(problem):
    row = problem.sample(1)[0][0].tolist()
    for bad in (row[:-1], 1.0, None, "text", [row, row[:-1]], ["a", *row[1:]]):
        with pytest.raises(InputError, match=problem.name):
            problem.simulate(bad)
    for value in (np.nan, np.inf):
        with pytest.raises(InputError, match=f"{problem.x_names[-1]} is {value}"):
            problem.simulate([*row[:-1], value])
    for n, seed in ((0, 0), (2.5, 0), (2, -1)):
        with pytest.raises(InputError, match="whole number"):
            problem.sample(n, seed)


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("shell", "t2", -5),
        ("shell", "t8", 5000),
        ("tissue", "oxygen_saturation", 70),
        ("tissue", "anisotropy_2", 1),
        ("tissue", "thickness_3", -1),
        ("metamaterial-dipole", "r1", 0.3),
        ("star-cluster", "log_photon_rate", 1e50),
    ],
)
def test_a_meaningless_value_is_named(name, parameter, value):
    problem = problems.get(name)
    x, _ = problem.sample(2)
    x[1, problem.x_names.index(parameter)] = value
    with pytest.raises(InputError, match=f"{parameter} is"):
        problem.simulate(x)


def test_the_registry_refuses_wrong_names_and_folders(tmp_path):
    with pytest.raises(InputError, match="metamaterial-neural, metamaterial-dipole"):
        problems.get("metamaterial")
    with pytest.raises(InputError, match="name their folder"):
        problems.get("metamaterial-neural")
    with pytest.raises(InputError, match="reads no files"):
        problems.get("metamaterial-dipole", folder=tmp_path)


def test_listing_the_problems_imports_nothing_heavy():
    code = "import sys, backfold.problems; print(sorted({'scipy', 'torch', 'pandas'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
