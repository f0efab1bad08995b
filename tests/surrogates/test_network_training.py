import pytest
import torch

from backfold.learning.networks import Size
from backfold.learning.patches import PatchNetwork
from backfold.learning.rows import Rows
from backfold.learning.runtime import seeded
from backfold.learning.schedule import Schedule
from backfold.surrogates import detail_training
from backfold.surrogates.detail_training import Recipe, better_detail
from backfold.surrogates.fitted import Fitted
from backfold.surrogates.network_training import fit_whole, polished


def test_gauss_newton_steps_gain_digits_despite_blanks_and_a_wrong_run():
    with seeded(0):
        x = 2 * torch.rand(1200, 2) - 1
        y = torch.stack([(2 * x[:, 0]).sin() * x[:, 1], x.square().sum(1)], 1)
        y[200::9, 0], y[300, 1] = torch.nan, y[300, 1] + 0.02
        rows, held_out = Rows(x, y)[200:], Rows(x, y)[:200]
        rough = fit_whole(Size(16, 2), rows, held_out, Schedule(200, 2e-2))
        assert polished(rough, rows, held_out, 200).error < rough.error / 4


@pytest.mark.parametrize("chirps", [False, True])
@pytest.mark.parametrize("dips", [False, True])
def test_a_spectrum_networks_slopes_are_its_derivatives(chirps, dips):
    with seeded(0):
        network, x = PatchNetwork(3, 21, Size(12, 3, sines=2), chirps, dips).double(), torch.randn(5, 3).double()
    y, slopes = network.linearise(x)
    torch.testing.assert_close(y, network(x)[0])
    expected = torch.autograd.functional.jacobian(lambda x: network(x)[0].sum(0), x)
    torch.testing.assert_close(slopes, expected.permute(1, 2, 0))


@pytest.mark.parametrize(
    ("errors", "chosen"),
    [
        ({"chirps": 1, "dips": 0.5}, "dips"),
        ({"chirps": 1, "dips": 1, "plain": 2}, "chirps"),
        ({"chirps": 1, "dips": 2, "plain": 1}, "plain"),
        ({"chirps": 20}, None),
    ],
)
def test_trials_choose_the_features_of_a_spectrum_network(errors, chosen, monkeypatch):
    def fit(recipe, *_):
        name = "dips" if recipe.dips else "chirps" if recipe.chirps else "plain"
        return Fitted(lambda x: torch.full((1, len(x), 40), float(errors[name])), errors[name], name)

    monkeypatch.setattr(detail_training, "fit_detail", fit)
    rows = Rows(torch.zeros(20_000, 1), torch.zeros(20_000, 40))
    best = better_detail(Fitted(None, 10, None), rows, rows[:10], effort=1)
    assert (best and best.again) == chosen


def test_a_spectrum_network_learns_moving_fringes():
    with seeded(0):
        x = 2 * torch.rand(600, 1) - 1
        rows = Rows(x, ((8 + 4 * x) * torch.linspace(0, 1.5, 37)).cos())
        fitted = detail_training.fit_detail(Recipe(Size(32, 2, sines=2), 300, 128), rows[100:], rows[:100])
    assert fitted.error < 0.05
