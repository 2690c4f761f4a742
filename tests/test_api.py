"""`Model.fit` and `fit_many`, as users call them."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from scipy.special import expit, logit

import simplax as sx
from validation import reference

BETA = sx.Model("y ~ x", family="beta")
EIGHT = np.array([0.21, 0.30, 0.28, 0.45, 0.52, 0.49, 0.66, 0.71])


def estimates(fit):
    return fit.summary()["estimate"].to_numpy()


def test_normal_regression_is_least_squares():
    rng = np.random.default_rng(0)
    x, group = rng.normal(2000, 5, 50), rng.choice(list("abc"), 50)
    y = 1e6 + 300 * x + rng.normal(0, 1e3, 50)
    fit = sx.Model("y ~ x * g", family="normal").fit({"y": y, "x": x, "g": group}, "ml")
    b, c = group == "b", group == "c"
    design = np.column_stack([np.ones(50), x, b, c, x * b, x * c])
    expected, (squares,), *_ = np.linalg.lstsq(design, y)
    sigma, summary = np.sqrt(squares / 50), fit.summary()
    assert list(summary.index) == [
        *("mu.Intercept", "mu.x", "mu.g[T.b]", "mu.g[T.c]", "mu.x:g[T.b]", "mu.x:g[T.c]", "sigma")
    ]
    assert list(summary.columns) == ["estimate", "sd", "lower", "upper"]
    assert_allclose(summary["estimate"], [*expected, sigma], rtol=1e-7)
    errors = sigma * np.linalg.norm(np.linalg.pinv(design), axis=1)
    assert_allclose(summary["sd"], [*errors, sigma / 10], rtol=1e-5)
    assert fit.loglik == pytest.approx(stats.norm.logpdf(y, design @ expected, sigma).sum())
    z = stats.norm.ppf([0.05, 0.95])
    ends = fit.summary(level=0.9)[["lower", "upper"]]
    assert_allclose(ends.loc["mu.x"], expected[1] + z * errors[1], rtol=1e-5)
    assert_allclose(ends.loc["sigma"], sigma * np.exp(z / 10), rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "links", "inverse", "spread_inverse"),
    [
        ("beta", {"mu": "probit", "phi": "sqrt"}, stats.norm.cdf, np.square),
        ("simplex", {"mu": "cloglog"}, stats.gumbel_l.cdf, np.exp),
        ("simplex", {"mu": "cauchit"}, stats.cauchy.cdf, np.exp),
        ("llogistic", {"mu": "log", "phi": "identity"}, np.exp, np.asarray),
    ],
)
def test_links_and_offsets_match_a_direct_maximisation(
    family, links, inverse, spread_inverse, frame
):
    frame = frame.assign(w=np.linspace(-0.1, 0.1, 40), x=np.tanh(frame["x"]))
    other = "sigma2" if family == "simplex" else "phi"
    fit = sx.Model("y ~ x + offset(w)", f"{other} ~ x", family=family, links=links).fit(frame, "ml")
    x, w, z = frame["x"].to_numpy(), frame["w"].to_numpy(), logit(frame["y"].to_numpy())

    def loss(b):
        location, spread = (
            logit(inverse(b[0] + b[1] * x + w)),
            np.log(spread_inverse(b[2] + b[3] * x)),
        )
        return -reference.log_density(family, z, location, spread).sum()

    best = optimize.minimize(
        loss, 1.05 * estimates(fit), method="Nelder-Mead", tol=1e-10, options={"maxiter": 5000}
    )
    assert_allclose(estimates(fit), best.x, atol=1e-5)
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-8)


def test_a_quantile_only_shifts_the_intercept(frame):
    median, upper = (
        estimates(sx.Model("y ~ x", family=family).fit(frame, "ml"))
        for family in ("llogistic", sx.families.LLogistic(quantile=0.9))
    )
    assert_allclose(upper, median + np.array([logit(0.9) / median[2], 0, 0]), atol=1e-8)


def test_percentages():
    data = {"y": [12, 35, 48, 71, 90], "x": [1, 3, 2, 5, 4]}
    with pytest.raises(sx.DataError, match=r"bounds=\(0, 100\)"):
        BETA.fit(data)
    percent = sx.Model("y ~ x", family="beta", bounds=(0, 100)).fit(data, "ml")
    share = sx.Model("I(y / 100) ~ x", family="beta").fit(data, "ml")
    assert_allclose(percent.summary(), share.summary())
    assert percent.loglik == pytest.approx(share.loglik - 5 * np.log(100))
    assert_allclose(percent.predict(), 100 * share.predict())
    assert_allclose(percent.predict(what="mu"), share.predict())


def test_units_of_a_covariate_do_not_matter():
    steps = np.arange(8.0)
    tables = {"x": steps, "y": EIGHT}, {"x": 5e6 + 1000 * steps, "y": EIGHT}
    plain, shifted = (BETA.fit(table, "ml") for table in tables)
    assert shifted.loglik == pytest.approx(plain.loglik, abs=1e-9)
    assert_allclose(1000 * shifted.summary().loc["mu.x"], plain.summary().loc["mu.x"])
    plain, shifted = (BETA.fit(table, seed=1).summary() for table in tables)
    assert_allclose(1000 * shifted.loc["mu.x", :"mcse"], plain.loc["mu.x", :"mcse"], rtol=1e-6)


def test_huge_precision_is_estimated():
    rng = np.random.default_rng(0)
    x = rng.normal(size=50)
    mu = expit(0.3 * x)
    data = {"x": x, "y": rng.beta(1e12 * mu, 1e12 * (1 - mu))}
    for method in ("ml", "mcmc"):
        _, slope, phi = estimates(BETA.fit(data, method, seed=1))
        assert slope == pytest.approx(0.3, abs=1e-5)
        assert 0.5e12 < phi < 2e12


def test_an_exact_fit_is_on_the_boundary():
    x = np.linspace(-1, 1, 9)
    with pytest.warns(sx.FitWarning, match="boundary"):
        fit = BETA.fit({"x": x, "y": expit(0.2 + x)}, "ml")
    assert fit.status == "boundary"
    assert_allclose(estimates(fit)[:2], [0.2, 1], atol=1e-8)


def test_every_kind_of_table_and_column_gives_one_result(frame):
    frame = frame.assign(x=(10 * frame["x"]).round())
    expected = BETA.fit(frame, "ml").summary()
    tables = [pl.from_pandas(frame), frame.to_dict("list"), frame.convert_dtypes()]
    tables += [frame.astype({"x": kind}) for kind in ("int8", "float32", object)]
    tables += [{"x": frame["x"].reset_index(drop=True), "y": frame["y"]}]
    for table in tables:
        assert_allclose(BETA.fit(table, "ml").summary(), expected)
    many = BETA.fit_many(tables, "ml").summary()
    assert_allclose(many["estimate"], np.tile(expected["estimate"], len(tables)))
    odd = sx.Model("`my y` ~ I(`größe (cm)`)", family="beta")
    assert_allclose(
        odd.fit(frame.set_axis(["größe (cm)", "my y"], axis=1), "ml").summary(), expected
    )


def test_seeds(frame):
    first = BETA.fit(frame)
    assert_array_equal(BETA.fit(frame, seed=first.seed).summary(), first.summary())
    assert not BETA.fit(frame, seed=first.seed + 1).summary().equals(first.summary())
    twins = BETA.fit_many([frame, frame], seed=first.seed)
    assert_array_equal(twins[0].summary(), first.summary())
    assert not twins[1].summary().equals(first.summary())


def test_fit_many_by_label_equals_single_fits_of_any_size(frame):
    long = pd.concat(
        [frame.assign(site="b"), frame[:11].assign(site="a"), *[frame.assign(site="c")] * 2]
    )
    fits = BETA.fit_many(long.sample(frac=1, random_state=0), "ml", by="site")
    summary = fits.summary()
    assert list(summary.columns) == [
        "replicate",
        "parameter",
        "estimate",
        "sd",
        "lower",
        "upper",
        "status",
    ]
    assert [fit.nobs for fit in fits] == [11, 40, 80]
    for site, rows in long.groupby("site"):
        single = BETA.fit(rows, "ml")
        assert_allclose(fits[site].summary(), single.summary(), atol=1e-8)
        assert_allclose(
            summary.query("replicate == @site")["estimate"], estimates(single), atol=1e-8
        )
        mu = expit(estimates(single)[:2] @ [np.ones(len(rows)), rows["x"]])
        phi = estimates(single)[2]
        assert single.loglik == pytest.approx(
            stats.beta.logpdf(rows["y"], mu * phi, (1 - mu) * phi).sum()
        )


@pytest.mark.parametrize("method", ["ml", "mcmc"])
def test_a_bad_data_set_is_marked_and_the_rest_go_on(method, frame):
    frame = frame.assign(x=np.exp(frame["x"]))
    first = frame.index == 100
    bad = {
        "missing": frame.assign(y=frame["y"].mask(first)),
        "on a bound": frame.assign(y=frame["y"].mask(first, 1.0)),
        "not finite": frame.assign(x=frame["x"].mask(first, 0.0)),
        "constant": frame.assign(y=0.3),
        "dependent": frame.assign(x=2.0),
        "text": frame.assign(x=frame["x"].astype(object).mask(first, "n/a")),
        "no rows": frame[:0],
    }
    model = sx.Model("y ~ center(log(x))", family="beta")
    fits = model.fit_many([frame, *bad.values()], method, seed=1)
    assert list(fits.status) == ["ok"] + ["invalid_data"] * len(bad)
    assert all(words in reason for words, reason in zip(bad, fits.reason[1:], strict=True))
    alone = model.fit(frame, "ml").summary().loc["mu.center(log(x))"]
    assert estimates(fits[0])[1] == pytest.approx(alone["estimate"], abs=alone["sd"] / 3)
    assert fits[1].summary().isna().all(axis=None)
    assert "'y' in row 100" in repr(fits[1])
    with pytest.raises(sx.DataError, match="no estimates"):
        fits[1].predict(frame)


def test_new_data_sizes_and_prior_scales_do_not_recompile(compilations):
    rng = np.random.default_rng(0)

    def fit(sizes, scale):
        model = sx.Model(
            "y", family="llogistic", priors={"mu": "Uniform(0, 1)", "phi": f"Gamma(2, {scale})"}
        )
        tables = [
            {"y": expit(rng.normal() + rng.logistic(size=n) / rng.uniform(1, 4))} for n in sizes
        ]
        return model.fit_many(tables, seed=1)

    fit([41], 1)
    compilations.clear()
    fits = fit(rng.integers(41, 61, 500), 0.5)
    assert set(fits.status) == {"ok"}
    assert compilations == []
    fit([65], 0.25)
    assert 0 < len(compilations) == len(set(compilations))


@pytest.mark.slow
def test_float64_in_a_fresh_process_leaves_the_users_jax_alone():
    code = """
import jax, jax.numpy as jnp
assert jnp.ones(1).dtype == "float32"
import simplax as sx
model, data = sx.Model("y", family="beta"), {"y": [0.2, 0.6, 0.99999999]}
assert model.fit(data, seed=1).status == "ok"
print(model.fit(data, "ml").loglik)
assert jnp.ones(1).dtype == "float32" and not jax.config.jax_enable_x64
"""
    environment = {name: value for name, value in os.environ.items() if name != "JAX_ENABLE_X64"}
    run = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=environment
    )
    assert run.returncode == 0, run.stderr
    y = [0.2, 0.6, 0.99999999]
    assert float(run.stdout) == pytest.approx(
        stats.beta.logpdf(y, *stats.beta.fit(y, floc=0, fscale=1)).sum()
    )
