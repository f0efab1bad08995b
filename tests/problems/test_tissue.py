import iadpython
import numpy as np
import pytest

from backfold import InputError, problems
from backfold.problems.adding_doubling import reflect_and_transmit
from backfold.problems.tissue import BANDS, extinction

TISSUE = problems.get("tissue")
TYPICAL = np.array([0.7, *[0.03] * 3, *[19] * 3, *[0.88] * 3, 800, 600, 500])


def slab(albedo, depth, anisotropy, index, directions):
    optics = np.array([albedo, depth, anisotropy], dtype=float).reshape(3, -1, 1)
    return np.ravel(reflect_and_transmit(*optics, index, directions))


def oracle(albedo, depth, anisotropy, directions):
    """iadpython's layers, added from the bottom up, under its air boundary."""
    samples = [
        iadpython.Sample(a=a, b=b, g=g, n=1.36, quad_pts=directions)
        for a, b, g in zip(albedo, depth, anisotropy, strict=True)
    ]
    matrices = [iadpython.simple_layer_matrices(sample) for sample in samples]
    top = samples[0]
    below, through = matrices[-1]
    for r, t in matrices[-2::-1]:
        below, _ = iadpython.add_layers_basic(top, below, through, r, r, t, t)
    r01, r10, t01, t10 = iadpython.boundary_layer(top, top=True)
    total, *_ = iadpython.add_slide_above(top, r01, r10, t01, t10, below, below, through, through)
    return top.UX1_and_UXU(total, total)[0] - (0.36 / 2.36) ** 2


@pytest.mark.parametrize(("directions", "tolerance"), [(8, 1.1e-3), (16, 1e-4)])
def test_the_published_slabs(directions, tolerance):
    van_de_hulst = slab(0.9, 2, 0.75, 1, directions)
    np.testing.assert_allclose(van_de_hulst, [0.09739, 0.66096], atol=tolerance / 8)
    giovanelli = slab(0.9, 1e4, 0, 1.5, directions)[0] + 0.04
    assert giovanelli == pytest.approx(0.2600, abs=tolerance)


@pytest.mark.parametrize("scale", [0, 1e-3, 1, 100, 1e4])
def test_layers_that_absorb_nothing_lose_nothing(scale):
    shares = slab([1, 1, 1], scale * np.array([1, 3, 2]), [0.9, 0, 0.5], 1.4, 8)
    assert shares.sum() + (0.4 / 2.4) ** 2 == pytest.approx(1, abs=1e-7)


@pytest.mark.parametrize(("directions", "tolerance"), [(8, 1e-4), (16, 2e-3)])
def test_tissue_agrees_with_iadpython(directions, tolerance):
    x = TISSUE.prior(np.random.default_rng(0).random((8, 13)))
    for row, ours, band, (oxygenated, deoxygenated) in zip(
        x, np.diag(TISSUE.reflectance(x)), BANDS, extinction(BANDS).T, strict=True
    ):
        mu_a = row[1:4] * 2.302585 * 120 / 64500 * (row[0] * oxygenated + (1 - row[0]) * deoxygenated)
        mu_s = row[4:7] * (band / 500) ** -1.286 / (1 - row[7:10])
        expected = oracle(mu_s / (mu_a + mu_s), (mu_a + mu_s) * row[10:] * 1e-4, row[7:10], directions)
        assert ours == pytest.approx(expected, abs=tolerance)


def test_the_extinction_fit_follows_the_table(public_data):
    table = np.loadtxt(public_data / "tissue" / "haemoglobin.txt", skiprows=2)
    table = table[(table[:, 0] >= 450) & (table[:, 0] <= 720)]
    errors = np.log(extinction(table[:, 0]) / table[:, 1:].T)
    assert np.abs(errors).max() < 0.08
    assert np.sqrt(np.mean(errors**2)) < 0.013


def test_the_extinction_has_the_known_landmarks():
    from scipy.signal import find_peaks

    wavelengths = np.arange(510, 621)
    oxygenated, deoxygenated = extinction(wavelengths)
    np.testing.assert_allclose(wavelengths[find_peaks(oxygenated)[0]], [542, 577], atol=2)
    np.testing.assert_allclose(wavelengths[find_peaks(deoxygenated)[0]], [555], atol=2)
    red = extinction([660])
    assert red[1] / red[0] == pytest.approx(10, rel=0.05)
    with pytest.raises(InputError, match="450 to 720"):
        extinction([800])


def test_oxygen_shows_but_anisotropy_and_the_scale_of_the_coefficients_hardly_do():
    x = np.tile(TYPICAL, (4, 1))
    x[1, 0] = 0.3
    x[2, 7:10] = 0.95
    x[3, 1:7] *= 1.3
    y = TISSUE.reflectance(x)
    oxygen, anisotropy, scale = np.abs(y[1:] / y[0] - 1)
    assert oxygen.max() > 0.15
    assert anisotropy.max() < 0.01
    assert scale[:5].max() < 0.01


def test_the_noise_is_two_percent():
    y = TISSUE.simulate(np.tile(TYPICAL, (200, 1))) / TISSUE.reflectance(TYPICAL[None])
    assert y.mean() == pytest.approx(1, abs=0.002)
    assert y.std() == pytest.approx(0.02, rel=0.1)
