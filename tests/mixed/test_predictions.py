"""Whose prediction it is: a known group's, a new one's, the typical one's or the population's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from scipy.special import expit, logit

import simplax as sx

pytestmark = pytest.mark.slow
NEW = pd.DataFrame({"x": [-1.0, 0.5], "g": [9, 2]})
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(60)
WEIGHTS /= WEIGHTS.sum()
OPTIONS = {"quantile": {"p": 0.9}, "exceedance": {"threshold": 0.4}}
WHATS = ["mean", "median", "variance", "quantile", "exceedance", "mu", "phi"]


def beta(eta, phi):
    return stats.beta(phi * expit(eta), phi * expit(-eta))


def of_mixture(what, eta, phi, weights):
    """A quantity of a mixture of beta laws."""
    law = beta(eta, phi)
    mean = weights @ law.mean()
    if what in ("median", "quantile"):
        p = 0.5 if what == "median" else 0.9
        return optimize.brentq(lambda y: weights @ law.cdf(y) - p, 0, 1)
    return {
        "variance": weights @ (law.var() + law.mean() ** 2) - mean**2,
        "exceedance": weights @ law.sf(0.4),
        "phi": phi,
    }.get(what, mean)


def modes_of(fit, rows):
    return fit.group_effects()["estimate"].to_numpy()[rows["g"]]


@pytest.mark.parametrize("what", WHATS)
@pytest.mark.parametrize("groups", ["known", "typical", "population"])
def test_each_quantity_at_the_estimates(groups, what, intercepts):
    intercept, slope, phi, sd = intercepts.summary()["estimate"]
    eta = intercept + slope * NEW["x"] + modes_of(intercepts, NEW) * (groups == "known")
    spread = sd * NODES * (groups == "population")
    found = intercepts.predict(NEW, what, groups=groups, **OPTIONS.get(what, {}))
    expected = [of_mixture(what, each + spread, phi, WEIGHTS) for each in eta]
    assert_allclose(found["estimate"], expected, rtol=1e-3 if groups == "population" else 1e-7)
    assert (found["groups"] == groups).all()
    assert found.eval("lower < estimate < upper").all()


@pytest.mark.parametrize("what", WHATS[:-1])
def test_a_new_groups_interval_spans_the_groups(what, intercepts):
    table, rng = intercepts.summary()["estimate"], np.random.default_rng(0)
    drawn = rng.multivariate_normal(table, intercepts.covariance, 20_000).T
    phi = table["phi"] * np.exp(drawn[2] / table["phi"] - 1)
    law = beta(drawn[0] + 0.5 * drawn[1] + drawn[3] * rng.normal(size=20_000), phi)
    methods = {"quantile": lambda: law.ppf(0.9), "exceedance": lambda: law.sf(0.4)}
    values = (methods | {"median": law.median, "variance": law.var}).get(what, law.mean)()
    found = intercepts.predict({"x": [0.5]}, what, 0.8, groups="new", **OPTIONS.get(what, {}))
    shares = [np.mean(values < found[end].item()) for end in ("lower", "upper")]
    assert_allclose(shares, [0.1, 0.9], atol=0.025)
    assert abs(found["estimate"].item() - values.mean()) < 0.1 * values.std()


def test_the_posterior_of_each_kind_of_group(one_way):
    posterior = one_way.idata["posterior"]
    mu, sigma, sd = (posterior[name].to_numpy().ravel() for name in ("mu", "sigma", "mu_sd"))
    effect = posterior["g_effect"].sel(g_level="2").to_numpy().ravel()
    row = {"g": [2]}
    for groups, draws in (("known", mu + effect), ("typical", mu), ("population", mu)):
        found = one_way.predict(row, groups=groups).iloc[0, :4].astype(float)
        expected = draws.mean(), draws.std(), *np.quantile(draws, [0.025, 0.975])
        assert_allclose(found, expected, atol=0.05 * draws.std())
    found = one_way.predict(row, "quantile", p=0.9, groups="population")["estimate"].item()
    assert found == pytest.approx(stats.norm.ppf(0.9, mu, np.hypot(sigma, sd)).mean(), rel=1e-3)
    laws = {
        "known": stats.norm(mu + effect, sigma),
        "typical": stats.norm(mu, sigma),
        "new": stats.norm(mu, np.hypot(sigma, sd)),
        "population": stats.norm(mu, np.hypot(sigma, sd)),
    }
    for groups, law in laws.items():
        found = one_way.predict(row, "response", groups=groups)
        shares = [law.cdf(found[end].item()).mean() for end in ("lower", "upper")]
        assert_allclose(shares, [0.025, 0.975], atol=0.004)
        assert found["groups"].item() == groups
        drawn = one_way.simulate(row, draws=2000, groups=groups, seed=1).to_numpy().T
        assert stats.kstest(law.cdf(drawn).mean(axis=1), "uniform").pvalue > 1e-3


def test_the_populations_variance_under_correlated_slopes(lines):
    _, _, sigma, first, second, cor = lines.summary()["estimate"]
    x = NEW["x"]
    expected = sigma**2 + first**2 + 2 * cor * first * second * x + (second * x) ** 2
    assert_allclose(lines.predict(NEW, "variance", groups="population")["estimate"], expected, 1e-6)


@pytest.mark.parametrize("groups", ["known", "typical", "population"])
def test_effects_and_margins(groups, sites, intercepts):
    intercept, slope, _, sd = intercepts.summary()["estimate"]
    shift = intercept + modes_of(intercepts, sites)[:, None] * (groups == "known")
    shift = shift + sd * NODES * (groups == "population")
    mu = expit(shift + slope * sites[["x"]].to_numpy())
    found = intercepts.effects(groups=groups)
    expected = slope * (mu * (1 - mu) @ WEIGHTS).mean()
    assert found["estimate"].item() == pytest.approx(expected, rel=1e-4)
    assert found["groups"].item() == groups
    found = intercepts.margins({"x": [1]}, groups=groups)["estimate"].item()
    assert found == pytest.approx((expit(shift + slope) @ WEIGHTS).mean(), rel=1e-4)


def test_effects_of_a_slope_that_varies(lines):
    table, own = lines.summary(), lines.group_effects().loc["g", "mu.x"]["estimate"].to_numpy()
    (slope, error), (sd, sd_error) = table.loc[["mu.x", "mu.sd(x|g)"], ["estimate", "sd"]].values
    assert_allclose(lines.effects(by="g")["estimate"], slope + own, rtol=1e-6)
    new = lines.effects(data={"x": [0.0]}, groups="new")
    # The sd is the length of a normal vector, whose direction gives the correlation.
    cor, cor_error = table.iloc[-1][["estimate", "sd"]]
    parts = error, sd, sd_error, sd * cor_error / np.sqrt(1 - cor**2)
    assert new["sd"].item() == pytest.approx(np.linalg.norm(parts), rel=0.06)


def test_unseen_levels(sites):
    data = sites.query("1 <= g <= 6").assign(x=lambda d: np.where(d["x"] > 0, "fen", "bog"))
    data = data.rename(columns={"x": "habitat", "g": "site"})
    fit = sx.Model("y ~ habitat + (1|site)", family="beta").fit(data, "ml", seed=1)
    with pytest.raises(sx.DataError, match="(?=.*'habitat')(?=.*heath)"):
        fit.predict({"habitat": ["heath"], "site": [1]})
    rows = {"habitat": ["fen"] * 4, "site": [99, 99, 98, 3]}
    found = fit.predict(rows)
    assert found["groups"].tolist() == ["new", "new", "new", "known"]
    estimate, effect = fit.summary()["estimate"], fit.group_effects()["estimate"].iloc[2]
    assert found["estimate"][3] == pytest.approx(expit(estimate[:2].sum() + effect))
    together = np.corrcoef(fit.simulate(rows, draws=2000))
    assert together[0, 1] > 0.5 > 0.3 > together[0, 2]
    with pytest.raises(sx.DataError, match="no column 'site'.*typical"):
        fit.predict({"habitat": ["fen"]})


def test_a_level_is_known_however_it_is_spelt(sites):
    model = sx.Model("y ~ x + (1|g)", family="beta")
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(sites["g"], "D")
    third, hours = pd.Timestamp("2020-01-04"), days + pd.to_timedelta(sites["g"] % 3, "h")
    for ids, spellings in (
        (sites["g"], [3, 3.0, "3"]),
        (days, [third, third.date(), "2020-01-04"]),
        (hours, [third]),
        (days.astype("category"), [third, "2020-01-04"]),
    ):
        fit = model.fit(sites.assign(g=ids), "ml")
        expected = fit.predict()[sites["g"] == 3].iloc[0]
        for level in spellings:
            row = sites[sites["g"] == 3][:1].assign(g=level)
            assert fit.predict(row)["estimate"].item() == pytest.approx(expected["estimate"])


def test_the_typical_groups_mean_and_the_populations():
    # Groups at the quantiles of their law, with so little noise that the fit finds 2 and 1.5.
    scores = stats.norm.ppf((np.arange(15) + 0.5) / 15)
    eta = np.repeat(2 + 1.5 * scores / scores.std(), 4)
    y = expit(eta) + np.tile([-1, 1], 30) * np.sqrt(expit(eta) * expit(-eta)) / 1000
    data = {"g": np.arange(60) // 4, "y": y}
    fit = sx.Model("y ~ (1|g)", family="beta").fit(data, "ml")
    typical, population = (
        fit.predict({"g": [0]}, groups=groups).iloc[0] for groups in ("typical", "population")
    )
    assert_allclose([typical["estimate"], population["estimate"]], [0.8808, 0.8099], atol=5e-5)
    drawn = np.random.default_rng(0).normal([2, 1.5], 1.5 / np.sqrt([15, 30]), (40_000, 2))
    means = expit(drawn[:, :1] + drawn[:, 1:] * NODES) @ WEIGHTS
    # Holding the sd at 1.5 would give 0.047.
    assert population["sd"] == pytest.approx(means.std(), rel=0.03)
    ends = stats.norm.interval(0.95, 2, 1.5 / np.sqrt(15))
    assert_allclose(logit([typical["lower"], typical["upper"]]), ends, atol=1e-3)


def test_a_mass_that_the_data_lack_changes_no_prediction(sites, intercepts):
    model = sx.Model("y ~ x + (1|g)", "zero ~ (1|g)", family=sx.Inflated("beta", at=0))
    with pytest.warns(sx.FitWarning, match="no response equals 0"):
        fit = model.fit(sites, "ml")
    for groups in ("known", "population"):
        found, expected = (each.predict(NEW, groups=groups) for each in (fit, intercepts))
        assert_allclose(found.iloc[:, :4], expected.iloc[:, :4], rtol=0.1)


def test_groups_must_make_sense(intercepts, frame):
    with pytest.raises(sx.ModelError, match="population"):
        intercepts.predict(groups="all")
    plain = sx.Model("y ~ x", family="beta").fit(frame, "ml")
    with pytest.raises(sx.ModelError, match="no group terms"):
        plain.predict(groups="new")
    with pytest.raises(sx.ModelError, match="needs a model with a group term"):
        plain.group_effects()


def test_residuals(sites, intercepts):
    intercept, slope, phi, _ = intercepts.summary()["estimate"]
    law = beta(intercept + slope * sites["x"] + modes_of(intercepts, sites), phi)
    assert_allclose(intercepts.residuals("response"), sites["y"] - law.mean(), atol=1e-9)
    assert_allclose(intercepts.residuals("standardized"), (sites["y"] - law.mean()) / law.std())
    squares = [np.mean(intercepts.residuals(seed=seed) ** 2) for seed in range(200)]
    assert np.mean(stats.norm.ppf(law.cdf(sites["y"])) ** 2) < 0.9
    assert np.mean(squares) == pytest.approx(1, abs=0.07)


def test_the_envelope_is_that_of_normal_order_statistics(intercepts):
    table = intercepts.envelope(draws=2000, seed=1)
    assert_array_equal(table["observed"], np.sort(intercepts.residuals(seed=1)))
    ranks = np.arange(1, 61)
    for end, share in (("lower", 0.025), ("upper", 0.975)):
        shares = stats.beta.cdf(stats.norm.cdf(table[end]), ranks, 61 - ranks)
        assert_allclose(shares, share, atol=0.015)


def test_pictures(lines):
    for axes, term in zip(lines.plot.group_effects().axes, ("Intercept", "x"), strict=True):
        own = lines.group_effects().loc["g", f"mu.{term}"]["estimate"].sort_values()
        assert_allclose(axes.lines[0].get_xdata(), own)
        assert [each.get_text() for each in axes.get_yticklabels()] == own.index.tolist()
    for groups, title in ((None, "typical group"), ("population", "population")):
        axes = lines.plot.effects(groups=groups).axes[0]
        x, y = axes.lines[-1].get_data()
        assert_allclose(y, np.polyval(lines.summary()["estimate"].iloc[1::-1], x), atol=1e-6)
        assert title in axes.get_title()


def test_pictures_of_known_groups(sites):
    fit = sx.Model("z ~ x + (1 + x|g)", family="normal").fit(sites.query("g > 2"), "ml")
    effects = fit.group_effects()["estimate"].to_numpy().reshape(2, 7).T
    own = effects + fit.summary()["estimate"].to_numpy()[:2]
    each, largest = (fit.plot.effects(**ask).axes[0] for ask in ({"by": "g"}, {"groups": "known"}))
    assert "g = 9" in largest.get_title()
    curves = [line for line in each.lines if line.get_label().startswith("g = ")]
    for line, (intercept, slope) in zip([*curves, largest.lines[-1]], [*own, own[-1]], strict=True):
        assert_allclose(line.get_ydata(), intercept + slope * line.get_xdata(), atol=1e-6)
