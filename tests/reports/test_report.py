import base64
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import backfold as bf
from backfold import reports
from backfold.reports.outputs import arrange
from backfold.reports.saved_designs import restore_designs
from backfold.reports.style import rounded

SCRIPT, FORMULA, FOREIGN = "<script>alert(1)</script>", r"cost $\frac{$", "波長"
WAVELENGTHS = np.arange(400, 700)
LINEAR_X = np.random.default_rng(0).uniform(-1, 1, (200, 3))
GHZ = np.linspace(2, 4, 11)
S21, POWER = ([f"{name}_{value:g}GHz" for value in GHZ] for name in ("S21", "P"))


class Page(HTMLParser):
    """The tags, the text, and the text inside each image."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.links, self.images = set(), [], [], {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        self.tags.add(tag)
        self.links += [found[key] for key in ("src", "href") if key in found]
        if tag == "img":
            drawing = ElementTree.fromstring(base64.b64decode(found["src"].split(",")[1]))
            self.images.setdefault(found["alt"], []).extend(text.strip() for text in drawing.itertext())

    def handle_data(self, data):
        self.text.append(data.strip())


def section(report, title):
    return next(each for each in report.sections if each.title == title)


def drawn(figure, label):
    return [artist for axes in figure.axes for artist in axes.get_children() if artist.get_label() == label]


@pytest.fixture(scope="module")
def awkward():
    """Categories on both sides, a constant, blanks, and names that look like code."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame({SCRIPT: rng.random(300), "rank": rng.random(300), "items": rng.choice(["$a$", "<b>"], 300)})
    y = pd.DataFrame({FORMULA: x[SCRIPT] + x["rank"], FOREIGN: np.where(x["items"] == "<b>", "$x^2$", "no"), "flat": 1})
    y.loc[::7, FORMULA] = np.nan
    return bf.fit(x.assign(fixed=2.0), y, effort=0.02)


@pytest.fixture(scope="module")
def spectrum():
    x = np.random.default_rng(0).uniform(450, 650, (200, 1))
    y = pd.DataFrame(np.exp(-(((WAVELENGTHS - x) / 60) ** 2)), columns=WAVELENGTHS.astype(str))
    return bf.fit(x, y, "tandem", effort=0.01)


@pytest.fixture(scope="module")
def linear():
    return bf.fit(LINEAR_X, LINEAR_X @ [4, 3, 0], bf.MMN(manifolds=2), effort=0.05)


def resonator(x):
    size, width, angle = (np.asarray(x, float)[..., [index]] for index in range(3))
    s21 = np.exp(-1j * GHZ) / (1 + 1j * (GHZ - 2 - size - angle / 200) / width)
    return s21, abs(s21) ** 2, size * width, (300 + 100 * size) % 360


@pytest.fixture(scope="module")
def cavity():
    x = pd.DataFrame(np.random.default_rng(0).uniform([0.5, 0.5, 0], [1.5, 1, 30], (120, 3)))
    x.columns = ["size", "width", "angle"]
    names = S21, POWER, ["mass"], ["delay"]
    y = pd.concat([pd.DataFrame(part, columns=each) for part, each in zip(resonator(x), names, strict=True)], axis=1)
    return bf.fit(x, y, periodic={"delay": 360}, surrogate="gp", effort=0.02)


def panel(figure, label):
    (found,) = (axes for axes in figure.axes if axes.get_ylabel() == label)
    return found


def box(axes):
    (allowed,) = (each for each in axes.collections if each.get_label() == "allowed")
    (path,) = allowed.get_paths()
    return path.get_extents()


def test_the_page_runs_from_the_question_to_the_settings(cavity):
    designs = cavity.solve({"P[2.8:3.2]": ">=0.8"}, 2, minimize="mass", bounds={"size": (0.6, None)})
    report = bf.report(cavity, designs=designs)
    titles = [each.title for each in report.sections]
    assert titles[:3] == ["What was asked", "Recommended design", "Requirements"]
    assert titles[3:6] + titles[-1:] == ["Target against achieved", "Alternatives", "Sensitivity", "Model"]
    asked, recommended, requirements = report.sections[:3]
    assert asked.points == ["P[2.8:3.2]: at least 0.8", "mass: as low as can be", "size: at least 0.6"]
    assert recommended.verdict == "pass"
    _, power, mass, _ = resonator(recommended.table[list(cavity.x_names)].astype(float))
    assert power[0, 4:7].min() >= 0.8
    assert float(recommended.table["mass"][0]) == pytest.approx(mass.item(), rel=1e-2)
    assert requirements.table["verdict"].tolist() == ["pass", "pass"]
    assert {"GHz", "P", "allowed", "90% interval"} <= set(Page(report.html).images["Target against achieved"])


