"""Running a costly function on only the elements that need it."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from simplax import runtime
from simplax.stable.derivatives import Jet

# XLA does not vectorise a block of 8, which then takes longer than one of 16.
_CPU_BLOCK, _ACCELERATOR_BLOCK = 16, 2**13


def patched(known: Jet, needed: Array, function: Callable[..., Jet], *arguments: Array) -> Jet:
    """`known`, with the results of `function` where `needed` holds. It gets flat blocks."""
    if not needed.size:
        return known
    block = _CPU_BLOCK if runtime.on_cpu() else min(_ACCELERATOR_BLOCK, needed.size)

    def patch(known: Jet) -> Jet:
        flat = jnp.stack([jnp.broadcast_to(each, needed.shape).ravel() for each in arguments])
        ranks, every = jnp.cumsum(needed.ravel()), jnp.arange(needed.size)
        slots = jnp.where(needed.ravel(), ranks - 1, needed.size)
        places, count = every.at[slots].set(every, mode="drop"), ranks[-1]

        def turn(number: Array, results: Jet) -> Jet:
            chosen = places[jnp.minimum(number * block + jnp.arange(block), count - 1)]
            # Without the barrier, XLA's simplifier goes in circles on a block of one element.
            fresh = function(*lax.optimization_barrier(flat[:, chosen]))
            return tuple(old.at[chosen].set(new) for old, new in zip(results, fresh, strict=True))

        results = lax.fori_loop(0, -(-count // block), turn, tuple(each.ravel() for each in known))
        return tuple(each.reshape(needed.shape) for each in results)

    return lax.cond(needed.any(), patch, lambda known: known, known)
