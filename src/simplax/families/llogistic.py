"""The L-logistic family, by a quantile and a shape."""

import math
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from simplax import special
from simplax.errors import probability
from simplax.families.base import Family, Parameter, Proportion
from simplax.families.links import LOGIT, POSITIVE, UNIT

# The integrands of the moments have their nearest poles at +-i pi, so the trapezoid rule errs
# by exp(-2 pi^2 / step), which is 5e-15.
_STEP = 0.6
_NODES = _STEP * np.arange(-80, 81)


@dataclass(frozen=True)
class LLogistic(Family):
    """logit Y = logit mu + (L - logit quantile) / phi, with L standard logistic.

    `mu` is the median, or the given quantile. Source: Paz (2017), chapter 5.

    >>> str(LLogistic(quantile=0.9))
    'llogistic(quantile=0.9)'
    """

    quantile: float = 0.5

    name = "llogistic"
    bounded = True

    def __post_init__(self) -> None:
        probability("quantile", self.quantile)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        meaning = "median" if self.quantile == 0.5 else f"{self.quantile} quantile"
        return Parameter("mu", UNIT, meaning), Parameter("phi", POSITIVE, "shape", 2.0)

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

    def sample(self, key: PRNGKeyArray, mu: Array, phi: Array) -> Array:
        return self.icdf(special.open_uniform(key, mu.shape, mu.dtype), mu, phi)

    def moment(self, order: float, mu: Array, phi: Array) -> Array:
        """E[Y^order], for a positive order."""
        return _moment(order, self.response_logit(0.0, mu, phi), jnp.exp(phi))

    def mean(self, mu: Array, phi: Array) -> Array:
        return self.moment(1, mu, phi)

    def variance(self, mu: Array, phi: Array) -> Array:
        # Y and 1 - Y share a variance, and the one nearer 0 gives it with less cancellation.
        median, shape = -jnp.abs(self.response_logit(0.0, mu, phi)), jnp.exp(phi)
        return _moment(2, median, shape) - _moment(1, median, shape) ** 2

    def guess_spread(self, working: Array, mu: Array, weights: Array) -> tuple[Array]:
        # L - logit(quantile) has mean square pi^2 / 3 + logit(quantile)^2.
        square = math.pi**2 / 3 + self._level**2
        return (special.log(square / (weights @ (working - mu) ** 2)) / 2,)


def _moment(order: float, logit_median: Array, shape: Array) -> Array:
    """Integrate over L for a shape above 1, and by parts over logit y below: the smoother one."""
    logit_median, shape = jnp.broadcast_arrays(logit_median, shape)
    steep = shape >= 1

    def add(total: Array, node: Array) -> tuple[Array, None]:
        logit = jnp.where(steep, logit_median + node / shape, shape * (logit_median - node))
        inner = special.expit(logit)
        p, q = special.expit(node), special.expit(-node)
        return total + jnp.where(steep, inner**order * p * q, inner * order * p**order * q), None

    return _STEP * lax.scan(add, jnp.zeros_like(shape), jnp.asarray(_NODES, shape.dtype))[0]
