"""Maximum likelihood with group terms, against closed forms and plain integration."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit, logit, logsumexp

import simplax as sx
from validation import reference

pytestmark = pytest.mark.slow
BETA = sx.Model("y ~ x + (1|g)", family="beta")
LINES = sx.Model("z ~ x + (1 + x|g)", family="normal")
SD, SLOPE_SD, COR = "mu.sd(Intercept|g)", "mu.sd(x|g)", "mu.cor(Intercept,x|g)"
CUT = stats.chi2.ppf(0.95, 1)
ALIKE = pd.DataFrame({"g": np.repeat(range(6), 4), "y": [0.20, 0.35, 0.50, 0.65] * 6})
NODES = np.linspace(-8, 8, 801)
LOG_WEIGHTS = stats.norm.logpdf(NODES) + np.log(0.02)


def beta_logs(y, eta, phi):
    return stats.beta.logpdf(y, phi * expit(eta), phi * expit(-eta))


def by_group(logs, g):
    """From log-densities as (rows, ...), their sums as (groups, ...)."""
    return np.tensordot(np.equal.outer(np.unique(g), np.asarray(g)), logs, 1)


def beta_integrals(data, values):
    eta = values[0] + values[1] * data[["x"]].to_numpy() + values[3] * NODES
    logs = by_group(beta_logs(data[["y"]].to_numpy(), eta, values[2]), data["g"])
    return logsumexp(logs + LOG_WEIGHTS, axis=1)


def lines_loglik(data, values):
    *coefficients, sigma, first, second, cor = values
    x, g = np.column_stack([np.ones(len(data)), data["x"]]), data["g"].to_numpy()
    spread = np.array([[1, cor], [cor, 1]]) * np.outer([first, second], [first, second])
    covariance = x @ spread @ x.T * np.equal.outer(g, g) + sigma**2 * np.eye(len(g))
    residual = data["z"].to_numpy() - x @ coefficients
    squares = residual @ np.linalg.solve(covariance, residual)
    return -(squares + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2


def lines_profile(data, start, place, value):
    """The highest log-likelihood with one parameter held."""
    limits = [(None, None)] * 2 + [(0.01, None), (None, None), (None, None), (-1, 1)]
    if place == 5:
        limits[3:5] = [(0, None)] * 2
    found = optimize.minimize(
        lambda rest: -lines_loglik(data, np.insert(rest, place, value)),
        np.delete(start, place),
        bounds=limits[:place] + limits[place + 1 :],
        tol=1e-12,
    )
    return -found.fun


def hessian(function, at, step=1e-4):
    moves = step * np.eye(len(at))
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    return np.array(
        [
            [sum(s * t * function(at + s * a + t * b) for s, t in signs) for a in moves]
            for b in moves
        ]
    ) / (4 * step**2)


def test_correlated_normal_lines_have_the_dense_maximum_and_information(sites, lines):
    estimate = lines.summary()["estimate"].to_numpy()
    best = optimize.minimize(lambda at: -lines_loglik(sites, at), [1, 1, 0.5, 1, 0.7, 0], tol=1e-7)
    assert lines.loglik == pytest.approx(-best.fun, abs=1e-8)
    assert_allclose(estimate, best.x, atol=1e-5)
    information = -hessian(lambda at: lines_loglik(sites, at), estimate)
    assert_allclose(lines.covariance, np.linalg.inv(information), rtol=1e-3, atol=1e-6)


def test_their_effects_are_hendersons_with_the_parameters_errors_added(sites, lines):
    x = np.column_stack([np.ones(60), sites["x"]])
    z = np.hstack([column[:, None] * np.eye(10)[sites["g"]] for column in x.T])

    def conditional(values):
        *coefficients, sigma, first, second, cor = values
        spread = np.array([[1, cor], [cor, 1]]) * np.outer([first, second], [first, second])
        covariance = np.linalg.inv(z.T @ z / sigma**2 + np.kron(np.linalg.inv(spread), np.eye(10)))
        return covariance @ z.T @ (sites["z"] - x @ coefficients) / sigma**2, covariance

    estimate, table = lines.summary()["estimate"].to_numpy(), lines.group_effects(0.9)
    modes, covariance = conditional(estimate)
    slopes = optimize.approx_fprime(estimate, lambda at: conditional(at)[0])
    sd = np.sqrt(np.diagonal(covariance + slopes @ lines.covariance.to_numpy() @ slopes.T))
    assert table.index[13] == ("g", "mu.x", "3")
    ends = stats.norm.interval(0.9, modes, sd)
    assert_allclose(table, np.column_stack([modes, sd, *ends]), atol=1e-5)


def test_profile_intervals_of_sds_and_a_correlation(sites, lines):
    table = lines.summary(interval="profile")
    for place in (1, 3, 4, 5):
        for end in table.iloc[place][["lower", "upper"]]:
            fall = lines.loglik - lines_profile(sites, table["estimate"].to_numpy(), place, end)
            assert 2 * fall == pytest.approx(CUT, abs=1e-4), (place, end)


def test_a_correlation_on_its_bound():
    # Every group's own least-squares line has a slope equal to its intercept.
    g, x = np.repeat(np.arange(8), 4), np.tile([-3.0, -1, 1, 3], 8)
    noise = np.tile([1, -1, -1, 1], 8) * np.linspace(0.2, 0.6, 8)[g]
    data = pd.DataFrame({"g": g, "x": x, "z": (g - 3.5) * (1 + x) / 5 + noise})
    with pytest.warns(sx.FitWarning, match=r"cor\(Intercept,x\|g\) is -1 or 1"):
        fit = LINES.fit(data, "ml", seed=1)
    table = fit.summary(interval="profile")
    estimate = table["estimate"].to_numpy()
    assert table.loc[COR, ["estimate", "upper"]].tolist() == [1, 1]
    assert fit.loglik == pytest.approx(lines_loglik(data, estimate), abs=1e-7)
    fall = fit.loglik - lines_profile(data, estimate, 5, table.loc[COR, "lower"])
    assert 2 * fall == pytest.approx(CUT, abs=1e-4)
    assert np.isfinite(fit.group_effects()).all(axis=None)


@pytest.mark.filterwarnings("ignore:The fit is boundary")
def test_large_errors_beside_a_variance_of_zero_are_kept():
    # All six groups are alike, so the fit is that of least squares.
    data = ALIKE.assign(x=[2001, 2002, 2004, 2003] * 6, z=1e6 * ALIKE["y"])
    fit = sx.Model("z ~ x + (1|g)", family="normal").fit(data, "ml", seed=1)
    sigma = np.std(data["z"] - np.polyval(np.polyfit(data["x"], data["z"], 1), data["x"]))
    assert fit.summary(interval="bootstrap")["sd"]["mu.x"] == pytest.approx(sigma / 30**0.5, 0.1)
    for groups in ("known", "typical"):
        found = fit.predict({"x": [2102.5], "g": [0]}, "response", groups=groups)
        assert found["sd"].item() == pytest.approx(sigma * (1 + 1 / 24 + 1e4 / 30) ** 0.5, 0.05)


def test_the_profile_curve_of_a_correlation_ends_where_an_sd_may_be_zero():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(8), 5)
    data = pd.DataFrame({"g": g, "x": np.tile(np.arange(-2.0, 3), 8)})
    data["z"] = rng.normal(g / 2 + (g % 3) * data["x"] / 4, 0.5)
    fit = LINES.fit(data, "ml")
    curve, start = fit.profile(COR), fit.summary()["estimate"].to_numpy()
    assert len(curve) > 4
    for value, deviance in curve[["value", "deviance"]].to_numpy():
        assert deviance == pytest.approx(
            2 * (fit.loglik - lines_profile(data, start, 5, value)), abs=1e-3
        )


def test_the_bootstrap_draws_new_effects(lines):
    refits, table = lines.bootstrap(400, seed=1), lines.summary()
    assert refits["status"].isin(["ok", "boundary"]).all()
    # Old effects would leave the coefficients a fifth of their errors.
    assert_allclose(refits.iloc[:, :2].std(), table["sd"][:2], rtol=0.15)
    # On a bound, a resample is reported as a fit is.
    edge = refits[refits["status"] == "boundary"]
    assert len(edge)
    assert ((edge[COR].abs() == 1) | (edge[[SD, SLOPE_SD]] == 0).any(axis=1)).all()


@pytest.mark.parametrize(("integration", "error"), [("quadrature", 1e-7), ("qmc", 1e-3)])
def test_integration_over_one_grouping(integration, error, sites, intercepts):
    fit = BETA.fit(sites, sx.ML(integration=integration))
    estimate = fit.summary()["estimate"].to_numpy()
    exact = beta_integrals(sites, estimate)
    assert_allclose(fit.pointwise()["loglik"], exact, atol=error)
    best = optimize.minimize(lambda at: -beta_integrals(sites, at).sum(), estimate)
    assert fit.loglik == pytest.approx(-best.fun, abs=10 * error)
    assert abs(intercepts.loglik + best.fun) > 10 * error


def test_quadrature_over_nested_groupings():
    rng, a, b = np.random.default_rng(0), np.arange(30) // 6, np.arange(30) // 2
    mu = expit(rng.normal(size=5)[a] + rng.normal(size=15)[b])
    data = {"a": a, "b": b, "y": rng.beta(20 * mu, 20 * (1 - mu))}
    fit = sx.Model("y ~ (1|b) + (1|a)", family="beta").fit(data, sx.ML(integration="quadrature"))
    intercept, phi, inner, outer = fit.summary()["estimate"]
    nodes, log_weights = NODES[::2], LOG_WEIGHTS[::2] + np.log(2)
    eta = intercept + outer * nodes[:, None] + inner * nodes
    logs = by_group(beta_logs(data["y"][:, None, None], eta, phi), b)
    logs = by_group(logsumexp(logs + log_weights, axis=-1), a[::2])
    assert fit.loglik == pytest.approx(logsumexp(logs + log_weights, axis=-1).sum(), abs=1e-4)


@pytest.mark.parametrize("family", ["simplex", "kumaraswamy", "llogistic", "unit_weibull"])
def test_laplaces_formula_in_the_families_that_glmmtmb_lacks(family, sites):
    def laplace(values):
        def joint(u, rows):
            eta = values[0] + values[1] * rows[:, 0] + values[3] * u
            logs = reference.log_density(family, logit(rows[:, 1]), eta, np.log(values[2]))
            return logs.sum() - u**2 / 2

        total = 0
        for _, group in sites.groupby("g"):
            rows = group[["x", "y"]].to_numpy()
            u = optimize.minimize_scalar(lambda u, r=rows: -joint(u, r), (0, 0.1), tol=1e-10).x
            bend = (2 * joint(u, rows) - joint(u + 1e-3, rows) - joint(u - 1e-3, rows)) * 1e6
            total += joint(u, rows) - np.log(bend) / 2
        return total

    fit = sx.Model("y ~ x + (1|g)", family=family).fit(sites, "ml")
    estimate, sd = fit.summary()[["estimate", "sd"]].to_numpy().T
    assert fit.loglik == pytest.approx(laplace(estimate), abs=1e-5)
    for step in np.diag(sd) / 100:
        assert abs(laplace(estimate + step) - laplace(estimate - step)) < 2e-5


def test_rows_in_any_order_and_levels_by_any_name(sites, intercepts):
    dates = pd.Timestamp("2020-03-01") - pd.to_timedelta(sites["g"], "D")
    for ids in (sites["g"].map("site {}".format), -sites["g"] / 10, sites["g"] + 2**60, dates):
        data = sites.assign(g=ids).sample(frac=1, random_state=0)
        fit = BETA.fit(data, "ml")
        assert_allclose(fit.summary(), intercepts.summary(), rtol=1e-5)
        found = fit.predict(data.sort_index())
        assert_allclose(found["estimate"], intercepts.predict()["estimate"], rtol=1e-6)


@pytest.mark.parametrize(("origin", "unit", "size"), [(2010, 1, 1e9), (5e6, 1e3, 1e-9)])
def test_units_and_origins(origin, unit, size, sites, lines):
    data = sites.assign(x=origin + unit * sites["x"], z=size * sites["z"])
    fit = LINES.fit(data, "ml", seed=1)
    assert fit.loglik + 60 * np.log(size) == pytest.approx(lines.loglik, abs=1e-7)
    slopes = [each.summary().loc[["mu.x", SLOPE_SD]] for each in (fit, lines)]
    assert_allclose(slopes[0] * unit / size, slopes[1], rtol=1e-4)
    for groups in ("known", "population"):
        mine, theirs = (each.predict(groups=groups) for each in (fit, lines))
        assert_allclose(mine["estimate"] / size, theirs["estimate"], atol=1e-6)
        assert_allclose(mine["sd"] / size, theirs["sd"], rtol=0.1)


def test_a_variance_of_zero():
    with pytest.warns(sx.FitWarning, match=r"boundary: mu.sd\(Intercept\|g\) is 0"):
        fit = sx.Model("y ~ (1|g)", family="beta").fit(ALIKE, "ml", seed=1)
    shapes = stats.beta.fit(ALIKE["y"], floc=0, fscale=1)
    assert fit.loglik == pytest.approx(stats.beta.logpdf(ALIKE["y"], *shapes).sum(), abs=1e-7)
    row = fit.summary(interval="profile").loc[SD]
    assert row[["estimate", "lower"]].tolist() == [0, 0]
    data, start = ALIKE.assign(x=0), fit.summary()["estimate"][:2]
    held = optimize.minimize(
        lambda at: -beta_integrals(data, [at[0], 0, at[1], row["upper"]]).sum(), start
    )
    # The profile is of Laplace's approximation, and these integrals are exact.
    assert 2 * (fit.loglik + held.fun) == pytest.approx(CUT, abs=0.05)
    test = sx.likelihood_ratio(sx.Model("y ~ 1", family="beta").fit(ALIKE, "ml"), fit)
    assert test[["statistic", "p_value"]].tolist() == [0, 1]
    assert fit.summary(interval="bootstrap").loc[SD, "lower"] == 0
    assert_allclose(fit.group_effects(), 0, atol=1e-6)


def test_the_likelihood_ratio_allows_for_the_boundary(sites, lines):
    pooled, level = (
        sx.Model(formula, family="normal").fit(sites, "ml")
        for formula in ("z ~ x", "z ~ x + (1|g)")
    )
    test = sx.likelihood_ratio(level, pooled)
    assert test["statistic"] == pytest.approx(2 * (level.loglik - pooled.loglik))
    assert_allclose(test["p_value"], stats.chi2.sf(test["statistic"], 1) / 2)
    test = sx.likelihood_ratio(level, lines)
    assert_allclose(test["p_value"], stats.chi2.sf(test["statistic"], [1, 2]).mean())
    other = sx.Model("z ~ x + (1|h)", family="normal").fit(sites.assign(h=sites["g"] // 2), "ml")
    with pytest.raises(sx.ModelError, match="group terms of the smaller"):
        sx.likelihood_ratio(other, lines)

    table = sx.compare({"pooled": pooled, "lines": lines}).loc["aic"]
    assert_allclose(table["value"], [12 - 2 * lines.loglik, 6 - 2 * pooled.loglik])
    assert (table["likelihood"] == "marginal").all()
    estimate = lines.summary()["estimate"]
    terms = [lines_loglik(rows, estimate) for _, rows in sites.groupby("g")]
    gains = terms - by_group(pooled.pointwise()["loglik"], sites["g"])
    assert table["difference_se"]["pooled"] == pytest.approx(2 * np.sqrt(10) * gains.std(ddof=1))
    with pytest.raises(sx.ModelError, match="likelihood of a fit by ML"):
        lines.criteria(likelihood="conditional")


@pytest.mark.filterwarnings("ignore:The fit is boundary")
def test_missing_values(sites):
    data = sites[:10].assign(g=[1, 2] * 5, w=[0, 0, 1, 1, 0, 0, 1, 1, 0, 0]).astype(float)
    for row, name in zip((100, 101, 102, 103), "yxwg", strict=True):
        data.loc[row, name] = np.nan
    formulas = "y ~ x + (1|g)", "phi ~ offset(w / 10)"
    with pytest.raises(sx.DataError) as error:
        sx.Model(*formulas, family="beta").fit(data, "ml")
    for text in ("'y'", "'x'", "'w'", "'g'", "100", "101", "102", "103"):
        assert text in str(error.value)
    model = sx.Model(*formulas, family="beta", missing="drop")
    fit = model.fit(data, "ml")
    assert fit.nobs == 6
    assert fit.residuals().index.tolist() == list(range(104, 110))
    assert fit.group_effects().index.unique("level").tolist() == ["1", "2"]
    assert fit.predict(data)["estimate"].isna().tolist() == [False, True, True, True] + [False] * 6
    with pytest.raises(sx.DataError, match="different rows"):
        sx.compare([fit, model.fit(data.fillna({"g": 1}), "ml")])


@pytest.mark.filterwarnings("ignore:The fit is boundary")
def test_a_batch_of_differing_levels_and_sizes(sites):
    tables = [
        sites,
        sites.query("g > 4").eval("g = 100 - g"),
        sites.assign(g=7),
        sites.assign(y=sites["y"].where(sites["g"] > 0)),
        sites.iloc[::-1].query("g != 5"),
    ]
    fits = BETA.fit_many(tables, "ml", progress=False)
    assert fits.status.tolist() == ["ok", "boundary", "invalid_data", "invalid_data", "ok"]
    heights = [
        beta_integrals(tables[1], [*fits[1].summary()["estimate"][:3], sd]) for sd in (0, 0.05)
    ]
    assert heights[0].sum() > heights[1].sum()
    for number in (0, 1, 4):
        alone = BETA.fit(tables[number], "ml")
        assert_allclose(fits[number].summary(), alone.summary(), rtol=1e-6)
        pd.testing.assert_frame_equal(fits[number].group_effects(), alone.group_effects())
        assert fits.criteria()["aic"][number] == pytest.approx(8 - 2 * alone.loglik)
    assert fits[1].predict(sites[:1].assign(g=0))["groups"].item() == "new"


def test_small_data_sets_with_correlated_slopes_all_reach_a_maximum():
    rng, tables = np.random.default_rng(0), []
    for count in rng.integers(6, 11, 200):
        g, x = np.repeat(np.arange(count), 5), rng.normal(size=5 * count)
        b = rng.multivariate_normal([0, 0], [[0.25, 0.06], [0.06, 0.09]], count)[g]
        tables.append(pd.DataFrame({"g": g, "x": x, "z": rng.normal(b[:, 0] + b[:, 1] * x, 0.5)}))
    fits = LINES.fit_many(tables, "ml", progress=False)
    assert set(fits.status) == {"ok", "boundary"}
    for fit, table in zip(fits, tables, strict=True):
        estimate = np.nan_to_num(fit.summary()["estimate"])
        assert fit.loglik == pytest.approx(lines_loglik(table, estimate), abs=1e-6)
        assert fit.loglik > lines_loglik(table, [0, 0, 0.5, 0.5, 0.3, 0.4])
