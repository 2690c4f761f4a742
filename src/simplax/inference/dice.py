"""Random numbers for one step of a chain.

Each call of a generator compiles to a large kernel. So a step draws all its uniforms at once, and
its moves help themselves.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from simplax import special, variates

GAMMA_UNIFORMS = 6


class Dice:
    def __init__(self, uniforms: Float[Array, " count"]) -> None:
        self._uniforms, self._used = uniforms, 0

    def uniform(self, *shape: int) -> Array:
        first, self._used = self._used, self._used + math.prod(shape)
        return lax.slice_in_dim(self._uniforms, first, self._used).reshape(shape)

    def logistic(self, *shape: int) -> Array:
        return special.logit(self.uniform(*shape))

    def passes(self, log_ratio: Array) -> Array:
        """Metropolis's test. A ratio that has overflowed fails, as it does on the way back."""
        return (special.log(self.uniform(*log_ratio.shape)) < log_ratio) & (log_ratio < jnp.inf)

    def log_gammas(self, shapes: Array) -> Array:
        """The logs of gamma variates, or NaN for the 1 in 8,000 or fewer that three tries miss."""
        tries = variates.log_gamma_attempt(
            self.uniform(2, GAMMA_UNIFORMS // 2, len(shapes)), shapes
        )
        first, second, third = lax.optimization_barrier(tries)
        return jnp.where(jnp.isnan(first), jnp.where(jnp.isnan(second), third, second), first)


def either(choice: Array, new: Any, old: Any) -> Any:
    """The barrier keeps XLA from making the choice again inside each later kernel."""
    return lax.optimization_barrier(jax.tree.map(lambda a, b: jnp.where(choice, a, b), new, old))
