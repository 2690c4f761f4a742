"""Each structure of group terms by Laplace's method, beside glmmTMB's stored figures."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import simplax as sx
from validation import peers

pytestmark = pytest.mark.slow
STORED = peers.load("mixed")
DATA = pd.DataFrame(STORED["data"])
MODELS = {
    "intercept": sx.Model("y ~ x + (1|a)", family="beta"),
    "slope": sx.Model("y ~ x + (1 + x|a)", family="beta"),
    "independent": sx.Model("y ~ x + (1 + x||a)", family="beta"),
    "nested": sx.Model("y ~ x + (1|a/b)", family="beta"),
    "nested_slope": sx.Model("y ~ x + (1 + x|a) + (1|a:b)", family="beta"),
    "crossed": sx.Model("y ~ x + (1|a) + (1|c)", family="beta"),
    "crossed_nested_slope": sx.Model("y ~ x + (1|a/b) + (1 + x|c)", family="beta"),
    "precision": sx.Model("uneven ~ x + (1|a)", "phi ~ w + (1|a)", family="beta"),
    "normal": sx.Model("y ~ x + (1|a)", family="normal"),
    "logistic_normal": sx.Model("y ~ x + (1|a)", family="normal", links={"mu": "logit"}),
    "ordered": sx.Model("closed ~ x + (1|a)", family="ordered_beta"),
    "inflated": sx.Model("zeros ~ x + (1|a)", "zero ~ (1|a)", family=sx.Inflated("beta", at=0)),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_fit(name):
    fit, theirs = MODELS[name].fit(DATA, "ml"), STORED["fits"][name]
    summary = fit.summary()
    assert fit.loglik == pytest.approx(theirs["log_likelihood"], abs=1e-5)
    assert_allclose(summary["estimate"][:2], theirs["coefficients"], atol=1e-4)
    assert_allclose(summary["sd"][:2], theirs["errors"], rtol=1e-3)
    assert_allclose(np.sort(summary["estimate"].filter(like=".sd(")), theirs["sds"], rtol=1e-3)


@pytest.mark.parametrize("name", ["intercept", "nested_slope", "crossed_nested_slope"])
def test_the_effects_and_their_errors(name):
    effects, theirs = MODELS[name].fit(DATA, "ml").group_effects().loc["a"], STORED["fits"][name]
    assert_allclose(effects["estimate"], theirs["effects"], atol=1e-4)
    assert_allclose(effects["sd"], theirs["effect_errors"], rtol=1e-3)


def test_the_profile_intervals():
    ends = MODELS["intercept"].fit(DATA, "ml").summary(interval="profile")[["lower", "upper"]]
    assert_allclose(ends.loc["mu.x"], STORED["profile"]["slope"], atol=2e-4)
    assert_allclose(ends.loc["mu.sd(Intercept|a)"], STORED["profile"]["sd"], atol=2e-4)
