"""Information criteria, against their definitions and ArviZ."""

import tracemalloc

import arviz_stats
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logsumexp

import simplax as sx

BETA = sx.Model("y ~ x", family="beta")


def defined(logs, at_mean, parameters):
    """The criteria, from the whole log-likelihood matrix as (draws, rows)."""
    lppd = (logsumexp(logs, axis=0) - np.log(len(logs))).sum()
    elpd, deviance = lppd - logs.var(axis=0, ddof=1).sum(), -2 * logs.sum(axis=1).mean()
    return {
        "lppd": lppd,
        "elpd_waic": elpd,
        "waic": -2 * elpd,
        "dic": 2 * deviance + 2 * at_mean.sum(),
        "eaic": deviance + 2 * parameters,
        "ebic": deviance + parameters * np.log(logs.shape[1]),
    }


def test_the_criteria_are_as_defined(cover, cover_law, survey, draws_of):
    fit = cover["mcmc"]
    draws = draws_of(fit)
    logs, at_mean = (cover_law(b, survey).logpdf(survey["cover"]) for b in (draws, draws.mean(0)))
    assert_allclose(fit.idata["log_likelihood"]["cover"].values.reshape(logs.shape), logs)
    expected, table = defined(logs, at_mean, 6), fit.criteria()
    assert_allclose(table["value"][list(expected)], list(expected.values()))
    p_d = 2 * (at_mean.sum() - logs.sum(axis=1).mean())
    assert_allclose(table["parameters"][["dic", "eaic"]], [p_d, 6])
    assert table["scale"]["waic"] == "deviance, lower is better"
    assert table["scale"]["elpd_waic"] == "log, higher is better"


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_leave_one_out_is_arvizs(cover):
    fit = cover["mcmc"]
    efficiency = fit.summary()["ess_bulk"].mean() / fit.idata["posterior"]["mu"][..., 0].size
    theirs = arviz_stats.loo(fit.idata, pointwise=True, reff=efficiency)
    assert_allclose(fit.pointwise()["elpd_loo"], theirs.elpd_i, atol=1e-3)
    table = fit.criteria(["elpd_loo", "looic"])
    assert_allclose(table["value"], [theirs.elpd, -2 * theirs.elpd], atol=0.01)
    # Older releases of ArviZ divide the variance by n, and not by n - 1.
    error = np.sqrt(60 * theirs.elpd_i.values.var(ddof=1))
    assert table["se"]["elpd_loo"] == pytest.approx(error, rel=1e-3)


def test_an_influential_row_gets_a_warning(frame):
    frame.loc[100] = 8, 0.02
    fit = BETA.fit(frame, seed=1)
    assert fit.pointwise()["pareto_k"].idxmax() == 100
    assert fit.criteria()["warning"]["elpd_loo"] == "Pareto k is too high in 1 of 40 rows"


@pytest.mark.slow
def test_a_batchs_criteria_are_those_of_the_whole_matrix_in_flat_memory(draws_of):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(64, 60))
    y = rng.beta(20 * expit(x), 20 * expit(-x))
    tables = [{"x": a[: 60 - k % 3], "y": b[: 60 - k % 3]} for k, (a, b) in enumerate(zip(x, y))]  # noqa: B905
    tables[1] = {"x": x[1], "y": np.full(60, 0.5)}
    fits = BETA.fit_many(tables, seed=1)
    found = fits.criteria()
    assert found.loc[1].isna().all()
    for number in (0, 2, 63):
        draws, rows = draws_of(fits[number]), tables[number]

        def logs(b, rows=rows):
            mu = expit(b[:, :1] + b[:, 1:2] * rows["x"])
            return stats.beta.logpdf(rows["y"], mu * b[:, 2:], (1 - mu) * b[:, 2:])

        expected = defined(logs(draws), logs(draws.mean(axis=0)[None]), 3)
        assert_allclose(found.loc[number, list(expected)], list(expected.values()))
        assert found["looic"][number] == pytest.approx(fits[number].criteria()["value"]["looic"])

    def peak(batch):
        tracemalloc.start()
        try:
            batch.criteria()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # The matrices of the 192 further data sets would take 140 MB.
    assert peak(BETA.fit_many(tables * 4, seed=1)) < peak(fits) + 20e6
