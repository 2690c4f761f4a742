"""What the families share that put mass on exactly 0 or 1."""

import abc
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from simplax import variates
from simplax.families.base import Family, Proportion


class Closed(NamedTuple):
    """A response in [0, 1]. On a bound, `inside` holds a stand-in of one half."""

    inside: Proportion
    zero: Array
    one: Array


class Shares(NamedTuple):
    """The logs of P(Y = 0), P(0 < Y < 1) and P(Y = 1); NaN for impossible parameters."""

    zero: Any
    inside: Any
    one: Any

    def exp(self) -> "Shares":
        return Shares(*map(jnp.exp, self))


@dataclass(frozen=True)
class MassFamily(Family):
    """A bounded `interior` law, with masses on its bounds, whose logits are -inf and inf.

    The interior's parameters come first.
    """

    bounded = True

    @abc.abstractmethod
    def log_shares(self, *coordinates: Any) -> Shares: ...

    @abc.abstractmethod
    def guess_masses(self, zero: Array, one: Array, mu: Array) -> tuple[Array, ...]:
        """The further coordinates that give these probabilities at a typical `mu`."""

    def _inner(self, coordinates: tuple[Array, ...]) -> tuple[Array, ...]:
        return coordinates[: len(self.interior.parameters)]

    def _at(self, y: Closed, coordinates: tuple[Array, ...]) -> tuple[Any, ...]:
        # With mu at the stand-in, a row on a bound cannot overflow and spoil a gradient.
        mu, *rest = self._inner(coordinates)
        return y.inside, jnp.where(y.zero | y.one, 0, mu), *rest

    def encode(self, working: Array) -> Closed:
        inside = self.interior.encode(jnp.where(jnp.isinf(working), 0, working))
        return Closed(inside, working == -jnp.inf, working == jnp.inf)

    def log_density(self, y: Closed, *coordinates: Any) -> Array:
        shares = self.log_shares(*coordinates)
        inside = shares.inside + self.interior.log_density(*self._at(y, coordinates))
        # Masses that add up to more than 1 are no law, even for a row on a bound.
        on_bound = (y.zero | y.one) & ~jnp.isnan(shares.inside)
        return jnp.where(on_bound, jnp.where(y.zero, shares.zero, shares.one), inside)

    def cdf(self, y: Closed, *coordinates: Any) -> Array:
        p = self.log_shares(*coordinates).exp()
        inner = jnp.where(y.zero, 0, self.interior.cdf(*self._at(y, coordinates)))
        return jnp.where(y.one, 1, p.zero + p.inside * inner)

    def sf(self, y: Closed, *coordinates: Any) -> Array:
        p = self.log_shares(*coordinates).exp()
        inner = jnp.where(y.zero, 1, self.interior.sf(*self._at(y, coordinates)))
        return jnp.where(y.one, 0, p.one + p.inside * inner)

    def mass(self, y: Closed, *coordinates: Any) -> Array:
        p = self.log_shares(*coordinates).exp()
        return y.zero * p.zero + y.one * p.one

    def _place(self, level: Array, p: Shares, inside: Array) -> Array:
        """The response at a level of the distribution function, given its value if interior."""
        top = (level > 1 - p.one) | (level == 1)
        placed = jnp.where(level <= p.zero, -jnp.inf, jnp.where(top, jnp.inf, inside))
        return jnp.where(jnp.isnan(p.inside), jnp.nan, placed)

    def icdf(self, p: Array, *coordinates: Any) -> Array:
        shares = self.log_shares(*coordinates).exp()
        level = jnp.clip((p - shares.zero) / shares.inside, 0, 1)
        return self._place(p, shares, self.interior.icdf(level, *self._inner(coordinates)))

    def sample(self, key: PRNGKeyArray, *coordinates: Any) -> Array:
        for_place, for_inside = jax.random.split(key)
        level = variates.open_uniform(for_place, coordinates[0].shape, coordinates[0].dtype)
        inside = self.interior.sample(for_inside, *self._inner(coordinates))
        return self._place(level, self.log_shares(*coordinates).exp(), inside)

    def mean(self, *coordinates: Any) -> Array:
        p = self.log_shares(*coordinates).exp()
        return p.one + p.inside * self.interior.mean(*self._inner(coordinates))

    def variance(self, *coordinates: Any) -> Array:
        p, inner = self.log_shares(*coordinates).exp(), self._inner(coordinates)
        mean = self.interior.mean(*inner)
        between = p.zero * p.one + p.inside * (p.zero * mean**2 + p.one * (1 - mean) ** 2)
        return between + p.inside * self.interior.variance(*inner)

    def log_width(self, mu: Array) -> Array:
        return self.interior.log_width(mu)

    def guess_location(self, working: Array, weights: Array) -> Array:
        inside, finite, own = _interior(working, weights)
        rough = self.interior.guess_location(finite, own)
        return jnp.where(inside, rough, own @ rough)

    def refine_location(self, working: Array, mu: Array) -> tuple[Array, Array]:
        inside = jnp.isfinite(working)
        rough, precision = self.interior.refine_location(jnp.where(inside, working, mu), mu)
        # A trace of weight keeps least squares solvable where a level has no interior rows.
        return rough, precision * jnp.where(inside, 1, 1e-3)

    def guess_spread(self, working: Array, mu: Array, weights: Array) -> tuple[Array, ...]:
        inside, _, own = _interior(working, weights)
        spread = self.interior.guess_spread(jnp.where(inside, working, mu), mu, own)
        # Half a row on each bound and one inside keep every guess finite.
        row = weights.max()
        zero, one = (
            (weights @ (working == bound) + row / 2) / (1 + 2 * row)
            for bound in (-jnp.inf, jnp.inf)
        )
        return *spread, *self.guess_masses(zero, one, own @ mu)


def _interior(working: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Which rows are inside the bounds, their responses, and weights that sum to 1 over them."""
    inside = jnp.isfinite(working)
    return inside, jnp.where(inside, working, 0), weights * inside / (weights @ inside)
