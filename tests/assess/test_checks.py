"""Residuals, envelopes and simulated responses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

import simplax as sx

BETA = sx.Model("y ~ x", family="beta")


def is_uniform(values):
    return stats.kstest(np.ravel(values), "uniform").pvalue > 0.001


@pytest.mark.parametrize("method", ["ml", "mcmc"])
def test_residuals(method, cover, cover_law, survey, draws_of):
    fit, y = cover[method], survey["cover"].to_numpy()
    estimate = fit.summary()["estimate"]
    assert fit.residuals().index.equals(survey.index)
    assert_allclose(fit.residuals(), stats.norm.ppf(cover_law(estimate, survey).cdf(y)[0]))
    law = cover_law(draws_of(fit) if method == "mcmc" else estimate, survey)
    assert_allclose(fit.residuals("response"), (y - law.mean()).mean(axis=0))
    assert_allclose(fit.residuals("standardized"), ((y - law.mean()) / law.std()).mean(axis=0))


def test_a_far_outlier_keeps_a_finite_quantile_residual():
    y = np.r_[np.random.default_rng(0).normal(size=199), 1e6]
    found = sx.Model("y", family="normal").fit({"y": y}, "ml").residuals()
    assert_allclose(found, stats.zscore(y), rtol=1e-6)
    assert found.iloc[-1] > 14


def test_one_mask_serves_all_parts_and_residuals_keep_their_index(survey):
    rows = survey[:10].assign(w=np.arange(10.0) % 4)
    for label, column in ((201, "cover"), (204, "x"), (207, "w")):
        rows.loc[label, column] = np.nan
    options = {"family": "beta", "bounds": (0, 100), "missing": "drop"}
    fit = sx.Model("cover ~ x", "phi ~ w", **options).fit(rows, "ml")
    assert fit.nobs == 7
    for table in (fit.residuals(), fit.pointwise(), fit.simulate(), fit.predict()):
        assert table.index.equals(rows.dropna().index)
    with pytest.raises(sx.DataError, match=r"different rows \(7 and 8\).*rows 207"):
        sx.compare([fit, sx.Model("cover ~ x", **options).fit(rows, "ml")])


def test_simulated_responses_follow_the_fit(cover, cover_law, survey, draws_of):
    fit = cover["ml"]
    new = fit.simulate(draws=400, seed=1)
    levels = cover_law(fit.summary()["estimate"], survey).cdf(new.T)
    assert is_uniform(levels)
    assert np.abs(np.corrcoef(levels.T) - np.eye(60)).max() < 5 / np.sqrt(400)
    assert new.equals(fit.simulate(draws=400, seed=1))
    assert (new != fit.simulate(draws=400, seed=2)).all(axis=None)
    # Each posterior predictive data set belongs to the draw of the same number.
    fit = cover["mcmc"]
    new = fit.idata["posterior_predictive"]["cover"].to_numpy().reshape(-1, 60)
    assert is_uniform(cover_law(draws_of(fit), survey).cdf(new))
    with pytest.raises(sx.ModelError, match="Ask for fewer draws"):
        fit.simulate(draws=10**9)


def test_order_statistics_match_a_simulation_by_scipy(cover, cover_law, survey):
    fit = cover["ml"]
    table = fit.order_statistics(0.8, draws=4000)
    assert table["observed"].equals(survey["cover"].sort_values())
    law = cover_law(fit.summary()["estimate"], survey)
    theirs = np.sort(law.rvs((20_000, 60), random_state=0), axis=1)
    error = theirs.std(axis=0) * np.sqrt(1 / 4000 + 1 / 20_000)
    assert (np.abs(table["expected"] - theirs.mean(axis=0)) < 4 * error).all()
    assert_allclose((theirs < table["lower"].to_numpy()).mean(axis=0), 0.1, atol=0.021)
    assert_allclose((theirs > table["upper"].to_numpy()).mean(axis=0), 0.1, atol=0.021)


def test_an_ml_envelope_refits_each_simulated_data_set():
    # A normal sample's residuals at its own MLE are its z-scores, whatever the truth.
    rng = np.random.default_rng(0)
    fit = sx.Model("y", family="normal").fit({"y": rng.normal(5, 3, 200)}, "ml")
    table = fit.envelope(draws=2000, level=0.8)
    theirs = np.sort(stats.zscore(rng.normal(size=(20_000, 200)), axis=1), axis=1)
    assert_allclose((theirs < table["lower"].to_numpy()).mean(axis=0), 0.1, atol=0.03)
    assert_allclose((theirs > table["upper"].to_numpy()).mean(axis=0), 0.1, atol=0.03)


@pytest.mark.parametrize("method", ["ml", "mcmc"])
@pytest.mark.parametrize("kind", ["quantile", "standardized", "response"])
def test_an_envelope_holds_good_data_and_shows_bad(method, kind, frame):
    def outside(data):
        table = BETA.fit(data, method, seed=1).envelope(kind, 0.99)
        return (~table["observed"].between(table["lower"], table["upper"])).sum()

    assert outside(frame) <= 2
    assert outside(frame.assign(y=np.r_[[1 - 1e-9] * 2, frame["y"][2:]])) >= 10


def test_prior_predictive_draws_follow_the_priors(frame):
    priors = {"mu.Intercept": "Normal(1, 0.5)", "mu.x": "Uniform(0, 1)", "phi": "Normal(10, 10)"}
    model = sx.Model("y ~ x", family="beta", priors=priors, bounds=(-1, 1))
    tree = model.prior_predictive(frame, draws=2000, seed=1)
    (intercept, slope), phi = tree["prior"]["mu"].values[0].T, tree["prior"]["phi"].values[0]
    assert is_uniform(stats.norm(1, 0.5).cdf(intercept))
    assert is_uniform(slope)
    assert is_uniform(stats.truncnorm(-1, np.inf, 10, 10).cdf(phi))
    assert np.abs(np.corrcoef([intercept, slope, phi]) - np.eye(3)).max() < 4 / np.sqrt(2000)
    # With a lower precision, draws round to the bounds.
    mu, firm = expit(intercept + np.outer(frame["x"], slope)), phi > 10
    law = stats.beta(mu * phi, (1 - mu) * phi, -1, 2)
    assert is_uniform(law.cdf(tree["prior_predictive"]["y"].values[0].T)[:, firm])


def test_prior_predictive_draws_follow_the_printed_defaults(frame):
    frame = frame.assign(x=100 + 7 * frame["x"])
    prior = BETA.prior_predictive(frame, draws=2000, seed=1)["prior"]
    intercept, slope = prior["mu"].values[0].T
    draws = intercept + slope * frame["x"].mean(), slope, np.log(prior["phi"].values[0])
    for values, text in zip(draws, BETA.fit(frame, seed=1).priors.values(), strict=True):
        mean, sd = map(float, text[len("Normal(") : text.index(")")].split(","))
        assert is_uniform(stats.norm(mean, sd).cdf(values))


def test_two_masses_get_priors_that_leave_an_interior(frame):
    priors = dict.fromkeys(["zero", "one"], "Uniform(0, 1)")
    model = sx.Model("y ~ x", family=sx.Inflated(), priors=priors)
    prior = model.prior_predictive(frame, draws=2000, seed=1)["prior"]
    assert is_uniform(stats.beta(1, 2).cdf(prior["zero"].values))
    assert is_uniform(stats.beta(2, 1).cdf(prior["zero"].values + prior["one"].values))


def test_a_logit_response_is_simulated_as_logits(frame):
    logits = sx.Model("y ~ x", family="beta", response="logit")
    fit = logits.fit(pd.DataFrame({"x": frame["x"], "y": logit(frame["y"])}), "ml")
    plain = BETA.fit(frame, "ml")
    assert_allclose(expit(fit.simulate(seed=1)), plain.simulate(seed=1), rtol=1e-6)
    assert_allclose(fit.residuals("response"), plain.residuals("response"), atol=1e-8)
