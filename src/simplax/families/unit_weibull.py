"""The unit Weibull family, by a quantile and a shape."""

import math
from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array

from simplax import special
from simplax.families.base import Proportion
from simplax.families.moments import GUMBEL
from simplax.families.quantile import GUMBEL_SD, HazardFamily


@dataclass(frozen=True)
class UnitWeibull(HazardFamily):
    """F(y) = quantile^((log y / log mu)^phi), so that -log Y is Weibull with shape phi.

    `mu` is the median, or the given quantile.

    >>> str(UnitWeibull(quantile=0.9))
    'unit_weibull(quantile=0.9)'
    """

    name = "unit_weibull"

    @property
    def level(self) -> float:
        return math.log(-math.log(self.quantile))

    def log_hazard(self, y: Proportion, mu: Array, phi: Array) -> Array:
        return self.level + jnp.exp(phi) * (y.loglog - Proportion.from_logit(mu).loglog)

    def _response_loglog(self, log_hazard: Array | float, mu: Array, phi: Array) -> Array:
        """The inverse of `log_hazard`."""
        return Proportion.from_logit(mu).loglog + (log_hazard - self.level) * jnp.exp(-phi)

    def log_density(self, y: Proportion, mu: Array, phi: Array) -> Array:
        log_hazard = self.log_hazard(y, mu, phi)
        return phi + log_hazard - jnp.exp(log_hazard) - (y.loglog + y.log)

    def cdf(self, y: Proportion, mu: Array, phi: Array) -> Array:
        return jnp.exp(-jnp.exp(self.log_hazard(y, mu, phi)))

    def sf(self, y: Proportion, mu: Array, phi: Array) -> Array:
        return special.exp_complement(jnp.exp(self.log_hazard(y, mu, phi)))

    def icdf(self, p: Array, mu: Array, phi: Array) -> Array:
        log_hazard = special.log(-special.log(jnp.asarray(p)))
        return Proportion.from_loglog(self._response_loglog(log_hazard, mu, phi)).logit

    def log_width(self, mu: Array) -> Array:
        return math.log(GUMBEL_SD) + Proportion.from_logit(mu).loglog + special.softplus(mu)

    def mean(self, mu: Array, phi: Array) -> Array:
        return GUMBEL.moment(1, -self._response_loglog(0.0, mu, phi), jnp.exp(phi))

    def variance(self, mu: Array, phi: Array) -> Array:
        return GUMBEL.variance(-self._response_loglog(0.0, mu, phi), jnp.exp(phi))
