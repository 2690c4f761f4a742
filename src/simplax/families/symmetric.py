"""Symmetric errors with tails heavier than the normal's: logistic, Laplace and Student's t."""

import abc
import math
from dataclasses import dataclass, field, replace
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from simplax import special, variates
from simplax.families.base import Family, Parameter, Proportion
from simplax.families.beta import Beta
from simplax.families.links import POSITIVE, REAL

LOCATION, SCALE = Parameter("mu", REAL, "location"), Parameter("sigma", POSITIVE, "scale", -2.0)
_USUAL_LOG_NU = 2.0
_NEARLY_NORMAL = 1e9


def typical_size(residuals: Array, weights: Array) -> Array:
    """A geometric mean of their sizes, which neither outliers nor exact zeros carry off."""
    size = jnp.abs(residuals)
    rough = jnp.exp(weights @ special.log(size + 1e-6 * (weights @ size)))
    return jnp.exp(weights @ special.log(size + rough / 4))


@dataclass(frozen=True)
class HeavyTailed(Family):
    """A location and a scale that are guessed in ways that outliers hardly move."""

    redescends = True

    def refine_location(self, working: Array, mu: Array) -> tuple[Array, Array]:
        size = typical_size(working - mu, jnp.full(working.shape, 1 / working.size))
        return working, 1 / (1 + ((working - mu) / (2 * size + 1e-300)) ** 2)


@dataclass(frozen=True)
class Symmetric(Family):
    """Y = mu + sigma Z, for a Z that is symmetric about 0. Source: the garlic paper (2024)."""

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return LOCATION, SCALE

    @abc.abstractmethod
    def standard_log_density(self, z: Array, *shapes: Any) -> Array: ...

    @abc.abstractmethod
    def tail(self, distance: Array, *shapes: Any) -> Array:
        """P(Z > distance), for a distance of 0 or more."""

    @abc.abstractmethod
    def tail_distance(self, tail: Array, *shapes: Any) -> Array:
        """The inverse of `tail`."""

    def log_density(self, y: Array, mu: Array, sigma: Array, *shapes: Array) -> Array:
        return self.standard_log_density((y - mu) * jnp.exp(-sigma), *shapes) - sigma

    def cdf(self, y: Array, mu: Array, sigma: Array, *shapes: Array) -> Array:
        z = (y - mu) * jnp.exp(-sigma)
        tail = self.tail(jnp.where(z < 0, -z, z), *shapes)
        return jnp.where(z < 0, tail, 1 - tail)

    def sf(self, y: Array, mu: Array, sigma: Array, *shapes: Array) -> Array:
        return self.cdf(-y, -mu, sigma, *shapes)

    def icdf(self, p: Array, mu: Array, sigma: Array, *shapes: Array) -> Array:
        distance = self.tail_distance(jnp.minimum(p, 1 - p), *shapes)
        return mu + jnp.exp(sigma) * jnp.where(p < 0.5, -distance, distance)

    def sample(self, key: PRNGKeyArray, mu: Array, sigma: Array, *shapes: Array) -> Array:
        return self.icdf(variates.open_uniform(key, mu.shape, mu.dtype), mu, sigma, *shapes)


@dataclass(frozen=True)
class Logistic(Symmetric):
    """Z has the density exp(-z) / (1 + exp(-z))^2."""

    name = "logistic"

    def standard_log_density(self, z: Array) -> Array:
        return special.logistic_log_density(z)

    def tail(self, distance: Array) -> Array:
        return special.expit(-distance)

    def tail_distance(self, tail: Array) -> Array:
        return -special.logit(tail)

    def variance(self, mu: Array, sigma: Array) -> Array:
        return math.pi**2 / 3 * jnp.exp(2 * sigma) + jnp.zeros_like(mu)

    def log_width(self, mu: Array) -> Array:
        return jnp.full_like(mu, math.log(math.pi / math.sqrt(3)))

    def guess_spread(self, working: Array, mu: Array, weights: Array) -> tuple[Array]:
        return (special.log(weights @ jnp.abs(working - mu) / math.log(4)),)


