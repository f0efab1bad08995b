import numpy as np
import pytest
from scipy.integrate import solve_ivp

from backfold import problems
from backfold.problems import cloud
from backfold.problems.star_cluster import lines, snapshots

CLUSTER = problems.get("star-cluster")
PC, MYR, SUN = 3.086e18, 3.156e13, 1.989e33


@pytest.fixture(scope="module")
def population():
    x, clouds = snapshots(np.random.default_rng(0).random((20_000, 5)))
    return x, clouds, lines(x, clouds.radius, clouds.thrust)


def history(mass, efficiency, atoms, ages):
    return cloud.evolve(*np.broadcast_arrays(mass, efficiency, atoms, np.array(ages, dtype=float)))


def test_weavers_bubble():
    radius, velocity, _ = cloud.bubble(1e36, 1, 1)
    assert radius == pytest.approx(26.2, abs=0.05)
    assert velocity == pytest.approx((cloud.bubble(1e36, 1, 1 + 1e-6)[0] - radius) / 1e-6, rel=1e-5)


@pytest.mark.parametrize(
    ("mass", "efficiency", "atoms", "age"), [(1e5, 0.1, 100, 9), (1e7, 0.02, 500, 3.5), (2e6, 0.04, 300, 6)]
)
def test_the_shell_agrees_with_scipys_integrator_in_cgs(mass, efficiency, atoms, age):
    stars, gas, density = efficiency * mass * SUN, (1 - efficiency) * mass * SUN, 2.34e-24 * atoms
    share = efficiency * mass / 1e6
    power, edge = 10**40.09 * share, (3 * gas / (4 * np.pi * density)) ** (1 / 3)
    cooling = 16 * MYR * (power / 1e38) ** (3 / 11) * atoms ** (-8 / 11)
    start = min(cooling, ((edge / 0.763) ** 5 * density / power) ** (1 / 3))
    radius = 0.763 * (power * start**3 / density) ** 0.2

    def rates(time, state):
        radius, momentum, swept = state
        wind, light = (10 ** np.interp(time / MYR, cloud.AGES, table) for table in (cloud.WIND_FORCE, cloud.LUMINOSITY))
        speed = momentum / swept
        force = share * (wind + light / 2.998e10) - 6.674e-8 * swept * (stars + swept / 2) / radius**2
        return speed, force, 4 * np.pi * radius**2 * density * max(speed, 0) * (radius < edge)

    swept = 4 / 3 * np.pi * density * radius**3
    radius, momentum, swept = solve_ivp(
        rates, (start, age * MYR), [radius, swept * 0.6 * radius / start, swept], rtol=1e-8
    ).y[:, -1]
    ours = history(mass, efficiency, atoms, [age])
    assert ours.radius[0] == pytest.approx(radius, rel=0.01)
    assert ours.velocity[0] == pytest.approx(momentum / swept, abs=0.3e5)


def test_a_heavy_cloud_falls_back_and_lights_up_again():
    ages = np.linspace(0.1, 10, 200)
    heavy, light = history(1e7, 0.02, 500, ages), history(1e5, 0.1, 100, ages)
    rebirth = np.argmax(heavy.generations == 2)
    assert heavy.velocity[rebirth - 1] < 0 < heavy.velocity[rebirth]
    assert heavy.photon_rate[rebirth] - heavy.photon_rate[rebirth - 1] == pytest.approx(0.196 * 10**52.73, rel=0.1)
    assert (light.generations == 1).all() and (np.diff(light.radius) > 0).all()


def test_the_lines_by_hand():
    x = np.array([[np.log10(1e50 * 22.5 * 1.602e-12), 50, 2, -30, 1]])
    thin, dense = (10 ** lines(x, radius, 0)[0] for radius in (1e23, 1e15))
    np.testing.assert_allclose(thin[[0, 1, 2, 5]], [1.37e38, 1.4498, 20, 0.12], rtol=1e-3)
    assert dense[1] == pytest.approx(0.4315, rel=1e-3)


def test_rows_are_independent(population):
    x, _, y = population
    table = np.hstack([x, y])
    assert len(np.unique(x[:, 2])) == len(x)  # no two rows share a cloud
    for column in table.T:
        assert abs(np.corrcoef(column[1:], column[:-1])[0, 1]) < 0.03


def test_sample_adds_noise_to_each_clouds_own_lines(population):
    x, y = CLUSTER.sample(20_000)
    np.testing.assert_array_equal(x, population[0])
    np.testing.assert_allclose((y - population[2]).std(axis=0), 0.03, rtol=0.03)


def test_simulate_is_within_the_noise_of_each_clouds_own_lines(population):
    x, _, y = population
    errors = np.abs(CLUSTER.likely_lines(x) - y)
    assert errors[:, [0, 2, 5]].max() == 0
    assert np.quantile(errors, 0.95, axis=0).max() < 0.025
    assert np.quantile(errors, 0.99, axis=0).max() < 0.08


def test_a_young_cluster_and_a_reborn_one_look_alike(population):
    x, clouds, y = population
    weights = np.exp(-(((y - [40.44, 0.12, 1.03, 0.67, -0.77, -0.98]) / 0.03) ** 2).sum(axis=1) / 2)
    young, between, old = np.histogram(x[:, 4], [0, 3, 4.5, 10], weights=weights / weights.sum())[0]
    assert min(young, old) > 0.3
    assert between < 0.02
    assert np.average(clouds.generations > 1, weights=weights) == pytest.approx(old, abs=0.02)