def test_a_miss_is_named_with_its_reason(cavity):
    report = bf.report(cavity, designs=cavity.solve({"mass": "<=2", "max(P[:])": ">=1.5"}, 2))
    assert drawn(section(report, "Target against achieved").figures[0], "design 2 (fail)")
    recommended = section(report, "Recommended design")
    assert (recommended.verdict, recommended.headline[:5]) == ("fail", "Fail.")
    assert recommended.text.startswith("max(P[:]): it is missed")
    verdicts = section(report, "Requirements").table.set_index("requirement")["verdict"]
    assert verdicts["max(P[:])"] == "fail" != verdicts["mass"]


@pytest.mark.parametrize(
    "question",
    [
        {"targets": {"P_3.4GHz:P_4GHz": "<=0.5"}},
        {"targets": {"P[3.4:4]": "<=0.5"}},
        {"targets": {"max(P[3.3:])": "<=0.5"}},
        {"constraints": "0.5 >= P[3.4:4]"},
    ],
)
def test_a_band_is_drawn_on_its_curve_however_it_was_written(cavity, question):
    designs = cavity.solve(**question, refine=1)
    (axes,) = reports.target_against_achieved(cavity, designs).axes
    assert (box(axes).x0, box(axes).x1, box(axes).y1) == pytest.approx((3.4, 4, 0.5))
    (band,) = drawn(axes.figure, "90% interval")
    corners = band.get_paths()[0].vertices
    for place, low, high in zip(GHZ, designs.low[0, 0, 11:22].real, designs.high[0, 0, 11:22].real, strict=True):
        heights = corners[np.isclose(corners[:, 0], place), 1]
        assert (heights.min(), heights.max()) == pytest.approx((low, high), abs=1e-5)


def test_a_mean_or_a_peak_is_marked_and_is_no_limit_on_each_point(cavity):
    designs = cavity.solve({"mean(P[2:3])": "<=0.6", "argmax(P[:])": 3.1, "max(P[:])": ">=0.9"}, refine=1)
    figure = reports.target_against_achieved(cavity, designs)
    np.testing.assert_allclose(drawn(figure, "mean asked for")[0].get_xydata(), [[2, 0.6], [3, 0.6]])
    np.testing.assert_allclose(drawn(figure, "argmax asked for")[0].get_xdata(), 3.1)
    assert "allowed" not in panel(figure, "P").get_legend_handles_labels()[1]


def test_complex_outputs_are_drawn_as_magnitude_and_unbroken_phase(cavity):
    designs = cavity.solve({"db(S21[2.8:3.2])": ">=-1", "phase(S21[3:3.2])": "150..200"})
    figure, (true, *_) = reports.target_against_achieved(cavity, designs), resonator(designs.x[0, 0])
    turned = np.rad2deg(np.unwrap(np.angle(true))) + 360
    for label, values, error in (
        ("|S21|", abs(true), 0.02),
        ("db(S21)", 20 * np.log10(abs(true)), 0.3),
        ("phase of S21 (°)", turned, 2),
    ):
        np.testing.assert_allclose(panel(figure, label).lines[0].get_ydata(), values, atol=error)
    assert box(panel(figure, "db(S21)")).y0 == pytest.approx(-1)
    assert box(panel(figure, "phase of S21 (°)")).extents == pytest.approx([3, 150, 3.2, 200])


def test_a_periodic_output_is_drawn_beside_its_target(cavity):
    figure = reports.target_against_achieved(cavity, cavity.solve({"delay": "370..380"}))
    assert 370 < drawn(figure, "design 1")[0].get_ydata()[0] < 380


