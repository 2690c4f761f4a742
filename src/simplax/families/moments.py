"""Moments of Y = T(location + V / shape), where T is the distribution function of V itself.

The L-logistic law has this form with a logistic V, and the unit Weibull with a Gumbel V. For a
shape above 1 the integral runs over V. Below 1 it is taken by parts, which turns a steep T into
a flat one. Either way the trapezoid rule meets an integrand as smooth as the density of V.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from simplax import special

_NODES_PER_TURN = 16


@dataclass(frozen=True)
class Standard:
    """The law of V, and its grid. Functions take exp(-v), so that nodes share an exponential."""

    density: Callable[[Array], Array]
    tail: Callable[[Array, Any], Array]
    """T(v), or 1 - T(v) where the second argument is true."""
    first_node: float
    step: float
    turns: int

    def moment(self, order: float, location: Array, shape: Array) -> Array:
        """E[Y^order], for a positive order."""
        return self._integrate(order, location, shape, False, 0.0)

    def variance(self, location: Array, shape: Array) -> Array:
        # Y and 1 - Y share a variance, and the one nearer 0 keeps more digits.
        mirror = location > 0
        mean = self._integrate(1, location, shape, mirror, 0.0)
        # Below a shape of 1 the law is so wide that the raw moments do not cancel.
        return self._integrate(2, location, shape, mirror, mean) - jnp.where(shape < 1, mean**2, 0)

    def _integrate(
        self, order: float, location: Array, shape: Array, mirror: Any, centre: Array | float
    ) -> Array:
        """A moment of Y, or of 1 - Y in the `mirror`: about `centre`, or 0 for a shape below 1."""
        steep = shape >= 1
        start = jnp.where(steep, location, -shape * location)
        slope = jnp.where(steep, 1 / shape, shape)
        ratio, upper = jnp.exp(-slope * self.step), steep == mirror
        largest = 0.4 * np.log(jnp.finfo(start.dtype).max)

        places = np.arange(self.turns * _NODES_PER_TURN).reshape(self.turns, -1)
        nodes = jnp.asarray(self.first_node + self.step * places, start.dtype)
        grid = jnp.exp(-nodes)
        weights = self.density(grid) / self.density(grid).sum()
        by_parts = [order * self.tail(grid, side) ** (order - 1) for side in (True, False)]

        def turn(total: Array, row: tuple[Array, ...]) -> tuple[Array, None]:
            node, weight, mirrored, direct = row
            at = jnp.exp(jnp.minimum(-(start + slope * node), largest))
            for i in range(_NODES_PER_TURN):
                value = self.tail(at, upper)
                if order != 1:
                    flat = jnp.where(mirror, mirrored[i], direct[i]) * value
                    value = jnp.where(steep, (value - centre) ** order, flat)
                total, at = total + weight[i] * value, at * ratio
            return total, None

        return lax.scan(turn, jnp.zeros_like(start), (nodes[:, 0], weights, *by_parts))[0]


# The rule errs by a power of 1 / step times exp(-2 pi d / step), where the integrand is regular
# within d of the real line: pi for the logistic law, and pi / 2 for the Gumbel. The grids reach far
# enough for a relative error near 1e-9 while the logit of the median is within about 12 of 0.
LOGISTIC = Standard(
    density=lambda w: w / (1 + w) / (1 + w),
    tail=lambda w, upper: jnp.where(upper, w, 1) / (1 + w),
    first_node=-47.7,
    step=0.6,
    turns=10,
)
GUMBEL = Standard(
    density=lambda w: w * jnp.exp(-w),
    tail=lambda w, upper: jnp.where(upper, special.exp_complement(w), jnp.exp(-w)),
    first_node=-3.6,
    step=0.33,
    turns=8,
)
