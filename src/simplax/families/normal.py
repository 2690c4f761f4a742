"""The normal family."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, PRNGKeyArray

from simplax import special
from simplax.families.base import Family, Parameter
from simplax.families.links import POSITIVE, REAL


@dataclass(frozen=True)
class Normal(Family):
    """Y ~ N(mu, sigma^2)."""

    name = "normal"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return Parameter("mu", REAL, "mean"), Parameter("sigma", POSITIVE, "scale", -2.0)

    def log_density(self, y: Array, mu: Array, sigma: Array) -> Array:
        return -sigma - (special.LOG_2PI + ((y - mu) * jnp.exp(-sigma)) ** 2) / 2

    def deviance(self, y: Array, mu: Array) -> Array:
        return (y - mu) ** 2

    def cdf(self, y: Array, mu: Array, sigma: Array) -> Array:
        return special.ndtr((y - mu) * jnp.exp(-sigma))

    def sf(self, y: Array, mu: Array, sigma: Array) -> Array:
        return self.cdf(-y, -mu, sigma)

    def icdf(self, p: Array, mu: Array, sigma: Array) -> Array:
        return mu + jnp.exp(sigma) * ndtri(p)

    def sample(self, key: PRNGKeyArray, mu: Array, sigma: Array) -> Array:
        return mu + jnp.exp(sigma) * jax.random.normal(key, mu.shape, mu.dtype)

    def variance(self, mu: Array, sigma: Array) -> Array:
        return jnp.exp(2 * sigma) + jnp.zeros_like(mu)

    def guess_spread(self, working: Array, mu: Array, weights: Array) -> tuple[Array]:
        return (special.log(weights @ (working - mu) ** 2) / 2,)
