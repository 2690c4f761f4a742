"""The pictures and the notebook's table. Names and levels stay text in both."""

import io

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.text import Text
from numpy.testing import assert_allclose

import simplax as sx

# Matplotlib cannot draw any of these as TeX.
Y, X, SOIL, LEVEL = r"$\y$ <i>", r"_$\x$", r"_$\s$", r"z $\a$ <script>"


def texts(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return {text.get_text() for text in figure.findobj(Text)}


@pytest.fixture(scope="module")
def odd(survey):
    data = survey.replace({"sand": LEVEL}).rename(columns={"cover": Y, "x": X, "soil": SOIL})
    formulas = f"`{Y}` ~ `{X}` + `{SOIL}`", f"phi ~ `{X}`"
    model = sx.Model(*formulas, family="beta", bounds=(0, 100))
    return {method: model.fit(data, method, seed=1) for method in ("ml", "mcmc")}


@pytest.mark.parametrize(
    ("method", "draw", "words"),
    [
        ("mcmc", lambda plot: plot(), {Y, X, SOIL, LEVEL}),
        ("ml", lambda plot: plot.effects(by=SOIL), {f"{SOIL} = {LEVEL}", f"{SOIL} = clay"}),
        ("ml", lambda plot: plot.effects(SOIL, "exceedance", threshold=5), {f"P({Y} > 5)"}),
        ("ml", lambda plot: plot.residuals("response"), {f"Fitted mean of {Y}"}),
        ("ml", lambda plot: plot.order_statistics(), {f"Sorted {Y}"}),
        ("ml", lambda plot: plot.profile(f"mu.{X}"), {f"mu.{X}"}),
        ("mcmc", lambda plot: plot.predictive_check(), {Y}),
        ("mcmc", lambda plot: plot.trace(), {f"mu.{X}", f"phi.{X}"}),
    ],
)
def test_names_are_drawn_as_text(method, draw, words, odd):
    before = pyplot.get_fignums()
    assert words <= texts(draw(odd[method].plot))
    assert pyplot.get_fignums() == before


def test_html_is_escaped(odd):
    html = odd["mcmc"]._repr_html_()
    assert "<script>" not in html
    assert "<i>" not in html
    assert "&lt;script&gt;" in html
    assert "&lt;i&gt;" in html


def test_the_density_is_the_average_over_the_rows(cover, cover_law, survey):
    (axes,) = cover["ml"].plot.density().axes
    x, curve = axes.lines[0].get_data()
    law = cover_law(cover["ml"].summary()["estimate"], survey)
    assert_allclose(curve, law.pdf(x[:, None]).mean(axis=1), atol=0.02 * curve.max())
    heights, edges, _ = axes.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1)


def test_masses_have_an_axis_of_their_own(frame):
    closed = frame.assign(y=np.r_[[0] * 6, [1] * 4, frame["y"][10:]])
    axes, twin = sx.Model("y ~ x", family=sx.Inflated()).fit(closed, "ml").plot.density().axes
    assert_allclose(twin.lines[0].get_data(), [[0, 1], [0.15, 0.1]], rtol=1e-6)
    heights, edges, _ = axes.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(0.75)


def test_an_effect_curve_holds_the_other_covariates_at_typical_values(cover, cover_law, survey):
    (axes,) = cover["ml"].plot.effects("x").axes
    points, (x, curve) = (line.get_data() for line in axes.lines)
    law = cover_law(cover["ml"].summary()["estimate"], {"x": x, "soil": "clay"})
    assert_allclose(curve, law.mean()[0])
    assert "soil = clay" in axes.get_title()
    assert_allclose(points, survey.sort_values("cover")[["x", "cover"]].T)
