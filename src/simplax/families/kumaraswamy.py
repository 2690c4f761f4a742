"""The Kumaraswamy family, by a quantile and a shape."""

import math
from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array

from simplax import special
from simplax.families.base import CLOSE, Proportion
from simplax.families.quantile import GUMBEL_SD, HazardFamily

# Beyond this log b, Gamma(b + r) / Gamma(b) is b^r to the last digit.
_LARGE_LOG_B = 60.0


def _complement_of_power(y: Proportion, log_power: Array) -> Proportion:
    """1 - y^power."""
    depth = -y.log * jnp.exp(log_power)
    # So near 1, the depth may underflow, and 1 - y^power is power (1 - y).
    close = y.log1m + jnp.maximum(log_power, 0) < CLOSE
    exact = special.log1mexp(jnp.where(close, 1, depth))
    return Proportion(jnp.where(close, y.log1m + log_power, exact), -depth)


@dataclass(frozen=True)
class Kumaraswamy(HazardFamily):
    """F(y) = 1 - (1 - y^phi)^b, with b = log(1 - quantile) / log(1 - mu^phi).

    `mu` is the median, or the given quantile.

    >>> str(Kumaraswamy(quantile=0.9))
    'kumaraswamy(quantile=0.9)'
    """

    name = "kumaraswamy"
    spread_rounds = 5

    @property
    def level(self) -> float:
        return math.log(-math.log1p(-self.quantile))

    def _log_b(self, mu: Array, phi: Array) -> Array:
        # b itself overflows where mu^phi underflows.
        return self.level - _complement_of_power(Proportion.from_logit(mu), phi).loglog

    def log_hazard(self, y: Proportion, mu: Array, phi: Array) -> Array:
        return self._log_b(mu, phi) + _complement_of_power(y, phi).loglog

    def log_density(self, y: Proportion, mu: Array, phi: Array) -> Array:
        log_b, rest = self._log_b(mu, phi), _complement_of_power(y, phi)
        return phi + (log_b - rest.logit) - jnp.exp(log_b + rest.loglog) - y.log

    def cdf(self, y: Proportion, mu: Array, phi: Array) -> Array:
        return special.exp_complement(jnp.exp(self.log_hazard(y, mu, phi)))

    def sf(self, y: Proportion, mu: Array, phi: Array) -> Array:
        return jnp.exp(-jnp.exp(self.log_hazard(y, mu, phi)))

    def icdf(self, p: Array, mu: Array, phi: Array) -> Array:
        log_hazard = special.log(-special.log1p(-jnp.asarray(p)))
        power = Proportion.from_loglog(log_hazard - self._log_b(mu, phi)).mirror
        return Proportion.from_loglog(power.loglog - phi).logit

    def log_width(self, mu: Array) -> Array:
        return math.log(GUMBEL_SD) + special.softplus(mu)

    def _moments(self, mu: Array, phi: Array) -> tuple[Array, Array]:
        """log E[Y], and log(E[Y^2] / E[Y]^2), from E[Y^k] = b B(1 + k / phi, b)."""
        log_b, step = self._log_b(mu, phi), jnp.exp(-phi)
        held = jnp.minimum(log_b, _LARGE_LOG_B)
        one, top = jnp.ones_like(step), 1 + jnp.exp(held)
        log_mean = special.log_gamma_step(one, step) - special.log_gamma_step(top, step)
        log_ratio = special.log_gamma_bend(one, step) - special.log_gamma_bend(top, step)
        return log_mean - step * (log_b - held), log_ratio

    def mean(self, mu: Array, phi: Array) -> Array:
        return jnp.exp(self._moments(mu, phi)[0])

    def variance(self, mu: Array, phi: Array) -> Array:
        log_mean, log_ratio = self._moments(mu, phi)
        return jnp.exp(2 * log_mean + log_ratio) * special.exp_complement(log_ratio)
