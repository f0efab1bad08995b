import numpy as np
import pytest
from scipy.special import jn_zeros, spherical_jn, spherical_yn

from backfold import problems
from backfold.problems import metamaterial_dipole as model
from backfold.problems.metamaterial import FREQUENCIES

DIPOLE = problems.get("metamaterial-dipole")


@pytest.mark.parametrize("order", [(1, 0, 3, 2), (2, 3, 0, 1), (3, 2, 1, 0)])
def test_shifting_the_cell_changes_nothing(order):
    x, y = DIPOLE.sample(5)
    np.testing.assert_allclose(DIPOLE.simulate(x[:, np.r_[order, np.add(order, 4)]]), y, atol=1e-12)


def test_turning_the_cell_across_the_polarisation_does():
    x, y = DIPOLE.sample(5)
    assert np.abs(DIPOLE.simulate(x[:, [0, 2, 1, 3, 4, 6, 5, 7]]) - y).max(axis=1).min() > 0.01


def outgoing_power(x, loss_tangent):
    """The power in each plane wave that leaves the sheet, by (order, order, side)."""
    electric, magnetic = model.dipoles(model.resonances(x[:, :4], x[:, 4:]), loss_tangent).swapaxes(0, 1)
    k, powers = model.WAVENUMBERS[:, None], {}
    for i, j, side in np.mgrid[-1:2, -1:2, -1:2:2].reshape(3, -1).T:
        along = 2 * np.pi / model.PERIOD * np.array([i, j])
        cosine = np.sqrt(np.maximum(1 - along @ along / k**2, 0))
        direction = np.hstack([along / k, side * cosine])
        phases = np.exp(-1j * model.PLACES @ along)[:, None]
        p, m = electric @ phases * [1, 0, 0], magnetic @ phases * [0, 1, 0]
        source = np.cross(np.cross(direction, p) + m, direction)
        field = 0.5j * k / model.PERIOD**2 * source / np.where(cosine > 0, cosine, np.inf)
        field[..., 0] += (i, j, side) == (0, 0, 1)
        powers[i, j, side] = (np.abs(field) ** 2 * cosine).sum(axis=-1)
    return powers


def test_energy_is_conserved_when_lossless():
    powers = outgoing_power(DIPOLE.sample(6)[0], loss_tangent=0)
    np.testing.assert_allclose(sum(powers.values()), 1, atol=1e-9)
    assert powers[1, 0, 1].max() > 0.01  # the balance includes diffraction


def test_y_is_the_power_that_goes_straight_through_and_loss_absorbs():
    x, y = DIPOLE.sample(6)
    powers = outgoing_power(x, DIPOLE.loss_tangent)
    np.testing.assert_allclose(y, powers[0, 0, 1], atol=1e-12)
    assert sum(powers.values()).max() < 0.999


def test_the_lattice_sums_agree_with_adding_up_damped_dipoles():
    k = model.WAVENUMBERS[[0, 150, 299]] + 0.003j
    cells = model.PERIOD * np.mgrid[-30:31, -30:31].reshape(2, -1).T
    for place, sums in zip(model.PLACES, model.lattice_sums(k).T, strict=True):
        offsets = (cells + place)[(cells + place).any(axis=1)]
        r = np.linalg.norm(offsets, axis=1)[:, None]
        along, kk = (offsets / r) ** 2, k[:, None, None]
        fields = (
            np.exp(1j * kk * r) / (4 * np.pi * r) * (kk**2 * (1 - along) + (3 * along - 1) * (1 / r**2 - 1j * kk / r))
        )
        np.testing.assert_allclose(sums, fields.sum(axis=1), rtol=1e-5)


def test_the_sphere_coefficients_and_their_resonances():
    def psi(z, f=spherical_jn):
        return z * f(1, z), f(1, z) + z * f(1, z, derivative=True)

    size, index = np.linspace(0.3, 1.8, 9), 3.4 + 0.05j
    (inner, d_inner), (outer, d_outer) = psi(index * size), psi(size)
    wave, d_wave = np.array(psi(size)) + 1j * np.array(psi(size, spherical_yn))
    expected = [
        (m * inner * d_outer - outer * d_inner) / (m * inner * d_wave - wave * d_inner) for m in (index, 1 / index)
    ]
    np.testing.assert_allclose(model.mie_dipoles(size[:, None], index)[..., 0], expected)
    peaks = model.mie_dipoles(model.SPHERE_RESONANCES[:, None, None], np.sqrt(model.PERMITTIVITY))
    np.testing.assert_allclose(peaks, 1, atol=0.002)


def test_a_very_tall_cylinder_resonates_at_the_bessel_zeros():
    modes = model.resonances(np.array([[1e6]]), np.array([[47.0]])).ravel()
    np.testing.assert_allclose(modes * 47 * np.sqrt(11.7), [*jn_zeros(1, 1), *jn_zeros(0, 1)], rtol=1e-4)


@pytest.mark.parametrize("sizes", [[(40, 47), (45, 47), (55, 47)], [(45, 42), (45, 47), (45, 52)]])
def test_the_dip_is_in_the_band_and_falls_as_cylinders_grow(sizes):
    y = DIPOLE.simulate(np.repeat(sizes, 4, axis=1))
    dips = FREQUENCIES[y.argmin(axis=1)]
    assert (np.diff(dips) < -0.02).all()
    assert ((dips > FREQUENCIES[0]) & (dips < FREQUENCIES[-1])).all()
    assert (y.min(axis=1) < 0.3).all()
