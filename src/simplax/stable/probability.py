"""The distribution function, its complement and its inverse, each with first derivatives."""

import functools
import math

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from simplax.roots import increasing_root
from simplax.stable import derivatives, integral, sampling
from simplax.stable.derivatives import JET_SIZES, Jet
from simplax.stable.forms import is_law, s1_shift
from simplax.stable.patching import patched


def log_sf_jet(order: int, x: Array, alpha: Array, beta: Array) -> Jet:
    defined = is_law(alpha, beta) & ~jnp.isnan(x)
    limit = jnp.where(defined, jnp.where(x > 0, -jnp.inf, 0), jnp.nan).astype(x.dtype)
    known = limit, *[jnp.zeros_like(limit)] * (JET_SIZES[order] - 1)
    tail = functools.partial(integral.log_upper_tail, order)
    return patched(known, defined & jnp.isfinite(x), tail, x, alpha, beta)


_log_sf = derivatives.differentiable(log_sf_jet, most=1)


def sf(x: ArrayLike, alpha: ArrayLike, beta: ArrayLike) -> Array:
    """P(X > x) for the standard S0 law, with relative precision however small it is."""
    return jnp.exp(_log_sf(x, alpha, beta))


def cdf(x: ArrayLike, alpha: ArrayLike, beta: ArrayLike) -> Array:
    """P(X <= x) for the standard S0 law, with relative precision however small it is."""
    x, alpha, beta = derivatives.aligned(x, alpha, beta)
    return sf(-x, alpha, -beta)


def _upper_quantile(q: Array, alpha: Array, beta: Array) -> Array:
    """The x with sf(x) = q, for q up to a half, by Newton's method on log(-log sf) in asinh x."""
    precision = jnp.finfo(q.dtype)
    # A small alpha packs its mass about z = 0, over many orders of magnitude.
    packed = alpha < 0.8
    centre = jnp.where(packed, -s1_shift(alpha, beta, 1), 0)
    width = jnp.where(packed, integral.finest_detail(alpha), 1)
    limit = 0.98 * math.log(precision.max)
    # The search expects cubic convergence. A steeper function makes it take the one more step.
    gain = float(precision.eps) ** -0.15

    def miss(u: Array) -> tuple[Array, Array, Array]:
        tail, density = integral.log_upper_tail_and_density(
            centre + width * jnp.sinh(u), alpha, beta
        )
        slope = jnp.exp(density - tail + jnp.log(width * jnp.cosh(u))) / -tail
        return gain * jnp.log(tail / jnp.log(q)), gain * slope, jnp.zeros_like(u)

    guess = (-sampling.transform(q, jnp.ones_like(q), alpha, -beta) - centre) / width
    start = jnp.sign(guess) * jnp.log(jnp.abs(guess) + jnp.hypot(1, guess))
    u = increasing_root(miss, jnp.nan_to_num(start), limit)
    return jnp.where(u > limit - 0.01, jnp.inf, centre + width * jnp.sinh(u))


def _quantile_jet(order: int, p: Array, alpha: Array, beta: Array) -> Jet:
    def inside(p: Array, alpha: Array, beta: Array) -> Jet:
        sign, q = jnp.where(p < 0.5, -1, 1).astype(p.dtype), jnp.minimum(p, 1 - p)
        x = _upper_quantile(q, alpha, sign * beta)
        if not order:
            return (sign * x,)
        _, by_x, by_alpha, by_beta = integral.log_upper_tail(1, x, alpha, sign * beta)
        return sign * x, -1 / (q * by_x), -sign * by_alpha / by_x, -by_beta / by_x

    defined = is_law(alpha, beta) & (p >= 0) & (p <= 1)
    sign = jnp.where(p < 0.5, -1, 1)
    bounded = (alpha < 1) & (beta == -sign)
    end = jnp.where(defined, jnp.where(bounded, -s1_shift(alpha, beta, 1), sign * jnp.inf), jnp.nan)
    known = end, *[jnp.zeros_like(end)] * (JET_SIZES[order] - 1)
    return patched(known, defined & (p > 0) & (p < 1), inside, p, alpha, beta)


_quantile = derivatives.differentiable(_quantile_jet, most=1)


def quantile(p: ArrayLike, alpha: ArrayLike, beta: ArrayLike) -> Array:
    """The inverse of `cdf`. Where 1 - q would round, -quantile(q, alpha, -beta) inverts `sf`."""
    return _quantile(p, alpha, beta)
