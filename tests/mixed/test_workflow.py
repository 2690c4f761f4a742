"""Group terms in a posterior's criteria, in priors, in files and on the command line."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.special import logsumexp

import simplax as sx
from simplax.cli import main

pytestmark = pytest.mark.slow
SD, SLOPE_SD, COR = "mu.sd(Intercept|g)", "mu.sd(x|g)", "mu.cor(Intercept,x|g)"
WISHART = {"mu.cov(Intercept,x|g)": "InverseWishart(5, [[2, 0.5], [0.5, 1]])"}


def one_way_terms(sites, mu, sigma, sd):
    """Each group's log-likelihood with its effect integrated out, along a last axis."""
    mu, sigma, sd = (np.asarray(each)[..., None] for each in (mu, sigma, sd))
    z = sites.groupby("g")["z"]
    n, mean, spread = (each.to_numpy() for each in (z.size(), z.mean(), z.var(ddof=0)))
    within = (n - 1) * np.log(2 * np.pi * sigma**2) + np.log(n) + n * spread / sigma**2
    return stats.norm.logpdf(mean, mu, np.sqrt(sd**2 + sigma**2 / n)) - within / 2


def test_conditional_and_marginal_criteria(sites, one_way):
    posterior = one_way.idata["posterior"]
    mu, sigma, sd = (posterior[name].to_numpy().ravel() for name in ("mu", "sigma", "mu_sd"))
    effects = posterior["g_effect"].to_numpy().reshape(-1, 10)[:, sites["g"]]
    for likelihood, logs, at_means in (
        (
            "conditional",
            stats.norm.logpdf(sites["z"].to_numpy(), mu[:, None] + effects, sigma[:, None]),
            stats.norm.logpdf(sites["z"], mu.mean() + effects.mean(axis=0), sigma.mean()),
        ),
        (
            "marginal",
            one_way_terms(sites, mu, sigma, sd),
            one_way_terms(sites, mu.mean(), sigma.mean(), sd.mean()),
        ),
    ):
        table = one_way.criteria(likelihood=likelihood)
        lppd, deviance = logsumexp(logs, 0, 1 / len(mu)), -2 * logs.sum(axis=1).mean()
        expected = {
            "elpd_waic": (lppd - logs.var(axis=0, ddof=1)).sum(),
            "dic": 2 * deviance + 2 * at_means.sum(),
            "eaic": deviance + 6,
        }
        assert_allclose(table["value"][list(expected)], list(expected.values()), rtol=1e-6)
        assert (table["likelihood"] == likelihood).all()
        assert_allclose(one_way.pointwise(likelihood=likelihood)["lppd"], lppd, rtol=1e-5)
    assert (one_way.criteria()["likelihood"] == "conditional").all()


def test_fits_whose_groupings_cross_share_no_independent_groups(sites, one_way):
    other = sx.Model("z ~ 1 + (1|g)", family="normal", priors=one_way.priors)
    fits = [one_way, other.fit(sites.assign(g=np.arange(60) % 4), seed=1)]
    table = sx.compare(fits, ["elpd_loo", "dic"], likelihood="marginal")
    assert table["value"].isna().tolist() == [True, True, False, False]
    assert table["warning"].str.contains("crossed").tolist() == [True, True, False, False]


def test_the_marginal_likelihood(sites, one_way):
    axes = np.linspace(-5, 7, 121), np.linspace(0.5, 3, 51), np.linspace(0.025, 5.975, 120)
    mu, sigma, sd = np.meshgrid(*axes, sparse=True)
    logs = one_way_terms(sites, mu, sigma, sd).sum(axis=-1) + stats.norm.logpdf(mu, 0, 5)
    logs += stats.halfnorm.logpdf(sigma, scale=2) + stats.halfnorm.logpdf(sd, scale=2)
    found = one_way.marginal_likelihood()
    assert abs(found.log - logsumexp(logs) - np.log(0.1 * 0.05 * 0.05)) < 4 * found.mcse < 0.1


def prior_draws(data, priors):
    model = sx.Model("z ~ x + (1 + x|g)", family="normal", priors=priors)
    tree = model.prior_predictive(data, draws=3000, seed=1)
    prior = tree["prior"]
    return *prior["mu_sd"][0].to_numpy().T, prior["mu_cor"].to_numpy().ravel(), tree


def assert_follows(draws, law):
    assert stats.kstest(draws, law.cdf).pvalue > 1e-3


