"""Predictions, effects and margins, against SciPy's beta at the estimates and at the draws."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

import simplax as sx
from simplax.assess import propagation

NEW = pd.DataFrame({"x": [-1.5, 0.2, 2.0], "soil": ["sand", "clay", "loam"]}, index=list("abc"))
BETA = sx.Model("y ~ x", family="beta")
QUANTITIES = {
    "mean": ({}, lambda law: law.mean()),
    "variance": ({}, lambda law: law.var()),
    "median": ({}, lambda law: law.median()),
    "quantile": ({"p": 0.9}, lambda law: law.ppf(0.9)),
    "exceedance": ({"threshold": 45}, lambda law: law.sf(45)),
    "mu": ({}, lambda law: law.mean() / 100),
    "phi": ({}, lambda law: sum(law.args)),
}
every_quantity = pytest.mark.parametrize("what", QUANTITIES)
each_method = pytest.mark.parametrize("method", ["ml", "mcmc"])


@pytest.fixture
def check(cover, draws_of):
    """Compare a table with a function of the coefficients, by the delta method or by draws."""

    def check(table, method, function, level=0.95):
        fit = cover[method]
        if method == "mcmc":
            values = function(draws_of(fit))
            ends = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
            expected = [values.mean(axis=0), values.std(axis=0, ddof=1), *ends]
        else:
            centre, steps = fit.summary()["estimate"].to_numpy(), 1e-4 * np.eye(6)
            slopes = (function(centre + steps) - function(centre - steps)) / 2e-4
            variance = np.diag(slopes.T @ fit.covariance.to_numpy() @ slopes)
            expected = [function(centre)[0], np.sqrt(variance)]
        assert_allclose(table.T[: len(expected)], expected, rtol=1e-4, atol=1e-9)

    return check


@each_method
@every_quantity
def test_predictions(method, what, cover, cover_law, check):
    options, quantity = QUANTITIES[what]
    table = cover[method].predict(NEW, what, 0.8, **options)
    assert table.index.equals(NEW.index)
    check(table, method, lambda b: quantity(cover_law(b, NEW)), 0.8)


@each_method
@every_quantity
def test_effects_and_margins(method, what, cover, cover_law, check):
    fit, (options, quantity) = cover[method], QUANTITIES[what]

    def average(b, **changes):
        return quantity(cover_law(b, NEW.assign(**changes))).mean(axis=1)

    def margins(b):
        return np.column_stack([average(b, soil=level) for level in ("clay", "loam", "sand")])

    def effects(b):
        slope = (average(b, x=NEW["x"] + 1e-4) - average(b, x=NEW["x"] - 1e-4)) / 2e-4
        levels = margins(b)
        return np.column_stack([slope, levels[:, 1:] - levels[:, :1]])

    table = fit.effects(what=what, data=NEW, **options)
    assert list(table.index) == [("x", "slope"), ("soil", "loam - clay"), ("soil", "sand - clay")]
    check(table, method, effects)
    check(fit.margins("soil", what, data=NEW, **options), method, margins)


def test_ml_intervals_are_formed_on_the_link_scale_except_those_of_effects(cover):
    fit, z = cover["ml"], stats.norm.ppf([0.025, 0.975])
    for table in (fit.predict(NEW, "median"), fit.margins("soil")):
        value, sd, *ends = table.iloc[0] / 100
        assert_allclose(ends, expit(logit(value) + z * sd / (value * (1 - value))))
    value, sd, *ends = fit.predict(NEW, "variance").iloc[0]
    assert_allclose(ends, value * np.exp(z * sd / value))
    value, sd, *ends = fit.effects("x").iloc[0]
    assert_allclose(ends, value + z * sd)


def test_groups_pairs_and_chosen_values(cover, cover_law, survey, check):
    fit = cover["ml"]

    def mean(b, rows=survey, **changes):
        return cover_law(b, rows.assign(**changes)).mean().mean(axis=1, keepdims=True)

    table = fit.effects({"x": [0, 2]}, by="soil")
    assert list(table.index) == [("x", "2 - 0", soil) for soil in ("clay", "loam", "sand")]
    groups = [rows for _, rows in survey.groupby("soil")]
    check(table, "ml", lambda b: np.hstack([mean(b, g, x=2) - mean(b, g, x=0) for g in groups]))
    last = fit.effects("soil", pairwise=True).loc[[("soil", "sand - loam")]]
    check(last, "ml", lambda b: mean(b, soil="sand") - mean(b, soil="loam"))
    quartiles = np.quantile(survey["x"], [0.25, 0.5, 0.75])
    check(fit.margins("x"), "ml", lambda b: np.hstack([mean(b, x=x) for x in quartiles]))


def test_a_predictive_interval_is_that_of_the_mixture_over_the_draws(cover, cover_law, draws_of):
    table = cover["mcmc"].predict(NEW, "response", 0.9)
    law = cover_law(draws_of(cover["mcmc"]), NEW)
    assert_allclose(law.cdf(table["lower"].to_numpy()).mean(axis=0), 0.05, atol=2e-5)
    assert_allclose(law.sf(table["upper"].to_numpy()).mean(axis=0), 0.05, atol=2e-5)
    assert_allclose(table["estimate"], law.mean().mean(axis=0))
    variance = law.var().mean(axis=0) + law.mean().var(axis=0)
    assert_allclose(table["sd"], np.sqrt(variance), rtol=1e-3)


def test_an_ml_predictive_interval_averages_over_the_law_of_the_estimates(cover, cover_law):
    fit = cover["ml"]
    table = fit.predict(NEW, "response", 0.9)
    normal = np.random.default_rng(0).multivariate_normal
    law = cover_law(normal(fit.summary()["estimate"], fit.covariance, 40_000), NEW)
    # Ignoring the estimates' error would leave 0.06 or more in some tail.
    assert_allclose(law.cdf(table["lower"].to_numpy()).mean(axis=0), 0.05, atol=0.002)
    assert_allclose(law.sf(table["upper"].to_numpy()).mean(axis=0), 0.05, atol=0.002)


@pytest.fixture(scope="module")
def long_fit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    mu = expit(-0.5 + 0.8 * x)
    return BETA.fit({"x": x, "y": rng.beta(20 * mu, 20 * (1 - mu))}, seed=1)


@pytest.mark.slow
@pytest.mark.parametrize("long", [False, True])
def test_the_quadratic_shortcut_is_within_its_tolerance(long, long_fit, frame, monkeypatch):
    fit = long_fit if long else BETA.fit(frame, seed=1)
    rows, exact_rows = {"x": np.r_[np.linspace(-3, 3, 20), 12]}, []
    exact = propagation.Uncertainty._exact

    def counted(self, kind, argument, rows, reduce):
        exact_rows.append(len(rows))
        return exact(self, kind, argument, rows, reduce)

    def tables(limit):
        monkeypatch.setattr(propagation, "EXACT_PAIRS", limit)
        exact_rows.clear()
        found = [fit.predict(rows, "response")]
        for what, (options, _) in QUANTITIES.items():
            options = {"threshold": 0.45} if what == "exceedance" else options
            found += [fit.predict(rows, what, **options)]
            found += [f(what=what, data=rows, **options) for f in (fit.effects, fit.margins)]
        return np.vstack(found), sum(exact_rows)

    monkeypatch.setattr(propagation.Uncertainty, "_exact", counted)
    (quick, few), (full, many) = tables(0), tables(2**40)
    assert (np.abs(quick - full) <= 0.01 * full[:, 1:2] + 1e-12).all()
    assert few < (many / 2 if long else many)


@pytest.mark.parametrize(
    ("term", "slope"),
    [("log(x)", lambda x: 1 / x), ("I(x**2)", lambda x: 2 * x), ("sqrt(x)", lambda x: x**-0.5 / 2)],
)
def test_slopes_follow_a_transform_over_orders_of_magnitude(term, slope, frame):
    x = np.exp(3 * frame["x"])
    fit = sx.Model(f"y ~ {term}", family="beta").fit(frame.assign(x=x), "ml")
    mu = fit.predict()["estimate"]
    expected = fit.summary()["estimate"].iloc[1] * (mu * (1 - mu) * slope(x)).mean()
    assert fit.effects().loc[("x", "slope"), "estimate"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("term", ["I(x > 0.3)", "C(x > 0.3)", "sign(x - 0.3)"])
def test_a_step_is_contrasted_at_its_ends(term, frame):
    effect = sx.Model(f"y ~ {term}", family="beta").fit(frame, "ml").effects()
    flag = BETA.fit(frame.assign(x=frame["x"] > 0.3), "ml").effects()
    assert list(flag.index) == [("x", "1 - 0")]
    assert_allclose(effect, flag, rtol=1e-5)


def test_a_slope_at_zero_is_found_or_else_left_for_a_contrast(frame):
    data = frame.assign(x=np.floor(np.exp(5 * frame["x"])))
    fit = sx.Model("y ~ log(x + 1)", family="beta").fit(data, "ml")
    mu = fit.predict()["estimate"]
    expected = fit.summary()["estimate"].iloc[1] * (mu * (1 - mu) / (data["x"] + 1)).mean()
    assert fit.effects().loc[("x", "slope"), "estimate"] == pytest.approx(expected, rel=1e-5)
    steep = sx.Model("y ~ sqrt(x)", family="beta").fit(data, "ml").effects()
    assert list(steep.index) == [("x", f"{data['x'].max():.0f} - 0")]


@each_method
def test_a_variable_that_has_no_bearing_has_exactly_no_effect(method, frame, cover):
    assert not BETA.fit(frame, method, seed=1).effects(what="phi").any(axis=None)
    assert not cover[method].effects("soil", "phi").any(axis=None)


@pytest.mark.slow
def test_a_row_that_leaves_the_range_at_some_draws_has_no_prediction(frame, draws_of):
    fit = sx.Model("y ~ x", family="beta", links={"mu": "identity"}).fit(frame, seed=1)
    intercept, slope, _ = draws_of(fit).T
    rows = {"x": [0, np.median((1 - intercept) / slope)]}
    for what in ("mean", "response"):
        assert fit.predict(rows, what).isna().values.tolist() == [[False] * 4, [True] * 4]


def test_unseen_levels_and_missing_rows(cover, frame):
    fit = cover["ml"]
    for ask in (
        lambda: fit.predict({"x": [0], "soil": ["heath"]}),
        lambda: fit.effects({"soil": ["clay", "heath"]}),
        lambda: fit.simulate({"x": [0], "soil": ["heath"]}),
    ):
        with pytest.raises(sx.DataError, match="'soil' has the level 'heath'"):
            ask()
    assert_allclose(fit.predict(NEW[:1]), fit.predict(NEW)[:1])
    gaps = frame.assign(x=frame["x"].where(frame.index != 101))
    fit = sx.Model("y ~ x", family="beta", missing="drop").fit(gaps, "ml")
    assert fit.predict(gaps)["estimate"].isna().equals(gaps["x"].isna())
    assert_allclose(fit.effects(data=gaps), fit.effects())


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.predict(what="meen"), "Did you mean 'mean'"),
        (lambda fit: fit.predict(what="quantile"), "p= go together"),
        (lambda fit: fit.predict(threshold=3), "threshold= go together"),
        (lambda fit: fit.predict(what="exceedance", threshold=120), "not between 0 and 100"),
        (lambda fit: fit.predict(level=95), "between 0 and 1"),
        (lambda fit: fit.effects("sol"), "Did you mean 'soil'"),
        (lambda fit: fit.effects({"x": [3]}), "needs two values"),
        (lambda fit: fit.effects(by="site"), "pass a table that has the column as data="),
        (lambda fit: fit.effects({"x": 3}), "Give a list"),
        (lambda fit: fit.effects({"x": range(200)}, pairwise=True), "limit is 5,000"),
    ],
)
def test_mistakes(ask, message, cover):
    with pytest.raises(sx.ModelError, match=message):
        ask(cover["ml"])