@dataclass(frozen=True)
class Laplace(Symmetric):
    """Z has the density exp(-|z|) / 2."""

    _blur: Any = field(default=None, repr=False, compare=False, kw_only=True)

    name = "laplace"
    kinked = True

    def blurred(self, width: Any) -> "Laplace":
        return replace(self, _blur=width)

    def standard_log_density(self, z: Array) -> Array:
        if self._blur is None:
            return -jnp.abs(z) - math.log(2)
        # A hyperbola, scaled and shifted so that under the true law it has the same best sigma
        # and the same mean as |z|.
        square = self._blur**2
        slope = 1 + square / 2 * special.log1p(1 / self._blur)
        lift = square * special.log1p(1.123 / self._blur)
        return slope * (lift - jnp.sqrt(z**2 + square)) - math.log(2)

    def tail(self, distance: Array) -> Array:
        return jnp.exp(-distance) / 2

    def tail_distance(self, tail: Array) -> Array:
        return -special.log(2 * tail)

    def variance(self, mu: Array, sigma: Array) -> Array:
        return 2 * jnp.exp(2 * sigma) + jnp.zeros_like(mu)

    def log_width(self, mu: Array) -> Array:
        return jnp.full_like(mu, math.log(2) / 2)

    def guess_spread(self, working: Array, mu: Array, weights: Array) -> tuple[Array]:
        return (special.log(weights @ jnp.abs(working - mu)),)


@dataclass(frozen=True)
class StudentT(Symmetric, HeavyTailed):
    """Z is t on `nu` degrees of freedom. Its `mean` is the centre, even where nu is 1 or less."""

    name = "student_t"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return LOCATION, SCALE, Parameter("nu", POSITIVE, "degrees of freedom", prior_sd=1.0)

    def standard_log_density(self, z: Array, nu: Array) -> Array:
        df = jnp.exp(nu)
        constant = special.log_gamma_step(df / 2, jnp.full_like(df, 0.5))
        return constant - (nu + math.log(math.pi) + (df + 1) * special.log1p(z**2 / df)) / 2

    def _as_beta(self, nu: Array) -> tuple[Array, Array]:
        """The coordinates of the law of nu / (nu + Z^2). The first is also log nu."""
        nu = jnp.minimum(nu, math.log(_NEARLY_NORMAL))
        return nu, special.softplus(nu) - math.log(2)

    def tail(self, distance: Array, nu: Array) -> Array:
        inside = (distance > 0) & (distance < jnp.inf)
        law = self._as_beta(nu)
        logit = law[0] - 2 * special.log(jnp.where(inside, distance, 1))
        found = Beta().cdf(Proportion.from_logit(logit), *law) / 2
        return jnp.where(inside, found, jnp.exp(-distance) / 2)

    def tail_distance(self, tail: Array, nu: Array) -> Array:
        law = self._as_beta(nu)
        return jnp.exp((law[0] - Beta().icdf(2 * tail, *law)) / 2)

    def sample(self, key: PRNGKeyArray, mu: Array, sigma: Array, *shapes: Array) -> Array:
        # Bailey's (1994) polar method.
        (radial, angle), df = variates.open_uniform(key, (2, *mu.shape), mu.dtype), jnp.exp(*shapes)
        radius = jnp.sqrt(df * jnp.expm1(-2 * special.log(radial) / df))
        return mu + jnp.exp(sigma) * radius * jnp.cos(2 * math.pi * angle)

    def variance(self, mu: Array, sigma: Array, nu: Array) -> Array:
        return jnp.exp(2 * sigma) / jnp.maximum(1 - 2 * jnp.exp(-nu), 0) + jnp.zeros_like(mu)

    def guess_spread(self, working: Array, mu: Array, weights: Array) -> tuple[Array, Array]:
        return special.log(1.2 * typical_size(working - mu, weights)), jnp.array(_USUAL_LOG_NU)
