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
    x = np.random.default_rng(0).uniform(-1, 1, (600, 3))
    return bf.fit(x, x @ [4, 3, 0], bf.MMN(manifolds=2), effort=0.1)


def drawn(figure, label):
    return [artist for axes in figure.axes for artist in axes.get_children() if artist.get_label() == label]


def test_names_stay_text_and_the_page_loads_nothing(awkward, tmp_path):
    designs = awkward.solve([{FORMULA: ">=1", FOREIGN: "$x^2$"}, {FORMULA: 0.5}], proposals=2)
    bf.report(awkward, tmp_path / "r.html", designs=designs)
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert not page.tags & {"script", "b", "link"}
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert {SCRIPT, "one of $a$, <b>"} <= set(page.text)
    assert {FORMULA, FOREIGN, "$x^2$"} <= set(page.images["Forward accuracy"])
    assert {"target range", "any value", "$x^2$"} <= set(page.images["Target against achieved"])
    assert {SCRIPT, "$a$", "<b>"} <= set(page.images["Distinct solutions"])


def test_a_spectrum_is_drawn_over_its_axis_with_ranges_and_blanks(spectrum):
    designs = spectrum.solve({"500:520": 0.9, "600:650": "<=0.2"})
    figure = reports.target_against_achieved(spectrum, designs)
    (achieved,), (target,), (allowed,), (blank,) = (
        drawn(figure, label) for label in ("design 1", "target", "target range", "any value")
    )
    np.testing.assert_allclose(achieved.get_xydata(), np.c_[WAVELENGTHS, designs.y[0, 0]], atol=1e-9)
    np.testing.assert_allclose(target.get_ydata(), np.where(abs(WAVELENGTHS - 510) <= 10, 0.9, np.nan))
    (box,) = (path.get_extents() for path in allowed.get_paths())
    assert (box.x0, box.x1, box.y0, box.y1) == pytest.approx((599.5, 650.5, figure.axes[0].get_ylim()[0], 0.2))
    spans = [tuple(path.get_extents().intervalx) for path in blank.get_paths()]
    assert spans == [(399.5, 499.5), (520.5, 599.5), (650.5, 699.5)]
    assert len(Page(bf.report(spectrum, designs=designs).html).images) == 5


def test_curves_are_told_from_single_columns(spectrum):
    def arranged(names, scale):
        columns = tuple(replace(spectrum.y_space.columns[0], name=name) for name in names)
        curves, singles = arrange(spectrum.y_space.of(columns, np.zeros(len(names)), scale, np.zeros(len(names))))
        return [curve.axis.tolist() for curve in curves], singles

    names = [f"S21_{value}GHz" for value in (1.5, 2, 3, 4, 5, 8)]
    assert arranged(["mass", *names], [9, *[1] * 6]) == ([[1.5, 2, 3, 4, 5, 8]], [0])
    assert arranged(names, range(1, 7)) == ([], list(range(6)))
    assert arranged(list("abcdef"), [1] * 6) == ([[1, 2, 3, 4, 5, 6]], [])


def test_sensitivities_match_sobol_indices(linear):
    np.testing.assert_allclose(reports.sensitivities(linear)[:, 0], [4 / 5, 3 / 5, 0], atol=0.1)


def test_accuracy_and_many_targets_plot_the_true_pairs(linear):
    x = linear.x_space.decode(linear.held_out.x.numpy())
    points = reports.forward_accuracy(linear).axes[0].collections[0].get_offsets()
    np.testing.assert_allclose(points, np.c_[x @ [4, 3, 0], linear.predict(x)], atol=0.05)
    targets = np.linspace(-5, 20, 50)
    designs = linear.solve(targets)
    points = reports.target_against_achieved(linear, designs).axes[0].collections[0].get_offsets()
    np.testing.assert_allclose(points, np.c_[targets, designs.y[:, 0]], atol=1e-9)
    assert "Target 50" in reports.distinct_solutions(linear, designs).axes[-1].get_title()


def test_failed_simulations_do_not_break_the_page(linear):
    designs = linear.solve(np.linspace(-5, 5, 20), simulator=lambda x: np.nan if x[0] > 0 else x[1], workers=0)
    assert np.isinf(designs.error).any()
    assert "come from the true simulator" in bf.report(linear, designs=designs).html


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
    pd.testing.assert_frame_equal(restored.to_frame(), designs.to_frame())
    np.testing.assert_allclose(restored.y[..., 0].astype(float), designs.y[..., 0].astype(float), atol=1e-5)
    with pytest.raises(bf.InputError, match="give it whole"):
        restore_designs(awkward, designs.to_frame()[1:])
    with pytest.raises(bf.InputError, match="true or false"):
        restore_designs(awkward, designs.to_frame().assign(reachable="WAHR"))
    with pytest.raises(bf.InputError, match="1 targets but designs for 3"):
        restore_designs(awkward, designs.to_frame(), {FORMULA: 1})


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
        assert "Reachable targets: 1 of 2" in html
        assert ("any value" not in Page(html).images["Target against achieved"]) == target_is_shown
    for arguments, message in [
        (["-o", "targets.csv"], "must end in .html"),
        (["targets.csv", "--target", "y1=1", "-o", "r.html"], "once"),
        (["--observed", "y1=1", "-o", "r.html"], "not posteriors"),
        (["--simulator", "sine", "-o", "r.html"], "give it targets"),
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
    assert "1 of 2 observations are unlike the training runs" in " ".join(page.text)


def test_rounding_keeps_what_tells_numbers_apart():
    assert rounded([1e9 + 0.25, 1e9 + 1.23456], 3) == ["1000000000.25", "1000000001.23"]
    assert rounded([0.123456, 69.999999, np.inf], 3) == ["0.123", "70", "inf"]


def test_designs_of_another_model_are_refused(linear, awkward):
    with pytest.raises(bf.InputError, match="other columns"):
        bf.report(awkward, designs=linear.solve([1]))
    with pytest.raises(bf.InputError, match="by name"):
        bf.report(linear, linear.solve([1]))
