"""The simplex family, by mean and dispersion."""

import math
from dataclasses import dataclass

import jax.numpy as jnp
from jax import lax
from jax.scipy.special import erfcx, ndtri
from jaxtyping import Array, PRNGKeyArray

from simplax import special, variates
from simplax.families.base import MeanFamily, Parameter, Proportion
from simplax.families.links import POSITIVE, UNIT

# 1 - sqrt(pi) x erfcx(x) = u (1 - 3u + 15u^2 - ...), with u = 1 / (2 x^2).
_ASYMPTOTIC = [(-1.0) ** k * math.prod(range(1, 2 * k + 2, 2)) for k in range(14)]


def _erfcx_deficit(x: Array) -> Array:
    """1 - sqrt(pi) x erfcx(x), which cancels for large x unless taken from its series."""
    near, u = jnp.minimum(x, 10), 1 / (2 * jnp.maximum(x, 10) ** 2)
    direct = 1 - math.sqrt(math.pi) * near * erfcx(near)
    return jnp.where(x < 10, direct, u * special.polynomial(u, _ASYMPTOTIC))


def _scaled_deviance(logit_y: Array, logit_mu: Array, log_sigma2: Array | float) -> Array:
    """d / sigma2, as (2 sinh(t / 2))^2 / (v sigma2) with t the difference of logits."""
    t, size = jnp.abs(logit_y - logit_mu), jnp.abs(logit_mu)
    return (jnp.expm1(-t) * (1 + jnp.exp(-size))) ** 2 * jnp.exp(t + size - log_sigma2)


def _width(logit_mu: Array, log_sigma2: Array) -> Array:
    """sqrt(v sigma2), with v = mu (1 - mu)."""
    return jnp.exp(log_sigma2 / 2) / (2 * jnp.cosh(logit_mu / 2))


@dataclass(frozen=True)
class Simplex(MeanFamily):
    """The simplex law with mean mu and dispersion sigma2.

    f(y) = [2 pi sigma2 (y (1 - y))^3]^(-1/2) exp(-d / (2 sigma2)), where
    d = (y - mu)^2 / (y (1 - y) v^2) and v = mu (1 - mu). Source: Paz (2017), chapter 3.
    """

    name = "simplex"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return Parameter("mu", UNIT, "mean"), Parameter("sigma2", POSITIVE, "dispersion", -1.0)

    def log_density(self, y: Proportion, mu: Array, sigma2: Array) -> Array:
        deviance = _scaled_deviance(y.logit, mu, sigma2)
        return -(special.LOG_2PI + 3 * (y.log + y.log1m) + sigma2 + deviance) / 2

    def log_density_apart(self, y: Proportion, mu: Array, sigma2: Array) -> Array:
        # The hyperbolic sine is a difference of two products, so a pair needs no exponential.
        unit, half = jnp.exp(-sigma2 / 2) / math.sqrt(2), y.logit / 2
        sides = unit * (1 + jnp.exp(-mu)), unit * (1 + jnp.exp(mu))
        own = jnp.exp(half), jnp.exp(-half), -(special.LOG_2PI + 3 * (y.log + y.log1m)) / 2
        sides, (up, down, constant) = lax.optimization_barrier((sides, own))
        return constant - sigma2 / 2 - (up * sides[0] - down * sides[1]) ** 2

    def deviance(self, y: Proportion, mu: Array) -> Array:
        return _scaled_deviance(y.logit, mu, 0.0)

    def log_width(self, mu: Array) -> Array:
        return special.logistic_log_density(mu) / 2

    def cdf(self, y: Proportion, mu: Array, sigma2: Array) -> Array:
        half, width = (y.logit - mu) / 2, _width(mu, sigma2)
        r, x = 2 * jnp.sinh(half) / width, math.sqrt(2) * jnp.cosh(half) / width
        scaled = jnp.where(x < 10, erfcx(x), (1 - _erfcx_deficit(x)) / (math.sqrt(math.pi) * x))
        skew = jnp.tanh(mu / 2) / 2 * jnp.exp(-r * r / 2) * scaled
        return jnp.clip(special.ndtr(r) - skew, 0, 1)

    def logit_score(self, logit: Array, mu: Array, sigma2: Array) -> Array:
        return jnp.tanh(logit / 2) / 2 - jnp.sinh(logit - mu) / _width(mu, sigma2) ** 2

    def guess_quantile(self, p: Array, mu: Array, sigma2: Array) -> Array:
        # The cdf is a normal one, times a factor that changes slowly and is nearly algebraic.
        def mills_ratio(square: Array) -> Array:
            return 2 / (jnp.sqrt(square) + jnp.sqrt(square + 8 / math.pi))

        width, square = _width(mu, sigma2), special.rough_ndtri(p) ** 2
        factor = 1 - jnp.tanh(mu / 2) * mills_ratio(square + 4 / width**2) / mills_ratio(square)
        r = special.rough_ndtri(jnp.minimum(p / jnp.maximum(factor, 0), 0.75))
        sinh = jnp.abs(r) * width / 2
        return mu + 2 * jnp.sign(r) * special.log1p(sinh + sinh**2 / (1 + jnp.hypot(1, sinh)))

    def sample(self, key: PRNGKeyArray, mu: Array, sigma2: Array) -> Array:
        # d / sigma2 is chi-squared on one degree of freedom. That fixes the distance between
        # logit y and logit mu, and the densities at the two candidates choose the side.
        uniforms = variates.open_uniform(key, (*mu.shape, 2), mu.dtype)
        half = jnp.arcsinh(ndtri(uniforms[..., 0]) * _width(mu, sigma2) / 2)
        keep = 2 * uniforms[..., 1] < 1 + jnp.tanh(mu / 2) * jnp.tanh(half)
        return mu + 2 * jnp.where(keep, half, -half)

    def variance(self, mu: Array, sigma2: Array) -> Array:
        v = special.expit(mu) * special.expit(-mu)
        return v * _erfcx_deficit(jnp.exp(-sigma2 / 2) / (math.sqrt(2) * v))

    def guess_spread(self, working: Array, mu: Array, weights: Array) -> tuple[Array]:
        return (special.log(weights @ _scaled_deviance(working, mu, 0.0)),)
