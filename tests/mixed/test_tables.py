"""Bonat et al.'s Table 5, and Paz's Table 17 as recomputed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import simplax as sx

pytestmark = pytest.mark.slow
PLACES = "water_quality_index ~ C(location, Treatment('upstream'))"
FIXED = f"{PLACES} + C(quarter)"
FORMULAS = {
    1: "water_quality_index ~ 1",
    2: PLACES,
    3: FIXED,
    4: f"{FIXED} + (1|power_plant)",
    5: f"{FIXED} + (1|power_plant:quarter)",
    6: f"{FIXED} + (1|power_plant/quarter)",
}
# The coefficients, with downstream before reservoir; phi and the precisions; the log-likelihood.
TABLE_5 = {
    1: ([1.40], [23.36], 215.38),
    2: ([1.27, 0.15, 0.23], [24.25], 218.90),
    3: ([1.14, 0.15, 0.23, 0.21, 0.29, 0.05], [25.78], 224.62),
    4: ([1.14, 0.16, 0.24, 0.22, 0.31, 0.05], [30.47, 28.97], 231.04),
    5: ([1.15, 0.15, 0.24, 0.22, 0.32, 0.06], [42.19, 11.19], 237.08),
    6: ([1.15, 0.16, 0.24, 0.22, 0.32, 0.06], [42.20, 43.54, 15.04], 238.19),
}


def precisions(fit):
    estimate = fit.summary()["estimate"]
    return [estimate["phi"], *estimate.filter(like=".sd(") ** -2]


@pytest.mark.parametrize("number", TABLE_5)
def test_the_beta_models_of_table_5(number, water):
    coefficients, printed, loglik = TABLE_5[number]
    fit = sx.Model(FORMULAS[number], family="beta").fit(water, "ml")
    assert_allclose(fit.summary()["estimate"][: len(coefficients)], coefficients, atol=0.005)
    assert_allclose(precisions(fit), printed, atol=0.01)
    assert fit.loglik == pytest.approx(loglik, abs=0.01)


def test_quadrature_gives_the_exact_figures_of_models_4_and_5(water):
    method = sx.ML(integration="quadrature")
    for number, *exact in ((4, 231.07, 30.48, 28.81), (5, 237.30, 42.30, 10.99)):
        fit = sx.Model(FORMULAS[number], family="beta").fit(water, method)
        assert_allclose([fit.loglik, *precisions(fit)], exact, atol=0.005)


@pytest.mark.parametrize(
    ("number", "link", "printed"),
    [(3, "identity", 208.68), (4, "identity", 213.68), (3, "logit", 208.72)],
)
def test_the_gaussian_baselines(number, link, printed, water):
    fit = sx.Model(FORMULAS[number], family="normal", links={"mu": link}).fit(water, "ml")
    assert fit.loglik == pytest.approx(printed, abs=0.01)


def test_linear_model_6_has_the_dense_maximum_which_is_below_the_printed_225_01(water):
    plant, quarter, place = (np.equal.outer(own, own) for own in water.to_numpy().T[:3])
    x = np.hstack([np.unique(each, axis=1) for each in (quarter, place)])[:, 1:].astype(float)
    y = water["water_quality_index"].to_numpy()

    def deviance(sds):
        covariance = np.tensordot(sds**2, [np.eye(len(y)), plant, plant & quarter], 1)
        weighted = np.linalg.solve(covariance, x).T
        mean = x @ np.linalg.solve(weighted @ x, weighted @ y)
        return -stats.multivariate_normal.logpdf(y, mean, covariance)

    best = optimize.minimize(deviance, [0.05] * 3)
    fit = sx.Model(FORMULAS[6], family="normal").fit(water, "ml")
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-6)
    assert_allclose(fit.summary()["estimate"][-3:], np.abs(best.x), rtol=1e-3)


def test_table_17(municipalities):
    rows = municipalities.query("region == 'Northeast' or state == 'SP'")
    formula = "hdi ~ I(percent_vulnerable_to_poverty / 100) + (1|state)"
    fit = sx.Model(formula, family="llogistic").fit(rows, "ml")
    intercept, slope, shape, sd = fit.summary()["estimate"]
    assert_allclose([intercept, slope, np.log(shape)], [1.405, -1.550, 2.860], atol=5e-4)
    assert sd**2 == pytest.approx(0.00239, abs=5e-6)
    assert fit.loglik == pytest.approx(5720.6, abs=0.05)
    effects = fit.group_effects()["estimate"].droplevel(["grouping", "term"]).sort_values()
    assert {*effects.index[:2]} == {"SP", "PB"}
    assert effects.index[-1] == "CE"
    assert_allclose(effects[["SP", "PB", "CE"]], [-0.04, -0.04, 0.12], atol=0.005)
