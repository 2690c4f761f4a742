"""The Weibull family, by scale and shape."""

import math
from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from simplax import special, variates
from simplax.families.base import Family, Parameter
from simplax.families.links import POSITIVE
from simplax.families.quantile import GUMBEL_SD


@dataclass(frozen=True)
class Weibull(Family):
    """P(Y > y) = exp(-(y / mu)^shape), for y above 0. Source: Paz (2017), chapter 2."""

    name = "weibull"
    positive = True

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return Parameter("mu", POSITIVE, "scale"), Parameter("shape", POSITIVE, "shape", 2.0)

    def encode(self, working: Array) -> Array:
        return special.log(jnp.maximum(working, 0))

    def log_density(self, y: Array, mu: Array, shape: Array) -> Array:
        log_hazard = jnp.exp(shape) * (y - mu)
        return jnp.where(y == -jnp.inf, y, shape + log_hazard - jnp.exp(log_hazard) - y)

    def cdf(self, y: Array, mu: Array, shape: Array) -> Array:
        return special.exp_complement(jnp.exp(jnp.exp(shape) * (y - mu)))

    def sf(self, y: Array, mu: Array, shape: Array) -> Array:
        return jnp.exp(-jnp.exp(jnp.exp(shape) * (y - mu)))

    def icdf(self, p: Array, mu: Array, shape: Array) -> Array:
        return jnp.exp(mu + special.log(-special.log1p(-jnp.asarray(p))) * jnp.exp(-shape))

    def sample(self, key: PRNGKeyArray, mu: Array, shape: Array) -> Array:
        return self.icdf(variates.open_uniform(key, mu.shape, mu.dtype), mu, shape)

    def mean(self, mu: Array, shape: Array) -> Array:
        return jnp.exp(mu + special.log_gamma_step(jnp.ones_like(shape), jnp.exp(-shape)))

    def variance(self, mu: Array, shape: Array) -> Array:
        log_ratio = special.log_gamma_bend(jnp.ones_like(shape), jnp.exp(-shape))
        return self.mean(mu, shape) ** 2 * jnp.expm1(log_ratio)

    def log_width(self, mu: Array) -> Array:
        return jnp.full_like(mu, math.log(GUMBEL_SD))

    def guess_location(self, working: Array, weights: Array) -> Array:
        return special.log(working)

    def refine_location(self, working: Array, mu: Array) -> tuple[Array, Array]:
        return special.log(working), jnp.ones_like(working)

    def guess_spread(self, working: Array, mu: Array, weights: Array) -> tuple[Array]:
        distance = special.log(working) - mu
        # The upper tail is very light, so no row's hazard may far exceed 1 / its weight.
        extreme = jnp.maximum(distance / (2 - special.log(weights + 1e-300)), 0).max()
        return (-special.log(jnp.maximum(jnp.sqrt(weights @ distance**2) / GUMBEL_SD, extreme)),)
