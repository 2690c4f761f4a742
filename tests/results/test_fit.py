import arviz_stats
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import expit, logit

import simplax as sx

BETA = sx.Model("y ~ x", family="beta")
NEW = pd.DataFrame({"x": [-1.0, 0.0, 2.5]}, index=list("abc"))


def test_the_summary_is_what_arviz_makes_of_idata(frame):
    fit = BETA.fit(frame, seed=1)
    posterior = fit.idata["posterior"]
    assert posterior["mu"].dims == ("chain", "draw", "mu_term")
    assert list(posterior["mu_term"].values) == ["Intercept", "x"]
    assert_allclose(fit.idata["observed_data"]["y"], frame["y"])
    theirs = arviz_stats.summary(fit.idata, round_to="none")
    ours = fit.summary()
    assert_allclose(
        ours[["estimate", "mcse", "ess_bulk", "rhat"]],
        theirs[["mean", "mcse_mean", "ess_bulk", "r_hat"]],
    )
    assert_allclose(
        fit.summary(0.5).loc["phi", ["lower", "upper"]], posterior["phi"].quantile([0.25, 0.75])
    )
    assert_allclose(np.diag(fit.covariance), ours["sd"] ** 2)


def test_a_response_may_have_the_name_of_an_axis(frame):
    fit = sx.Model("row ~ x", family="beta").fit(frame.rename(columns={"y": "row"}), seed=1)
    assert_allclose(fit.idata["observed_data"]["row_"], frame["y"])


def test_arviz_plots_the_draws(frame):
    import arviz_plots

    figure = (
        arviz_plots.plot_trace(BETA.fit(frame, seed=1).idata, backend="matplotlib")
        .viz["figure"]
        .item()
    )
    assert sum(len(axes.lines) for axes in figure.axes) == 3 * 4


def test_each_method_has_its_own_attributes(frame):
    with pytest.raises(AttributeError, match='method="ml"'):
        BETA.fit(frame, seed=1).loglik  # noqa: B018
    with pytest.raises(AttributeError, match='method="mcmc"'):
        BETA.fit(frame, "ml").idata  # noqa: B018


def test_posterior_predictions_are_those_of_the_draws(frame):
    fit = BETA.fit(frame, seed=1)
    intercept, slope = fit.idata["posterior"]["mu"].values.reshape(-1, 2).T
    means = expit(intercept + slope * NEW[["x"]].to_numpy())
    found = fit.predict(NEW, level=0.8)
    assert list(found.index) == list("abc")
    expected = [
        means.mean(axis=1),
        means.std(axis=1, ddof=1),
        *np.quantile(means, [0.1, 0.9], axis=1),
    ]
    assert_allclose(found.T, expected)
    assert_allclose(fit.predict(NEW, "phi").loc["a"], fit.summary().loc["phi", :"upper"])
    many = pd.concat([NEW] * 200)
    assert_allclose(fit.predict(many, level=0.8), np.tile(found, (200, 1)))


def test_ml_predictions_are_wald_intervals_on_the_logit_scale(frame):
    fit = BETA.fit(frame, "ml")
    design = np.column_stack([np.ones(3), NEW["x"]])
    eta = design @ fit.summary()["estimate"][:2]
    error = np.sqrt(np.diag(design @ fit.covariance.to_numpy()[:2, :2] @ design.T))
    ends = expit(eta + np.outer(stats.norm.ppf([0.5, 0.025, 0.975]), error))
    assert_allclose(fit.predict(NEW)[["estimate", "lower", "upper"]].T, ends)
    assert fit.predict().index.equals(frame.index)
    assert fit.predict(NEW[:0]).shape == (0, 4)


def test_the_llogistic_mean_is_not_its_median(frame):
    fit = sx.Model("y ~ x", family="llogistic").fit(frame, "ml")
    median, phi = fit.predict(NEW, "mu")["estimate"]["c"], fit.summary()["estimate"]["phi"]
    mean = integrate.quad(lambda p: expit(logit(median) + logit(p) / phi), 0, 1)[0]
    assert fit.predict(NEW)["estimate"]["c"] == pytest.approx(mean)
    assert median - mean > 0.005


def test_a_fit_prints_its_priors_and_status(frame):
    text = repr(BETA.fit(frame, seed=1))
    for words in (
        "beta, with logit(mu)",
        "seed 1",
        "Status    ok",
        "on log(phi) (default)",
        "ess_tail",
    ):
        assert words in text
