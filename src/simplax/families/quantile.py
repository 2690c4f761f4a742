"""What the families share whose `mu` is a quantile."""

import abc
import math
from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from simplax import special, variates
from simplax.errors import probability
from simplax.families.base import Family, Parameter, Proportion
from simplax.families.links import POSITIVE, UNIT

GUMBEL_SD = math.pi / math.sqrt(6)


@dataclass(frozen=True)
class QuantileFamily(Family):
    """A bounded family whose `mu` is the median, or the given quantile, and `phi` a shape."""

    quantile: float = 0.5

    bounded = True

    def __post_init__(self) -> None:
        probability("quantile", self.quantile)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        meaning = "median" if self.quantile == 0.5 else f"{self.quantile} quantile"
        return Parameter("mu", UNIT, meaning), Parameter("phi", POSITIVE, "shape", 2.0)

    def sample(self, key: PRNGKeyArray, mu: Array, phi: Array) -> Array:
        return self.icdf(variates.open_uniform(key, mu.shape, mu.dtype), mu, phi)


@dataclass(frozen=True)
class HazardFamily(QuantileFamily):
    """A quantile family with a tail probability of exp(-H), so that H is standard exponential.

    That tail is very light: a start that leaves a row far out in it overflows.
    """

    spread_rounds: ClassVar[int] = 0
    """Extra rounds for `guess_spread`, if log H is not linear in phi."""

    @property
    @abc.abstractmethod
    def level(self) -> float:
        """log H at y = mu."""

    @abc.abstractmethod
    def log_hazard(self, y: Proportion, mu: Array, phi: Array) -> Array:
        """log H."""

    def guess_location(self, working: Float[Array, " rows"], weights: Array) -> Array:
        # A small shape gives logits in the thousands, whose average says nothing of a quantile.
        def halve(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            low, width = bracket
            is_below = weights @ (working < jnp.sinh(low + width / 2)) < self.quantile
            return low + is_below * width / 2, width / 2

        whole = jnp.array(-16, working.dtype), jnp.array(32, working.dtype)
        centre = jnp.sinh(lax.fori_loop(0, 10, halve, whole)[0])
        return jnp.clip(working, centre - 6, centre + 6)

    def refine_location(self, working: Array, mu: Float[Array, " rows"]) -> tuple[Array, Array]:
        # With these limits, distant rows balance when `quantile` of them lie below.
        step = jnp.clip(working - mu, -12 * (1 - self.quantile), 12 * self.quantile)
        return mu + step, jnp.ones_like(working)

    def guess_spread(self, working: Array, mu: Array, weights: Array) -> tuple[Array]:
        y = self.encode(working)
        # log H has mean -gamma.
        square = GUMBEL_SD**2 + (np.euler_gamma + self.level) ** 2

        def improve(phi: Array, weights: Array) -> Array:
            distance = self.log_hazard(y, mu, phi) - self.level
            by_moments = special.log(weights @ distance**2 / square) / 2
            # The mean of H is near 1 at the best fit, so no row's H far exceeds 1 / weight.
            room = 2 + abs(self.level) - special.log(lax.stop_gradient(weights))
            by_extreme = special.log(jnp.maximum(distance / room, 0).max())
            return phi - jnp.maximum(by_moments, by_extreme)

        phi = jnp.zeros((), working.dtype)
        if self.spread_rounds:
            # Only the last round need say how each row's weight moves the guess.
            fixed = lax.stop_gradient(weights)
            phi = lax.fori_loop(0, self.spread_rounds, lambda _, at: improve(at, fixed), phi)
        return (improve(phi, weights),)