def test_conditions_share_one_design_and_names_carry_through(cavity):
    targets = pd.DataFrame({"name": ["flat", "tilted"], "angle": [1, 29], "P[3:3.2]": ">=0.8"})
    designs = cavity.solve(targets, conditions="angle", maximize="P_2GHz", tolerance={"size": 0.01})
    report = bf.report(cavity, designs=designs)
    recommended, names = section(report, "Recommended design"), ["flat (angle = 1)", "tilted (angle = 29)"]
    assert recommended.table.columns.tolist() == ["size", "width", "P_2GHz, at worst", "yield"]
    assert float(recommended.table.iloc[0, 2]) == pytest.approx(resonator(designs.x[1, 0])[1][0], abs=0.01)
    assert "size: made with a standard deviation of 0.01" in section(report, "What was asked").points
    assert f"Its yield is {recommended.table['yield'][0]}" in recommended.headline
    assert section(report, "Requirements").table["condition"].unique().tolist() == names
    assert [axes.get_title() for axes in section(report, "Target against achieved").figures[0].axes[:2]] == names

    table = designs.to_frame()
    restored = restore_designs(cavity, table, targets, conditions="angle")
    np.testing.assert_array_equal(restored.yields, designs.yields)
    assert restore_designs(cavity, table).names.tolist() == ["flat", "tilted"]
    with pytest.raises(bf.InputError, match="limits or conditions"):
        restore_designs(cavity, table.assign(size=[0.9, 1.1]), targets, conditions="angle")


def test_a_front_recommends_its_middle(cavity):
    """Every design is on this front, which is a straight line."""
    designs = cavity.solve(maximize="size", minimize="2 * size", proposals=9)
    report = bf.report(cavity, designs=designs)
    (figure,) = section(report, "Trade-off").figures
    np.testing.assert_allclose(drawn(figure, "recommended")[0].get_xydata(), [[1, 2]], rtol=0.15)
    points = np.concatenate([each.get_offsets() for word in ("pass", "unsure") for each in drawn(figure, word)])
    np.testing.assert_allclose(np.sort(points, 0), np.sort(designs.x[0, :, :1].real, 0) * [1, 2], rtol=1e-5)
    assert float(section(report, "Recommended design").table["size"][0]) == pytest.approx(1, rel=0.15)
    with pytest.raises(bf.InputError, match="two or more objectives"):
        reports.pareto_front(cavity, cavity.solve({"mass": 1}, refine=0))


