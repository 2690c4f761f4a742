"""Marginal likelihoods and Bayes factors, against quadrature."""

import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import gammaln, logsumexp

import simplax as sx

pytestmark = pytest.mark.slow
Y = np.random.default_rng(0).beta(3, 7, 15)


def quadrature(y, mu_prior, phi_prior):
    """The log evidence of a beta sample, by the midpoint rule."""
    levels = (np.arange(1000) + 0.5) / 1000
    mu, phi = levels[:, None], 100 * levels
    a, b = mu * phi, (1 - mu) * phi
    logs = len(y) * (gammaln(phi) - gammaln(a) - gammaln(b))
    logs += (a - 1) * np.log(y).sum() + (b - 1) * np.log1p(-y).sum()
    return logsumexp(logs + mu_prior.logpdf(mu) + phi_prior.logpdf(phi)) + np.log(100 / logs.size)


def model(mu="Beta(2, 2)", phi="Gamma(2, 0.2)", **options):
    return sx.Model("y", family="beta", priors={"mu": mu, "phi": phi}, **options)


LAWS = stats.beta(2, 2), stats.gamma(2, scale=5)


def test_the_error_is_small_and_honest():
    table = model().fit_many([{"y": Y}] * 100, seed=1).marginal_likelihood()
    errors = table["log"] - quadrature(Y, *LAWS)
    assert errors.abs().max() < 0.05
    assert table["mcse"].max() < 0.015
    z = errors / table["mcse"]
    assert abs(z.mean()) < 0.4
    assert 0.7 < z.std() < 1.3


def test_bounds_lower_the_evidence_by_their_width():
    found = model(bounds=(0, 100)).fit({"y": 100 * Y}, seed=1).marginal_likelihood()
    assert found.log == pytest.approx(quadrature(Y, *LAWS) - 15 * np.log(100), abs=0.05)


def test_priors_that_narrow_a_range_or_are_cut_to_it():
    found = model("Uniform(0.3, 0.6)", "Normal(0, 10)").fit({"y": Y}, seed=1).marginal_likelihood()
    expected = quadrature(Y, stats.uniform(0.3, 0.3), stats.halfnorm(scale=10))
    assert found.log == pytest.approx(expected, abs=0.05)


def test_two_masses_whose_priors_are_cut_to_a_triangle():
    priors = {"mu": "Beta(2, 2)", "phi": "Gamma(2, 0.2)", "zero": "Beta(1, 1)", "one": "Beta(1, 1)"}
    inflated = sx.Model("y", family=sx.Inflated(), priors=priors, bounds=(0, 10))
    found = inflated.fit({"y": np.r_[0, 0, 0, 0, 10, 10, 10 * Y]}, seed=1).marginal_likelihood()
    # The cut priors are Dirichlet(1, 1, 1).
    masses = gammaln(3) + gammaln([5, 3, 16]).sum() - gammaln(24)
    expected = masses + quadrature(Y, *LAWS) - 15 * np.log(10)
    assert found.log == pytest.approx(expected, abs=0.05)


def test_default_priors_of_a_regression_are_the_printed_ones(frame):
    frame = frame.assign(x=100 + 7 * frame["x"])
    fit = sx.Model("y ~ x", family="beta").fit(frame, seed=1)
    x, y = (frame["x"] - frame["x"].mean()).to_numpy(), frame["y"].to_numpy()
    axes = np.linspace(-1.2, 0.2, 41), np.linspace(0.02, 0.22, 41), np.linspace(1.5, 4.7, 41)
    level, slope, log_phi = grid = np.meshgrid(*axes, indexing="ij")
    mu, phi = 1 / (1 + np.exp(-level[..., None] - slope[..., None] * x)), np.exp(log_phi[..., None])
    logs = stats.beta.logpdf(y, mu * phi, (1 - mu) * phi).sum(axis=-1)
    for values, text in zip(grid, fit.priors.values(), strict=True):
        mean, sd = map(float, text[len("Normal(") : text.index(")")].split(","))
        logs += stats.norm.logpdf(values, mean, sd)
    expected = logsumexp(logs) + sum(np.log(axis[1] - axis[0]) for axis in axes)
    assert fit.marginal_likelihood().log == pytest.approx(expected, abs=0.05)
    assert "default priors" in sx.bayes_factor(fit, fit)["warning"]


def test_bayes_factors_alone_and_in_batches():
    tables = [{"y": Y}, {"y": np.full(15, 0.5)}, {"y": 1 - Y}]
    first, second = (model(mu).fit_many(tables, seed=1) for mu in ("Beta(2, 2)", "Beta(20, 8)"))
    expected = [
        quadrature(y, *LAWS) - quadrature(y, stats.beta(20, 8), LAWS[1]) for y in (Y, 1 - Y)
    ]
    table = sx.bayes_factor(first, second)
    assert_allclose(table["log_bayes_factor"][[0, 2]], expected, atol=0.05)
    assert table["favours"].tolist() == ["first", "", "second"]
    assert expected[0] > 5
    assert -3 < expected[1] < -1
    assert table["strength"].tolist() == ["very strong", "", "positive"]
    assert table["warning"].tolist() == ["", "a fit failed", ""]
    alone = sx.bayes_factor(second[2], first[2])
    assert alone["bayes_factor"] == pytest.approx(np.exp(-expected[1]), rel=0.05)
    compared = sx.compare({"a": first[2], "b": second[2]}, "log_marginal_likelihood").iloc[1]
    assert_allclose(
        [-compared["difference"], compared["difference_se"]],
        [alone["log_bayes_factor"], alone["mcse"]],
    )


def test_the_harmonic_mean_is_as_defined(cover, cover_law, survey, draws_of):
    fit = cover["mcmc"]
    logs = cover_law(draws_of(fit), survey).logpdf(survey["cover"]).sum(axis=1)
    assert fit.harmonic_mean().log == pytest.approx(np.log(len(logs)) - logsumexp(-logs))


def test_ml_and_improper_priors_have_no_evidence(cover):
    with pytest.raises(sx.ModelError, match='method="mcmc"'):
        sx.bayes_factor(cover["ml"], cover["ml"])
    flat = dist.ImproperUniform(dist.constraints.positive, (), ())
    with pytest.raises(sx.ModelError, match="'phi' is improper"):
        model(phi=flat).fit({"y": Y}, seed=1).marginal_likelihood()
