"""Mixtures by maximum likelihood, against SciPy's densities and optimisers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit, log_expit, logsumexp, softmax

import simplax as sx
from simplax.assess import bootstrap
from simplax.cli import main
from simplax.inference import modes
from validation.mixtures import moves

pytestmark = pytest.mark.slow
PLAIN = sx.Model("y", family=sx.Mixture("beta"))


def beta(mu, phi):
    return stats.beta(mu * phi, (1 - mu) * phi)


def maximum(loglik, start):
    """The estimates, the log-likelihood, and errors from a Hessian by differences."""
    scale = np.abs(start)
    with np.errstate(all="ignore"):
        best = optimize.minimize(
            lambda at: np.nan_to_num(-loglik(at * scale), nan=np.inf),
            np.sign(start),
            method="SLSQP",
            jac="3-point",
            tol=1e-12,
        )
    at, steps = best.x * scale, 1e-4 * np.diag(scale)

    def bend(a, b):
        return loglik(at + a + b) - loglik(at + a - b) - loglik(at - a + b) + loglik(at - a - b)

    hessian = np.array([[bend(a, b) for a in steps] for b in steps]) / 4e-8 / np.outer(scale, scale)
    return at, -best.fun, np.sqrt(np.diag(np.linalg.inv(-hessian)))


def assert_maximum(fit, loglik, start):
    at, height, sd = maximum(loglik, np.array(start, float))
    table = fit.summary()[: len(at)]
    assert_allclose(fit.loglik, height, atol=1e-6)
    assert_allclose((table["estimate"] - at) / sd, 0, atol=2e-3)
    assert_allclose(table["sd"], sd, rtol=2e-3)


def plain_loglik(y):
    def loglik(at):
        logs = beta(at[:2, None], at[2:4, None]).logpdf(y)
        return logsumexp(logs, axis=0, b=np.c_[[at[4], 1 - at[4]]]).sum()

    return loglik


@pytest.fixture(scope="module")
def plain(two):
    return PLAIN.fit(two, "ml", seed=1)


def test_two_betas(plain, two):
    assert list(plain.summary().index) == [
        f"{name}[{j}]" for name in ("mu", "phi", "weight") for j in (1, 2)
    ]
    assert_maximum(plain, plain_loglik(two["y"]), [0.33, 0.7, 36, 60, 0.65])
    assert_allclose(plain.criteria("aic")["value"], 2 * 5 - 2 * plain.loglik)


def test_memberships_and_predictions_at_the_estimate(plain, two):
    mu, phi, weights = plain.summary()["estimate"].to_numpy().reshape(3, 2)
    law, at = beta(mu, phi), np.array([0.2, 0.52, 0.9])
    for data, y in ((None, two["y"].to_numpy()), ({"y": at}, at)):
        shares = softmax(law.logpdf(y[:, None]) + np.log(weights), axis=1)
        assert_allclose(plain.membership(data), shares, atol=1e-10)
        assert plain.classify(data).tolist() == (1 + shares.argmax(axis=1)).tolist()
    assert plain.classify().index.equals(two.index)
    for what, exact in (("density", law.pdf), ("cdf", law.cdf), ("exceedance", law.sf)):
        assert_allclose(plain.predictive(at, what)["estimate"], exact(at[:, None]) @ weights)
    assert_allclose(plain.predict()["estimate"], weights @ mu)
    quantile = plain.predict(what="quantile", p=0.8)["estimate"].iloc[0]
    assert_allclose(law.cdf(quantile) @ weights, 0.8)
    assert_allclose(stats.norm.cdf(plain.residuals()), law.cdf(two[["y"]]) @ weights)
    curves = {line.get_label(): line.get_data() for line in plain.plot.components().axes[0].lines}
    x, height = curves["component 2"]
    assert_allclose(height, weights[1] * beta(mu[1], phi[1]).pdf(x), atol=1e-9)


def test_bounds_and_missing_rows(plain, two):
    model = sx.Model("y", family=sx.Mixture("beta"), bounds=(0, 100), missing="drop")
    fit = model.fit({"y": [np.nan, *100 * two["y"]]}, "ml")
    assert_allclose(fit.summary(), plain.summary(), rtol=1e-6)
    assert_allclose(fit.loglik, plain.loglik - 120 * np.log(100))
    assert_allclose(fit.membership({"y": [52]}), plain.membership({"y": [0.52]}), rtol=1e-5)
    assert_allclose(100 * fit.predictive(52), plain.predictive(0.52), rtol=0.05)
    assert fit.classify({"y": [20, None, 80]}).fillna(0).tolist() == [1, 0, 2]
    with pytest.raises(sx.DataError, match="between 0 and 100"):
        fit.membership({"y": [120]})


def test_a_profile_interval_ends_where_the_deviance_is_chi_square(plain, two):
    loglik, table = plain_loglik(two["y"]), plain.summary(interval="profile")
    for weight in table.loc["weight[1]", ["lower", "upper"]]:
        _, height, _ = maximum(
            lambda at, w=weight: loglik(np.r_[at, w]), table["estimate"].values[:4]
        )
        assert_allclose(2 * (plain.loglik - height), stats.chi2.ppf(0.95, 1), atol=0.01)


def test_resamples_keep_the_labels_of_components_with_one_mean():
    rng = np.random.default_rng(13)
    fit = PLAIN.fit({"y": np.append(rng.beta(2, 2, 60), rng.beta(200, 200, 60))}, "ml", seed=1)
    narrow = fit.summary()["estimate"][["phi[1]", "phi[2]"]].idxmax()
    table = fit.bootstrap(100).query("status == 'ok'")
    assert len(table) > 90
    assert (table[["phi[1]", "phi[2]"]].idxmax(axis=1) == narrow).all()


def test_resamples_lose_nothing_by_skipping_hopeless_starts(monkeypatch):
    rng = np.random.default_rng(0)
    fit = PLAIN.fit({"y": np.append(rng.beta(20, 80, 60), rng.beta(80, 20, 60))}, "ml", seed=1)
    few, quick = bootstrap._hopeful_starts(fit._fitted), fit.bootstrap(40)
    monkeypatch.setattr(bootstrap, "HOPELESS", np.inf)
    assert len(few) < len(bootstrap._hopeful_starts(fit._fitted))
    assert_allclose(quick.drop(columns="status"), fit.bootstrap(40).drop(columns="status"), 1e-6)


def test_giving_up_hopeless_climbs_changes_no_fit(monkeypatch):
    rng = np.random.default_rng(0)
    mu = np.where(rng.random((60, 120)) < rng.random((60, 1)), *rng.uniform(0.1, 0.9, (2, 60, 1)))
    tables = [{"y": y} for y in rng.beta(200 * mu, 200 * (1 - mu))]
    quick = PLAIN.fit_many(tables, "ml").criteria("loglik")
    monkeypatch.setattr(modes, "HOPELESS", np.inf)
    assert_allclose(quick, PLAIN.fit_many(tables, "ml").criteria("loglik"), 1e-9)


def test_ties_that_a_component_can_collapse_onto(two):
    y = two["y"].to_numpy()
    tables = [{"y": own} for own in (np.r_[[0.5] * 25, y[25:]], y.round(2), (y * 20).round() / 20)]
    fits = PLAIN.fit_many(tables, "ml")
    assert fits.status.tolist() == ["boundary", "ok", "ok"]
    assert "25 responses equal 0.5" in fits[0].reason
    with pytest.warns(sx.FitWarning, match="collapses"):
        PLAIN.fit(tables[0], "ml")


def test_many_data_sets_equal_single_fits_and_a_bad_one_spoils_none(plain, two):
    y = two["y"].to_numpy()
    fits = PLAIN.fit_many([{"y": y[:90]}, {"y": np.r_[y[:80], 7]}, {"y": y}, {"y": 1 - y}], "ml")
    assert fits.status.tolist() == ["ok", "invalid_data", "ok", "ok"]
    assert_maximum(fits[0], plain_loglik(y[:90]), [0.33, 0.7, 36, 60, 0.65])
    assert_allclose(fits[2].summary(), plain.summary(), rtol=1e-8)
    mirrored = plain.summary()["estimate"].to_numpy().reshape(3, 2)[:, ::-1].copy()
    mirrored[0] = 1 - mirrored[0]
    assert_allclose(fits[3].summary()["estimate"], mirrored.ravel(), rtol=1e-5)


def test_a_study_numbers_the_true_components_by_their_means():
    values = {"mu[1]": 0.7, "mu[2]": 0.3, "phi[1]": 80, "phi[2]": 40, "weight[1]": 0.25}
    truth = {"formula": "y", "family": sx.Mixture("beta"), "n": 120, "values": values}
    study = sx.Study(seed=1, replicates=200, truth=truth, fits={"ml": {"method": "ml"}})
    y = study.simulate(0, range(200))["y"].to_numpy()
    cdf = beta(np.array([0.7, 0.3]), np.array([80, 40])).cdf(y[:, None]) @ [0.25, 0.75]
    assert stats.kstest(cdf, "uniform").pvalue > 1e-3
    results = study.run()
    summary = results.summary()
    assert_allclose(summary["truth"], [0.3, 0.7, 40, 80, 0.75, 0.25])
    assert (summary["coverage"] >= stats.binom.ppf(1e-4, 200, 0.95) / 200).all()
    with pytest.raises(sx.ModelError, match="No fit of the study"):
        results.components()


def test_the_command_line(plain, two, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    two.to_csv("data.csv", index=False)
    options = ["--family", "beta", "--components", "2", "--method", "ml", "--out", "out"]
    assert main(["fit", "data.csv", "y", *options]) == 0
    assert_allclose(pd.read_csv("out/summary.csv", index_col=0), plain.summary(), rtol=1e-6)
    rows = pd.read_csv("out/rows.csv")
    assert_allclose(rows[["membership_1", "membership_2"]], plain.membership(), atol=1e-6)
    assert rows["component"].tolist() == plain.classify().tolist()
    assert (tmp_path / "out" / "components.png").exists()
    assert_allclose(sx.load("out/fit.nc").membership(), plain.membership(), atol=1e-6)


def test_a_likelihood_ratio_test_between_numbers_of_components_is_refused(plain, two):
    with pytest.raises(sx.ModelError, match="chi-square"):
        sx.likelihood_ratio(sx.Model("y", family="beta").fit(two, "ml"), plain)


REGRESSION = sx.Model(
    "r ~ x + offset(o)", "weight ~ w", family=sx.Mixture("beta", shared="mu.x", order_by="phi")
)


def test_a_weight_formula_a_shared_slope_and_an_offset(two):
    r, x, w, o = two[["r", "x", "w", "o"]].to_numpy().T

    def parts(at):
        mu, odds = expit(at[0] * x + o + at[1:3, None]), at[5] + at[6] * w
        return mu, log_expit([-odds, odds])

    def joint(at):
        mu, logs = parts(at)
        return logs + beta(mu, at[3:5, None]).logpdf(r)

    fit = REGRESSION.fit(two, "ml")
    assert list(fit.summary().index[[0, 1, 6]]) == ["mu.x", "mu[1].Intercept", "weight[2].w"]
    start = [0.3, -1.8, -0.2, 30, 80, -2.5, 1]
    assert_maximum(fit, lambda at: logsumexp(joint(at), axis=0).sum(), start)
    at = fit.summary()["estimate"].to_numpy()
    assert_allclose(fit.membership(), softmax(joint(at), axis=0).T, atol=1e-10)
    mu, (first, second) = parts(at)[0], np.exp(parts(at)[1])
    assert_allclose(fit.predict()["estimate"], first * mu[0] + second * mu[1])
    slope = at[6] * first * second * (mu[1] - mu[0])
    assert_allclose(fit.effects("w")["estimate"], slope.mean(), rtol=1e-5)


ACTIVE = sx.Mixture(sx.Inflated("beta", at=[0]), 3, active={"s": {"dry": 2, "wet": 3}})


def test_text_levels_with_their_own_components_and_a_mass_at_zero(two):
    """The third component has the middle mean, and keeps its number as only it is ever absent."""
    rng, wet = np.random.default_rng(1), (two["s"] == "wet").to_numpy()
    y = beta(np.array([0.15, 0.85, 0.5])[rng.integers(2 + wet)], 80).rvs(random_state=rng)
    y[:12] = 0

    def loglik(at):
        dry, first, second = at[7:]
        weights = np.array([[dry, 1 - dry, 0], [first, second, 1 - first - second]])[1 * wet[12:]]
        inside = logsumexp(beta(at[1:4], at[4:7]).logpdf(y[12:, None]), axis=1, b=weights).sum()
        return inside + 12 * np.log(at[0]) + 108 * np.log1p(-at[0])

    fit = sx.Model("y", family=ACTIVE).fit(two.assign(y=y), "ml")
    at, height, _ = maximum(loglik, np.array([0.1, 0.15, 0.85, 0.5, 80, 80, 80, 0.5, 0.3, 0.3]))
    names = ["weight[1].s[dry]", "weight[1].s[wet]", "weight[2].s[wet]"]
    estimates = fit.summary()["estimate"]
    assert_allclose([*estimates.iloc[:7], *estimates[names]], at, rtol=1e-3)
    assert_allclose(fit.loglik, height, atol=1e-6)
    assert (fit.membership()[3][~wet] == 0).all()
    assert_allclose(fit.membership({"y": [0], "s": ["dry"]}), [[at[7], 1 - at[7], 0]], atol=1e-4)
    with pytest.warns(sx.FitWarning, match="no row has s = dry"):
        sx.Model("y", family=ACTIVE).fit(two.assign(y=y, s="wet"), "ml")


@pytest.mark.parametrize(
    "model", [REGRESSION, sx.Model("y", family=ACTIVE)], ids=["odds", "active"]
)
def test_the_written_hessian_is_the_automatic_one(model, two):
    both = moves.expansions(model, two, np.random.default_rng(0))
    for written, automatic in zip(*both, strict=True):
        assert_allclose(written, automatic, rtol=1e-8, atol=1e-8)
