"""Maps between the real line and an interval whose ends may be infinite."""

import jax.numpy as jnp
from jaxtyping import Array

from simplax import special


def constrain(free: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Map the real line into (lower, upper), which may be infinite; also the log-derivative."""
    below, above = jnp.isfinite(lower), jnp.isfinite(upper)
    both, one = below & above, below ^ above
    low, high = jnp.where(below, lower, 0), jnp.where(above, upper, 0)
    width = jnp.where(both, high - low, 1)
    gap = jnp.exp(jnp.where(one, free, 0))
    value = jnp.where(one, jnp.where(below, low + gap, high - gap), free)
    value = jnp.where(both, low + width * special.expit(free), value)
    interval = jnp.log(width) + special.logistic_log_density(free)
    return value, jnp.where(both, interval, jnp.where(one, free, 0))


def unconstrain(value: Array, lower: Array, upper: Array, step: Array) -> Array:
    """The inverse of `constrain`. A value out of range comes in by `step`, or half the width."""
    below, above = jnp.isfinite(lower), jnp.isfinite(upper)
    step = jnp.minimum(step, (upper - lower) / 2)
    value = jnp.where(value <= lower, lower + step, jnp.where(value >= upper, upper - step, value))
    left, right = (jnp.where(*pair, 1) for pair in ((below, value - lower), (above, upper - value)))
    return jnp.where(below | above, jnp.log(left / right) * jnp.where(below, 1, -1), value)
