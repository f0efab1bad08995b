import pytest

from backfold import problems


@pytest.mark.parametrize(
    ("layers", "admittance"),
    [
        ([0, 0, 0], 1.52),
        ([550 / 4 / 1.38, 0, 0], 1.38**2 / 1.52),
        ([550 / 4 / 1.38, 550 / 4 / 2.1, 0], 1.52 * (1.38 / 2.1) ** 2),
        ([550 / 4 / 1.38, 550 / 2 / 2.1, 550 / 4 / 1.63], 1.52 * (1.38 / 1.63) ** 2),
    ],
)
def test_quarter_and_half_waves_have_their_closed_forms(layers, admittance):
    coating = problems.get("antireflection")
    reflectance = coating.simulate(layers)[coating.y_names.index("R_550nm")]
    assert reflectance == pytest.approx(100 * ((1 - admittance) / (1 + admittance)) ** 2)
