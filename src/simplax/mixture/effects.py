"""Moves of the group effects and their covariances, with the allocation summed out.

Every step has a length drawn afresh over a wide range, so none needs tuning.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from simplax import special
from simplax.mixture.layout import Table
from simplax.mixture.sweep import logistic, row_sums
from simplax.model.groups import Effects, pick, sum_by, times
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


def _where(moves: Array, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(moves, a, b), new, old)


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
        self.trade_odds = explained**2 + 1e-9

    def shifts(self, latent: Latent) -> list[Array]:
        zeros = [jnp.zeros(())] * len(self.target.designs)
        return self.groups.shifted(zeros, times(self.mixed.roots(latent.covariances), latent.u))

    def _rows(self, table: Table, latent: Latent) -> Array:
        b = times(self.mixed.roots(latent.covariances), latent.u)
        return self.mixed.log_densities(self.target.predictors_of(table), b)

    def _log_prior(self, latent: Latent) -> Array:
        laws: Any = sum(each.log_prior(own) for each, own in self.mixed.pieces(latent.covariances))
        return (
            laws
            - sum((u**2 * real).sum() for u, real in zip(latent.u, self.groups.real, strict=True))
            / 2
        )

    def height(self, table: Table, latent: Latent, rows: Array | None = None) -> Array:
        rows = self._rows(table, latent) if rows is None else rows
        return row_sums(rows) + self.target.table_prior(table) + self._log_prior(latent)

    def _levels(
        self, each: int, table: Table, latent: Latent, rows: Array, key: PRNGKeyArray
    ) -> Any:
        """A random walk of every level at once, now and then as far as the prior reaches."""
        u, level = latent.u[each], self.groups.level[each]
        uniforms = special.open_uniform(key, (len(u) + 2, u.shape[1]), float)
        root = self.mixed.roots(latent.covariances)[each]
        sharpness = (root**2 / jnp.diagonal(self.noise[each])[:, None] ** 2).T @ self.sizes[each]
        reach = jnp.where(uniforms[0] < 0.8, (0.2 + 1.5 * uniforms[0]) / jnp.sqrt(1 + sharpness), 1)
        offer = u + reach * logistic(uniforms[2:]) / len(u) ** 0.5

        def holding(own: Array) -> Latent:
            return latent._replace(u=(*latent.u[:each], own, *latent.u[each + 1 :]))

        after = self._rows(table, holding(offer))
        gain = sum_by(after - rows, level, u.shape[1]) + (u**2 - offer**2).sum(axis=0) / 2
        moves = special.log(uniforms[1]) < gain
        return holding(jnp.where(moves, offer, u)), jnp.where(pick(moves, level), after, rows)

    def _centred(self, latent: Latent, uniforms: Array) -> Latent:
        """A random walk of the covariances that leaves the effects where they are."""
        mixed, fewest = self.mixed, jnp.min(jnp.array([real.sum() for real in self.groups.real]))
        reach = (0.2 + uniforms[0]) / jnp.sqrt(fewest * latent.covariances.size)
        offer = latent.covariances + reach * logistic(uniforms[2:])
        old, new = mixed.roots(latent.covariances), mixed.roots(offer)
        held = jax.tree.map(_solve, new, times(old, latent.u))
        moved = Latent(offer, jax.tree.map(jnp.where, self.groups.real, held, latent.u))
        slope = sum(
            real.sum() * special.log(jnp.diagonal(a) / jnp.diagonal(b)).sum()
            for real, a, b in zip(self.groups.real, old, new, strict=True)
        )
        gain = self._log_prior(moved) - self._log_prior(latent) + slope
        return _where(special.log(uniforms[1]) < gain, moved, latent)

    def _traded(self, table: Table, latent: Latent, uniforms: Array) -> tuple[Table, Latent]:
        """One coefficient of all components moves, and the effects take up the change."""
        chosen = special.category(self.trade_odds, uniforms[0])
        b = jax.tree.map(lambda own: own[chosen], self.traded)
        u = jax.tree.map(_solve, self.mixed.roots(latent.covariances), b)
        norm = jnp.sqrt(sum((own**2).sum() for own in u))
        step = 2.5 * 0.1 ** uniforms[1] * logistic(uniforms[2]) / norm
        moved = jax.tree.map(lambda own, change: own - step * change, latent.u, u)
        return table + step * self.columns[chosen], latent._replace(u=moved)

    def __call__(self, table: Table, latent: Latent, key: PRNGKeyArray) -> tuple[Table, Latent]:
        keys, rows = jax.random.split(key, 1 + len(latent.u)), self._rows(table, latent)
        for each in range(len(latent.u)):
            latent, rows = self._levels(each, table, latent, rows, keys[1 + each])
        centred, loose, trade = special.open_uniform(
            keys[0], (3, 3 + latent.covariances.size), float
        )
        latent = self._centred(latent, centred[1:])
        state = table, latent, self.height(table, latent, rows)

        def attempt(offer: tuple[Table, Latent], luck: Array) -> Any:
            after = self.height(*offer)
            return _where(special.log(luck) < after - state[2], (*offer, after), state)

        steps = 0.02 ** loose[1] * logistic(loose[3:])
        state = attempt((table, latent._replace(covariances=latent.covariances + steps)), loose[0])
        return attempt(self._traded(state[0], state[1], trade[1:]), trade[0])[:2]
