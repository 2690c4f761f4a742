"""Accepting the proposals of `jumps`: given the allocation, or with it summed out.

With many rows, summing out for every proposal would cost a pass over them all. So a run of moves
is made on a few weighted points that stand for the rows, and one exact test accepts or undoes the
whole run (Liu 2001, section 9.4.3). The chain's law is exact however good the points are.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import ndtri
from jaxtyping import Array, Bool, Float

from simplax import special
from simplax.inference.dice import Dice, either
from simplax.mixture import jumps
from simplax.mixture.layout import Table
from simplax.mixture.splits import MomentSplit, SimplexSplit
from simplax.mixture.sweep import row_sums
from simplax.mixture.target import Mixing
from simplax.model.groups import sum_by

LEAPS = ("regroup", "regroup", "regroup", "renew", "nudge")
"""Each move of a run is one of these, at random."""
_BINS = 48
_STAY = 0.5


def stand_ins(working: Array, real: Array) -> tuple[Array, Array]:
    """Points and their weights. Two keep the first three moments of each bin of sorted rows."""
    inside = real & jnp.isfinite(working)
    ordered, count = jnp.sort(jnp.where(inside, working, jnp.inf)), inside.sum()
    used = jnp.arange(working.size) < count
    # Bins are even in normal scores and in the response, so that no tail or gap is lumped.
    scores = ndtri((jnp.arange(working.size) + 0.5) / count) / ndtri(1 - 0.5 / count)
    spaced = (ordered - ordered[0]) / (ordered[count - 1] - ordered[0])
    place = jnp.where(used, 0.375 * (scores + 1) + 0.25 * spaced, 0)
    bins = jnp.clip(jnp.floor(place * _BINS), 0, _BINS - 1).astype(int)
    sizes = sum_by(used.astype(float), bins, _BINS)

    def average(values: Array) -> Array:
        return sum_by(jnp.where(used, values, 0), bins, _BINS) / jnp.maximum(sizes, 1)

    mean = jnp.where(sizes > 0, average(ordered), jnp.where(count > 0, ordered[0], working[0]))
    variance, third = (average((ordered - mean[bins]) ** power) for power in (2, 3))
    lean = jnp.where(variance > 0, third / (2 * variance), 0)
    half = jnp.sqrt(lean**2 + variance)
    upper = jnp.where(half > 0, (1 - lean / half) / 2, 0)
    points = jnp.hstack([mean + lean - half, mean + lean + half])
    return points, jnp.hstack([sizes * (1 - upper), sizes * upper])


class Leaper:
    """Holds what all moves on one plain mixture share."""

    def __init__(self, target: Mixing, leaps: Sequence[str] = LEAPS) -> None:
        self.target, self.leaps, family = target, leaps, target.layout.inner.family
        own = tuple(np.flatnonzero(~target.layout.shared[:-1]).tolist())
        self.general = MomentSplit(family, own)
        thesis = family.name == "simplex" and len(own) == 2
        self.published = SimplexSplit(family, own) if thesis else self.general
        working, rows = target.data.working, target.real.size
        self.exact = target.response, target.real.astype(float)
        self.approximate = self.exact
        if rows > 4 * _BINS:
            points, weights = stand_ins(working, target.real)
            for end in (-jnp.inf, jnp.inf) if family.masses else ():
                on_bound = (target.real & (working == end)).sum()
                points, weights = jnp.append(points, end), jnp.append(weights, on_bound)
            self.approximate = family.encode(points), weights
        self.length = int(np.clip(rows // 16, 16, 1024)) * bool(leaps)

    def _rows(self, table: Table, response: Any, among: Any = True) -> Float[Array, " rows"]:
        joint = self.target.joint(response, self.target.predictors_of(table))
        counted = (jumps.living(table) & among)[:, None]
        return special.log_sum_exp(jnp.where(counted, joint, -jnp.inf))

    def log_likelihood(self, table: Table, rows: tuple[Any, Array] | None = None) -> Array:
        response, weights = rows or self.exact
        return row_sums(jnp.where(weights > 0, weights * self._rows(table, response), 0))

    @property
    def uniforms(self) -> int:
        """The most that `split_or_merge` and a run need."""
        return (self.length + 2) * jumps.uniforms(self.target)

    def split_or_merge(
        self, table: Table, members: Bool[Array, "components rows"], dice: Dice
    ) -> Table:
        """Richardson and Green's move. Only the rows of the components that change take part."""
        target = self.target
        offer, ratio = lax.optimization_barrier(
            jumps.regroup(target, table, dice, self.published, 0.0)
        )
        changed = (offer != table).any(axis=1)
        gains = self._rows(offer, target.response, changed)
        gains -= self._rows(table, target.response, changed)
        ratio += row_sums(jnp.where((members & changed[:, None]).any(axis=0), gains, 0))
        ratio += jumps.log_prior(target, offer) - jumps.log_prior(target, table)
        return either(dice.passes(ratio), offer, table)

    def schedule(self, dice: Dice) -> Array:
        """The kinds of a run's moves. Chains share them, so that they take the same branch."""
        kinds = list(dict.fromkeys(self.leaps))
        luck = dice.uniform(self.length) * len(self.leaps)
        return jnp.array([kinds.index(name) for name in self.leaps])[luck.astype(int)]

    def run(self, table: Table, schedule: Array, dice: Dice) -> Table:
        target = self.target
        proposals: dict[str, Any] = {
            "regroup": partial(jumps.regroup, how=self.general, stay=_STAY),
            "renew": partial(jumps.renew, stay=_STAY / 2),
            "nudge": jumps.nudge,
        }
        branches = [
            lambda at, own, name=name: proposals[name](target, at, Dice(own))
            for name in dict.fromkeys(self.leaps)
        ]

        def heights(at: Table) -> Array:
            loglik = self.log_likelihood(at, self.approximate)
            return jnp.stack([loglik, jumps.log_prior(target, at)])

        def move(state: tuple[Table, Array], inputs: tuple[Array, Array]) -> tuple[Any, None]:
            kind, uniforms = inputs
            offer, ratio = lax.switch(kind, branches, state[0], uniforms[1:])
            after = heights(offer)
            moves = Dice(uniforms).passes(ratio + (after - state[1]).sum())
            return either(moves, (offer, after), state), None

        before, uniforms = heights(table), dice.uniform(self.length, jumps.uniforms(target))
        moved, after = lax.scan(move, (table, before), (schedule, uniforms))[0]
        if self.approximate is self.exact:
            return moved
        gain = self.log_likelihood(moved) - self.log_likelihood(table)
        return either(dice.passes(gain - after[0] + before[0]), moved, table)
