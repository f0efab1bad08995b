"""Queries on a function whose answers are known: sum = a + b + c, product = a * b, wave = c ** 3."""

import numpy as np
import pandas as pd
import pytest

import backfold as bf


def simulate(x):
    a, b, c = np.moveaxis(np.asarray(x, float), -1, 0)
    return np.stack([a + b + c, a * b, c**3], -1)


@pytest.fixture(scope="module")
def model():
    x = pd.DataFrame(np.random.default_rng(0).random((3000, 3)), columns=["a", "b (nm)", "lambda"])
    return bf.fit(x, pd.DataFrame(simulate(x), columns=["sum", "product", "cube"]), effort=0.25)


def test_a_blank_or_missing_output_means_any_value(model):
    for target in {"product": 0.3}, [np.nan, 0.3, np.nan], pd.DataFrame({"product": [0.3], "sum": [None]}):
        designs = model.solve(target, proposals=4)
        np.testing.assert_allclose(simulate(designs.x)[..., 1], 0.3, atol=0.004)
        distances = np.linalg.norm(designs.x[0, :, None] - designs.x[0], axis=-1)
        assert distances[np.triu_indices(4, 1)].min() > 0.05


@pytest.mark.parametrize(
    ("given", "low", "high"), [(">=2.6", 2.6, 3), ("< 0.4", 0, 0.4), ("1.2..1.3", 1.2, 1.3), ((2.5, None), 2.5, 3)]
)
def test_ranges_are_met(model, given, low, high):
    designs = model.solve({"sum": given, "cube": "0..1"}, proposals=3)
    total = designs.x.sum(axis=-1)
    assert ((total >= low) & (total <= high)).all()
    assert designs.reachable.all()


def test_weights_decide_between_conflicting_outputs(model):
    target = {"sum": 0.5, "cube": 0.729}
    assert model.solve(target, weights={"sum": 1000}).x.sum() == pytest.approx(0.5, abs=0.03)
    assert model.solve(target, weights=[1, 1, 1000]).x[0, 0, 2] == pytest.approx(0.9, abs=0.01)
    assert not model.solve(target).reachable[0]


def test_fixed_values_are_exact(model):
    x = model.solve({"product": 0.2, "cube": 0.125}, fixed={"a": 0.8}).x[0, 0]
    assert x[0] == 0.8
    np.testing.assert_allclose(x[1:], [0.25, 0.5], atol=0.01)
    assert model.solve({"sum": 2}, fixed={"a": 1}).x[0, 0, 0] == 1  # the runs stop just short of 1


@pytest.mark.parametrize(
    ("constraint", "holds"),
    [
        ("a + b (nm) <= lambda", lambda a, b, c: a + b <= c),
        ("a^2 + `b (nm)`^2 < 0.25", lambda a, b, c: a**2 + b**2 < 0.25),
        ("0.5 <= a / lambda <= 0.6", lambda a, b, c: (a / c >= 0.5) & (a / c <= 0.6)),
        ("a = 2 * lambda", lambda a, b, c: abs(a - 2 * c) < 1e-10),
        ("max(a, lambda) - min(a, lambda) > sqrt(0.3)", lambda a, b, c: abs(a - c) > 0.3**0.5),
    ],
)
def test_constraints_hold_for_any_target_and_reachable_ones_are_met(model, constraint, holds):
    targets = simulate(np.random.default_rng(1).random((40, 3)))
    for refine in 0, 10:
        designs = model.solve(targets, proposals=2, refine=refine, constraints=[constraint])
        assert holds(*designs.x.T).all()
    wanted = simulate(designs.x[:, 0])
    again = model.solve(wanted, constraints=constraint)
    assert np.quantile(abs(simulate(again.x[:, 0]) - wanted), 0.95) < 0.01


def test_the_best_design_on_a_constraint_is_found(model):
    # The largest product with a + b <= 1 is at a = b = 1/2.
    x = model.solve({"product": 0.9}, constraints="a + b (nm) <= 1").x[0, 0]
    assert x[0] * x[1] == pytest.approx(0.25, abs=0.004)


def test_a_python_keyword_may_name_a_column_in_any_case():
    x = np.linspace(0, 1, 20)
    model = bf.fit(x, pd.DataFrame({"YIELD": x * (1 - x)}), "na", effort=0.02)
    assert model.solve(maximize="yield").x.item() == pytest.approx(0.5, abs=0.05)


def test_a_tolerance_raises_the_error_as_theory_says_and_prefers_robust_designs(model):
    assert model.solve({"sum": 1.5}, tolerance={"a": 0.03, "lambda": 0.04}).error.item() == pytest.approx(
        0.05**2, rel=0.1
    )
    # d(product) = b da, so the robust way to a product of 0.2 is a large a and a small b.
    a, b, _ = model.solve({"product": 0.2}, tolerance={"a": 0.05}).x[0, 0]
    assert b < 0.3 < a


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraints": ["a < 0.9", "a > 0.6", "a + lambda < 0.5"]}, r"satisfies 'a > 0.6' and 'a \+ lambda < 0.5';"),
        ({"constraints": "a > 0.6", "fixed": {"a": 0.5}}, "satisfies 'a > 0.6'"),
        ({"constraints": "__import__('os').getcwd() < 1"}, "only numbers, parameters"),
        ({"constraints": "a.real < 1"}, "only numbers, parameters"),
        ({"constraints": "9**9**9**9 < a"}, "No design"),
        ({"constraints": "(" * 240 + "a" + ")" * 240 + "<1"}, "not a formula"),
        ({"constraints": "a + 1"}, "needs a comparison"),
        ({"constraints": "gap < 1"}, "gap is not one of the parameters"),
        ({"fixed": {"a": 7}}, "a cannot be 7"),
        ({"bounds": {"a": (2, 3)}}, "a cannot be between 2 and 3"),
        ({"weights": [1, 1]}, "one entry for each"),
        ({"weights": {"sum": 0}}, "weight 0"),
        ({"proposals": 0}, "proposals"),
        ({"refine": -1}, "refine"),
    ],
)
def test_impossible_or_malformed_queries_are_refused_by_name(model, options, message):
    with pytest.raises(bf.InputError, match=message):
        model.solve({"sum": 1}, **options)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"summ": 1}, "unknown summ"),
        ({"sum": 1, "prodcut": 0.1}, "unknown prodcut"),
        ([1, 2], "needs 3 columns"),
        ([np.nan] * 3, "entirely blank"),
        ([np.inf, 0, 0], "infinite"),
        ({"sum": "lots"}, "not 'lots'"),
        (np.empty((0, 3)), "empty"),
    ],
)
def test_malformed_targets_are_refused(model, target, message):
    with pytest.raises(bf.InputError, match=message):
        model.solve(target)


def test_a_design_at_a_bound_lies_exactly_on_it(model):
    assert model.solve({"sum": 9}, bounds={"a": (0.1, 0.7)}).x[0, 0, 0] == 0.7


def test_a_category_that_makes_no_difference_is_offered_both_ways():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"a": rng.random(600), "b": rng.random(600), "core": rng.choice(["Ag", "Au"], 600)})
    designs = bf.fit(x, x["a"] + x["b"], effort=0.1).solve([0.7, 1.0, 1.3], proposals=2)
    assert [sorted(cores) for cores in designs.x[..., 2]] == [["Ag", "Au"]] * 3