def test_draws_from_scalar_and_lkj_priors(sites):
    priors = {SD: "GammaPrecision(3, 2)", SLOPE_SD: "Exponential(2)", COR: "LKJ(2, 4)"}
    first, second, cor, tree = prior_draws(sites, priors | {"sigma": "Uniform(1e-6, 2e-6)"})
    assert_follows(first**-2, stats.gamma(3, scale=1 / 2))
    assert_follows(second, stats.expon(scale=1 / 2))
    assert_follows(cor, stats.beta(4, 4, -1, 2))
    # With no noise, two rows of a group give away its effects.
    rows = np.flatnonzero(sites["g"] == 1)
    z, x = tree["prior_predictive"]["z"][0].to_numpy()[:, rows], sites["x"].to_numpy()[rows]
    u, v = (np.polyfit(x, z.T, 1)[::-1] - tree["prior"]["mu"][0].to_numpy().T) / [first, second]
    assert_follows(u, stats.norm)
    assert_follows((v - cor * u) / np.sqrt(1 - cor**2), stats.norm)


def test_draws_from_an_inverse_wishart_prior(sites):
    first, second, cor, _ = prior_draws(sites, WISHART)
    assert_follows(first**2, stats.invgamma(2, scale=1))
    assert_follows(second**2, stats.invgamma(2, scale=0.5))
    assert_follows(first**2 + 2 * cor * first * second + second**2, stats.invgamma(2, scale=2))


def test_default_priors_ignore_a_covariates_origin(sites):
    near, far = (
        prior_draws(sites.assign(x=x), {})[-1]["prior_predictive"]["z"][0].to_numpy()
        for x in (sites["x"], 2010 + 5 * sites["x"])
    )
    for statistic in (np.mean, np.std):
        assert stats.ks_2samp(statistic(near, axis=1), statistic(far, axis=1)).pvalue > 1e-3


def reloaded(fit, path):
    fit.save(path / "fit.nc")
    again, new = sx.load(path / "fit.nc"), {"x": [0, 1], "g": [3, 99]}
    assert repr(again) == repr(fit)
    for ask in (
        sx.Fit.group_effects,
        sx.Fit.criteria,
        lambda each: each.predict(new),
        lambda each: each.predict(new, groups="population"),
        lambda each: each.simulate(new),
    ):
        assert_frame_equal(ask(again), ask(fit))
    return again


def test_saving_ml_and_mcmc(sites, lines, one_way, tmp_path):
    reloaded(lines, tmp_path)
    assert reloaded(one_way, tmp_path).priors[SD] == "HalfNormal(2)"
    method = sx.ML(integration="quadrature")
    fit = sx.Model("y ~ x + (1|g)", family="beta").fit(sites, method)
    assert reloaded(fit, tmp_path).method == method


def test_saving_cloning_with_a_matrix_prior(sites, lines, tmp_path):
    model = sx.Model("z ~ x + (1 + x|g)", family="normal", priors=WISHART)
    fit = model.fit(sites, sx.DataCloning([1, 16], ess=500), seed=1)
    again = reloaded(fit, tmp_path)
    assert_frame_equal(again.cloning(), fit.cloning())
    assert "InverseWishart(5, [[2, 0.5], [0.5, 1]])" in again.priors.values()
    assert fit.loglik == pytest.approx(lines.loglik, abs=0.1)


def test_the_command(sites, intercepts, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sites.assign(g=sites["g"].map("plot {}".format), h=np.arange(60) % 4).to_csv("data.csv")
    options = "--family", "beta", "--method", "ml"
    assert main(["fit", "data.csv", "y ~ x + (1|g)", *options, "--out", "out"]) == 0
    printed, errors = capsys.readouterr()
    assert SD in printed
    assert not errors
    assert_allclose(pd.read_csv("out/summary.csv", index_col=0), intercepts.summary(), rtol=1e-5)
    effects = pd.read_csv("out/group_effects.csv", index_col=[0, 1, 2])
    assert_allclose(effects, intercepts.group_effects(), rtol=1e-5)
    assert effects.index[3] == ("g", "mu.Intercept", "plot 3")
    assert (tmp_path / "out" / "group_effects.png").exists()
    assert main(["fit", "data.csv", "y ~ (1|g) + (1|h)", *options, "--integration", "qmc"])
    assert '--integration "laplace"' in capsys.readouterr().err
