"""Sines and angles as polynomials.

On a CPU, XLA calls the C library for each float64 sine, and its own inverse tangent would cost a
whole program its wide vectors.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array

from simplax import special


def sinc(x: Array) -> Array:
    """sin(x) / x for |x| up to pi / 2."""
    return special.polynomial(x * x, [(-1) ** k / math.factorial(2 * k + 1) for k in range(11)])


@jax.custom_jvp
@jax.jit
def sine(x: Array) -> Array:
    """sin x for |x| up to pi / 2."""
    return x * sinc(x)


@jax.custom_jvp
@jax.jit
def cosine(x: Array) -> Array:
    """cos x for |x| up to pi / 2, to an absolute precision."""
    return special.polynomial(x * x, [(-1) ** k / math.factorial(2 * k) for k in range(11)])


sine.defjvps(lambda tangent, _, x: tangent * cosine(x))
cosine.defjvps(lambda tangent, _, x: -tangent * sine(x))


def sine_of_either(angle: Array, supplement: Array) -> Array:
    """The sine of two angles that sum to pi. The smaller one gives it to relative precision."""
    return sine(jnp.where(angle < supplement, angle, supplement))


@jax.custom_jvp
@jax.jit
def direction(y: Array, x: Array) -> Array:
    """The angle of the point (x, y), for y >= 0."""
    slope = y / (jnp.sqrt(x * x + y * y) + jnp.abs(x))
    for _ in range(2):
        slope = slope / (1 + jnp.sqrt(1 + slope * slope))
    series = [8 * (-1) ** k / (2 * k + 1) for k in range(11)]
    acute = slope * special.polynomial(slope * slope, series)
    return jnp.where(x < 0, math.pi - acute, acute)


direction.defjvps(
    lambda tangent, _, y, x: tangent * (x / (x * x + y * y)),
    lambda tangent, _, y, x: tangent * (-y / (x * x + y * y)),
)


def quarter_turns(alpha: Array, excess: Array) -> tuple[Array, Array]:
    """sin(pi alpha / 2) and |cos(pi alpha / 2)|, where `excess` is alpha - 1."""
    above = excess > 0
    return (
        sine(math.pi / 2 * jnp.where(above, 2 - alpha, alpha)),
        sine(math.pi / 2 * jnp.where(above, excess, -excess)),
    )
