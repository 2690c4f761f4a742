"""Maps that split one component of a plain mixture into two, and their inverses.

A component is a list of scalars: its coordinates. A split also takes some free numbers on the real
line. The first is the logit of the lower half's share of the weight.
"""

import abc
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array

from simplax import special
from simplax.families.base import Family
from simplax.inference.dice import Dice

Scalars = Sequence[Array]


def _determinant(rows: Sequence[Scalars]) -> Array:
    """By minors, which for a few rows XLA fuses into one kernel."""

    @functools.cache
    def minor(columns: tuple[int, ...]) -> Array | float:
        row = rows[-len(columns)]
        terms = (
            (-1) ** place * row[column] * minor(columns[:place] + columns[place + 1 :])
            for place, column in enumerate(columns)
        )
        return sum(terms) if columns else 1.0

    return jnp.asarray(minor(tuple(range(len(rows)))))


@dataclass(frozen=True)
class Split(abc.ABC):
    family: Family
    own: tuple[int, ...]
    """The coordinates that are not shared. The first rises from one half to the other."""

    @abc.abstractmethod
    def split(self, whole: Scalars, free: Scalars) -> tuple[Scalars, Scalars]: ...

    @abc.abstractmethod
    def merge(self, low: Scalars, high: Scalars, odds: Array) -> tuple[Scalars, Scalars]:
        """The whole and the free numbers, given the first. NaN where no split gives this pair."""

    @abc.abstractmethod
    def draw(self, dice: Dice) -> Scalars: ...

    @abc.abstractmethod
    def log_proposal(self, free: Scalars) -> Array: ...

    def log_jacobian(self, whole: Scalars, log_weight: Array, free: Scalars) -> Array:
        """From the weight, the own coordinates and the free numbers, to those of the halves."""

        def halves(own: list[Array], rest: list[Array]) -> list[Array]:
            changed = dict(zip(self.own, own, strict=True))
            both = self.split([changed.get(k, x) for k, x in enumerate(whole)], [free[0], *rest])
            return [half[k] for half in both for k in self.own]

        push = jax.linearize(halves, [whole[k] for k in self.own], list(free[1:]))[1]
        size = len(self.own)
        axes = [[jnp.full((), float(j == k)) for j in range(2 * size)] for k in range(2 * size)]
        slopes = _determinant([push(axis[:size], axis[size:]) for axis in axes])
        return log_weight + special.logistic_log_density(free[0]) + special.log(jnp.abs(slopes))


class MomentSplit(Split):
    """For any family: the halves keep the whole's mean and variance, on the location's line.

    The free numbers set the share, the part of the sd that lies between the halves, the log ratio
    of their variances, and the gap in each further coordinate.
    """

    @property
    def _sharpness(self) -> float:
        return self.family.parameters[1].sharpness

    @property
    def _laws(self) -> list[tuple[float, float]]:
        """The centre and scale of each free number's logistic law."""
        return [(0.0, 0.9), *((0.0, 0.5 if k else 0.7) for k in self.own)]

    def _log_variance(self, at: Scalars) -> Array:
        return 2 * self.family.log_width(at[0]) - self._sharpness * at[1]

    def _spread(self, location: Array, log_variance: Array) -> Array:
        return (2 * self.family.log_width(location) - log_variance) / self._sharpness

    def split(self, whole: Scalars, free: Scalars) -> tuple[Scalars, Scalars]:
        low, high, gaps = list(whole), list(whole), dict(zip(self.own, free[1:], strict=True))
        share, rest = special.expit(free[0]), special.expit(-free[0])
        within = self._log_variance(whole)
        for k, gap in gaps.items():
            if k == 0:
                apart = special.expit(gap)
                gap = apart * jnp.exp(within / 2) / jnp.sqrt(share * rest)
                within += special.log1p(-(apart**2))
            if k == 1:
                lower = within - special.log(share + rest * jnp.exp(gap))
                low[1], high[1] = self._spread(low[0], lower), self._spread(high[0], lower + gap)
            else:
                low[k], high[k] = whole[k] - rest * gap, whole[k] + share * gap
        return low, high

    def merge(self, low: Scalars, high: Scalars, odds: Array) -> tuple[Scalars, Scalars]:
        share, rest = special.expit(odds), special.expit(-odds)
        whole = [
            share * a + rest * b if k in self.own else a
            for k, (a, b) in enumerate(zip(low, high, strict=True))
        ]
        gaps = [b - a for a, b in zip(low, high, strict=True)]
        between = share * rest * gaps[0] ** 2
        if 1 in self.own:
            logs = self._log_variance(low), self._log_variance(high)
            variance = share * jnp.exp(logs[0]) + rest * jnp.exp(logs[1]) + between
            whole[1], gaps[1] = self._spread(whole[0], special.log(variance)), logs[1] - logs[0]
        gaps[0] = special.logit(jnp.sqrt(between * jnp.exp(-self._log_variance(whole))))
        return whole, [odds, *(gaps[k] for k in self.own)]

    def draw(self, dice: Dice) -> Scalars:
        return [centre + scale * dice.logistic() for centre, scale in self._laws]

    def log_proposal(self, free: Scalars) -> Array:
        logs = (
            special.logistic_log_density((x - centre) / scale) - math.log(scale)
            for x, (centre, scale) in zip(free, self._laws, strict=True)
        )
        return sum(logs)  # type: ignore[return-value]


class SimplexSplit(Split):
    """Paz (2017), chapter 3. The free numbers are the logits of her u1, u2 and u3."""

    def split(self, whole: Scalars, free: Scalars) -> tuple[Scalars, Scalars]:
        mu, (u1, u2, u3) = special.expit(whole[0]), map(special.expit, free)
        gap, left = u2 * mu * (1 - mu), whole[1] + special.log1p(-(u2**2))
        return (
            [special.logit(mu - u1 * gap), left + special.log(u3 / u1)],
            [special.logit(mu + (1 - u1) * gap), left + special.log((1 - u3) / (1 - u1))],
        )

    def merge(self, low: Scalars, high: Scalars, odds: Array) -> tuple[Scalars, Scalars]:
        u1, first, second = map(special.expit, (odds, low[0], high[0]))
        mu = (1 - u1) * first + u1 * second
        u2 = (second - first) / (mu * (1 - mu))
        pooled = u1 * jnp.exp(low[1]) + (1 - u1) * jnp.exp(high[1])
        whole = [special.logit(mu), special.log(pooled) - special.log1p(-(u2**2))]
        return whole, [odds, special.logit(u2), odds + low[1] - high[1]]

    def draw(self, dice: Dice) -> Scalars:
        def beta22() -> Array:
            # The median of three uniforms.
            a, b = dice.uniform(), dice.uniform()
            return jnp.clip(dice.uniform(), jnp.minimum(a, b), jnp.maximum(a, b))

        return [special.logit(each) for each in (beta22(), dice.uniform(), beta22())]

    def log_proposal(self, free: Scalars) -> Array:
        u1, u2, u3 = map(special.logistic_log_density, free)
        return math.log(36) + 2 * u1 + u2 + 2 * u3
