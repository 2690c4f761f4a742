"""The beta family, by mean and precision."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, PRNGKeyArray

from simplax import special, variates
from simplax.families.base import MeanFamily, Parameter, Proportion
from simplax.families.links import POSITIVE, UNIT
from simplax.special import SHIFT


def _divergence(p: Array, q: Array, mean: Proportion, y: Proportion) -> Array:
    """p log(p / y) + q log(q / (1 - y)), where p = 1 - q is `mean`.

    The precision multiplies this, so near y = p, where the two terms cancel, it is a series in
    the difference of logits. Its coefficients are the cumulants of a Bernoulli(p) variable.
    """
    below, above = mean.log - y.log, mean.log1m - y.log1m
    t, v, skew = above - below, p * q, q - p
    series = 1 / 2 + t * (skew / 6 + t * ((1 - 6 * v) / 24 + t * skew * (1 - 12 * v) / 120))
    return jnp.where(jnp.abs(t) < 5e-3, v * t * t * series, p * below + q * above)


@jax.custom_jvp
@jax.jit
def _log_density(y: Proportion, logit_mu: Array, log_phi: Array) -> Array:
    """Stirling's form of the density of Beta(a + SHIFT, b + SHIFT), stepped down to Beta(a, b).

    This takes three logs for all three gamma functions, and holds up at any precision.
    """
    # Mirror the row so that a is the smaller shape: a / phi and 1 - a / phi are then both exact.
    low = logit_mu < 0
    y = Proportion(jnp.where(low, y.log, y.log1m), jnp.where(low, y.log1m, y.log))
    odds, phi = jnp.exp(-jnp.abs(logit_mu)), jnp.exp(log_phi)
    b = phi / (1 + odds)
    a = b * odds

    total = phi + 2 * SHIFT
    unit = 1 / total
    p, q = (a + SHIFT) * unit, (b + SHIFT) * unit
    mean = Proportion(special.log(p), special.log1p(-p))
    step_down = (
        special.rising_factorial(a, SHIFT, unit)
        * special.rising_factorial(b, SHIFT, unit)
        / special.rising_factorial(phi, 2 * SHIFT, unit)
    )
    errors = special.stirling_error(a + SHIFT) + special.stirling_error(b + SHIFT)
    return (
        special.log(step_down * jnp.sqrt(total * p * q))
        - total * _divergence(p, q, mean, y)
        - (SHIFT + 1) * (y.log + y.log1m)
        + (special.stirling_error(total) - errors - special.LOG_2PI / 2)
    )


@_log_density.defjvp
def _log_density_jvp(
    primals: tuple[Proportion, Array, Array], tangents: tuple[Proportion, Array, Array]
) -> tuple[Array, Array]:
    (y, logit_mu, log_phi), (y_dot, mu_dot, phi_dot) = primals, tangents
    p, q, phi = special.expit(logit_mu), special.expit(-logit_mu), jnp.exp(log_phi)
    for_a, for_b, for_phi = (special.digamma_remainder(x) for x in (p * phi, q * phi, phi))
    by_mu = phi * p * q * (y.logit - logit_mu) - q * for_a + p * for_b
    divergence = _divergence(p, q, Proportion.from_logit(logit_mu), y)
    by_phi = for_phi - for_a - for_b - phi * divergence
    by_y = (p * phi - 1) * y_dot.log + (q * phi - 1) * y_dot.log1m
    return _log_density(*primals), by_mu * mu_dot + by_phi * phi_dot + by_y


def _saddlepoint_cdf(y: Proportion, logit_mu: Array, phi: Array) -> Array:
    """Lugannani and Rice's approximation, whose error falls as min(a, b)^(-3/2)."""
    p, q, t = special.expit(logit_mu), special.expit(-logit_mu), y.logit - logit_mu
    root = jnp.sign(t) * jnp.sqrt(2 * phi * _divergence(p, q, Proportion.from_logit(logit_mu), y))
    scale = jnp.sqrt(phi * p * q)
    score = scale * jnp.expm1(t) / (1 + p * jnp.expm1(t))
    near_mean = (q - p) / (3 * scale) - root * (1 - p * q) / (12 * scale**2)
    correction = jnp.where(jnp.abs(t) < 1e-4, near_mean, 1 / root - 1 / score)
    return special.ndtr(root) + jnp.exp(-(root**2 + special.LOG_2PI) / 2) * correction


def _shapes(logit_mu: Array, log_phi: Array) -> tuple[Array, Array]:
    return special.expit(logit_mu) * jnp.exp(log_phi), special.expit(-logit_mu) * jnp.exp(log_phi)


def _logit_density(y: Proportion, logit_mu: Array, log_phi: Array) -> Array:
    """The density of logit Y, which is y^a (1 - y)^b / B(a, b)."""
    # The kernel's rounding error grows with the logs of y, in which the answer is linear.
    held = Proportion(jnp.maximum(y.log, -80), jnp.maximum(y.log1m, -80))
    a, b = _shapes(logit_mu, log_phi)
    beyond = a * (y.log - held.log) + b * (y.log1m - held.log1m)
    return jnp.exp(_log_density(held, logit_mu, log_phi) + held.log + held.log1m + beyond)


