"""Moves of the group effects and their covariances, with the allocation summed out.

Every step has a length drawn afresh over a wide range, so none needs tuning.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from simplax import special
from simplax.inference.dice import Dice, either
from simplax.mixture.layout import Table
from simplax.mixture.sweep import row_sums
from simplax.model.groups import Effects, pick, product, sum_by, times
from simplax.model.mixed import Mixed


class Latent(NamedTuple):
    covariances: Float[Array, " parameters"]
    """The end of a position."""
    u: Effects


def _solve(root: Array, b: Array) -> Array:
    """Written out, as batched LAPACK calls can deadlock."""
    rows: list[Array] = []
    for k, own in enumerate(b):
        rows.append((own - sum(root[k, j] * row for j, row in enumerate(rows))) / root[k, k])
    return jnp.stack(rows)


class Shifter:
    """Holds what all moves on one grouped mixture share."""

    def __init__(self, mixed: Mixed) -> None:
        self.mixed, self.groups = mixed, mixed.groups
        target: Any = mixed.regression
        self.target, groups = target, self.groups
        self.sizes = [
            sum_by(columns**2 * target.real, level, real.size)
            for columns, level, real in zip(groups.columns, groups.level, groups.real, strict=True)
        ]
        self.noise = mixed.by_grouping([c.noise * jnp.eye(c.term.size) for c in mixed.covariances])
        # A coefficient and an effect can trade places as far as one column is within the other.
        trades = []
        for each, parts in enumerate(groups.parts):
            for place, part in enumerate(parts):
                x, z = target.designs[part].columns * target.real, groups.columns[each][place]
                sizes = self.sizes[each][place]
                fitted = sum_by(x * z, groups.level[each], sizes.size) / jnp.maximum(sizes, 1e-300)
                where = target.layout.stated.slices[part]
                b = [jnp.zeros((len(x), *shape)) for shape in groups.shapes]
                b[each] = b[each].at[:, place].set(fitted)
                explained = fitted**2 @ sizes / target.data.length
                trades.append((np.eye(target.layout.stated.dimension)[where], tuple(b), explained))
        self.columns, self.traded, explained = jax.tree.map(lambda *a: jnp.concatenate(a), *trades)
        self.trade_odds = jnp.cumsum(explained**2 + 1e-9)

    def shifts(self, latent: Latent) -> list[Array]:
        zeros = [jnp.zeros(())] * len(self.target.designs)
        return self.groups.shifted(zeros, times(self.mixed.roots(latent.covariances), latent.u))

    def _rows(self, table: Table, latent: Latent) -> Array:
        at = list(map(jnp.add, self.target.predictors_of(table), self.shifts(latent), strict=True))
        return lax.optimization_barrier(self.target.log_densities(at))

    def _log_prior(self, latent: Latent) -> Array:
        laws: Any = sum(each.log_prior(own) for each, own in self.mixed.pieces(latent.covariances))
        pairs = zip(latent.u, self.groups.real, strict=True)
        return laws - sum((u**2 * real).sum() for u, real in pairs) / 2

    def height(self, table: Table, latent: Latent, rows: Array | None = None) -> Array:
        rows = self._rows(table, latent) if rows is None else rows
        return row_sums(rows) + self.target.table_prior(table) + self._log_prior(latent)

    @property
    def uniforms(self) -> int:
        """The most that one step needs."""
        levels = sum((columns + 2) * count for columns, count in self.groups.shapes)
        return levels + 8 + 2 * self.mixed.layout.dimension

    def _levels(self, each: int, table: Table, latent: Latent, rows: Array, dice: Dice) -> Any:
        """A random walk of every level at once, now and then as far as the prior reaches."""
        u, level = latent.u[each], self.groups.level[each]
        root, luck = self.mixed.roots(latent.covariances)[each], dice.uniform(u.shape[1])
        sharpness = product(
            (root / jnp.diagonal(self.noise[each])[:, None]).T ** 2, self.sizes[each]
        )
        reach = jnp.where(luck < 0.8, (0.2 + 1.5 * luck) / jnp.sqrt(1 + sharpness), 1)
        offer = lax.optimization_barrier(u + reach * dice.logistic(*u.shape) / len(u) ** 0.5)

        def holding(own: Array) -> Latent:
            return latent._replace(u=(*latent.u[:each], own, *latent.u[each + 1 :]))

        after = self._rows(table, holding(offer))
        gain = sum_by(after - rows, level, u.shape[1]) + (u**2 - offer**2).sum(axis=0) / 2
        moves = lax.optimization_barrier(dice.passes(gain))
        return holding(either(moves, offer, u)), either(pick(moves, level), after, rows)

    def _centred(self, latent: Latent, dice: Dice) -> Latent:
        """A random walk of the covariances that leaves the effects where they are."""
        mixed, fewest = self.mixed, jnp.min(jnp.array([real.sum() for real in self.groups.real]))
        reach = (0.2 + dice.uniform()) / jnp.sqrt(fewest * latent.covariances.size)
        offer = latent.covariances + reach * dice.logistic(latent.covariances.size)
        old, new = mixed.roots(latent.covariances), mixed.roots(offer)
        held = jax.tree.map(_solve, new, times(old, latent.u))
        moved = Latent(offer, jax.tree.map(jnp.where, self.groups.real, held, latent.u))
        slope = sum(
            real.sum() * special.log(jnp.diagonal(a) / jnp.diagonal(b)).sum()
            for real, a, b in zip(self.groups.real, old, new, strict=True)
        )
        gain = self._log_prior(moved) - self._log_prior(latent) + slope
        return either(dice.passes(gain), moved, latent)

    def _scaled(self, table: Table, latent: Latent, dice: Dice) -> tuple[Table, Latent]:
        """A random walk of the covariances that carries the effects along."""
        steps = 0.02 ** dice.uniform() * dice.logistic(latent.covariances.size)
        return table, latent._replace(covariances=latent.covariances + steps)

    def _traded(self, table: Table, latent: Latent, dice: Dice) -> tuple[Table, Latent]:
        """One coefficient of all components moves, and the effects take up the change."""
        chosen = (self.trade_odds[:-1] < dice.uniform() * self.trade_odds[-1]).sum()
        b = jax.tree.map(lambda own: own[chosen], self.traded)
        u = jax.tree.map(_solve, self.mixed.roots(latent.covariances), b)
        norm = jnp.sqrt(sum((own**2).sum() for own in u))
        step = 2.5 * 0.1 ** dice.uniform() * dice.logistic() / norm
        moved = jax.tree.map(lambda own, change: own - step * change, latent.u, u)
        return table + step * self.columns[chosen], latent._replace(u=moved)

    def __call__(self, table: Table, latent: Latent, dice: Dice) -> tuple[Table, Latent]:
        rows = self._rows(table, latent)
        for each in range(len(latent.u)):
            latent, rows = self._levels(each, table, latent, rows, dice)
        latent = self._centred(latent, dice)
        offers = self._scaled(table, latent, dice), self._traded(table, latent, dice)
        offer = either(dice.uniform() < 0.3, *offers)
        gain = self.height(*offer) - self.height(table, latent, rows)
        return either(dice.passes(gain), offer, (table, latent))
