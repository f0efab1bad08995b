"""Objectives, formulas, conditions and yields, on functions whose answers are known in closed form."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import norm

import backfold as bf

QUICK = {"method": "na", "effort": 0.1}
GRID = np.arange(400, 701, 10)


def bowl(x):
    a, b = np.moveaxis(np.asarray(x, float), -1, 0)
    return np.stack([a + b, a**2 + b**2, (a - 1) ** 2 + (b - 1) ** 2], -1)


@pytest.fixture(scope="module")
def model():
    x = pd.DataFrame(np.random.default_rng(0).random((80, 2)), columns=["a", "b"])
    return bf.fit(x, pd.DataFrame(bowl(x), columns=["sum", "near", "far"]), bounds={"*": (0, 1)}, **QUICK)


def line(x, grid=GRID):
    """A peak that moves to the blue as it is tilted."""
    centre, width, angle = np.moveaxis(np.asarray(x, float), -1, 0)[..., None]
    return 1 / (1 + (2 * (grid - centre + angle) / width) ** 2)


@pytest.fixture(scope="module")
def spectrum():
    x = pd.DataFrame(
        np.random.default_rng(0).uniform([500, 80, 0], [600, 160, 30], (150, 3)), columns=["centre", "width", "angle"]
    )
    return bf.fit(x, pd.DataFrame(line(x), columns=[f"T_{wavelength}" for wavelength in GRID]), **QUICK)


def test_the_optimum_on_a_curved_limit_is_found_and_truly_meets_it(model):
    for options in {"targets": {"near": "<=0.5"}}, {"constraints": "near <= 0.5"}, {"constraints": "a^2 + b^2 <= 0.5"}:
        designs = model.solve(**options, maximize="sum")
        total, near, _ = bowl(designs.x)[0, 0]
        assert near <= 0.5 + 1e-9 and total == pytest.approx(1, abs=0.01) and designs.verdict[0] == "yes"
        assert designs.objectives.shape == (1, 1, 1) and designs.objectives.item() == pytest.approx(total, abs=1e-3)


def test_an_objective_may_be_a_parameter_or_a_formula_beside_a_value(model):
    np.testing.assert_allclose(model.solve({"sum": 1.2}, minimize="a").x[0, 0], [0.2, 1], atol=0.01)
    designs = model.solve(minimize="near + 3 * far")
    np.testing.assert_allclose(designs.x[0, 0], [0.75, 0.75], atol=0.01)
    assert designs.to_frame()["near + 3 * far"][0] == pytest.approx(1.5, abs=0.01)


def test_limits_that_cannot_be_met_are_not_hidden_by_an_objective(model):
    designs = model.solve({"near": "<=0.3", "far": "<=0.3"}, maximize="sum")
    assert designs.verdict[0] == "no"


def test_both_sides_of_a_constraint_hold_and_the_alternatives_differ(model):
    designs = model.solve(constraints="0.5 <= sum <= 0.7", proposals=3)
    total = designs.x[0].sum(1)
    assert len(designs.requirements()) == 6 and (abs(total - 0.6) < 0.1).all() and (designs.verdicts == "yes").all()
    for x in designs.x[0], model.solve({"sum": ">=1"}, 3).x[0], model.solve({"sum": "<=1"}, 3, maximize="a").x[0]:
        assert min(np.linalg.norm(x - np.roll(x, 1, 0), axis=1)) > 0.05


def test_a_formula_without_a_value_gets_no_yes(model, spectrum):
    for designs in model.solve({"log(sum - 50)": "<=1"}), spectrum.solve({"fwhm(T[640:700])": "<=200"}):
        row = designs.requirements().squeeze()
        assert np.isnan(row["expected"]) and row["verdict"] == "no" and "has no value" in row["reason"]
    assert model.solve({"name": "both", "sum": [0.5, 1]}).to_frame()["name"].tolist() == ["both", "both"]


def test_two_objectives_give_an_evenly_spread_front(model):
    designs = model.solve(minimize=["near", "far"])
    a, b = designs.x[0].T
    assert designs.objectives.shape == (1, 20, 2) and (np.diff(designs.objectives[0, :, 0]) > 0).all()
    # Off the diagonal, both objectives lose this much of their range of 2.
    assert np.square(a - b).max() / 2 < 0.004 and np.median(abs(a - b)) < 0.02
    assert a[0] < 0.1 and a[-1] > 0.9 and np.diff(a).max() < 0.2
    limited = model.solve({"sum": ">=1"}, minimize=["near", "far"], proposals=8)
    assert 1 <= limited.x[0].sum(1).min() < 1.05


def test_the_yield_is_the_normal_distributions_and_ranks_the_designs(model):
    designs = model.solve({"sum": "0.95..1.05"}, 3, tolerance={"a": 0.03, "b": 0.04})
    np.testing.assert_allclose(designs.yields[0, 0], norm.cdf(1) - norm.cdf(-1), atol=0.05)
    # The slope of `near` is least at the origin's side of the band.
    robust = model.solve({"near": "0.2..0.3", "sum": ">=0.3"}, 4, tolerance={"a": 0.05})
    assert robust.x[0, 0, 0] < 0.25 and robust.yields[0, 0] > 0.9 and "yield" in robust.to_frame()
    assert (np.diff(robust.yields[0, 1:]) <= 1e-6).all()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mean(T[450:470])", lambda y: y[5:8].mean()),
        ("max(T[:]) - min(y[600:])", lambda y: y.max() - y[20:].min()),
        ("T[453]", lambda y: 0.7 * y[5] + 0.3 * y[6]),
        ("sum(T_400 * T[:410]) / angle", lambda y: y[0] * (y[0] + y[1]) / 7),
        ("argmax(T)", lambda y: pytest.approx(546.3, abs=0.1)),
        ("argmin(-T[500:600])", lambda y: pytest.approx(546.3, abs=0.1)),
        ("argmax(T[:500])", lambda y: 500),
        ("fwhm(T[:])", lambda y: pytest.approx(90, abs=0.5)),
        ("dB(T_550)", lambda y: 20 * np.log10(y[15])),
    ],
)
def test_formulas_give_what_numpy_gives(spectrum, text, expected):
    x = np.array([553.3, 90, 7])
    value = spectrum.language.formula(text)(torch.tensor(x), torch.tensor(line(x))).item()
    assert value == (pytest.approx(wanted) if isinstance(wanted := expected(line(x)), float) else wanted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maximize": "T[400:500]"}, "must be one number"),
        ({"maximize": "mean(T[800:900])"}, "T runs from 400 to 700"),
        ({"targets": {"T[300:500]": "<=1"}}, "reaches beyond the runs"),
        ({"targets": {"avg(T)": 0.5}}, "Cannot use the target"),
        ({"maximize": "T_400", "minimize": "T_400"}, "twice"),
        ({"maximize": "mean(R[:])"}, "no curve R"),
        ({"maximize": "fwhm(width)"}, "needs a band"),
        ({"maximize": "mean(T[400:420] + T[400:500])"}, "differ in their numbers"),
        ({"maximize": "T[width]"}, "plain numbers"),
        ({"maximize": "open('x')"}, "only numbers"),
        ({"targets": {"argmx(T[:])": 550}}, "Cannot use the target"),
        ({"targets": {"T_500": 0.5}, "conditions": "angle"}, "needs a value for the condition angle"),
        ({}, "nothing to solve for"),
    ],
)
def test_mistakes_are_named(spectrum, options, message):
    with pytest.raises(bf.InputError, match=message):
        spectrum.solve(**options)


def test_a_peak_is_placed_between_grid_points_with_a_limit_on_its_width(spectrum):
    designs = spectrum.solve({"argmax(T[:])": 543, "fwhm(T[:])": "<=100"}, constraints="T_400 <= 0.2 * max(T[:])")
    centre, width, angle = designs.x[0, 0]
    assert centre - angle == pytest.approx(543, abs=0.7) and width < 100
    stated = designs.requirements()
    assert stated["asked"].tolist() == ["= 543", "<= 100", "<= 0"] and (stated["verdict"][1:] == "yes").all()


def test_a_band_is_judged_by_its_worst_point(spectrum):
    row = spectrum.solve({"450:650": ">=0.45"}).requirements().squeeze()
    assert (row["requirement"], row["verdict"]) == ("T_450:T_650", "no") and row["at"] in ("T_450", "T_650")
    assert row["expected"] == pytest.approx(1 / (1 + (200 / 160) ** 2), abs=0.02)


def test_one_design_meets_every_condition(spectrum):
    table = pd.DataFrame({"angle": [2, 28], "T_550": ">=0.95"})
    designs = spectrum.solve(table, conditions=["angle"])
    assert designs.x[:, 0, 2].tolist() == [2, 28] and (designs.x[0, 0, :2] == designs.x[1, 0, :2]).all()
    assert designs.x[0, 0, 0] == pytest.approx(565, abs=2) and designs.reachable.all()
    np.testing.assert_allclose(designs.y, line(designs.x), atol=0.01)
    np.testing.assert_array_equal(spectrum.solve({"T_550": ">=0.95"}, conditions={"angle": [2, 28]}).x, designs.x)
    # Either row alone could be met.
    assert spectrum.solve(table.assign(T_550=">=0.99")).reachable.all()
    assert not spectrum.solve(table.assign(T_550=">=0.99"), conditions="angle").reachable.any()


def test_two_points_off_the_grid_are_two_points():
    x = np.random.default_rng(0).uniform([500, 80, 0], [600, 160, 30], (100, 3))
    model = bf.fit(x, pd.DataFrame(line(x), columns=GRID), **QUICK)
    designs = model.solve({"491": 0.5, "610": 0.5})
    assert len(designs.requirements()) == 2 and designs.y.max() > 0.95
    np.testing.assert_allclose(line(designs.x[0, 0], np.array([491, 610])), 0.5, atol=0.015)


def test_targets_on_the_magnitude_and_phase_of_a_complex_output():
    def s21(x):
        return np.exp(-x[..., 0] + 2j * np.pi * x[..., 1])

    x = np.random.default_rng(0).random((100, 2))
    model = bf.fit(
        x, pd.DataFrame({"S21": s21(x), "turn": np.angle(s21(x), deg=True)}), periodic={"turn": 360}, **QUICK
    )
    for target in {"abs(S21)": 0.5, "phase(S21)": 270}, {"db(S21)": -6.0206, "angle(S21)": -np.pi / 2}:
        designs = model.solve(target)
        assert s21(designs.x).item() == pytest.approx(-0.5j, abs=0.005) and designs.reachable[0]
    across = model.solve({"turn": "170..190", "abs(S21)": ">=0.9"})
    assert abs(np.angle(-s21(across.x), deg=True)) < 10 and abs(s21(across.x)) > 0.9 and across.reachable[0]
    with pytest.raises(bf.InputError, match=r"range for abs\(S21\)"):
        model.solve({"S21": ">=0.5"})
    assert across.requirements()["expected"].iloc[1] == pytest.approx(180, abs=10)
    with pytest.raises(bf.InputError, match="wraps round"):
        model.solve(maximize="turn")
    with pytest.raises(bf.InputError, match="complex values have no order"):
        model.solve(maximize="S21")


def test_the_command_line_takes_objectives_conditions_and_formulas(spectrum, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spectrum.save("m")
    (tmp_path / "spec.csv").write_text("name,angle,mean(T[540:560])\nflat,2,>=0.85\ntilted,28,>=0.85\n")
    code, _, notes = cli(
        "solve",
        "m",
        "spec.csv",
        "--condition",
        "angle",
        "--minimize",
        "width",
        "-o",
        "d.csv",
        "--requirements",
        "r.csv",
    )
    designs = pd.read_csv("d.csv")
    assert code == 0 and "2 yes" in notes and designs["name"].tolist() == ["flat", "tilted"]
    assert designs["width"][0] < 90 and (line(designs[["centre", "width", "angle"]])[:, 14:17].mean(1) >= 0.85).all()
    assert pd.read_csv("r.csv")["asked"].tolist() == [">= 0.85", "minimize"] * 2
    code, out, _ = cli("solve", "m", "--maximize", "T_400", "--maximize", "T_700", "--proposals", 4)
    assert code == 0 and len(out.splitlines()) == 5