def test_solve_plots_the_front_or_else_the_target(cavity, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cavity.save("m.safetensors")
    three = ["--maximize", "P_2GHz", "--maximize", "P_4GHz", "--minimize", "mass"]
    for question, words in (three, "mass (lower is better)"), (["--target", "P[3:4]<=0.9"], "allowed"):
        assert cli("solve", "m.safetensors", *question, "--plot", "p.svg")[0] == 0
        assert words in (tmp_path / "p.svg").read_text(encoding="utf-8")
    assert "must end in .png" in cli("solve", "m.safetensors", *three, "--plot", "p.csv")[2]


def test_names_stay_text_and_the_page_loads_nothing(awkward, tmp_path):
    designs = awkward.solve([{FORMULA: ">=1", FOREIGN: "$x^2$"}, {FORMULA: 0.5}], proposals=2)
    bf.report(awkward, tmp_path / "r.html", designs=designs)
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert not page.tags & {"script", "b", "link"}
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert {SCRIPT, "one of $a$, <b>"} <= set(page.text)
    assert {FORMULA, FOREIGN, "$x^2$"} <= set(page.images["Forward accuracy"])
    assert {"allowed", "$x^2$"} <= set(page.images["Target against achieved"])
    assert {SCRIPT, "$a$", "<b>"} <= set(page.images["Alternatives"])


def test_a_spectrum_is_drawn_over_its_axis_with_its_values_and_ranges(spectrum):
    designs = spectrum.solve({"500:520": 0.9, "600:650": "<=0.2"})
    figure = reports.target_against_achieved(spectrum, designs)
    (achieved,), (target,), (allowed,) = (drawn(figure, label) for label in ("design 1", "target", "allowed"))
    np.testing.assert_allclose(achieved.get_xydata(), np.c_[WAVELENGTHS, designs.y[0, 0]], atol=1e-9)
    np.testing.assert_allclose(target.get_ydata(), np.where(abs(WAVELENGTHS - 510) <= 10, 0.9, np.nan))
    (box,) = (path.get_extents() for path in allowed.get_paths())
    assert (box.x0, box.x1, box.y0, box.y1) == pytest.approx((600, 650, figure.axes[0].get_ylim()[0], 0.2))


def test_curves_are_told_from_single_columns(spectrum):
    def arranged(names, scale):
        columns = tuple(replace(spectrum.y_space.columns[0], name=name) for name in names)
        space = spectrum.y_space.of(columns, np.zeros(len(names)), scale, np.zeros(len(names)))
        curves, singles = arrange(replace(spectrum.language, y_space=space))
        return [curve.axis.tolist() for curve in curves], [single.columns[0] for single in singles]

    names = [f"S21_{value}GHz" for value in (1.5, 2, 3, 4, 5, 8)]
    assert arranged(["mass", *names], [9, *[1] * 6]) == ([[1.5, 2, 3, 4, 5, 8]], [0])
    assert arranged(names, range(1, 7)) == ([], list(range(6)))
    assert arranged([f"{name}_{place}" for name in "TR" for place in (4, 5, 6)], [1] * 6) == ([[4, 5, 6]] * 2, [])
    assert arranged(list("abcdef"), [1] * 6) == ([[1, 2, 3, 4, 5, 6]], [])


def test_sensitivities_match_sobol_indices(linear):
    np.testing.assert_allclose(reports.sensitivities(linear)[:, 0], [4 / 5, 3 / 5, 0], atol=0.1)


def test_accuracy_and_many_targets_plot_the_true_pairs(linear):
    true, predicted = reports.forward_accuracy(linear).axes[0].collections[0].get_offsets().T
    assert abs(true[:, None] - LINEAR_X @ [4, 3, 0]).min(1).max() < 1e-5
    np.testing.assert_allclose(predicted, true, atol=0.05)
    targets = np.linspace(-5, 20, 50)
    designs = linear.solve(targets)
    points = reports.target_against_achieved(linear, designs).axes[0].collections[0].get_offsets()
    np.testing.assert_allclose(points, np.c_[targets, designs.y[:, 0]], atol=1e-9)
    assert "Target 50" in reports.distinct_solutions(linear, designs).axes[-1].get_title()


def test_of_many_targets_those_that_fail_are_listed_first(linear):
    targets = np.r_[np.linspace(-3, 3, 48), 30, -30]
    recommended = section(bf.report(linear, designs=linear.solve(targets)), "Recommended designs")
    assert (recommended.headline, recommended.verdict) == ("Of 50 designs: 48 pass, 0 unsure, 2 fail.", "fail")
    assert recommended.table["target"][:3].tolist() == ["Target 49", "Target 50", "Target 1"]


def test_failed_simulations_do_not_break_the_page(linear):
    designs = linear.solve(np.linspace(-5, 5, 20), simulator=lambda x: np.nan if x[0] > 0 else x[1], workers=0)
    assert np.isinf(designs.error).any()
    assert "come from the true simulator" in bf.report(linear, designs=designs).html


@pytest.mark.slow
def test_notebooks_get_pictures_without_pyplot(linear):
    figure = reports.sensitivity(linear)
    assert isinstance(figure, Figure)
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert Page(bf.report(linear)._repr_html_()).tags == {"iframe"}
    check = "import sys, backfold.reports.page; sys.exit('matplotlib.pyplot' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_a_table_of_designs_is_restored_in_any_order(awkward):
    targets = {FORMULA: [0.5, 1.5, 9]}
    designs = awkward.solve(targets, proposals=2)
    restored = restore_designs(awkward, designs.to_frame()[::-1], targets)
    pd.testing.assert_frame_equal(restored.to_frame(), designs.to_frame(), atol=1e-3)
    np.testing.assert_allclose(restored.y[..., 0].astype(float), designs.y[..., 0].astype(float), atol=1e-5)
    with pytest.raises(bf.InputError, match="give it whole"):
        restore_designs(awkward, designs.to_frame()[1:])
    with pytest.raises(bf.InputError, match="verdict cannot be 'ja'"):
        restore_designs(awkward, designs.to_frame().assign(verdict="ja"))
    with pytest.raises(bf.InputError, match="1 targets but designs for 3"):
        restore_designs(awkward, designs.to_frame(), {FORMULA: 1})


def test_a_saved_verdict_never_outranks_the_requirements(linear):
    """These are 0.2.0's columns. The first design gives 2, the second 0.4."""
    old = pd.DataFrame({"target": [1, 2, 3], "rank": 1, "x1": [0.5, 0.1, 0.5], "x2": 0.0, "x3": 0.0, "error": 1e-6})
    old["reachable"] = [True, True, False]
    assert restore_designs(linear, old, {"y1": [">=1"] * 3}).verdict.tolist() == ["yes", "no", "no"]
    with pytest.raises(bf.InputError, match="do not keep to the bounds"):
        restore_designs(linear, old.assign(x2=np.inf))
    alone = restore_designs(linear, old)
    assert alone.verdict.tolist() == ["unsure", "unsure", "no"]
    assert "were not checked" in section(bf.report(linear, designs=alone), "Recommended designs").text


def test_a_failed_fit_is_the_first_thing_on_the_page(linear):
    failed = replace(linear, quality=replace(linear.quality, relative_error=1.0))
    with pytest.warns(bf.BackfoldWarning, match="The fit failed"):
        html = bf.report(failed).html
    assert html.index("<h1>") < html.index("The fit failed") < html.index("<nav>")
    assert "The fit failed" not in bf.report(linear).html


def test_the_command_takes_targets_designs_or_both(linear, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    linear.save("m.safetensors")
    (tmp_path / "targets.csv").write_text("y1\n1\n50\n")
    assert cli("solve", "m.safetensors", "targets.csv", "-o", "designs.csv")[0] == 0
    for files, target_is_shown in (
        (["targets.csv"], True),
        (["designs.csv"], False),
        (["targets.csv", "designs.csv"], True),
    ):
        assert cli("report", "m.safetensors", *files, "-o", "r.html")[0] == 0
        html = (tmp_path / "r.html").read_text(encoding="utf-8")
        assert "1 pass, 0 unsure, 1 fail" in html
        assert ("Requirements" in Page(html).text) == target_is_shown
    for arguments, message in [
        (["-o", "targets.csv"], "must end in .html"),
        (["targets.csv", "--target", "y1=1", "-o", "r.html"], "once"),
        (["--observed", "y1=1", "-o", "r.html"], "needs the measurement's noise"),
        (["--simulator", "sine", "-o", "r.html"], "nothing to solve for"),
        (["designs.csv", "--tolerance", "x1=0.1", "-o", "r.html"], "has no yields"),
        (["designs.csv", "--simulator", "sine", "-o", "r.html"], "give no table of designs"),
        (["targets.csv", "designs.csv", "--fixed", "x1=-0.9", "-o", "r.html"], "do not keep to the bounds"),
        (["targets.csv", "designs.csv", "--constraint", "x1+x2<=0", "-o", "r.html"], "do not keep to the bounds"),
    ]:
        code, _, err = cli("report", "m.safetensors", *arguments)
        assert code == 2
        assert message in err


def test_a_posterior_model_shows_its_draws_and_calibration(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (300, 2)), columns=[FORMULA, SCRIPT])
    bf.fit(x, x.sum(axis=1).to_numpy(), "mdn", noise=0.1, effort=0.02).save("m.safetensors")
    (tmp_path / "seen.csv").write_text("y1\n0.5\n40\n")
    assert cli("report", "m.safetensors", "seen.csv", "-o", "r.html")[0] == 0
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert "script" not in page.tags
    for title in ("Posterior 1", "Posterior 2", "Calibration of posteriors"):
        assert {FORMULA, SCRIPT} <= set(page.images[title])
    assert "1 of 2 observations fit no parameters" in " ".join(page.text)


def test_rounding_keeps_what_tells_numbers_apart():
    assert rounded([1e9 + 0.25, 1e9 + 1.23456], 3) == ["1000000000.25", "1000000001.23"]
    assert rounded([0.123456, 69.999999, np.inf], 3) == ["0.123", "70", "inf"]


def test_designs_of_another_model_are_refused(linear, awkward):
    with pytest.raises(bf.InputError, match="other columns"):
        bf.report(awkward, designs=linear.solve([1]))
    with pytest.raises(bf.InputError, match="by name"):
        bf.report(linear, linear.solve([1]))
