"""Logistic, Laplace and t errors, against SciPy and linear programming."""

import functools

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

import simplax as sx
from simplax import runtime
from simplax.families import FAMILIES

LAWS = {"logistic": stats.logistic, "laplace": stats.laplace, "student_t": stats.t}
every_law = pytest.mark.parametrize("name", LAWS)


@functools.cache
def kernel(name, method):
    return jax.jit(getattr(FAMILIES[name](), method))


def pair(name, mu, sigma, nu):
    shapes = [nu] * (name == "student_t")
    return [mu, sigma, *shapes], LAWS[name](*np.exp(shapes), mu, np.exp(sigma))


@every_law
@given(z=st.floats(-30, 30), mu=st.floats(-5, 5), sigma=st.floats(-3, 3), nu=st.floats(-1, 12))
def test_the_law_is_scipys(name, z, mu, sigma, nu):
    at, law = pair(name, mu, sigma, nu)
    y = mu + z * np.exp(sigma)
    with runtime.float64():
        assert_allclose(kernel(name, "log_density")(y, *at), law.logpdf(y), 1e-9, 1e-9)
        assert_allclose(kernel(name, "cdf")(y, *at), law.cdf(y), 1e-7, 1e-300)
        assert_allclose(kernel(name, "sf")(y, *at), law.sf(y), 1e-7, 1e-300)
        p = float(np.clip(stats.logistic.cdf(z), 1e-9, 1 - 1e-6))
        assert_allclose(law.cdf(kernel(name, "icdf")(p, *at)), p, 1e-7)


@every_law
def test_draws_and_variance(name, float64):
    at, law = pair(name, 1.0, 0.5, 1.5)
    drawn = kernel(name, "sample")(jax.random.key(0), *(np.full(20_000, each) for each in at))
    assert stats.kstest(drawn, law.cdf).pvalue > 1e-3
    assert_allclose(kernel(name, "variance")(*at), law.var())


def least_absolute(columns, y):
    rows, count = columns.shape
    costs = np.append(np.zeros(count), np.ones(2 * rows))
    bounds = [(None, None)] * count + [(0, None)] * 2 * rows
    sides = np.hstack([columns, np.eye(rows), -np.eye(rows)])
    return optimize.linprog(costs, A_eq=sides, b_eq=y, bounds=bounds).x[:count]


@pytest.mark.slow
def test_laplace_ml_is_least_absolute_errors_with_fishers_information():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 50))
    y = 1 + 2 * x + rng.laplace(size=x.shape) * np.geomspace(1e-3, 1e3, 40)[:, None]
    fits = sx.Model("y ~ x", family="laplace").fit_many(
        [{"x": a, "y": b} for a, b in zip(x, y, strict=True)], "ml"
    )
    for fit, a, b in zip(fits, x, y, strict=True):
        columns = np.column_stack([np.ones(50), a])
        best = least_absolute(columns, b)
        scale = np.abs(b - columns @ best).mean()
        errors = scale * np.sqrt([*np.diagonal(np.linalg.inv(columns.T @ columns)), 1 / 50])
        assert fit.status == "ok"
        assert (np.abs(fit.summary()["estimate"] - [*best, scale]) < 1e-3 * errors).all()
        assert_allclose(fit.summary()["sd"], errors, 1e-5)
        assert_allclose(fit.loglik, -50 * np.log(2 * np.e * scale), atol=1e-5)


@pytest.mark.slow
def test_laplace_ml_converges_where_a_balanced_factor_makes_the_top_flat():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 600, 170))
    y, f = x + rng.laplace(size=x.shape), np.arange(170) % 2
    tables = [{"x": a, "z": b, "f": f, "y": c} for a, b, c in zip(x, z, y, strict=True)]
    fits = sx.Model("y ~ x + z + f", family="laplace").fit_many(tables, "ml")
    assert (fits.status == "ok").all()
    for place in range(0, 600, 30):
        columns = np.column_stack([np.ones(170), x[place], z[place], f])
        scale = np.abs(y[place] - columns @ least_absolute(columns, y[place])).mean()
        assert_allclose(fits[place].loglik, -170 * np.log(2 * np.e * scale), atol=1e-5)


