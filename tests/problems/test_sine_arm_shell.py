import numpy as np
from scipy.special import spherical_jn, spherical_yn

from backfold import problems

SINE, ARM, SHELL = (problems.get(name) for name in ("sine", "arm", "shell"))
WAVELENGTHS = np.arange(400, 801, 2)
TITANIA = 5.913 + 0.2441 / ((WAVELENGTHS / 1000) ** 2 - 0.0803)


def test_sine_at_known_points():
    y = SINE.simulate([[0, 0], [1 / 6, 0], [-1 / 6, 1 / 3], [1 / 18, 1 / 6]])
    np.testing.assert_allclose(y[:, 0], [1, 2, -2, 0.5], atol=1e-12)


def test_arm_in_known_poses():
    right = np.pi / 2
    poses = [
        [0, 0, 0, 0],
        [0.3, right, 0, 0],
        [0, 0, right, 0],
        [0, right, right, right],
        [0, right, -right, 0],
    ]
    np.testing.assert_allclose(
        ARM.simulate(poses), [[0, 2], [2.3, 0], [1.5, 0.5], [-0.5, -0.5], [0.5, 1.5]], atol=1e-12
    )


def test_the_priors():
    x, _ = ARM.sample(20_000)
    np.testing.assert_allclose(np.cov(x.T), np.diag([0.25, 0.5, 0.5, 0.5]) ** 2, atol=0.008)
    np.testing.assert_allclose(x.mean(axis=0), 0, atol=0.015)
    np.testing.assert_allclose(np.quantile(SINE.sample(20_000)[0], [0, 0.25, 1]), [-1, -0.5, 1], atol=0.02)
    x, _ = SHELL.sample(5)
    np.testing.assert_array_equal(x, x.round(1))


def test_shell_does_not_round_designs():
    assert not np.allclose(SHELL.simulate([50.0] * 8), SHELL.simulate([50.01] * 8))


def test_shell_agrees_with_scattnlay(public_data):
    table = np.loadtxt(public_data / "shell" / "reference.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(SHELL.simulate(table[:, :8]), table[:, 8:], atol=1e-6)


def efficiency(thicknesses, wavelength, titania):
    """Match the fields at every interface with SciPy's Bessel functions, 30 orders at once."""
    n = np.arange(1, 31)
    indices = np.sqrt([2.04, titania] * 4 + [1.77])
    phases = 2 * np.pi * np.cumsum(thicknesses) / wavelength

    def fields(index, phase, electric):
        z = index * phase
        value = np.array([z * f(n, z) for f in (spherical_jn, spherical_yn)])
        slope = np.array([f(n, z) + z * f(n, z, derivative=True) for f in (spherical_jn, spherical_yn)])
        return np.moveaxis([value, slope / index] if electric else [value / index, slope], -1, 0)

    total = 0
    for electric in (True, False):
        amplitudes = np.array([[1.0], [0.0]])
        for below, above, phase in zip(indices, indices[1:], phases, strict=False):
            amplitudes = np.linalg.solve(fields(above, phase, electric), fields(below, phase, electric) @ amplitudes)
        regular, singular = amplitudes[..., 0].T
        total += (2 * n + 1) @ (singular**2 / (regular**2 + singular**2))
    return 2 * total / (indices[-1] * phases[-1]) ** 2


def test_shell_agrees_with_matching_the_fields_directly():
    for x in ([30] * 8, [70] * 8, *SHELL.sample(2)[0]):
        expected = [efficiency(x, *pair) for pair in zip(WAVELENGTHS[::50], TITANIA[::50], strict=True)]
        np.testing.assert_allclose(SHELL.simulate(x)[::50], expected, atol=1e-6)


def test_a_small_shell_scatters_as_rayleigh_says():
    effective = 2.04
    for layer in range(1, 8):
        # A coated sphere polarises like a uniform one with Maxwell Garnett's permittivity.
        coat = TITANIA if layer % 2 else 2.04
        core = (layer / (layer + 1)) ** 3 * (effective - coat) / (effective + 2 * coat)
        effective = coat * (1 + 2 * core) / (1 - core)
    size = 2 * np.pi * np.sqrt(1.77) * 8 / WAVELENGTHS
    expected = 8 / 3 * size**4 * ((effective - 1.77) / (effective + 2 * 1.77)) ** 2
    np.testing.assert_allclose(SHELL.simulate([1] * 8), expected, rtol=0.015)
