"""The log-density: from the table where that is precise, and from the integral elsewhere."""

import functools

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from simplax.stable import derivatives, integral, table
from simplax.stable.derivatives import JET_SIZES, Jet
from simplax.stable.forms import is_law
from simplax.stable.patching import patched


def _jet(order: int, x: Array, alpha: Array, beta: Array) -> Jet:
    shape = jnp.broadcast_shapes(x.shape, alpha.shape, beta.shape)
    if 0 in shape:
        return (jnp.zeros(shape, x.dtype),) * JET_SIZES[order]
    (value, *partials), good = table.log_density(order, x, alpha, beta)
    defined = is_law(alpha, beta) & ~jnp.isnan(x)
    regular = defined & jnp.isfinite(x)
    value = jnp.where(regular, value, jnp.where(defined, -jnp.inf, jnp.nan))
    known = value, *(jnp.where(regular, each, 0) for each in partials)
    slow = functools.partial(integral.log_density, order)
    return patched(known, regular & ~good, slow, x, alpha, beta)


_log_density = derivatives.differentiable(_jet, most=2)


def log_density(x: ArrayLike, alpha: ArrayLike, beta: ArrayLike) -> Array:
    """The log-density of the standard S0 law, with two derivatives in each argument.

    It is -inf outside the support, and NaN where (alpha, beta) names no law. It is quickest when
    many points share a law, so leave `alpha` and `beta` to broadcast.
    """
    return _log_density(x, alpha, beta)