def _cdf(y: Proportion, logit_mu: Array, log_phi: Array) -> Array:
    a, b = _shapes(logit_mu, log_phi)
    x, rest = jnp.exp(y.log), jnp.exp(y.log1m)
    gap = a * rest - b * x
    # Above (a + 1) / (a + b + 2), the fraction converges faster for the other tail.
    mirror = gap < x - rest
    # It needs ever more terms, and loses digits, as both shapes grow.
    sharp = jnp.minimum(a, b) > 1e5
    a, b = jnp.where(sharp, 1, a), jnp.where(sharp, 1, b)
    tail = _logit_density(y, logit_mu, log_phi) * special.beta_fraction(
        *(jnp.where(mirror, *pair) for pair in ((b, a), (a, b), (rest, x), (-gap, gap)))
    )
    cdf = jnp.clip(jnp.where(mirror, 1 - tail, tail), 0, 1)
    return lax.cond(
        sharp.any(),
        lambda: jnp.where(sharp, _saddlepoint_cdf(y, logit_mu, jnp.exp(log_phi)), cdf),
        lambda: cdf,
    )


_differentiable_cdf = jax.custom_jvp(_cdf)


@functools.partial(_differentiable_cdf.defjvp, symbolic_zeros=True)
def _cdf_jvp(primals: tuple[Proportion, Array, Array], tangents: Any) -> tuple[Array, Array]:
    """Reverse mode cannot pass the fraction's loop, so the slope in y comes from the density."""

    def filled(tangent: Any) -> Array:
        is_zero = isinstance(tangent, SymbolicZero)
        return jnp.zeros(tangent.shape, tangent.dtype) if is_zero else tangent

    (y, *coordinates), (y_dot, *dots) = primals, tangents
    by_y = _logit_density(*primals) * Proportion(*map(filled, y_dot)).logit
    if all(isinstance(dot, SymbolicZero) for dot in dots):
        return _differentiable_cdf(*primals), by_y
    cdf, by_coordinates = jax.jvp(functools.partial(_cdf, y), coordinates, [*map(filled, dots)])
    return cdf, by_y + by_coordinates


@dataclass(frozen=True)
class Beta(MeanFamily):
    """Y ~ Beta(mu phi, (1 - mu) phi), with mean mu and variance mu (1 - mu) / (1 + phi).

    Source: Bonat, Ribeiro and Zeviani (2015).
    """

    name = "beta"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return Parameter("mu", UNIT, "mean"), Parameter("phi", POSITIVE, "precision", 1.0)

    def log_density(self, y: Proportion, mu: Array, phi: Array) -> Array:
        return _log_density(y, mu, phi)

    def log_density_apart(self, y: Proportion, mu: Array, phi: Array) -> Array:
        # Relative to its value at the mean, it needs no log or gamma function of a pair.
        mean = Proportion.from_logit(mu)
        own = _log_density(mean, mu, phi), mean, special.expit(mu), special.expit(-mu), jnp.exp(phi)
        top, mean, p, q, precision = lax.optimization_barrier(own)
        slope = (mean.log + mean.log1m) - (y.log + y.log1m)
        return top + slope - precision * _divergence(p, q, mean, y)

    def log_width(self, mu: Array) -> Array:
        return -special.logistic_log_density(mu) / 2

    def cdf(self, y: Proportion, mu: Array, phi: Array) -> Array:
        return _differentiable_cdf(y, mu, phi)

    def logit_score(self, logit: Array, mu: Array, phi: Array) -> Array:
        a, b = _shapes(mu, phi)
        return a * special.expit(-logit) - b * special.expit(logit)

    def guess_quantile(self, p: Array, mu: Array, phi: Array) -> Array:
        a, b = _shapes(mu, phi)
        # The Cornish-Fisher expansion of Fisher's z, which needs both shapes well above 1/2.
        for_a, for_b = (1 / (2 * jnp.maximum(shape, 1) - 1) for shape in (a, b))
        z, h = special.rough_ndtri(p), 2 / (for_a + for_b)
        excess = (z**2 - 3) / 6
        skew = (for_b - for_a) * (excess + 5 / 6 - 2 / (3 * h))
        central = mu + 2 * (z * jnp.sqrt(h + excess) / h + skew)
        # The tails of logit Y approach exponentials, which bound the quantile from both sides.
        mean = Proportion.from_logit(mu)
        log_beta = (a - 1) * mean.log + (b - 1) * mean.log1m - _log_density(mean, mu, phi)
        lowest = (special.log(p * a) + log_beta) / a
        highest = -(special.log((1 - p) * b) + log_beta) / b
        # Far enough out, the bound is also the better guess.
        is_low = lowest + special.log((a + b) / (a + 1)) < -1.5
        is_high = special.log((a + b) / (b + 1)) - highest < -1.5
        inner = jnp.clip(central, lowest, highest)
        return jnp.where(is_low, lowest, jnp.where(is_high, highest, inner))

    def sample(self, key: PRNGKeyArray, mu: Array, phi: Array) -> Array:
        first, second = variates.log_gamma_variates(key, jnp.stack(_shapes(mu, phi)))
        return first - second

    def variance(self, mu: Array, phi: Array) -> Array:
        return special.expit(mu) * special.expit(-mu) * special.expit(-phi)

    def guess_spread(self, working: Array, mu: Array, weights: Array) -> tuple[Array]:
        # The score for phi is near 1 / (2 phi) - divergence for large shapes, and twice the first
        # term for small ones.
        mean, y = Proportion.from_logit(mu), Proportion.from_logit(working)
        divergence = weights @ _divergence(special.expit(mu), special.expit(-mu), mean, y)
        return (special.log((1 + 2 * divergence) / (2 * divergence * (1 + divergence))),)
