"""`compare` and `likelihood_ratio`, and what they refuse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import simplax as sx


def ml(data, *formulas, family="beta", **options):
    return sx.Model(*formulas, family=family, **options).fit(data, "ml")


def normal_logs(frame, degree):
    residuals = frame["y"] - np.polyval(np.polyfit(frame["x"], frame["y"], degree), frame["x"])
    return stats.norm.logpdf(residuals, 0, residuals.std(ddof=0))


def test_the_table_puts_the_best_first_with_errors_of_differences(frame):
    table = sx.compare([ml(frame, formula, family="normal") for formula in ("y", "y ~ x")])
    flat, sloped = normal_logs(frame, 0), normal_logs(frame, 1)
    aic = table.loc["aic"]
    assert list(aic.index) == list(table.loc["loglik"].index) == ["y ~ x", "y"]
    assert_allclose(aic["value"], [6 - 2 * sloped.sum(), 4 - 2 * flat.sum()])
    assert_allclose(aic["difference"], [0, 2 * (sloped - flat).sum() - 2])
    assert_allclose(aic["se"], 2 * np.sqrt(40) * np.std([sloped, flat], axis=1, ddof=1), rtol=1e-6)
    errors = [0, 2 * np.sqrt(40) * (sloped - flat).std(ddof=1)]
    assert_allclose(aic["difference_se"], errors, rtol=1e-6)
    assert table.loc[("bic", "y"), "value"] == pytest.approx(2 * np.log(40) - 2 * flat.sum())


def test_models_are_named_by_what_differs(frame):
    beta, normal = ml(frame, "y ~ x"), ml(frame, "y ~ x", family="normal")
    assert set(sx.compare([beta, normal], "aic").loc["aic"].index) == {"beta", "normal"}
    assert list(sx.compare([beta, beta], "aic").loc["aic"].index) == ["1. beta", "2. beta"]


def test_what_cannot_be_compared(frame, cover):
    fit = ml(frame, "y ~ x")
    closed = frame.assign(y=np.r_[0, 0, 1, frame["y"][3:]])
    for fits, message in [
        ([fit, ml(frame[1:], "y ~ x")], "different rows.*100"),
        ([fit, ml(frame[::-1], "y ~ x")], "order differs"),
        ([fit, ml(frame, "I(1 - y) ~ x")], "different responses"),
        (list(cover.values()), "one method"),
        ([ml(closed, "y ~ x", family=each) for each in (sx.Inflated(), "normal")], "a density"),
        ([fit, "other"], "list of fits"),
        ([], "list of fits"),
    ]:
        with pytest.raises(ValueError, match=message):
            sx.compare(fits)
    with pytest.raises(sx.ModelError, match="in one list"):
        sx.compare(fit, fit)
    with pytest.raises(sx.ModelError, match="criterion of a fit by ML 'waic'"):
        sx.compare([fit], "waic")


def test_the_likelihood_ratio_of_nested_regressions(frame):
    statistic = 2 * (normal_logs(frame, 1) - normal_logs(frame, 0)).sum()
    fits = [ml(frame, formula, family="normal") for formula in ("y", "y ~ scale(x)")]
    for pair in (fits, fits[::-1]):
        expected = [statistic, 1, stats.chi2.sf(statistic, 1)]
        assert_allclose(sx.likelihood_ratio(*pair), expected, rtol=1e-6)


def test_the_likelihood_ratio_needs_nested_ml_fits(frame, cover, survey):
    fit, large = ml(frame, "y ~ x"), cover["ml"]
    percent = {"bounds": (0, 100)}
    assert sx.likelihood_ratio(ml(survey, "cover ~ x", **percent), large)["df"] == 3
    for pair, message in [
        ((fit, ml(frame, "y", family="normal")), "families"),
        ((fit, ml(frame, "y ~ I(2 * x + 1)")), "same model"),
        ((ml(survey, "cover ~ I(x**2)", **percent), large), "terms for mu"),
        ((ml(survey, "cover ~ x", links={"mu": "probit"}, **percent), large), "links for mu"),
        ((cover["mcmc"], cover["mcmc"]), 'method="ml"'),
    ]:
        with pytest.raises(sx.ModelError, match=message):
            sx.likelihood_ratio(*pair)
