"""The L-logistic family, by a quantile and a shape."""

import math
from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array

from simplax import special
from simplax.families.base import Proportion
from simplax.families.links import LOGIT
from simplax.families.moments import LOGISTIC
from simplax.families.quantile import QuantileFamily


@dataclass(frozen=True)
class LLogistic(QuantileFamily):
    """logit Y = logit mu + (L - logit quantile) / phi, with L standard logistic.

    `mu` is the median, or the given quantile. Source: Paz (2017), chapter 5.

    >>> str(LLogistic(quantile=0.9))
    'llogistic(quantile=0.9)'
    """

    name = "llogistic"

    @property
    def _level(self) -> float:
        return math.log(self.quantile / (1 - self.quantile))

    def standardize(self, logit: Array, mu: Array, phi: Array) -> Array:
        """The standard logistic variate L behind a response."""
        return self._level + jnp.exp(phi) * (logit - mu)

    def response_logit(self, variate: Array | float, mu: Array, phi: Array) -> Array:
        """The inverse of `standardize`."""
        return mu + (variate - self._level) * jnp.exp(-phi)

    def log_density(self, y: Proportion, mu: Array, phi: Array) -> Array:
        variate = self.standardize(y.logit, mu, phi)
        return phi + special.logistic_log_density(variate) - (y.log + y.log1m)

    def cdf(self, y: Proportion, mu: Array, phi: Array) -> Array:
        return special.expit(self.standardize(y.logit, mu, phi))

    def sf(self, y: Proportion, mu: Array, phi: Array) -> Array:
        return special.expit(-self.standardize(y.logit, mu, phi))

    def icdf(self, p: Array, mu: Array, phi: Array) -> Array:
        return self.response_logit(LOGIT.forward(p), mu, phi)

    def moment(self, order: float, mu: Array, phi: Array) -> Array:
        """E[Y^order], for a positive order."""
        return LOGISTIC.moment(order, self.response_logit(0.0, mu, phi), jnp.exp(phi))

    def mean(self, mu: Array, phi: Array) -> Array:
        return self.moment(1, mu, phi)

    def variance(self, mu: Array, phi: Array) -> Array:
        return LOGISTIC.variance(self.response_logit(0.0, mu, phi), jnp.exp(phi))

    def log_width(self, mu: Array) -> Array:
        return jnp.full_like(mu, math.log(math.pi / math.sqrt(3)))

    def guess_spread(self, working: Array, mu: Array, weights: Array) -> tuple[Array]:
        # L - logit(quantile) has mean square pi^2 / 3 + logit(quantile)^2.
        square = math.pi**2 / 3 + self._level**2
        return (special.log(square / (weights @ (working - mu) ** 2)) / 2,)
