"""The integrand of Zolotarev's integral, in a form that keeps its precision everywhere.

With z = x + beta tan(pi alpha / 2), and the law mirrored so that z > 0, the density is
alpha / (pi |alpha - 1| z) times the integral of g exp(-g) over an interval of angles. g rises
along the interval. A place in it is named by its logit w, so both ends are resolved.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from simplax import special
from simplax.stable import angles


class Integrand(NamedTuple):
    """What g depends on, for one point of one law."""

    alpha: Array
    excess: Array
    """alpha - 1, which is never 0."""
    mirrored: Array
    length: Array
    gap: Array
    """An angle that vanishes as the tail turns light. Only then does g start above 0."""
    log_z: Array
    offset: Array
    log_cosine: Array
    beyond: Array
    """How far the log of the integral falls after z, when z is pulled in to stay in range."""
    flattening: Array
    """A factor on log g. It widens a peak that is too narrow to resolve, and keeps its mean."""


def reach(dtype: np.dtype) -> float:
    """The largest logit that is used."""
    return 0.85 * math.log(jnp.finfo(dtype).max)


def _log_ratio(top: Array, bottom: Array, difference: Array) -> Array:
    """log(top / bottom), with relative precision near 0 if top - bottom is given with it."""
    near = jnp.abs(difference) < bottom / 2
    ratio = jnp.where(near, difference, top) / bottom
    rounded = jnp.where(near, 1 + ratio, ratio)
    return special.log(rounded) + jnp.where(near, (ratio - (rounded - 1)) * (2 - rounded), 0)


@jax.custom_jvp
def _with_value(value: Array, expression: Array) -> Array:
    """`value`, with the derivatives of `expression`."""
    return value


_with_value.defjvp(lambda primals, tangents: (_with_value(*primals), tangents[1]))


def s1_point(x: Array, alpha: Array, excess: Array, beta: Array) -> Array:
    """z, as a quotient.

    XLA copies a cheap sum into each kernel that uses it, and may round the copies differently.
    Near z = 0 they could then disagree on its sign. A quotient is computed only once.
    """
    sine, cosine = angles.quarter_turns(alpha, excess)
    return (x * cosine - jnp.sign(excess) * beta * sine) / cosine


def integrand(x: Array, alpha: Array, excess: Array, beta: Array, z: Array) -> Integrand:
    """The integrand. The caller settles the value of z, and its derivatives are added here."""
    sine, cosine = angles.quarter_turns(alpha, excess)
    side = jnp.where(excess > 0, 1.0, -1.0).astype(x.dtype)
    lean = -side * beta * sine
    span = _with_value(z * cosine, x * cosine + lean)
    mirrored = z < 0
    x, beta, lean, span = (jnp.where(mirrored, -each, each) for each in (x, beta, lean, span))
    radius, product = jnp.sqrt(cosine**2 + lean**2), sine * cosine
    gap = angles.direction((1 + side * beta) * product, cosine**2 + lean * sine)
    length = angles.direction((1 + beta) * product, side * (beta * sine**2 - cosine**2)) / alpha
    shortfall = jnp.where(lean > 0, cosine**2 / (lean + radius), radius - lean)
    log_span = _log_ratio(span, radius, x * cosine - shortfall)
    log_cosine = jnp.log(cosine / radius)
    beyond = jnp.maximum(alpha * log_span - 0.6 * reach(x.dtype), 0)
    beyond = jnp.where((gap > 0) | (excess < 0), beyond, 0)
    # The peak is about this wide in w. Widened to h, it costs h^2, and rounding costs eps / h.
    width = jax.lax.stop_gradient(jnp.abs(excess) + jnp.abs(beta) / (1 + jnp.abs(x)))
    flattening = jnp.minimum(width / float(jnp.finfo(x.dtype).eps) ** (1 / 3), 1)
    return Integrand(
        alpha,
        excess,
        mirrored,
        length,
        gap,
        log_z=log_span - log_cosine,
        offset=alpha * log_span - beyond,
        log_cosine=log_cosine,
        beyond=beyond,
        flattening=flattening,
    )


def shares(w: Array) -> tuple[Array, Array]:
    """The parts of the interval before and after w."""
    odds = jnp.exp(jnp.where(w > 0, -w, w))
    larger = 1 / (1 + odds)
    return jnp.where(w > 0, larger, odds * larger), jnp.where(w > 0, odds * larger, larger)


@jax.jit
def log_g(law: Integrand, w: Array) -> Array:
    """log g, from a triangle whose angles and their supplements are all sums of positive terms."""
    alpha, above = law.alpha, law.excess > 0
    distance = jnp.where(above, law.excess, -law.excess)
    before, after = (law.length * share for share in shares(w))
    far_gap = law.gap + math.pi * distance
    first, stretched = jnp.where(above, before, after), jnp.where(above, after, before)
    second = alpha * stretched
    third = jnp.where(above, law.gap, law.gap / alpha) + distance * before
    sine_first = angles.sine_of_either(
        first, jnp.where(above, far_gap, law.gap) / alpha + stretched
    )
    sine_second = angles.sine_of_either(second, jnp.where(above, law.gap, far_gap) + alpha * first)
    sine_third = angles.sine_of_either(third, first + second)
    difference = 2 * angles.sine(third / 2) * angles.sine((first - second) / 2)
    power = _log_ratio(sine_first, sine_second, difference)
    return _combine(law, power, special.log(sine_third / sine_first))


def least_g(law: Integrand) -> Array:
    """Where g starts. In a light tail, this is the leading term of minus the log-density."""
    power = -jnp.log1p(law.excess)
    light = jnp.exp(_combine(law, power, jnp.log(jnp.abs(law.excess))))
    return jnp.where(law.gap > 0, 0, light)


def _combine(law: Integrand, power: Array, factor: Array) -> Array:
    exact = (law.offset + law.alpha * power) * (1 / law.excess) + factor - law.log_cosine
    return law.flattening * exact + (law.flattening - 1) * np.euler_gamma
