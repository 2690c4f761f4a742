"""The stable family."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from simplax import special, stable
from simplax.errors import check_names
from simplax.families.base import Parameter
from simplax.families.links import SKEWNESS, STABILITY
from simplax.families.symmetric import LOCATION, SCALE, HeavyTailed, typical_size
from simplax.stable.tails import quick_sf

_USUAL_ALPHA = 1.5
"""As a coordinate. It stands for 1.65."""


@dataclass(frozen=True)
class Stable(HeavyTailed):
    """`form` is Nolan's "S0" or "S1", or "buckle" for the scale and skewness of Buckle (1995).

    Only S0 is continuous at alpha = 1. The other two share their location, which is the mean.
    """

    form: str = "S0"

    name = "stable"
    tabulated = True

    def __post_init__(self) -> None:
        check_names("form of the stable family", [self.form], ("S0", "S1", "buckle"))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (
            LOCATION,
            SCALE,
            Parameter("alpha", STABILITY, "tail index", prior_sd=1.5),
            Parameter("beta", SKEWNESS, "skewness", prior_sd=1.75),
        )

    def law(self, mu: Any, sigma: Any, alpha: Any, beta: Any) -> tuple[Array, Array, Array, Array]:
        """The S0 location, the scale, alpha and beta."""
        scale = jnp.exp(sigma)
        alpha, beta = STABILITY.link.inverse(alpha), SKEWNESS.link.inverse(beta)
        if self.form == "buckle":
            beta, scale = stable.from_buckle(alpha, beta, scale)
        location = mu if self.form == "S0" else mu + stable.s1_shift(alpha, beta, scale)
        return location, scale, alpha, beta

    def log_density(self, y: Array, *coordinates: Any) -> Array:
        location, scale, *shapes = self.law(*coordinates)
        return stable.log_density((y - location) / scale, *shapes) - special.log(scale)

    def cdf(self, y: Array, *coordinates: Any) -> Array:
        location, scale, alpha, beta = self.law(*coordinates)
        return quick_sf((location - y) / scale, alpha, -beta)

    def sf(self, y: Array, *coordinates: Any) -> Array:
        location, scale, *shapes = self.law(*coordinates)
        return quick_sf((y - location) / scale, *shapes)

    def icdf(self, p: Array, *coordinates: Any) -> Array:
        location, scale, *shapes = self.law(*coordinates)
        return location + scale * stable.quantile(p, *shapes)

    def sample(self, key: PRNGKeyArray, *coordinates: Any) -> Array:
        location, scale, *shapes = self.law(*coordinates)
        return location + scale * stable.sample(key, *shapes)

    def mean(self, *coordinates: Any) -> Array:
        location, scale, alpha, beta = self.law(*coordinates)
        return jnp.where(alpha > 1, location - stable.s1_shift(alpha, beta, scale), jnp.nan)

    def variance(self, *coordinates: Any) -> Array:
        location, scale, alpha, _ = self.law(*coordinates)
        return jnp.where(alpha == 2, 2 * scale**2, jnp.inf) + jnp.zeros_like(location)

    def guess_spread(self, working: Array, mu: Array, weights: Array) -> tuple[Array, ...]:
        size = special.log(0.9 * typical_size(working - mu, weights))
        return size, jnp.array(_USUAL_ALPHA), jnp.zeros(())
