"""The law of a mixture, against weighted sums of SciPy's laws."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit, logsumexp, softmax

import simplax as sx
from simplax import runtime

pytestmark = pytest.mark.usefixtures("float64")
LAWS = {
    "beta": lambda mu, phi: stats.beta(expit(mu) * np.exp(phi), expit(-mu) * np.exp(phi)),
    "normal": lambda mu, sigma: stats.norm(mu, np.exp(sigma)),
    "weibull": lambda mu, shape: stats.weibull_min(np.exp(shape), scale=np.exp(mu)),
}
every_family = pytest.mark.parametrize("name", LAWS)


def three(low, high):
    return st.lists(st.floats(low, high), min_size=3, max_size=3).map(np.array)


mixtures = {"mu": three(-2, 2), "spread": three(-0.5, 2.5), "logs": three(-6, 6)}


@functools.cache
def kernel(family, method):
    mixture = sx.Mixture(family, 3)
    if method in ("log_density", "cdf", "sf", "mass"):
        return jax.jit(lambda y, *rest: getattr(mixture, method)(mixture.encode(y), *rest))
    return jax.jit(getattr(mixture, method))


def response(name, working):
    return np.asarray(expit(working) if name == "beta" else working)


@every_family
@given(z=st.floats(-4, 3), **mixtures)
def test_the_density_and_both_tails(name, z, mu, spread, logs):
    working = np.exp(z) if name == "weibull" else z
    law, y, weights = LAWS[name](mu, spread), response(name, working), softmax(logs)
    at = working, *mu, *spread, *logs
    expected = logsumexp(law.logpdf(y), b=weights)
    assert_allclose(kernel(name, "log_density")(*at), expected, rtol=1e-9, atol=1e-9)
    assert_allclose(kernel(name, "cdf")(*at), weights @ law.cdf(y), rtol=1e-9, atol=1e-290)
    assert_allclose(kernel(name, "sf")(*at), weights @ law.sf(y), rtol=1e-9, atol=1e-290)


@every_family
@given(**mixtures)
def test_the_mean_and_the_variance(name, mu, spread, logs):
    law, weights = LAWS[name](mu, spread), softmax(logs)
    mean = weights @ law.mean()
    variance = weights @ (law.var() + law.mean() ** 2) - mean**2
    assert_allclose(kernel(name, "mean")(*mu, *spread, *logs), mean, atol=1e-12)
    assert_allclose(kernel(name, "variance")(*mu, *spread, *logs), variance, rtol=1e-9)


@every_family
@given(p=st.floats(1e-9, 1 - 1e-9), **mixtures)
def test_the_quantile_inverts_scipys_cdf(name, p, mu, spread, logs):
    working = np.asarray(kernel(name, "icdf")(p, *mu, *spread, *logs))
    if name == "beta" and working > 0:
        # The mirror image keeps its digits where the response rounds to 1.
        found, p = LAWS[name](-mu, spread).cdf(expit(-working)), 1 - p
    else:
        found = LAWS[name](mu, spread).cdf(response(name, working))
    assert_allclose(softmax(logs) @ found, p, rtol=1e-8)


def test_quantiles_on_both_sides_of_a_gap_and_at_the_edges():
    at = -1e3, 0.0, 1e3, -5.0, -5.0, -5.0, *np.log([0.25, 0.5, 0.25])
    p = np.array([0.125, 0.25 + 1e-6, 0.5, 0.875, 0, 1, np.nan, 1.1])
    inside = [-1e3, np.exp(-5) * stats.norm.ppf(2e-6), 0, 1e3]
    expected = [*inside, -np.inf, np.inf, np.nan, np.nan]
    assert_allclose(kernel("normal", "icdf")(p, *at), expected, atol=1e-8)


def test_quantiles_keep_their_precision_in_both_tails_and_beside_a_gap():
    mu, sigma, weights = (
        np.array([-20.0, 20, 21]),
        np.array([0.0, -3, 0]),
        np.array([0.3, 0.6, 0.1]),
    )
    p = np.array([1e-12, 0.1, 0.3 - 1e-9, 0.3 + 1e-9, 0.9, 1 - 1e-9])
    x = np.array(kernel("normal", "icdf")(p, *mu, *sigma, *np.log(weights)))[:, None]
    law = LAWS["normal"](mu, sigma)
    assert_allclose([law.cdf(x) @ weights, law.sf(x) @ weights], [p, 1 - p], 1e-10)


@every_family
def test_draws_follow_scipys_cdf(name):
    mu, spread, weights = np.array([-1.5, 0.2, 2]), np.array([2, 0.5, 1]), np.array([0.1, 0.6, 0.3])
    at = [jnp.full(40_000, each) for each in (*mu, *spread, *np.log(weights))]
    y = response(name, kernel(name, "sample")(runtime.as_key(jnp.uint64(7)), *at))
    assert stats.kstest(LAWS[name](mu, spread).cdf(y[:, None]) @ weights, "uniform").pvalue > 1e-3


def test_a_component_with_no_weight_adds_nothing_even_if_its_mean_overflows():
    at = 0.0, 1.0, 0.0, 1.0, 1.0, -7.0, 0.0, 0.0, -1e6
    law = LAWS["weibull"](np.array([0.0, 1.0]), 1.0)
    assert_allclose(kernel("weibull", "mean")(*at), law.mean().mean())
    assert_allclose(kernel("weibull", "variance")(*at), law.var().mean() + law.mean().var())


def test_masses_on_the_bounds_stand_outside_the_components():
    family, (zero, one) = sx.Inflated("beta", at=[0, 1]), (0.1, 0.2)
    mu, phi, weights = np.array([-1.0, 0, 2]), np.array([3.0, 2, 4]), np.array([0.2, 0.3, 0.5])
    odds = np.log(np.array([zero, one]) / (1 - zero - one)).repeat(3)
    at, law = (*mu, *phi, *odds, *np.log(weights)), LAWS["beta"](mu, phi)
    z = np.array([-np.inf, logit(0.4), np.inf])
    densities = [zero, 0.7 * weights @ law.pdf(0.4), one]
    assert_allclose(np.exp(kernel(family, "log_density")(z, *at)), densities)
    below = zero + 0.7 * weights @ law.cdf(0.4)
    assert_allclose(kernel(family, "cdf")(z, *at), [zero, below, 1])
    assert_allclose(kernel(family, "icdf")(np.array([0.09, below, 0.81]), *at), z)
    assert_allclose(kernel(family, "mean")(*at), one + 0.7 * weights @ law.mean())
