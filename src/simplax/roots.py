"""Solving many equations in one unknown at once, inside a compiled program."""

from typing import Any, Protocol

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array


class Increasing(Protocol):
    """An increasing function, applied elementwise."""

    def __call__(self, x: Array, /) -> tuple[Array, Array, Array]:
        """The value, the slope, and the slope of the log of the slope at `x`."""


def increasing_root(function: Increasing, start: Array, limit: float) -> Array:
    """Where `function` crosses zero in [-limit, limit]: Halley steps inside a shrinking bracket.

    An element that starts at NaN stays there, and does not prolong the search.
    """
    eps = jnp.finfo(start.dtype).eps

    def step(state: Any) -> Any:
        count, x, low, high, moving = state
        value, slope, bend = function(x)
        low, high = jnp.where(value < 0, x, low), jnp.where(value < 0, high, x)
        newton = value / slope
        halley = x - newton / jnp.maximum(1 - newton * bend / 2, 0.25)
        # A step cubes the error, so one this short needs no further pass to confirm it.
        last = jnp.abs(newton) * (1 + slope + jnp.abs(bend)) < eps**0.25
        last |= jnp.abs(newton) < eps**0.75 * jnp.abs(x)
        # Every eighth step bisects, so that slow steps cannot stall the search.
        trusted = (halley >= low) & (halley <= high) & ((count % 8 != 7) | last)
        trusted &= jnp.isfinite(slope)
        # The midpoint in x / (1 + |x|), which keeps a wide bracket from flinging x far out.
        for_low, for_high = 1 / (1 + jnp.abs(low)), 1 / (1 + jnp.abs(high))
        middle = (low * for_low + high * for_high) / (for_low + for_high)
        following = jnp.where(moving, jnp.where(trusted, halley, middle), x)
        moving = ~(last & trusted) & (jnp.abs(following - x) > 8 * eps * (1 + jnp.abs(x)))
        return count + 1, following, low, high, moving

    bound = jnp.full_like(start, limit)
    first = jnp.array(0), jnp.clip(start, -limit, limit), -bound, bound, ~jnp.isnan(start)
    return lax.while_loop(lambda state: state[4].any() & (state[0] < 400), step, first)[1]
