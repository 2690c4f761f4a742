"""What every family must do, against textbook formulas, quadrature and mpmath."""

import functools

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from scipy.special import expit, log_expit, logit

import simplax as sx
from simplax import runtime
from simplax.families import FAMILIES
from simplax.families.links import LINKS, UNIT
from simplax.families.quantile import QuantileFamily
from validation import reference
from validation.calibration import CONTINUOUS

pytestmark = pytest.mark.usefixtures("float64")
every_family = pytest.mark.parametrize("name", CONTINUOUS)
QUANTILE_FAMILIES = [name for name, kind in FAMILIES.items() if issubclass(kind, QuantileFamily)]
by_quantile = pytest.mark.parametrize("name", QUANTILE_FAMILIES)
SETTINGS = [(-1.4, 1.1), (2.2, -0.7), (0.0, 3.0), (-4.0, 0.5)]


@functools.cache
def kernel(name, method, *options):
    """A family's method, for responses on the scale of `reference`."""
    family = FAMILIES[name](*options)
    if family.positive and method in ("icdf", "sample"):
        return jax.jit(lambda *arguments: jnp.log(getattr(family, method)(*arguments)))
    if not family.positive and method in ("log_density", "cdf", "sf"):
        return jax.jit(lambda z, *rest: getattr(family, method)(family.encode(z), *rest))
    return jax.jit(getattr(family, method))


def working_density(name, z, mu, spread):
    family = FAMILIES[name]
    jacobian = log_expit(z) + log_expit(-z) if family.bounded else z * family.positive
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.exp(reference.log_density(name, z, mu, spread) + jacobian))


@every_family
@given(z=st.floats(-12, 12), mu=st.floats(-8, 8), spread=st.floats(-5, 8))
def test_log_density_is_the_textbook_one(name, z, mu, spread):
    found = kernel(name, "log_density")(z, mu, spread)
    with np.errstate(over="ignore"):
        expected = reference.log_density(name, z, mu, spread)
    assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


def precise_log_density(name, z, mu, spread):
    y, m, other = 1 / (1 + mpmath.exp(-z)), 1 / (1 + mpmath.exp(-mu)), mpmath.exp(spread)
    if name == "beta":
        a, b = m * other, (1 - m) * other
        gammas = mpmath.loggamma(other) - mpmath.loggamma(a) - mpmath.loggamma(b)
        return gammas + (a - 1) * mpmath.log(y) + (b - 1) * mpmath.log(1 - y)
    if name == "simplex":
        deviance = (y - m) ** 2 / (y * (1 - y) * (m * (1 - m)) ** 2)
        return -(mpmath.log(2 * mpmath.pi * other * (y * (1 - y)) ** 3) + deviance / other) / 2
    if name == "llogistic":
        cdf = 1 / (1 + mpmath.exp(-other * (z - mu)))
        return mpmath.log(other * cdf * (1 - cdf) / (y * (1 - y)))
    if name == "kumaraswamy":
        b = mpmath.log(0.5) / mpmath.log1p(-(m**other))
        return mpmath.log(other * b * y ** (other - 1)) + (b - 1) * mpmath.log1p(-(y**other))
    if name == "unit_weibull":
        hazard = mpmath.log(2) * (mpmath.log(y) / mpmath.log(m)) ** other
        return mpmath.log(other * hazard / (-y * mpmath.log(y))) - hazard
    if name == "weibull":
        ratio = mpmath.exp(z - mu)
        return mpmath.log(other / mpmath.exp(mu) * ratio ** (other - 1)) - ratio**other
    return mpmath.log(mpmath.npdf(z, mu, other))


@every_family
def test_two_derivatives_match_mpmath_even_at_zero_and_in_the_tails(name):
    points = [
        (0.3, -0.7, 1.2),
        (0.0, 0.0, 0.0),
        (1.0, 1.0, 2.0),
        (-30.0, -25.0, -3.0),
        (4.0, 3.0, -6.0),
    ]
    if name == "beta":
        points += [
            (0.50001, 0.5, 23.0),
            (-17.9, -18.0, 23.0),
            (0.504, 0.5, 12.0),
            (0.506, 0.5, 12.0),
        ]
    if name in ("kumaraswamy", "unit_weibull"):
        points += [(35.0, 30.0, 1.0), (60.0, 45.0, -1.0), (-30.01, -30.0, 4.0), (-900.0, 2.0, -1.0)]

    def function(at):
        return kernel(name, "log_density")(*at)

    derivatives = jax.jit(
        lambda at: (function(at), jax.grad(function)(at), jax.hessian(function)(at))
    )
    for point in points:
        with mpmath.workdps(60):

            def exact(order, point=point):
                return float(
                    mpmath.diff(functools.partial(precise_log_density, name), point, tuple(order))
                )

            units = np.eye(3, dtype=int)
            expected = (
                exact((0, 0, 0)),
                [exact(u) for u in units],
                [[exact(u + v) for u in units] for v in units],
            )
        for found, wanted in zip(derivatives(jnp.array(point)), expected, strict=True):
            assert_allclose(found, wanted, rtol=1e-8, atol=1e-9 * (1 + np.abs(wanted).max()))


