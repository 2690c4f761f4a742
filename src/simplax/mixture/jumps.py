"""Proposals for a plain mixture that add, remove or reshape components.

Tables keep one shape: a component that is not there has the weight `ABSENT`, in any row. Each
proposal returns its Hastings ratio with the Jacobian, for densities of the weights themselves.
With probability `stay` it removes and then adds, which leaves the number of components alone.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool

from simplax import special
from simplax.inference.dice import Dice
from simplax.mixture.layout import ABSENT, Table
from simplax.mixture.priors import look_up
from simplax.mixture.splits import Split
from simplax.mixture.target import Mixing
from simplax.target import Scalar

Mask = Bool[Array, " components"]


class Offer(NamedTuple):
    table: Table
    log_ratio: Scalar


class _Way(NamedTuple):
    removing: Array
    adding: Array
    log_odds: Scalar
    """Of choosing the way back, against this way."""


def uniforms(target: Mixing) -> int:
    """The most that one proposal and its test need."""
    return 9 + 2 * target.layout.stated.dimension


def living(table: Table) -> Mask:
    return table[:, -1] > ABSENT / 2


def log_prior(target: Mixing, table: Table) -> Scalar:
    """Of a set of components, with the weights on their own scale."""
    live = living(table)
    counted = look_up(target.priors.log_counts, live.sum())
    return target.table_prior(table) + counted - jnp.where(live, table[:, -1], 0).sum()


def _way(target: Mixing, count: Array, stay: float, dice: Dice) -> _Way:
    family = target.layout.family
    if not family.unknown:
        return _Way(jnp.array(True), jnp.array(True), jnp.zeros(()))

    def up(k: Array) -> Array:
        return jnp.where(k <= family.components[0], 1.0, jnp.where(k >= family.size, 0.0, 0.5))

    both, rising = dice.uniform() < stay, dice.uniform() < up(count)
    odds = jnp.where(rising, (1 - up(count + 1)) / up(count), up(count - 1) / (1 - up(count)))
    return _Way(both | ~rising, both | rising, jnp.where(both, 0, special.log(odds)))


def _row(table: Table, which: Mask) -> list[Array]:
    return list(jnp.where(which.any(), table[which.argmax()], 0))


def _nth(among: Mask, number: Any) -> Mask:
    return among & (jnp.cumsum(among) == number + 1)


def _put(table: Table, which: Mask, row: Any) -> Table:
    return jnp.where(which[:, None], jnp.stack(row), table)


def _weight_column(table: Table) -> Bool[np.ndarray, " columns"]:
    return np.arange(table.shape[1]) == table.shape[1] - 1


def _without(table: Table, which: Mask) -> Table:
    return jnp.where(which[:, None] & _weight_column(table), ABSENT, table)


def _scaled(table: Table, log_factor: Array) -> Table:
    return table + jnp.where(living(table)[:, None] & _weight_column(table), log_factor, 0)


def regroup(target: Mixing, table: Table, dice: Dice, how: Split, stay: float) -> Offer:
    """Split a component, merge two neighbours, or merge them and split them a little otherwise.

    The last follows the ridge along which two overlapping components fit the data equally well.
    """
    live, key = living(table), table[:, how.own[0]]
    count = live.sum()
    way = _way(target, count, stay, dice)
    rank = (live & (key < key[:, None])).sum(axis=1)
    place = jnp.floor(dice.uniform() * (count - way.removing))
    first, second = live & (rank == place), live & (rank == place + 1) & way.removing
    (*low, low_weight), (*high, high_weight) = _row(table, first), _row(table, second)

    merged, old = how.merge(low, high, low_weight - high_weight)
    whole = [jnp.where(way.removing, *pair) for pair in zip(merged, low, strict=True)]
    weight = low_weight + way.removing * special.softplus(high_weight - low_weight)
    reach = 0.6 * (2 / (4 + target.data.length * jnp.exp(weight)) ** 0.5) ** dice.uniform()
    new = [
        jnp.where(way.removing, before + reach * dice.logistic(), fresh)
        for before, fresh in zip(old, how.draw(dice), strict=True)
    ]
    whole, old, new, weight = lax.optimization_barrier((whole, old, new, weight))
    halves = lax.optimization_barrier(how.split(whole, new))
    shares = [weight - special.softplus(sign * new[0]) for sign in (-1, 1)]

    def cost(free: Any) -> Array:
        chance = jnp.where(way.removing & way.adding, 0, how.log_proposal(free))
        return how.log_jacobian(whole, weight, free) - chance

    ratio = way.log_odds + jnp.where(way.adding, cost(new), 0)
    ratio -= jnp.where(way.removing, cost(old), 0)
    lower, upper = (half[how.own[0]] for half in halves)
    between = live & ~first & ~second & (lower < key) & (key < upper)
    possible = ~way.adding | ((lower < upper) & ~between.any())
    possible &= (first.sum() == 1) & (second.sum() == way.removing)

    free_slot = jnp.where(way.removing, second, _nth(~live, 0))
    apart = _put(_put(table, first, [*halves[0], shares[0]]), free_slot, [*halves[1], shares[1]])
    together = _without(_put(table, first, [*whole, weight]), second)
    return Offer(jnp.where(way.adding, apart, together), jnp.where(possible, ratio, -jnp.inf))


def renew(target: Mixing, table: Table, dice: Dice, stay: float) -> Offer:
    """The birth of a component from near its prior, the death of any, or a death and a birth."""
    layout, live = target.layout, living(table)
    way = _way(target, live.sum(), stay, dice)
    victim = _nth(live, jnp.floor(dice.uniform() * live.sum())) & way.removing
    old = _row(table, victim)
    kept = jnp.where(live & ~victim, jnp.exp(table[:, -1]), 0).sum()
    rest = _scaled(_without(table, victim), -special.log(kept))
    count = living(rest).sum()

    mean = jnp.where(living(rest)[:, None], rest, 0).sum(axis=0) / count
    pooled, last = target.priors.pooled(layout)[0], len(old) - 1
    usual = (
        jnp.where(pooled, mean, target.defaults.mean),
        jnp.where(pooled, 0.55 / abs(target.sharpness), 0.6 * target.defaults.sd),
    )
    centre, scale = jnp.where(
        jnp.isnan(target.priors.outline), jnp.stack(usual), target.priors.outline
    )
    # The new weight's logit reaches down to a row's worth, which is all that the data may allow.
    depth = special.log(2.0 + target.data.length / count)
    outlines = {k: (centre[k], scale[k]) for k in range(last) if not layout.shared[k]}
    outlines[last] = -special.log(count * 1.0) - 0.7 * depth, 0.8 + 0.05 * depth
    new = [
        outlines[k][0] + outlines[k][1] * dice.logistic() if k in outlines else table[0, k]
        for k in range(last + 1)
    ]

    def cost(row: list[Array]) -> Array:
        """Minus the log ratio of a birth, whose weight is given by its logit."""
        chance = sum(
            special.logistic_log_density((row[k] - at) / width) - special.log(width)
            for k, (at, width) in outlines.items()
        )
        slope = special.logistic_log_density(row[-1]) - (count - 1) * special.softplus(row[-1])
        return chance - slope + special.log(count + 1.0)

    ratio = way.log_odds - jnp.where(way.adding, cost(new), 0)
    ratio += jnp.where(way.removing, cost([*old[:-1], old[-1] - special.log(kept)]), 0)
    born = _put(
        _scaled(rest, -special.softplus(new[-1])),
        _nth(~living(rest), 0),
        [*new[:-1], -special.softplus(-new[-1])],
    )
    return Offer(jnp.where(way.adding, born, rest), jnp.where(count > 0, ratio, -jnp.inf))


def nudge(target: Mixing, table: Table, dice: Dice) -> Offer:
    """A random walk of one component and its weight, on a scale drawn afresh."""
    layout, live = target.layout, living(table)
    chosen = _nth(live, jnp.floor(dice.uniform() * live.sum()))
    inner, reach = layout.inner, (0.5 / (1 + target.data.length) ** 0.5) ** dice.uniform()
    units: list[Any] = [
        target.defaults.sd[0] / 10,
        *(1 / abs(p.parameter.sharpness or 1) for p in inner.parts[1:]),
        1,
    ]
    steps = jnp.stack([reach * unit * dice.logistic() for unit in units])
    moved = table + jnp.where(chosen[:, None] & ~layout.shared, steps, 0)
    moved = target.weighted(moved, moved[:, -1:], live[:, None])
    return Offer(moved, jnp.where(live, moved[:, -1] - table[:, -1], 0).sum())
