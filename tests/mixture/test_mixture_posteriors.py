"""Posteriors with a fixed number of components: labels, samplers and what follows a fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.special import expit, log_expit, logsumexp, softmax

import simplax as sx
from validation import importance, reference
from validation.mixtures.limits import FALSE_ALARM, FARTHEST

pytestmark = pytest.mark.slow
GIBBS = sx.MCMC(sampler="gibbs")
BETAS = sx.Model("y", family=sx.Mixture("beta"))


def flat(fit, name):
    return reference.pooled_draws(fit)[name]


@pytest.fixture(scope="module")
def one_mean():
    """Two betas of mean 0.5, so that a sort by mean would swap them in about half the draws."""
    rng = np.random.default_rng(13)
    y = np.append(rng.beta(2.5, 2.5, 200), rng.beta(100, 100, 200))
    return {"auto": BETAS.fit({"y": y}, seed=1), "gibbs": BETAS.fit({"y": y}, GIBBS, seed=1)}


@pytest.mark.parametrize("sampler", ["auto", "gibbs"])
def test_components_of_equal_mean_stay_distinct(one_mean, sampler):
    fit = one_mean[sampler]
    mu, phi = flat(fit, "mu"), flat(fit, "phi")
    assert 0.05 < (mu[:, 0] < mu[:, 1]).mean() < 0.95
    wide, narrow = phi.T[np.argsort(phi.mean(axis=0))]
    assert wide.max() < narrow.min()
    for draws, truth in ((wide, 5), (narrow, 200)):
        assert abs(np.log(draws / truth).mean()) < FARTHEST * np.log(draws).std()
    # Averaged components would make the effective number of parameters hugely negative.
    assert_allclose(fit.criteria("dic")["parameters"], 5, atol=1)


def test_gibbs_allocation_agrees_with_the_summed_likelihood(one_mean):
    assert [fit.sampler for fit in one_mean.values()] == ["independence", "gibbs"]
    first, second = (fit.summary() for fit in one_mean.values())
    gaps = (first["estimate"] - second["estimate"]) / np.hypot(first["mcse"], second["mcse"])
    assert gaps.abs().max() < FARTHEST


def test_memberships_and_tails_average_over_the_draws(one_mean):
    fit, at = one_mean["auto"], np.array([0.38, 0.42, 0.5])
    mu, phi, weights = (flat(fit, name)[..., None] for name in ("mu", "phi", "weight"))
    law = stats.beta(mu * phi, (1 - mu) * phi)
    shares = softmax(law.logpdf(at) + np.log(weights), axis=1)
    # Memberships use 1,024 of the draws.
    error = shares.std(axis=0).T / 32
    gaps = fit.membership({"y": at}).to_numpy() - shares.mean(axis=0).T
    assert (np.abs(gaps) < FARTHEST * error).all()
    for what, exact in (("density", law.pdf), ("exceedance", law.sf)):
        each = (weights * exact(at)).sum(axis=1)
        assert_allclose(fit.predictive(at, what)["estimate"], each.mean(axis=0), rtol=1e-8)
    rows = np.log((weights * law.pdf(fit.data["y"].to_numpy()[:5])).sum(axis=1))
    assert_allclose(fit.idata["log_likelihood"]["y"][..., :5].to_numpy().reshape(-1, 5), rows)


def test_gibbs_chains_stop_when_a_component_sits_on_ties(one_mean):
    y = one_mean["auto"].data["y"].to_numpy()
    fits = BETAS.fit_many([{"y": np.r_[[0.9] * 150, y[150:]]}, {"y": y.round(2)}], GIBBS, seed=1)
    assert fits.status.tolist() == ["boundary", "ok"]
    assert "collapses" in fits[0].reason


REGRESSION = sx.Model(
    "y ~ x",
    "weight ~ x",
    family=sx.Mixture("normal", shared="sigma", order_by="mu.x"),
    priors={
        "mu.Intercept": "Normal(0, 1)",
        "mu.x": "Normal(0.3, 0.5)",
        "sigma": "Uniform(0.1, 1.5)",
        "weight.Intercept": "Normal(0, 1)",
        "weight.x": "Normal(0, 0.5)",
    },
)


@pytest.fixture(scope="module")
def lines():
    """Two parallel lines, so that an order by slope cuts through the posterior."""
    rng = np.random.default_rng(14)
    x = rng.normal(1, 1, 60)
    y = rng.normal(np.where(rng.random(60) < expit(0.5 * x - 0.5), 1, -1) + 0.4 * x, 0.5)
    return REGRESSION.fit({"x": x, "y": y}, sx.MCMC(ess=3000, sampler="gibbs"), seed=1)


def test_a_shared_parameter_is_sampled_once_and_an_order_holds_in_every_draw(lines):
    assert [name for name in lines.summary().index if "sigma" in name] == ["sigma"]
    assert lines.idata["posterior"]["sigma"].dims == ("chain", "draw")
    intercepts, slopes = flat(lines, "mu").T
    assert (slopes[0] <= slopes[1]).all()
    assert 0.05 < (intercepts[0] < intercepts[1]).mean() < 0.95


def test_a_mixture_of_regressions_against_importance_sampling(lines):
    x, y = lines.data[["x", "y"]].to_numpy().T
    draws = np.column_stack(
        [flat(lines, "mu").reshape(-1, 4), flat(lines, "weight"), flat(lines, "sigma")]
    )
    swapped = draws[:, [2, 3, 0, 1, 4, 5, 6]] * [1, 1, 1, 1, -1, -1, 1]
    draws = np.where(draws[:, :1] < draws[:, 2:3], draws, swapped)

    def log_posterior(at):
        a, b, odds, sigma = at[[0, 2], :, None], at[[1, 3], :, None], at[4:6].T @ [x**0, x], at[6]
        logs = log_expit([-odds, odds]) + stats.norm.logpdf(y, a + b * x, abs(sigma[:, None]))
        prior = stats.norm.logpdf(at[:6].T, [0, 0.3, 0, 0.3, 0, 0], [1, 0.5] * 3).sum(axis=1)
        prior += stats.uniform(0.1, 1.4).logpdf(sigma) + np.where(at[0] < at[2], np.log(2), -np.inf)
        return logsumexp(logs, axis=0).sum(axis=1) + prior

    exact = importance.weigh(log_posterior, draws, 40_000)
    assert np.abs(exact.errors(draws, lines.method.chains)).max() < FARTHEST
    for method in ("bridge", "chib"):
        assert abs(exact.evidence_error(lines.marginal_likelihood(method))) < FARTHEST


def test_a_saved_fit_gives_the_same_results(lines, tmp_path):
    lines.save(tmp_path / "fit.nc")
    loaded = sx.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(lines)
    assert loaded.idata["posterior"].identical(lines.idata["posterior"])
    assert_frame_equal(loaded.membership(), lines.membership())
    assert loaded.marginal_likelihood() == lines.marginal_likelihood()


def test_draws_from_the_default_priors_are_richardson_and_greens():
    y, count = np.array([2.0, 3, 5, 12]), 4000
    model = sx.Model("y", family=sx.Mixture("normal"), priors={"weight": "Dirichlet(3)"})
    tree = model.prior_predictive({"y": y}, draws=count, seed=1)
    mu, sigma, weight = (tree["prior"][name].to_numpy()[0] for name in ("mu", "sigma", "weight"))
    drawn = tree["prior_predictive"]["y"].to_numpy()[0, :, :1]
    # With their common rate integrated out, the precisions' share is beta and their sum beta prime.
    total, first = (sigma**-2).sum(axis=1), np.random.default_rng(0).integers(2, size=count)
    uniforms = (
        stats.norm(7, 10).cdf(mu.ravel()),
        stats.beta(3, 3).cdf(weight[:, 0]),
        stats.beta(2, 2).cdf(sigma[np.arange(count), first] ** -2 / total),
        stats.betaprime(4, 0.2, scale=10 / 10**2).cdf(total),
        (weight * stats.norm.cdf(drawn, mu, sigma)).sum(axis=1),
    )
    for own in uniforms:
        assert stats.kstest(own, "uniform").pvalue > FALSE_ALARM
