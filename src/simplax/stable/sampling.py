"""Chambers, Mallows and Stuck's generator, in a form that is smooth through alpha = 1."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from simplax import special, variates
from simplax.stable import angles
from simplax.stable.derivatives import aligned
from simplax.stable.forms import is_law


def _exp_slope(x: Array) -> Array:
    """(exp(x) - 1) / x."""
    small = jnp.abs(x) < 0.25
    series = [1 / math.factorial(k + 1) for k in range(13)]
    large = jnp.where(small, 1, x)
    near = special.polynomial(jnp.where(small, x, 0), series)
    return jnp.where(small, near, (jnp.exp(large) - 1) / large)


@jax.jit
def transform(uniform: Array, exponential: Array, alpha: Array, beta: Array) -> Array:
    """The S0 variate that a uniform and an exponential one give. It rises with the uniform.

    With e = 1 - alpha, b = beta tan(pi alpha / 2) and the angle v, it is a r - b, where
    a = (sin(alpha v) + b cos(alpha v)) / cos v, r = (c / (exponential cos v))^(e / alpha) and
    c = cos(e v) + b sin(e v). As b has a pole at alpha = 1, it only enters here as b e.
    """
    e, v = 1 - alpha, math.pi * (uniform - 0.5)
    cos_v = angles.sine_of_either(math.pi * uniform, math.pi * (1 - uniform))
    tan_v = angles.sine(v) / cos_v
    lean = beta * (2 / math.pi) * angles.quarter_turns(alpha, -e)[0] / angles.sinc(math.pi / 2 * e)
    sin_over_e, cos_ev = v * angles.sinc(e * v), angles.cosine(e * v)
    versine_over_e = e * v * v / 2 * angles.sinc(e * v / 2) ** 2
    c = jnp.maximum(cos_ev + lean * sin_over_e, jnp.finfo(v.dtype).eps * cos_v)
    power = special.log(c / (exponential * cos_v)) / alpha
    a_less_b = tan_v * cos_ev - e * sin_over_e + lean * (tan_v * sin_over_e - versine_over_e)
    # Away from the pole, a r is kept whole: its parts would overflow with opposite signs.
    apart = jnp.abs(e) > 0.25
    b, r = lean / jnp.where(apart, e, 1), jnp.exp(e * power)
    smooth = a_less_b * r + lean * power * _exp_slope(jnp.where(apart, 0, e * power))
    return jnp.where(apart, (a_less_b + b) * r - b, smooth)


def sample(key: PRNGKeyArray, alpha: ArrayLike, beta: ArrayLike) -> Array:
    """One draw of the standard S0 law for each element. Draws are differentiable in the law."""
    alpha, beta = aligned(alpha, beta)
    shape = jnp.broadcast_shapes(alpha.shape, beta.shape)
    for_angle, for_exponential = variates.open_uniform(key, (2, *shape), alpha.dtype)
    draws = transform(for_angle, -special.log(for_exponential), alpha, beta)
    return jnp.where(is_law(alpha, beta), draws, jnp.nan)
