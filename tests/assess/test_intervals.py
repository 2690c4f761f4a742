"""HPD, profile and bootstrap intervals, where they have a closed form."""

import arviz_stats
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import simplax as sx

NORMAL = sx.Model("y ~ x", family="normal")


@pytest.fixture
def line(frame):
    """A normal regression on a covariate far from 0, so that its intercept is a combination."""
    return NORMAL.fit(frame.assign(x=50 + 10 * frame["x"]), "ml", seed=1)


def test_hpd_is_arvizs(cover):
    fit = cover["mcmc"]
    theirs = arviz_stats.hdi(fit.idata["posterior"].to_dataset(), prob=0.9)
    ours = fit.summary(0.9, "hpd")[["lower", "upper"]]
    assert_allclose(ours, np.vstack([theirs["mu"], theirs["phi"]]))


def sigma_deviance(ratio):
    return 40 * (2 * np.log(ratio) + ratio**-2.0 - 1)


def test_the_profile_of_a_normal_regression(line):
    table, limit = line.summary(0.9, "profile"), stats.chi2.ppf(0.9, 1)
    estimate, sd = table["estimate"], table["sd"]
    margin = np.sqrt(40 * np.expm1(limit / 40)) * sd[:2]
    assert_allclose(table["lower"][:2], estimate[:2] - margin, rtol=1e-6)
    assert_allclose(table["upper"][:2], estimate[:2] + margin, rtol=1e-6)
    ratios = [optimize.brentq(lambda r: sigma_deviance(r) - limit, 1, end) for end in (0.1, 10)]
    assert_allclose(table.loc["sigma", ["lower", "upper"]] / estimate["sigma"], ratios, rtol=1e-6)

    curves = line.profile().set_index("parameter")
    z = (curves.loc["mu.x", "value"] - estimate["mu.x"]) / sd["mu.x"]
    assert_allclose(curves.loc["mu.x", "deviance"], 40 * np.log1p(z**2 / 40), atol=1e-6)
    value, deviance = curves.loc["sigma"].to_numpy().T
    assert_allclose(deviance, sigma_deviance(value / estimate["sigma"]), atol=1e-6)
    assert min(deviance[[0, -1]]) > 9


def test_the_bootstrap_has_the_sampling_law_of_least_squares(line):
    table, (estimate, sd) = line.bootstrap(), line.summary().to_numpy().T[:2]
    assert len(table) == 1000
    assert (table["status"] == "ok").all()
    for place in (0, 1):
        law = stats.norm(estimate[place], sd[place])
        assert stats.kstest(table.iloc[:, place], law.cdf).pvalue > 0.001
    assert stats.kstest(40 * (table["sigma"] / estimate[2]) ** 2, stats.chi2(38).cdf).pvalue > 0.001
    summary, draws = line.summary(0.9, "bootstrap"), table.drop(columns="status")
    assert_allclose(summary[["lower", "upper"]].T, draws.quantile([0.05, 0.95]))
    assert_allclose(summary["sd"], draws.std())
    assert not line.bootstrap(10, seed=1).equals(line.bootstrap(10, seed=2))


def test_a_batch_gets_the_intervals_of_its_fits(frame):
    fits = NORMAL.fit_many([frame, frame.assign(y=0.5), frame[:25]], "ml")
    table = fits.summary(interval="profile").set_index("replicate")[["lower", "upper"]]
    assert table.loc[1].isna().all(axis=None)
    alone = NORMAL.fit(frame[:25], "ml").summary(interval="profile")
    assert_allclose(table.loc[2], alone[["lower", "upper"]], rtol=1e-6)


@pytest.mark.parametrize(
    ("method", "ask", "message"),
    [
        ("ml", lambda fit: fit.summary(interval="hpd"), "'wald', 'profile', 'bootstrap'"),
        ("mcmc", lambda fit: fit.summary(interval="profile"), "'equal_tailed', 'hpd'"),
        ("mcmc", lambda fit: fit.bootstrap(), 'method="ml"'),
        ("mcmc", lambda fit: fit.profile(), 'method="ml"'),
        ("ml", lambda fit: fit.convergence(), 'method="mcmc"'),
        ("ml", lambda fit: fit.bootstrap(10**7), "limit is 1,000,000"),
    ],
)
def test_mistakes(method, ask, message, cover):
    with pytest.raises(sx.ModelError, match=message):
        ask(cover[method])


def test_the_drawn_profile_of_a_rare_level_in_long_data():
    rare = np.arange(9000) < 10
    data = {"y": np.random.default_rng(0).normal(size=9000), "g": np.where(rare, "a", "b")}
    fit = sx.Model("y ~ 0 + g", "sigma ~ 0 + g", family="normal").fit(data, "ml")
    x, drawn = fit.plot.profile(fit.summary().index[0]).axes[0].lines[0].get_data()
    own = data["y"][rare]
    exact = 10 * np.log1p((x - own.mean()) ** 2 / own.var())
    # Out to a deviance of about 11, and within 2% of the axis.
    assert min(exact[[0, -1]]) > 9
    assert_allclose(drawn, exact, atol=0.22)
