"""Mixtures whose components share group effects, against a likelihood in closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

import simplax as sx
from validation.mixtures import grouped
from validation.mixtures.limits import FARTHEST

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def intercepts():
    return grouped.model(False).fit(grouped.sample(False), "ml")


def test_the_maximum_is_that_of_the_exact_likelihood(intercepts):
    best = optimize.minimize(
        lambda at: -grouped.loglik(intercepts.data, at[:, None])[0],
        [0.5, 0.4, -2, 2, 0.4, 0.7],
        bounds=[(0, 1), (0.1, 1), (-4, 0), (0, 4), (0.1, 0.9), (0.1, 2)],
        tol=1e-13,
    )
    assert_allclose(intercepts.loglik, -best.fun, atol=1e-5)
    assert_allclose(intercepts.summary()["estimate"].drop("weight[2]"), best.x, atol=1e-3)


def test_the_grid_takes_every_peak_of_a_groups_integrand():
    """Effects as wide as the gap between the components let a group fit either of them."""
    rng, g = np.random.default_rng(0), np.arange(60) // 4
    x, shifts = rng.normal(size=60), rng.choice([-1, 1], 60) + rng.normal(0, 2, 15)[g]
    data = {"g": g, "x": x, "y": rng.normal(0.5 * x + shifts, 0.25)}
    fit = grouped.model(False).fit(data, "ml")
    slope, sigma, low, high, *weights, sd = fit.summary()["estimate"]

    def integrand(b):
        gaps = (data["y"] - slope * x - b)[:, None]
        rows = stats.norm.pdf(gaps, [low, high], sigma) @ weights
        return rows.reshape(15, 4).prod(axis=1) * stats.norm.pdf(b, 0, sd)

    heights = np.array([integrand(b) for b in np.linspace(-8, 8, 321)])
    peaks = (np.diff(np.sign(np.diff(heights, axis=0)), axis=0) < 0) & (
        heights[1:-1] > 0.01 * heights.max(axis=0)
    )
    assert peaks.sum(axis=0).max() > 1
    exact = integrate.quad_vec(integrand, -20, 20, epsrel=1e-10, points=range(-10, 11))[0]
    assert_allclose(fit.pointwise()["loglik"], np.log(exact), atol=1e-3)


def test_the_posterior_with_correlated_intercepts_and_slopes():
    fit = grouped.model(True).fit(grouped.sample(True), sx.MCMC(ess=2000), seed=1)
    moments, evidence = grouped.errors(fit)
    assert np.abs(moments).max() < FARTHEST
    assert abs(evidence) < FARTHEST