@every_family
@pytest.mark.parametrize(("mu", "spread"), SETTINGS)
def test_cdf_and_moments_match_quadrature(name, mu, spread):
    z = reference.stretched(mu, 0.02, 300 if name in ("simplex", "normal") else 20_000, 40_001)
    density = working_density(name, z, mu, spread)
    cdf = integrate.cumulative_simpson(density, x=z, initial=0)
    near = np.flatnonzero(np.abs(z) < 500)[::500]
    assert_allclose(kernel(name, "cdf")(z[near], mu, spread), cdf[near], atol=1e-9)
    y = reference.INVERSE_LINKS[reference.default_link(name)](np.minimum(z, 300))
    mean = integrate.simpson(y * density, x=z)
    assert_allclose(kernel(name, "mean")(mu, spread), mean, atol=1e-9)
    variance = integrate.simpson((y - mean) ** 2 * density, x=z)
    assert_allclose(kernel(name, "variance")(mu, spread), variance, rtol=1e-7)


@every_family
@pytest.mark.parametrize(("mu", "spread"), SETTINGS[:3])
def test_both_tails_keep_their_relative_precision(name, mu, spread):
    z = reference.stretched(mu, 0.02, 5000, 200_001)
    density = working_density(name, z, mu, spread)
    below = integrate.cumulative_simpson(density, x=z, initial=0)
    above = integrate.cumulative_simpson(density[::-1], x=-z[::-1], initial=0)[::-1]
    for method, exact in (("cdf", below), ("sf", above)):
        chosen = np.flatnonzero((exact > 1e-25) & (np.abs(z) < 500))[::100]
        assert_allclose(kernel(name, method)(z[chosen], mu, spread), exact[chosen], rtol=1e-7)


@every_family
@given(p=st.floats(1e-6, 1 - 1e-6), mu=st.floats(-3, 3), spread=st.floats(-0.5, 6))
def test_quantile_inverts_the_cdf(name, p, mu, spread):
    z = kernel(name, "icdf")(p, mu, spread)
    assert_allclose(kernel(name, "cdf")(z, mu, spread), p, rtol=1e-8)


@every_family
@pytest.mark.parametrize(("mu", "spread"), SETTINGS[:3])
def test_sampler_follows_the_cdf(name, mu, spread):
    size = 40_000
    key = runtime.as_key(jnp.uint64(7))
    draws = kernel(name, "sample")(key, jnp.full(size, mu), jnp.full(size, spread))
    assert stats.kstest(kernel(name, "cdf")(draws, mu, spread), "uniform").pvalue > 1e-3


@every_family
def test_quantiles_at_the_edges(name):
    found = kernel(name, "icdf")(np.array([0, 1, np.nan, -0.1, 1.1]), 0.3, 1.0)
    assert_allclose(found, [-np.inf, np.inf, np.nan, np.nan, np.nan])


@every_family
def test_quantiles_far_into_the_tails(name):
    p = np.array([1e-100, 1e-12, 0.01, 0.4])[:, None, None]
    mu, spread = np.array([-6.0, -1.0, 0.0, 5.0])[:, None], np.array([-3.0, 0.0, 2.0, 4.0])
    if FAMILIES[name].positive:
        # Below this shape, the quantile at 1e-100 is less than the smallest float.
        spread = np.maximum(spread, -1)
    upper = 1 - np.maximum(p, 1e-12)
    for method, level, tail in (("cdf", p, p), ("sf", upper, 1 - upper)):
        z = kernel(name, "icdf")(level, mu, spread)
        assert_allclose(kernel(name, method)(z, mu, spread) / tail, 1, rtol=1e-9)


def test_beta_tails_match_mpmath_where_the_fraction_is_slowest_and_where_y_underflows():
    shapes = [0.05, 0.5, 2.5, 20.5, 300.5]
    cases = [(np.log((a + 1) / (b + 1)) - 1e-9, a, b) for a in shapes for b in shapes]
    # One at a time, as the slowest element sets the length of the fraction for a whole array.
    for z, a, b in [*cases, (-2000.0, 0.05, 2.5), (-1e6, 1e-4, 0.5), (-3.0, 100.5, 20.5)]:
        with mpmath.workdps(40):
            exact = float(mpmath.betainc(a, b, 0, 1 / (1 + mpmath.exp(-z)), regularized=True))
        mu, phi = np.log(a / b), np.log(a + b)
        assert_allclose(kernel("beta", "cdf")(z, mu, phi), exact, rtol=1e-12)
        assert_allclose(kernel("beta", "sf")(-z, -mu, phi), exact, rtol=1e-12)