@pytest.mark.slow
def test_the_laplace_median_of_an_even_sample_and_its_profile():
    y = np.array([0.3, 1.0, 1.9, 2.5, 4.0, 9.0])
    fit = sx.Model("y", family="laplace").fit({"y": y}, "ml")
    row = fit.summary(interval="profile").loc["mu"]
    assert 1.9 <= row["estimate"] <= 2.5
    for end in row[["lower", "upper"]]:
        deviance = 12 * np.log(np.abs(y - end).sum() / np.abs(y - 2).sum())
        assert_allclose(deviance, stats.chi2.ppf(0.95, 1), atol=1e-3)


@pytest.mark.slow
def test_t_errors_find_both_clusters():
    y = np.array([-5.2, -5.0, -4.9, -5.1, 4.8, 5.0, 5.3, 5.1])
    priors = {"mu": "Normal(0, 10)", "sigma": "Uniform(0.2, 0.21)", "nu": "Uniform(1, 1.01)"}
    fit = sx.Model("y", family="student_t", priors=priors).fit({"y": y}, seed=1)
    grid = np.linspace(-8, 8, 16_001)
    density = stats.t.pdf(y[:, None], 1.005, grid, 0.205).prod(axis=0) * stats.norm.pdf(grid, 0, 10)
    found = fit.probability("mu", above=0)
    assert abs(found["probability"] - density[grid > 0].sum() / density.sum()) < 4 * found["mcse"]


@pytest.mark.slow
def test_t_ml_is_scipys_and_light_tails_are_an_edge():
    rng = np.random.default_rng(0)
    y = 3 + 2 * rng.standard_t(3, 60)
    heavy, light = sx.Model("y", family="student_t").fit_many(
        [{"y": y}, {"y": np.linspace(0, 1, 60)}], "ml"
    )
    assert_allclose(heavy.summary()["estimate"], np.roll(stats.t.fit(y), -1), 1e-3)
    assert (heavy.status, light.status) == ("ok", "boundary")
    assert_allclose(light.summary().loc["sigma", "estimate"], np.linspace(0, 1, 60).std(), 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["laplace", "student_t"])
def test_a_mixed_model_agrees_with_direct_integration(name):
    rng = np.random.default_rng(1)
    g = np.arange(12).repeat(5)
    data = pd.DataFrame({"g": g, "y": rng.normal(2, 1, 12)[g] + 0.5 * rng.standard_t(3, 60)})
    method = sx.ML() if name == "laplace" else sx.ML("quadrature", 61)
    fit = sx.Model("y ~ 1 + (1|g)", family=name).fit(data, method)
    u, rows = np.linspace(-8, 8, 8001), data["y"].to_numpy().reshape(12, 5, 1)

    def loglik(values):
        mu, sigma, *shapes, sd = values
        inside = LAWS[name](*shapes, mu + sd * u, sigma).pdf(rows).prod(axis=1) * stats.norm.pdf(u)
        return np.log(integrate.trapezoid(inside, u)).sum()

    estimate, sd = fit.summary()[["estimate", "sd"]].to_numpy().T
    assert_allclose(fit.loglik, loglik(estimate), atol=0.02)
    steps = np.diag(0.05 * sd)
    slopes = np.array([loglik(estimate + a) - loglik(estimate - a) for a in steps]) / 0.1
    assert np.abs(slopes).max() < 0.03
    bends = [
        [
            sum(s * t * loglik(estimate + s * a + t * b) for s in (1, -1) for t in (1, -1))
            for a in steps
        ]
        for b in steps
    ]
    assert_allclose(np.diagonal(np.linalg.inv(-np.array(bends) / 0.01)), 1, 0.05)
    assert fit.group_effects()["sd"].between(0.1, 0.8).all()


@pytest.mark.parametrize("family", ["laplace", sx.Mixture("laplace")])
def test_corners_are_not_cloned(family, frame):
    with pytest.raises(sx.ModelError, match='corners.*method="ml"'):
        sx.Model("y ~ x", family=family).fit(frame, "cloning")
