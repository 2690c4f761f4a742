"""Bonat et al.'s Tables 5 and 6, and Paz's Table 17 as recomputed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import simplax as sx
from experiments.bonat import CLONING, WATER, as_printed, baseline
from experiments.tables import bonat, paz

pytestmark = pytest.mark.slow
FORMULAS = dict(enumerate(WATER, 1))


def precisions(fit):
    estimate = fit.summary()["estimate"]
    return [estimate["phi"], *estimate.filter(like=".sd(") ** -2]


@pytest.mark.parametrize("number", FORMULAS)
def test_the_beta_models_of_table_5(number, water):
    fit = sx.Model(FORMULAS[number], family="beta").fit(water, "ml")
    coefficients = fit.summary()["estimate"].iloc[: -len(precisions(fit))]
    printed, loglik = bonat.TABLE_5[number - 1], bonat.TABLE_5_LOGLIK["beta"][number - 1]
    assert_allclose(coefficients, printed[: len(coefficients)], atol=0.005)
    assert_allclose(precisions(fit), printed[len(coefficients) :], atol=0.01)
    assert fit.loglik == pytest.approx(loglik, abs=0.01)


def test_quadrature_gives_the_exact_figures_of_models_4_and_5(water):
    method = sx.ML(integration="quadrature")
    for number, *exact in ((4, 231.07, 30.48, 28.81), (5, 237.30, 42.30, 10.99)):
        fit = sx.Model(FORMULAS[number], family="beta").fit(water, method)
        assert_allclose([fit.loglik, *precisions(fit)], exact, atol=0.005)


@pytest.mark.parametrize(("number", "name"), [(3, "linear"), (4, "linear"), (3, "nonlinear")])
def test_the_gaussian_baselines(number, name, water):
    fit = baseline(FORMULAS[number], name).fit(water, "ml")
    assert fit.loglik == pytest.approx(bonat.TABLE_5_LOGLIK[name][number - 1], abs=0.01)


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


def test_table_6(water):
    fit = sx.Model(FORMULAS[5], family="beta").fit(water, CLONING, seed=1)
    estimate, error = as_printed(fit).to_numpy().T
    assert_allclose(estimate[:6], bonat.TABLE_6[:6], atol=0.01)
    assert_allclose(estimate[6:], bonat.TABLE_6[6:], rtol=0.02)
    # The coefficients' errors are printed to two decimals.
    assert_allclose(error[:6], bonat.TABLE_6_CLONING_ERRORS[:6], atol=0.005, rtol=0.05)
    assert_allclose(error[6:], bonat.TABLE_6_CLONING_ERRORS[6:], rtol=0.05)
    assert fit.loglik == pytest.approx(237.30, abs=0.01)
    assert_allclose(fit.cloning()["largest_eigenvalue"], [1, 0.1, 0.02], rtol=0.3)


def test_table_17(municipalities):
    rows = municipalities.query("region == 'Northeast' or state == 'SP'")
    formula = "hdi ~ I(percent_vulnerable_to_poverty / 100) + (1|state)"
    fit = sx.Model(formula, family="llogistic").fit(rows, "ml")
    intercept, slope, shape, sd = fit.summary()["estimate"]
    *coefficients, variance, loglik, lowest, highest = paz.TABLE_17_BY_ML
    assert_allclose([intercept, slope, np.log(shape)], coefficients, atol=5e-4)
    assert sd**2 == pytest.approx(variance, abs=5e-6)
    assert fit.loglik == pytest.approx(loglik, abs=0.05)
    effects = fit.group_effects()["estimate"].droplevel(["grouping", "term"]).sort_values()
    assert {*effects.index[:2]} == {"SP", "PB"}
    assert effects.index[-1] == "CE"
    assert_allclose(effects[["SP", "PB", "CE"]], [lowest, lowest, highest], atol=0.005)