@given(y=st.floats(1e-3, 30), scale=st.floats(0.5, 50), shape=st.floats(0.2, 20))
def test_weibull_is_scipys_on_the_scale_of_the_response(y, scale, shape):
    family, law = FAMILIES["weibull"](), stats.weibull_min(shape, scale=scale)
    at = jnp.log(scale), jnp.log(shape)
    for method, exact in (("log_density", law.logpdf), ("cdf", law.cdf), ("sf", law.sf)):
        found = kernel("weibull", method)(family.encode(y), *at)
        assert_allclose(found, exact(y), rtol=1e-10, atol=1e-12 * (method == "log_density"))
    assert_allclose(kernel("weibull", "mean")(*at), law.mean(), rtol=1e-10)
    assert_allclose(kernel("weibull", "variance")(*at), law.var(), rtol=1e-10)


def test_weibull_has_nothing_at_or_below_zero():
    y = FAMILIES["weibull"]().encode(jnp.array([-1.0, 0.0]))
    for method, expected in (("log_density", -np.inf), ("cdf", 0), ("sf", 1)):
        assert_allclose(kernel("weibull", method)(y, 0.3, 1.0), expected)


@by_quantile
@pytest.mark.parametrize("quantile", [0.1, 0.9])
def test_mu_is_the_chosen_quantile(name, quantile):
    mu, phi = np.array([-800.0, -30.0, -1.0, 4.0, 30.0, 800.0]), 1.5
    assert_allclose(kernel(name, "cdf", quantile)(mu, mu, phi), quantile, rtol=1e-11)
    assert_allclose(kernel(name, "icdf", quantile)(quantile, mu, phi), mu, rtol=1e-11)
    expected = reference.log_density(name, mu - 0.1, mu, phi, quantile)
    assert_allclose(kernel(name, "log_density", quantile)(mu - 0.1, mu, phi), expected, rtol=1e-10)


@by_quantile
@pytest.mark.parametrize("mu", [-7.0, 0.3, 7.0])
@pytest.mark.parametrize("phi", [-1.0, -0.01, 0.01, 3.0, 12.0])
def test_moments_keep_their_relative_precision_at_any_shape(name, mu, phi):
    z = reference.stretched(mu, 0.01 * np.exp(-phi), 1e7, 20_001)
    weights = working_density(name, z, mu, phi) * np.gradient(z)
    weights /= weights.sum()
    assert_allclose(kernel(name, "mean")(mu, phi), weights @ expit(z), rtol=1e-9)
    small = expit(-np.sign(mu) * z)
    variance = weights @ (small - weights @ small) ** 2
    assert_allclose(kernel(name, "variance")(mu, phi), variance, rtol=1e-9)


@pytest.mark.parametrize(("name", "quantile"), [("kumaraswamy", 0.1), ("unit_weibull", 0.9)])
def test_starts_reach_the_maximum_with_a_light_tail(name, quantile):
    rng = np.random.default_rng(0)
    truths = [(mu, phi) for mu in (0.001, 0.4, 0.999) for phi in (0.3, 3.0, 50.0)] * 2
    samples = [reference.draw(name, rng, np.full(60, mu), phi, quantile) for mu, phi in truths]
    for z in samples[len(samples) // 2 :]:
        z[0] = z.max() + 10 if name == "kumaraswamy" else z.min() - 10
    model = sx.Model("y", family=FAMILIES[name](quantile), response="logit")
    fits = model.fit_many([{"y": z} for z in samples], method="ml", progress=False)
    for fit, z, (mu, _) in zip(fits, samples, truths, strict=True):
        with np.errstate(all="ignore"):
            best = optimize.minimize(
                lambda at, z=z: -reference.log_density(name, z, *at, quantile).sum(),
                [logit(mu), -1],
                method="Nelder-Mead",
            )
        assert fit.status == "ok"
        assert_allclose(fit.loglik, -best.fun, rtol=1e-12, atol=1e-3)


INVERSES = {
    "logit": expit,
    "probit": stats.norm.cdf,
    "cloglog": stats.gumbel_l.cdf,
    "loglog": stats.gumbel_r.cdf,
    "cauchit": stats.cauchy.cdf,
    "log": np.exp,
    "sqrt": np.square,
    "identity": np.asarray,
}


@pytest.mark.parametrize("name", LINKS)
def test_links(name):
    link, p = LINKS[name], np.array([1e-9, 0.01, 0.3, 0.5, 0.9, 0.999])
    eta = link.forward(jnp.array(p))
    assert_allclose(INVERSES[name](eta), p, rtol=1e-9)
    assert_allclose(link.inverse(eta), p, rtol=1e-9)
    assert_allclose(UNIT.coordinate(link, eta), logit(p), atol=1e-9)


def test_a_link_keeps_its_precision_where_the_mean_rounds_to_one():
    found = UNIT.coordinate(LINKS["probit"], jnp.array(12.0))
    assert_allclose(found, -stats.norm.logsf(12.0), rtol=1e-12)
