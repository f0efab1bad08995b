"""The light that three layers of living tissue send back, after Wirkert et al. (2016)."""

import math

import numpy as np

from backfold.data.arrays import Array
from backfold.data.parameter import Parameter
from backfold.errors import InputError
from backfold.problems.adding_doubling import reflect_and_transmit
from backfold.problems.problem import Problem

BANDS = np.array([470, 480, 511, 560, 580, 600, 660, 700])  # nm
THICKNESSES = ((600, 1010), (415, 847), (395, 603))  # micrometres, top layer first
INDEX = 1.36
HAEMOGLOBIN = 120 / 64500  # mol/L in whole blood
MIE_POWER = 1.286
MIE_MEAN, MIE_WIDTH, MIE_RANGE = 18.9, 10.2, (0.1, 60.0)  # 1/cm
STACKS_AT_ONCE = 512  # keeps the matrices in the processor's cache

# Our fit to Scott Prahl's compilation of haemoglobin spectra, for 450 to 720 nm. The logarithm of the molar
# extinction is a constant plus Gaussians (centre in nm, width in nm, height), which have no physical meaning.
OXYGENATED = (
    4.9841,
    (
        (384.56, 25.13, 5.0868),
        (380.0, 134.52, 6.7485),
        (499.9, 12.42, 0.2947),
        (543.84, 18.21, 2.6153),
        (580.15, 12.56, 3.1895),
        (611.31, 13.55, 0.5625),
        (738.05, 27.75, 0.723),
    ),
)
DEOXYGENATED = (
    6.71,
    (
        (443.42, 17.6, 2.4755),
        (446.49, 4.0, 1.8039),
        (496.45, 38.67, 2.6522),
        (562.67, 33.02, 2.7999),
        (589.46, 7.52, 0.2663),
        (632.68, 58.78, 1.4863),
    ),
)


class Tissue(Problem):
    """Oxygen saturation and four properties of each layer, to the diffuse reflectance in eight narrow bands.

    `a_mie` is the reduced scattering coefficient at 500 nm in 1/cm, and thicknesses are in micrometres.
    """

    name = "tissue"
    parameters = (
        Parameter("oxygen_saturation", 0, 1),
        *(Parameter(f"blood_fraction_{layer}", 0, 0.1) for layer in (1, 2, 3)),
        *(Parameter(f"a_mie_{layer}", *MIE_RANGE) for layer in (1, 2, 3)),
        *(Parameter(f"anisotropy_{layer}", 0.8, 0.95) for layer in (1, 2, 3)),
        *(Parameter(f"thickness_{layer}", *bounds) for layer, bounds in enumerate(THICKNESSES, 1)),
    )
    y_names = tuple(str(band) for band in BANDS)
    noisy = True
    noise = 0.02  # standard deviation, as a share of each value

    def prior(self, unit: Array) -> Array:
        from scipy.special import ndtr, ndtri

        x = super().prior(unit)
        low, high = ndtr((np.array(MIE_RANGE) - MIE_MEAN) / MIE_WIDTH)
        x[:, 4:7] = np.clip(MIE_MEAN + MIE_WIDTH * ndtri(low + (high - low) * unit[:, 4:7]), *MIE_RANGE)
        return x

    def forward(self, x: Array, rng: np.random.Generator) -> Array:
        clean = self.reflectance(x)
        return clean * (1 + self.noise * rng.standard_normal(clean.shape))

    def reflectance(self, x: Array, wavelengths: Array = BANDS) -> Array:
        """The reflectance (rows, wavelengths) free of noise, anywhere from 450 to 720 nm."""
        self._require(x, x >= 0, "values of at least 0")
        self._require(
            x,
            x <= [1] * 4 + [math.inf] * 3 + [0.999] * 3 + [math.inf] * 3,
            "fractions up to 1 and anisotropies up to 0.999",
        )
        oxygenated, deoxygenated = extinction(wavelengths)
        saturation = x[:, :1]
        blood, a_mie, anisotropy, thickness = x[:, 1:].T.reshape(4, 3, len(x), 1)

        # (layers, rows, wavelengths), in 1/cm
        absorption = blood * math.log(10) * HAEMOGLOBIN * (saturation * oxygenated + (1 - saturation) * deoxygenated)
        scattering = a_mie * (np.asarray(wavelengths) / 500) ** -MIE_POWER / (1 - anisotropy)
        total = np.maximum(absorption + scattering, 1e-12)
        optics = np.stack(np.broadcast_arrays(scattering / total, total * thickness / 1e4, anisotropy))
        stacks = optics.reshape(3, 3, total[0].size)

        y = np.empty(total[0].size)
        for start in range(0, len(y), STACKS_AT_ONCE):
            albedo, depth, g = stacks[..., start : start + STACKS_AT_ONCE]
            y[start : start + STACKS_AT_ONCE], _ = reflect_and_transmit(albedo, depth, g, INDEX)
        return y.reshape(total[0].shape)


def extinction(wavelengths: Array) -> Array:
    """The molar extinction (2, wavelengths) of haemoglobin with and without oxygen, in 1/(cm mol/L)."""
    wavelengths = np.asarray(wavelengths)
    if not ((wavelengths >= 450) & (wavelengths <= 720)).all():
        raise InputError(
            "The fit of haemoglobin's extinction holds from 450 to 720 nm; choose wavelengths in that range."
        )
    logarithms = []
    for constant, terms in (OXYGENATED, DEOXYGENATED):
        centres, widths, heights = np.transpose(terms)
        logarithms.append(constant + np.exp(-(((wavelengths[:, None] - centres) / widths) ** 2) / 2) @ heights)
    return np.exp(logarithms)
